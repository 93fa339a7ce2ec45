"""A row for each agent that the main sweep lacks, beside rejax where rejax has that agent.

    python benchmarks/agents.py [ROW ...]

It needs the `peers` extra. Both sides get equal settings and numbers of updates, a process of their
own and a cold compile cache. The exit status is 1 if dd-rl is the slower in steps per second.
"""

import json
import sys
import tempfile
from pathlib import Path

from measure import run_dd_rl, timed

SMALL = "network.hidden = [64, 64]"
ROWS = {
    "ppo-cartpole": ("ppo", "CartPole-v1", 16, 204_800, SMALL),
    "ppo-pendulum": ("ppo", "Pendulum-v1", 16, 204_800, SMALL),
    "sac": ("sac", "Pendulum-v1", 8, 5_000, SMALL),
    "sac-256x256": ("sac", "Pendulum-v1", 4, 2_000, ""),
    **{
        name: (name, "FrozenLake", 256, 100_000, "")
        for name in ("q_learning", "double_q", "sarsa", "double_sarsa")
    },
}
IN_REJAX = ("ppo", "sac")


def main() -> None:
    print(f"{'':28}{'steps per second':>28}{'whole process (s)':>23}")
    print("row            seeds × steps      dd-rl     rejax   gain    dd-rl  rejax   gain")
    slower = False
    for name in sys.argv[1:] or ROWS:
        agent, env, seeds, steps, further = ROWS[name]
        with tempfile.TemporaryDirectory() as scratch:
            file = Path(scratch) / "sweep.toml"
            file.write_text(
                f'agent.name = "{agent}"\nenv.name = "{env}"\nseeds = {seeds}\nsteps = {steps}\n{further}'
            )
            process, results = run_dd_rl(file, Path(scratch))
            speed = float(results.total_steps.sum()) / results.run_seconds
            line = f"{name:14}{f'{seeds} × {steps:,}':>14}{speed:11,.0f}"
            if agent not in IN_REJAX:
                print(f"{line}{'-':>10}{'-':>7}{process.seconds:9.1f}", flush=True)
                continue
            command = [sys.executable, str(Path(__file__).with_name("rejax_peer.py")), str(file)]
            peer = timed(command, {"JAX_ENABLE_COMPILATION_CACHE": "false"})
        report = json.loads(peer.output.splitlines()[-1])
        their_speed = report["steps"] / report["run_s"]
        slower |= speed < their_speed
        whole = f"{process.seconds:9.1f}{peer.seconds:7.1f}{peer.seconds / process.seconds:6.1f}×"
        print(f"{line}{their_speed:10,.0f}{speed / their_speed:6.1f}×{whole}", flush=True)
    sys.exit(slower)


if __name__ == "__main__":
    main()
