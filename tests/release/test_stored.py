"""What a release stored opens whole, and a rerun reuses it. The archive is never remade."""

import dataclasses
import json
import tarfile
from pathlib import Path

import pandas as pd
import pytest
import torch

import suites
from suites import cli
from suites.core import identity
from suites.core.recipes import Recipe
from suites.core.records import Record, Results
from suites.core.spec import Spec
from suites.inspection.trained import Trained
from suites.planning import experiments
from suites.tracking import stores
from suites.trials import checkpoints
from tests.release import study
from tests.suites import toys
from tests.unified.cases import assert_same

ARCHIVE = Path(__file__).parent / "c7247fa" / "study.tar.xz"
OUT = Results(Path("out"))


@pytest.fixture(autouse=True)
def _unpacked(tmp_path, monkeypatch):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    # The user's files have moved, and the experiment file names them.
    saved = Path("finished.toml")
    saved.write_text(saved.read_text().replace("/study/", ""))


@pytest.fixture
def steps(monkeypatch):
    """The share of its trial that was done after each training step from here on."""
    taken = []
    monkeypatch.setattr("suites.execution.progress.follow", lambda bar, spec: taken.append)
    return taken


def records():
    return [OUT.load(trial_id) for trial_id in OUT.trial_ids()]


def stored_files():
    paths = [*OUT.folder.glob("**/records/*"), *OUT.folder.glob("weights/*")]
    return {path: path.read_bytes() for path in paths}


def mlflow_runs():
    trackers = (stores.Tracker("", OUT.folder, suite) for suite in ("own", "digits"))
    return {run.info.run_id: run.data.tags["kind"] for one in trackers for run in one.runs("")}


@pytest.mark.needs("optuna", "igraph", "mlflow")
@pytest.mark.parametrize(
    ("line", "trials"),
    [(study.SIGNALS, 2), (study.FINISHED, 12), ("--config finished.toml --out out", 12)],
    ids=["signals", "flags", "experiment file"],
)
def test_a_rerun_trains_nothing_and_replaces_no_run(line, trials, steps):
    files, runs, ids = stored_files(), mlflow_runs(), OUT.trial_ids()
    assert sorted(runs.values()) == ["summary"] * 2 + ["trial"] * 14
    assert study.run(line) == 0
    assert len(set(OUT.manifest().trials) & set(ids)) == len(OUT.manifest().trials) == trials
    assert (steps, stored_files(), mlflow_runs()) == ([], files, runs)


@pytest.mark.needs("optuna")
def test_the_checkpoint_is_resumed_to_the_releases_own_result(steps):
    (path,) = OUT.folder.glob("checkpoints/*")
    before = checkpoints.restored(path.read_bytes(), "cpu")["curves"]
    assert study.run(f"{study.STOPPED} --no-tracking") == 0
    assert steps == [epoch / 8 for epoch in range(study.EPOCHS_DONE + 1, 9)]

    resumed, unbroken = OUT.asked()[1], json.loads(Path("unbroken.json").read_text())
    assert resumed.trial_id == unbroken["trial_id"] == path.stem
    for name, curve in unbroken["curves"].items():
        done = slice(study.EPOCHS_DONE)
        assert resumed.curves[name][done] == before[name][done].tolist()
        # Another processor rounds differently.
        assert resumed.curves[name] == pytest.approx(curve, rel=1e-5)
    assert not path.exists()


@pytest.mark.needs("igraph")
def test_the_weights_give_the_recorded_scores():
    assert len(records()) == 14
    request = experiments.read(Path("finished.toml")).data
    for record in records():
        own = request if record.spec["dataset"] != "digits" else None
        trained = Trained(OUT, record, trust=True, request=own)
        rows, labels = trained.data.split(0).test, torch.tensor(trained.data.labels)
        loss = torch.nn.functional.cross_entropy(trained.predict()[rows], labels[rows])
        assert float(loss) == pytest.approx(record.metrics["test_loss"], rel=1e-5)


@pytest.mark.needs("igraph")
def test_load_says_which_files_have_moved_and_the_command_takes_their_new_place():
    record = next(one for one in records() if one.spec["model"] == "gcn")
    with pytest.raises(ValueError, match=r"the data of trial \w+ is missing: .*/study/"):
        suites.load("out", record.trial_id).predict()
    words = ["predict", "--results", "out", "--trial", record.trial_id, "--out", "p.csv"]
    assert cli.main([*words, *toys.OWN]) == 0
    test = pd.read_csv("p.csv").query("split == 'test'")
    assert (test.label == test.predicted).mean() == record.metrics["test_accuracy"]


def test_pickled_layers_graphs_and_features_give_the_same_outputs():
    saved = torch.load("layers.pt", weights_only=False)
    assert len(saved) == 16
    for layer, graph, x, sparse, y in saved.values():
        assert_same(layer(x, graph), y)
        assert_same(layer(sparse, graph), y)


@dataclasses.dataclass(frozen=True)
class LaterRecipe(Recipe):
    warm_up: int = 0


@dataclasses.dataclass(frozen=True)
class LaterSpec(Spec):
    stack: dict = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class LaterRecord(Record):
    predictions: list = dataclasses.field(default_factory=list)


def test_a_later_version_and_later_keys_keep_the_ids_until_a_key_is_used():
    for record in records():
        settings = LaterRecipe(**record.spec["settings"])
        spec = LaterSpec(**record.spec | {"settings": settings, "version": "3.0.0"})
        assert spec.trial_id == record.trial_id
        assert spec.plain()["version"] == "3.0.0"
        used = [{"stack": {"eps": 1}}, {"settings": dataclasses.replace(settings, warm_up=5)}]
        ids = {dataclasses.replace(spec, **change).trial_id for change in used}
        assert len(ids - {record.trial_id}) == 2


def test_a_later_key_keeps_a_records_checksum_until_it_is_used():
    for record in records():
        sealed = json.loads(OUT.record_path(record.trial_id).read_text())["checksum"]
        assert LaterRecord(**vars(record)).checksum == sealed
        assert LaterRecord(**vars(record), predictions=[1]).checksum != sealed


def test_the_frozen_keys_are_those_that_the_release_wrote():
    stored = json.loads(Path("unbroken.json").read_text())
    del stored["format"], stored["checksum"]
    written = {"Record": stored, "Spec": stored["spec"], "Recipe": stored["spec"]["settings"]}
    assert {name: tuple(keys) for name, keys in written.items()} == identity.FORMAT_1
