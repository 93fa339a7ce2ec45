"""A block's progress marker: the one file that says how much of the block is committed."""

import io
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, Field

from dd_rl.errors import InputError
from dd_rl.settings import divide_up
from dd_rl.store import files

FILE = "progress.npz"
LIVE_FILE = "live.npz"  # the same, ahead of the last commit: only for showing progress
_COUNTS, _FLAGS = ("steps", "episodes", "measurements"), ("finished", "diverged")
_Name = Annotated[str, Field(pattern=r"^[^/\\.:]+$")]  # it becomes a folder's


class Notes(BaseModel):
    checkpoint: int = 0  # its number; 0 before the first
    checksums: dict[str, int] = Field(default_factory=dict)  # of the checkpoint's files
    series: dict[_Name, str] = Field(default_factory=dict)  # each stored variable's dimension
    chunks: dict[str, dict[int, int]] = Field(default_factory=dict)  # how many each band of its rows has
    lengths: dict[str, int] = Field(default_factory=dict)  # of its array
    device: str | None = None
    saved_at: float = 0.0
    compile_seconds: float = 0.0
    run_seconds: float = 0.0
    saving_seconds: float = 0.0  # which is part of that
    # These are about all of the worker's blocks.
    worker: int = 0
    estimated_at: float = 0.0
    steps_per_second: float | None = None
    seconds_left: float | None = None


@dataclass
class Marker:
    """Each array has an entry for each of the block's rows."""

    steps: np.ndarray
    episodes: np.ndarray
    measurements: np.ndarray
    finished: np.ndarray
    diverged: np.ndarray
    values: dict[str, np.ndarray] = field(default_factory=dict)
    notes: Notes = field(default_factory=Notes)

    @staticmethod
    def empty(rows: int) -> "Marker":
        return Marker(*(np.zeros(rows, np.int64) for _ in _COUNTS), *(np.zeros(rows, bool) for _ in _FLAGS))  # type: ignore[arg-type]

    def final(self, name: str) -> np.ndarray:
        """The last measured values of `name` that were numbers."""
        return self._values(f"final_{name}", np.nan)

    def latest(self, name: str) -> np.ndarray:
        """Each row's last committed value, which a raised budget may replace in the series; or infinity."""
        return self._values(f"latest_{name}", np.inf)

    def _values(self, key: str, unknown: float) -> np.ndarray:
        if key not in self.values:
            self.values[key] = np.full(len(self.steps), unknown)
        return self.values[key]

    def committed(self, dimension: str) -> np.ndarray:
        """How many values along `dimension` each row has."""
        return self.episodes if dimension == "episode" else self.measurements

    def reopen(self, episodes: int | None, last_step: int | None, probe_every: int) -> np.ndarray:
        """Take back the ending of the rows that finished under a smaller budget. Returns which they are."""
        if last_step:
            spent = (self.steps >= last_step) & (self.measurements >= divide_up(last_step, probe_every))
        else:
            spent = self.episodes >= episodes
        rows = self.finished & ~self.diverged & ~spent
        self.finished[rows] = False
        self.measurements[rows] = np.minimum(self.measurements, self.steps // probe_every)[rows]
        self.final("exact_return")[rows] = np.nan
        return rows

    def of_rows(self, rows: np.ndarray) -> "Marker":
        """These rows, with their share of the time spent, and as yet no files."""
        share = float(self.steps[rows].sum() / max(1, self.steps.sum()))
        notes = Notes(
            device=self.notes.device,
            compile_seconds=share * self.notes.compile_seconds,
            run_seconds=share * self.notes.run_seconds,
        )
        own = {name: array[rows] for name, array in self._own().items()}
        return Marker(**own, values={name: array[rows] for name, array in self.values.items()}, notes=notes)

    def _own(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in (*_COUNTS, *_FLAGS)}

    @staticmethod
    def read(path: Path) -> "Marker | None":
        try:
            with np.load(io.BytesIO(path.read_bytes()), allow_pickle=False) as stored:
                arrays = dict(stored)
            own = {name: arrays.pop(name) for name in (*_COUNTS, *_FLAGS)}
            return Marker(
                **own, notes=Notes.model_validate_json(arrays.pop("notes").tobytes()), values=arrays
            )
        except FileNotFoundError:
            return None
        except (ValueError, KeyError, EOFError, NotImplementedError, RuntimeError, zipfile.BadZipFile):
            raise InputError(f"{path} is damaged; running the sweep again repairs it") from None

    def write(self, path: Path) -> None:
        content = io.BytesIO()
        notes = np.frombuffer(self.notes.model_dump_json().encode(), np.uint8)
        np.savez(content, allow_pickle=False, **self._own(), **self.values, notes=notes)
        files.replace(path, content.getvalue(), durably=path.name != LIVE_FILE)
