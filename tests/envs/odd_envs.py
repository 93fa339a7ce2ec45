"""Environments as people really write them: each departs from gymnax's conventions in one way."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import environment, spaces
from gymnax.wrappers.purerl import GymnaxWrapper

from tests.toy_envs import Params, Treadmill


class Scaled(Treadmill):
    def step(self, key, state, action, params=None):
        observation, state, reward, *rest = super().step(key, state, action, params)
        return observation, state, 0.1 * reward, *rest


class OldDone(Treadmill):
    def step_env(self, key, state, action, params):
        observation, state, reward, *_ = super().step_env(key, state, action, params)
        info = {"discount": self.discount(state, params)}
        return observation, state, reward, self.is_terminal(state, params), info

    def is_terminal(self, state, params):
        return state.time >= params.max_steps_in_episode


class ScaledOldDone(Scaled, OldDone):
    pass


class Forever(Treadmill):
    default_params = Params(max_steps_in_episode=2**31 - 1)


class Continuing(Treadmill):
    default_params = Params(max_steps_in_episode=None)

    def is_truncated(self, state, params):
        return False


@struct.dataclass
class NoLimitGiven(environment.EnvParams):
    reward: float = 1.0


class Unlimited(Treadmill):
    default_params = NoLimitGiven()


class OwnLimit(Unlimited):
    def step_env(self, key, state, action, params):
        return *super().step_env(key, state, action, params)[:3], state.time + 1 >= 20, {}


@struct.dataclass
class Bare:
    reward: float = 1.0


class NoField(Treadmill):
    default_params = Bare()

    def is_truncated(self, state, params):
        return state.time >= 5


class NoTime(Treadmill):
    """Its position also starts as an integer, and goes on as a float."""

    def reset_env(self, key, params):
        return jnp.zeros(1), {"position": 0}

    def step_env(self, key, state, action, params):
        position = state["position"] + 0.5
        return position[None], {"position": position}, position, False, {}


class StoppedClock(Treadmill):
    def step_env(self, key, state, action, params):
        return jnp.ones(1), state, 1.0, False, {}


@struct.dataclass
class Timed(Params):
    dt: float = struct.field(pytree_node=False, default=0.5)


class Substeps(Treadmill):
    default_params = Timed()

    def step_env(self, key, state, action, params):
        observation, state, *_ = super().step_env(key, state, action, params)
        return observation, state, sum(1.0 for _ in range(round(1 / params.dt))), False, {}


@struct.dataclass
class MaybePaid(Params):
    pay: jax.Array | None = None


class PaysByAction(Treadmill):
    default_params = MaybePaid()

    def step_env(self, key, state, action, params):
        return *super().step_env(key, state, action, params)[:2], params.pay[action], False, {}


class Parts(Treadmill):
    def get_obs(self, state, params=None, key=None):
        return {"position": jnp.array([2.0, 3.0]), "more": (jnp.int32(1), jnp.ones((1, 1)))}

    def observation_space(self, params):
        more = spaces.Tuple([spaces.Discrete(3), spaces.Box(0, 1, (1, 1))])
        return spaces.Dict({"position": spaces.Box(0, 5, (2,)), "more": more})


@struct.dataclass
class Account(environment.EnvState):
    balance: jax.Array


class Savings(Treadmill):
    """It needs 64 bits."""

    def reset_env(self, key, params):
        return jnp.ones(1), Account(time=0, balance=jnp.asarray(1e8))

    def step_env(self, key, state, action, params):
        one = jax.random.randint(key, (), 1, 2) * jnp.ceil(jax.random.uniform(key))  # both draw 64 bits
        later = Account(time=state.time + 1, balance=state.balance + one)
        return jnp.ones(1), later, later.balance - state.balance, False, {}


class Acting(Treadmill):
    """Shows the action that it was given."""

    def __init__(self, space):
        self.space = space

    def get_obs(self, state, params=None, key=None):
        return jnp.zeros(2)

    def step_env(self, key, state, action, params):
        shown = jnp.concatenate([jnp.ravel(each) for each in jax.tree.leaves(action)], dtype=jnp.float32)
        return shown, state.replace(time=state.time + 1), 0.0, False, {}

    def action_space(self, params):
        return self.space


class Counting(Treadmill):
    """Shows its time, in a space of `size` values."""

    def __init__(self, size: int = 6, ends: bool = False):
        self.size, self.ends = size, ends

    def get_obs(self, state, params=None, key=None):
        return jnp.int32(state.time)

    def step_env(self, key, state, action, params):
        return *super().step_env(key, state, action, params)[:3], self.ends & (state.time == 3), {}

    def observation_space(self, params):
        return spaces.Discrete(self.size)


class Impure(Treadmill):
    random = np.random.default_rng(0)

    def step_env(self, key, state, action, params):
        return *super().step_env(key, state, action, params)[:2], self.random.normal(), False, {}


class Dividing(Treadmill):
    def step_env(self, key, state, action, params):
        return *super().step_env(key, state, action, params)[:2], 1 / action, False, {}


class TwoRewards(Treadmill):
    def step_env(self, key, state, action, params):
        return *super().step_env(key, state, action, params)[:2], jnp.ones(2), False, {}


class HidesLast(Treadmill):
    """Its `step` resets at a limit that nothing else knows of."""

    def step(self, key, state, action, params=None):
        over = state.time >= 2
        return jnp.ones(1), state.replace(time=jnp.where(over, 0, state.time + 1)), 1.0, False, over, {}


class Deadline(Treadmill):
    """Pays when its time is up, which is therefore a true end."""

    def step_env(self, key, state, action, params):
        done = state.time + 1 >= params.max_steps_in_episode
        return jnp.ones(1), state.replace(time=state.time + 1), 1.0 * done, done, {}


class Lives(GymnaxWrapper):
    """Every second step loses a life, which ends the episode but not the game."""

    def step(self, key, state, action, params=None):
        observation, later, reward, terminated, truncated, _ = self._env.step(key, state, action, params)
        return observation, later, reward, terminated | truncated | (state.time % 2 == 1), {}


class ResetsLate(Treadmill):
    def step(self, key, state, action, params=None):
        _, stepped, *_ = self.step_env(key, state, action, params)
        state = jax.tree.map(
            lambda a, b: jnp.where(state.time == 3, a, b), self.reset_env(key, params)[1], stepped
        )
        return jnp.ones(1), state, 1.0, state.time == 3, {}


class Timer(GymnaxWrapper):
    """Resets after three steps, by a count of its own."""

    def reset(self, key, params=None):
        return jnp.ones(1), jnp.int32(0)

    def step(self, key, count, action, params=None):
        return jnp.ones(1), (count + 1) % 3, 1.0, False, count == 2, {"final_observation": jnp.ones(1)}


class Adapter(Treadmill):
    def __init__(self, inner):
        self.inner, self.unwrapped = inner, self

    default_params = property(lambda self: self.inner.default_params)

    def step_env(self, key, state, action, params):
        return self.inner.step_env(key, state, action, params)


@struct.dataclass
class Walking(environment.EnvState):
    position: int


@struct.dataclass
class OtherLimit:
    max_timesteps: int


class Walk(environment.Environment):
    """Position 0, 1, 2, ... until `goal`, in any mixture of conventions. A step pays its new position."""

    def __init__(self, limit, goal, place, folded, form):
        self.goal, self.place, self.folded, self.form = goal, place, folded, form
        self.params = {
            "usual": Params(max_steps_in_episode=limit),
            "other name": OtherLimit(limit),
            "attribute": NoLimitGiven(),
        }[place]
        if place == "attribute":
            self.max_steps = limit

    default_params = property(lambda self: self.params)

    def reset_env(self, key, params):
        return jnp.zeros(1), Walking(time=0, position=0)

    def step_env(self, key, state, action, params):
        state = Walking(time=state.time + 1, position=state.position + 1)
        done = state.position == self.goal
        if self.folded:
            done |= state.time >= self.limit(params)
        return jnp.float32(state.position)[None], state, 1.0 * state.position, done, {}

    def limit(self, params):
        if self.place == "attribute":
            return self.max_steps
        return params.max_steps_in_episode if self.place == "usual" else params.max_timesteps

    def action_space(self, params):
        return spaces.Discrete(2)

    def observation_space(self, params):
        return spaces.Box(0, 100, (1,))


class OverridingWalk(Walk):
    def step(self, key, state, action, params=None):
        if self.form == "five values, no reset":
            return self.step_env(key, state, action, params)
        observation, state, reward, terminated, truncated, info = super().step(key, state, action, params)
        if self.form == "five values":
            return observation, state, reward, terminated | truncated, {}
        if self.form == "stale final observation":
            info = {"final_observation": -info["final_observation"] - 1}
        return observation, state, reward, terminated, truncated, {} if self.form == "no info" else info
