"""Networks, Adam and two environments in float64 NumPy, from which `numpy_agents` is built."""

from functools import cache
from typing import NamedTuple

import gymnasium
import jax
import numpy as np

from dd_rl import noise
from dd_rl.noise import Stream


class Learned:
    """Arrays that Adam steps along the gradient that has been gathered for them."""

    def __init__(self, arrays, rate, eps):
        self.arrays, self.rate, self.eps, self.updates = arrays, rate, eps, 0
        self.m, self.v, self.gradient = ([0 * array for array in arrays] for _ in range(3))

    def adam(self):
        self.updates += 1
        for p, m, v, g in zip(self.arrays, self.m, self.v, self.gradient, strict=True):
            m += 0.1 * (g - m)
            v += 0.001 * (g**2 - v)
            p -= self.rate * m / (1 - 0.9**self.updates) / (np.sqrt(v / (1 - 0.999**self.updates)) + self.eps)
            g *= 0


class Vector(Learned):
    def __init__(self, params, rate, eps=1e-8):
        self.values = np.array(params["values"], float)
        super().__init__([self.values], rate, eps)

    def accumulate(self, slope):
        self.gradient[0] += slope

    def params(self):
        return {"values": self.values}


class Net(Learned):
    """Dense layers, for one input at a time: a vector, or the number of a state."""

    def __init__(self, params, rate, eps=1e-8, tanh=False):
        self.names, self.tanh = list(params), tanh
        self.layers = [[np.array(each[key], float) for key in ("kernel", "bias")] for each in params.values()]
        super().__init__([array for layer in self.layers for array in layer], rate, eps)

    def activations(self, x):
        xs = [x if np.ndim(x) else np.eye(len(self.layers[0][0]))[x]]
        for w, b in self.layers[:-1]:
            xs.append(np.tanh(xs[-1] @ w + b) if self.tanh else np.maximum(xs[-1] @ w + b, 0))
        return xs

    def __call__(self, x):
        return self.activations(x)[-1] @ self.layers[-1][0] + self.layers[-1][1]

    def backward(self, x, slope):
        """Given a slope by the outputs, those by the arrays and by the input."""
        by_arrays = []
        for seen, (w, _) in zip(self.activations(x)[::-1], self.layers[::-1], strict=True):
            by_arrays = [np.outer(seen, slope), slope, *by_arrays]
            by_input = w @ slope
            slope = by_input * (1 - seen**2 if self.tanh else seen > 0)
        return by_arrays, by_input

    def accumulate(self, x, slope):
        for total, term in zip(self.gradient, self.backward(x, slope)[0], strict=True):
            total += term

    def params(self):
        return {name: {"kernel": w, "bias": b} for name, (w, b) in zip(self.names, self.layers, strict=True)}


class Scaler:
    """Standardises observations by all that it has been shown."""

    def __init__(self, active):
        self.active, self.seen, self.mean, self.variance = active, [], 0, 1

    def __call__(self, x):
        return np.clip((x - self.mean) / np.sqrt(self.variance + 1e-8), -10, 10) if self.active else x

    def include(self, rollout):
        self.seen += [step.observation for step in rollout]
        self.mean, self.variance = np.mean(self.seen, 0), np.var(self.seen, 0)


class RewardScaler(gymnasium.Env):
    """Hands each step to Gymnasium's own wrappers, as CleanRL's continuous PPO stacks them."""

    def __init__(self, gamma):
        self.wrapped = gymnasium.wrappers.ClipReward(gymnasium.wrappers.NormalizeReward(self, gamma), -10, 10)

    def step(self, step):
        return None, step.reward, step.terminated, step.ended, {}

    def scaled(self, step):
        return step._replace(reward=self.wrapped.step(step)[1])


@cache
def random_words(seed):
    """The engine's, for each stream: `[iteration, word]`, and more of both than any run here needs."""
    streams = "RESET", "ENVIRONMENT", "ACTION", "NEXT_ACTION", "BATCH", "LOSS"
    counts = {Stream[name]: 128 for name in streams}
    drawn = jax.jit(lambda: noise.draw(np.uint32(seed), np.arange(2000), counts))()
    return {stream: np.int64(words) for stream, words in drawn.items()}


def uniform(words):
    return ((words >> 9) + 0.5) / 2**23


class Lake:
    """Gymnasium's own table of moves."""

    continuous = False

    def __init__(self, rows):
        self.moves = gymnasium.make("FrozenLake-v1", desc=rows).unwrapped.P

    def start(self, words, first):
        return 0

    def observe(self, state):
        return state

    def move(self, state, action, words):
        outcomes = self.moves[state][action]
        return outcomes[words[0] % 3][1:]


class Pendulum:
    """Gymnasium's equations. The state is an angle and a speed."""

    continuous = True

    def start(self, words, first):
        key = noise.key(np.uint32(words))
        shares = np.float64(jax.random.uniform(key if first else jax.random.split(key)[1], (2,)))
        return (2 * shares - 1) * [np.pi, 1]

    def observe(self, state):
        return np.array([np.cos(state[0]), np.sin(state[0]), state[1]])

    def move(self, state, action, words):
        (angle, speed), torque = state, 2 * np.clip(action[0], -1, 1)
        cost = ((angle + np.pi) % (2 * np.pi) - np.pi) ** 2 + 0.1 * speed**2 + 0.001 * torque**2
        speed = np.clip(speed + 0.05 * (15 * np.sin(angle) + 3 * torque), -8, 8)
        return (angle + 0.05 * speed, speed), -cost, False


class Step(NamedTuple):
    observation: np.ndarray
    action: np.ndarray
    reward: float
    after: np.ndarray
    terminated: bool
    ended: bool


class World:
    """A run's copies of an environment, with its random words, its budget and its episodes."""

    def __init__(self, env, limit, copies, seed, steps=np.inf, episodes=np.inf):
        self.env, self.limit, self.words, self.budget = env, limit, random_words(seed), (steps, episodes)
        self.states = [env.start(words[:2], first=True) for words in self.words[Stream.RESET][:copies]]
        self.episodes = [[] for _ in range(copies)]  # each step's reward and entropy, in the order of starts
        self.playing, self.steps, self.history = list(range(copies)), 0, []

    def spent(self):
        return max(self.steps / self.budget[0], min(self.playing) / self.budget[1])

    def iterations(self):
        """The words of each, until the budget is spent."""
        clock = 0
        while self.spent() < 1:
            self.now = {stream: words[clock] for stream, words in self.words.items()}
            yield self.now
            clock += 1

    def observe(self, turn):
        """Copies take turns, which are counted from the start of the iteration."""
        return self.env.observe(self.states[turn % len(self.states)])

    def play(self, turn, action, entropy=np.nan):
        copy, words = turn % len(self.states), self.now[Stream.ENVIRONMENT][2 * turn : 2 * turn + 2]
        observation, episode = self.observe(turn), self.episodes[self.playing[copy]]
        self.states[copy], reward, terminated = self.env.move(self.states[copy], action, words)
        episode.append((reward, entropy))
        self.steps += 1
        ended = terminated or len(episode) == self.limit
        step = Step(observation, action, reward, self.observe(turn), terminated, ended)
        self.history.append(step)
        if ended:
            self.states[copy], self.playing[copy] = self.env.start(words, first=False), len(self.episodes)
            self.episodes.append([])
        return step

    def log(self):
        """The return, length and mean entropy of each episode within the budget."""
        episodes = map(np.array, self.episodes[: self.budget[1]])
        return [(steps[:, 0].sum(), len(steps), steps[:, 1].mean()) for steps in episodes]
