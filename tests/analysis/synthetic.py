"""Datasets in the shape that `dd_rl.load` gives, made without training."""

import json

import numpy as np
import xarray

ORDINARY = ("mean_return", "entropy", "softmax_entropy", "loss", "mean_value")


def sweep_results(axes, seeds=8, steps=20, budget="steps", series=(), lags=None, **given):
    """Random series for the ordinary variables and for `series`; `lags` maps further names to their lags.

    `given` maps names to functions of the coordinates (a dataset) and of standard normal noise.
    """
    random = np.random.default_rng(0)
    axes = {"agent": ["a2c"], **axes, "seed": range(seeds)}
    results = xarray.Dataset(coords={**axes, "step": 1000 * np.arange(1, steps + 1)})
    runs = xarray.DataArray(np.zeros([len(each) for each in axes.values()], bool), dims=list(axes))
    hidden = [[int(width) for width in each.split("x")] for each in axes.get("hidden", ["8"])]
    sizes = xarray.DataArray([20 * each[0] + each[0] * sum(each[1:]) for each in hidden], dims="hidden")
    results["parameters"] = runs + (sizes if "hidden" in axes else 160)
    results = results.assign(finished=~runs, diverged=runs.copy(), total_steps=runs + 1000 * steps)

    def noise(*inner):
        shape = [*runs.shape, *(results.sizes[each] for each in inner)]
        return xarray.DataArray(random.normal(size=shape), dims=[*axes, *inner])

    for name in (*ORDINARY, *series):
        results[name] = np.exp(0.3 * noise("step"))
    for name, values in (lags or {}).items():
        results = results.assign_coords(lag=values)
        results[name] = 0.01 * np.exp(0.3 * noise("step", "lag")) * results.lag
    for name, make in given.items():
        results[name] = (make(results, noise("step")) + 0 * results.loss).transpose(*results.loss.dims)
    acts_by_value = results.agent.str.contains("dqn")
    results["softmax_entropy"] = results.softmax_entropy.where(acts_by_value)
    if budget == "updates":
        results = results.assign({name: results[name] * np.nan for name in ORDINARY[:3]})
    for name in [name for name in results if "step" in results[name].dims]:
        results[f"final_{name}"] = results[name].isel(step=-1, drop=True).copy()
    results["final_exact_return"] = runs * np.nan
    sweep = {"seeds": list(range(seeds)), "episodes": None, "steps": None, budget: 1000 * steps}
    return results.assign_attrs(
        sweep=json.dumps(sweep),
        versions=json.dumps({"dd-rl": "0.1.0"}),
        format_version=1,
        device="2 cpu devices",
        matmul_precision="highest",
        compile_seconds=1.0,
        run_seconds=2.0,
    )


def stop(results, after, diverged, **run):
    """Make a run end after that step, as diverged or as unfinished."""
    results.finished.loc[run], results.diverged.loc[run] = False, diverged
    results.total_steps.loc[run] = after
    for name in [name for name in results if "step" in results[name].dims]:
        results[name].loc[{**run, "step": slice(after + 1, None)}] = np.nan
