"""How a wave's runs are laid out over the devices, and how long its chunks may be."""

from collections.abc import Sequence

from dd_rl.backends import backend
from dd_rl.planning import costs
from dd_rl.planning.planner import typical_steps
from dd_rl.settings import divide_up
from dd_rl.store.manifest import Group
from dd_rl.sweep import Setup, Sweep
from dd_rl.training.log import Schedule

_LOG_BYTES = 64 << 20  # for all runs in one chunk
_CAPACITIES = [1 << power for power in range(15, 3, -1)]
_USUAL_CAPACITY = 1 << 13
_PIECES_EACH, _MOST_PIECES = 2, 64  # for each core, and with one tile in each
_CALLS_FOR_A_LOOP = 200  # of a millisecond each, cost what compiling one does, as the planner counts that
_FIRST_CHUNKS = 12  # which are short


def tile_count(group: Group) -> int:
    """How many tiles `group` has. A tile is the runs that a device trains at once."""
    return divide_up(len(group.runs), group.lanes)


def device_count(groups: Sequence[Group]) -> int:
    """How many devices the wave `groups` can keep busy."""
    return min(len(backend().devices()), sum(map(tile_count, groups)))


def slot_count(group: Group, devices: int) -> int:
    """The runs of `group`, and the spare slots that give each of `devices` as many full tiles."""
    return divide_up(tile_count(group), devices) * group.lanes * devices


def piece_count(sweep: Sweep, template: Setup, group: Group, schedule: Schedule) -> int:
    """Into how many equal pieces a CPU cuts a group, for its threads to take in turn.

    A piece of one tile needs no loop over tiles, and compiles in half the time. But each piece is a call.

    Args:
        sweep: Gives the budget.
        template: What the group's runs share.
        group: Its runs and lanes.
        schedule: Its wave's.
    """
    tiles, cores = tile_count(group), len(backend().devices())
    seconds = costs.step_seconds(template, backend(), group.lanes) * tiles / cores
    # A chunk ends when its log is full, or after about a second.
    chunks = _FIRST_CHUNKS + typical_steps(sweep, template) * max(1 / schedule.capacity, seconds)
    if tiles <= _MOST_PIECES and tiles * chunks <= _CALLS_FOR_A_LOOP:
        return tiles
    return divide_up(tiles, divide_up(tiles, _PIECES_EACH * cores))


def schedule_for(sweep: Sweep, groups: Sequence[Group]) -> Schedule:
    """The longest chunks whose logs stay small.

    Args:
        sweep: Says what is logged, and how often.
        groups: The wave's.
    """
    logs_episodes, devices = sweep.episodes is not None, device_count(groups)
    episode_bytes = 16 if logs_episodes else 0
    measurement_bytes = 256 + 32 * len(sweep.setups[0].lags)
    slots = sum(slot_count(group, devices) for group in groups)
    bytes_per_step = slots * (episode_bytes + measurement_bytes / sweep.probe_every)
    # A log of episodes is cleared and read whole, however short the chunk. Without one, calls can be rarer.
    most = _CAPACITIES[0] if backend().compiles_apart and not logs_episodes else _USUAL_CAPACITY
    fitting = (each for each in _CAPACITIES if each <= most and each * bytes_per_step <= _LOG_BYTES)
    capacity = next(fitting, _CAPACITIES[-1])
    return Schedule(sweep.probe_every, capacity, logs_episodes, backend().tile_draws)
