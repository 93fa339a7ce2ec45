"""A2C and the DQNs on FrozenLake, step by step in float64 NumPy, with gradients derived by hand.

They share only their first parameters and their random words with the engine.
"""

import copy

import gymnasium
import jax.numpy as jnp
import numpy as np

from dd_rl import noise
from dd_rl.noise import Stream

LAKE = gymnasium.make("FrozenLake-v1").unwrapped.P


def softmax(x):
    e = np.exp(x - x.max())
    return e / e.sum()


def entropy(p):
    return -(p[p > 0] * np.log(p[p > 0])).sum()


class Net:
    def __init__(self, params, rate):
        self.layers = [[np.float64(layer["kernel"]), np.float64(layer["bias"])] for layer in params.values()]
        self.m, self.v, self.gradient = ([[0 * a for a in layer] for layer in self.layers] for _ in range(3))
        self.rate, self.updates = rate, 0

    def activations(self, state):
        xs = [np.eye(16)[state]]
        for w, b in self.layers[:-1]:
            xs.append(np.maximum(xs[-1] @ w + b, 0))
        return xs

    def __call__(self, state):
        return self.activations(state)[-1] @ self.layers[-1][0] + self.layers[-1][1]

    def accumulate(self, state, slope):
        for x, (w, _), gradient in zip(
            *map(reversed, (self.activations(state), self.layers, self.gradient)), strict=True
        ):
            gradient[0] += np.outer(x, slope)
            gradient[1] += slope
            slope = (w @ slope) * (x > 0)

    def adam(self):
        self.updates += 1
        for arrays in zip(self.layers, self.m, self.v, self.gradient, strict=True):
            for p, m, v, g in zip(*arrays, strict=True):
                m += 0.1 * (g - m)
                v += 0.001 * (g**2 - v)
                p -= self.rate * m / (1 - 0.9**self.updates) / (np.sqrt(v / (1 - 0.999**self.updates)) + 1e-8)
                g *= 0


class Lake:
    def __init__(self, limit, episodes):
        self.limit, self.episodes, self.state, self.entropies = limit, episodes, 0, []

    def act(self, probabilities, action_word, env_word):
        action = np.searchsorted(np.cumsum(probabilities), ((action_word >> 9) + 0.5) / 2**23)
        state, (_, after, reward, terminated) = self.state, LAKE[self.state][action][env_word % 3]
        self.entropies.append(entropy(probabilities))
        self.state, ended = after, terminated or len(self.entropies) == self.limit
        if ended:
            self.episodes.append((reward, len(self.entropies), np.mean(self.entropies)))
            self.state, self.entropies = 0, []
        return state, action, reward, after, terminated, ended


def words(seed, iterations, stride, batch=0):
    counts = {Stream.ACTION: stride, Stream.ENVIRONMENT: 2 * stride, Stream.BATCH: batch}
    drawn = {
        stream: np.int64(each)
        for stream, each in noise.draw(jnp.uint32(seed), jnp.arange(iterations), counts).items()
    }
    return zip(drawn[Stream.ACTION], drawn[Stream.ENVIRONMENT][:, ::2], drawn[Stream.BATCH], strict=True)


def a2c(agent, params, seed, steps, limit):
    net, episodes, envs = Net(params, agent.learning_rate), [], agent.num_envs
    lakes, stride = [Lake(limit, episodes) for _ in range(envs)], agent.rollout_steps * envs
    for action_words, env_words, _ in words(seed, steps // stride, stride):
        rollout = [
            lakes[i % envs].act(softmax(net(lakes[i % envs].state)[:4]), action_words[i], env_words[i])
            for i in range(stride)
        ]
        for env in range(envs):
            target = None
            for state, action, reward, after, terminated, ended in reversed(rollout[env::envs]):
                if ended or target is None:
                    target = 0 if terminated else net(after)[4]
                target = reward + agent.gamma * target
                p, error = softmax(net(state)[:4]), target - net(state)[4]
                slope = error * (p - np.eye(4)[action]) + agent.entropy_coef * p * (np.log(p) + entropy(p))
                net.accumulate(state, np.append(slope, -error) / stride)
        net.adam()
    return net, episodes


def dqn(agent, params, seed, steps, limit, double):
    net, episodes, buffer, t = Net(params, agent.learning_rate), [], {}, 0
    lake, target, every = Lake(limit, episodes), copy.deepcopy(net), agent.update_every
    for action_words, env_words, batch_words in words(seed, steps // every, every, agent.batch_size):
        for action_word, env_word in zip(action_words, env_words, strict=True):
            epsilon = np.interp(t, [0, agent.epsilon_steps], [1, agent.epsilon_end])
            probabilities = epsilon / 4 + (1 - epsilon) * np.eye(4)[net(lake.state).argmax()]
            buffer[t % agent.buffer_size] = lake.act(probabilities, action_word, env_word)
            t += 1
        if t > agent.warmup_steps:
            for word in batch_words:
                state, action, reward, after, terminated, _ = buffer[word % len(buffer)]
                best = (net if double else target)(after).argmax()
                error = reward + agent.gamma * (not terminated) * target(after)[best] - net(state)[action]
                net.accumulate(state, -error * np.eye(4)[action] / agent.batch_size)
            net.adam()
        if t // agent.target_every > (t - every) // agent.target_every:
            target = copy.deepcopy(net)
    return net, episodes
