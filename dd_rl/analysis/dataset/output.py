"""Writing a file whole, or not at all."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dd_rl.errors import InputError


class WritingError(InputError):
    """A file cannot be written where the user asked for it."""


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A place to write, which takes the place of `path` if all goes well."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as folder:
            yield (partial := Path(folder) / path.name)
            partial.replace(path)
    except OSError as error:
        raise WritingError(f"cannot write {path}: {error.strerror or error}") from None
