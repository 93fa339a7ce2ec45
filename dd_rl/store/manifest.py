"""The manifest: what a folder's sweep is, and which block holds each of its runs."""

import json
import math
import secrets
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, model_validator

from dd_rl.errors import InputError
from dd_rl.metric import Metric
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
    # The network's `sizes`, if they are more than just holds these runs: for speed, or from a larger group.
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
    roles: dict[str, tuple[str, ...]] = {}  # the networks of each side, where the sides differ
    spaces: Spaces
    parameters: int


class Table(BaseModel):
    """One resolved table of a run's settings, such as its agent's."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    key: str  # under which a sweep file has it
    settings: dict[str, Any]
    fingerprint: int | None = None  # its place in `Identities.fingerprints`, if it has code or objects


class Identities(BaseModel):
    """What each run is, but for its seed. Cells share their tables, and tables their fingerprints."""

    cells: list[list[int]]  # the places of each one's tables
    tables: list[Table]
    fingerprints: list[dict[str, str]]


class Revision(BaseModel):
    """A fix to what some variables mean, across which the sweep went on."""

    what: str
    steps: tuple[int, int]  # the least and the greatest that its runs had reached


class Manifest(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")  # an infinite setting is not an unset one

    format: str = "dd-rl"
    format_version: int = FORMAT_VERSION
    sweep: dict[str, Any]
    sources: dict[str, str]
    identities: Identities | None = None  # from format 3 on
    metrics: dict[str, Metric] | None = None  # what the variables mean, from format 3 on
    axes: dict[str, list[Any]]
    cells: list[Cell]
    blocks: list[Block]
    workers: int = 1
    revisions: list[Revision] = []
    versions: dict[str, str]
    device: str

    @model_validator(mode="after")
    def _check(self) -> "Manifest":
        runs = sorted(run for block in self.blocks for run in block.runs)
        if runs and (runs != list(range(len(runs))) or len(runs) != math.prod(map(len, self.axes.values()))):
            raise ValueError("the blocks should hold each run once")
        if not self.sweep.keys() >= {"episodes", "steps", "probe_every", "precision"}:
            raise ValueError("the sweep is incomplete")
        if self.identities is not None:
            tables, fingerprints = self.identities.tables, self.identities.fingerprints
            used = {place for cell in self.identities.cells for place in cell}
            if (
                len(self.identities.cells) != len(self.cells)
                or not used <= set(range(len(tables)))
                or not {table.fingerprint for table in tables} <= {None, *range(len(fingerprints))}
            ):
                raise ValueError("the identities are incomplete")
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

    def refuse_if_taken_over(self, root: Path, planned: "Manifest", block: Block) -> None:
        """Raise an `InputError` unless this one, now in `root`, still has `block` as it was `planned`."""
        if self.budget != planned.budget or block not in self.blocks:
            raise InputError(f"another process has changed the sweep in {root}, and takes it over")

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
