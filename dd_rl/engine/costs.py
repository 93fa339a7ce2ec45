"""Rough costs, from which the planner chooses shapes and the driver estimates the time left."""

from dataclasses import dataclass

from dd_rl.engine.run import is_tabulated
from dd_rl.sweep import Setup


@dataclass(frozen=True)
class Hardware:
    """Seconds on one device."""

    compile: float  # a group
    launch: float  # the fixed part of a step or an update, which a whole tile shares
    read: float  # reading a parameter, once for a forward pass
    update: float  # the optimiser's pass over a parameter
    multiply_add: float


CPU = Hardware(compile=1.5, launch=5e-7, read=7e-11, update=4e-10, multiply_add=3e-11)
# From data sheets, not from measurement: some tens of kernels a step, 1 TB/s, and 10 TFLOP/s.
ACCELERATOR = Hardware(compile=4.0, launch=6e-5, read=4e-12, update=3e-11, multiply_add=2e-13)


def step_seconds(setup: Setup, hardware: Hardware, lanes: int = 1) -> float:
    """The time for a tile of `lanes` runs to take one environment step each."""
    experience, parameters = setup.agent.experience(), setup.parameters()
    if is_tabulated(setup):
        passes, rows = 3, 3 * setup.env.spaces().observation.size
    else:
        passes, rows = experience.rollout_steps + 3, experience.stride + 4 * experience.batch_rows
    work = parameters * (hardware.update + passes * hardware.read + rows * hardware.multiply_add)
    return (hardware.launch * (experience.rollout_steps + 2) + lanes * work) / experience.stride


def working_bytes(setup: Setup) -> int:
    """What one update touches: parameters, moments and gradients, and a batch's activations."""
    observation = setup.env.spaces().observation.size
    rows = observation if is_tabulated(setup) else setup.agent.experience().batch_rows
    return 16 * setup.parameters() + 8 * rows * (observation + sum(setup.network.hidden))
