"""The process that prints the summary and draws the figures at the end of `dd-rl run`.

Importing pandas, xarray, SciPy and matplotlib takes about a second. In the training process that would hold
up tracing, which needs the same interpreter lock. A second process does it meanwhile, on another core.
"""

import gc
import json
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Self

from dd_rl.errors import InputError
from dd_rl.subprocesses import start_module


class Closing:
    """Starts the process, and ends it on leaving if it is still there."""

    def __enter__(self) -> Self:
        self._process = start_module(__name__)
        return self

    def __exit__(self, *exception: object) -> None:
        with self._process:
            self._process.terminate()

    def summarise(self, folder: Path) -> int:
        """Print the summary of the results in `folder` and draw their figures. Returns the exit status."""
        sys.stdout.flush()
        # As a line, since a forked process may hold the pipe open.
        self._process.communicate(f"{json.dumps(str(folder))}\n".encode())
        if self._process.returncode < 0:
            print(
                f"error: drawing the figures was stopped by signal {-self._process.returncode}; "
                f"the results are saved in {folder}, and `dd-rl report` draws them",
                file=sys.stderr,
            )
            return 1
        return self._process.returncode


def _serve() -> int:
    if hasattr(signal, "SIGTTOU"):  # some terminals stop a process that writes from another group
        signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    gc.disable()  # what importing makes all stays
    from dd_rl.analysis.figures.gallery import rehearse
    from dd_rl.cli.summary import summarise

    rehearse()
    gc.freeze()
    gc.enable()
    line = sys.stdin.buffer.readline()
    if not line:  # the training process has gone
        return 0
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # unwinding removes a half-written figure
    try:
        summarise(Path(json.loads(line)))
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    status = _serve()
    with suppress(OSError):  # the reader of a pipe may have left
        sys.stdout.flush()
    os._exit(status)  # without the tenth of a second that unloading the libraries takes
