"""What tracing found for a sweep in an earlier process, so that this one need not trace.

A stale program would be a wrong result. So there is a memo only where we know all that can shape a trace: in
the `dd-rl` command, for a sweep with none of the user's code. A script or a notebook may have changed any
function in memory, and traces each time.
"""

import os
import pickle
import sys
from pathlib import Path
from typing import Any

import jax
import psutil

from dd_rl.backends import backend
from dd_rl.identity.origins import is_library, location
from dd_rl.identity.values import digest
from dd_rl.planning import cache
from dd_rl.sweep import Sweep

_CLOCK_ERROR = 2.0  # seconds, in a process's time of birth


class Memo:
    """Values by name. They hold while the sweep, JAX's circumstances and every imported file stay the same.

    Args:
        sweep: The one that they are about.
    """

    def __init__(self, sweep: Sweep) -> None:
        self._key, self._is_saved = _key(sweep), True
        self._files: dict[str, Any] = {}
        self._values: dict[str, bytes] = {}
        if self._key is not None and (stored := cache.read(self._key)) is not None:
            files, values = stored
            if all(_version(file) == version for file, version in files.items()):
                self._files, self._values = files, values

    def get(self, name: str) -> Any:
        """The value called `name`, or None."""
        return pickle.loads(self._values[name]) if name in self._values else None

    def put(self, name: str, value: Any) -> None:
        """Note the pytree `value` under `name`, if another process could read it back."""
        if self._key is None:
            return
        try:
            content = pickle.dumps(value)
        except (pickle.PicklingError, AttributeError, TypeError):  # a library's state may hold a function
            return
        if jax.tree.structure(pickle.loads(content)) == jax.tree.structure(value):  # type: ignore[operator]
            self._values[name], self._is_saved = content, False

    def save(self) -> None:
        """Leave the values for later processes, unless a file may have changed since it was imported."""
        if self._key is None or self._is_saved:
            return
        self._is_saved, values = True, self._values.copy()
        imported = (getattr(module, "__dict__", {}).get("__file__") for module in sys.modules.copy().values())
        files = {file: _version(file) for file in {*self._files, *filter(None, imported)}}
        born = psutil.Process().create_time() - _CLOCK_ERROR
        if all(version is None or version[-1] / 1e9 < born for version in files.values()):
            cache.write(self._key, (files, values))


def _key(sweep: Sweep) -> str | None:
    if not _is_the_command() or sweep.sources or (identities := sweep.described().identities).fingerprints:
        return None
    if any(setup.env.on_host for setup in sweep.setups):  # its simulator is code that no setting describes
        return None
    # These decide which files get imported.
    installed = sorted(record.name for folder in sys.path for record in Path(folder).glob("*.dist-info"))
    packages = sorted(name for name in sys.modules.copy() if "." not in name and location(name))
    software = __file__, sys.path, installed, [name for name in packages if not is_library(name)]
    settings = sweep.resolved(), identities.model_dump(), [setup.env.spaces() for setup in sweep.setups]
    return digest(repr([software, settings, type(backend()), cache.circumstances(backend().devices())]))


def _is_the_command() -> bool:
    main = sys.modules["__main__"]
    is_module = getattr(main.__spec__, "name", None) == "dd_rl.__main__"
    return is_module or Path(getattr(main, "__file__", "")).name == "dd-rl"


def _version(file: str) -> tuple[int, int, int] | None:
    """The last number is the time of any change, which no copying or checkout can set back."""
    try:
        status = os.stat(file)  # noqa: PTH116
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
