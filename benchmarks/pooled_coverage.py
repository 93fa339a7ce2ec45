"""How often a 95% interval that pools five cells holds the truth, on normal scores."""

import numpy as np
import xarray

from dd_rl.analysis import aggregate, performance_profile, probability_of_improvement

SETS, CELLS = 1000, 5


def coverages(seeds: int, shared: float, shared_seeds: bool) -> list[float]:
    """For each statistic, where that share of the variance is common to an agent's runs with one seed."""
    random = np.random.default_rng(seeds)
    own, common = (random.normal(size=(SETS, 2, cells, seeds)) for cells in (CELLS, 1))
    scores = np.sqrt(1 - shared) * own + np.sqrt(shared) * common
    both = xarray.Dataset({"return": (("set", "agent", "cell", "seed"), scores)})
    one, options = both.isel(agent=0), {"over": "cell", "shared_seeds": shared_seeds, "resamples": 500}
    found = [(aggregate(one, "return", each, **options), 0.0) for each in ("mean", "median", "iqm")]
    found.append((performance_profile(one, "return", [0], **options), 0.5))
    found.append((probability_of_improvement(both, "return", "agent", 0, **options), 0.5))
    return [float(((each.low <= truth) & (each.high >= truth)).mean()) for each, truth in found]


def main() -> None:
    print("| seeds | shared variance | shared_seeds | mean | median | iqm | profile | improvement |")
    cases = [(seeds, shared, True) for seeds in (3, 5, 10, 20) for shared in (0, 0.5)]
    for case in [*cases, (20, 0.5, False)]:
        print("|", " | ".join([*map(str, case), *(f"{each:.0%}" for each in coverages(*case))]), "|")


if __name__ == "__main__":
    main()
