"""A setting has the effect that it names, or the user is told."""

import json
import re

import gymnax
import pytest

from dd_rl import InputError, Sweep
from dd_rl.analysis.report.sweep_file import sweep_file
from tests.helpers import ROOT


def sweep(**settings):
    return Sweep(**{"steps": 2000, "agent": {"name": "dqn"}, "env": {"name": "FrozenLake"}, **settings})


def schedules(made):
    return [(setup.experience.updates, setup.experience.stride) for setup in made.setups]


def from_the_report(made, folder):
    (folder / "again.toml").write_text(sweep_file(json.loads(json.dumps(made.resolved()))))
    return Sweep.from_file(folder / "again.toml")


def test_an_axis_over_one_way_to_set_the_rate_replaces_the_other(tmp_path):
    variants = [{"label": "ratio 2"}, {"label": "every 4 steps", "agent.update_every": 4}]
    made = sweep(agent={"name": "dqn", "replay_ratio": 2}, variant=variants)
    assert schedules(made) == schedules(from_the_report(made, tmp_path)) == [(2, 1), (1, 4)]
    made = sweep(agent={"name": "dqn", "update_every": 8}, grid={"agent.replay_ratio": [None, 0.5]})
    assert schedules(made) == schedules(Sweep(**made.resolved())) == [(1, 8), (1, 2)]


def test_the_reports_file_repeats_an_axis_over_environments(tmp_path):
    made = sweep(agent={"name": "q_learning"}, grid={"env.name": ["FrozenLake", "MaximizationBias"]})
    assert from_the_report(made, tmp_path).setups == made.setups


def test_the_report_gives_no_file_that_would_be_another_sweep():
    small = gymnax.make("DeepSea-bsuite", size=3)[0]
    unclipped = {"agent": {"name": "ppo"}, "optimizer": {"max_grad_norm": None}}
    for settings in [{"env": small}, {"variant": {"label": "a", "env.name": small}}, unclipped]:
        assert sweep_file(sweep(**settings).resolved()) is None


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"agent": {"name": "dqn", "update_every": 4, "replay_ratio": 2}}, "keep one"),
        (
            {"variant": {"label": "a", "agent.update_every": 4}, "grid": {"agent.replay_ratio": [2]}},
            "keep one",
        ),
        ({"grid": {"network.kernel_size": [3, 5]}}, "grid.network.kernel_size: has no effect"),
        ({"network": {"hidden": []}, "grid": {"network.activation": ["relu", "tanh"]}}, "no hidden layers"),
        ({"optimizer": {"name": "sgd"}, "variant": {"label": "a", "optimizer.eps": 1}}, "in the variant 'a'"),
        ({"steps": None, "updates": 9, "grid": {"agent.replay_ratio": [1, 2]}}, "fixed data"),
        ({"agent": {"name": "ppo"}, "grid": {"agent.normalize_observations": [True, False]}}, "vectors"),
        ({"env": {"name": "Roulette"}, "grid": {"env.synchronous": [True, False]}}, "only tabular"),
        (
            {"interventions": {"name": "chain", "coefficient": 1}, "grid": {"interventions.window": [1, 2]}},
            "coefficient is fixed",
        ),
        (
            {"steps": None, "episodes": 9, "env": {"name": "FrozenLake", "max_steps_in_episode": 1e9}},
            "env.max_steps_in_episode, or use `steps`",
        ),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(InputError, match=re.escape(message)):
        sweep(**settings)


def test_a_setting_with_no_effect_on_any_run_gets_a_note():
    idle = {"optimizer": {"name": "sgd", "eps": 0.1}}
    assert sweep(**idle).remarks() == ["Note: optimizer.eps has no effect, since sgd has no ε."]
    assert sweep(**idle, grid={"optimizer.name": ["sgd", "adam"]}).remarks() == []
    assert sweep(agent={"name": "ppo"}, optimizer={"name": "sgd"}).remarks() == []
    assert "tabular" in sweep(agent={"name": "sarsa"}, interventions="reset").remarks()[0]
    assert "never learns" in sweep(steps=500).remarks()[0]


def test_our_own_experiment_gets_no_note():
    assert Sweep.from_file(ROOT / "experiments/double_descent.toml").remarks() == []


@pytest.mark.parametrize(
    ("agent", "key", "advice"),
    [
        ("dqn", "learning_starts", "did you mean 'warmup_steps'?"),
        ("dqn", "gradient_steps", "did you mean 'replay_ratio'? It is the updates for each step"),
        ("dqn", "train-frequency", "did you mean 'update_every'?"),
        ("dqn", "exploration_fraction", "did you mean 'epsilon_steps'? It counts steps"),
        ("dqn", "total_timesteps", "did you mean 'steps' at the top of the file?"),
        ("ppo", "batch_size", "did you mean 'minibatches'? It is their number"),
        ("ppo", "max_grad_norm", "did you mean 'optimizer.max_grad_norm'?"),
        ("ppo", "ent_coef", "did you mean 'entropy_coef'?"),
        ("sac", "ent_coef", "did you mean 'initial_temperature'?"),
        ("ppo", "normalise_advantages", "did you mean 'normalize_advantages'?"),
        ("ppo", "target_kl", "choose from"),
        ("ppo", "clip_range_vf", "did you mean 'clip_value'"),
        ("ppo", "learning_starts", "choose from"),
        ("ppo", "target_kl", "choose from"),
        ("dqn", "n_steps", "did you mean 'n_step'"),
        ("dqn", "eps", "choose from"),
        ("dqn", "optimize_memory_usage", "choose from"),
        ("sac", "target_update_interval", "choose from"),
    ],
)
def test_other_libraries_names_lead_to_ours_or_to_no_guess(agent, key, advice):
    with pytest.raises(InputError, match=re.escape(f"has no such key; {advice}")):
        sweep(agent={"name": agent, key: 1})


def test_a_setting_in_the_wrong_table_is_shown_its_own():
    with pytest.raises(InputError, match=r"did you mean 'agent\.learning_rate'"):
        sweep(optimizer={"lr": 1})
    with pytest.raises(InputError, match=r"did you mean 'agent\.warmup_steps'"):
        sweep(grid={"learning_starts": [1]})
