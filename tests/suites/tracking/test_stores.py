import dataclasses
import re
import shutil
import socket
from pathlib import Path
from unittest import mock

import psutil
import pytest

from suites import cli
from suites.reporting import output
from suites.reporting.report import Report
from suites.tracking import stores, summary
from suites.tracking.safe_tracker import SafeTracker
from suites.train.trial import run_trial
from tests.suites import toys
from tests.suites.reporting import made_up

pytestmark = pytest.mark.needs("mlflow")


@pytest.fixture(scope="module")
def empty_store(tmp_path_factory):
    """Return a store for the tests to copy, since MLflow takes seconds to make one.

    Its folder's name means something in a URI. As on Windows, an open file can't be renamed.
    """

    def replace_closed(partial, target, replace=Path.replace):
        assert str(partial) not in [file.path for file in psutil.Process().open_files()]
        return replace(partial, target)

    folder = tmp_path_factory.mktemp("store") / "a%41b?c"
    folder.mkdir()
    with mock.patch.object(Path, "replace", replace_closed):
        return stores.Tracker("", folder, "other").file


@pytest.fixture
def folder(tmp_path, empty_store, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    out = tmp_path / "out"
    out.mkdir()
    shutil.copy(empty_store, out)
    return out


@pytest.fixture
def tracker(folder):
    return stores.Tracker("", folder, "citation")


def runs(tracker, kind="trial"):
    return list(tracker.runs(f"tags.kind = '{kind}'"))


def test_a_trial_is_one_run_with_its_settings_scores_and_curves(tracker):
    record = made_up.trial("gcn", 81, seed=2)
    assert [tracker.log(record), tracker.log(record)] == [True, False]
    (run,) = runs(tracker)
    assert run.info.run_name == "gcn · 81.00% accuracy · cora · paper · split 0 · seed 2"
    assert (run.info.status, run.info.end_time - run.info.start_time) == ("FINISHED", 5000)
    assert record.metrics.items() <= run.data.metrics.items()
    assert (run.data.params["seed"], run.data.params["cpu"]) == ("2", "Abacus, 2 cores")
    history = tracker.client.get_metric_history(run.info.run_id, "curve/train_loss")
    points = sorted((point.step, point.value) for point in history)
    assert points == list(enumerate(record.curves["train_loss"], 1))


@pytest.mark.parametrize("epochs", [1000, 1001, 2500])
def test_a_long_curve_is_thinned_and_keeps_its_last_point(tracker, epochs):
    curves = {"train_loss": [float(epoch) for epoch in range(1, epochs + 1)]}
    tracker.log(dataclasses.replace(made_up.trial("gcn"), curves=curves))
    history = tracker.client.get_metric_history(runs(tracker)[0].info.run_id, "curve/train_loss")
    assert 500 <= len(history) <= 1000
    assert all(point.step == point.value for point in history)
    assert max(point.step for point in history) == epochs


def test_the_setting_skip_is_logged_under_its_own_name(tracker):
    tracker.log(dataclasses.replace(made_up.trial("gcn"), settings={"skip": True}))
    assert runs(tracker)[0].data.params["skip"] == "True"


def test_a_failure_is_shown_until_its_retry_replaces_it(tracker):
    tracker.log(made_up.trial("gcn", status="failed", reason="out of memory"))
    (run,) = runs(tracker)
    assert (run.info.status, run.data.tags["reason"]) == ("FAILED", "out of memory")
    tracker.log(made_up.trial("gcn"))
    assert [run.data.tags["status"] for run in runs(tracker)] == ["ok"]


def test_a_run_that_was_cut_short_is_completed(tracker):
    record = made_up.trial("gcn")
    tracker.log(record)
    run_id = runs(tracker)[0].info.run_id
    tracker.client.update_run(run_id, "RUNNING")
    assert tracker.log(record)
    assert [(run.info.run_id, run.info.status) for run in runs(tracker)] == [(run_id, "FINISHED")]
    assert len(tracker.client.get_metric_history(run_id, "test_accuracy")) == 1


def test_a_deleted_experiment_takes_runs_again_and_says_so(tracker, folder, capsys):
    tracker.client.delete_experiment(tracker.experiment_id)
    again = stores.Tracker("", folder, "citation")
    assert again.log(made_up.trial("gcn"))
    assert len(runs(again)) == 1
    stores.Tracker("", folder, "citation")
    assert capsys.readouterr().err.count("'thetasx/citation' had been deleted, and is now") == 1


def test_a_named_experiment_is_remembered_and_moves_with_its_folder(folder, tmp_path, scratch):
    words = ["--datasets", "warmth", "--models", "gcn", "--seeds", "1", "--epochs", "1"]
    assert cli.main(["run", *words, "--out", str(folder), "--experiment", "/Users/ada/it's"]) == 0
    moved = folder.rename(tmp_path / "moved")
    assert cli.main(["sync", str(moved)]) == 0
    assert cli.main(["sync", str(moved), "--experiment", "again"]) == 0
    for name in ("/Users/ada/it's", "again"):
        tracker = stores.Tracker("", moved, "generated", name)
        assert tracker.client.get_experiment(tracker.experiment_id).name == name
        (run,) = runs(tracker, "summary")
        assert tracker.client.download_artifacts(run.info.run_id, "summary.csv", tmp_path)
        assert re.fullmatch(r"\d\.\de-\d\d pass", runs(tracker)[0].data.tags["equivalence"])
    assert tracker.client.get_experiment_by_name("thetasx/generated") is None


def test_sync_logs_once_and_attaches_the_report_also_after_a_move(
    folder, tmp_path, scratch, capsys
):
    records = made_up.seeds("gcn", [80, 83])
    made_up.saved(folder, records)
    assert cli.main(["sync", str(folder)]) == 0
    moved = folder.rename(tmp_path / "moved here")
    assert cli.main(["sync", "--out", str(moved)]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert [line.partition(" records")[0] for line in lines] == ["Logged 2 of 2", "Logged 0 of 2"]

    tracker = stores.Tracker("", moved, "citation")
    assert {run.data.tags["trial_id"] for run in runs(tracker)} == {r.trial_id for r in records}
    (summary,) = runs(tracker, "summary")
    assert summary.data.metrics["summary/mean_accuracy/cora/paper/gcn"] == pytest.approx(0.815)
    copy = tracker.client.download_artifacts(summary.info.run_id, "report.html", tmp_path)
    assert Path(copy).read_bytes() == (moved / "report.html").read_bytes()
    assert not folder.exists()


def test_sync_needs_no_manifest_beside_an_earlier_report(folder, scratch, capsys):
    output.write(Report(made_up.saved(folder, [made_up.trial("gcn")])))
    (folder / "manifest.json").unlink()
    assert cli.main(["sync", str(folder)]) == 0
    assert "Logged 1 of 1" in capsys.readouterr().out


def test_one_trial_of_each_row_carries_the_rows_figures(tracker, folder):
    records = [made_up.trial("gcn", seed=2, status="diverged"), *made_up.seeds("gcn", [80, 83])]
    records.append(made_up.trial("=1+1 <b>", 70, layer="gcn"))
    results = made_up.saved(folder, records, **made_up.constant({"test_accuracy": 0.29}))
    for record in results.asked():
        tracker.log(record)
    summary.log(tracker, Report(results))
    name = "test_accuracy_percent_by_model"
    leads = [run.data for run in runs(tracker) if name in run.data.metrics]
    figures = sorted((data.tags["row"], data.metrics[name]) for data in leads)
    assert figures == [("=1+1 <b>", pytest.approx(70)), ("gcn", pytest.approx((29 + 80 + 83) / 3))]


def test_a_summary_of_skills_gives_each_models_scores(tracker, folder):
    records = [
        made_up.trial("gcn", dataset=skill, metric="skill", metrics={"test_skill": score})
        for skill, score in (("smooth", 1.0), ("degree", 0.25))
    ]
    summary.log(tracker, Report(made_up.saved(folder, records)))
    (run,) = runs(tracker, "summary")
    assert "gcn: smooth 1.00, degree 0.25." in run.data.tags["mlflow.note.content"]


def test_a_store_that_fails_is_reported_once_and_the_work_goes_on(folder, monkeypatch, capsys):
    safe = SafeTracker("", folder, "citation")

    def broken(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(safe.tracker.client, "create_run", broken)
    records = made_up.seeds("gcn", [80, 81])
    for record in records:
        safe.log(record)
    safe.summarise(Report(made_up.saved(folder, records)))
    (line,) = capsys.readouterr().err.splitlines()
    assert line.endswith(f"python -m suites.sync --out {folder}")


def test_a_file_that_is_no_store_is_refused_and_left_alone(folder, tmp_path, capsys):
    made_up.saved(folder, [made_up.trial("gcn", status="skipped")])
    notes = tmp_path / "notes.db"
    notes.write_text("my notes, which are no database" * 10)
    assert cli.main(["sync", str(folder), "--tracking-uri", f"sqlite:///{notes}"]) == 2
    assert f"can't use the MLflow store sqlite:///{notes}" in capsys.readouterr().err
    assert notes.read_text() == "my notes, which are no database" * 10


def test_the_flag_wins_over_the_environment_and_that_over_the_record(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///environment.db")
    assert stores.chosen_uri("sqlite:///flag.db", "old") == f"sqlite:///{tmp_path}/flag.db"
    assert stores.chosen_uri(None, "old") == f"sqlite:///{tmp_path}/environment.db"
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    assert (stores.chosen_uri(None, "old"), stores.chosen_uri(None)) == ("old", "")


def test_the_dashboard_names_a_port_that_is_taken(folder, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert cli.main(["dashboard", str(folder), "--port", str(port)]) == 2
    assert f"can't listen on port {port}" in capsys.readouterr().err


def test_a_summary_is_brought_up_to_date_and_replaced_only_to_drop_a_figure(
    tracker, folder, scratch
):
    def summarised(records):
        report = Report(made_up.saved(folder, records))
        output.write(report)
        summary.log(tracker, report)
        (run,) = runs(tracker, "summary")
        return run.info.run_id, run.data.metrics

    failed = summarised([made_up.trial("gcn", status="failed")])
    mended, changed = (summarised([made_up.trial("gcn", score)]) for score in (80, 70))
    assert failed[0] != mended[0] == changed[0]
    assert changed[1] == {"summary/trials_ok": 1, "summary/mean_accuracy/cora/paper/gcn": 0.7}
    assert runs(tracker, "summary")[0].info.run_name == "summary · citation · 1 model · 1 trial"


def test_the_store_stays_inside_a_folder_whose_name_means_something_in_a_uri(
    empty_store, monkeypatch
):
    folder, record = empty_store.parent, made_up.trial("gcn")
    monkeypatch.chdir(folder)
    assert stores.Tracker("", folder, "toy").log(record)
    assert not stores.Tracker(stores.chosen_uri("sqlite:///mlflow.db"), folder, "toy").log(record)
    assert list(folder.parent.iterdir()) == [folder]


def test_a_run_has_the_rows_name_and_only_the_settings_that_took_effect(tracker):
    asked = {"models": ["wide=tagcn"], "dropout": 0.9, "epochs": 1, "test": False}
    (spec,) = toys.plan(toys.images(), **asked).specs
    tracker.log(run_trial(spec, toys.images()).record)
    (run,) = tracker.runs("")
    assert re.match(r"wide · [\d.]+% ROC AUC · toy", run.info.run_name)
    assert (run.data.params["hops"], "dropout" in run.data.params) == ("3", False)
