"""Cutting a sweep into blocks: a share for each worker, and waves that fit its memory."""

import bisect
import heapq
import math
from collections.abc import Callable, Sequence

from dd_rl.backends import backend
from dd_rl.errors import InputError
from dd_rl.planning import costs, footprint
from dd_rl.planning.blueprint import Blueprints
from dd_rl.planning.layout import tile_count
from dd_rl.planning.planner import group_seconds, lanes_for
from dd_rl.settings import divide_up
from dd_rl.store.manifest import Group
from dd_rl.terminal import describe_bytes

_NEARLY_FREE = 1.1
_PIECES_EACH = 4  # that a worker gets at least, of the groups that are costly to slice
_FEWEST_STEPS = 64  # in a chunk that is worth a call
# Nothing is saved while a wave compiles. This many ordinary groups take about half a minute.
_WAVE_GROUPS = 16
_FEW_GROUPS = 12  # of any kind stay together, which balances the devices best


def part_of(blueprints: Blueprints, group: Group, runs: Sequence[int]) -> Group:
    """A smaller group, in the shape that the saved state of the whole one has.

    Args:
        blueprints: The sweep's.
        group: The whole one.
        runs: The numbers of the runs to keep.
    """
    if len(runs) == len(group.runs):
        return group
    shared = blueprints[group].template
    return Group(
        runs=list(runs),
        lanes=lanes_for(shared, len(runs), len(backend().devices()), backend()),
        padded_to=shared.network.sizes(),
    )


def deal(
    blueprints: Blueprints, blocks: Sequence[Sequence[Group]], left: Sequence[float], workers: int
) -> list[dict[int, list[Group]]]:
    """For each block, the groups that each worker takes.

    Args:
        blueprints: The sweep's.
        blocks: The groups of each.
        left: The share of each block's work that is not done.
        workers: How many there are.
    """
    groups = [(index, group) for index, block in enumerate(blocks) for group in block]
    total = sum(left[index] * _seconds(blueprints, group, len(group.runs)) for index, group in groups)
    pieces = []
    for index, group in groups:
        count = _piece_count(blueprints, group, left[index] / max(total, 1e-9), workers)
        for first in range(count):
            runs = group.runs[first::count]
            pieces.append((left[index] * _seconds(blueprints, group, len(runs)), group, runs))

    # The longest piece that is left goes to the worker with the least to do.
    loads = [(0.0, worker) for worker in range(workers)]
    taken: dict[tuple[int, int], list[int]] = {}
    for seconds, group, runs in sorted(pieces, key=lambda piece: -piece[0]):
        load, worker = loads[0]
        heapq.heapreplace(loads, (load + seconds, worker))
        taken.setdefault((id(group), worker), []).extend(runs)

    dealt: list[dict[int, list[Group]]] = [{} for _ in blocks]
    for index, group in groups:
        for worker in range(workers):
            if runs := taken.get((id(group), worker), []):
                dealt[index].setdefault(worker, []).append(part_of(blueprints, group, sorted(runs)))
    return dealt


def _seconds(blueprints: Blueprints, group: Group, runs: int) -> float:
    """The time that one worker takes for so many of the group's `runs`."""
    shared = blueprints[group].template
    return group_seconds(blueprints.sweep, shared, runs, len(backend().devices()), backend())


def _piece_count(blueprints: Blueprints, group: Group, share_per_second: float, workers: int) -> int:
    """Where it costs little, each worker gets a slice, which balances them whatever its true cost.

    `share_per_second` turns the group's time into its share of all the work that is left.
    """
    runs = len(group.runs)
    size, larger = divmod(runs, workers)
    whole = _seconds(blueprints, group, runs)
    sliced = larger * _seconds(blueprints, group, size + 1)
    sliced += (workers - larger) * _seconds(blueprints, group, max(1, size))
    if sliced <= _NEARLY_FREE * whole:
        return min(workers, runs)
    wanted = math.ceil(_PIECES_EACH * workers * whole * share_per_second)
    return max(1, min(wanted, workers, runs))


def waves(blueprints: Blueprints, groups: Sequence[Group], memory: int, started: bool) -> list[list[Group]]:
    """Cut a worker's share into parts that train one after another.

    Args:
        blueprints: The sweep's.
        groups: The share.
        memory: The bytes in which each wave must fit.
        started: Whether the runs have a checkpoint. If so, they are parted only for lack of memory.
    """
    # Evenly, so that the last wave is not left with too few runs for the devices.
    compiling = max(1, _compiling(blueprints, groups))
    count = 1 if len(groups) <= _FEW_GROUPS else divide_up(compiling, _WAVE_GROUPS)
    most_compiling = divide_up(compiling, count)

    on_host = backend().host_memory_limit()

    def fits(wave: Sequence[Group]) -> bool:
        if not started and not _is_responsive(blueprints, wave, most_compiling):
            return False
        if _run_count(wave) > 1 and footprint.host_bytes(blueprints, wave) > on_host:
            return False
        return footprint.memory_bytes(blueprints, wave) <= memory

    return [list(groups)] if fits(groups) else _packed(blueprints, groups, fits, memory)


def smaller_waves(blueprints: Blueprints, groups: Sequence[Group], share: float) -> list[list[Group]]:
    """Cut a wave of several runs that has proved too large, whatever the estimate said.

    Args:
        blueprints: The sweep's.
        groups: The wave's.
        share: The most of its memory that a part may take, unless it is a single run. Less than 1.
    """
    memory = int(share * footprint.device_bytes(blueprints, groups))

    def fits(wave: Sequence[Group]) -> bool:
        return _run_count(wave) == 1 or footprint.device_bytes(blueprints, wave) <= memory

    return _packed(blueprints, groups, fits, memory)


def _run_count(wave: Sequence[Group]) -> int:
    return sum(len(group.runs) for group in wave)


def _packed(
    blueprints: Blueprints, groups: Sequence[Group], fits: Callable[[Sequence[Group]], bool], memory: int
) -> list[list[Group]]:
    found: list[list[Group]] = []
    wave: list[Group] = []
    for group in groups:
        if fits([*wave, group]):
            wave.append(group)
        elif fits([group]):
            found.append(wave)
            wave = [group]
        else:
            found += [[part] for part in _equal_parts(blueprints, group, fits, memory)]
    return [each for each in (*found, wave) if each]


def _compiling(blueprints: Blueprints, groups: Sequence[Group]) -> int:
    return sum(blueprints[group].template.env.compile_cost for group in groups)


def _is_responsive(blueprints: Blueprints, wave: Sequence[Group], most_compiling: int) -> bool:
    """Whether the wave soon starts, and then stops and saves within seconds."""
    devices, runs = len(backend().devices()), _run_count(wave)
    if runs <= devices:  # a smaller one would leave devices idle
        return True
    if _compiling(blueprints, wave) > most_compiling:
        return False
    limits = backend().wave_limits
    shortest_chunk = 0.0
    for group in wave:
        shared = blueprints[group].template
        steps = max(_FEWEST_STEPS, shared.experience.stride)
        shortest_chunk += steps * costs.step_seconds(shared, backend(), group.lanes) * tile_count(group)
    return (
        runs <= limits.runs * devices
        and footprint.state_bytes(blueprints, wave) <= limits.state_bytes * devices
        and shortest_chunk <= limits.chunk_seconds * devices
    )


def _equal_parts(
    blueprints: Blueprints, group: Group, fits: Callable[[Sequence[Group]], bool], memory: int
) -> list[Group]:
    """They are of one size where they can be, so that they share a compiled program."""
    runs, devices = group.runs, len(backend().devices())

    def first(count: int) -> list[Group]:
        return [part_of(blueprints, group, runs[:count])]

    most = bisect.bisect_left(range(1, len(runs)), True, key=lambda count: not fits(first(count)))
    if not most:
        raise InputError(_too_large(blueprints, first(1), memory))
    even = divide_up(len(runs), divide_up(len(runs), most))
    # As many runs for each device, where a wave has room for that.
    most_balanced = most - most % devices if most >= devices else most
    size = min(divide_up(even, devices) * devices, most_balanced)
    if not fits(first(size)):
        size = most
    parts = [part_of(blueprints, group, runs[start : start + size]) for start in range(0, len(runs), size)]
    return [part.model_copy(update={"lanes": min(parts[0].lanes, len(part.runs))}) for part in parts]


def _too_large(blueprints: Blueprints, alone: list[Group], memory: int) -> str:
    blueprint = blueprints[alone[0]]
    setup, needed = blueprint.template, footprint.memory_bytes(blueprints, alone)
    cause, size = footprint.largest_part(blueprint)
    advice = f"lower {cause}, or allow" if 10 * size > needed - memory else "allow"
    return (
        f"a single run of {setup.agent.title()} in {setup.env.title()} needs about {describe_bytes(needed)} "
        f"of memory, and there is {describe_bytes(memory)}; {advice} more with --memory"
    )
