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
from tests.agents.numpy_parts import Lake, Net, RewardScaler, Scaler, Vector, uniform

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
    scalers = [RewardScaler(agent.gamma) for _ in range(agent.num_envs)]
    for rollout, words in run.rollouts(actor):
        if agent.critic_learning_rate:
            critic.rate = actor.rate * agent.critic_learning_rate / agent.learning_rate
        if agent.normalize_rewards:
            rollout = [scalers[turn % agent.num_envs].scaled(step) for turn, step in enumerate(rollout)]
        xs, actions = [run.scale(step.observation) for step in rollout], [step.action for step in rollout]
        old = [run.policy(actor(x)).log_probability(action) for x, action in zip(xs, actions, strict=True)]
        targets = run.returns(rollout, critic, agent.gae_lambda)
        old_values = np.array([critic(x)[0] for x in xs])
        advantages = targets - old_values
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
                error = critic(x) - targets[row]
                near = np.clip(critic(x), old_values[row] - agent.clip, old_values[row] + agent.clip)
                if not (agent.clip_value and abs(near - targets[row]) > abs(error)):
                    critic.accumulate(x, 2 * agent.value_coef * error * share)
            clip_gradient(run.parts.values(), 0.5)
            for part in run.parts.values():
                part.adam()
    return params_of(run.parts), lambda observation: actor(run.scale(observation))


def replay(agent, world, act):
    """After every `update_every` steps, a batch (empty in the warm-up) and the iteration's words."""
    for words in world.iterations():
        for turn in range(agent.update_every):
            if world.spent() >= 1 and turn % len(world.states) == 0:
                return
            world.play(turn, *act(world.observe(turn), words[Stream.ACTION][turn]))
        rows = words[Stream.BATCH][: agent.batch_size] % min(world.steps, agent.buffer_size)
        batch = [world.history[newest_in(row, agent, world)] for row in rows]
        yield batch if world.steps > agent.warmup_steps else [], words


def newest_in(row, agent, world):
    """The step that this row of the buffer holds."""
    return row + (world.steps - 1 - row) // agent.buffer_size * agent.buffer_size


def by_priority(priorities, words):
    """First a group of 16 rows, and then a row of it."""
    groups = np.pad(priorities, (0, -len(priorities) % 16)).reshape(-1, 16)
    group = choose(groups.sum(1) / groups.sum(), words[0])
    return 16 * group + choose(groups[group] / groups[group].sum(), words[1])


def dqn(agent, first, world, double):
    net, target = (Net(first["q"], agent.learning_rate, tanh=uses_tanh(agent)) for _ in range(2))
    priorities, greatest, envs = np.zeros(agent.buffer_size), 1, agent.num_envs

    def act(state, word):
        priorities[world.steps % agent.buffer_size] = greatest
        now = world.steps // envs * envs
        epsilon = np.interp(now, [0, agent.epsilon_steps], [agent.epsilon_start, agent.epsilon_end])
        probabilities = epsilon_greedy(net(state), epsilon)
        return choose(probabilities, word), entropy(probabilities)

    def td_error(row):
        path = world.history[newest_in(row, agent, world) :: envs][: agent.n_step]
        path = path[: next((place + 1 for place, step in enumerate(path) if step.ended), None)]
        best = (net if double else target)(path[-1].after).argmax()
        total = (not path[-1].terminated) * target(path[-1].after)[best]
        for step in reversed(path):
            total = step.reward + agent.gamma * total
        return path[0], net(path[0].observation)[path[0].action] - total

    for batch, words in replay(agent, world, act):
        if batch:
            rows = words[Stream.BATCH][: len(batch)] % min(world.steps, agent.buffer_size)
            weights = np.ones(len(batch))
            if agent.priority_exponent:
                rows = [
                    by_priority(priorities, each) for each in words[Stream.BATCH].reshape(-1, 2)[: len(batch)]
                ]
                weights = (
                    len(priorities) * priorities[rows] / priorities.sum()
                ) ** -agent.importance_exponent
            for row, weight in zip(rows, weights / weights.max(), strict=True):
                step, error = td_error(row)
                slope = np.clip(error, -1, 1) if agent.td_loss == "huber" else error
                net.accumulate(step.observation, weight * slope * np.eye(4)[step.action] / len(batch))
                priorities[row] = (abs(error) + 1e-6) ** agent.priority_exponent
                greatest = max(greatest, priorities[row])
            net.adam()
        for step in range(world.steps - agent.update_every + 1, world.steps + 1):
            if step % agent.target_every == 0:
                follow(target, net, agent.tau)
    return {"q": net.params()}, net


def follow(target, online, share):
    for old, new in zip(target.arrays, online.arrays, strict=True):
        old += share * (new - old)


def td3(agent, first, world):
    """For actions of one dimension."""
    rates = dict.fromkeys(first, agent.critic_learning_rate) | {"actor": agent.learning_rate}
    parts = {name: Net(params, rates[name], tanh=uses_tanh(agent)) for name, params in first.items()}
    actor, critics, targets = parts["actor"], [parts["critic_1"], parts["critic_2"]], copy.deepcopy(parts)
    scale = Scaler(agent.normalize_observations)

    def act(x, word):
        noisy = np.clip(np.tanh(actor(scale(x))) + agent.exploration_noise * ndtri(uniform(word)), -1, 1)
        return ([2 * uniform(word) - 1] if world.steps < agent.warmup_steps else noisy,)

    for batch, words in replay(agent, world, act):
        for step, word in zip(batch, words[Stream.LOSS], strict=False):
            limit, after = agent.target_noise_clip, scale(step.after)
            noise = np.clip(agent.target_noise * ndtri(uniform(word)), -limit, limit)
            tried = np.append(after, np.clip(np.tanh(targets["actor"](after)) + noise, -1, 1))
            future = min(targets["critic_1"](tried)[0], targets["critic_2"](tried)[0])
            target = step.reward + agent.gamma * (not step.terminated) * future
            taken = np.append(scale(step.observation), step.action)
            for critic in critics:
                critic.accumulate(taken, (critic(taken) - target) / len(batch))
        for critic in critics if batch else []:
            critic.adam()
        if batch and critics[0].updates % agent.policy_delay == 0:
            for x in (scale(step.observation) for step in batch):
                action = np.tanh(actor(x))
                by_action = critics[0].backward(np.append(x, action), np.ones(1))[1][-1]
                actor.accumulate(x, -by_action * (1 - action**2) / len(batch))
            actor.adam()
            for name, part in parts.items():
                follow(targets[name], part, agent.tau)
        scale.include(world.history[-agent.update_every :])
    return params_of(parts), lambda observation: actor(scale(observation))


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
            follow(follower, critic, agent.tau)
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
    "td3": td3,
    "q_learning": partial(tabular, double=False, on_policy=False),
    "double_q": partial(tabular, double=True, on_policy=False),
    "sarsa": partial(tabular, double=False, on_policy=True),
    "double_sarsa": partial(tabular, double=True, on_policy=True),
}
