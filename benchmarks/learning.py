"""Whether the agents learn: the checks that are too long for the tests.

    python benchmarks/learning.py [CHECK ...]

A score is the mean training return over the last tenth of a run, averaged over seeds 0 upwards.
The last check needs the `mujoco` extra. The exit status is 1 if a check fails.
"""

import sys
import tempfile
import tomllib
from pathlib import Path
from typing import Any

import dd_rl
from dd_rl.analysis import mean_interval, summary

SMALL = {"hidden": [64, 64]}
MINATAR = Path(__file__).parent.parent / "experiments/overestimation_minatar.toml"
DOUBLE_DQN = tomllib.loads(MINATAR.read_text())["agent"][1]

# Each check's agent, environment, network, seeds, steps, and the least score that passes.
CHECKS: dict[str, tuple[Any, ...]] = {
    "ppo-cartpole": (dd_rl.PPO(), "CartPole-v1", SMALL, 10, 300_000, 475),
    "ppo-acrobot": (dd_rl.PPO(), "Acrobot-v1", SMALL, 10, 300_000, -100),
    "ppo-mountaincar": (dd_rl.PPO(), "MountainCar-v0", SMALL, 10, 300_000, -130),
    "ppo-pendulum": (
        dd_rl.PPO(gamma=0.95, anneal_learning_rate=True),
        "Pendulum-v1",
        SMALL,
        10,
        300_000,
        -400,
    ),
    "sac-pendulum": (dd_rl.SAC(), "Pendulum-v1", SMALL, 6, 20_000, -250),
    "td3-pendulum": (dd_rl.TD3(), "Pendulum-v1", {}, 4, 20_000, -200),
    "random-breakout": (
        {**DOUBLE_DQN, "epsilon_end": 1, "warmup_steps": 10**9},
        "Breakout-MinAtar",
        {"hidden": [1]},
        4,
        20_000,
        None,
    ),
    "double_dqn-breakout": (DOUBLE_DQN, "Breakout-MinAtar", {"hidden": [128]}, 4, 100_000, 2),
    "sac-swingup": (dd_rl.SAC(), "CartpoleSwingup", SMALL, 4, 60_000, 600),
}


def main() -> None:
    failed = False
    for name in sys.argv[1:] or CHECKS:
        agent, env, network, seeds, steps, least = CHECKS[name]
        sweep = dd_rl.Sweep(
            agent=agent, env={"name": env}, network=network, seeds=seeds, steps=steps, probe_every=steps // 10
        )
        with tempfile.TemporaryDirectory() as scratch:
            scores = summary(dd_rl.run(sweep, scratch, progress=False))["return"].squeeze()
        interval = mean_interval(scores)
        mean, passed = float(interval["mean"]), least is None or interval["mean"] >= least
        failed |= not passed
        verdict = "" if least is None else f"{'passes' if passed else 'FAILS'} {least}"
        spread = f"{mean:8.1f} ± {float(interval.high) - mean:<5.1f} worst seed {float(scores.min()):7.1f}"
        print(f"{name:20}{seeds:3} × {steps:<8,}{spread}  {verdict}", flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()
