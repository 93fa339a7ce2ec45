"""The record as a picture."""

from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator, PercentFormatter

from comparison.record import PEERS, Limits, Record, Result, Side
from comparison.verdict import Gain, share, times
from dd_rl.analysis.figures.style import GREY, styled

_BLUE = "#0072b2"
_SPLIT = {"marker": "D", "markersize": 4.5, "color": "black", "markerfacecolor": "white", "linestyle": ""}


def _at_right(axes: Axes, place: int, text: str) -> None:
    axes.text(1.01, place, text, transform=axes.get_yaxis_transform(), va="center")


def _gain(axes: Axes, place: int, gain: float | None, split: float | None) -> None:
    if gain is None:
        return
    axes.barh(place, gain - 1, left=1, height=0.62, color=_BLUE)
    _at_right(axes, place, times(gain))
    if split is not None:
        axes.plot(split, place, **_SPLIT)


def _row(panels: list[Axes], place: int, result: Result, limits: Limits | None) -> None:
    speed, whole, limit = panels
    if gain := Gain.over(result, PEERS):
        split = Gain.over(result, [Side.SPLIT])
        _gain(speed, place, gain.speed, split and split.speed)
        _gain(whole, place, gain.whole_process, split and split.whole_process)
        speed.plot(gain.speed_range, [place] * 2, color="black", linewidth=0.9)
    fraction, name = share(result, limits)
    limit.barh(place, fraction, height=0.62, color=_BLUE)
    _at_right(limit, place, f"{fraction:.0%} of {name}")


@styled
def draw(record: Record, path: Path) -> None:
    rows = {name: result for name, result in record.rows.items() if result.needs}
    if not rows:
        return
    figure = Figure(figsize=(11, 1.3 + 0.27 * len(rows)), layout="constrained")
    figure.get_layout_engine().set(wspace=0.06)
    speed, whole, limit = panels = figure.subplots(1, 3, sharey=True, width_ratios=[3, 3, 2])
    for place, result in enumerate(rows.values()):
        _row(panels, place, result, record.limits)
    for axes, title in ((speed, "Steps per second"), (whole, "Whole process, cold cache")):
        axes.set(xscale="log", title=title, xlabel="Gain over the fastest peer")
        axes.axvline(1, color=GREY, linewidth=0.8)
        axes.set_xlim(min(0.8, axes.get_xlim()[0]), max(5.5, axes.get_xlim()[1]))
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_minor_locator(NullLocator())
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}×"))
    limit.set(xlim=(0, 1), title="Use of the machine", xlabel="Share of the nearer limit")
    limit.xaxis.set_major_formatter(PercentFormatter(1))
    speed.set_yticks(range(len(rows)), [name + " (held out)" * each.held_out for name, each in rows.items()])
    speed.set_ylim(len(rows) - 0.4, -0.6)
    for axes in panels:
        axes.grid(axis="y", visible=False)
        axes.tick_params(axis="y", length=0)
    legend = {
        "range over repeats": {"color": "black", "linewidth": 0.9},
        f"gain over {Side.SPLIT}": _SPLIT,
    }
    handles = [Line2D([], [], label=label, **style) for label, style in legend.items()]
    figure.legend(handles=handles, loc="outside lower center", ncols=len(handles))
    figure.savefig(path, dpi=150)
