"""The measurements, as the JSON file holds them."""

from enum import StrEnum
from pathlib import Path

from pydantic import BaseModel


class Side(StrEnum):
    CLI = "dd-rl run"
    PYTHON = "dd_rl.run"
    BASELINE = "plain JAX"
    REJAX = "rejax"
    SB3 = "Stable-Baselines3"
    SPLIT = "plain JAX, a process a core"
    RELEASE = "the last release"


OURS, PEERS = (Side.CLI, Side.PYTHON), (Side.BASELINE, Side.REJAX, Side.SB3)


class Target(BaseModel, frozen=True):
    """What a row should reach. Besides, no peer's whole process should be quicker."""

    speed: float | None = None  # the gain over the fastest peer
    whole_process: float | None = None  # likewise
    split_speed: float | None = None  # the gain over the baseline with a process for each core
    or_share: float | None = (
        None  # of the machine's limit, which makes up for a gain that is short but over 1
    )
    share: float | None = None
    over_release: float | None = None


class Trial(BaseModel):
    """One side's work on a row, from the start of its processes to their end."""

    seeds: int
    steps_per_second: list[float]  # one for each time that it trained
    seconds: float
    compile_seconds: float
    cold_first_step: float | None = None
    warm_first_step: float | None = None
    peak_bytes: int
    final_return: float | None


class Limits(BaseModel):
    """The machine, as measured before and after the rows."""

    device: str
    versions: dict[str, str]
    flops: float  # a second, in float32
    bandwidths: dict[int, float]  # bytes a second, by the bytes that each device goes over again and again
    runs_in_turn: bool  # a CPU can finish with one run's weights before it fetches the next's

    def or_better(self, earlier: "Limits | None") -> "Limits":
        """A busy moment can only lower a limit, and would flatter every row."""
        if earlier is None or earlier.device != self.device:
            return self
        rates = {size: max(rate, earlier.bandwidths.get(size, 0)) for size, rate in self.bandwidths.items()}
        return self.model_copy(update={"flops": max(self.flops, earlier.flops), "bandwidths": rates})

    def bandwidth(self, working_bytes: float) -> float:
        """The best of any level of the memory that may hold so much."""
        least = min(working_bytes / 2, max(self.bandwidths))
        return max(rate for size, rate in self.bandwidths.items() if size >= least)


class Need(BaseModel):
    """What the runs of one setting add to the work of a row's mean step."""

    flops: float
    bytes: float
    working_bytes: int  # of one run


class Result(BaseModel):
    title: str
    size: str
    seeds: int
    target: Target
    held_out: bool
    note: str
    needs: list[Need] = []
    trials: dict[Side, list[Trial]] = {}
    failed: list[Side] = []
    finished: bool = False


class Check(BaseModel):
    seconds: list[float]
    most: float | None = None
    release_seconds: list[float] = []
    most_of_release: float | None = None  # as a share of those


class Record(BaseModel):
    limits: Limits | None = None
    rows: dict[str, Result] = {}
    checks: dict[str, Check] = {}

    @staticmethod
    def read(path: Path) -> "Record":
        return Record.model_validate_json(path.read_bytes()) if path.exists() else Record()

    def write(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".draft")
        draft.write_text(self.model_dump_json(indent=1) + "\n", encoding="utf-8")
        draft.replace(path)
