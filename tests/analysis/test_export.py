import csv
import json
import sys
from pathlib import Path

import pandas
import pyarrow.parquet
import pytest
import xarray

import dd_rl
from dd_rl import cli
from dd_rl.analysis import export
from dd_rl.analysis.dataset import tidy
from tests.analysis.synthetic import stop, sweep_results

STORED = Path(__file__).parents[1] / "store/version_1"


@pytest.fixture(params=["stored", "with lags"])
def results(request):
    if request.param == "stored":
        return dd_rl.load(STORED)
    axes = {"agent": ["a2c", "dqn"], "slippery": [True, False], "gamma": [0.9, 0.99]}
    made = sweep_results(axes, seeds=3, steps=4, lags={"greedy_churn": [1, 20]})
    stop(made, 2000, diverged=True, agent="dqn", seed=1)
    return made


@pytest.mark.parametrize(("suffix", "read"), [("csv", pandas.read_csv), ("parquet", pandas.read_parquet)])
def test_a_table_holds_every_value_once(results, tmp_path, monkeypatch, suffix, read):
    monkeypatch.setattr(tidy, "_ROWS_AT_ONCE", 50)
    export(results, tmp_path / f"out.{suffix}")
    table = read(tmp_path / f"out.{suffix}").astype({"hidden": str} if "hidden" in results.dims else {})
    for name, values in results.items():
        further = [each for each in results.dims if each not in values.dims]
        rows = table[table[further].isna().all(axis=1) & table[name].notna()]
        found = {tuple(row[:-1]): row[-1] for row in rows[[*values.dims, name]].itertuples(index=False)}
        assert len(found) == len(rows)
        assert found == pytest.approx(values.to_series().dropna().to_dict(), rel=1e-6)
    assert table.diverged.notna().all()


def test_netcdf_opens_as_the_same_dataset_and_parquet_keeps_the_sweep(results, tmp_path):
    export(results, tmp_path / "out.nc")
    xarray.testing.assert_identical(xarray.load_dataset(tmp_path / "out.nc"), results)
    export(results, tmp_path / "out.parquet")
    assert json.loads(pyarrow.parquet.read_schema(tmp_path / "out.parquet").metadata[b"sweep"])["seeds"]


def test_labels_stay_text_in_a_spreadsheet(tmp_path):
    plain, formulas = ["<b>=1+1", 'a,"b"\nc', "été", "-0.5"], ["=1+1", "+1+1", "-1+1", "@SUM(1)", " =1"]
    export(sweep_results({"variant": plain + formulas}, seeds=1, steps=1), tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8", newline="") as file:
        labels = [row["variant"] for row in csv.DictReader(file)]
    assert labels == 2 * (plain + [f"'{each}" for each in formulas])


def test_a_failed_export_leaves_the_old_file(tmp_path):
    broken = dd_rl.load(STORED).assign(note=lambda results: results.total_steps * 1j)
    (tmp_path / "out.parquet").write_text("old")
    with pytest.raises(pyarrow.ArrowException):
        export(broken, tmp_path / "out.parquet")
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("out.parquet", "old")]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["export", STORED, "out.xlsx"], "should end in .csv, .parquet or .nc"),
        (["export", STORED, "taken/out.csv"], "cannot write taken/out.csv"),
        (["export", ".", "out.csv"], "holds no dd-rl results"),
        (["report", "."], "holds no dd-rl results"),
    ],
)
def test_bad_input_exits_with_2_and_writes_nothing(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["dd-rl", *map(str, arguments)])
    Path("taken").touch()
    with pytest.raises(SystemExit, match="2"):
        cli.main()
    assert message in capsys.readouterr().err
    assert [each.name for each in tmp_path.iterdir()] == ["taken"]


def test_one_run_or_one_variable_exports(tmp_path):
    results = dd_rl.load(STORED)
    run = results.sel(agent="dqn", hidden="3", seed=1)
    export(run, tmp_path / "run.csv")
    table = pandas.read_csv(tmp_path / "run.csv")
    assert table.episode_length.dropna().tolist() == run.episode_length.values.tolist()
    export(results[["episode_return"]], tmp_path / "returns.parquet")
    table = pandas.read_parquet(tmp_path / "returns.parquet")
    assert table.episode_return.tolist() == results.episode_return.values.ravel().tolist()
