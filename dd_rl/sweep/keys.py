"""The dotted keys by which a grid or a variant names a setting."""

from collections.abc import Iterable, Mapping
from typing import Any

from dd_rl import agents
from dd_rl.errors import InputError, shown, suggestion
from dd_rl.experience import Data
from dd_rl.networks import Network
from dd_rl.optimizers import Optimizer
from dd_rl.other_names import counterpart
from dd_rl.settings import mistake, spelled, squash
from dd_rl.sweep.tables import dotted, without_detour

_TABLES = ("agent", "env", "network", "optimizer", "data")  # whose settings can vary


def checked_keys(table: Mapping[str, Any]) -> dict[str, Any]:
    """The settings in the `table` of a grid or a variant, by their dotted keys in the usual spelling."""
    result: dict[str, Any] = {}
    for key, value in dotted(table).items():
        usual = _checked_key(key)
        if overlaps(usual, result):
            raise mistake(key, "is set twice; keep one")
        result[usual] = value
    return result


def overlaps(key: str, others: Iterable[str]) -> bool:
    """Whether one of the `others` is the same setting as `key`, a part of it, or holds it."""
    own = squash(key).split(".")
    for other in (squash(each).split(".") for each in others):
        shorter = min(len(own), len(other))
        # The only key without a dot is `interventions`, and settings within that list go along with it.
        if own == other or (shorter > 1 and own[:shorter] == other[:shorter]):
            return True
    return False


def _checked_key(key: str) -> str:
    first, _, rest = without_detour(key).partition(".")
    table = spelled(first, [*_TABLES, "interventions"])
    if table == "interventions" and not rest:
        return table
    if table is None or not rest:
        usual = [f"agent.{name}" for cls in agents.BUILT_IN.values() for name in cls.model_fields]
        usual += [f"network.{name}" for name in Network.model_fields]
        usual += [f"optimizer.{name}" for name in Optimizer.model_fields]
        usual += [f"data.{name}" for name in Data.model_fields]
        hint = next((f"did you mean {each!r}?" for each in usual if each.endswith(f".{key}")), None)
        hint = hint or counterpart(key, [], "sweep")
        hint = hint or suggestion(key, [*(f"{table}.{rest or 'KEY'}" for table in _TABLES), "interventions"])
        raise InputError(f"{shown(key)}: is not the dotted key of a setting that can vary; {hint}")
    if table == "interventions" and squash(rest) in ("name", "label"):
        raise InputError(
            f'{key}: cannot vary here; write lists, such as interventions = [{{name = "chain"}}]'
        )
    if (table, squash(rest)) == ("agent", "name") or squash(rest) == "label":
        raise InputError(f"{key}: cannot vary here; write one [[{table}]] entry for each instead")
    return f"{table}.{rest}"
