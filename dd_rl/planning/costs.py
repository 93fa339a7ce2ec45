"""Rough costs, from which the planner chooses shapes and the driver estimates the time left."""

from dd_rl.backends import Backend
from dd_rl.sweep import Setup
from dd_rl.training.run import is_tabulated

# A group that compiles apart is cached by itself, and serves again when the sweep is resumed, grown or rerun.
_SHARE_OF_COMPILING = 0.4


def rows_in_update(setup: Setup) -> int:
    """How many rows an update of `setup` passes through its networks: a batch's, or one for each state."""
    return setup.env.spaces().observation.size if is_tabulated(setup) else setup.update_rows


def compile_seconds(setup: Setup, backend: Backend, devices: int) -> float:
    """What a group adds to the wait for compiling.

    Args:
        setup: What its runs share.
        backend: The kind of device.
        devices: How many there are. Groups that compile apart do so on as many cores.
    """
    costs, seconds = backend.costs, backend.costs.compile
    if backend.compiles_apart:
        seconds = _SHARE_OF_COMPILING * max(costs.trace, costs.compile / devices)
    return seconds * setup.env.compile_cost


def step_seconds(setup: Setup, backend: Backend, lanes: int = 1) -> float:
    """The time for a tile of runs to take one environment step each.

    Args:
        setup: What the runs share.
        backend: The kind of device.
        lanes: How many runs the tile has.
    """
    costs, experience, parameters = backend.costs, setup.experience, setup.parameters()

    def forward(rows: int) -> float:
        return parameters * costs.read + rows * setup.size.cost.multiply_adds * costs.multiply_add

    if is_tabulated(setup):  # acting and the targets only look rows up
        acting, passes = 0.0, 3
    else:
        acting, passes = experience.rollout_steps * forward(experience.num_envs), 4
    update = parameters * costs.update + passes * forward(rows_in_update(setup))
    launches = costs.launch * (experience.rollout_steps + 2 * experience.updates)
    return (launches + lanes * (acting + experience.updates * update)) / experience.stride


def working_bytes(setup: Setup) -> int:
    """What one update of `setup` touches: parameters, moments and gradients, and a batch's activations."""
    return 16 * setup.parameters() + 8 * rows_in_update(setup) * setup.size.cost.units
