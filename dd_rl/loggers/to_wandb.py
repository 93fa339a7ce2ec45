"""A Weights & Biases run for each cell, all in one group."""

import hashlib
import os
from pathlib import Path
from typing import Any

import wandb

from dd_rl.loggers.base import Curve, Sink

# These would describe the logger's process, and not the training.
_SETTINGS: dict[str, Any] = {
    "console": "off",
    "disable_code": True,
    "disable_git": True,
    "x_disable_meta": True,
    "x_disable_stats": True,
    "x_save_requirements": False,
    "silent": True,
}


class WandB(Sink):
    def __init__(self, folder: Path, edition: str) -> None:
        super().__init__(folder, edition)
        self._runs: dict[str, Any] = {}

    def write(self, curve: Curve) -> None:
        if curve.name not in self._runs:
            root = self.folder.parent
            self._runs[curve.name] = wandb.init(
                dir=root,  # in which it makes the folder `wandb`
                project=os.environ.get("WANDB_PROJECT", "dd-rl"),
                group=os.environ.get("WANDB_RUN_GROUP", f"{root.name}-{self.edition}"),
                name=curve.name,
                id=f"{self.edition}-{hashlib.sha256(curve.name.encode()).hexdigest()[:12]}",
                config=curve.labels,
                resume="allow",
                reinit="create_new",
                settings=wandb.Settings(**_SETTINGS),
            )
        for step, values in curve.points:
            self._runs[curve.name].log(values, step=step, commit=True)

    def close(self) -> None:
        while self._runs:
            self._runs.popitem()[1].finish()
