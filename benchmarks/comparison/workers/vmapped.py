"""How the JAX peers are run: one `jit` of a `vmap` over runs for each cell, one after another."""

import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import gymnax
import jax
import numpy as np

from comparison.workers.job import FIRST_STEP, Cell, Job, Outcome

Train = Callable[[jax.Array, Any], Any]  # one run, from its key and learning rate

_REPEAT_BELOW = 6.0  # seconds of training, under which a second time is a cheap look at the spread


def gymnax_env(cell: Cell) -> tuple[Any, Any]:
    if cell.env["name"] == "FrozenLake":
        return gymnax.make("FrozenLake-misc", map_name=cell.env["map"], is_slippery=cell.env["slippery"])
    return gymnax.make(cell.env["name"])


def _seconds(call: Callable[[], Any]) -> tuple[float, Any]:
    started = time.perf_counter()
    result = jax.block_until_ready(call())
    return time.perf_counter() - started, result


def _compiled(train: Train, cell: Cell, seeds: list[int]) -> Callable[[], Any]:
    rates = cell.learning_rates
    keys = jax.vmap(jax.random.key)(np.tile(seeds, len(rates)))
    if len(rates) == 1:
        function, arguments = (lambda key: train(key, rates[0])), [keys]
    else:
        function, arguments = train, [keys, np.repeat(np.float32(rates), len(seeds))]
    return partial(jax.jit(jax.vmap(function)).lower(*arguments).compile(), *arguments)


def serve(build: Callable[[Cell], Train], final_returns: Callable[[Cell, Any], Iterable[float]]) -> None:
    job, outcome, programs = Job.given(), Outcome(), []
    for cell in job.cells:
        seconds, program = _seconds(partial(_compiled, build(cell), cell, job.seeds))
        outcome.compile_seconds += seconds
        print(FIRST_STEP, flush=True)
        seconds, result = _seconds(program)
        outcome.train_seconds[0] += seconds
        outcome.returns += map(float, final_returns(cell, result))
        programs.append(program)
    if outcome.train_seconds[0] < _REPEAT_BELOW:
        outcome.train_seconds.append(sum(_seconds(program)[0] for program in programs))
    outcome.send()
