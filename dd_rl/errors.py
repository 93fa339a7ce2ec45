"""The error for anything that the user can put right, and the wording that goes with it."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Bad input. The command line prints the message alone, and exits with status 2."""


def shown(key: object) -> object:
    """A key for the start of a message, where an empty one would not be seen."""
    return '""' if key == "" else key


class SavingError(OSError):
    """The disk has no room. The command line prints the message alone, and exits with status 1."""


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Name the choice nearest to `word`, or all of them where none is near."""
    by_lower = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(word.lower(), by_lower, n=1, cutoff=0.55)
    if nearest:
        return f"did you mean {by_lower[nearest[0]]!r}?"
    return f"choose from {', '.join(by_lower.values())}" if by_lower else "there are none to choose from"
