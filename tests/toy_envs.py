"""Small gymnax environments whose values are known."""

import jax
import jax.numpy as jnp
from flax import struct
from gymnax.environments import environment, spaces


@struct.dataclass
class Params(environment.EnvParams):
    max_steps_in_episode: int = 5
    reward: float = 1.0


class Treadmill(environment.Environment):
    """One state that pays at every step, and never terminates."""

    @property
    def default_params(self):
        return Params()

    def reset_env(self, key, params):
        state = environment.EnvState(time=0)
        return self.get_obs(state), state

    def step_env(self, key, state, action, params):
        state = state.replace(time=state.time + 1)
        return self.get_obs(state), state, params.reward, False, {}

    def get_obs(self, state, params=None, key=None):
        return jnp.ones(1)

    def action_space(self, params):
        return spaces.Discrete(2)

    def observation_space(self, params):
        return spaces.Box(0, 1, (1,))


class Ledge(Treadmill):
    """A first step that pays nothing leads to the treadmill, so a last and a first state differ in value."""

    def step_env(self, key, state, action, params):
        observation, later, reward, terminated, info = super().step_env(key, state, action, params)
        return observation, later, reward * (state.time > 0), terminated, info

    def get_obs(self, state, params=None, key=None):
        return jax.nn.one_hot(jnp.minimum(state.time, 1), 2)


class OneShot(Treadmill):
    """One step, which pays and terminates."""

    def step_env(self, key, state, action, params):
        return *super().step_env(key, state, action, params)[:3], True, {}


@struct.dataclass
class KeyedState(environment.EnvState):
    key: jax.Array


class KeepsAKey(Treadmill):
    def reset_env(self, key, params):
        return jnp.ones(1), KeyedState(time=0, key=key)

    def step_env(self, key, state, action, params):
        state = KeyedState(time=state.time + 1, key=jax.random.split(state.key)[0])
        return jnp.ones(1), state, jax.random.uniform(state.key), False, {}


class Faulty(Treadmill):
    def step_env(self, key, state, action, params):
        return state.no_such_field


@struct.dataclass
class SliderParams(Params):
    slope: float = 0.0


class Slider(Treadmill):
    """The treadmill with one continuous action from 1 to 5, of which `slope` is added to the pay."""

    default_params = SliderParams()

    def step_env(self, key, state, action, params):
        observation, state, reward, terminated, info = super().step_env(key, state, action, params)
        return observation, state, reward + params.slope * action[0], terminated, info

    def action_space(self, params):
        return spaces.Box(1, 5, (1,))


class SlidingLedge(Ledge, Slider):
    pass


class SlidingShot(OneShot, Slider):
    pass


class ShortOrLong(Treadmill):
    """Half of the episodes end after their first step."""

    def step_env(self, key, state, action, params):
        return (
            *super().step_env(key, state, action, params)[:3],
            (state.time == 0) & jax.random.bernoulli(key),
            {},
        )


class Seen:
    """Shows the same states to a table."""

    def get_obs(self, state, params=None, key=None):
        return super().get_obs(state).argmax()

    def observation_space(self, params):
        return spaces.Discrete(2)


class SeenLedge(Seen, Ledge):
    pass


class SeenShot(Seen, OneShot):
    pass
