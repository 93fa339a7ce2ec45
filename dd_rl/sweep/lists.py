"""The lists `interventions` and `probes`, and setting one key throughout them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

from pydantic import PlainValidator, TypeAdapter

from dd_rl import interventions, probes
from dd_rl.settings import Named, spelled
from dd_rl.sweep.entries import class_named, split_name
from dd_rl.sweep.tables import assigned


@dataclass(frozen=True)
class ListOf:
    """In such a list a name alone stands for its table, and one entry may stand for the list.

    Args:
        base: The class of its members.
        built_in: The members' classes that have a name of ours.
    """

    base: type[Named]
    built_in: Mapping[str, type[Named]]

    def built(self, entries: Any) -> tuple[Any, ...]:
        """The members for the `entries` that were written."""
        if not isinstance(entries, list | tuple):
            entries = [] if spelled(entries, ["none"]) else [entries]
        return self._validator.validate_python(entries)

    def with_setting(self, members: tuple[Named, ...], key: str, value: Any) -> tuple[Any, ...]:
        """The `members`, with `key` set to `value` in those that have it."""
        return self.built(
            [
                assigned({"name": type(each), **each.given()}, key, value) if has_setting(each, key) else each
                for each in members
            ]
        )

    @cached_property
    def _validator(self) -> TypeAdapter[tuple[Any, ...]]:
        return TypeAdapter(tuple[Annotated[Any, PlainValidator(self._member)], ...])

    def _member(self, entry: Any) -> Named:
        if isinstance(entry, self.base):
            return entry
        if isinstance(entry, list | tuple):
            raise ValueError("should be a name or a table; lists to compare go under [grid]")
        example = next(iter(self.built_in))
        name, settings = split_name(entry, example) if isinstance(entry, Mapping) else (entry, {})
        return class_named(name, self.base, self.built_in).model_validate(settings)


def has_setting(member: Named, key: str) -> bool:
    """Whether `member` has the setting `key`, in any spelling."""
    return spelled(key, type(member).model_fields) is not None


INTERVENTIONS = ListOf(interventions.Intervention, interventions.BUILT_IN)
PROBES = ListOf(probes.Probe, probes.BUILT_IN)
