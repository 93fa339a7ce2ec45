"""The DeepMind Control Suite, through MuJoCo Playground's JAX back end."""

from __future__ import annotations

import contextlib
import io
import logging
from functools import cache
from typing import Annotated, Any, ClassVar

from pydantic import model_validator

from dd_rl import noise
from dd_rl.deferred import jax, jnp
from dd_rl.envs.base import Environment, Outcome, to_bounds
from dd_rl.envs.plain_state import from_plain, to_plain
from dd_rl.settings import Count, divide_up, mistake, one_of
from dd_rl.spaces import Box, Spaces

_DOMAINS = {
    "Acrobot": "Swingup SwingupSparse",
    "Ball": "InCup",
    "Cartpole": "Balance BalanceSparse Swingup SwingupSparse",
    "Cheetah": "Run",
    "Finger": "Spin TurnEasy TurnHard",
    "Fish": "Swim",
    "Hopper": "Hop Stand",
    "Humanoid": "Stand Walk Run",
    "Pendulum": "Swingup",
    "Point": "Mass",
    "Reacher": "Easy Hard",
    "Swimmer": "Swimmer6",
    "Walker": "Run Stand Walk",
}
TASKS = [domain + task for domain, tasks in _DOMAINS.items() for task in tasks.split()]


def log_mujocos_warnings(replacing: bool = False) -> None:
    """With no handler it writes MUJOCO_LOG.TXT into the working folder. One stays, unless `replacing` it."""
    import mujoco

    if replacing or mujoco.get_mju_user_warning() is None:
        mujoco.set_mju_user_warning(logging.getLogger("mujoco").info)


@cache
def _load(name: str) -> tuple[Any, Any]:
    """The task, and the shapes of its state."""
    try:
        with contextlib.redirect_stdout(io.StringIO()):  # it prints about the GPU back ends that it lacks
            from mujoco_playground import dm_control_suite
    except ModuleNotFoundError:
        raise mistake("name", f"{name} needs MuJoCo; install dd-rl with its `mujoco` extra") from None
    log_mujocos_warnings()
    task = dm_control_suite.load(name, config_overrides={"impl": "jax"})
    return task, jax.eval_shape(task.reset, jax.random.PRNGKey(0))


class DMControl(Environment):
    """A DM Control task. A step repeats its action `action_repeat` times, and sums the rewards."""

    name: Annotated[str, one_of(*TASKS)]
    action_repeat: Count = 1
    max_steps_in_episode: Count = 1000  # of the simulation, whatever `action_repeat` is

    suits_library: ClassVar[bool] = True

    @model_validator(mode="after")
    def _is_installed(self) -> DMControl:
        _load(self.name)
        return self

    def kind(self) -> str:
        return self.name

    def spaces(self) -> Spaces:
        task, like = _load(self.name)
        return Spaces(Box(like.obs.shape), Box((task.action_size,)))

    def time_limit(self) -> int:
        return divide_up(self.max_steps_in_episode, self.action_repeat)

    def reset(self, random_bits: jax.Array) -> tuple[Any, jax.Array]:
        task, like = _load(self.name)
        state = task.reset(jax.random.key_data(noise.key(random_bits)))
        return (to_plain(state, like), jnp.int32(0)), state.obs

    def move(self, state: Any, action: jax.Array, random_bits: jax.Array) -> Outcome:
        task, like = _load(self.name)
        control = to_bounds(action, *task.mj_model.actuator_ctrlrange.T.astype("float32"))

        def repeat(leaves: Any, _: None) -> tuple[Any, jax.Array]:
            after = task.step(from_plain(leaves, like), control)
            return to_plain(after, like), after.reward

        leaves, rewards = jax.lax.scan(repeat, state[0], length=self.action_repeat)
        after, time = from_plain(leaves, like), state[1] + 1
        # These tasks never terminate. Playground's `done` means that the simulation met a NaN.
        reward = jnp.where(after.done > 0, jnp.nan, rewards.sum())
        return Outcome((leaves, time), after.obs, reward, jnp.bool_(False), time >= self.time_limit())

    def step_then(
        self, state: Any, action: jax.Array, random_bits: jax.Array, start_bits: jax.Array
    ) -> tuple[Outcome, Any, jax.Array]:
        # A reset costs as much as a step, and a run with one environment can branch around it.
        outcome = self.move(state, action, random_bits)
        state, observation = jax.lax.cond(
            outcome.truncated, lambda: self.reset(start_bits), lambda: outcome[:2]
        )
        return outcome, state, observation
