import pytest

from dd_rl import Sweep
from dd_rl.engine import costs
from dd_rl.engine.planner import plan_groups
from tests.helpers import ROOT


def groups(batching="auto", machine=costs.CPU, devices=2, **overrides):
    sweep = Sweep.from_file(ROOT / "experiments/double_descent.toml", overrides)
    planned = plan_groups(sweep, batching, devices, machine)
    assert sorted(run for group in planned for run in group.runs) == list(range(sweep.runs))
    return planned


@pytest.mark.parametrize(("batching", "count"), [("exact", 15), ("padded", 3), ("auto", 15)])
def test_a_long_sweep_on_the_cpu(batching, count):
    assert len(groups(batching)) == count


def test_a_short_sweep_pads_to_save_compiling():
    assert len(groups(steps=100)) == 3


def test_an_accelerator_pads_and_runs_everything_at_once():
    assert [group.lanes for group in groups(machine=costs.ACCELERATOR, devices=1)] == [75] * 3


def test_numbers_share_a_group_and_periods_do_not():
    agent = {"agent": {"name": "dqn"}}
    numbers = {"grid.agent.learning_rate": [0.1, 0.01], "grid.agent.epsilon_steps": [10, 20]}
    assert len(groups("padded", **agent, **numbers)) == 1
    assert len(groups("padded", **agent, **{"grid.agent.target_every": [10, 20]})) == 2
