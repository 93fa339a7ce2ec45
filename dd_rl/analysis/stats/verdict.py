"""What the test for double descent found, as numbers and in words."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from dd_rl.analysis.dataset.axes import TIME
from dd_rl.analysis.dataset.wording import counted, display_name, number
from dd_rl.analysis.stats.comparisons import fewest_seeds
from dd_rl.analysis.stats.runs import RunCounts

_ENOUGH_SEEDS = 10  # below this only a peak of several standard deviations is likely to be found


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float


class Change(NamedTuple):
    kind: str  # "descent" where the curve gets better, and "rise" where it gets worse
    start: Any
    end: Any
    size: Interval  # a ratio if the test used logarithms, and else a difference


class Fit(NamedTuple):
    """What the training error does at a peak."""

    variable: str
    height: Interval | None  # the factor by which it rises, if it peaks there too


class Peak(NamedTuple):
    """Where the curve is at its worst, between a rise and a descent."""

    place: Any
    place_interval: tuple[Any, Any]  # the first and last places that could be the worst
    height: Interval  # the size of the rise
    fit: Fit | None = None  # None if no training error was measured around it

    @property
    def unstable(self) -> bool:
        """Whether the training error peaks too, which makes it a failure to fit and not interpolation."""
        return self.fit is not None and self.fit.height is not None


@dataclass(frozen=True)
class Verdict:
    """What `double_descent` found. `str(verdict)` says it in words.

    Attributes:
        variable: The curve that was tested.
        along: The dimension that it runs along.
        higher_is_better: Whether a descent is a rise in the variable.
        log: Whether seeds were compared by ratio, so that sizes are factors.
        level: The confidence at which all of its statements hold together.
        seeds: How many were tested.
        points: How many points of the curve were tested.
        left_out: How many places some seed has no value for.
        runs: The counts of all, of diverged and of unfinished runs.
        changes: The descents and rises in turn, or None if there was too little to test.
        peaks: Each worst point between a rise and a descent.
        p_value: Of a descent, a rise and a descent, whatever the training error does.
        peak_p_value: Of a rise and then a descent, whatever came before.
        peak_bound: If no peak was found, the largest that could have been missed.
        unpaired_seeds: How many seeds were left out because only some places have them.
        title: What its sentences call the variable.
        setting: How they begin, such as "During training".
        unit: What they count places in, along time.
        fit_title: What they call the training error.
    """

    variable: str
    along: str
    higher_is_better: bool
    log: bool
    level: float
    seeds: int
    points: int
    left_out: int
    runs: RunCounts
    changes: tuple[Change, ...] | None = None
    peaks: tuple[Peak, ...] = ()
    p_value: float = math.nan
    peak_p_value: float = math.nan
    peak_bound: float | None = None
    unpaired_seeds: int = 0
    title: str = "the curve"
    setting: str = "Along its axis"
    unit: str = ""
    fit_title: str = ""

    @property
    def descents(self) -> int:
        """How many there are at least. Recovering from instability is not one."""
        falls = sum(each.kind == "descent" for each in self.changes or ())
        return falls - sum(peak.unstable for peak in self.peaks)

    @property
    def unstable(self) -> bool:
        """Whether there are peaks, and the training error peaks with every one."""
        return bool(self.peaks) and all(peak.unstable for peak in self.peaks)

    @property
    def detected(self) -> bool:
        """Whether there is a descent, a rise and a second descent."""
        return self.descents >= 2

    @property
    def shape(self) -> str:
        if self.changes is None:
            return "too few seeds" if self.seeds < fewest_seeds(self.level) else "too few points"
        if self.detected:
            return "double descent" if self.descents == 2 else "multiple descent"
        if self.unstable:
            return "instability"
        if self.peaks:
            return "peak without a first descent"
        return (
            "U-shaped"
            if len(self.changes) == 2
            else self.changes[0].kind
            if self.changes
            else "no change found"
        )

    @property
    def headline(self) -> str:
        if self.changes is None:
            return f"Not tested: {self.shape}"
        if not self.peaks:
            return "No double descent found"
        if self.unstable:
            return "Instability, not double descent"
        return (
            self.shape.capitalize()
            if self.detected
            else "No double descent found: it gets worse and then better, with no gain before"
        )

    @property
    def explanation(self) -> str:
        sentences = [
            *self._findings(),
            self.runs.note("they count as the worst", "they count where measured"),
        ]
        if self.left_out:
            sentences.append(f"Left out: {counted(self.left_out, 'place')} where some seed has no value.")
        if self.unpaired_seeds:
            sentences.append(f"Left out: {counted(self.unpaired_seeds, 'seed')} that only some places have.")
        return " ".join(filter(None, sentences))

    def __str__(self) -> str:
        return f"{self.headline}. {self.explanation}"

    def _findings(self) -> list[str]:
        confidence = f"{100 * self.level:g}%"
        if self.changes is None:
            return [
                f"A test at {confidence} needs {fewest_seeds(self.level)} seeds and 3 points, and this has "
                f"{counted(self.seeds, 'seed')} and {counted(self.points, 'point')}."
            ]
        better, worse = ("rises", "falls") if self.higher_is_better else ("falls", "rises")
        course = ", then ".join(
            f"{better if each.kind == 'descent' else worse} by {_size(each.size, self.log)} "
            f"from {self._place(each.start)} to {self._place(each.end)}"
            for each in self.changes
        )
        p_value = self.p_value if self.detected else self.peak_p_value
        extreme = "dip" if self.higher_is_better else "peak"
        sentences = [f"{self.setting}, {self.title} {course or 'shows no clear change'}."]
        for peak in self.peaks:
            first, last = map(self._place, peak.place_interval)
            between = f", or anywhere from {first} to {last}" if first != last else ""
            sentences.append(f"There is a {extreme} at {self._place(peak.place)}{between}.")
            if peak.fit is not None:
                sentences.append(_fit_in_words(peak.fit, self.fit_title))
        if self.peak_bound == math.inf:
            sentences.append(f"These runs cannot rule out a {extreme} of any size.")
        elif self.peak_bound == (1 if self.log else 0):
            sentences.append(f"A {extreme} at any of these points is ruled out.")
        elif self.peak_bound is not None:
            bound = _size([self.peak_bound], self.log)
            sentences.append(f"A {extreme} of up to {bound} could have been missed.")
        sentences.append(
            f"This holds with {confidence} confidence, from {self.seeds:,} seeds and {self.points} points"
            + (f" (p = {p_value:.2g})." if self.peaks else ".")
        )
        if self.seeds < _ENOUGH_SEEDS and not self.detected:
            sentences.append("So few seeds show only large changes.")
        return sentences

    def _place(self, label: Any) -> str:
        return f"{self.unit} {label:,}" if self.along in TIME else display_name(self.along, label)


def _fit_in_words(fit: Fit, title: str) -> str:
    if fit.height is None:
        return f"No peak was found there in the training error ({title})."
    return (
        f"The training error ({title}) peaks there too, rising by {_size(fit.height, log=True)}: "
        "that is a failure to fit, and not interpolation."
    )


def _ratio_or_difference(value: float, log: bool) -> str:
    if log and 1 < value < 1.095:  # its digits that matter come after the 1
        return f"{value:.{1 - math.floor(math.log10(value - 1))}f}"
    return number(value)


def _size(values: Interval | list[float], log: bool) -> str:
    first, *ends = (_ratio_or_difference(each, log) for each in values)
    # An interval is stricter than the test, so a change that is barely significant has no lower bound.
    unbounded = ends and values[1] <= (1 if log else 0)
    interval = f" (at most {ends[1]})" if unbounded else f" ({' to '.join(ends)})" if ends else ""
    return ("a factor of " if log else "") + first + interval
