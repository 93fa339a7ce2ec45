"""The paper's claims as numbers, from the results of double_descent.toml.

python experiments/double_descent_claims.py [DIR]
"""

import sys

import xarray

import dd_rl
from dd_rl.analysis import mean_interval

NEAR_ZERO = 0.1  # nats; a uniform policy has 1.386


def estimate(values: xarray.DataArray) -> str:
    interval = mean_interval(values)
    return f"{float(interval['mean']):.3f} ± {float(interval.high - interval['mean']):.3f}"


def row(runs: xarray.Dataset) -> dict[str, str]:
    def entropy(first: int, last: int) -> xarray.DataArray:
        return runs.episode_entropy.sel(episode=slice(first, last)).mean("episode")

    early, late = entropy(1901, 2000), entropy(2001, 5000)
    return {
        "network": runs.hidden.item(),
        "entropy, 1,901–2,000": estimate(early),
        f"seeds below {NEAR_ZERO} there": f"{int((early < NEAR_ZERO).sum())} of {early.size}",
        "entropy, 2,001–5,000": estimate(late),
        "its SD over seeds": f"{float(late.std(ddof=1)):.3f}",
        "3,251–3,750 less the 500 before": estimate(entropy(3251, 3750) - entropy(2751, 3250)),
        "final exact return": estimate(runs.final_exact_return),
    }


def main() -> None:
    a2c = dd_rl.load(sys.argv[1] if sys.argv[1:] else "results/double_descent").sel(agent="a2c")
    rows = [row(a2c.sel(hidden=hidden)) for hidden in a2c.hidden.values]
    for cells in (rows[0].keys(), ["---"] * len(rows[0]), *(each.values() for each in rows)):
        print("| " + " | ".join(cells) + " |")


if __name__ == "__main__":
    main()
