"""Where a chunk is cut into segments, and those into blocks. Lengths are in iterations."""

import math
from dataclasses import dataclass
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np

from dd_rl.backends import backend
from dd_rl.settings import divide_up
from dd_rl.training import targets
from dd_rl.training.iteration import iteration_draws
from dd_rl.training.log import Schedule
from dd_rl.training.run import Run

_SAMPLED_PERIODS = 60
_BLOCK_SECONDS = 0.1  # at most, since a stop waits for a block of each group


@dataclass(frozen=True)
class Segments:
    """A segment ends at each periodic event, and when its random numbers are used up."""

    stride: int
    periods: tuple[int, ...]  # in steps. The first is that of the measurements.
    lags: tuple[int, ...]  # a segment also ends so long before each measurement, for the history's sake
    longest: int  # random numbers are drawn for so many iterations, however soon the segment ends
    block: int  # 0 if the device takes no blocks

    @staticmethod
    def of(run: Run, schedule: Schedule, lanes: int) -> "Segments":
        """For `run` in a tile of so many `lanes`."""
        experience, stride, loops = run.experience, run.experience.stride, backend().loops
        events = [targets.copy_period(run), *(each.period() for each in run.setup.interventions)]
        periods = (schedule.probe_every, *filter(None, events))
        lags = run.setup.lags if experience.updates == 1 else ()

        # Each lag ends a short segment, which wastes most of its draws.
        between_events = divide_up(min(*periods, schedule.capacity), stride * (3 if lags else 1))
        affordable = min(loops.lane_draws, schedule.tile_draws // lanes) // sum(iteration_draws(run).values())
        longest = divide_up(between_events, divide_up(between_events, max(1, affordable)))

        grain = 1 if lags or math.gcd(*periods) % stride else math.gcd(*periods) // stride
        most = min(longest, int(_BLOCK_SECONDS / _iteration_seconds(run, lanes)))
        block = loops.block_length(most, grain, experience.rollout_steps + experience.updates)
        if run.env.on_host or run.env.suits_library:  # beside such a step, a wait for the host is nothing
            block = 0
        return Segments(stride, periods, lags, longest - longest % block if block else longest, block)

    def end(self, start: jax.Array) -> jax.Array:
        """The clock at the end of the segment that begins at the clock `start`."""
        stride, every = self.stride, self.periods[0]
        to_events = [divide_up(period - start * stride % period, stride) for period in self.periods]
        to_events += [divide_up(every - (start + lag) * stride % every, stride) for lag in self.lags]
        return jnp.minimum(self.between_blocks(start + self.longest), start + jnp.stack(to_events).min())

    def between_blocks(self, clock: jax.Array) -> jax.Array:
        """The last clock, up to `clock`, that cannot be within a block."""
        return clock - clock % self.block if self.block else clock

    @cached_property
    def usual(self) -> np.ndarray:
        """The lengths of some consecutive segments, from which loops and branches get their labels."""
        span = _SAMPLED_PERIODS * max(min(self.periods), self.stride)
        steps = [np.arange(0, span + 1, max(period, self.stride)) for period in self.periods]
        clocks = [-(-each // self.stride) for each in steps]
        ends = np.unique(np.concatenate([*clocks, *(clocks[0] - lag for lag in self.lags)]))
        if self.block:  # one that begins off the blocks' grid ends on reaching it
            ends = np.union1d(ends, -(-ends // self.block) * self.block)
        whole, rest = np.divmod(np.diff(ends[ends >= 0]), self.longest)
        return np.concatenate([np.full(min(whole.sum(), 1 << 16), self.longest), rest[rest > 0]])


def _iteration_seconds(run: Run, lanes: int) -> float:
    """Roughly what the networks' passes and the optimiser take, in all `lanes`."""
    experience, size, costs = run.experience, run.setup.size, backend().costs
    rows = experience.stride + 3 * experience.updates * experience.batch_rows
    products = rows * size.cost.multiply_adds * costs.multiply_add
    return lanes * (products + size.parameters * (costs.read + experience.updates * costs.update))
