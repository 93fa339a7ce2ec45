"""Which runs exist, and which of them have finished or diverged."""

import xarray

from dd_rl.analysis.dataset.axes import TIME

_EXISTS = "_exists"


def with_states(results: xarray.Dataset, variable: str | None = None) -> xarray.Dataset:
    """Any dataset as results, with a true or false `finished` and `diverged` for each run.

    Cells may have different numbers of seeds, as when sweeps are joined. A run then does not exist where its
    states are NaN. In a dataset without states, it exists and has finished if it has any value.

    Args:
        results: Results, or a dataset from elsewhere.
        variable: In a dataset without states, the only variable whose values show that a run exists.
    """
    states = [results[name] for name in ("finished", "diverged") if name in results]
    if len(states) == 2 and all(each.dtype == bool for each in states):
        return _without_unused_seeds(results)
    found = states[0].notnull() if states else _has_values(results, variable)
    diverged = results.diverged == 1 if "diverged" in results else xarray.zeros_like(found)
    finished = results.finished == 1 if "finished" in results else found & ~diverged
    return _without_unused_seeds(results.assign({"finished": finished, "diverged": diverged, _EXISTS: found}))


def _has_values(results: xarray.Dataset, variable: str | None) -> xarray.DataArray:
    sizes = {axis: size for axis, size in results.sizes.items() if axis not in (*TIME, "lag")}
    found = xarray.DataArray(False).expand_dims(sizes)
    for name in [variable] if variable in results else list(results):
        known = results[name].notnull()
        found = found | known.any([each for each in known.dims if each not in sizes])
    return found


def _without_unused_seeds(results: xarray.Dataset) -> xarray.Dataset:
    if _EXISTS not in results or "seed" not in results.dims:
        return results
    used = results[_EXISTS].any([each for each in results[_EXISTS].dims if each != "seed"]).values
    return results.isel(seed=used) if used.any() and not used.all() else results


def only_states(results: xarray.Dataset) -> xarray.Dataset:
    """The results without anything that was measured."""
    return results[[each for each in ("finished", "diverged", "parameters", _EXISTS) if each in results]]


def exists(results: xarray.Dataset) -> xarray.DataArray:
    """False for the seeds that a cell lacks and others have."""
    return results[_EXISTS] if _EXISTS in results else results.diverged.notnull()


def unfinished(results: xarray.Dataset) -> xarray.DataArray:
    return exists(results) & (results.finished != 1) & (results.diverged != 1)


def seed_counts(results: xarray.Dataset) -> tuple[int, int]:
    """The fewest and the most seeds in any cell that has some."""
    counts = exists(results).sum("seed").values
    most = int(counts.max())
    return int(counts.min(where=counts > 0, initial=most)), most
