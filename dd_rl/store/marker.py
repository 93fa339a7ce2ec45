"""A block's progress marker: the one file that says how much of the block is committed."""

import io
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from pydantic import BaseModel, Field

from dd_rl.errors import InputError
from dd_rl.store import files

FILE = "progress.npz"
LIVE_FILE = "live.npz"  # the same, ahead of the last commit: only for showing progress
_COUNTS, _FLAGS = ("steps", "episodes", "measurements"), ("finished", "diverged")


class Notes(BaseModel):
    checkpoint: int = 0  # its number; 0 before the first
    series: dict[str, str] = Field(default_factory=dict)  # each stored variable's dimension
    saved_at: float = 0.0
    compile_seconds: float = 0.0
    run_seconds: float = 0.0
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
    finals: dict[str, np.ndarray] = field(default_factory=dict)
    notes: Notes = field(default_factory=Notes)

    def final(self, name: str) -> np.ndarray:
        """The last measured values of `name`."""
        return self.finals.setdefault(f"final_{name}", np.full(len(self.steps), np.nan))

    def committed(self, dimension: str) -> np.ndarray:
        """How many values along `dimension` each row has."""
        return self.episodes if dimension == "episode" else self.measurements

    @staticmethod
    def read(folder: Path, rows: int, file: str = FILE) -> "Marker":
        try:
            with np.load(folder / file, allow_pickle=False) as stored:
                arrays = dict(stored)
            own = {name: arrays.pop(name) for name in (*_COUNTS, *_FLAGS)}
            return Marker(
                **own, notes=Notes.model_validate_json(arrays.pop("notes").tobytes()), finals=arrays
            )
        except FileNotFoundError:
            if file != FILE:
                return Marker.read(folder, rows)
            counts = {name: np.zeros(rows, np.int64) for name in _COUNTS}
            return Marker(**counts, **{name: np.zeros(rows, bool) for name in _FLAGS})  # type: ignore[arg-type]
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile):
            raise InputError(f"{folder / file} is damaged") from None

    def write(self, folder: Path, file: str = FILE) -> None:
        content = io.BytesIO()
        own = {name: getattr(self, name) for name in (*_COUNTS, *_FLAGS)}
        np.savez(
            content,
            allow_pickle=False,
            **own,
            **self.finals,
            notes=np.frombuffer(self.notes.model_dump_json().encode(), np.uint8),
        )
        files.replace(folder / file, content.getvalue(), durably=file == FILE)
