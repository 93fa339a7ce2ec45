"""dd-rl beside its peers, on equal settings and equal numbers of updates.

    python benchmarks/compare.py [ROW ...] [--repeats N] [--out results/benchmark.json]

It needs the `peers` extra, and an otherwise idle machine. Each measurement goes into the JSON file at
once, and the rows that are not named keep what the file holds. The tables and the chart are written
beside it. The exit status is 1 if a row of this run misses its target or fails.
"""

import argparse
import sys
from pathlib import Path

from comparison.latency import CHECKS
from comparison.rows import ROWS
from comparison.runner import compare, publish


def main() -> None:
    rows = {row.name: row for row in ROWS}
    names = [*rows, *CHECKS]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help="\n".join(names))
    parser.add_argument("--repeats", type=int, default=1, help="processes for each side of a row")
    parser.add_argument("--out", type=Path, default=Path("results/benchmark.json"))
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

    # The checks come straight after the headline rows, since a run may be cut short.
    default = sorted(names, key=lambda name: 1 if name in CHECKS else 0 if rows[name].headline else 2)
    chosen = [rows.get(name, name) for name in options.rows or default]
    if options.tuning:
        chosen = [each for each in chosen if isinstance(each, str) or not each.held_out]
    sys.exit(not compare(chosen, options.out, options.repeats, options.set))


if __name__ == "__main__":
    main()
