"""Rough costs, from which the planner chooses shapes and the driver estimates the time left."""

from dd_rl.backends import Backend
from dd_rl.envs import DMControl, ProceduralLake
from dd_rl.sweep import Setup
from dd_rl.training.run import is_tabulated

_WIDEST_OWN, _WORTH_THREADS = 768, 10_000_000


def _rows(setup: Setup) -> int:
    return setup.env.spaces().observation.size if is_tabulated(setup) else setup.update_rows


def suits_library(setup: Setup, cores: int) -> bool:
    """Whether a library multiplies faster than XLA's own code: it blocks for the cache, and uses threads."""
    cost = setup.size.cost
    wide = cost.widest > _WIDEST_OWN and _rows(setup) > 1
    # Convolutions and physics are also slower in a single kernel.
    return (
        cost.convolves
        or isinstance(setup.env, DMControl)
        or wide
        or (cores > 1 and _rows(setup) * cost.multiply_adds > _WORTH_THREADS)
    )


def complexity(setup: Setup) -> int:
    """The work of compiling a group, in ordinary groups. A procedural lake's solvers outweigh the rest."""
    return 3 if isinstance(setup.env, ProceduralLake) else 1


def compile_seconds(setup: Setup, backend: Backend) -> float:
    return backend.costs.compile * complexity(setup)


def step_seconds(setup: Setup, backend: Backend, lanes: int = 1) -> float:
    """The time for a tile of `lanes` runs to take one environment step each."""
    experience, parameters = setup.experience, setup.parameters()
    multiply_adds = setup.size.cost.multiply_adds

    def forward(rows: int) -> float:
        return parameters * backend.costs.read + rows * multiply_adds * backend.costs.multiply_add

    acting = 0 if is_tabulated(setup) else experience.rollout_steps * forward(experience.num_envs)
    update = parameters * backend.costs.update + (3 if is_tabulated(setup) else 4) * forward(_rows(setup))
    launches = backend.costs.launch * (experience.rollout_steps + 2 * experience.updates)
    return (launches + lanes * (acting + experience.updates * update)) / experience.stride


def working_bytes(setup: Setup) -> int:
    """What one update touches: parameters, moments and gradients, and a batch's activations."""
    return 16 * setup.parameters() + 8 * _rows(setup) * setup.size.cost.units
