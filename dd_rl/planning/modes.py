"""Which groups call a library for their matrix products, and which compile each loop to one kernel."""

from collections.abc import Sequence
from typing import Any

from dd_rl.backends import backend
from dd_rl.planning import costs
from dd_rl.planning.blueprint import Blueprint, Blueprints
from dd_rl.planning.layout import device_count
from dd_rl.store.manifest import Group
from dd_rl.sweep import Setup
from dd_rl.training.run import is_tabulated

_WIDEST_LAYER = 768  # that XLA's own code multiplies as fast as the library
_WORTH_THREADS = 10_000_000  # multiply-adds in an update's forward pass
_LARGE_CONVOLUTIONS = 30_000_000  # likewise. Their patches then outgrow the cache.
_FEW_PARAMETERS = 2048
# Within one kernel a plain product can be 30 times slower. Below this size, the kernel saves more than that.
_LARGE_PRODUCT = 1 << 14  # multiply-adds
_HUGE_STEP = 5000  # operations in an environment's reset and step. Freeway, gymnax's largest, has 4,300.


def compiler_options(
    blueprints: Blueprints, wave: Sequence[Group], groups: Sequence[Group] | None = None
) -> dict[str, Any]:
    """XLA's options for one executable.

    Args:
        blueprints: The sweep's.
        wave: The groups that train together.
        groups: Those in the executable, if it has not all of them.
    """
    devices = device_count(wave)
    cores_each = len(backend().devices()) // devices
    uses_library = any(
        _shapes_need_library(blueprints[group].template, cores_each) or _code_needs_library(blueprints[group])
        for group in groups or wave
    )
    short_loops = all(
        group.lanes == 1 and _has_short_loops(blueprints[group].template) for group in groups or wave
    )
    return backend().compiler_options(devices, uses_library, short_loops)


def _has_short_loops(setup: Setup) -> bool:
    """Whether loops over a few channels, states or actions take much of a run's time."""
    return setup.size.cost.convolves or is_tabulated(setup) or setup.parameters() < _FEW_PARAMETERS


def _shapes_need_library(setup: Setup, cores: int) -> bool:
    """A library blocks large products for the cache, and spreads them over a device's `cores`."""
    cost, rows = setup.size.cost, costs.rows_in_update(setup)
    if setup.env.suits_library or (cost.convolves and rows * cost.multiply_adds > _LARGE_CONVOLUTIONS):
        return True
    if cost.widest > _WIDEST_LAYER and rows > 1:
        return True
    return cores > 1 and rows * cost.multiply_adds > _WORTH_THREADS


def _code_needs_library(blueprint: Blueprint) -> bool:
    """Whether code that is not ours has large products of its own, or is too much for one kernel."""
    loop = blueprint.loop_operations
    if loop is None:
        return False
    if loop.largest_product >= _LARGE_PRODUCT:
        return True
    # The loop holds the step, so most environments need no trace of their own.
    return loop.total >= _HUGE_STEP and blueprint.step_operations.total >= _HUGE_STEP
