"""This checkout beside another, on the benchmark's rows.

    git worktree add ../before COMMIT
    python benchmarks/regression.py ../before [ROW ...] [--repeats N]

The two take turns at `dd-rl run`, each with a cold compile cache, in this Python environment. Other work
on the machine only ever slows a run, so each side's best time counts. The exit status is 1 if a row is over
5% slower.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import tomlkit
from comparison.rows import ROWS
from measure import compile_cache, timed

import dd_rl

HERE, TOLERANCE = Path(__file__).resolve().parents[1], 0.05


def seconds(checkout: Path, sweep: str) -> tuple[float, float]:
    """Of training with its saving, and of the whole process."""
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        (scratch / "sweep.toml").write_text(sweep)
        # Without -P, the working folder would come before the checkout on the path.
        command = [
            sys.executable,
            "-P",
            "-m",
            "dd_rl",
            "run",
            f"{folder}/sweep.toml",
            f"--out={folder}/results",
        ]
        process = timed(command, {"PYTHONPATH": str(checkout.resolve()), **compile_cache(scratch)})
        return dd_rl.load(scratch / "results").run_seconds, process.seconds


def main() -> None:
    rows = {row.name: row for row in ROWS}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("other", type=Path)
    parser.add_argument("rows", nargs="*", metavar="ROW", help="\n".join(rows))
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    if not (options.other / "dd_rl").is_dir():
        parser.error(f"{options.other} is no checkout of dd-rl")
    if unknown := set(options.rows) - set(rows):
        parser.error(f"there is no row {min(unknown)!r}; choose from {', '.join(rows)}")

    print("| row | training, s: before | now | change | whole process, s: before | now | change |")
    print("|---" * 7 + "|")
    slower = False
    for name in options.rows or rows:
        sweep = tomlkit.dumps(rows[name].sweep)
        turns = [(*seconds(options.other, sweep), *seconds(HERE, sweep)) for _ in range(options.repeats)]
        training_before, whole_before, training, whole = map(min, zip(*turns, strict=True))
        pairs = (training_before, training), (whole_before, whole)
        slower |= any(now > (1 + TOLERANCE) * before for before, now in pairs)
        cells = (f"{before:.2f} | {now:.2f} | {now / before - 1:+.0%}" for before, now in pairs)
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)
    sys.exit(slower)


if __name__ == "__main__":
    main()
