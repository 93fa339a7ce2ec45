"""The round of updates that follows a rollout."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from dd_rl import noise
from dd_rl.agents import Networks
from dd_rl.errors import InputError
from dd_rl.experience.base import Memory, Transition
from dd_rl.networks.model import Params
from dd_rl.noise import RandomBits, Stream
from dd_rl.training.history import History
from dd_rl.training.lanes import Lanes
from dd_rl.training.run import Run
from dd_rl.training.state import Learner
from dd_rl.training.update import Updater, Viewed


def learning_draws(run: Run) -> dict[Stream, int]:
    """The random integers that one round needs, by stream."""
    experience = run.experience
    return {
        Stream.BATCH: experience.draws,
        Stream.LOSS: experience.updates * experience.batch_rows * run.agent.loss_draws(run.env.spaces()),
        Stream.REFERENCE: experience.updates * run.setup.reference_rows,
    }


def fed_back(run: Run, memory: Memory) -> Memory:
    """The parts of the memory that updates change. The rest stays out of their loops and branches."""
    return {key: memory[key] for key in run.experience.feedback_keys}


class Learned(NamedTuple):
    """What a round changes."""

    learner: Learner
    feedback: Memory
    history: History | None  # None where the round's updates are not to be noted


@dataclass(frozen=True)
class Round:
    """What there is to learn from after a rollout."""

    run: Run
    lanes: Lanes
    live: jax.Array  # whether this lane is learning, and not just keeping the others company
    memory: Memory
    rollout: Transition
    end: jax.Array  # the step at which the rollout ended
    since: jax.Array | None  # the first step that the memory may hold
    budget_share: jax.Array

    def learn(
        self, random_bits: RandomBits, copied_target: Params, learned: Learned, viewed: Viewed | None = None
    ) -> Learned:
        """Make the updates.

        Args:
            random_bits: As many as `learning_draws` asks for.
            copied_target: The run's, which stays as it is.
            learned: What they start from.
            viewed: The view that acted, which a lone update can use again.
        """
        experience, count = self.run.experience, self.run.experience.updates
        draws = [
            jnp.arange(count),
            experience.choices(random_bits[Stream.BATCH], self.end, self.since),
            random_bits[Stream.LOSS].reshape(count, random_bits[Stream.LOSS].size // count),
            random_bits[Stream.REFERENCE].reshape(count, random_bits[Stream.REFERENCE].size // count),
        ]
        if count == 1:
            return self._update(copied_target, learned, [each[0] for each in draws], viewed)
        return jax.lax.scan(lambda now, own: (self._update(copied_target, now, own), None), learned, draws)[0]

    def _update(
        self, copied_target: Params, learned: Learned, draws: list[Any], viewed: Viewed | None = None
    ) -> Learned:
        run, experience = self.run, self.run.experience
        (learner, feedback, history), (index, choice, loss_bits, reference_bits) = learned, draws
        memory = self.memory | feedback
        batch, reference = experience.sample(memory, self.rollout, choice, self.end), None
        if loss_bits.size:
            batch = batch._replace(noise=noise.uniform(loss_bits).reshape(*batch.reward.shape, -1))
        if reference_bits.size:
            rows = experience.any_rows(reference_bits, self.end, self.since)
            reference = experience.recall(memory, self.rollout, rows)

        if viewed is None:
            viewed = Viewed.of(run, learner)
        updater = Updater(run, self.lanes, copied_target, batch, reference, self.budget_share)
        if feedback:
            td_errors = _td_errors(run, updater.networks(learner, viewed.view), batch)
            feedback = experience.feedback(memory, batch, td_errors, self.live)
        learner = updater.update(learner, viewed)
        if history is not None:
            clock = self.end // experience.stride - 1
            history = history.after_update(
                run.setup, self.live, clock, index, partial(run.measured_view, learner)
            )
        return Learned(learner, feedback, history)


def _td_errors(run: Run, networks: Networks, batch: Transition) -> jax.Array:
    errors, rows = run.agent.td_errors(networks, batch), len(batch.reward)
    if errors is None:
        raise InputError(f"{run.agent.kind()} replays by priority, which needs its `td_errors`; add it")
    # A square comes from subtracting a column from a row.
    if errors.shape[-1:] != (rows,) or (errors.shape == (rows, rows) and rows > 2):
        raise InputError(
            f"{run.agent.kind()}'s `td_errors` have the shape {errors.shape}; return one for each of the "
            f"{rows} rows, taking [..., 0] of a network with one output"
        )
    return errors
