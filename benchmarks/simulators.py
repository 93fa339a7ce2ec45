"""What a step of a Gymnasium environment costs in a sweep, over its cost in a bare Python loop.

    python benchmarks/simulators.py [--runs 16] [--steps 16384]

The environment does nothing, and the agent is A2C with no hidden layer, whose work counts as ours.
The exit status is 1 if the target is missed.
"""

import argparse
import sys
import time
from contextlib import closing

import gymnasium
import numpy as np

TARGET_MICROSECONDS, TURN = 15, 2048


class Trivial(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-1, 1, (4,))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.time, self.observation = 0, np.zeros(4, np.float32)
        return self.observation, {}

    def step(self, action):
        self.time += 1
        return self.observation, 1.0, False, self.time >= 200, {}


def bare_seconds(steps: int) -> float:
    env, started = Trivial(), time.perf_counter()
    env.reset()
    for _ in range(steps):
        if env.step(0)[3]:
            env.reset()
    return (time.perf_counter() - started) / steps


def our_seconds(runs: int, steps: int) -> float:
    import dd_rl
    from dd_rl.planning.plan import Plan
    from dd_rl.program.program import Program
    from dd_rl.runtime.hosting import hosting

    agent = dd_rl.A2C(rollout_steps=64, network={"hidden": []})
    sweep = dd_rl.Sweep(agent=agent, env=dd_rl.Gymnasium(name=Trivial), seeds=runs, steps=steps + TURN)
    plan = Plan.of(sweep)
    (block,) = plan.manifest.blocks
    with hosting(sweep, block.groups, print), closing(Program.of(plan, block).compile()) as program:
        program.advance(TURN).result()  # compiles, and starts the workers
        started = time.perf_counter()
        for _ in range(steps // TURN):
            (report,) = program.advance(TURN).result()
        seconds = time.perf_counter() - started
    return seconds / (program.batches[0].to_runs(report.progress.steps) - TURN).sum()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runs", type=int, default=16)
    parser.add_argument("--steps", type=int, default=8 * TURN)
    options = parser.parse_args()
    ours, bare = 1e6 * our_seconds(options.runs, options.steps), 1e6 * bare_seconds(100_000)
    print(f"{options.runs} runs: {ours:.1f} µs a step, against {bare:.1f} in a bare loop")
    print(f"{ours - bare:.1f} µs more; the target with 16 runs is under {TARGET_MICROSECONDS}")
    sys.exit(int(options.runs == 16 and ours - bare >= TARGET_MICROSECONDS))
