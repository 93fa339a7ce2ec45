"""The labels that results carry along each axis."""

import json
from collections.abc import Sequence
from typing import Any

from dd_rl.errors import InputError
from dd_rl.interventions import Intervention
from dd_rl.networks.shapes import architecture_label


def value_label(name: str, value: Any) -> Any:
    if name in ("hidden", "channels"):
        return architecture_label(value)
    if isinstance(value, list):
        return "/".join(map(str, value))
    return value if isinstance(value, str | int | float) else json.dumps(value)


def intervention_labels(lists: Sequence[Sequence[Intervention]]) -> list[str]:
    """`none`, `reset`, `reset+chain`; and where those would clash, `reset(layers=2)`."""
    titles = [[each.title() for each in members] for members in lists]
    settings = [[each.resolved() for each in members] for members in lists]

    def label(index: int, place: int) -> str:
        own, title = settings[index][place], titles[index][place]
        rivals = [
            theirs[place] for names, theirs in zip(titles, settings, strict=True) if names == titles[index]
        ]
        differing = [
            f"{key}={json.dumps(value) if isinstance(value, bool) else value_label(key, value)}"
            for key, value in own.items()
            if value is not None and any(rival.get(key) != value for rival in rivals)
        ]
        return f"{title}({', '.join(differing)})" if differing else title

    return [
        "+".join(label(index, place) for place in range(len(members))) or "none"
        for index, members in enumerate(lists)
    ]


def distinct(key: str, labels: list[Any], fix: str = "keep one") -> list[Any]:
    seen = set()
    for label in labels:
        if label in seen:
            raise InputError(f"{key}: {label!r} appears twice; {fix}")
        seen.add(label)
    return labels
