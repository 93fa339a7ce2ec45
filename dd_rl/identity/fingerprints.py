"""The fingerprint of a user's code and objects, which can be stored and compared in another process."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from dd_rl.identity.references import Usage
from dd_rl.identity.values import digest
from dd_rl.identity.walk import CODE, Walk

# What dd-rl and gymnax use of an environment, whatever its base class is.
_PROTOCOL = {"step", "step_env", "reset", "reset_env", "default_params", "max_steps_in_episode"}
_PROTOCOL |= {"action_space", "observation_space", "is_terminal", "is_terminated", "is_truncated", "get_obs"}
_DATA_FILE = re.compile(r"[^\0\n]{1,1000}\.(?!py$|log$)\w{1,12}")
_DIGEST = re.compile(r"[0-9a-f]{32}")
COMPUTED = "computed under "  # starts the path of an entry that comes from running the code


class Fingerprint(NamedTuple):
    entries: dict[str, str]  # a number or a digest, for each path such as `args.cost`
    classes: list[type]  # all that were met, a library's too
    packages: set[str]  # the libraries that were met

    @property
    def has_users_code(self) -> bool:
        return any(entry.startswith(CODE) for entry in self.entries.values())


def fingerprint(roots: Mapping[str, Any]) -> Fingerprint:
    """All that the roots reach in the user's own modules, and the files and variables that it names.

    Args:
        roots: Classes, objects or any other values, by the path under which to list them.
    """
    known = Usage(names=set(_PROTOCOL))
    # Which members count depends on the code that is reached, and they may lead to more code.
    while True:
        walk = Walk(known)
        for path, value in roots.items():
            walk.visit(path, value)
        if known | walk.usage == known:
            break
        known |= walk.usage
    entries = walk.entries | dict(_files(walk.usage.strings, known.folders))
    if walk.reads_environment:
        for name in sorted(filter(str.isidentifier, walk.usage.strings)):
            value = os.environ.get(name)
            entries[f"the environment variable {name}"] = "unset" if value is None else digest(value)
    return Fingerprint(entries, list(walk.classes), walk.packages)


def _files(strings: set[str], beside: Iterable[Path]) -> Iterator[tuple[str, str]]:
    """The data files that these strings name: in the working folder, a module's, or one that they name."""
    names = sorted(filter(_DATA_FILE.fullmatch, strings))
    if not names:
        return
    # Unlike pathlib's, these tests give False for any text that cannot be a path.
    starts = [*beside, Path()]
    named = (start / text for start in starts for text in strings if text.strip("./"))
    folders = {*starts, *filter(os.path.isdir, named)}
    for name in names:
        paths = {folder / each for folder in folders for each in (name, name.lstrip("/"))}
        readable = (path for path in filter(os.path.isfile, paths) if os.access(path, os.R_OK))
        if contents := sorted(set(map(_content_digest, readable))):
            yield f"the file {name}", digest(str(contents))


def _content_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def changes(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    """What differs between two fingerprints' entries, in words.

    Only the paths in both count. When the user adds or removes something, the entry of the code that
    uses it changes too, whereas an upgraded library may add and remove what it likes.
    """
    changed = [path for path in old if new.get(path, old[path]) != old[path]]
    found = []
    for path in (path for path in changed if not path.startswith(COMPUTED)):
        if old[path].startswith(CODE):
            found.append(f"the code of {path} differs")
        elif _DIGEST.search(old[path] + new[path]):
            found.append(f"{path} differs")
        else:
            found.append(f"{path} was {old[path]} and is now {new[path]}")
    if changed and not found:
        return ["it computes with other values, such as from a file that it reads or unseeded random numbers"]
    return found
