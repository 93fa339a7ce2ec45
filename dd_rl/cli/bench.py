"""What `dd-rl bench` prints."""

from typing import Any

from dd_rl.backends import backend
from dd_rl.planning.planner import Batching
from dd_rl.runtime.bench import Speed, speeds
from dd_rl.sweep import Sweep
from dd_rl.sweep.file import overridden, parse_override
from dd_rl.terminal import Display, describe_seconds, plain_console, print_table

_BUILT_IN: dict[str, Any] = {
    "seeds": 16,
    "steps": 100_000,
    "env": {"name": "FrozenLake"},
    "agent": {"name": "dqn"},
    "network": {"hidden": [64, 64]},
}


def built_in_sweep(overrides: list[str] | None) -> Sweep:
    """What is timed when no file is given, with `overrides` as `--set` takes them."""
    return Sweep(**overridden(_BUILT_IN, dict(map(parse_override, overrides or []))))


def _training(speed: Speed) -> str:
    return " to ".join(dict.fromkeys(map(describe_seconds, (speed.seconds, speed.longest_seconds))))


def print_bench(sweep: Sweep, batching: Batching) -> None:
    """Time a sweep, and print its speeds.

    Args:
        sweep: What to time.
        batching: As for `run`.
    """
    agents = ", ".join(agent.title() for agent in sweep.agents)
    with Display(enabled=True) as display:
        display.begin(f"Timing {agents} in {', '.join(env.title() for env in sweep.envs)}")
        found = list(speeds(sweep, batching))
    own, console, devices = found[0], plain_console(), backend().devices()
    rows = (
        [
            f"{each.seeds:,}",
            f"{each.runs:,}",
            f"{each.runs_timed:,}",
            f"{each.steps_per_second:,.0f}",
            _training(each),
        ]
        for each in sorted(found, key=lambda each: each.seeds)
    )
    unit = "updates" if sweep.updates else "steps"
    print_table([], ["seeds", "runs", "runs timed", f"{unit}/s", "training"], rows, len(found))
    console.print(
        f"On {len(devices)} × {devices[0].device_kind}, this sweep would train for about {_training(own)}, "
        f"after {describe_seconds(own.compile_seconds)} of compiling."
    )
    if sweep.episodes:
        console.print(
            f"That is from episodes as long as in this trial, {own.episode_steps:,.0f} steps, "
            "to episodes that all reach their time limit."
        )
    if any(each.runs_timed < each.runs for each in found):
        console.print("The planner's costs scale the time of the timed runs to the others.")
    console.print("A warm-up is counted as training. Priming and saving are not counted.")
