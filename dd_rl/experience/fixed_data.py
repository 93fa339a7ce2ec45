"""Learning from a fixed data set, which a uniform random policy collects before the first update."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

from dd_rl import noise
from dd_rl.deferred import jax, jnp
from dd_rl.envs import Environment, Solvable
from dd_rl.envs.random_play import random_step, random_step_draws
from dd_rl.errors import InputError
from dd_rl.experience.base import Experience, Memory, Transition
from dd_rl.experience.replay import Replay
from dd_rl.settings import Flag, Settings, Whole, one_of, whole_number


class Data(Settings):
    """The fixed data set of a sweep whose budget is `updates`."""

    transitions: Annotated[int, whole_number(1, 1_000_000), Whole] = 1000
    sampling: Annotated[str, one_of("episodes", "uniform")] = "episodes"
    targets: Annotated[str, one_of("bootstrapped", "exact")] = "bootstrapped"
    full_batch: Flag = False

    def instead_of(self, experience: Experience, env: Environment, agent: str) -> FixedData:
        if not isinstance(experience, Replay):
            raise InputError(
                f"updates: {agent} does not learn from replay, so it cannot train on fixed data; "
                "use `steps`, or a replay agent such as dqn"
            )
        if experience.n_step > 1 or experience.feedback_keys:
            raise InputError(
                f"updates: fixed data is sampled evenly, a step at a time; remove {agent}'s n_step and "
                "priority_exponent, or use `steps`"
            )
        for key, general in (("sampling", "episodes"), ("targets", "bootstrapped")):
            if getattr(self, key) != general and not isinstance(env, Solvable):
                raise InputError(
                    f'data.{key}: "{getattr(self, key)}" needs a finite environment or ProceduralLake; '
                    f'in {env.kind()}, use "{general}"'
                )
        return FixedData(data=self, batch_size=experience.batch_size)


@dataclass(frozen=True, kw_only=True)
class FixedData(Experience):
    """The memory is the data set, and an iteration is one update. So the clock counts updates."""

    data: Data
    batch_size: int

    acts: ClassVar[bool] = False

    @property
    def batch_rows(self) -> int:
        return self.data.transitions if self.data.full_batch else self.batch_size

    @property
    def draws(self) -> int:
        return 0 if self.data.full_batch else self.batch_size

    def init(
        self, example: Transition, env: Environment, seed: jax.Array, gamma: float
    ) -> tuple[Memory, Any]:
        """Each row has its own random bits, so a larger data set begins with a smaller one."""
        stream, draws = noise.Stream.DATA, env.draws + random_step_draws(env)
        random_bits = noise.draw(seed, jnp.arange(self.data.transitions), {stream: draws})[stream]
        start_bits, step_bits = jnp.split(random_bits, [env.draws], axis=1)

        def step(now: Any, random_bits: jax.Array) -> tuple[Any, Any]:
            action, outcome, *onward = random_step(env, now[0], now[1], random_bits)
            return tuple(onward), (now, action, outcome)

        solvable: Any = env  # `Data.instead_of` has checked
        if self.data.sampling == "uniform":
            rows = jax.vmap(step)(jax.vmap(solvable.any_state)(start_bits), step_bits)[1]
        else:
            rows = jax.lax.scan(step, tuple(env.reset(start_bits[0])), step_bits)[1]
        (states, observations), actions, outcome = rows
        reward = outcome.reward
        if self.data.targets == "exact":
            reward = solvable.exact_targets(states, actions, step_bits[:, : env.draws], gamma)
        data = Transition(
            observations, actions, reward, outcome.observation, outcome.terminated, outcome.truncated
        )
        return {"data": data}, None if outcome.fault is None else outcome.fault.max()

    def data_set(self, memory: Memory) -> Transition:
        return self._marked(memory["data"])

    def _marked(self, rows: Transition) -> Transition:
        """An exact target is the reward of a last step, so no agent needs to know of it.

        Marking that here, and not in the memory, lets XLA drop the pass over the next observations.
        """
        if self.data.targets == "exact":
            return rows._replace(terminated=jnp.ones_like(rows.terminated))
        return rows

    def any_rows(self, random_bits: jax.Array, end: jax.Array, since: jax.Array | None = None) -> jax.Array:
        return noise.below(random_bits, self.data.transitions)

    def recall(self, memory: Memory, rollout: Transition, rows: jax.Array) -> Transition:
        return self._marked(jax.tree.map(lambda field: field[rows], memory["data"]))

    def choices(self, random_bits: jax.Array, end: jax.Array, since: jax.Array | None = None) -> jax.Array:
        return self.any_rows(random_bits, end)[None]

    def sample(self, memory: Memory, rollout: Transition, choice: jax.Array, end: jax.Array) -> Transition:
        return self.data_set(memory) if self.data.full_batch else self.recall(memory, rollout, choice)
