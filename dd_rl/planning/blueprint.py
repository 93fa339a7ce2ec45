"""What tracing tells about one run of a group, worked out once for all the groups of that kind."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax._src.config import explicit_x64_dtypes

from dd_rl.backends.operations import Operations, operations_in
from dd_rl.errors import InputError
from dd_rl.identity.values import digest
from dd_rl.networks.padding import extent_of
from dd_rl.networks.shapes import Extent
from dd_rl.planning.memo import Memo
from dd_rl.planning.planner import template
from dd_rl.plugins import users_code
from dd_rl.store.manifest import Group
from dd_rl.sweep import Setup, Sweep
from dd_rl.sweep.computation import traced_step
from dd_rl.training.initial import initial_state
from dd_rl.training.lanes import Lanes
from dd_rl.training.log import Log, Schedule, empty_log, log_lengths
from dd_rl.training.loop import advance
from dd_rl.training.run import Run
from dd_rl.training.state import Budget, Inputs, State

_SHORTEST = Schedule(1, 1, True, 1)


def size_in_bytes(tree: Any) -> int:
    """Of all the arrays, or shapes of arrays, in `tree`."""
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


@contextmanager
def numerics(sweep: Sweep) -> Iterator[None]:
    """Trace in float32, and with the precision that `sweep` asks of matrix products."""
    # `vmap` and lowering go over an environment's operations again, and would cut them to 32 bits.
    has_64_bits = any(setup.env.has_64_bits() for setup in sweep.setups)
    wide = explicit_x64_dtypes("allow") if has_64_bits else nullcontext()
    with jax.default_matmul_precision(sweep.precision), jax.enable_x64(False), wide:
        yield


class _Traced(NamedTuple):
    state: State
    statistic_names: list[str]
    log: Log
    operations: Operations | None


class Blueprint:
    """The shapes and the first state of one run of a group. It is traced when first asked for them.

    Args:
        sweep: The one that the group belongs to.
        template: The setup that is compiled for all of its runs.
        padded: Whether any run's own network is smaller than the template's.
        name: Stands for it in the memo.
        memo: May hold what an earlier process traced.
    """

    def __init__(self, sweep: Sweep, template: Setup, padded: bool, name: str, memo: Memo) -> None:
        self._sweep, self.template, self.padded, self.name, self._memo = sweep, template, padded, name, memo
        # Jitted so that the shapes and the program come from one trace.
        self.start = jax.jit(
            lambda inputs: initial_state(Run.of(template, inputs), sweep.episodes is not None)
        )

    def inputs(self, setups: Sequence[Setup]) -> tuple[dict[str, Any], Extent | None]:
        """The numbers and extents of `setups`, along a first axis."""
        if any(type(setup.agent) is not type(self.template.agent) for setup in setups):
            setups = [setup.generalized for setup in setups]
        with np.errstate(over="ignore"):  # a number too large for float32 makes its run diverge
            numbers = jax.tree.map(
                lambda *values: np.array(values, np.float32), *(setup.numbers() for setup in setups)
            )
        if not self.padded:
            return numbers, None
        return numbers, Extent.stacked([extent_of(setup.network, self.template.network) for setup in setups])

    @property
    def state_shapes(self) -> State:
        """Those of one run's state."""
        return self._traced.state

    @property
    def statistic_names(self) -> list[str]:
        """Those of the numbers that are averaged over each episode."""
        return self._traced.statistic_names

    @property
    def loop_operations(self) -> Operations | None:
        """What the training loop holds, or None if all of its code is ours."""
        return self._traced.operations

    @cached_property
    def step_operations(self) -> Operations:
        """What a reset and a step of the environment hold."""
        return operations_in(traced_step(self.template.env).jaxpr)

    def log_shapes(self, schedule: Schedule) -> Log:
        """Those of one run's log, in the longest chunk that `schedule` allows."""

        def lengthened(tree: Any, length: int) -> Any:
            return jax.tree.map(lambda leaf: leaf.update(shape=(length, *leaf.shape[1:])), tree)

        iterations, rows = log_lengths(self.template.experience.stride, schedule)
        episodes = lengthened(self._traced.log.episodes, iterations)
        records = lengthened(self._traced.log.records, rows)
        return Log(episodes if schedule.logs_episodes else None, records)

    @cached_property
    def _traced(self) -> _Traced:
        if (traced := self._memo.get(self.name)) is None:
            self._memo.put(self.name, traced := self._trace())
        return traced

    def _trace(self) -> _Traced:
        """Tracing is where faults in the user's code or parameters come to light."""
        template, names = self.template, []

        def begin(inputs: Inputs) -> tuple[State, Log]:
            run, state = Run.of(template, inputs), self.start(inputs)
            names.extend(run.statistic_names(state.learner, state.actor.observation))
            return state, empty_log(run, state, _SHORTEST)

        def loop(inputs: Inputs, state: State, log: Log) -> None:
            one = jnp.int32(1)
            advance(Run.of(template, inputs), Lanes(1), _SHORTEST, Budget(one, one), one, state, log)

        own = jax.tree.map(lambda leaf: leaf[0], self.inputs([template]))
        number = np.uint32(0) if template.env.on_host else None
        inputs = Inputs(np.uint32(0), *own, np.True_, number)  # type: ignore[call-arg, arg-type]
        operations = None
        doing = f"running {template.agent.kind()} in {template.env.kind()}"
        if template.agent.needs_bounds and not template.env.spaces().bounded:
            raise InputError(
                f"{template.agent.kind()} squashes its actions into bounds, and those of "
                f"{template.env.kind()} lack one; give its action_space finite bounds, or use ppo"
            )
        with numerics(self._sweep), users_code(doing):
            template.env.check(needs_ends=self._sweep.episodes is not None)
            state, log = jax.eval_shape(begin, inputs)
            # Tracing the loop takes a while, and we know what our own code holds.
            if self._sweep.sources or template.network.modules() or not template.optimizer.is_basic:
                operations = operations_in(jax.make_jaxpr(loop)(inputs, state, log).jaxpr)
        for name in (log.records.measurement.values.keys() - {"mean_reward"}) & self._sweep.axes.keys():
            raise InputError(
                f"{name!r} names both a measurement and an axis of the grid; rename the measurement"
            )
        return _Traced(state, names, log, operations)


class Blueprints:
    """The blueprints of `sweep`: `blueprints[group]`. Groups that differ only in their numbers share one."""

    def __init__(self, sweep: Sweep) -> None:
        self.sweep, self.memo = sweep, Memo(sweep)
        self._known: dict[Any, Blueprint] = {}
        self._by_cells: dict[Any, Blueprint] = {}

    def __getitem__(self, group: Group) -> Blueprint:
        cells = np.unique(np.array(group.runs) // len(self.sweep.seeds))
        key = cells.tobytes(), tuple((group.padded_to or {}).items())
        if key not in self._by_cells:
            self._by_cells[key] = self._find(
                group, [self.sweep.setups[cell] for cell in cells], digest(repr(key))
            )
        return self._by_cells[key]

    def _find(self, group: Group, setups: Sequence[Setup], name: str) -> Blueprint:
        shared = template(setups)
        if group.padded_to:
            shared = replace(shared, network=shared.network.with_sizes(group.padded_to))
        padded = any(setup.network != shared.network for setup in setups)
        key = shared.structure(), shared.network, padded
        if key not in self._known:
            self._known[key] = Blueprint(self.sweep, shared, padded, name, self.memo)
        return self._known[key]
