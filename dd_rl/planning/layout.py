"""How a wave's runs are laid out over the devices, and how long its chunks may be."""

from collections.abc import Sequence

from dd_rl.backends import backend
from dd_rl.planning import costs
from dd_rl.settings import divide_up
from dd_rl.store.manifest import Group
from dd_rl.sweep import Setup, Sweep
from dd_rl.training.log import Schedule

_LOG_BYTES = 64 << 20  # for all runs in one chunk
_CAPACITIES = [1 << power for power in range(13, 3, -1)]
_PIECE_SECONDS, _MOST_PIECES = 0.01, 32  # in the longest chunk, and in a group unless there are more cores


def tile_count(group: Group) -> int:
    """How many tiles `group` has. A tile is the runs that a device trains at once."""
    return divide_up(len(group.runs), group.lanes)


def device_count(groups: Sequence[Group]) -> int:
    """How many devices the wave `groups` can keep busy."""
    return min(len(backend().devices()), sum(map(tile_count, groups)))


def slot_count(group: Group, devices: int) -> int:
    """The runs of `group`, and the spare slots that give each of `devices` as many full tiles."""
    return divide_up(tile_count(group), devices) * group.lanes * devices


def piece_count(template: Setup, group: Group) -> int:
    """Into how many equal pieces a CPU cuts a group, for its threads to take in turn.

    Small pieces keep the cores evenly busy, but each is a call from Python.

    Args:
        template: What the group's runs share.
        group: Its runs and lanes.
    """
    tiles, cores = tile_count(group), len(backend().devices())
    seconds = tiles * _CAPACITIES[0] * costs.step_seconds(template, backend(), group.lanes)
    turns = max(1, min(round(seconds / _PIECE_SECONDS), _MOST_PIECES) // cores)
    return divide_up(tiles, divide_up(tiles, turns * cores))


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
    capacity = next((each for each in _CAPACITIES if each * bytes_per_step <= _LOG_BYTES), _CAPACITIES[-1])
    return Schedule(sweep.probe_every, capacity, logs_episodes, backend().tile_draws)
