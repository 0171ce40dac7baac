"""A rerun reuses a stored trial only if it would train the same, and still has all its files."""

import importlib.metadata
import os
import shutil
import sys
from pathlib import Path

import pytest
import torch

import suites
from suites.execute import progress
from suites.execute.sweep import Sweep
from suites.runtime import dependencies
from suites.store.results import Results
from suites.train import checkpoints
from suites.trained.predictions import Trained
from tests.suites import toys
from tests.suites.sweeping import plan, result, toy

pytestmark = pytest.mark.usefixtures("untimed")

LAYER = """
import json
from pathlib import Path

import torch


class Scaled(torch.nn.Linear):
    def __init__(self, in_channels, out_channels):
        super().__init__(in_channels, out_channels)
        {setting}

    def forward(self, x, edge_index):
        return super().forward(x) * self.gain
"""
# How the layer gets its gain, and the file that holds it.
SOURCES = {
    "a package": ("import gains; self.gain = gains.GAIN", "site/gains/__init__.py"),
    "a file beside it": (
        "self.gain = json.loads(Path(__file__).with_name('gain.json').read_text())",
        "project/gain.json",
    ),
    "a file in the working folder": ("self.gain = json.load(open('gain.json'))", "gain.json"),
    "a module that never enters sys.modules": (
        "import importlib.util as u; spec = u.spec_from_file_location('g', 'gain.py'); "
        "spec.loader.exec_module(g := u.module_from_spec(spec)); self.gain = g.GAIN",
        "gain.py",
    ),
    "a module named as PyG names its own": (
        "import my_propagate; self.gain = my_propagate.GAIN",
        "site/my_propagate.py",
    ),
}


@pytest.fixture(autouse=True)
def _project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("project").mkdir()
    Path("site/gains").mkdir(parents=True)
    monkeypatch.syspath_prepend(tmp_path / "site")
    yield
    for name in ("gains", "my_propagate"):
        sys.modules.pop(name, None)


def write_layer(setting):
    Path("project/layer.py").write_text(LAYER.format(setting=setting))


def write_gain(file, gain):
    Path(file).write_text(f"GAIN = {gain}" if file.endswith(".py") else str(gain))


def train(folder="project", out="out"):
    (record,) = Sweep(plan(models=[f"{folder}/layer.py:Scaled"]), Results(Path(out))).run()
    assert record.status == "ok", record.reason
    return record


@pytest.mark.parametrize(("setting", "file"), SOURCES.values(), ids=SOURCES)
def test_an_edit_to_what_a_layer_reads_retrains_it_beside_the_old_record(setting, file):
    write_layer(setting)
    write_gain(file, 0)
    broken = train()
    assert train() == broken

    write_gain(file, 1.5)
    mended = train()
    assert mended.metrics["test_loss"] != broken.metrics["test_loss"]
    assert mended.metrics["test_loss"] == train(out="new").metrics["test_loss"]
    assert sorted(Results(Path("out")).trial_ids()) == sorted([broken.trial_id, mended.trial_id])
    assert Results(Path("out")).asked() == [mended]

    write_gain(file, 0)
    assert train() == broken


def test_a_moved_project_is_reused_and_a_copy_with_other_files_is_not():
    setting, file = SOURCES["a file beside it"]
    write_layer(setting)
    write_gain(file, 1)
    first = train()
    shutil.copytree("project", "copy")
    assert train("copy") == first
    write_gain("copy/gain.json", 2)
    assert train("copy").trial_id != first.trial_id


def test_another_copy_of_a_package_that_comes_first_on_the_path_retrains(monkeypatch):
    setting, file = SOURCES["a package"]
    write_layer(setting)
    write_gain(file, 1)
    first = train()
    shutil.copytree("site", "newer")
    write_gain("newer/gains/__init__.py", 2.5)
    monkeypatch.syspath_prepend(Path("newer").absolute())
    assert train().metrics["test_loss"] != first.metrics["test_loss"]


def test_an_environment_variable_that_it_looks_up_retrains_and_is_not_stored(monkeypatch):
    write_layer("import os; self.gain = float(os.getenv('GAIN', 1))")
    first = train()
    monkeypatch.setenv("UNREAD", "1")
    assert train() == first
    monkeypatch.setenv("GAIN", "2.71828")
    second = train()
    assert list(second.dependencies["variables"]) == ["GAIN"]
    assert second.metrics["test_loss"] != first.metrics["test_loss"]
    assert "2.71828" not in Results(Path("out")).record_path(second.trial_id).read_text()


def test_a_file_that_the_layer_writes_is_no_dependency():
    write_layer("open('log', 'a').write('built'); self.gain = bool(open('log').read)")
    first = train()
    assert first.dependencies["files"] == {}
    assert train() == first


def test_another_version_of_a_package_that_it_loaded_retrains(monkeypatch):
    write_layer("self.gain = 1")
    first, real = train(), dependencies._version
    assert first.dependencies["packages"]["numpy"] == importlib.metadata.version("numpy")
    assert "pytest" not in first.dependencies["packages"]
    monkeypatch.setattr(dependencies, "_version", lambda p: "0" if p == "numpy" else real(p))
    assert not dependencies.unchanged(first.dependencies, first.spec.folder)


def test_a_package_that_ray_brings_along_is_no_dependency(monkeypatch):
    about = Path("ray/thirdparty_files/gains-1.dist-info").absolute()
    about.mkdir(parents=True)
    (about / "METADATA").write_text("Name: gains\nVersion: 1\n")
    monkeypatch.syspath_prepend(about.parent)
    monkeypatch.setattr(dependencies, "_distributions", lambda modules: ["gains", "numpy"])
    assert importlib.metadata.version("gains") == "1"
    assert list(dependencies.observed("")["packages"]) == ["numpy"]


def test_a_file_that_is_edited_while_the_layer_trains_is_not_trusted():
    setting, file = SOURCES["a file in the working folder"]
    write_layer(f"{setting}; import os; os.utime('gain.json')")
    write_gain(file, 1)
    assert train().trial_id != train().trial_id


def test_a_file_that_is_dated_in_the_future_is_trusted():
    setting, file = SOURCES["a file in the working folder"]
    write_layer(setting)
    write_gain(file, 1)
    os.utime(file, (2**31, 2**31))
    assert train() == train()


@pytest.mark.parametrize(
    "count", ["Path('site/extra.json').exists()", "len(list(Path('site').glob('*.json')))"]
)
def test_an_optional_file_that_appears_retrains(count):
    write_layer(f"self.gain = 1 + {count}")
    first = train()
    assert train() == first
    Path("site/extra.json").touch()
    assert train().metrics["test_loss"] != first.metrics["test_loss"]


def test_a_layer_can_be_kept_in_the_callers_process_and_is_then_never_reused(monkeypatch):
    write_layer("self.gain = torch.my_gain")
    monkeypatch.setattr(torch, "my_gain", 2, raising=False)
    monkeypatch.setenv("THETASX_WORKER", "0")
    assert train().trial_id != train().trial_id


def test_a_loaded_trial_refuses_new_data_where_this_process_has_an_older_module():
    setting, file = SOURCES["a package"]
    write_layer(setting)
    write_gain(file, 1)
    importlib.import_module("gains")
    write_gain(file, 2.5)
    trained = Trained(Results(Path("out")), train(), trust=True)
    assert trained.takes_as_own(toy())
    with pytest.raises(ValueError, match="its code may have changed"):
        trained.predict(toys.pyg_data(toy()).update({"edge_index": toy().graph.edge_index[:, :9]}))


@pytest.mark.parametrize(("gain", "resumed"), [(1, True), (3, False)])
def test_a_checkpoint_of_a_layer_that_has_changed_is_not_resumed(monkeypatch, gain, resumed):
    setting, file = SOURCES["a file in the working folder"]
    write_layer(setting)
    write_gain(file, 1)

    def stop(path, content, real=checkpoints.storage.write):
        real(path, content)
        if path.parent.name == "checkpoints":
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "SECONDS", 0)
        patch.setattr(checkpoints.storage, "write", stop)
        with pytest.raises(KeyboardInterrupt):
            train()
    write_gain(file, gain)
    shares = []
    monkeypatch.setattr(progress, "follow", lambda bar, spec: shares.append)
    assert result(train()) == result(train(out="unbroken"))
    assert shares[0] == pytest.approx(2 / 6 if resumed else 1 / 6)


def test_a_class_from_python_is_retrained_when_its_file_of_settings_changes():
    namespace = {"__name__": "__main__"}
    exec(LAYER.format(setting=SOURCES["a file in the working folder"][0]), namespace)
    quick, losses = {"seeds": 1, "epochs": 2, "threads": 1, "device": "cpu", "out": "out"}, []
    for gain in (1, 1, 2):
        write_gain("gain.json", gain)
        losses += list(suites.compare(toys.pyg_data(), namespace["Scaled"], **quick).test_loss)
    assert losses[0] == losses[1] != losses[2]
    assert len(Results(Path("out")).trial_ids()) == 2


@pytest.mark.parametrize("new_data", [False, True])
def test_a_loaded_trial_refuses_to_predict_once_an_edit_has_changed_it(new_data):
    setting, file = SOURCES["a file in the working folder"]
    write_layer(setting)
    write_gain(file, 1)
    record = train()
    write_gain(file, 5)
    trained = Trained(Results(Path("out")), record, trust=True)
    assert trained.takes_as_own(toy())
    other = toys.pyg_data(toy()).update({"edge_index": toy().graph.edge_index[:, :9]})
    with pytest.raises(ValueError, match=r"it reads gain\.json, which changed"):
        trained.predict(other if new_data else None)


@pytest.mark.parametrize(
    "damage",
    [
        lambda results, trial: results.predictions_path(trial).unlink(),
        lambda results, trial: os.truncate(results.predictions_path(trial), 100),
        lambda results, trial: results.weights_path(trial).unlink(),
        lambda results, trial: os.truncate(results.weights_path(trial), 100),
    ],
    ids=["no predictions", "cut predictions", "no weights", "cut weights"],
)
def test_a_trial_that_has_lost_a_file_is_trained_again(damage):
    results = Results(Path("out"))
    first = Sweep(plan(seeds=2), results).run()
    trial = first[0].trial_id
    paths = results.predictions_path(trial), results.weights_path(trial)
    sizes = [path.stat().st_size for path in paths]
    damage(results, trial)
    second = Sweep(plan(seeds=2), results).run()
    assert (result(second[0]), second[1]) == (result(first[0]), first[1])
    assert second[0].started > first[0].ended
    assert [path.stat().st_size for path in paths] == sizes
