"""`python -m dd_rl.loggers FOLDER` follows a sweep until its standard input closes.

The folder is the logger's own, and has its name. If it fails, the last line of its errors says why.
"""

import gc
import importlib
import os
import sys
import threading
from pathlib import Path

_SINKS = {"tensorboard": ("to_tensorboard", "TensorBoard"), "wandb": ("to_wandb", "WandB")}


def main(folder: Path) -> None:
    gc.disable()  # what importing makes all stays
    from dd_rl.loggers.follower import Follower

    module, name = _SINKS[folder.name]
    sink = getattr(importlib.import_module(f"dd_rl.loggers.{module}"), name)
    gc.freeze()
    gc.enable()
    ended = threading.Event()

    def await_the_end() -> None:
        os.read(sys.stdin.fileno(), 1)  # not through `sys.stdin`, whose lock would be held at exit
        ended.set()

    threading.Thread(target=await_the_end, daemon=True).start()
    Follower(folder, sink).follow(ended)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
