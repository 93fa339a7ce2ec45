"""A row's sweep, as plain data for the peers and for the count of its work."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import dd_rl
from comparison import work
from comparison.record import Need
from comparison.workers.job import Cell
from dd_rl.sweep import Setup
from dd_rl.sweep.file import parse_override


def cell_of(setup: Setup, steps: int, episodes: int | None = None) -> Cell:
    return Cell(
        agent=setup.agent.resolved(),
        env=setup.env.resolved(),
        network=setup.network.resolved(),
        optimizer=setup.optimizer.resolved(),
        learning_rates=[setup.agent.learning_rate],
        steps=steps,
        episodes=episodes,
        updates=work.updates(setup, steps) if steps else None,
    )


@dataclass(frozen=True)
class _Costs:
    step: work.Work
    update: work.Work
    updates_per_step: float
    warmup_steps: int
    working_bytes: int


@dataclass(frozen=True)
class Task:
    file: Path
    overrides: Sequence[str]
    size: str
    seeds: int
    cells: list[Cell]  # one for each setup
    costs: list[_Costs]

    @staticmethod
    def read(file: Path, overrides: Sequence[str]) -> "Task":
        sweep = dd_rl.Sweep.from_file(file, dict(map(parse_override, overrides)))
        setups, seeds = sweep.setups, len(sweep.seeds)
        budget = f"{sweep.episodes:,} episodes" if sweep.episodes else f"{sweep.steps:,}"
        size = f"{len(setups)} × " * (len(setups) > 1) + f"{seeds:,} × {budget}"
        costs = [
            _Costs(
                *work.step_and_update(setup),
                setup.experience.updates / setup.experience.stride,
                getattr(setup.experience, "warmup_steps", 0),
                work.working_bytes(setup),
            )
            for setup in setups
        ]
        cells = [cell_of(setup, sweep.steps or 0, sweep.episodes) for setup in setups]
        return Task(file, overrides, size, seeds, cells, costs)

    def needs(self, steps: np.ndarray) -> Iterator[Need]:
        """`steps` is `[setup, seed]`: how far each run went."""
        for costs, own in zip(self.costs, steps, strict=True):
            updates = costs.updates_per_step * int(np.maximum(own - costs.warmup_steps, 0).sum())
            part = 1 / int(steps.sum()) * (int(own.sum()) * costs.step + updates * costs.update)
            yield Need(flops=part.flops, bytes=part.bytes, working_bytes=costs.working_bytes)

    def programs(self, steps: np.ndarray) -> list[Cell]:
        """What a peer compiles: learning rates share a program, which runs as long as its longest run."""
        merged: dict[str, Cell] = {}
        for cell, own in zip(self.cells, steps, strict=True):
            key = repr((cell.agent | {"learning_rate": None}, cell.env, cell.network, cell.optimizer))
            earlier = merged.get(key, replace(cell, learning_rates=[]))
            merged[key] = replace(
                earlier,
                learning_rates=earlier.learning_rates + cell.learning_rates,
                steps=max(earlier.steps, int(own.max())) if cell.episodes else cell.steps,
            )
        return list(merged.values())
