"""The manifest: what a folder's sweep is, and which block holds each of its runs."""

import json
import math
import secrets
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, model_validator

from dd_rl.errors import InputError
from dd_rl.networks.shapes import Part
from dd_rl.spaces import Spaces
from dd_rl.store import files

FORMAT_VERSION = 3
FILE = "manifest.json"
# Dimensions and variables of ours, whose names nothing else in the results may take.
RESERVED_NAMES = frozenset(
    [
        "agent",
        "env",
        "variant",
        "seed",
        "step",
        "episode",
        "return",
        "length",
        "total_steps",
        "parameters",
        "finished",
        "diverged",
        "mean_value",
        "exact_return",
        "eval_return",
        "true_value",
    ]
)


LAG_MARK = "@"


def lagged_name(name: str, lag: int) -> str:
    """A variable along `lag` is stored as one series for each lag."""
    return f"{name}{LAG_MARK}{lag}"


class Group(BaseModel):
    """Runs that share a compiled loop. A run's number is its row-major place in the axes."""

    runs: list[int]
    lanes: int
    # `hidden` and `channels`, where a larger group gave these runs their shape. Otherwise it just holds them.
    padded_to: dict[str, tuple[int, ...]] | None = None


class Block(BaseModel):
    """Runs that train and save together. Its rows are its groups' runs, in order."""

    # Random, so that a lazy dataset can never read the results that replaced its own.
    name: Annotated[str, Field(pattern=r"^[0-9a-f]+$")] = Field(default_factory=lambda: secrets.token_hex(6))
    groups: list[Group]
    worker: int = 0
    device: str | None = None  # for which the lanes were chosen, if not the manifest's

    @property
    def runs(self) -> list[int]:
        return [run for group in self.groups for run in group.runs]

    def folder(self, root: Path) -> Path:
        return root / "blocks" / self.name


class Cell(BaseModel):
    """Enough to rebuild the networks of the runs that differ only in seed, without the user's code."""

    network: dict[str, Any]
    heads: dict[str, Part]
    spaces: Spaces
    parameters: int


class Manifest(BaseModel):
    format: str = "dd-rl"
    format_version: int = FORMAT_VERSION
    sweep: dict[str, Any]
    sources: dict[str, str]
    axes: dict[str, list[Any]]
    cells: list[Cell]
    blocks: list[Block]
    workers: int = 1
    versions: dict[str, str]
    device: str

    @model_validator(mode="after")
    def _check(self) -> "Manifest":
        runs = sorted(run for block in self.blocks for run in block.runs)
        if runs and (runs != list(range(len(runs))) or len(runs) != math.prod(map(len, self.axes.values()))):
            raise ValueError("the blocks should hold each run once")
        if not self.sweep.keys() >= {"episodes", "steps", "probe_every", "precision"}:
            raise ValueError("the sweep is incomplete")
        return self

    @property
    def last_step(self) -> int | None:
        """The budget, if it is in steps or updates."""
        return self.sweep["steps"] or self.sweep.get("updates")

    @property
    def budget(self) -> tuple[int | None, int | None]:
        """In episodes, and in steps or updates. One of them is None."""
        return self.sweep["episodes"], self.last_step

    @property
    def length(self) -> int:
        """The budget, in its own unit."""
        return self.last_step or self.sweep["episodes"]

    def same_as(self, other: "Manifest | None") -> bool:
        return other is not None and self.model_dump_json() == other.model_dump_json()

    def write(self, root: Path) -> None:
        files.replace(root / FILE, self.model_dump_json().encode())

    @staticmethod
    def read(root: Path) -> "Manifest":
        if not (root / FILE).is_file():
            raise InputError(f"{root} holds no dd-rl results; name the folder that `dd-rl run` wrote")
        try:
            content = json.loads((root / FILE).read_bytes())
            if content["format_version"] <= FORMAT_VERSION:
                return Manifest.model_validate(content)
        except (ValueError, LookupError, TypeError):
            raise InputError(
                f"{root / FILE} is damaged, or is not dd-rl's; to train, choose another folder"
            ) from None
        raise InputError(
            f"{root} has format version {content['format_version']}, and this dd-rl reads up to "
            f"{FORMAT_VERSION}; upgrade dd-rl"
        )
