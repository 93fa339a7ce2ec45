import html
import re
import shutil
import subprocess

import numpy as np
import pytest
import scipy.stats
from markdown_it import MarkdownIt

from dd_rl import InputError
from dd_rl.analysis import export, latex_table, markdown_table
from dd_rl.analysis.report.markup import as_latex
from tests.analysis.synthetic import stop, sweep_results

LABELS = [
    "[x] 50% & a_b #1 {$x$}",
    r"*\input{none} ~ ^^5c \\",
    "<b>a|b</b> &amp; `c` _d_ **e** \\|",
    "[a](b) ![c](d) www.example.org :smile:",
    "a--b \"c\" 'd' !`",
    "été ñ ç ß τ λ Δ 4×4 学习率 ð",
]


@pytest.fixture(scope="module")
def results():
    return sweep_results({"my_axis": [*LABELS, "two\nlines"]}, seeds=3, steps=2)


def test_markdown_shows_labels_as_they_are_and_students_intervals(results, tmp_path):
    export(results, tmp_path / "table.md")
    page = MarkdownIt("commonmark").enable("table").render((tmp_path / "table.md").read_text("utf-8"))
    assert set(re.findall(r"<(\w+)", page)) == {"table", "thead", "tbody", "tr", "th", "td", "p"}
    rows = [re.findall(r"<t[dh][^>]*>(.*)</t[dh]>", row) for row in page.split("<tr>")[1:]]
    assert [html.unescape(row[1]) for row in rows] == ["my_axis", *LABELS, r"two\nlines"]
    last = results.mean_return.values[0, 0, :, -1]
    half_width = scipy.stats.t.ppf(0.975, 2) * scipy.stats.sem(last)
    assert rows[1][rows[0].index("return")] == f"{last.mean():.3f} ± {half_width:.3f}"


def test_latex_escapes_what_it_would_read_as_commands():
    assert as_latex(LABELS[0]) == r"{[}x{]} 50\% \& a\_b \#1 \{\$x\$\}"
    assert as_latex(r"\é--τ学") == r"\textbackslash{}\'{e}-\kern0pt-$\tau$\ddrlchar{学}{5B66}"


@pytest.mark.parametrize(("engine", "package"), [("pdflatex", ""), ("lualatex", r"\usepackage{booktabs}")])
def test_latex_compiles_and_shows_the_labels(results, tmp_path, engine, package):
    if not (shutil.which(engine) and shutil.which("pdftotext")):
        pytest.skip(f"needs {engine} and pdftotext on the PATH")
    export(results, tmp_path / "table.tex")
    body = r"\begin{document}\tiny\input{table}\par\input{table}\end{document}"
    (tmp_path / "paper.tex").write_text(r"\documentclass{article}" + package + body)
    subprocess.run([engine, "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True, check=True)
    text = subprocess.check_output(["pdftotext", "-layout", "paper.pdf", "-"], cwd=tmp_path, text=True)
    for expected in ("[x] 50% &", r"\input{none}", "<b>a|b</b>", "a--b", "[U+5B66]"):
        assert expected in text


def test_columns_can_be_chosen_and_a_diverged_seed_shows():
    results = sweep_results({"agent": ["a2c", "dqn"]}, seeds=2, steps=2)
    results["tiny"] = 2e-5 * results.finished
    assert markdown_table(results, "return").split("\n")[0].split() == ["|", "agent", "|", "return", "|"]
    stop(results, 1000, diverged=True, agent="dqn", seed=1)
    lines = latex_table(results, ["tiny"]).splitlines()
    assert [" ".join(line.split()) for line in lines if " & " in line] == [
        r"agent & tiny & diverged \\",
        r"a2c & $2.00{\times}10^{-5} \pm 0.00{\times}10^{0}$ & 0 \\",
        r"dqn & -- & 1 \\",
    ]
    assert "any diverged seed has no mean" in lines[1]
    with pytest.raises(InputError, match="did you mean 'return'"):
        latex_table(results, ["retrn"])
    with pytest.raises(InputError, match="with all of their variables"):
        latex_table(results[["loss"]] * np.float32(2))
