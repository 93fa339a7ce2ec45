"""The labels that results carry along each axis."""

import dataclasses
import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from dd_rl.errors import InputError
from dd_rl.identity import identity, plain
from dd_rl.identity.fingerprints import fingerprint
from dd_rl.identity.values import digest, is_placeholder
from dd_rl.interventions import Intervention
from dd_rl.networks.shapes import architecture_label

_MAX_ARRAY_LABEL = 200  # characters; a longer one is cut short, and told apart by a digest


def value_label(name: str, value: Any) -> Any:
    """The label of a `value`, which is JSON data, along the axis of the setting `name`."""
    if name in ("hidden", "channels") and isinstance(value, list):
        return architecture_label(value)
    if isinstance(value, list):
        text = "/".join(map(str, value))
        is_array = len(text) > _MAX_ARRAY_LABEL and not isinstance(value[0], str)
        return f"{text[:20]}… {digest(text)[:8]}" if is_array else text
    return value if isinstance(value, str | int | float) else json.dumps(value)


def intervention_labels(lists: Sequence[Sequence[Intervention]]) -> list[str]:
    """For each of the `lists`: `none`, `reset`, `reset+chain`; or if those would clash, `reset(layers=2)`."""
    titles = [tuple(each.title() for each in members) for members in lists]
    settings = [[each.resolved() for each in members] for members in lists]
    # Among the lists with the same titles: the place and key of each setting on which they disagree.
    firsts: dict[tuple[str, ...], list[dict[str, Any]]] = {}
    differing: dict[tuple[str, ...], set[tuple[int, str]]] = defaultdict(set)
    for names, tables in zip(titles, settings, strict=True):
        for place, (own, first) in enumerate(zip(tables, firsts.setdefault(names, tables), strict=True)):
            differing[names] |= {
                (place, key) for key in own | first if identity(own.get(key)) != identity(first.get(key))
            }

    def label(names: tuple[str, ...], tables: list[dict[str, Any]]) -> Iterator[str]:
        shown = differing[names]
        for place, (title, own) in enumerate(zip(names, tables, strict=True)):
            details = [
                f"{key}={json.dumps(value) if isinstance(value, bool) else value_label(key, value)}"
                for key, value in own.items()
                if value is not None and (place, key) in shown
            ]
            yield f"{title}({', '.join(details)})" if details else title

    return ["+".join(label(*each)) or "none" for each in zip(titles, settings, strict=True)]


def told_apart(labels: Sequence[Any], values: Sequence[Any]) -> list[Any]:
    """The labels, each with a digest of its value's functions and objects where their names say too little.

    Args:
        labels: Of a grid axis.
        values: Its values, as they were given.
    """
    counts = Counter(map(identity, labels))

    def marked(label: Any, value: Any) -> Any:
        # A lambda, a closure or a partial always has one, so that it keeps its label when the axis grows.
        is_nameless = is_placeholder(label) and callable(value) and _is_nameless(value)
        name = label[1:-1] if is_placeholder(label) else label
        if not (is_nameless or counts[identity(label)] > 1) or not (objects := list(_objects(value))):
            return name
        entries = fingerprint({"value": objects}).entries
        return f"{name} {digest(str([entries[path] for path in sorted(entries)]))[:8]}"

    return list(map(marked, labels, values))


def _is_nameless(function: Any) -> bool:
    return not hasattr(function, "__name__") or "<" in getattr(function, "__qualname__", "")


def _objects(value: Any) -> Iterator[Any]:
    """The parts of a value that JSON data can only name."""
    if isinstance(value, BaseModel):
        value = dict(value)
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = [getattr(value, field.name) for field in dataclasses.fields(value)]
    if isinstance(value, Mapping):
        value = [value[key] for key in sorted(value, key=str)]
    if isinstance(value, list | tuple):
        for each in value:
            yield from _objects(each)
    elif not isinstance(value, str) and is_placeholder(plain(value)):
        yield value


def distinct(key: str, labels: list[Any], fix: str = "keep one") -> list[Any]:
    """An axis's labels, unless one appears twice.

    Args:
        key: The axis's, for the message.
        labels: What to check.
        fix: The advice that ends the message.
    """
    seen = set()
    for label in labels:
        if identity(label) in seen:
            raise InputError(f"{key}: {label!r} appears twice; {fix}")
        seen.add(identity(label))
    return labels
