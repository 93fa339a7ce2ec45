import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import dd_rl
from dd_rl import interventions, probes
from dd_rl.agents import Networks
from dd_rl.experience import Transition
from dd_rl.interventions.chain import _churn
from dd_rl.training.lanes import Lanes
from dd_rl.training.update import Updater, Viewed
from tests.helpers import (
    NEURAL_AGENTS,
    QUICK_AGENTS,
    ROOT,
    assert_close,
    assert_same_params,
    one_run,
    playing,
    policy_of,
    title,
)

ROWS, RATE = 32, 0.5


@pytest.mark.parametrize("agent", NEURAL_AGENTS, ids=title)
def test_coefficient_zero_is_the_plain_agent_and_a_large_one_is_not(train, agent):
    settings = {**playing(agent), "episodes": 40, "probe_every": 10_000}
    plain = train(**settings)
    chained = train(**settings, interventions="chain", grid={"interventions.coefficient": [0.0, 1e3]})
    assert_close(chained.sel(coefficient=0, drop=True), plain)
    assert_same_params(policy_of(chained, coefficient=0).params, policy_of(plain).params)
    assert chained.final_mean_value.sel(coefficient=1e3).item() != pytest.approx(
        plain.final_mean_value.item()
    )


class Linear:
    """One update of linear networks, from an anchor that differs from them, by hand and by the engine."""

    def __init__(self, agent, env, chain):
        agent = {**agent, "learning_rate": RATE, "optimizer": {"name": "sgd", "max_grad_norm": None}}
        self.run, state = one_run(agent=agent, env={"name": env}, network={"hidden": []}, interventions=chain)
        random, spaces = np.random.default_rng(0), self.run.env.spaces()

        def transitions():
            states, later = np.float32(random.normal(size=(2, ROWS, spaces.observation.size)))
            action = (
                np.float32(random.normal(size=(ROWS, 1)))
                if spaces.continuous
                else random.integers(2, size=ROWS)
            )
            return Transition(states, action, states[:, 0], later, *np.zeros((2, ROWS), bool))

        self.reference, self.params = transitions(), state.learner.params
        self.anchor = jax.tree.map(
            lambda leaf: np.float32(leaf + random.normal(0, 0.2, leaf.shape)), self.params
        )
        extras = tuple(np.float32(random.normal(size=(3, ROWS))))
        batch = transitions()._replace(extras=extras, noise=np.float32(random.uniform(size=(ROWS, 2))))

        @jax.jit
        def step(anchor, updates):
            learner = state.learner._replace(previous=anchor)
            learner = learner._replace(memories=((updates, learner.memories[0][1]),))
            updater = Updater(self.run, Lanes(1), state.copied_target, batch, self.reference, jnp.float32(0))
            return updater.update(learner, Viewed.of(self.run, learner))

        # An anchor equal to the parameters gives the agent's own gradient.
        self.learner, plain = step(self.anchor, 1), step(self.params, 0)
        self.gradient = jax.tree.map(lambda a, b: (a - b) / RATE, plain.params, self.learner.params)

    def inputs(self, name):
        states, actions = self.reference[:2]
        return np.hstack([states, actions]) if name.startswith("critic_") else states

    def outputs(self, name):
        layers = (each[name]["output"] for each in (self.params, self.anchor))
        return [np.float64(self.inputs(name) @ layer["kernel"] + layer["bias"]) for layer in layers]

    def assert_gradient(self, name, by_output):
        found = self.gradient[name]["output"]
        np.testing.assert_allclose(found["kernel"], self.inputs(name).T @ by_output, rtol=1e-3, atol=2e-5)
        np.testing.assert_allclose(found["bias"], by_output.sum(0), rtol=1e-3, atol=2e-5)


THREE = dd_rl.Chain(coefficient=3)


def test_the_gradient_for_action_values_and_the_next_anchor():
    case = Linear({"name": "double_dqn"}, "CartPole-v1", THREE)
    now, anchor = case.outputs("q")
    case.assert_gradient("q", 3 * 2 * (now - anchor) / now.size)
    assert_same_params(case.learner.previous, case.params, tolerance=0)


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
def test_the_gradient_for_ppo_s_policies(env):
    case = Linear({"name": "ppo", "normalize_observations": False}, env, THREE)
    now, anchor = case.outputs("actor")
    if env == "Pendulum-v1":
        case.assert_gradient("actor", 3 * 2 * (now - anchor) / now.size)
    else:
        p, q = (np.exp(each) / np.exp(each).sum(-1, keepdims=True) for each in (now, anchor))
        kl = (p * np.log(p / q)).sum(-1, keepdims=True)
        case.assert_gradient("actor", 3 * p * (np.log(p / q) - kl) / ROWS)
    case.assert_gradient("critic", np.zeros((ROWS, 1)))


def test_the_gradient_for_sac():
    case = Linear({"name": "sac"}, "Pendulum-v1", THREE)
    (mean, log_std), (anchor_mean, anchor_log_std) = (each.T for each in case.outputs("actor"))
    by_mean, by_log_std = (
        (mean - anchor_mean) / np.exp(2 * anchor_log_std),
        np.expm1(2 * (log_std - anchor_log_std)),
    )
    case.assert_gradient("actor", 3 * np.stack([by_mean, by_log_std], -1) / ROWS)
    for name in ("critic_1", "critic_2"):
        case.assert_gradient(name, 3 * 2 * np.subtract(*case.outputs(name)) / ROWS)


@pytest.mark.parametrize(
    "chain", [dd_rl.Chain(), dd_rl.Chain(coefficient=2, relative=True)], ids=["auto", "relative"]
)
def test_coefficients_that_follow_the_loss(chain):
    case = Linear({"name": "dqn"}, "CartPole-v1", chain)
    now, anchor = case.outputs("q")
    loss = float(case.learner.loss.value[0])
    coefficient = 2 * loss if chain.relative else 0.01 * loss / np.mean((now - anchor) ** 2)
    case.assert_gradient("q", coefficient * 2 * (now - anchor) / now.size)


def test_an_on_policy_agent_draws_its_reference_from_recent_steps():
    run, _ = one_run(agent=QUICK_AGENTS[1], interventions="chain")
    experience, zeros = run.experience, jnp.zeros(3)

    def remember(memory, step):
        steps = Transition(step + jnp.arange(3), zeros, zeros, zeros, zeros > 0, zeros > 0)
        return experience.add(memory, steps, step, True), steps

    memory = experience.init(Transition(jnp.int32(0), *zeros, jnp.bool_(0), jnp.bool_(0)), run.env, 0, 1)[0]
    for end in (15, 600):
        kept, rollout = jax.lax.scan(remember, memory, jnp.arange(0, end, 3))
        rows = experience.any_rows(jnp.arange(1000, dtype=jnp.uint32), end)
        assert set(experience.recall(kept, rollout, rows).observation.tolist()) == set(range(end)[-258:])


def test_no_agent_names_an_intervention_or_a_probe():
    names = "|".join([*interventions.BUILT_IN, *probes.BUILT_IN])
    for path in (ROOT / "dd_rl" / "agents").glob("*.py"):
        assert not re.findall(rf"\b({names})\b", path.read_text(encoding="utf-8"), re.I), path


@pytest.mark.parametrize("agent", [dd_rl.A2C(), dd_rl.DQN()], ids=["a2c", "dqn"])
def test_counting_each_state_once_gives_the_churn_over_the_rows(agent):
    tables = np.float32(np.random.default_rng(0).normal(size=(2, 6, 5)))
    tables[:, 5] = -np.inf  # a state with no actions, which is never drawn
    reference = Transition(np.random.default_rng(1).integers(5, size=ROWS), *[None] * 5)

    def churn(table, states):
        now, before = (
            dict.fromkeys(["q", "actor_critic"], jnp.asarray(each).__getitem__) for each in (table, tables[1])
        )
        update = interventions.Update(
            agent, {}, Networks(now, {}, {}), {}, None, 0, before, reference, states
        )
        return sum(_churn(update).values())

    by_row, by_state = (
        jax.jit(jax.value_and_grad(churn), static_argnums=1)(tables[0], each) for each in (None, 6)
    )
    for expected, found in zip(by_row, by_state, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5, equal_nan=False)
