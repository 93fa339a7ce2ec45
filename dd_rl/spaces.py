"""What an environment shows to an agent, and takes from it."""

import math
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Discrete:
    """The integers below `size`. A network sees one as a one-hot vector."""

    size: int


@dataclass(frozen=True)
class Box:
    """Real arrays of one shape. As actions they are vectors, whose -1 and 1 are the environment's bounds."""

    shape: tuple[int, ...]
    pixels: bool = field(default=False, repr=False)  # whether they are bytes, which a network divides by 255

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class Spaces:
    observation: Discrete | Box
    action: Discrete | Box
    allowed: tuple[tuple[bool, ...], ...] | None = None  # [state][action], if some states lack some actions
    bounded: bool = True  # whether every component of a continuous action has both bounds

    @property
    def continuous(self) -> bool:
        return isinstance(self.action, Box)

    @property
    def action_draws(self) -> int:
        """Uniform numbers that sampling one action takes."""
        return self.action.size if self.continuous else 1
