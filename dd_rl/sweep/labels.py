"""The labels that results carry along each axis."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from dd_rl.errors import InputError
from dd_rl.identity import identity
from dd_rl.identity.values import digest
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
