"""What a measured variable means. It is stored with the results, where analysis reads it."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, fields
from functools import lru_cache
from typing import Any, Literal, get_type_hints

from pydantic import TypeAdapter, ValidationError

from dd_rl.errors import InputError
from dd_rl.settings import explain

_DESCRIBES = "describes"  # the attribute that names the quantity which the others were written for


@dataclass(frozen=True)
class Metric:
    """The meaning of one variable. A probe, an agent or an environment lists these by name in `metrics`.

    Args:
        title: Its name in figures and reports. By default, the variable's.
        units: Shown after the title.
        scale: With "log", seeds are compared by ratio, curves show geometric means, and an axis is
            logarithmic where the values are far apart.
        better: "higher" or "lower". Comparisons and the test for double descent need it.
        kind: What it is, if analysis has a use for that. A peak in a "return", an "error" or a "loss" is
            checked for instability. A "residual" is the error on a fixed data set, and places the
            interpolation threshold.
        figure: Variables with the same name here share a figure. Ours are "probes" and "generalization".
            By default it has one of its own. A variable with lags is always drawn against them, with churn.
        order: Its place in a shared figure and in the summary table. The lowest comes first.
        headline: Whether the sweep is judged by it. The report tests and compares such variables in place
            of return and entropy.
        summary: Whether its last value is a column of the summary.
        training: For a held-out measurement, the variable that has the same on the training data.
        compared_with: Variables that are drawn against it, with their correlations.
        noisy: Whether one measurement says little, so that a run counts with the mean of its last tenth.
        heavy_tailed: Whether curves show geometric means even though the scale is linear.
    """

    title: str = ""
    _: KW_ONLY
    units: str = ""
    scale: Literal["linear", "log"] = "linear"
    better: Literal["higher", "lower"] | None = None
    kind: Literal["return", "error", "loss", "residual"] | None = None
    figure: str | None = None
    order: int = 100
    headline: bool = False
    summary: bool = False
    training: str | None = None
    compared_with: tuple[str, ...] = ()
    noisy: bool = False
    heavy_tailed: bool = False

    def __post_init__(self) -> None:
        for field in fields(self):
            try:
                value = _ADAPTERS[field.name].validate_python(getattr(self, field.name))
            except ValidationError as error:
                raise explain(error, f"Metric.{field.name}") from None
            object.__setattr__(self, field.name, value)
        if self.headline and self.better is None:
            raise InputError('a headline Metric needs a direction; add better="higher" or better="lower"')

    def attributes(self, name: str) -> dict[str, Any]:
        """The attributes that give a variable this meaning, in types that netCDF can store.

        Args:
            name: The variable's name.
        """
        found: dict[str, Any] = {_DESCRIBES: quantity_of(name), "long_name": self.title or quantity_of(name)}
        for field in fields(self):
            value = getattr(self, field.name)
            if field.name == "title" or value == field.default:
                continue
            if isinstance(value, tuple):
                value = " ".join(value)
            found[field.name] = int(value) if isinstance(value, bool) else value
        return found

    @staticmethod
    def from_attributes(name: str, attributes: Mapping[Any, Any]) -> "Metric | None":
        """What `attributes` wrote for this variable, or None if they were not written for it.

        xarray hands attributes on to whatever is computed from a variable, so `1 - test_return` would
        otherwise claim that more is better.

        Args:
            name: The variable's name.
            attributes: Its attributes.
        """
        if attributes.get(_DESCRIBES) != quantity_of(name):
            return None
        given = {name: attributes[name] for name in _ADAPTERS if name in attributes}
        given["title"] = attributes.get("long_name", "")
        given["compared_with"] = tuple(given.get("compared_with", "").split())
        return _checked_once(**given)


_ADAPTERS = {
    name: TypeAdapter(get_type_hints(Metric)[name]) for name in (each.name for each in fields(Metric))
}
_checked_once = lru_cache(Metric)  # a report reads each variable's attributes for every cell


def quantity_of(name: str) -> str:
    """What a variable measures, whether along steps, for each episode or at the end."""
    return name.removeprefix("final_").removeprefix("episode_")
