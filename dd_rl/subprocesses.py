"""Running one of our modules beside the training process."""

import os
import subprocess
import sys
from typing import Any


def start_module(name: str, *arguments: str, **options: Any) -> subprocess.Popen[bytes]:
    """Its standard input is a pipe from this process, so it can tell when this one has gone.

    Args:
        name: The module, which is run as a script.
        *arguments: For its command line.
        **options: For `subprocess.Popen`.
    """
    return subprocess.Popen(
        [sys.executable, "-P", "-m", name, *arguments],
        stdin=subprocess.PIPE,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        process_group=0,  # a Ctrl-C is for the training process, which decides what becomes of this one
        **options,
    )
