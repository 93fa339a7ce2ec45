"""A part of `accelerator.py`: the main sweep's steps a second, with one option of the loop changed.

    python benchmarks/loop_options.py OPTION SEEDS [KEY=VALUE ...]

Each option needs a process of its own: XLA reads its flags once, and one of them may crash it. On a CPU this
runs the accelerator's form of the loop, which shows only that it works. The last line printed is JSON.
"""

import json
import os
import sys
from dataclasses import replace
from typing import Any, NamedTuple

_SECONDS = 2.0


class Option(NamedTuple):
    loops: dict[str, Any]  # changes to `Accelerator.loops`
    batching: Any = "auto"
    xla_flags: str = ""


# The most promising first, since time may run out.
OPTIONS = {
    "as it is": Option({}),
    "loops in CUDA graphs": Option({}, xla_flags="--xla_gpu_enable_command_buffer=+WHILE"),
    "8 steps unrolled": Option({"unroll": 8}),
    "none unrolled": Option({"unroll": 1}),
    "no packed row": Option({"packed_size": 0}),
    "no blocks": Option({"blocks": False}),
    "exact shapes": Option({}, batching="exact"),
}


def main(name: str, seeds: str, *overrides: str) -> None:
    option = OPTIONS[name]
    os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} {option.xla_flags}".strip()
    from comparison.rows import MAIN_FILE

    from dd_rl import Sweep
    from dd_rl.backends import Accelerator, backend, stand_in
    from dd_rl.planning.planner import plan_groups
    from dd_rl.runtime.bench import Trial
    from dd_rl.sweep.file import parse_override

    stand_in(device := Accelerator(backend().platform))
    device.loops = replace(device.loops, **option.loops)
    sweep = Sweep.from_file(MAIN_FILE, {"seeds": int(seeds), **dict(map(parse_override, overrides))})
    trial = Trial(sweep, plan_groups(sweep, option.batching, len(device.devices()), device))
    print(
        json.dumps({"compile_seconds": trial.compile(), "steps_per_second": trial.rates(_SECONDS)[0].sum()})
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
