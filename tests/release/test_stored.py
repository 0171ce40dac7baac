"""What each release stored opens whole. The archives are never remade.

Format 1's study has one folder, `out`, of signals and vertices. Format 2's are those of
`study.py` and of `study_of_models.py`.
"""

import collections
import dataclasses
import json
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import suites
from suites import cli
from suites.core.identity import digest
from suites.core.notes import Note
from suites.data.io import load
from suites.execute.sweep import Sweep
from suites.plan import planner
from suites.reporting import figures
from suites.store import experiment_files, migrate
from suites.store.records import NetworkFacts
from suites.store.results import Results
from suites.tracking import stores
from suites.train import costs
from suites.trained.predictions import Trained
from tests.release import study, study_of_models
from tests.unified.cases import assert_same

pytestmark = pytest.mark.needs("igraph")

FOLDERS = [*study.COMMANDS, "python"]


def unpack(name, folder, monkeypatch):
    with tarfile.open(Path(__file__).with_name(f"{name}.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    monkeypatch.chdir(folder)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.setattr(figures, "write", lambda *_: figures.Figures({}, []))
    monkeypatch.setattr(costs, "median_ms", lambda *_: 1.0)
    # The user's files are no longer where the release saw them.
    for path in [*folder.glob("*.toml"), *folder.glob("*/*.toml"), *folder.glob("*/data/*.json")]:
        path.write_text(path.read_text().replace("/study/", f"{folder}/"))


@pytest.fixture
def first(tmp_path, monkeypatch):
    unpack("format1", tmp_path, monkeypatch)
    return Results(Path("out"))


@pytest.fixture
def second(tmp_path, monkeypatch):
    unpack("format2", tmp_path, monkeypatch)


@pytest.fixture
def models(tmp_path, monkeypatch):
    unpack("format2_models", tmp_path, monkeypatch)


def stored_files(folder):
    parts = ("records", "weights", "predictions")
    return {path: path.read_bytes() for part in parts for path in folder.glob(f"**/{part}/*")}


def table(path):
    # A column of text that is empty in every row would be read as numbers.
    return pd.read_csv(path, dtype={"trial_id": str, "control": str})


def mlflow_trials(folder, *suites):
    trackers = [stores.Tracker("", Path(folder), suite) for suite in suites]
    return {run.info.run_id for tracker in trackers for run in tracker.runs("tags.kind = 'trial'")}


def edited_record(folder, edit):
    """Return the folder's first record, as it reads if the release had stored it with this edit."""
    results = Results(Path(folder))
    path = results.record_path(results.trial_ids()[0])
    body = json.loads(path.read_text())
    del body["format"], body["checksum"]
    edit(body)
    path.write_text(json.dumps({"format": 2, "checksum": digest(body), **body}))
    return results.load(path.stem)


def assert_reports_as_before(folder):
    files, before = stored_files(folder), table(folder / "results.csv")
    # Format 1's last command was interrupted, so its table is that of the command before.
    before = before[before.trial_id.isin(Results(folder).manifest().trials)].reset_index(drop=True)
    assert len(before)
    assert cli.main(["report", str(folder)]) == 0
    after = table(folder / "results.csv").set_index("trial_id").loc[before.trial_id].reset_index()
    pd.testing.assert_frame_equal(after[before.columns], before)
    assert stored_files(folder) == files


def assert_same_trials_and_means(name):
    before = table(f"{name}/summary.csv")
    assert_reports_as_before(Path(name))
    same = ["dataset", "model", "recipe", "control", "metric", "trials", "mean", "sd"]
    pd.testing.assert_frame_equal(table(f"{name}/summary.csv")[same], before[same])


@pytest.mark.parametrize("name", FOLDERS)
def test_format_2_reports_the_same_trials_and_means(second, name):
    assert_same_trials_and_means(name)


@pytest.mark.parametrize("name", FOLDERS)
def test_format_2_predicts_on_its_own_split_and_scaling(second, name):
    results, outputs = Results(Path(name)), np.load("outputs.npz")
    assert results.trial_ids()
    for trial_id in results.trial_ids():
        trained = suites.load(name, trial_id, trust=True)
        # Another processor rounds differently.
        np.testing.assert_allclose(trained.predict(), outputs[f"{name} {trial_id}"], atol=1e-4)
        tested = np.load(results.predictions_path(trial_id))["test_rows"]
        assert trained.data.split(0).test.tolist() == tested.tolist()


def test_format_2_writes_the_same_table_of_predictions_over_its_own(second):
    (path,) = Path("links").glob("predictions-*.csv")
    before = pd.read_csv(path)
    assert cli.main(["predict", "--results", "links"]) == 0
    pd.testing.assert_frame_equal(pd.read_csv(path), before, atol=1e-5)


@pytest.mark.needs("mlflow")
def test_format_2_syncs_without_logging_a_trial_again(second, capsys):
    runs = mlflow_trials("vertices", "own")
    assert cli.main(["sync", "vertices"]) == 0
    assert "Logged 0 of 4 records" in capsys.readouterr().out
    assert mlflow_trials("vertices", "own") == runs
    assert cli.main(["sync", "graphs"]) == 0
    assert len(mlflow_trials("graphs", "generated")) == 2


@pytest.mark.parametrize(
    ("name", "trained_again"),
    [
        ("vertices", {"my_layers.py:Heat"}),  # nothing says what it loaded or read
        ("searched", set()),
        ("links", set()),
        ("python", set()),
        ("copies", {"gin"}),
        ("sides", {"gcn"}),
        ("signals", {"chebnet"}),
    ],
)
@pytest.mark.needs("mlflow")
def test_a_rerun_trains_only_what_was_corrected_and_keeps_every_file(second, name, trained_again):
    results = Results(Path(name))
    files, ids, manifest = stored_files(results.folder), results.trial_ids(), results.manifest()
    if name == "python":
        study.compare()
    else:
        assert study.run(name) == 0
    assert len(results.asked()) == len(manifest.trials)
    assert {r.spec.model for r in results.asked() if r.trial_id not in ids} == trained_again
    assert files.items() <= stored_files(results.folder).items()
    assert manifest.trials in [earlier.trials for earlier in results.manifests()]
    if not trained_again:
        assert files == stored_files(results.folder)


def test_an_old_experiment_file_runs_without_its_literal(second, capsys):
    text = Path("links/experiment.toml").read_text().replace("[data]", "[data]\nliteral = true")
    Path("old.toml").write_text(text)
    ids = Results(Path("links")).manifest().trials
    assert cli.main(["run", "--config", "old.toml", "--out", "links", "--no-tracking"]) == 0
    assert "literal is left out" in capsys.readouterr().err
    assert Results(Path("links")).manifest().trials == ids


def test_files_that_now_read_differently_still_report_and_predict_says_why(second):
    Path("edges.csv").write_text(Path("edges.csv").read_text() + "v0,new\n")
    assert_reports_as_before(Path("links"))
    with pytest.raises(ValueError, match=r"no longer read as thetasx 0\.1 read it"):
        suites.load("links", Results(Path("links")).trial_ids()[0]).predict()


def test_an_old_table_may_have_been_edited_so_a_copy_is_kept(second):
    edited = Path("links/paper.tex").read_text() + "% mine\n"
    Path("links/paper.tex").write_text(edited)
    assert cli.main(["report", "links"]) == 0
    assert Path("links/earlier/paper.tex").read_text() == edited


def test_a_score_of_outputs_that_were_not_finite_becomes_a_divergence(second):
    record = edited_record("links", lambda body: body["metrics"].pop("test_loss"))
    assert (record.status, "test_auc" in record.metrics) == ("diverged", False)


def test_format_1_reports_the_same_trials(first):
    assert_reports_as_before(first.folder)


def test_a_users_file_in_a_folder_of_format_1_is_not_taken_for_ours(first, capsys):
    Path("out/paper.tex").write_text("My paper")
    assert cli.main(["report", "out"]) == cli.BAD_INPUT
    assert "out/paper.tex" in capsys.readouterr().err
    assert Path("out/paper.tex").read_text() == "My paper"


def test_the_weights_of_format_1_give_the_recorded_scores(first):
    assert len(first.trial_ids()) == 14
    for record in first.records():
        trained = Trained(first, record, trust=True)
        rows, labels = trained.data.split(0).test, torch.tensor(trained.data.labels)
        loss = torch.nn.functional.cross_entropy(trained.predict()[rows], labels[rows])
        assert float(loss) == pytest.approx(record.metrics["test_loss"], rel=1e-5)


def test_load_says_which_files_have_moved_and_the_command_takes_their_new_place(first):
    record = next(record for record in first.records() if record.spec.model == "gcn")
    Path("edges.csv").rename("moved.csv")
    with pytest.raises(ValueError, match=r"the data of trial \w+ is missing: .*edges\.csv"):
        suites.load("out", record.trial_id).predict()
    words = ["predict", "--results", "out", "--trial", record.trial_id, "--out", "p.csv"]
    assert cli.main([*words, "--edges", "moved.csv"]) == 0
    test = pd.read_csv("p.csv").query("split == 'test'")
    assert (test.label == test.predicted).mean() == record.metrics["test_accuracy"]


@pytest.mark.needs("mlflow")
def test_format_1_syncs_without_logging_a_trial_again(first, capsys):
    runs = mlflow_trials("out", "own")
    assert cli.main(["sync", "out"]) == 0
    assert len(runs) == 12
    assert runs <= mlflow_trials("out", "own")


def test_a_rerun_of_format_1_makes_the_predictions_that_it_lacks(first):
    files, ids = stored_files(first.folder), first.trial_ids()
    assert experiment_files.read(Path("finished.toml"))[0].tune == 2
    words = ["run", "--config", "finished.toml", "--models", "gcn", "--out", "out", "--no-tracking"]
    assert cli.main(words) == 0
    assert files.items() <= stored_files(first.folder).items()
    assert len(first.asked()) == 4
    for record in first.asked():
        assert record.trial_id not in ids
        assert first.predictions_path(record.trial_id).exists()


@pytest.mark.parametrize(("archive", "count"), [("first", 16), ("models", 6)])
def test_pickled_layers_graphs_and_features_give_the_same_outputs(request, archive, count):
    request.getfixturevalue(archive)
    saved = torch.load("layers.pt", weights_only=False)
    assert len(saved) == count
    for layer, graph, x, sparse, y in saved.values():
        assert_same(layer(x, graph), y)
        assert_same(layer(sparse, graph), y)


@pytest.mark.parametrize(
    ("column", "cells"),
    [("set", ["train", "test", "val"] * 15), ("copy", list("abc") * 15)],
    ids=["a split that was a feature", "a leak"],
)
def test_an_old_trial_gets_its_own_reading_of_files_that_are_now_read_otherwise(
    second, column, cells
):
    """Format 2 took both columns for features, as --allow does today."""
    pd.read_csv("nodes.csv").assign(**{column: cells}).to_csv("nodes.csv", index=False)
    flags = {"edges": "edges.csv", "nodes": "nodes.csv", "label": "kind"}
    as_trained = migrate.data._uncorrected(load.files(flags | {"allow": [column]}))
    record = next(Results(Path("vertices")).records())
    spec = dataclasses.replace(record.spec, data=migrate.data._fingerprints(as_trained)[0])
    record = dataclasses.replace(record, spec=spec)
    data = migrate.read_as_trained(record, flags, load.files)
    assert (data.features.shape, data.stored_splits) == ((45, 5), ())


@pytest.mark.parametrize("name", [*study_of_models.COMMANDS, "pickled"])
def test_every_kind_of_model_reports_the_same_trials_and_means(models, name):
    assert_same_trials_and_means(name)


@pytest.mark.parametrize("name", ["modules", "swept", "tasks", "estimators", "pickled"])
def test_every_kind_of_model_predicts_as_it_did(models, name):
    """The pickled class names modules of the library that have moved, and holds a graph."""
    outputs = {key: values for key, values in np.load("outputs.npz").items() if name in key}
    assert outputs
    for key, expected in outputs.items():
        trained = suites.load(name, key.split()[1], trust=True)
        np.testing.assert_allclose(trained.predict()[:30], expected, atol=1e-4)


@pytest.mark.parametrize("name", study_of_models.COMMANDS)
def test_an_old_experiment_file_reuses_its_trials_and_they_are_what_a_plan_makes(models, name):
    results = Results(Path(name))
    old_records = results.asked()
    plan = planner.plan(experiment_files.read(results.folder / "experiment.toml")[0])
    records = Sweep(plan, results).run()
    for old, new, spec in zip(old_records, records, plan.specs, strict=True):
        assert (old.spec.point, old.spec.recipe_label) == (spec.point, spec.recipe_label)
        has_new_recipe = (spec.dataset, spec.model) == ("warmth", "gine")  # it is now residual
        assert (old.spec.settings != spec.settings) == has_new_recipe
        assert (new != old) == (spec.model == "gine")  # it was PyG's module


def test_a_module_that_could_be_a_whole_network_stays_a_layer_until_the_user_says(models, capsys):
    experiment = experiment_files.read(Path("modules/experiment.toml"))[0]
    assert experiment.settings_for("pyg:GCN")["whole"] == [False]
    trials = Results(Path("modules")).manifest().trials
    assert study_of_models.run("modules") == cli.BAD_INPUT
    assert "--set GCN.whole=false" in capsys.readouterr().err
    for _ in ("the old file", "the one that replaces it"):
        words = ["--config", "modules/experiment.toml", "--out", "modules", "--no-tracking"]
        assert cli.main(["run", *words]) == 0
        assert Results(Path("modules")).manifest().trials == trials
        assert Results(Path("modules")).manifest().notes == []
    assert "pyg:GCN (as a layer)" in Path("modules/tables.md").read_text()


def test_a_sweeps_point_is_read_out_of_its_label_with_its_types(models):
    spec = Results(Path("swept")).asked()[-1].spec
    assert spec.recipe == "matched"
    assert repr(spec.point) == repr({"rate": 1e-5, "heads": 2, "negative_slope": 1})


def test_old_notes_get_their_codes_and_old_networks_their_facts(models):
    codes, facts = collections.defaultdict(set), {}
    for name in ("modules", "tasks", "estimators"):
        for record in Results(Path(name)).asked():
            codes[record.spec.model] |= {note.code for note in record.notes}
            facts[record.spec.model] = record.network
    assert codes["pyg:GCN"] == codes["pyg:GraphConv"] == {"not_verified", "trained_singly"}
    assert codes["gine"] == {"outside_formalism", "learned_nothing"}
    assert codes["gcn"] == {"ignores_edge_features", "learned_nothing"}
    assert facts["pyg:GCN"] == NetworkFacts(kind="module", wrapped=True)
    assert facts["pyg:GraphConv"] == NetworkFacts(kind="module")
    assert facts["gine"] == NetworkFacts(kind="outside")
    assert facts["linear"] == NetworkFacts(edgeless=True)
    assert facts["naive_bayes"] == NetworkFacts(kind="estimator", edgeless=True)
    notes = Results(Path("tasks")).manifest().notes
    assert [(note.code, note.dataset) for note in notes] == [
        ("earlier", "warmth"),
        ("corrected_since", ""),
    ]


@pytest.mark.parametrize(
    ("text", "code", "subject"),
    [
        ("PyG's step was not timed: PyG has no counterpart of Heat", "not_measured", "pyg_step_ms"),
        ("memory was not measured: out of memory", "not_measured", "peak_mib"),
        ("its stack was split to fit in memory", "stack_halved", ""),
        ("the step could not be captured as a CUDA graph, and ran eagerly: x", "ran_eagerly", ""),
        ("PyG's layer has no feature_dropout, and trained without it", "no_feature_dropout", ""),
        ("a remark of another kind", "earlier", ""),
    ],
)
def test_the_notes_that_no_study_has_get_their_codes(models, text, code, subject):
    record = edited_record("swept", lambda body: body.update(notes=[text]))
    assert record.notes == [Note(code, text.removesuffix(" of Heat"), subject)]
