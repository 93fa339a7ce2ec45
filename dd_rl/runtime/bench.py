"""How fast a sweep would run, from a short trial of a part of it."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dd_rl.backends import backend
from dd_rl.errors import InputError
from dd_rl.planning.blueprint import Blueprints
from dd_rl.planning.footprint import device_bytes
from dd_rl.planning.layout import device_count
from dd_rl.planning.planner import Batching, plan_groups
from dd_rl.program.program import Program
from dd_rl.runtime.forecast import step_costs
from dd_rl.runtime.hosting import hosting
from dd_rl.settings import MAX_STEPS, divide_up
from dd_rl.store.manifest import Group
from dd_rl.sweep import Setup, Sweep
from dd_rl.sweep.fields import MAX_RUNS

_SEED_COUNTS = (1, 256, 16, 4096)  # besides the sweep's own, in the order in which time is found for them
_ALL_SECONDS, _TRIAL_SECONDS = 45.0, 2.0
_MOST_GROUPS = 6  # each costs a compilation
_MOST_TILES = 4  # of a group on a device, which trains them one after another
_MEMORY_SHARE = 0.25  # of what is free


@dataclass(frozen=True)
class Speed:
    """The whole sweep's, had it this many seeds."""

    seeds: int
    runs: int
    runs_timed: int
    steps_per_second: float
    compile_seconds: float
    seconds: float  # of training. With a budget of episodes: if they stay as short as in the trial
    longest_seconds: float  # if every episode reaches its time limit
    episode_steps: float  # the mean in the trial


class Trial:
    """Some groups of a sweep, with no end to their budget and with their clocks past any warm-up.

    Args:
        sweep: The one that they belong to.
        groups: Those to time, as one program.
    """

    def __init__(self, sweep: Sweep, groups: Sequence[Group]) -> None:
        budget = next(name for name in ("episodes", "steps", "updates") if getattr(sweep, name))
        self.program = Program(sweep.model_copy(update={budget: MAX_STEPS}), groups)
        self.templates = [self.program.blueprints[group].template for group in groups]

    @property
    def device_bytes(self) -> int:
        return device_bytes(self.program.blueprints, self.program.groups)

    def compile(self) -> float:
        """Returns the seconds that it took."""
        started = time.perf_counter()
        self.program.compile().wait()
        seconds = time.perf_counter() - started
        self.program.edit(lambda state, batch: _past_warm_up(state, batch.template))
        self.advance(1)  # the first call also sets the program up
        return seconds

    def advance(self, steps: int) -> np.ndarray:
        """Train for `steps`, wait for it, and return `[(steps, episodes), group]`: the totals so far."""
        reports = filter(None, self.program.advance(steps).result())
        counts = [(report.progress.steps, report.progress.episodes) for report in reports]
        return np.array([[np.asarray(each).sum(dtype=np.int64) for each in pair] for pair in counts]).T

    def rates(self, seconds: float) -> np.ndarray:
        """`[(steps, episodes), group]` a second, over about so many `seconds`."""
        steps = max(setup.experience.stride for setup in self.templates)
        before, started = self.advance(0), time.perf_counter()
        while True:
            last = time.perf_counter()
            after, now = self.advance(steps), time.perf_counter()
            if now - started >= seconds:
                return (after - before) / (now - started)
            # Long chunks, as in a real run, since each call has a cost of its own.
            if now - last < seconds / 8:
                steps = min(4 * steps, MAX_STEPS)


def speeds(sweep: Sweep, batching: Batching = "auto") -> Iterator[Speed]:
    """At the sweep's own number of seeds, and then at others for as long as there is time.

    Args:
        sweep: What to time.
        batching: As for `run`.
    """
    started, own = time.perf_counter(), len(sweep.seeds)
    yield _speed(sweep, batching)
    longest = time.perf_counter() - started
    for seeds in _SEED_COUNTS:
        if (now := time.perf_counter()) - started + longest > _ALL_SECONDS:
            return
        if seeds != own and seeds * len(sweep.setups) <= MAX_RUNS:
            yield _speed(sweep.model_copy(update={"seeds": tuple(range(seeds))}), batching)
            longest = max(longest, time.perf_counter() - now)


def _speed(sweep: Sweep, batching: Batching) -> Speed:
    """The planner's costs carry a trial's time over to the runs that were not in it."""
    blueprints, devices = Blueprints(sweep), len(backend().devices())
    groups = plan_groups(sweep, batching, devices, backend())
    sample, trial = _sample(blueprints, groups, devices)
    with hosting(sweep, sample, print):
        compile_seconds = trial.compile()
        steps, episodes = trial.rates(_TRIAL_SECONDS)
    if not steps.any():
        raise InputError("the runs diverged at once, so there is nothing to time; lower agent.learning_rate")
    cost_per_second = steps @ step_costs(blueprints, sample) * device_count(groups) / device_count(sample)
    # For each group: the time for a step of all its runs, and its episodes' greatest and mean lengths.
    step_seconds = step_costs(blueprints, groups) * [len(group.runs) for group in groups] / cost_per_second
    limits = np.array([blueprints[group].template.env.time_limit() for group in groups], float)
    episode_steps = np.minimum(limits, steps.sum() / episodes.sum() if episodes.any() else np.inf)

    def seconds(episode_length: np.ndarray) -> float:
        steps = sweep.last_step if sweep.episodes is None else sweep.episodes * episode_length
        return float(np.sum(step_seconds * steps))

    return Speed(
        seeds=len(sweep.seeds),
        runs=sweep.runs,
        runs_timed=sum(len(group.runs) for group in sample),
        steps_per_second=sweep.runs / step_seconds.sum(),
        compile_seconds=compile_seconds * len(groups) / len(sample),
        seconds=seconds(episode_steps),
        longest_seconds=seconds(limits),
        episode_steps=float(episode_steps.mean()),
    )


def _spread(items: Sequence[Any], count: int) -> list[Any]:
    """At most `count` items, evenly spaced up to the last, which the planner makes the largest."""
    count = min(count, len(items))
    return [items[(place + 1) * len(items) // count - 1] for place in range(count)]


def _thinned(group: Group, runs: int, devices: int) -> Group:
    if len(group.runs) <= runs:
        return group
    lanes = min(group.lanes, divide_up(runs, devices))
    return group.model_copy(update={"runs": _spread(group.runs, runs), "lanes": lanes})


def _sample(blueprints: Blueprints, groups: Sequence[Group], devices: int) -> tuple[list[Group], Trial]:
    """A part of the sweep that fits in memory, and whose shortest chunk fits in a trial."""
    sample = [
        _thinned(group, _MOST_TILES * devices * group.lanes, devices)
        for group in _spread(groups, _MOST_GROUPS)
    ]
    while True:
        trial, runs = Trial(blueprints.sweep, sample), [len(group.runs) for group in sample]
        excess = trial.device_bytes / (_MEMORY_SHARE * backend().free_memory())
        stride = max(setup.experience.stride for setup in trial.templates)
        slowness = stride * (step_costs(blueprints, sample) @ runs) / devices / _TRIAL_SECONDS
        if excess <= 1 and (slowness <= 1 or max(runs) <= devices):
            return sample, trial
        if max(runs) > 1:
            factor, fewest = max(2, excess, slowness), devices if max(runs) > devices else 1
            sample = [_thinned(each, max(fewest, int(len(each.runs) / factor)), devices) for each in sample]
        elif len(sample) > 1:
            sample = _spread(sample, len(sample) // 2)
        elif trial.device_bytes <= backend().free_memory():
            return sample, trial
        else:
            raise InputError(
                "one run needs more memory than is free; lower agent.buffer_size or network.hidden"
            )


def _past_warm_up(state: Any, setup: Setup) -> Any:
    """Move the clock on, past priming too. Learning from a buffer of zeros costs what it always does."""
    experience = setup.experience
    once = [each.first_step() for each in setup.interventions if not each.period()]
    end = max([experience.warmup_steps, *once])
    if end >= setup.most_steps:  # no real run gets that far
        return state
    progress = state.actor.progress
    steps = progress.steps + divide_up(end, experience.stride) * experience.stride
    return state._replace(actor=state.actor._replace(progress=progress._replace(steps=steps)))
