"""Figures in the user's axes, figure, style and size."""

import io

import matplotlib
import numpy as np
import pytest
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

from dd_rl import InputError, analysis
from tests.analysis.synthetic import sweep_results

_SERIES = ["sharpness", "test_error", "true_value", "eval_return"]
RESULTS = sweep_results({"hidden": ["2", "4", "8"]}, 2, 3, series=_SERIES, lags={"greedy_churn": [1, 2]})
ARGUMENTS = {
    **dict.fromkeys(["learning_curves", "overestimation", "generalization_curves", "probe_curves"], ()),
    **dict.fromkeys(["churn_curves", "capacity_curves", "capacity_heat_map"], ()),
    **dict.fromkeys(["curves", "aggregate_figure", "profile_figure"], ("loss",)),
    "improvement_figure": ("loss", "hidden", "2"),
    "association_figure": ("sharpness", "loss"),
}


def saved(figure):
    figure.savefig(file := io.BytesIO(), format="pdf")
    return file.getvalue()


@pytest.mark.parametrize("name", ARGUMENTS)
def test_every_figure_draws_in_the_users_axes_and_leaves_the_rest_alone(name):
    figure, before = Figure((5, 3)), dict.copy(matplotlib.rcParams)
    other, ax = figure.subplots(1, 2)
    assert getattr(analysis, name)(RESULTS, *ARGUMENTS[name], ax=ax) is figure
    assert ax.has_data() and ax.get_xlabel()
    assert not (other.has_data() or figure.texts or figure.legends)
    assert figure.get_size_inches().tolist() == [5, 3]
    assert dict.copy(matplotlib.rcParams) == before


def test_one_axes_gets_the_return_and_a_second_call_adds_to_it():
    ax = Figure().subplots()
    ax.set_title("$\\alpha$")
    analysis.learning_curves(RESULTS.sel(hidden="2"), ax=ax)
    analysis.learning_curves(RESULTS.sel(hidden="8", step=[1000, 2000]), ax=ax)
    first, second = ax.lines
    np.testing.assert_allclose(first.get_ydata(), RESULTS.mean_return[0, 0].mean("seed"))
    assert first.get_color() != second.get_color()
    assert (second.get_label(), ax.get_xlim(), ax.get_title()) == ("A2C, hidden = 8", (0, 3000), "$\\alpha$")


def test_a_grid_of_axes_and_a_subfigure_get_the_same_panels_and_labels_stay_text():
    results = sweep_results({"variant": ["$x_$", "b"], "interventions": ["$y_$", "c"]}, 2, 3)
    figure = Figure((10, 4), layout="constrained")
    left, right = figure.subfigures(1, 2)
    given = left.subplots(2, 2)
    assert analysis.learning_curves(results, ax=given) is analysis.learning_curves(results, figure=right)
    for ours, theirs in zip(right.axes, given.flat, strict=True):
        np.testing.assert_array_equal(ours.lines[1].get_xydata(), theirs.lines[1].get_xydata())
        assert (ours.get_title(), ours.get_ylim()) == (theirs.get_title(), theirs.get_ylim())
    document = saved(figure)  # which would fail on bad mathematics
    assert b"/FontFile2" in document and b"/Type3" not in document


def test_a_column_has_its_width_truetype_fonts_and_its_caption_apart():
    figure = analysis.learning_curves(RESULTS, size="column")
    document = saved(figure)
    assert b"/FontFile2" in document and b"/Type3" not in document
    assert figure.get_figwidth() == 3.25
    box = figure.get_tightbbox()
    assert box.x0 >= 0 and box.y0 >= 0 and box.x1 <= 3.25 and box.y1 <= figure.get_figheight()
    assert (figure.get_supxlabel(), figure.get_label()) == ("", "Mean of 2 seeds with its 95% interval.")
    assert analysis.curves(RESULTS, "loss", size=(4, 2)).get_size_inches().tolist() == [4, 2]


def test_a_page_among_others_has_the_documents_type_of_font():
    figure = analysis.curves(RESULTS, "loss")

    def document(save):
        with PdfPages(file := io.BytesIO(), metadata={"CreationDate": None}) as pages:
            save(figure, pages, format="pdf")
        return file.getvalue()

    assert document(lambda _, *given, **more: figure.savefig(*given, **more)) == document(Figure.savefig)


def test_the_users_style_comes_before_ours():
    style = {
        "font.size": 14,
        "font.family": "serif",
        "lines.linewidth": 3,
        "axes.facecolor": "#eeeeee",
        "axes.prop_cycle": matplotlib.cycler(color=["red", "green", "blue"]),
        "figure.figsize": (5, 4),
    }
    with matplotlib.rc_context(style):
        figure = analysis.curves(RESULTS, "loss")
    (ax,) = figure.axes
    assert (ax.xaxis.label.get_fontsize(), ax.xaxis.label.get_fontfamily()) == (14, ["serif"])
    assert [(line.get_color(), line.get_linewidth()) for line in ax.lines[:2]] == [("red", 3), ("green", 3)]
    assert ax.spines.top.get_visible()
    assert figure.get_size_inches().tolist() == [5, 4]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ax": Figure().subplots(3)}, "2 × 1 panels, and ax has 3"),
        ({"ax": Figure()}, "pass it as figure="),
        ({"figure": "a.pdf"}, "should be a matplotlib Figure"),
        ({"figure": Figure(), "size": 3}, "only one of"),
        ({"size": "colum"}, 'should be "column"'),
        ({"size": (3, float("nan"))}, "in inches"),
    ],
)
def test_bad_places_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        analysis.learning_curves(RESULTS, **options)
