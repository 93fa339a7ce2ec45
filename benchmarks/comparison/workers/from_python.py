"""`dd_rl.run`, as a script calls it. The arguments are a sweep file, a folder, and any KEY=VALUE."""

import sys

import dd_rl
from dd_rl.sweep.file import parse_override

if __name__ == "__main__":
    file, out, *overrides = sys.argv[1:]
    dd_rl.run(dd_rl.Sweep.from_file(file, dict(map(parse_override, overrides))), out)
