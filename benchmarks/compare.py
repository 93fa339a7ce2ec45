"""dd-rl beside its peers, on equal settings and equal numbers of updates.

    python benchmarks/compare.py [ROW ...] [--repeats N] [--out results/benchmark.json]

It needs the `peers` extra, and an otherwise idle machine. Each measurement goes into the JSON file at
once, and the rows that are not named keep what the file holds. The tables and the chart are written
beside it. The exit status is 1 if a row of this run misses its target or fails.
"""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from comparison.latency import CHECKS
from comparison.record import Side, Target
from comparison.rows import ROWS
from comparison.runner import RELEASE, compare, publish


def main() -> None:
    rows = {row.name: row for row in ROWS}
    names = [*CHECKS, *rows]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help="\n".join(names))
    parser.add_argument("--repeats", type=int, default=1, help="processes for each side of a row")
    parser.add_argument("--out", type=Path, default=Path("results/benchmark.json"))
    parser.add_argument("--release", default=RELEASE, metavar="COMMIT", help="the code to be timed against")
    parser.add_argument("--regressions", action="store_true", help="time rows against it, in place of peers")
    parser.add_argument("--tuning", action="store_true", help="leave out the rows held out from tuning")
    parser.add_argument("--show", action="store_true", help="measure nothing: only the tables and the chart")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="change every sweep, as `dd-rl run` does",
    )
    options = parser.parse_args()
    if unknown := set(options.rows) - set(names):
        parser.error(f"there is no row {min(unknown)!r}; choose from {', '.join(names)}")
    if options.repeats < 1:
        parser.error("--repeats should be 1 or more")
    if options.show:
        if not options.out.is_file():
            parser.error(f"{options.out} does not exist; measure some rows first")
        publish(options.out)
        return

    chosen = [rows.get(name, name) for name in options.rows or names]
    if options.regressions:
        unchanged = {"peers": (Side.RELEASE,), "target": Target(over_release=0.95)}
        chosen = [each if isinstance(each, str) else replace(each, **unchanged) for each in chosen]
    if options.tuning:
        chosen = [each for each in chosen if isinstance(each, str) or not each.held_out]
    sys.exit(not compare(chosen, options.out, options.repeats, options.set, options.release))


if __name__ == "__main__":
    main()
