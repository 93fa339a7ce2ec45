"""What the compiled program does and does not do, read from its HLO or its state rather than from a clock."""

import re

import jax
import numpy as np
import pytest

from dd_rl import DQN, FrozenLake, InputError, Sweep
from dd_rl.planning import planner
from dd_rl.planning.plan import Plan
from dd_rl.settings import MAX_STEPS
from tests.helpers import program_of


def dqn_program(**settings):
    return program_of(Sweep(**{"env": FrozenLake(), "network": {"hidden": [8]}, **settings}))


def innermost_lines(hlo):
    """The instructions of every computation that a loop around the update calls, at any depth."""
    bodies = dict(re.findall(r"^(?:ENTRY )?%(\S+) \(.*?\{\n(.*?)^\}", hlo, re.S | re.M))

    def reach(name):
        called = [each for each in re.findall(r"%([\w.-]+)", bodies[name]) if each in bodies]
        return bodies[name] + "".join(map(reach, set(called)))

    loops = [reach(name) for name in re.findall(r"body=%([\w.-]+)", hlo)]
    return min((loop for loop in loops if "sqrt(" in loop), key=len)


@pytest.mark.optimised
@pytest.mark.skipif(jax.default_backend() != "cpu", reason="reads the CPU's HLO")
@pytest.mark.parametrize("lanes", [1, 3])
def test_updates_stay_behind_a_branch_and_the_buffer_is_not_copied(monkeypatch, lanes):
    monkeypatch.setattr(planner, "lanes_for", lambda *_: lanes)
    program = dqn_program(agent=DQN(buffer_size=7777, warmup_steps=100), seeds=12, steps=10_000)
    loop = innermost_lines(program.executable.as_text())
    assert " conditional(" in loop
    touches = re.findall(r"= u32\[[\d,]*7777[\d,]*\]\S* ([\w-]+)\(", loop)
    assert set(touches) <= {"parameter", "get-tuple-element", "bitcast", "fusion", "dynamic-update-slice"}
    assert "dynamic-update-slice" in touches

    program.advance(1000)
    optimizer = jax.device_get(program.state(0)).learner.optimizer
    (updates,) = (leaf for leaf in jax.tree.leaves(optimizer) if leaf.dtype == np.int32)
    assert (updates == (1000 - 100) // 4).all()


def test_the_clock_is_right_up_to_the_step_limit():
    program = dqn_program(agent=DQN(), steps=MAX_STEPS, probe_every=MAX_STEPS // 2 - 100)
    state = jax.device_get(program.state(0)).with_progress(steps=np.int32([MAX_STEPS - 1000]))
    (report,) = program.compile([state._replace(measured=np.int32([1]))]).advance(5000).result()
    assert report.progress.steps == MAX_STEPS
    assert report.log.records.stop[0, :2].tolist() == [2, 3]


@pytest.mark.parametrize("budget", [{"steps": 2**31}, {"episodes": 10**8}])
def test_a_budget_that_could_overflow_the_clock_is_refused(budget):
    with pytest.raises(InputError, match=r"2,?000,?000,?000"):
        Plan.of(Sweep(agent=DQN(), env=FrozenLake(), **budget))


def test_memory_does_not_grow_with_the_budget_and_too_much_is_refused_before_compiling(train, tmp_path):
    short, long = (
        Plan.of(Sweep(agent=DQN(), env=FrozenLake(), episodes=count)) for count in (5 * 10**6, 10**7)
    )
    assert short.memory_bytes == long.memory_bytes
    with pytest.raises(InputError, match=r"single run .* needs about .* GiB of memory.*buffer_size"):
        train(agent=DQN(buffer_size=2 * 10**9), seeds=1000, steps=2 * 10**9)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("precision", ["highest", "default"])
def test_the_precision_reaches_the_program_and_the_results(train, precision):
    program = dqn_program(agent=DQN(), steps=10, precision=precision)
    assert ("highest" in program.executable.as_text()) == (precision == "highest")
    assert train(agent=DQN(), steps=10, precision=precision).matmul_precision == precision


@pytest.mark.optimised
@pytest.mark.skipif(jax.default_backend() != "cpu", reason="reads the CPU's HLO")
def test_an_update_does_not_copy_the_priorities():
    agent = {"name": "dqn", "priority_exponent": 0.6, "buffer_size": 10**6}
    program = dqn_program(agent=agent, env={"name": "CartPole-v1"}, steps=2000)
    hlo = program.executable.as_text()
    assert "f32[62500,16]" in hlo
    assert not re.search(r"f32\[62500,16\]\S* copy\(", hlo)
