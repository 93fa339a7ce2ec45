"""Claiming a folder for a sweep, without ever harming what is in it."""

import itertools
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from filelock import FileLock

from dd_rl.errors import InputError
from dd_rl.store import files, manifest
from dd_rl.store.block import locked
from dd_rl.store.manifest import Manifest

_LOCK = ".lock"
_HARMLESS = {_LOCK, manifest.FILE + files.PARTIAL, ".DS_Store"}
_NOT_IN_RESULTS = {"checkpoint_seconds"}


def stored_manifest(root: Path) -> Manifest | None:
    """The folder's manifest, or None if the folder is free to use."""
    if (root / manifest.FILE).is_file():
        return Manifest.read(root)
    if root.exists() and (not root.is_dir() or {path.name for path in root.iterdir()} - _HARMLESS):
        problem = "holds files that are not dd-rl results" if root.is_dir() else "is a file"
        raise InputError(f"{root} {problem}; choose a new or empty folder with --out")
    return None


def refuse_if_different(
    root: Path, stored: Manifest, sweep: Mapping[str, Any], sources: Mapping[str, str]
) -> None:
    old, new = (
        {key: each[key] for key in each if key not in _NOT_IN_RESULTS} for each in (stored.sweep, sweep)
    )
    changes = list(_differences("", old, new))
    if not changes and list(old["grid"]) != list(new["grid"]):
        changes = ["the order of the keys under [grid] has changed"]
    changes = changes or [
        f"the source of {name} has changed"
        for name in {*sources, *stored.sources}
        if sources.get(name) != stored.sources.get(name)
    ]
    if changes:
        raise InputError(
            f"{root} holds a different sweep: {'; '.join(changes[:5])}. "
            "Choose another folder with --out, or use --fresh to move these results aside"
        )


def _differences(key: str, old: Any, new: Any) -> Iterator[str]:
    if (
        isinstance(old, list)
        and isinstance(new, list)
        and len(old) == len(new)
        and all(isinstance(each, dict) for each in old)
    ):
        for number, pair in enumerate(zip(old, new, strict=True), 1):
            yield from _differences(f"{key}[{number}]", *pair)
    elif isinstance(old, dict) and isinstance(new, dict):
        for name in {**old, **new}:
            yield from _differences(f"{key}.{name}" if key else name, old.get(name), new.get(name))
    elif old != new:
        yield f"{key} was {_brief(old)} and is now {_brief(new)}"


def _brief(value: Any) -> str:
    if isinstance(value, list) and len(repr(value)) > 40:
        return f"a list of {len(value)}"
    return "unset" if value is None else f"{value!r:.60}"


def create(root: Path, content: Manifest) -> None:
    try:
        root.mkdir(parents=True, exist_ok=True)
        with FileLock(root / _LOCK):
            if stored_manifest(root):
                raise InputError(f"another process has just started a sweep in {root}")
            files.replace(root / manifest.FILE, content.model_dump_json().encode())
    except OSError as error:
        raise InputError(
            f"cannot write to {root}: {error.strerror}; choose another folder with --out"
        ) from None


def move_aside(root: Path, stored: Manifest) -> Path:
    """Rename the folder, and return its new path."""
    names = (root.with_name(f"{root.name}.old-{number}") for number in itertools.count(1))
    aside = next(name for name in names if not name.exists())
    with ExitStack() as locks:
        for block in stored.blocks:
            locks.callback(locked(root, block).release)
        root.rename(aside)
    return aside
