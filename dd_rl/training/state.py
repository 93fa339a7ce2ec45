"""One run's inputs and its whole state."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from dd_rl.experience.base import Memory, Transition
from dd_rl.networks.model import Params
from dd_rl.networks.normalizer import Normalizer
from dd_rl.networks.shapes import Extent
from dd_rl.probes.held_out import HeldOut
from dd_rl.training.history import History


class Inputs(NamedTuple):
    """All that tells the runs of one group apart."""

    seed: jax.Array
    numbers: dict[str, Any]
    extent: Extent | None
    real: jax.Array  # false in the slots that only fill a tile
    number: Any = None  # the run's in the sweep, if its environment is on the host


class Budget(NamedTuple):
    steps: jax.Array
    episodes: jax.Array


class Total(NamedTuple):
    """A compensated (Kahan) sum, since float32 would drift over a long interval."""

    value: jax.Array
    error: jax.Array

    @staticmethod
    def zeros(size: int) -> "Total":
        return Total(jnp.zeros(size), jnp.zeros(size))

    def plus(self, term: jax.Array) -> "Total":
        corrected = term - self.error
        value = self.value + corrected
        return Total(value, (value - self.value) - corrected)


class Progress(NamedTuple):
    steps: jax.Array
    episodes: jax.Array  # how many have ended, with none that started before them still going
    diverged: jax.Array
    rounds_left: jax.Array | None = None  # of extra updates, if an intervention makes any
    fault: jax.Array | None = None  # the environment's code, if it can break its contract

    def finished(self, budget: Budget) -> jax.Array:
        spent = (self.steps >= budget.steps) | (self.episodes >= budget.episodes)
        if self.rounds_left is not None:
            spent &= self.rounds_left == 0
        return self.diverged | spent


class Actor(NamedTuple):
    """What changes in every step. The statistics are entropy, the agent's and the environment's."""

    env_state: Any
    observation: jax.Array
    planned: jax.Array | None  # actions chosen a step early, or -1
    memory: Memory
    progress: Progress
    episode: jax.Array  # [env, (return, length, *statistics)]: sums over the episode so far
    interval: Total  # (returns, steps, *statistics, episodes, rewards): sums since the last measurement
    # [env], in the order of their starts, if that is not also the order of their ends
    episode_numbers: jax.Array | None


class Learner(NamedTuple):
    """What changes in every update."""

    params: Params
    optimizer: dict[str, optax.OptState]  # by objective
    averaged_target: Params
    normalizer: Normalizer | None
    loss: Total  # (losses, updates) since the last measurement
    previous: Params | None  # the view one update ago, if an intervention looks back
    memories: tuple[Any, ...]  # each intervention's
    updates: jax.Array | None  # how many there have been, if something happens only in some
    agent_memory: Any


class Extra(NamedTuple):
    """What extra rounds of updates learn from. It is kept so that they can span chunks and checkpoints."""

    rollout: Transition
    budget_share: jax.Array
    rounds: jax.Array


class State(NamedTuple):
    actor: Actor
    learner: Learner
    copied_target: Params  # a view, which stays fixed through a segment
    held_out: HeldOut
    measured: jax.Array  # how many multiples of `probe_every` have been measured
    history: History | None
    extra: Extra | None

    def with_progress(self, **changes: Any) -> "State":
        return self._replace(actor=self.actor._replace(progress=self.actor.progress._replace(**changes)))

    def named(self) -> dict[str, Any]:
        """The state under the names that checkpoints use. Changing a name here changes the format."""
        actor, learner = self.actor, self.learner
        return {
            "params": learner.params,
            "normalizer": learner.normalizer,
            "optimizer": learner.optimizer,
            "target": {"copied": self.copied_target, "averaged": learner.averaged_target},
            "agent": learner.agent_memory,
            "experience": actor.memory,
            "environment": {
                "state": actor.env_state,
                "observation": actor.observation,
                "planned_action": actor.planned,
            },
            "progress": {
                **actor.progress._asdict(),
                "updates": learner.updates,
                "episode_numbers": actor.episode_numbers,
                "measurements": self.measured,
            },
            "sums": {"episode": actor.episode, "interval": actor.interval, "loss": learner.loss},
            "probes": {"held_out": self.held_out, "history": self.history},
            "interventions": {
                "memories": learner.memories,
                "previous": learner.previous,
                "extra": self.extra,
            },
        }

    @staticmethod
    def from_named(named: dict[str, Any]) -> "State":
        """The inverse of `named`."""
        environment, progress, sums = named["environment"], named["progress"], named["sums"]
        actor = Actor(
            env_state=environment["state"],
            observation=environment["observation"],
            planned=environment["planned_action"],
            memory=named["experience"],
            progress=Progress(*(progress[name] for name in Progress._fields)),
            episode=sums["episode"],
            interval=sums["interval"],
            episode_numbers=progress["episode_numbers"],
        )
        learner = Learner(
            params=named["params"],
            optimizer=named["optimizer"],
            averaged_target=named["target"]["averaged"],
            normalizer=named["normalizer"],
            loss=sums["loss"],
            previous=named["interventions"]["previous"],
            memories=named["interventions"]["memories"],
            updates=progress["updates"],
            agent_memory=named["agent"],
        )
        return State(
            actor=actor,
            learner=learner,
            copied_target=named["target"]["copied"],
            held_out=named["probes"]["held_out"],
            measured=progress["measurements"],
            history=named["probes"]["history"],
            extra=named["interventions"]["extra"],
        )
