"""The files for a paper's experiments section."""

import re
import shutil
from pathlib import Path

import pytest

from suites import cli
from suites.config import model_names
from suites.data import catalogue
from suites.reporting import output
from suites.reporting.paper.citations import Bibliography
from suites.reporting.report import Report
from suites.store.records import NetworkFacts
from suites.store.results import REPORTS
from tests.suites import toys
from tests.suites.reporting import made_up
from tests.suites.reporting.typesetting import needs_latex, typeset

pytestmark = pytest.mark.needs("igraph")

STUDY = """
models = ["gcn", "gat", "one-head=gat", "forest"]
seeds = 2
one-head.heads = 1
forest.n_estimators = 5

[[parts]]
models = ["gcn"]
depth = [1, 3]

[[parts]]
models = ["gcn"]
edge_noise = 0.5
"""
CLASSES = {
    "one column": r"\documentclass{article}",
    "two columns, natbib": r"\documentclass[twocolumn]{article}\usepackage[numbers]{natbib}",
}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    toys.write_tables(folder)
    (folder / "study.toml").write_text(STUDY)
    flags = ["--config", "study.toml", "--out", "out", "--epochs", "8", "--threads", "1"]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert cli.main(["run", *toys.OWN, *flags, "--no-tracking"]) == 0
    return folder / "out"


def paper(folder, results, preamble):
    """Copy the files that the section's first lines name into a paper, and compile that."""
    (folder / "experiments").mkdir()
    for name in ("section.tex", "section.bib", "tables", "figures"):
        copy = shutil.copytree if (results / name).is_dir() else shutil.copy
        copy(results / name, folder / "experiments" / name)
    (folder / "paper.tex").write_text(
        rf"{preamble}\usepackage{{booktabs,graphicx}}\begin{{document}}"
        r"\input{experiments/section}\bibliographystyle{plain}"
        r"\bibliography{experiments/section}\end{document}"
    )
    typeset(folder / "paper.tex")


def cells(study, table, row):
    (line,) = re.findall(rf"^(?:\\quad )?{row} &.*", text(study, f"tables/{table}.tex"), re.M)
    return [cell.strip(" \\") for cell in line.split("&")[1:]]


def text(study, name):
    return (study / name).read_text("utf-8")


@needs_latex
@pytest.mark.parametrize("preamble", CLASSES.values(), ids=CLASSES)
def test_the_section_compiles_unchanged_from_a_folder_of_the_paper(study, tmp_path, preamble):
    paper(tmp_path, study, preamble)


@needs_latex
def test_awkward_names_and_lost_trials_compile_too(tmp_path):
    results = made_up.saved(tmp_path / "out", made_up.awkward() + made_up.sweep())
    output.write(Report(results))
    paper(tmp_path, results.folder, CLASSES["one column"])


def test_the_section_has_what_was_run_and_nothing_else(study):
    section = text(study, "section.tex")
    tables = ["main", "ablations", "costs", "data", "settings-1"]
    figures = ["sweep-depth", "sweep-edge_noise", "smoothing", "parameters", "time"]
    assert re.findall(r"tables/([\w-]+)\}", section) == tables
    assert re.findall(r"figures/all-([\w-]+)\.pdf", section) == figures
    assert {f"tables/{name}.tex" for name in tables} < set(REPORTS)
    assert "at most 8 epochs" in section
    assert "2 seeds on one split" in section


def test_a_variant_is_an_ablation_and_no_rival(study):
    assert "one-head" not in text(study, "tables/main.tex")
    assert "one-head has heads=1" in text(study, "tables/ablations.tex")
    (full, _), (variant, gap) = (cells(study, "ablations", row) for row in ("gat", "one-head"))
    full, variant = (float(score.split()[0]) for score in (full, variant))
    assert float(gap.replace("$", "").strip("{*}")) == pytest.approx(variant - full, abs=0.011)


def test_no_verdict_passes_over_a_lost_trial_or_the_trivial_score(tmp_path, scratch):
    records = [*made_up.seeds("gcn", [60, 61]), *made_up.seeds("fc", [30, 31])]
    records += [*made_up.seeds("mine", [90, 91]), made_up.trial("mine", seed=2, status="failed")]
    trivial = made_up.constant({"test_accuracy": 0.7})
    output.write(Report(made_up.saved(tmp_path, records, **trivial)))
    section = text(tmp_path, "section.tex")
    assert "gcn has the best mean among the models that finished every trial." in section
    assert "no better than the trivial score" in section


def test_a_mean_that_only_rounding_lifts_over_the_trivial_score_does_not_beat_it():
    trivial = made_up.constant({"test_accuracy": 0.7})
    comparison = made_up.compared(made_up.seeds("gcn", [70 + 1e-12] * 3), **trivial)
    assert not comparison.beats_trivial_scores(comparison.ranked[0])


def test_a_modules_step_stands_beside_the_baselines_on_pyg(tmp_path, scratch):
    module = NetworkFacts(kind="module")
    records = [*made_up.seeds("gcn", [60, 61]), *made_up.seeds("mine", [70, 71], network=module)]
    output.write(Report(made_up.saved(tmp_path, records)))
    assert [cells(tmp_path, "costs", row)[1:3] for row in ("gcn", "mine")] == [
        ["2.00", "6.00"],
        ["", "6.00"],
    ]


def test_the_settings_have_a_line_for_a_model_without_a_network(study):
    (settings,) = cells(study, "settings-1", "forest")
    assert "a random forest" in settings
    assert r"n\_estimators 5" in settings


def test_a_data_set_of_pygs_is_cited_by_its_first_work():
    of_pyg, ours = (Bibliography().cite_data(name) for name in ("pyg:Planetoid:Cora", "cora"))
    assert ours.startswith(of_pyg.removesuffix("}") + ",")
    assert Bibliography().cite_data("pyg:KarateClub") == ""


def test_the_statistics_are_the_datas_own(study):
    edges = len(text(study.parent, "edges.csv").splitlines()) - 1
    expected = ["vertex classification", "60", str(edges), "6", "3", "1.00", "36", "12", "12"]
    assert cells(study, "data", "edges") == expected


def test_the_bibliography_has_just_what_is_cited(study):
    cited = re.findall(r"thetasxcite\{(.+?)\}", text(study, "section.tex"))
    entries = re.findall(r"^@\w+\{(.*),", text(study, "section.bib"), re.M)
    assert sorted(entries) == sorted(set(",".join(cited).split(",")))
    assert [name for name in ("Kipf", "Breiman") if name not in text(study, "section.bib")] == []
    assert "Hamilton" not in text(study, "section.bib")


def test_each_published_layer_and_public_data_set_has_a_reference():
    names = [f"layer:{name}" for name in model_names.layers() if name not in ("fc", "linear")]
    names += [f"data:{name}" for name, source in catalogue.DATASETS.items() if source.protocol]
    assert [name for name in names if not Bibliography().cite(name)] == []


@pytest.mark.usefixtures("scratch", "untimed", "unchecked")
def test_a_table_of_an_earlier_command_goes_but_a_file_of_the_users_stays():
    toys.write_tables(Path())
    run = ["run", *toys.QUICK, *toys.OWN, "--out", "out", "--models", "gcn"]
    assert cli.main([*run, "--controls"]) == 0
    assert Path("out/tables/controls.tex").exists()
    Path("out/tables/mine.tex").write_text("mine")
    assert cli.main(run) == 0
    assert not Path("out/tables/controls.tex").exists()
    assert Path("out/tables/mine.tex").read_text() == "mine"
