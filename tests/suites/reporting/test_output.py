import csv
import importlib.util
import re
import shutil
from unittest import mock

import pytest

from suites import cli
from suites.inspection import pictures
from suites.reporting import charts, findings, output, tables
from suites.reporting.report import Report
from tests.suites.reporting.made_up import AWKWARD, awkward, saved, sweep, trial

LAYER = """
import pathlib, torch, unified
pathlib.Path({sign!r}).touch()

class Mine(unified.Layer):
    def __init__(self, p, q):
        super().__init__(p, q, slices=1)

    def allocation(self, x, graph):
        return {s}
"""


def write(results):
    return output.write(Report(results))


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    results = saved(tmp_path_factory.mktemp("report"), sweep(), command="run --seeds 3")
    write(results)
    return results.folder


@pytest.fixture
def no_charts(monkeypatch):
    monkeypatch.setattr(charts, "charts", lambda comparison: [])
    monkeypatch.setattr(charts, "across", lambda section: [])


def page(folder):
    return (folder / "report.html").read_text("utf-8")


def contents(folder):
    paths = [*folder.glob("*.*"), *folder.glob("figures/*")]
    return {path.name: path.read_bytes() for path in paths}


def test_the_page_has_every_part_and_needs_no_other_file(written):
    parts = [
        "gat has the highest test accuracy", "81.10 ± 0.85", "skipped: this graph has no grid",
        "Scores with intervals", "against the number of parameters", "Learning curves",
        "Gaps with intervals", "3.0e-16", "Pictures of S", "run --seeds 3", "abc123", "Abacus",
        "12 ok, 1 skipped, 1 diverged",
    ]  # fmt: skip
    assert [part for part in parts if part not in page(written)] == []
    assert page(written).count("<img ") == 5 + 3  # the charts, and each layer's S
    assert set(re.findall(r'src="(data:|)', page(written))) == {"data:"}


def test_the_page_links_its_files(written):
    linked = set(re.findall(r'href="(?!#|data:)(.*?)"', page(written)))
    assert linked >= {"tables.tex", "paper.tex", "results.csv", "summary.csv"}
    assert all((written / name).exists() for name in linked)


def test_the_command_tests_against_any_row_without_training(written, tmp_path, no_charts, capsys):
    shutil.copytree(written, tmp_path, dirs_exist_ok=True)
    assert cli.command("report", [str(tmp_path), "--against", "fc"]) == 0
    assert "Against fc (per-vertex MLP) (55.10%), ahead of it: gat and gcn." in page(tmp_path)
    assert cli.command("report", [str(tmp_path), "--against", "gnc"]) == 2
    assert "unknown row for --against 'gnc' (did you mean 'gcn'?)" in capsys.readouterr().err


def test_figures_are_vector_files_with_embedded_truetype(written):
    stems = [f"cora-paper-{name}" for name in ("scores", "differences", "curves")] + ["all-time"]
    files = contents(written)
    for stem in stems:
        assert b"<image" not in files[f"{stem}.svg"]
        assert b"/FontFile2" in files[f"{stem}.pdf"]


def test_the_command_rebuilds_the_same_bytes_from_the_records_alone(written, tmp_path, capsys):
    for name in ("records", "predictions"):
        shutil.copytree(written / name, tmp_path / name)
    shutil.copy(written / "manifest.json", tmp_path)
    assert cli.command("report", [str(tmp_path)]) == 0
    assert "81.10 ± 0.85" in capsys.readouterr().out
    assert contents(tmp_path) == contents(written)


def test_a_new_command_replaces_our_figures_and_leaves_the_users(written, tmp_path, no_charts):
    shutil.copytree(written, tmp_path, dirs_exist_ok=True)
    (tmp_path / "figures" / "mine.pdf").write_bytes(b"%PDF")
    write(saved(tmp_path, [trial("svm", 12.5, metrics={"slices": None})]))
    assert [path.name for path in (tmp_path / "figures").iterdir()] == ["mine.pdf"]
    assert "81.10" not in page(tmp_path)


def test_the_picture_of_s_is_drawn_once(written, tmp_path, no_charts, monkeypatch):
    shutil.copytree(written, tmp_path, dirs_exist_ok=True)
    monkeypatch.delattr(pictures, "card")
    write(saved(tmp_path, sweep()))
    assert "figures/allocation-gcn.pdf" in page(tmp_path)


def test_names_stay_text_in_the_page_and_the_csv(tmp_path, scratch):
    write(saved(tmp_path, awkward(), command="<u>"))
    assert not re.search(r"<(b|i|u)>|<script>alert|<img src", page(tmp_path))
    assert "a_b &amp; c" in page(tmp_path)
    with (tmp_path / "results.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert {row["model"] for row in rows} == {*AWKWARD, "'=1+1", "broken"} - {"=1+1"}
    assert rows[-1]["reason"].startswith("'=HYPERLINK")
    assert (rows[0]["test_accuracy"], rows[0]["parameters"]) == ("0.7", "1100")


@pytest.mark.parametrize("recorded", [0, 1])
def test_an_unfinished_sweep_says_so_everywhere(tmp_path, no_charts, recorded):
    records = [trial("gcn", seed=n, metrics={"slices": None}) for n in range(3)]
    results = saved(tmp_path, records[:recorded], trials=[record.trial_id for record in records])
    terminal, words = write(results), f"no record yet for {3 - recorded} of its 3 trials"
    assert words in terminal
    assert words in page(tmp_path)
    assert words in (tmp_path / "tables.md").read_text("utf-8")


def saved_with_users_layer(folder, s):
    source = LAYER.format(sign=str(folder / "ran"), s=s)
    return saved(folder, [trial("mine.py:Mine", source=source)])


def test_a_rebuild_runs_code_from_the_records_only_when_told_to(tmp_path, no_charts):
    saved_with_users_layer(tmp_path, "graph.dense()[None]")
    assert cli.command("report", ["--out", str(tmp_path)]) == 0
    assert not (tmp_path / "ran").exists()
    assert "--trust-layers" in page(tmp_path)
    assert cli.command("report", ["--out", str(tmp_path), "--trust-layers"]) == 0
    assert b"Mine" in (tmp_path / "figures" / "allocation-mine-py-mine.svg").read_bytes()


def test_a_layer_that_cannot_be_drawn_costs_only_its_picture(tmp_path, no_charts):
    assert "80.00" in write(saved_with_users_layer(tmp_path, "1 / 0"))
    assert "S could not be drawn" in page(tmp_path)


def test_a_comparisons_findings_and_table_are_worked_out_once_for_all_formats(scratch):
    with (
        mock.patch.object(findings, "points", wraps=findings.points) as points,
        mock.patch.object(tables, "results", wraps=tables.results) as results,
    ):
        write(saved(scratch, sweep()))
    assert (points.call_count, results.call_count) == (1, 1)


def test_without_matplotlib_there_is_a_page_without_figures(tmp_path, monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda n: None if n == "matplotlib" else find(n)
    )
    write(saved(tmp_path, sweep()))
    assert "pip install matplotlib" in page(tmp_path)
    assert "81.10 ± 0.85" in page(tmp_path)


@pytest.mark.parametrize("command", ["report", "sync", "dashboard"])
def test_a_folder_without_results_is_one_line(command, tmp_path, capsys):
    assert cli.command(command, [str(tmp_path)]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert f"{tmp_path} holds no results" in line
    assert not list(tmp_path.iterdir())
