"""Chunks stay short and stops are told truthfully. The devices and the clock are simulated."""

import signal
import subprocess
import sys
from concurrent.futures import Future
from types import SimpleNamespace

import numpy as np
import pytest

import dd_rl
from dd_rl import InputError
from dd_rl.program.batch import Report
from dd_rl.runtime import chunks
from dd_rl.runtime.forecast import Forecast
from dd_rl.runtime.stopping import Outcome, Stop
from dd_rl.runtime.workload import Updates
from dd_rl.store.block import BlockWriter
from dd_rl.store.manifest import Block
from dd_rl.store.marker import FILE, Marker
from dd_rl.training.state import Progress
from tests.helpers import program_of

STEP, UPDATE = 1e-6, 1e-2  # seconds: a warm-up is very cheap


class Simulation:
    """Trains one run with the real loop. `cost(step)` is the seconds for the step that ends at `step`."""

    def __init__(self, folder, patch, cost, priming=(0, 0), **settings):
        usual = {"agent": dd_rl.DQN(warmup_steps=5000, update_every=1), "steps": 30_000, "probe_every": 10**6}
        sweep = dd_rl.Sweep(**{"env": dd_rl.FrozenLake(), "network": {"hidden": [4]}, **usual, **settings})
        self.program, self.folder, self.cost = program_of(sweep), folder, cost
        self.block = Block(groups=self.program.groups)
        self.priming_at, self.priming_left = priming
        self.stop, self.now, self.step = Stop(), 0.0, 0
        self.chunks, self.saves, self.after_chunk = [], [], lambda: None
        self.program.advance, self.hangs = self.advance, lambda _: False
        patch.setattr(chunks, "time", SimpleNamespace(perf_counter=lambda: self.now))
        patch.setattr(chunks, "Recorder", lambda *_: self)
        patch.setattr(chunks, "save", self.save)

    def advance(self, steps, moving):
        seconds = 1e-3
        for _ in range(steps):
            if self.step == self.priming_at and self.priming_left:
                self.priming_left, seconds = self.priming_left - 1, seconds + UPDATE
            elif self.step < self.program.sweep.steps:
                self.step += 1
                seconds += self.cost(self.step)
        self.chunks.append(seconds)
        owed = self.priming_left if self.step == self.priming_at else 0
        progress = Progress(self.step, 0, False, rounds_left=np.array([owed]))
        reports = Future()
        if not self.hangs(progress):
            reports.set_result([Report(progress, seconds)])
        return reports

    def take(self, reports):
        ((progress, seconds),) = reports
        self.marker.steps[:], self.now = progress.steps, self.now + seconds
        self.marker.finished[:] = progress.steps >= self.program.sweep.steps

    def save(self, program, path):
        path.mkdir(parents=True)
        self.saves.append(self.step)

    def train(self):
        with BlockWriter(self.folder, self.block, {}) as writer:
            self.marker = writer.marker
            forecast = Forecast(self.program, writer.marker, 0)
            chunks.train(self.program, writer, forecast, self.stop, self.after_chunk)

    def committed_steps(self):
        marker = Marker.read(self.block.folder(self.folder) / FILE)
        return 0 if marker is None else marker.steps[0]


@pytest.fixture
def simulate(tmp_path, monkeypatch):
    return lambda *arguments, **settings: Simulation(tmp_path, monkeypatch, *arguments, **settings)


def after_warm_up(step):
    return UPDATE if step > 5000 else STEP


CASES = {
    "warm-up": (after_warm_up, {}),
    "clear_buffer": (
        lambda step: after_warm_up((step - 1) % 7000 + 1),
        {"interventions": [{"name": "reset", "every": 7000, "clear_buffer": True}]},
    ),
    "priming in the warm-up": (
        after_warm_up,
        {"priming": (3000, 4000), "interventions": [{"name": "priming", "transitions": 3000}]},
    ),
    "long priming between frequent measurements": (
        lambda step: STEP + 0.02 * (step % 10 == 0),
        {"priming": (5, 20_000), "interventions": [{"name": "priming", "transitions": 5}], "probe_every": 10},
    ),
    "evaluation": (lambda step: STEP + 0.8 * (step % 700 == 0), {"probe_every": 700}),
    "a probe with its own period": (
        lambda step: STEP + 0.8 * (step % 100 == 0 and step // 950 > (step - 100) // 950),
        {"probe_every": 100, "probes": [{"name": "sharpness", "every": 950}]},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_chunks_take_about_a_second_whatever_comes_next(simulate, case):
    cost, settings = CASES[case]
    simulation = simulate(cost, **settings)
    simulation.train()
    assert simulation.committed_steps() == 30_000
    assert max(simulation.chunks) < 1.5
    assert len(simulation.chunks) < 1.5 * sum(simulation.chunks) + 30


def test_cheap_steps_soon_fill_the_longest_chunk(simulate):
    simulation = simulate(lambda _: STEP, steps=100_000, probe_every=1000)
    simulation.train()
    assert len(simulation.chunks) <= 100_000 // 8192 + 15
    assert simulation.saves == [100_000]


def test_updates_are_counted_as_the_loop_makes_them():
    start, end = np.sort(np.random.default_rng(0).integers(0, 400, (2, 500)), axis=0)
    since = np.minimum(np.arange(400), 250) // 70 * 70
    learns = np.concatenate([[0], np.cumsum(np.arange(400) + 1 - since > 30)])
    done = Updates(30, [(70, 250)], None).done(start, end, 0 * start)
    np.testing.assert_array_equal(done, learns[end] - learns[start])


def test_a_stop_during_priming_saves(simulate):
    simulation = simulate(after_warm_up, **CASES["priming in the warm-up"][1])
    simulation.after_chunk = lambda: simulation.now > 5 and simulation.stop.receive(signal.SIGTERM, None)
    with pytest.raises(Stop):
        simulation.train()
    assert simulation.priming_left > 3000
    assert simulation.committed_steps() == 3000
    assert str(simulation.stop.outcome).startswith("Stopped. 3,000 steps are saved")


def test_a_stop_saves_though_it_has_closed_the_pipe_for_progress(simulate):
    simulation = simulate(after_warm_up)

    def show():
        if simulation.stop.signals:
            raise BrokenPipeError
        simulation.stop.receive(signal.SIGINT, None)

    simulation.after_chunk = show
    with pytest.raises(Stop):
        simulation.train()
    assert simulation.committed_steps() == simulation.step > 0


def test_work_is_saved_before_a_measurement_that_is_known_to_be_long(simulate):
    simulation = simulate(
        lambda step: STEP + 20 * (step % 9000 == 0), probe_every=9000, checkpoint_seconds=1e9
    )
    simulation.train()
    assert all(any(0 < step - saved < 4000 for saved in simulation.saves) for step in (18_000, 27_000))


@pytest.mark.parametrize(("checkpoint_seconds", "kept"), [(1e9, "no checkpoint yet"), (3, "steps are saved")])
def test_a_stop_that_cannot_wait_says_what_was_lost(simulate, monkeypatch, checkpoint_seconds, kept):
    simulation = simulate(after_warm_up, checkpoint_seconds=checkpoint_seconds)

    def hangs(progress):
        if progress.steps > 5500:
            simulation.stop.receive(signal.SIGTERM, None)
        return progress.steps > 5500

    simulation.hangs = hangs
    monkeypatch.setattr(chunks, "PATIENCE_SECONDS", 0)
    with pytest.raises(Stop):
        simulation.train()
    outcome = simulation.stop.outcome
    assert outcome.saved == simulation.committed_steps()
    assert outcome.saved + outcome.unsaved == simulation.marker.steps[0]
    assert "without saving" in str(outcome)
    assert kept in str(outcome)
    assert ("resumes" in str(outcome)) == (outcome.saved > 0)


def test_an_error_in_recording_keeps_the_earlier_saves(simulate):
    simulation = simulate(after_warm_up, checkpoint_seconds=3)

    def refuse():
        if simulation.now > 10:
            raise InputError("out of range")

    simulation.after_chunk = refuse
    with pytest.raises(InputError, match="out of range"):
        simulation.train()
    assert 5000 < simulation.committed_steps() == simulation.saves[-1] < simulation.step < 6500


def test_nothing_is_said_to_resume_before_the_first_save():
    assert "resumes" not in str(Outcome())


@pytest.mark.parametrize(
    "phase",
    [
        "kill(); time.sleep(60)",
        "import stopped_while_importing",
        "Finaliser(); time.sleep(60)",  # which swallows the exception
        "threading.Timer(0.05, kill).start(); hashlib.pbkdf2_hmac('sha512', b'', b'', 10**9)",  # as in XLA
    ],
)
def test_a_command_ends_wherever_it_is(tmp_path, phase):
    (tmp_path / "stopped_while_importing.py").write_text(
        "import os, __main__\ntry:\n    __main__.kill()\nexcept BaseException:\n    os.abort()"
    )
    program = f"""
import hashlib, os, signal, threading, time
from dd_rl.runtime import stopping
stopping._DEADLINE_SECONDS = 0.2
def kill(*_):
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(0.01)
class Finaliser:
    __del__ = kill
with stopping.stopping_the_process():
    {phase}
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, timeout=50)
    assert done.returncode == 128 + signal.SIGTERM
    assert done.stderr.decode().splitlines()[-1] == str(Outcome())
