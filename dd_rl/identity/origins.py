"""Which modules are the user's own, and which belong to a library that may be upgraded."""

import sys
import sysconfig
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

BUILT_IN = frozenset({"dd_rl", "gymnax"})
# These are libraries even when they are imported from a checkout.
DEPENDENCIES = frozenset({"chex", "flax", "jax", "jaxlib", "numpy", "optax", "pydantic"})


def package_of(module: str | None) -> str:
    return (module or "builtins").partition(".")[0]


def is_library(module: str | None) -> bool:
    """Whether the module with this name is Python's or was installed, other than for editing."""
    package = package_of(module)
    if package in BUILT_IN | DEPENDENCIES:
        return True
    if package == "__main__":
        return False
    place = location(package)
    return package in sys.stdlib_module_names if place is None else _is_installed(place)


def location(package: str) -> Path | None:
    """The file or folder of a top-level module, which is not imported for this."""
    if package in sys.modules:
        names = getattr(sys.modules[package], "__dict__", {})
        folders, file = names.get("__path__"), names.get("__file__")
    elif package.isidentifier() and (spec := find_spec(package)):
        folders, file = spec.submodule_search_locations, spec.origin if spec.has_location else None
    else:
        return None
    place = next(iter(folders or ()), file)
    return Path(place) if place else None


@cache
def _is_installed(place: Path) -> bool:
    folder = place.resolve().parent
    if folder.name in ("site-packages", "dist-packages", "lib-dynload", "DLLs"):
        return True
    if folder == Path(sysconfig.get_path("stdlib")).resolve():
        return True
    # `pip install --target` leaves its record beside the package.
    records = (each.read_text("RECORD") or "" for each in metadata.distributions(path=[str(folder)]))
    return any(line.startswith((f"{place.name}/", f"{place.name},")) for r in records for line in r.split())
