"""The examples in docs/extending.md, as written."""

import re
import subprocess
import sys

import jax
import jax.numpy as jnp
import pytest
import xarray

import dd_rl
from tests.helpers import ROOT, dd_rl_cli


def blocks(language):
    return re.findall(
        rf"```{language}\n(.*?)```", (ROOT / "docs/extending.md").read_text(encoding="utf-8"), re.S
    )


def test_the_examples_learn_from_a_file_and_from_a_script(tmp_path):
    assert [block.count("\n") < 40 for block in blocks("python")] == [True] * 5
    (tmp_path / "mine.py").write_text("".join(blocks("python")))
    (tmp_path / "sweep.toml").write_text(*blocks("toml"))
    finished = dd_rl_cli("run", "sweep.toml", cwd=tmp_path)
    assert finished.returncode == 0, finished.stderr
    assert (tmp_path / "results/sweep/figures/action_gap.png").exists()
    from_file = dd_rl.load(tmp_path / "results/sweep")
    assert from_file.agent.values.tolist() == ["ExpectedSarsa", "q_learning"]
    assert (from_file.final_mean_return > 0.6).all()
    assert (from_file.final_action_gap > 0).all()

    script = "".join(["import dd_rl\n", *blocks("python"), *blocks("py")])
    for expected in ("Compiling", "nothing to train"):
        output = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
        assert expected in output.stdout, output.stderr
    xarray.testing.assert_equal(dd_rl.load(tmp_path / "results/mine"), from_file)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"loss": 1.0}, "is taken"),
        ({"epsilon": 1.0}, "both"),
        ({"../x": 1.0}, "identifier"),
        ({"x": jnp.ones(2)}, "scalar"),
    ],
)
def test_a_probe_that_cannot_be_stored_is_refused(train, values, message):
    class Awkward(dd_rl.Probe):
        def measure(self, run):
            return values

    with pytest.raises(dd_rl.InputError, match=message):
        train(agent=dd_rl.QLearning(), steps=5, probes=[Awkward()], grid={"agent.epsilon": [0.1]})


class Broadcasting(dd_rl.DQN):
    def td_errors(self, networks, batch):
        return super().td_errors(networks, batch)[:, None] - batch.reward


class ByRow(dd_rl.DQN):
    def loss(self, networks, batch):
        return self.td_errors(networks, batch) ** 2


class Munchausen(dd_rl.DQN):
    tau: float = 0.03

    def next_value(self, networks, observation):
        return self.tau * jax.nn.logsumexp(networks.target["q"](observation) / self.tau, -1)


class Polyak(dd_rl.DQN):
    tau: float = 0.03


def test_a_subclass_may_change_a_default_but_not_give_a_setting_a_second_meaning():
    assert Polyak().target().rate == 0.03
    with pytest.raises(dd_rl.InputError, match="Munchausen declares and uses it"):
        dd_rl.Sweep(agent={"name": Munchausen}, env=dd_rl.FrozenLake(), steps=5)


class Guessing(dd_rl.DQN):
    @classmethod
    def can_act(cls, spaces):
        return spaces.action.discrete


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        (Broadcasting(priority_exponent=0.5), r"`td_errors` have the shape \(64, 64\)"),
        (ByRow(), r"`loss` has the shape \(64,\)"),
        (Guessing(), r"no attribute 'discrete' \(.*test_extending.py, line"),
    ],
)
def test_an_agents_slip_is_named(train, agent, message):
    with pytest.raises(dd_rl.InputError, match=message):
        train(agent=agent, steps=5)
