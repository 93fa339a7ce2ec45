"""Python's own settings, while a sweep runs."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_YOUNG_OBJECTS, _SWITCH_SECONDS = 100_000, 0.001


@contextmanager
def tuned() -> Iterator[None]:
    """Collect garbage less often, and switch threads sooner. Both are put back afterwards.

    Importing and tracing make millions of objects that stay, and collecting among them costs over a second.
    They also hold the interpreter's lock, for which a thread that trains waits several times in each call.
    """
    thresholds, interval = gc.get_threshold(), sys.getswitchinterval()
    gc.set_threshold(thresholds[0] and max(thresholds[0], _YOUNG_OBJECTS))  # 0 turns collecting off
    sys.setswitchinterval(min(interval, _SWITCH_SECONDS))
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        sys.setswitchinterval(interval)
