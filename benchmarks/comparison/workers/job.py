"""What a peer's process is given, and what it prints as its last line."""

import json
import math
import sys
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

FIRST_STEP = "training"
LATE_SHARE = 0.1  # of the budget, over which the final return is the mean


@dataclass(frozen=True)
class Cell:
    """Runs that differ only in seed and learning rate. The tables are dd-rl's, defaults included."""

    agent: dict[str, Any]
    env: dict[str, Any]
    network: dict[str, Any]
    optimizer: dict[str, Any]
    learning_rates: list[float]
    steps: int
    episodes: int | None
    updates: int | None  # that dd-rl makes in a run, unless the budget is episodes

    def check_updates(self, made: int) -> None:
        if self.updates not in (None, made):
            raise SystemExit(f"the peer made {made:,} updates in a run, and dd-rl makes {self.updates:,}")


@dataclass(frozen=True)
class Job:
    cells: list[Cell]
    seeds: list[int]

    @staticmethod
    def given() -> "Job":
        job = json.loads(Path(sys.argv[1]).read_text())
        return Job([Cell(**cell) for cell in job["cells"]], job["seeds"])


@dataclass
class Outcome:
    compile_seconds: float = 0.0
    train_seconds: list[float] = field(default_factory=lambda: [0.0])  # then for each repeat of the whole job
    returns: list[float] = field(default_factory=list)  # each run's final one

    def send(self) -> None:
        print(json.dumps(asdict(self)))


def mean_of_known(values: Iterable[float]) -> float | None:
    """A run in whose last part no episode ended has no final return."""
    known = [float(value) for value in values if not math.isnan(value)]
    return sum(known) / len(known) if known else None
