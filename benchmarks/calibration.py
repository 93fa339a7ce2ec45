"""The level and power of the test for double descent, and the coverage of intervals, on simulated runs.

python benchmarks/calibration.py [SETS]
"""

import sys
import zlib
from collections.abc import Iterator

import numpy as np
import xarray

from dd_rl.analysis import Verdict, aggregate, double_descent
from dd_rl.analysis.stats.comparisons import Comparisons
from dd_rl.analysis.stats.shapes import DOUBLE_DESCENT, PEAK, strength

POINTS, TOP = 24, 12
_PLACES = np.arange(POINTS)
#: In standard deviations of one point's noise. In the last three, one false move would complete a peak.
WITHOUT_A_PEAK = {
    "flat": np.zeros(POINTS),
    "monotone": 8 * np.exp(-_PLACES / 4),
    "barely monotone": -0.01 * _PLACES,
    "U-shaped": 8 * (_PLACES / 11.5 - 1) ** 2,
    "two steps down": np.interp(_PLACES, [0, 1, 22, 23], [16, 8, 8, 0]),
    "rise to a plateau": np.interp(_PLACES, [0, 1], [0, 8]),
    "U with a plateau": np.interp(_PLACES, [0, 1, 2], [8, 0, 8]),
}
NOISES = ("normal", "heavy-tailed", "skewed", "uneven", "diverging")


def with_a_peak(height: float) -> np.ndarray:
    return np.interp(_PLACES, [0, 5, 7, TOP, 17, 23], [8, 0, 0, height, 0, -2])


def noise(random: np.random.Generator, kind: str, sets: int, seeds: int) -> np.ndarray:
    """[set, seed, point]. A quarter of its variance is the seed's own; the rest is AR(1) at 0.7."""
    correlation = 0.25 + 0.75 * 0.7 ** np.abs(_PLACES[:, None] - _PLACES)
    normal = random.normal(size=(sets, seeds, POINTS)) @ np.linalg.cholesky(correlation).T
    match kind:
        case "heavy-tailed":  # Student's t with two degrees of freedom, which has no variance
            return normal / np.sqrt(random.chisquare(2, normal.shape) / 2)
        case "skewed":
            return np.exp(normal)
        case "uneven":  # ten times as large in the middle, as near an interpolation threshold
            return normal * (1 + 9 * np.exp(-(((_PLACES - TOP) / 3) ** 2)))
        case "diverging":
            return np.where(random.random(normal.shape) < 0.05, np.inf, normal)
    return normal


def simulated(curve: np.ndarray, kind: str, sets: int, seeds: int) -> np.ndarray:
    random = np.random.default_rng([NOISES.index(kind), seeds, zlib.crc32(curve.round(6).tobytes())])
    return curve + noise(random, kind, sets, seeds)


def verdicts(curve: np.ndarray, kind: str, sets: int, seeds: int) -> Iterator[Verdict]:
    for values in simulated(curve, kind, sets, seeds):
        results = xarray.Dataset({"loss": (("seed", "size"), values)}, {"size": _PLACES})
        yield double_descent(results, "loss", "size")


def claims(curve: np.ndarray, kind: str, sets: int, seeds: int) -> np.ndarray:
    """The shares of sets with a double descent, and with any peak. It skips the intervals, for speed."""
    found = []
    for values in simulated(curve, kind, sets, seeds):
        comparisons = Comparisons(values.T, 0.95)
        found.append(
            [strength(comparisons.rises, each) > comparisons.critical for each in (DOUBLE_DESCENT, PEAK)]
        )
    return np.mean(found, 0)


def _row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def _share(flags: list[bool]) -> str:
    return f"{100 * np.mean(flags):.1f}" if flags else "-"


def print_level(sets: int) -> None:
    for seeds in (8, 30):
        print(f"\nFalse claims of double descent / of any peak, in % of {sets:,} sets of {seeds} seeds\n")
        _row("curve", *NOISES)
        for name, curve in WITHOUT_A_PEAK.items():
            shares = (100 * claims(curve, kind, sets, seeds) for kind in NOISES)
            _row(name, *(f"{double:.1f} / {peak:.1f}" for double, peak in shares))


def print_power(sets: int) -> None:
    print(f"\nDouble descent found, with normal / heavy-tailed noise, in % of {sets:,} sets\n")
    heights, covered = (1, 2, 4, 8), []
    _row("seeds", *heights)
    for seeds in (6, 8, 15, 30):
        cells = []
        for height in heights:
            found = [list(verdicts(with_a_peak(height), kind, sets, seeds)) for kind in NOISES[:2]]
            cells.append(" / ".join(f"{100 * np.mean([v.detected for v in each]):.0f}" for each in found))
            covered += [(seeds, height, verdict) for each in found for verdict in each]
        _row(seeds, *cells)

    print("\nStatements that were true in those sets, in %\n")
    _row("seeds", "interval of the height", "interval of the place", "bound on a missed peak")
    for count in (6, 8, 15, 30):
        own = [(height, verdict) for seeds, height, verdict in covered if seeds == count]
        peaks = [(height, peak) for height, verdict in own for peak in verdict.peaks]
        _row(
            count,
            _share([peak.height.low <= height <= peak.height.high for height, peak in peaks]),
            _share([peak.place_interval[0] <= TOP <= peak.place_interval[1] for _, peak in peaks]),
            _share([v.peak_bound >= height for height, v in own if v.peak_bound is not None]),
        )


def print_bootstrap_coverage(sets: int) -> None:
    print(f"\nBootstrap 95% intervals that held the truth, in % of {sets:,} sets of normal scores\n")
    _row("seeds", *(statistics := ("mean", "median", "iqm")))
    for seeds in (3, 5, 10, 15, 30):
        scores = xarray.Dataset(
            {"return": (("set", "seed"), np.random.default_rng(seeds).normal(size=(sets, seeds)))}
        )
        found = (aggregate(scores, "return", each) for each in statistics)
        _row(seeds, *(f"{100 * ((each.low < 0) & (each.high > 0)).mean():.0f}" for each in found))


def main() -> None:
    sets = int(sys.argv[1]) if sys.argv[1:] else 1000
    print_level(sets)
    print_power(sets // 2)
    print_bootstrap_coverage(2 * sets)


if __name__ == "__main__":
    main()
