"""How time and memory grow with a sweep, what saving costs, and whether very large sweeps keep to a budget.

    python benchmarks/scaling.py [growth] [saving] [large]

Each sweep runs through the command line, with a cold compile cache. The exit status is 1 on a miss.
"""

import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from measure import DD_RL, run_dd_rl, timed

from dd_rl.store.status import snapshot

MAIN = (Path(__file__).parent.parent / "experiments" / "double_descent.toml").read_text()
DQN = 'agent.name = "dqn"\nenv.name = "FrozenLake"\nnetwork.hidden = [64, 64]\n'
TABULAR = 'agent.name = "q_learning"\nenv.name = "FrozenLake"\nepisodes = 300\n'
BUDGET = 4 << 30
ONE_CURVE = """
import sys, time, dd_rl
load, started = dd_rl.load, time.perf_counter()
curve = load(sys.argv[1]).mean_return.isel(agent=0, seed=-2).values
print(time.perf_counter() - started)
"""


class Check(NamedTuple):
    name: str
    found: str
    met: bool


class Run(NamedTuple):
    whole: float
    training: float  # with saving
    saving: float
    peak: int
    estimate: float
    one_curve: float


def measured(text: str, *settings: str, memory: int | None = None) -> Run:
    options = [word for setting in settings for word in ("--set", setting)]
    options += ["--memory", str(memory)] * bool(memory)
    with tempfile.TemporaryDirectory() as scratch:
        (file := Path(scratch, "sweep.toml")).write_text(text)
        plan = timed([*DD_RL, "plan", str(file), *options]).output
        number, unit = re.findall(r"Memory: about ([\d,.]+) (.)iB", plan)[0]
        process, results = run_dd_rl(file, Path(scratch), *options)
        assert results.finished.all()
        folder = results.encoding["source"]
        notes = [marker.notes for marker in snapshot(Path(folder))[1]]
        saving = sum(each.saving_seconds for each in notes)
        return Run(
            process.seconds,
            results.run_seconds,
            saving,
            process.peak_bytes,
            float(number.replace(",", "")) * (2**30 if unit == "G" else 2**20),
            float(timed([sys.executable, "-c", ONE_CURVE, folder]).output),
        )


def estimate(name: str, run: Run) -> Check:
    found = f"{run.estimate / 2**20:,.0f} MiB for {run.peak / 2**20:,.0f} MiB"
    return Check(f"{name}: estimate and peak", found, abs(run.estimate / run.peak - 1) <= 0.25)


def growth() -> Iterator[Check]:
    base = measured(DQN, "seeds=32", "steps=30000")
    yield estimate("32 runs", base)
    for name, settings in {
        "runs": ("seeds=320", "steps=30000"),
        "steps": ("seeds=32", "steps=300000"),
    }.items():
        more = measured(DQN, *settings)
        training, whole = more.training / base.training, more.whole / base.whole
        yield Check(
            f"10× the {name}: training, whole process", f"{training:.1f}×, {whole:.1f}×", training <= 11
        )
        yield estimate(f"10× the {name}", more)
    yield Check("10× the steps: peak memory", f"{more.peak / base.peak:.2f}×", more.peak <= 1.05 * base.peak)


def saving() -> Iterator[Check]:
    run = measured(MAIN, "episodes=3000")
    share = run.saving / run.training
    yield Check("main sweep: saving", f"{share:.1%} of {run.training:.0f} s", share < 0.03)
    yield estimate("main sweep", run)


def large() -> Iterator[Check]:
    sweeps = {
        "100,000 tabular": (TABULAR, "seeds=100000"),
        "5,000 neural": (DQN, "seeds=5000", "steps=10000"),
    }
    for name, sweep in sweeps.items():
        run = measured(*sweep, memory=BUDGET)
        found = f"{run.peak / 2**20:,.0f} MiB, in {run.whole:.0f} s, of which {run.saving:.0f} s saving"
        yield Check(f"{name} runs: peak", found, run.peak <= BUDGET)
        yield estimate(f"{name} runs", run)
        yield Check(f"{name} runs: loading and one curve", f"{run.one_curve:.2f} s", run.one_curve < 1)


def main() -> None:
    parts, missed = {part.__name__: part for part in (growth, saving, large)}, False
    for name in sys.argv[1:] or parts:
        for check in parts[name]():
            print(f"| {check.name} | {check.found}{'' if check.met else ', missed'} |", flush=True)
            missed |= not check.met
    sys.exit(missed)


if __name__ == "__main__":
    main()
