"""Every built-in agent, step by step in float64 NumPy, with gradients derived by hand.

They share only their settings, first parameters and random words with the engine. Each plays a `World`
until its budget is spent, and returns its last parameters and its acting network. A slope is a
derivative of the loss.
"""

import copy
from functools import partial

import numpy as np
from scipy.special import ndtri, softmax

from dd_rl.noise import Stream
from tests.agents.numpy_parts import Lake, Net, Scaler, Vector, uniform

LAKE = Lake(["SFFF", "FHFH", "FFFH", "HFFG"]).moves


def entropy(p):
    return -(p[p > 0] * np.log(p[p > 0])).sum()


def choose(probabilities, word):
    return np.searchsorted(np.cumsum(probabilities), uniform(word))


def epsilon_greedy(values, epsilon):
    best = values == values.max()
    return (1 - epsilon) * best / best.sum() + epsilon / len(values)


def uses_tanh(agent):
    return agent.network is not None and agent.network.activation == "tanh"


def params_of(parts):
    return {name: part.params() for name, part in parts.items()}


class Softmax:
    def __init__(self, logits):
        self.p = softmax(logits)
        self.entropy = entropy(self.p)

    def sample(self, word):
        return choose(self.p, word)

    def log_probability(self, action):
        return np.log(self.p[action])

    def backward(self, action, by_log_probability, by_entropy):
        """The slope by the logits."""
        score, spreading = np.eye(len(self.p))[action] - self.p, -self.p * (np.log(self.p) + self.entropy)
        return by_log_probability * score + by_entropy * spreading


class Gaussian:
    """Of one dimension."""

    def __init__(self, log_std, mean):
        self.log_std, self.mean, self.std = log_std, mean, np.exp(log_std.values)
        self.entropy = 0.5 * np.log(2 * np.pi * np.e * self.std[0] ** 2)

    def sample(self, word):
        return self.mean + self.std * ndtri(uniform(word))

    def log_probability(self, action):
        return (-0.5 * ((action - self.mean) / self.std) ** 2 - np.log(np.sqrt(2 * np.pi) * self.std))[0]

    def backward(self, action, by_log_probability, by_entropy):
        """The slope by the mean. That by the spread goes straight to its parameter."""
        z = (action - self.mean) / self.std
        self.log_std.accumulate(by_log_probability * (z**2 - 1) + by_entropy)
        return by_log_probability * z / self.std


class ActorCritic:
    """What A2C and PPO have in common."""

    def __init__(self, agent, first, world, eps, tanh):
        self.agent, self.world, rate = agent, world, agent.learning_rate
        self.parts = {
            name: Vector(params, rate, eps) if name == "log_std" else Net(params, rate, eps, tanh)
            for name, params in first.items()
        }
        self.policy = partial(Gaussian, self.parts["log_std"]) if world.env.continuous else Softmax
        self.scale = Scaler(agent.normalize_observations and world.env.continuous)

    def rollouts(self, actor):
        agent, world = self.agent, self.world
        for words in world.iterations():
            if agent.anneal_learning_rate:
                for part in self.parts.values():
                    part.rate = agent.learning_rate * (1 - world.spent())
            rollout = []
            for turn in range(agent.rollout_steps * agent.num_envs):
                policy = self.policy(actor(self.scale(world.observe(turn))))
                rollout.append(world.play(turn, policy.sample(words[Stream.ACTION][turn]), policy.entropy))
            yield rollout, words
            self.scale.include(rollout)

    def returns(self, rollout, critic, decay):
        """The λ-return of each step."""
        returns, envs = np.zeros(len(rollout)), self.agent.num_envs
        for turn, step in reversed(list(enumerate(rollout))):
            future = 0 if step.terminated else critic(self.scale(step.after))[-1]
            if not step.ended and turn + envs < len(rollout):
                future = (1 - decay) * future + decay * returns[turn + envs]
            returns[turn] = step.reward + self.agent.gamma * future
        return returns


def a2c(agent, first, world):
    run = ActorCritic(agent, first, world, eps=1e-8, tanh=uses_tanh(agent))
    net = run.parts["actor_critic"]
    for rollout, _ in run.rollouts(lambda x: net(x)[:-1]):
        rows = len(rollout)
        for step, target in zip(rollout, run.returns(rollout, net, decay=1), strict=True):
            x = run.scale(step.observation)
            error = target - net(x)[-1]
            slope = run.policy(net(x)[:-1]).backward(step.action, -error / rows, -agent.entropy_coef / rows)
            net.accumulate(x, np.append(slope, -2 * agent.value_coef * error / rows))
        for part in run.parts.values():
            part.adam()
    return params_of(run.parts), lambda observation: net(run.scale(observation))


def clip_gradient(parts, limit):
    gradients = [gradient for part in parts for gradient in part.gradient]
    norm = np.sqrt(sum((gradient**2).sum() for gradient in gradients))
    for gradient in gradients:
        gradient *= min(1, limit / norm)


def ppo(agent, first, world):
    run = ActorCritic(agent, first, world, eps=1e-5, tanh=True)
    actor, critic = run.parts["actor"], run.parts["critic"]
    for rollout, words in run.rollouts(actor):
        xs, actions = [run.scale(step.observation) for step in rollout], [step.action for step in rollout]
        old = [run.policy(actor(x)).log_probability(action) for x, action in zip(xs, actions, strict=True)]
        targets = run.returns(rollout, critic, agent.gae_lambda)
        advantages = targets - [critic(x)[0] for x in xs]
        shuffles = words[Stream.BATCH][: agent.epochs * len(rollout)].reshape(agent.epochs, -1).argsort()
        for rows in shuffles.reshape(agent.epochs * agent.minibatches, -1):
            scaled, share = advantages[rows], 1 / len(rows)
            if agent.normalize_advantages:
                scaled = (scaled - scaled.mean()) / (scaled.std(ddof=1) + 1e-8)
            for row, advantage in zip(rows, scaled, strict=True):
                x, action = xs[row], actions[row]
                policy = run.policy(actor(x))
                ratio = np.exp(policy.log_probability(action) - old[row])
                clipped = ratio > 1 + agent.clip if advantage > 0 else ratio < 1 - agent.clip
                gain = 0 if clipped else ratio * advantage
                actor.accumulate(x, policy.backward(action, -gain * share, -agent.entropy_coef * share))
                critic.accumulate(x, 2 * agent.value_coef * (critic(x) - targets[row]) * share)
            clip_gradient(run.parts.values(), 0.5)
            for part in run.parts.values():
                part.adam()
    return params_of(run.parts), lambda observation: actor(run.scale(observation))


def replay(agent, world, act):
    """After every `update_every` steps, a batch (empty in the warm-up) and the iteration's words."""
    buffer = {}
    for words in world.iterations():
        for turn in range(agent.update_every):
            if world.spent() >= 1:
                return
            row = world.steps % agent.buffer_size
            buffer[row] = world.play(turn, *act(world.observe(turn), words[Stream.ACTION][turn]))
        rows = words[Stream.BATCH][: agent.batch_size] % len(buffer)
        yield [buffer[row] for row in rows] if world.steps > agent.warmup_steps else [], words


def dqn(agent, first, world, double):
    net, target = (Net(first["q"], agent.learning_rate, tanh=uses_tanh(agent)) for _ in range(2))

    def act(state, word):
        epsilon = np.interp(world.steps, [0, agent.epsilon_steps], [agent.epsilon_start, agent.epsilon_end])
        probabilities = epsilon_greedy(net(state), epsilon)
        return choose(probabilities, word), entropy(probabilities)

    for batch, _ in replay(agent, world, act):
        for state, action, reward, after, terminated, _ in batch:
            best = (net if double else target)(after).argmax()
            error = reward + agent.gamma * (not terminated) * target(after)[best] - net(state)[action]
            net.accumulate(state, -error * np.eye(4)[action] / len(batch))
        if batch:
            net.adam()
        if world.steps % agent.target_every < agent.update_every:
            target = copy.deepcopy(net)
    return {"q": net.params()}, net


def sac(agent, first, world):
    """For actions of one dimension."""
    rate = agent.learning_rate
    parts = {
        name: Vector(params, rate) if name == "log_temperature" else Net(params, rate, tanh=uses_tanh(agent))
        for name, params in first.items()
    }
    actor, critics = parts["actor"], [parts["critic_1"], parts["critic_2"]]
    log_temperature, targets = parts["log_temperature"], copy.deepcopy(critics)

    def sample(x, word):
        """An action, its log-probability, and how far it was from the mean before the tanh."""
        (mean, log_std), z = actor(x), ndtri(uniform(word))
        std = np.exp(np.clip(log_std, -20, 2))
        raw = mean + std * z
        return np.tanh(raw), -(z**2) / 2 - np.log(np.sqrt(2 * np.pi) * std / np.cosh(raw) ** 2), std * z

    def act(x, word):
        return ([2 * uniform(word) - 1 if world.steps < agent.warmup_steps else sample(x, word)[0]],)

    for batch, words in replay(agent, world, act):
        if not batch:
            continue
        alpha, share = agent.initial_temperature * np.exp(log_temperature.values[0]), 1 / len(batch)
        for step, (word, next_word) in zip(batch, words[Stream.LOSS].reshape(-1, 2), strict=False):
            action, log_probability, _ = sample(step.after, next_word)
            future = min(each(np.append(step.after, action))[0] for each in targets) - alpha * log_probability
            target = step.reward + agent.gamma * (not step.terminated) * future
            taken = np.append(step.observation, step.action)
            for critic in critics:
                critic.accumulate(taken, (critic(taken) - target) * share)

            # The actor descends α log π - Q, and the slope of log π by the raw action is 2 tanh.
            action, log_probability, offset = sample(step.observation, word)
            tried = np.append(step.observation, action)
            least = critics[np.argmin([critic(tried)[0] for critic in critics])]
            by_mean = 2 * alpha * action - least.backward(tried, np.ones(1))[1][-1] * (1 - action**2)
            by_log_std = (by_mean * offset - alpha) * (-20 < actor(step.observation)[1] < 2)
            actor.accumulate(step.observation, np.array([by_mean, by_log_std]) * share)
            log_temperature.accumulate((-log_probability - agent.target_entropy) * share)
        for part in parts.values():
            part.adam()
        for critic, follower in zip(critics, targets, strict=True):
            for new, old in zip(critic.arrays, follower.arrays, strict=True):
                old += agent.tau * (new - old)
    return params_of(parts), actor


def tabular(agent, first, world, double, on_policy):
    tables = getattr(agent, "estimators", 2) if double else 1
    (q, visits), action = np.zeros((2, 16, tables, 4)), None

    def policy(state):
        return epsilon_greedy(q[state].mean(0), agent.epsilon)

    for words in world.iterations():
        probabilities = policy(world.observe(0))
        if action is None:
            action = choose(probabilities, words[Stream.ACTION][0])
        state, _, reward, after, terminated, ended = world.play(0, action, entropy(probabilities))
        own_word, other_word, tie_word = words[Stream.LOSS][:3]
        own = int(uniform(own_word) * tables)
        others = [(own + shift) % tables for shift in range(1, tables)] if double else [own]
        other = others[int(uniform(other_word) * len(others))]
        if on_policy:
            following = choose(policy(after), words[Stream.NEXT_ACTION][0])
        else:
            following = choose(epsilon_greedy(q[after, own], 0), tie_word)
        entry = state, own, action
        visits[entry] += 1
        error = reward + agent.gamma * (not terminated) * q[after, other, following] - q[entry]
        q[entry] += agent.learning_rate / visits[entry] ** (agent.learning_rate_power or 0) * error
        action = following if on_policy and not ended else None
    counts = {} if agent.learning_rate_power is None else {"visits": {"values": visits}}
    return {"q": {"values": q}, **counts}, lambda state: q[state].mean(0)


REFERENCES = {
    "a2c": a2c,
    "ppo": ppo,
    "dqn": partial(dqn, double=False),
    "double_dqn": partial(dqn, double=True),
    "sac": sac,
    "q_learning": partial(tabular, double=False, on_policy=False),
    "double_q": partial(tabular, double=True, on_policy=False),
    "sarsa": partial(tabular, double=False, on_policy=True),
    "double_sarsa": partial(tabular, double=True, on_policy=True),
}
