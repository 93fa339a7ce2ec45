"""Whole runs of every agent, compiled as users' sweeps are, equal plain NumPy ones."""

import jax
import numpy as np
import pytest

import dd_rl
from dd_rl import A2C, DQN, PPO, SAC, TD3, DoubleDQN, DoubleQ, DoubleSarsa, QLearning, Sarsa
from dd_rl.agents import BUILT_IN
from dd_rl.backends import CPU, backend
from dd_rl.networks.model import Model
from dd_rl.program.program import Program
from tests.agents.numpy_agents import REFERENCES
from tests.agents.numpy_parts import Lake, Pendulum, World
from tests.helpers import OPTIMISED, assert_same_params, policy_of

pytestmark = pytest.mark.optimised

# The goal is so near, and the limit so short, that rewards and both kinds of ending are common.
MAP, LIMIT, SEED = ["SFFH", "FFGF", "HFFF", "FFFH"], 7, 5
# Each has the engine's environment, NumPy's, the budget, and observations to try the last policy on.
LAKE = {"name": "FrozenLake", "map": MAP}, Lake(MAP), {"episodes": 120}, np.arange(16)
PENDULUM = {"name": "Pendulum-v1"}, Pendulum(), {"steps": 240}, np.linspace(-1, 1, 12).reshape(4, 3)

REPLAY = {"buffer_size": 101, "warmup_steps": 30, "gamma": 0.9}
DEEP_Q = {**REPLAY, "target_every": 50, "epsilon_steps": 400}
TABLE = {"epsilon": 0.8, "gamma": 0.9}
ROLLOUTS = {"rollout_steps": 8, "num_envs": 3, "entropy_coef": 0.05, "gamma": 0.9}
MINIBATCHES = {**ROLLOUTS, "epochs": 3, "minibatches": 2, "clip": 0.05, "anneal_learning_rate": True}
SOFT = {**REPLAY, "batch_size": 6, "tau": 0.05, "initial_temperature": 0.5}
TWIN = {"critic_learning_rate": 0.004, "target_noise": 0.6, "normalize_observations": True}
EXTENSIONS = {"n_step": 3, "td_loss": "huber", "priority_exponent": 0.6, "num_envs": 2, "buffer_size": 100}
EXTENSIONS |= {"tau": 0.1, "target_every": 3, "learning_rate": 0.01}
NARROW, WIDE = [12, 7], [800]
# Large steps or many units bring a ReLU's input within rounding of zero, where either slope is right.
SMOOTH = {"network": {"activation": "tanh"}}

# The problem, the hidden layers, whether the library multiplies, and the agents.
SWEEPS = {
    "discrete actions": (
        LAKE,
        NARROW,
        False,
        [
            A2C(),
            A2C(label="a2c with rollouts", **ROLLOUTS),
            PPO(learning_rate=0.01, **MINIBATCHES),
            DQN(batch_size=5, update_every=1, **DEEP_Q),
            DQN(label="dqn, tabulated", batch_size=16, **DEEP_Q),
            DQN(label="dqn, extended", batch_size=16, **DEEP_Q | EXTENSIONS, **SMOOTH),
            DoubleDQN(batch_size=5, update_every=3, learning_rate=0.01, **DEEP_Q, **SMOOTH),
            DoubleDQN(label="double_dqn, tabulated", batch_size=16, learning_rate=0.01, **DEEP_Q, **SMOOTH),
        ],
    ),
    "tables": (
        LAKE,
        NARROW,
        False,
        [
            QLearning(**TABLE),
            Sarsa(learning_rate=1, learning_rate_power=0.7, **TABLE),
            DoubleQ(learning_rate=0.5, learning_rate_power=1, **TABLE),
            DoubleQ(label="three tables", estimators=3, learning_rate=0.3, **TABLE),
            DoubleSarsa(learning_rate=0.3, **TABLE),
        ],
    ),
    "continuous actions": (
        PENDULUM,
        NARROW,
        False,
        [
            # Its first rollout varies so little that later observations are clipped.
            A2C(rollout_steps=3, entropy_coef=0.05, value_coef=0.2, normalize_observations=True),
            PPO(**MINIBATCHES, normalize_rewards=True, clip_value=True, critic_learning_rate=0.01),
            SAC(learning_rate=0.003, **SOFT),
            TD3(batch_size=6, tau=0.05, policy_delay=3, update_every=2, **REPLAY, **TWIN, **SMOOTH),
        ],
    ),
    # The library has threads only where the sweep takes a single device.
    "the library, on one device": (LAKE, WIDE, True, [DoubleDQN(batch_size=5, **DEEP_Q, **SMOOTH)]),
    "the library, on two": (
        PENDULUM,
        WIDE,
        True,
        [PPO(**MINIBATCHES), SAC(update_every=4, **SOFT, **SMOOTH)],
    ),
}


def test_every_agent_is_covered_with_xlas_own_products():
    covered = {agent.kind() for *_, library, agents in SWEEPS.values() if not library for agent in agents}
    assert covered == set(BUILT_IN)


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="only the CPU compiles tests quickly")
def test_the_marks_options_are_xlas_defaults(tmp_path):
    """So they undo the process's quick flags, and add nothing. XLA lists the options that differ."""
    jax.jit(lambda x: x + 1).lower(0.0).compile(OPTIMISED | {"xla_dump_to": str(tmp_path)})
    (listing,) = tmp_path.glob("*.debug_options")
    changed = listing.read_text()
    assert "xla_dump_to" in changed
    assert not [name for name in OPTIMISED if name in changed]


@pytest.fixture
def compilations(monkeypatch, optimise_if_marked):
    """The number of devices and the options of each program that is compiled."""
    seen, options = [], Program._compiler_options

    def noted(program, groups):
        seen.append((len(program.devices), options(program, groups)))
        return seen[-1][1]

    monkeypatch.setattr(Program, "_compiler_options", noted)
    return seen


def first_params(setup):
    model = Model(setup.network, setup.heads(), setup.env.spaces())
    return jax.jit(model.initial_params)(np.uint32(SEED))


@pytest.mark.parametrize("name", SWEEPS)
def test_runs_equal_numpys(tmp_path, compilations, subtests, name):
    (env, numpy_env, budget, observations), hidden, library, agents = SWEEPS[name]
    env = {**env, "max_steps_in_episode": LIMIT}
    sweep = dd_rl.Sweep(agent=agents, env=env, network={"hidden": hidden}, seeds=[SEED], **budget)
    results = dd_rl.run(sweep, tmp_path / "results", progress=False)

    if jax.default_backend() == "cpu":
        devices = min(len(agents), len(backend().devices()))
        assert compilations
        expected = [OPTIMISED | CPU().compiler_options(devices, library, short) for short in (False, True)]
        for count, options in compilations:
            assert count == devices
            assert options in expected

    for agent, setup, label in zip(agents, sweep.setups, results.agent.values.tolist(), strict=True):
        with subtests.test(label):
            policy = policy_of(results, agent=label)
            world = World(numpy_env, LIMIT, getattr(agent, "num_envs", 1), SEED, **budget)
            params, network = REFERENCES[agent.kind()](agent, first_params(setup), world)
            assert_same_params(policy.params, params, tolerance=1e-4 if agent.is_neural else 1e-5)
            np.testing.assert_allclose(policy(observations), list(map(network, observations)), atol=1e-4)

            run = results.sel(agent=label).squeeze()
            if "episodes" in budget:
                logged = np.stack([run.episode_return, run.episode_length, run.episode_entropy], axis=1)
                np.testing.assert_allclose(logged, world.log(), atol=1e-4)
            if not agent.is_neural:
                assert np.count_nonzero(params["q"]["values"]) > 10
                assert run.parameters == params["q"]["values"].size
