"""How much memory and disk a block of runs needs, from shapes alone."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from dd_rl.backends import Accelerator, backend
from dd_rl.planning import costs
from dd_rl.planning.blueprint import Blueprint, Blueprints, size_in_bytes
from dd_rl.planning.layout import device_count, schedule_for, slot_count
from dd_rl.planning.planner import plan_groups, typical_steps
from dd_rl.settings import divide_up
from dd_rl.store.block import PENDING_BYTES
from dd_rl.store.manifest import Group
from dd_rl.sweep import Sweep

# On the CPU, as `benchmarks/scaling.py` finds them.
_PROCESS_BYTES = 390 << 20  # JAX and its compiler
_GROUP_BYTES = 60 << 20  # compiling one
_SAVING_COPIES = 1.3  # of the state, beside the devices' own. Resuming needs most of that, and saving less.
_WRITING_COPIES = 3  # of the metrics that wait for a commit
_DRAWING_COPIES = 5  # of one variable
_JOB_BYTES = 4 << 30  # an allowance for all but the arrays, with room for a GPU's libraries
_GPU_BYTES = 54 << 30  # a wave's most on one of 80 GB. On a larger one, the host's memory limits waves.


def state_bytes(blueprints: Blueprints, groups: Sequence[Group]) -> int:
    """The size of all the runs' states.

    Args:
        blueprints: The sweep's.
        groups: A wave's.
    """
    return sum(size_in_bytes(blueprints[group].state_shapes) * len(group.runs) for group in groups)


def device_bytes(blueprints: Blueprints, groups: Sequence[Group]) -> int:
    """The states, two chunks' logs, and a tile's working copies on each device.

    Args:
        blueprints: The sweep's.
        groups: A wave's.
    """
    devices, schedule = device_count(groups), schedule_for(blueprints.sweep, groups)
    total = tile = 0
    for group in groups:
        blueprint = blueprints[group]
        state, log = size_in_bytes(blueprint.state_shapes), size_in_bytes(blueprint.log_shapes(schedule))
        total += slot_count(group, devices) * (state + 2 * log)
        in_place = 1 < group.lanes == slot_count(group, devices) // devices  # one tile holds them all
        tile = max(tile, group.lanes * ((0 if in_place else state) + costs.working_bytes(blueprint.template)))
    return total + devices * tile


def compiled_bytes(chunk: Any) -> int:
    """What XLA says that the compiled `chunk` takes on each device, beside the last one's report."""
    memory = chunk.memory_analysis()
    report = memory.output_size_in_bytes - memory.alias_size_in_bytes
    return memory.argument_size_in_bytes + memory.temp_size_in_bytes + 2 * report


def host_bytes(blueprints: Blueprints, groups: Sequence[Group]) -> int:
    """The peak of the process beside the devices' arrays, with a cold compile cache.

    Args:
        blueprints: The sweep's.
        groups: A wave's.
    """
    compiling = sum(_GROUP_BYTES * blueprints[group].template.env.compile_cost for group in groups)
    metrics = sum(len(group.runs) * _metric_bytes(blueprints.sweep, blueprints[group]) for group in groups)
    saving = _SAVING_COPIES * state_bytes(blueprints, groups) + _WRITING_COPIES * min(PENDING_BYTES, metrics)
    return int(_PROCESS_BYTES + compiling + saving)


def memory_bytes(blueprints: Blueprints, groups: Sequence[Group]) -> int:
    """The peak on the devices. On the CPU that is the whole process's.

    Args:
        blueprints: The sweep's.
        groups: A wave's.
    """
    return backend().peak_memory(device_bytes(blueprints, groups), host_bytes(blueprints, groups))


def job_bytes(sweep: Sweep, workers: int, cpus: int, gpus: int) -> int:
    """The host's memory that a cluster's job should have, in whole GiB.

    With GPUs that is enough to save and resume a wave that fills them. Without, waves shrink to fit the job,
    so it is enough for a run on each core.

    Args:
        sweep: What the jobs train.
        workers: How many share it.
        cpus: The cores of each.
        gpus: The GPUs of each.
    """
    blueprints = Blueprints(sweep)
    groups = plan_groups(sweep, "padded", 1, Accelerator())  # the fewest to trace, and the largest
    largest = max(size_in_bytes(blueprints[group].state_shapes) for group in groups)
    if gpus:
        share = max(largest, state_bytes(blueprints, groups) / workers)
        arrays = _SAVING_COPIES * min(share, gpus * _GPU_BYTES)
    else:
        working = max(costs.working_bytes(blueprints[group].template) for group in groups)
        arrays = min(cpus, divide_up(sweep.runs, workers)) * ((2 + _SAVING_COPIES) * largest + working)
    return math.ceil((_JOB_BYTES + arrays) / 0.9 / 2**30) << 30  # a worker uses nine tenths


def largest_part(blueprint: Blueprint) -> tuple[str, int]:
    """The setting that takes the most memory in a run like `blueprint`, and its bytes."""
    setup, state = blueprint.template, blueprint.state_shapes
    parts = {
        "data.transitions" if setup.data else "agent.buffer_size": size_in_bytes(state.actor.memory),
        "network.hidden": size_in_bytes((state.learner, state.copied_target)),
        "the lags of churn": size_in_bytes(state.history),
        "the rows in a batch or rollout": costs.working_bytes(setup) - 16 * setup.parameters(),
    }
    return max(parts.items(), key=lambda part: part[1])


def figure_bytes(sweep: Sweep) -> int:
    """The peak of a process that goes on to draw the figures of `sweep`."""
    points = sweep.episodes or (sweep.last_step or 0) // sweep.probe_every
    on_host = _PROCESS_BYTES + _GROUP_BYTES + _DRAWING_COPIES * 4 * sweep.runs * points
    return backend().peak_memory(on_devices=0, on_host=on_host)


def _metric_bytes(sweep: Sweep, blueprint: Blueprint) -> int:
    """One run's, before compression."""
    log = blueprint.log_shapes(schedule_for(sweep, []))
    per_step = sum(leaf.size // len(leaf) for leaf in jax.tree.leaves(log.records.measurement.values))
    measurements = typical_steps(sweep, blueprint.template) // sweep.probe_every + 1
    return 4 * (per_step * measurements + (2 + len(blueprint.statistic_names)) * (sweep.episodes or 0))


def disk_bytes(blueprints: Blueprints, blocks: Sequence[Sequence[Group]]) -> int:
    """The metrics, each block's two checkpoints, and a third while one block saves.

    Args:
        blueprints: The sweep's.
        blocks: The groups of each.
    """
    metrics, checkpoints = 0, []
    for groups in blocks:
        checkpoints.append(sum(len(group.runs) * _saved_bytes(blueprints[group]) for group in groups))
        metrics += sum(
            len(group.runs) * _metric_bytes(blueprints.sweep, blueprints[group]) for group in groups
        )
    return metrics + 2 * sum(checkpoints) + max(checkpoints)


def _saved_bytes(blueprint: Blueprint) -> int:
    """Floats hardly compress, and a buffer of small integers does to a tenth or so."""
    state = blueprint.state_shapes
    observations = state.actor.observation  # one for each copy of the environment
    if observations.ndim == 1 and np.issubdtype(observations.dtype, np.integer):
        return size_in_bytes(state) - size_in_bytes(state.actor.memory.get("buffer")) * 9 // 10
    return size_in_bytes(state)
