import pytest

from dd_rl import DQN, FrozenLake, Probe, Sweep
from dd_rl.backends import CPU, Accelerator
from dd_rl.planning.blueprint import Blueprint, Blueprints
from dd_rl.planning.plan import Plan
from dd_rl.planning.planner import plan_groups
from tests.helpers import ROOT


def groups(batching="auto", backend=CPU, devices=2, **overrides):
    sweep = Sweep.from_file(ROOT / "experiments/double_descent.toml", overrides)
    planned = plan_groups(sweep, batching, devices, backend())
    assert sorted(run for group in planned for run in group.runs) == list(range(sweep.runs))
    return planned


@pytest.mark.parametrize(("batching", "count"), [("exact", 10), ("padded", 2), ("auto", 10)])
def test_a_long_sweep_on_the_cpu(batching, count):
    assert len(groups(batching)) == count


def test_a_short_sweep_pads_to_save_compiling():
    assert len(groups(steps=100)) == 2


def test_an_accelerator_pads_and_runs_everything_at_once():
    assert [group.lanes for group in groups(backend=Accelerator, devices=1)] == [75, 150]


def test_numbers_share_a_group_and_periods_do_not():
    agent = {"agent": {"name": "dqn"}}
    numbers = {"grid.agent.learning_rate": [0.1, 0.01], "grid.agent.epsilon_steps": [10, 20]}
    assert len(groups("padded", **agent, **numbers)) == 1
    assert len(groups("padded", **agent, **{"grid.agent.target_every": [10, 20]})) == 2


def test_the_papers_sweep_is_one_wave():
    assert len(Plan.of(Sweep.from_file(ROOT / "experiments/double_descent.toml")).manifest.blocks) == 1


def test_many_groups_are_planned_in_linear_work_and_compile_a_few_at_a_time(monkeypatch):
    def sweep(groups):
        grid = {"agent.target_every": list(range(1, groups + 1))}
        return Sweep(agent=DQN(), env=FrozenLake(), seeds=4, steps=10_000, grid=grid)

    # The groups' states are all of one shape, so one trace serves.
    small, look_up, counts = Plan.of(sweep(1)), Blueprints.__getitem__, []
    monkeypatch.setattr(Blueprint, "_traced", small.blueprints[small.manifest.blocks[0].groups[0]]._traced)

    def counted(blueprints, group):
        counts[-1] += 1
        return look_up(blueprints, group)

    monkeypatch.setattr(Blueprints, "__getitem__", counted)
    for count in (48, 96):
        counts.append(0)
        blocks = Plan.of(sweep(count), memory=1 << 40).manifest.blocks
        assert [len(block.groups) for block in blocks] == [16] * (count // 16)
    assert counts[1] < 2.2 * counts[0]


class MeanWeight(Probe):
    def measure(self, run):
        return {"mean_weight": run.params["actor_critic"]["hidden_0"]["kernel"].mean()}


@pytest.mark.parametrize(
    ("settings", "batching", "hidden"),
    [
        ({"agent": "a2c"}, "auto", (48, 48, 8)),
        ({"agent": "dqn"}, "auto", (36, 48, 8)),
        ({"agent": "a2c"}, "exact", None),
        ({"agent": "a2c", "optimizer": {"name": "lamb"}}, "auto", None),  # whose steps padding would change
        ({"agent": "a2c", "probes": [MeanWeight()]}, "auto", None),
    ],
)
def test_a_cpu_widens_layers_to_whole_vectors(settings, batching, hidden):
    settings = settings | {"agent": {"name": settings["agent"]}}
    sweep = Sweep(**settings, env=FrozenLake(), network={"hidden": [36, 44, 8]}, seeds=2, steps=10_000)
    (group,) = plan_groups(sweep, batching, 2, CPU())
    assert (group.padded_to or {}).get("hidden") == hidden


@pytest.mark.parametrize(("seeds", "lanes"), [(16, 1), (256, 32)])
def test_many_small_tables_share_lanes_on_a_cpu(seeds, lanes):
    sweep = Sweep(agent={"name": "double_q"}, env=FrozenLake(), seeds=seeds, steps=20_000)
    assert [group.lanes for group in plan_groups(sweep, "auto", 2, CPU())] == [lanes]
