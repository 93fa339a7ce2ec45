"""What a logger is given, and what it must do."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple


class Point(NamedTuple):
    step: int
    values: dict[str, float]  # by tags such as `mean_return/mean`


class Curve(NamedTuple):
    """The new points of one cell of the sweep."""

    name: str  # which is safe as a folder's, and stays the same when the sweep grows
    labels: dict[str, Any]
    points: Sequence[Point]


class Sink(ABC):
    """Sends curves to one tool.

    Args:
        folder: Its own, directly within the results.
        edition: A random name, which changes whenever the curves must start again from their first point.
    """

    def __init__(self, folder: Path, edition: str) -> None:
        self.folder, self.edition = folder, edition

    @abstractmethod
    def write(self, curve: Curve) -> None:
        """Add the points. They replace any at those steps, which a crash may have left."""

    @abstractmethod
    def close(self) -> None:
        """Finish sending."""
