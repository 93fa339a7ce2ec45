import shutil

import psutil
import pytest

from dd_rl.cli.closing import Closing
from tests.helpers import ROOT, dd_rl_cli

SWEEP = """
seeds = 2
episodes = 30
env.name = "my_envs:Treadmill"
network.hidden = [4]
agent = [{name = "a2c", label = "[bold]$x_$ :smile:"}]
grid.agent.learning_rate = [0.01, 1e38]
"""


def test_run_status_and_refusal_with_the_users_own_environment(tmp_path):
    (tmp_path / "my study").mkdir()
    file, module = tmp_path / "my study/été.toml", tmp_path / "my study/my_envs.py"
    file.write_text(SWEEP)
    shutil.copy(ROOT / "tests/toy_envs.py", module)

    first = dd_rl_cli("run", file, cwd=tmp_path)
    assert (first.returncode, first.stderr) == (0, "")
    for expected in ("Compiling", "steps/s", "[bold]$x_$ :smile:", "5.000 ± 0.000"):
        assert expected in first.stdout
    assert "\x1b" not in first.stdout
    assert (tmp_path / "results/été/figures/learning_curves.png").read_bytes().startswith(b"\x89PNG")

    status = dd_rl_cli("status", "results/été", cwd=tmp_path).stdout
    assert "4/4 runs  return 5" in status
    assert "learning_rate=1e+38 seed=1" in status

    module.write_text(module.read_text().replace("reward: float = 1.0", "reward: float = 2.25"))
    refused = dd_rl_cli("run", file, cwd=tmp_path)
    assert refused.returncode == 2
    assert "the source of my_envs:Treadmill has changed" in refused.stderr


def test_plan_trains_and_writes_nothing(tmp_path):
    output = dd_rl_cli(
        "plan",
        ROOT / "experiments/double_descent.toml",
        "--set",
        "seeds=4",
        "--batching",
        "padded",
        cwd=tmp_path,
    ).stdout
    for expected in ("60 runs of 5,000 episodes", "padded to 128x128x128", "Memory", "Disk"):
        assert expected in output
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "arguments",
    [
        ["run", "missing.toml"],
        ["run", ROOT / "experiments/double_descent.toml", "--set", "seed"],
        ["run", ROOT / "experiments/double_descent.toml", "--set", "agent.gama=1"],
        ["status", "."],
    ],
)
def test_bad_input_exits_with_2_and_one_line(tmp_path, arguments):
    result = dd_rl_cli(*arguments, cwd=tmp_path)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert not list(tmp_path.iterdir())


def test_list_shows_settings_and_defaults():
    everything = dd_rl_cli("list").stdout
    for expected in ("double_sarsa", "estimators=2", "Roulette", "CartPole-v1", "gravity=9.8", "CheetahRun"):
        assert expected in everything
    one = dd_rl_cli("list", "SAC").stdout
    assert "tau=0.005" in one
    assert "epsilon" not in one


def test_the_closing_process_reports_errors_and_ends_with_the_command(tmp_path, capfd):
    with Closing() as closing:
        assert closing.summarise(tmp_path / "nothing") == 2
    assert capfd.readouterr().err.count("error: ") == 1
    with Closing() as closing:
        assert psutil.pid_exists(pid := closing._process.pid)
    assert not psutil.pid_exists(pid)
    with Closing() as closing:
        closing._process.kill()
        assert closing.summarise(tmp_path) == 1
    assert "`dd-rl report` draws them" in capfd.readouterr().err
