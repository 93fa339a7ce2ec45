"""A run depends on its own settings and seed alone. Each test covers every agent."""

import jax
import numpy as np
import pytest
import xarray

from dd_rl import FrozenLake, Sweep
from dd_rl.backends import CPU
from dd_rl.planning import planner
from dd_rl.runtime import pace
from tests.helpers import (
    NEURAL_AGENTS,
    PROBES,
    QUICK_AGENTS,
    assert_close,
    assert_same_params,
    playing,
    policy_of,
    title,
)

each_agent = pytest.mark.parametrize("agent", QUICK_AGENTS, ids=title)
SHORT = {"episodes": 40, "probe_every": 50}


@pytest.mark.parametrize("agent", NEURAL_AGENTS, ids=title)
def test_a_padded_run_equals_the_stand_alone_run(train, monkeypatch, agent):
    probed = title(agent) not in ("a2c_rollouts", "double_dqn", "td3")  # whose probes are those of their kin
    settings = {
        **playing(agent),
        "seeds": 2,
        **SHORT,
        "optimizer": {"max_grad_norm": 0.5, "weight_decay": 0.01},
        "probes": PROBES if probed else [],
        "interventions": [] if probed else {"name": "chain", "coefficient": 1},
    }
    with monkeypatch.context() as patch:  # in lanes, as on an accelerator
        patch.setattr(planner, "lanes_for", lambda *_: 2)
        padded = train("padded", grid={"network.hidden": [[4, 9], [12, 3, 7]]}, **settings)
    alone = train(network={"hidden": [4, 9]}, **settings)
    assert_close(padded.sel(hidden="4x9", drop=True).sel(step=alone.step), alone)
    for name in ("value_churn", "sharpness", "relative_sharpness", "effective_rank", "gradient_norm"):
        assert not probed or (alone[f"final_{name}"] > 0).all()
    assert_same_params(policy_of(padded, hidden="4x9", seed=1).params, policy_of(alone, seed=1).params)


@each_agent
def test_a_run_ignores_its_neighbours_even_if_they_diverge(train, monkeypatch, agent):
    monkeypatch.setattr(planner, "lanes_for", lambda *_: 1)
    alone = train(**playing({**agent, "learning_rate": 0.002}), seeds=[7], **SHORT)
    monkeypatch.setattr(planner, "lanes_for", lambda *_: 4)
    crowd = train(
        **playing(agent), seeds=[3, 7, 1], grid={"agent.learning_rate": [1e38, 0.002, 0.01]}, **SHORT
    )
    assert_close(crowd.sel(learning_rate=0.002, seed=[7], drop=True).sel(step=alone.step), alone)
    assert_same_params(policy_of(crowd, learning_rate=0.002, seed=7).params, policy_of(alone).params)

    assert len(np.unique(crowd.final_loss.sel(learning_rate=0.01))) == 3
    assert crowd.diverged.squeeze().values.tolist() == [[True] * 3, [False] * 3, [False] * 3]
    broken = crowd.sel(learning_rate=1e38)
    assert broken.episode_return.isel(episode=-1).isnull().all()
    assert broken.final_exact_return.isnull().all()
    assert not broken.finished.any()


@each_agent
def test_the_chunk_length_changes_nothing_and_nothing_recompiles(train, monkeypatch, caplog, agent):
    results, compilations = [], []
    for steps in (8192, 7):
        monkeypatch.setattr(
            pace.Pace, "chunk_steps", property(lambda _, steps=steps: steps, lambda *_: None), raising=False
        )
        caplog.clear()
        with jax.log_compiles():
            results.append(train(**playing(agent), seeds=5, **SHORT))
        compilations.append(sum(message.startswith("Compiling") for message in caplog.messages))
    xarray.testing.assert_equal(*results)
    assert_same_params(*(policy_of(each, seed=4).params for each in results), tolerance=0)
    assert 0 < compilations[1] <= compilations[0]


@pytest.mark.parametrize("agent", [*QUICK_AGENTS[::2], QUICK_AGENTS[5]], ids=title)
def test_measuring_and_probes_change_nothing(train, agent):
    often = train(**playing(agent), episodes=40, probe_every=13, probes=PROBES)
    seldom = train(**playing(agent), episodes=40, probe_every=10_000)
    assert_close(often.episode_entropy, seldom.episode_entropy)
    assert_same_params(policy_of(often).params, policy_of(seldom).params)


@pytest.mark.parametrize("activation", ["sigmoid", "gelu"])
def test_padding_is_exact_with_convolutions_layer_norm_and_other_activations(train, activation):
    agent, network = QUICK_AGENTS[2], {"activation": activation, "layer_norm": activation == "gelu"}
    settings = {
        "agent": agent,
        "env": {"name": "Breakout-MinAtar"},
        "steps": 100,
        "optimizer": {"name": "sgd"},
        "interventions": [{"name": "reset", "every": 40, "layers": 3, "shrink": 0.5}],
        "probes": [] if activation == "gelu" else ["dormancy", "rank"],
    }
    # A layer norm over only two channels would magnify rounding a thousandfold.
    grid = {"network.channels": [[3, 6], [5, 4]], "network.hidden": [[6], [4, 9]]}
    padded = train("padded", network=network, grid=grid, **settings)
    alone = train(network={**network, "channels": [5, 4], "hidden": [6]}, **settings)
    assert_close(padded.sel(channels="5x4", hidden="6", drop=True), alone)
    assert_same_params(policy_of(padded, channels="5x4", hidden="6").params, policy_of(alone).params)


def test_seeds_differ_in_weights_actions_and_environment_noise(train):
    # With ε = 1 the weights play no part in acting, and on firm ice only the actions are random.
    still = {"name": "dqn", "epsilon_end": 1, "warmup_steps": 10**6}
    by_actions = train(agent=still, env={"name": "FrozenLake", "slippery": False}, seeds=2, episodes=20)
    assert not np.array_equal(*by_actions.episode_length.squeeze())
    assert not np.array_equal(*(policy_of(by_actions, seed=seed)(0) for seed in (0, 1)))
    by_noise = train(agent=still, env={"name": "tests.toy_envs:KeepsAKey"}, seeds=2, episodes=5)
    assert not np.array_equal(*by_noise.episode_return.squeeze())


@pytest.mark.parametrize("lanes", [1, 4])
def test_dqn_and_double_dqn_share_a_loop_and_each_stays_itself(train, monkeypatch, lanes):
    monkeypatch.setattr(planner, "lanes_for", lambda *_: lanes)
    quick = {"batch_size": 4 * lanes, "warmup_steps": 20, "target_every": 100, "learning_rate": 0.01}
    agents = [{"name": name, **quick} for name in ("dqn", "double_dqn")]
    both = train(agent=agents, seeds=2, steps=300)
    assert len(planner.plan_groups(Sweep(agent=agents, env=FrozenLake(), steps=300), "auto", 1, CPU())) == 1
    for agent in agents:
        alone = train(agent=agent, seeds=2, steps=300)
        assert_same_params(
            policy_of(both, agent=agent["name"], seed=1).params, policy_of(alone, seed=1).params
        )
    assert not np.allclose(*both.final_mean_value.squeeze(), rtol=1e-3)
