"""What an environment shows to an agent, and takes from it."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Discrete:
    """The integers below `size`. A network sees one as a one-hot vector."""

    size: int


@dataclass(frozen=True)
class Box:
    """Real arrays of one shape."""

    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class Spaces:
    observation: Discrete | Box
    action: Discrete | Box
