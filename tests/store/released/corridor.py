import jax.numpy as jnp
from flax import struct
from gymnax.environments import environment, spaces


@struct.dataclass
class CorridorState(environment.EnvState):
    position: int


@struct.dataclass
class CorridorParams(environment.EnvParams):
    max_steps_in_episode: int = 20
    step_cost: float = 0.05


class Corridor(environment.Environment):
    """Walk right along five cells."""

    default_params = CorridorParams()

    def reset_env(self, key, params):
        return jnp.int32(0), CorridorState(time=0, position=0)

    def step_env(self, key, state, action, params):
        position = jnp.maximum(state.position + 2 * action - 1, 0)
        terminated = position == 4  # never the time limit: gymnax reports that apart
        state = CorridorState(time=state.time + 1, position=position)
        return position, state, terminated - params.step_cost, terminated, {}

    def observation_space(self, params):
        return spaces.Discrete(5)

    def action_space(self, params):
        return spaces.Discrete(2)
