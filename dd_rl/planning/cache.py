"""The folder in which processes leave compiled programs, and what tracing found, for later ones."""

import os
import pickle
import sys
import uuid
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import jax
import jaxlib
import platformdirs
from jaxlib.xla_client import get_topology_for_devices
from numpy._core._multiarray_umath import __cpu_features__

_MOST_BYTES = 2 << 30
_VARIABLES = ("XLA_", "JAX_", "LIBTPU_", "FLAX_")  # of the environment, by their beginnings


def circumstances(devices: Sequence[Any]) -> list[Any]:
    """All that decides what JAX and XLA make of some code for `devices`. It belongs in every key."""
    client = devices[0].client
    return [
        (sys.version, jax.__version__, jaxlib.__version__, client.platform, client.platform_version),
        [(device.id, device.device_kind) for device in devices],
        get_topology_for_devices(list(devices)).fingerprint(),
        __cpu_features__,  # since a cluster's unlike nodes may share the folder
        sorted(jax.config.values.items()),
        sorted(item for item in os.environ.items() if item[0].startswith(_VARIABLES)),
        [argument for argument in sys.argv if argument.startswith("--xla")],
    ]


def read(key: str) -> Any:
    """What was written under `key`, or None if that is missing or damaged."""
    if (folder := _folder()) is None:
        return None
    try:
        content = zlib.decompress((folder / key).read_bytes())  # which verifies its checksum
    except (OSError, zlib.error):
        return None
    with suppress(OSError):
        os.utime(folder / key)
    return pickle.loads(content)


def write(key: str, value: Any) -> None:
    """Keep `value` under `key`, and drop the entries that were used longest ago if there are too many.

    A cluster's node may have a home that is read-only or full. Then nothing is kept.
    """
    if (folder := _folder()) is None:
        return
    partial = folder / f"{uuid.uuid4().hex}.partial"
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            partial.write_bytes(zlib.compress(pickle.dumps(value), 1))
            partial.replace(folder / key)
        finally:
            partial.unlink(missing_ok=True)
        _trim(folder)


def _trim(folder: Path) -> None:
    entries, total = [(entry.stat(), entry) for entry in folder.iterdir()], 0
    for status, entry in sorted(entries, key=lambda pair: -pair[0].st_mtime_ns):
        if (total := total + status.st_size) > _MOST_BYTES:
            entry.unlink(missing_ok=True)


def _folder() -> Path | None:
    """Within JAX's, if it has been given one on a disk; or else private to the user."""
    if not jax.config.values["jax_enable_compilation_cache"]:
        return None
    given = jax.config.values["jax_compilation_cache_dir"]
    return Path(given, "dd-rl") if given and "://" not in given else platformdirs.user_cache_path("dd-rl")
