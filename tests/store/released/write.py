"""How these stores were written, by commit e04a53a. Never write them again.

For each sweep file, `<name>/` is the store, `<name>.npz` what that commit read from it, and
`<name>_grown.npz` what it got by training `grown(name)` from the start.
"""

import tempfile
from contextlib import nullcontext
from pathlib import Path

import numpy as np
from flax.traverse_util import flatten_dict

import dd_rl

HERE = Path(__file__).parent
UNFINISHED = ("pendulum", "interventions", "fixed_data", "own")


def grown(name):
    """The sweep with another seed, and half as much budget again."""
    sweep = dd_rl.Sweep.from_file(HERE / f"{name}.toml")
    budget = next(key for key in ("episodes", "steps", "updates") if getattr(sweep, key))
    return dd_rl.Sweep.from_file(HERE / f"{name}.toml", {"seeds": 2, budget: getattr(sweep, budget) * 3 // 2})


def contents(folder):
    """Every variable, and every run's parameters."""
    results = dd_rl.load(folder)
    arrays = {name: variable.values for name, variable in results.variables.items()}
    for place in np.ndindex(results.finished.shape):
        labels = {axis: value.item() for axis, value in results.finished[place].coords.items()}
        layers = flatten_dict(dd_rl.load_policy(folder, **labels).params)
        arrays[f"params {place}"] = np.concatenate([layers[path].ravel() for path in sorted(layers)])
    return {name: array.astype(str) if array.dtype == object else array for name, array in arrays.items()}


if __name__ == "__main__":
    from tests.helpers import crash_after

    for name in sorted(path.stem for path in HERE.glob("*.toml")):
        sweep, workers = dd_rl.Sweep.from_file(HERE / f"{name}.toml"), 2 if name == "tabular" else 1
        for worker in range(workers):
            with crash_after(1) if name in UNFINISHED else nullcontext():
                dd_rl.run(sweep, HERE / name, batching="padded", worker=(worker, workers))
        np.savez_compressed(HERE / f"{name}.npz", **contents(HERE / name))
        with tempfile.TemporaryDirectory() as folder:
            dd_rl.run(grown(name), folder, batching="padded")
            np.savez_compressed(HERE / f"{name}_grown.npz", **contents(folder))
