"""The arithmetic and the memory traffic that an algorithm needs, however it is implemented.

Only true shapes count, and only the networks and their optimiser. A one-hot input is a lookup. Where
there are fewer states than rows, a pass counts each state once. So a share of the limit errs low.
"""

import math
from dataclasses import dataclass

import dd_rl
from dd_rl.spaces import Discrete
from dd_rl.sweep import Setup

_FLOAT = 4
_ADAM_FLOPS, _ADAM_ARRAYS = 12, 3  # for a parameter. It reads and writes the weights and two moments


@dataclass(frozen=True)
class Work:
    flops: float = 0.0
    bytes: float = 0.0

    def __add__(self, other: "Work") -> "Work":
        return Work(self.flops + other.flops, self.bytes + other.bytes)

    def __rmul__(self, times: float) -> "Work":
        return Work(times * self.flops, times * self.bytes)


@dataclass(frozen=True)
class _Network:
    first: int  # multiply-adds for one row in the first layer, whose input needs no gradient
    rest: int
    weights: int  # that a pass reads
    states: float

    @staticmethod
    def of(setup: Setup, name: str) -> "_Network":
        spaces = setup.env.spaces()
        chain = setup.architecture().trunk(name).whole
        first, *rest = (cost for step in chain.steps if (cost := step.cost().multiply_adds))
        weights = sum(math.prod(layer.shapes["kernel"]) for layer in chain.layers() if layer.has_weights)
        if isinstance(spaces.observation, Discrete):
            return _Network(0, sum(rest), sum(rest), spaces.observation.size)
        return _Network(first, sum(rest), weights, math.inf)

    def forward(self, rows: int) -> Work:
        return Work(2 * min(rows, self.states) * (self.first + self.rest), _FLOAT * self.weights)

    def backward(self, rows: int) -> Work:
        return Work(2 * min(rows, self.states) * (self.first + 2 * self.rest), _FLOAT * self.weights)


def working_bytes(setup: Setup) -> int:
    return _FLOAT * _ADAM_ARRAYS * setup.parameters()


def updates(setup: Setup, steps: int) -> int:
    experience = setup.experience
    idle = min(steps, getattr(experience, "warmup_steps", 0))
    return (steps // experience.stride - idle // experience.stride) * experience.updates


def step_and_update(setup: Setup) -> tuple[Work, Work]:
    """The work of one environment step, and of one update."""
    agent, experience = setup.agent, setup.experience
    if not agent.is_neural:  # it reads two states' values, and writes one
        values = 2 * setup.env.spaces().action.size + 1
        return Work(), Work(values, _FLOAT * values)
    rows, envs, stride = experience.batch_rows, experience.num_envs, experience.stride
    adam = Work(_ADAM_FLOPS * setup.parameters(), 2 * working_bytes(setup))
    match agent:
        case dd_rl.A2C():  # the loss can reuse the acting pass
            both = _Network.of(setup, "actor_critic")
            return Work(), adam + both.forward(rows + envs) + both.backward(rows)
        case dd_rl.PPO():
            actor, critic = _Network.of(setup, "actor"), _Network.of(setup, "critic")
            step = 1 / envs * actor.forward(envs) + 1 / stride * critic.forward(stride + envs)
            return step, sum((each.forward(rows) + each.backward(rows) for each in (actor, critic)), adam)
        case dd_rl.SAC():
            actor, critic = _Network.of(setup, "actor"), _Network.of(setup, "critic_1")
            # Forward for the target, the error and the actor's loss, and as much again back to the action.
            critics = 2 * (4 * critic.forward(rows) + critic.backward(rows))
            return actor.forward(1), adam + actor.forward(2 * rows) + actor.backward(rows) + critics
        case dd_rl.DQN():
            q = _Network.of(setup, "q")
            learning = adam + q.backward(rows)
            if q.states <= rows:  # one table serves acting too, and the target's lasts till the next copy
                return Work(), learning + q.forward(rows)
            online = 2 * rows if isinstance(agent, dd_rl.DoubleDQN) else rows
            return q.forward(1), learning + q.forward(online) + q.forward(rows)
    raise NotImplementedError(f"the work of {agent.kind()} is not known")
