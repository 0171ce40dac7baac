"""What a trial does on a GPU. Where there is none, the GPU's part is stood in for."""

import os
import subprocess
import sys
import weakref
from pathlib import Path
from unittest import mock

import pytest
import torch

import suites
from suites.data import controls
from suites.data.io.load import in_memory
from suites.reporting import trials
from suites.runtime import machine, measure
from suites.tasks import targets
from suites.train import capture, checkpoints, costs, setup, step, trial
from tests.gpu import own_layers
from tests.suites.sweeping import layer, plan, toy
from tests.suites.toys import pyg_data
from tests.unified.cases import DEVICES, Heat, assert_passes
from unified import Graph, layers, verify
from unified.kernels import backends


@pytest.mark.parametrize("device", DEVICES)
def test_a_record_says_what_ran_and_whether_it_was_captured(device):
    asked = [{"models": ["gcn", layer("Plain")]}, {"implementation": "pyg"}]
    specs = [spec for settings in asked for spec in plan(device=device, epochs=8, **settings).specs]
    records = [trial.run_trial(spec, toy()).record for spec in specs]
    table, fastest, on_gpu = trials.frame(records), backends.FASTEST[device], device == "cuda"
    assert list(table.backend) == [fastest, fastest, "torch"]
    assert list(table.captured) == [on_gpu, on_gpu, False]
    assert (table[["step_ms", "inference_ms", "peak_mib"]] > 0).all(axis=None)
    assert not any(note.code == "ran_eagerly" for record in records for note in record.notes)


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("model", "options"),
    [("pyg:GCNConv", {"pyg:GCNConv.cached": True}), (layer("Moody"), {})],
    ids=["cached=True", "a fixed S that reads self.training"],
)
def test_validation_frees_nothing_that_a_replay_reads(model, options, monkeypatch):
    data = toy("signal")
    (spec,) = plan(data, device="cuda", models=[model], batch=5, epochs=3, **options).specs
    record = trial.run_trial(spec, data).record
    assert (record.status, record.reason, record.captured) == ("ok", "", True)
    monkeypatch.setattr(step, "Replay", mock.Mock(side_effect=capture.Uncapturable))
    eager = trial.run_trial(spec, data).record
    assert record.curves["train_loss"] == pytest.approx(eager.curves["train_loss"], rel=1e-3)


@pytest.mark.cuda
@pytest.mark.parametrize("cls", [own_layers.Mean, own_layers.MeanWithForm, own_layers.Seeded])
def test_a_users_s_may_make_tensors_without_naming_a_device(cls):
    graph, mine, x = Graph.grid(3, 3), cls(4, 2), torch.randn(9, 4)
    expected = mine(x, graph)
    torch.testing.assert_close(mine.cuda()(x.cuda(), graph).cpu(), expected)
    assert_passes(verify(mine, x.cuda(), graph))


@pytest.mark.parametrize("device", DEVICES)
def test_the_rounding_of_cudnns_convolutions_fails_no_check(device, monkeypatch):
    def winograd(*arguments, exact=torch.nn.functional.conv2d):
        y = exact(*arguments)
        return y * (1 + 1e-4) if torch.backends.cudnn.enabled and y.dtype == torch.float32 else y

    monkeypatch.setattr(torch.nn.functional, "conv2d", winograd)
    conv = layers.Conv(3, 4, shape=(6, 6), kernel_size=5, padding=2).to(device)
    assert_passes(verify(conv, torch.randn(2, 36, 3, device=device)))
    assert torch.backends.cudnn.enabled


@pytest.mark.parametrize(
    ("failing", "message"),
    [
        ("torch.cuda.current_device", "The NVIDIA driver on your system is too old"),
        ("torch.ones", "CUDA error: no kernel image is available for execution on the device"),
    ],
    ids=["old driver", "dropped card"],
)
def test_a_gpu_that_runs_no_kernel_is_not_chosen(failing, message, monkeypatch):
    machine._try_kernel.cache_clear()
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(failing, mock.Mock(side_effect=RuntimeError(message)))
    with pytest.warns(RuntimeWarning, match=f"{message}.*the CPU is used"):
        assert machine.choose_device("auto") == "cpu"
    with pytest.raises(ValueError, match=message):
        machine.choose_device("cuda")


@pytest.mark.cuda
def test_a_gpu_that_works_is_chosen():
    assert machine.choose_device("auto") == machine.choose_device("cuda:0") == "cuda"


def test_a_record_notes_a_back_end_that_stood_in_and_a_step_that_stayed_eager(monkeypatch):
    monkeypatch.setattr(backends, "_given_up", {("product", "cpu"): "it ran on torch"})
    monkeypatch.setattr(step.Step, "close", lambda self: self._stay_eager("it waits"))
    record = trial.run_trial(plan().specs[0], toy()).record
    assert record.environment["backend"] == "numba+torch"
    assert [note.code for note in record.notes[:2]] == ["slower_backend", "ran_eagerly"]
    assert record.notes[0].text == "it ran on torch"
    assert record.notes[1].text.endswith("it waits")


def test_memory_is_measured_once_the_cuda_graph_is_gone(monkeypatch):
    graphs = []

    def step_with_a_graph(*arguments, build=setup.Setup.step):
        new_step = build(*arguments)
        new_step._replay = lambda rows: new_step.eager(rows)
        graphs.append(weakref.ref(new_step._replay))
        return new_step

    def freed_graphs(*_):
        return [graph() for graph in graphs].count(None)

    monkeypatch.setattr(setup.Setup, "step", step_with_a_graph)
    monkeypatch.setattr(costs, "peak_mib", freed_graphs)
    assert trial.run_trial(plan().specs[0], toy()).record.metrics["peak_mib"] == 1


@pytest.mark.parametrize(
    ("function", "metric"),
    [("peak_mib", "peak_mib"), ("median_ms", "inference_ms"), ("_twin_ms", "pyg_step_ms")],
)
def test_a_finished_trial_outlives_a_failed_measurement(monkeypatch, function, metric):
    monkeypatch.setattr(costs, function, mock.Mock(side_effect=torch.OutOfMemoryError("CUDA")))
    record, weights, _ = trial.run_trial(plan().specs[0], toy())
    assert (record.status, metric in record.metrics) == ("ok", False)
    (note,) = (note for note in record.notes if note.subject == metric)
    assert note.code == "not_measured"
    assert note.text.endswith("out of memory: CUDA")
    assert "test_accuracy" in record.metrics
    assert weights


@pytest.mark.cuda
def test_peak_memory_leaves_out_the_workspace_of_a_new_stream():
    x = torch.ones(64, 64, device="cuda", requires_grad=True)
    with torch.cuda.stream(torch.cuda.Stream()):
        assert 0 < measure.peak_mib(lambda: torch.autograd.grad((x @ x).sum(), x), "cuda") < 2


@pytest.mark.parametrize("device", DEVICES)
def test_a_trial_that_seldom_looks_at_its_device_still_checkpoints(device):
    """On a GPU it looks every 200 steps, which these eight never reach."""
    (spec,), saved = plan(device=device, dropout=0, input_dropout=0, epochs=8).specs, []
    unbroken = trial.run_trial(spec, toy(), checkpoints.Checkpoint(bytes, saved.append, 0)).record
    assert len(saved) == 7
    resumed = trial.run_trial(spec, toy(), checkpoints.Checkpoint(lambda: saved[2], len, 60)).record
    assert resumed.curves["train_loss"] == pytest.approx(unbroken.curves["train_loss"], rel=1e-4)


@pytest.mark.cuda
def test_data_from_a_gpu_gets_its_controls():
    data = pyg_data()
    expected = controls.apply(in_memory(data), "random", 0).graph.fingerprint
    assert controls.apply(in_memory(data.cuda()), "random", 0).graph.fingerprint == expected


def test_the_models_after_one_that_loses_the_gpu_train_in_another_process(monkeypatch):
    class Local(Heat):
        """As from a notebook: no other process can import it."""

    usual = {"seeds": 1, "epochs": 3, "threads": 1, "device": "cpu", "test": False}
    expected = suites.compare(pyg_data(), ["gcn", Local], **usual)
    for owner, name in ((machine, "lost"), (targets, "cross_entropy")):
        monkeypatch.setattr(owner, name, getattr(owner, name))  # to be put back
    table = suites.compare(pyg_data(), [layer("Poisons"), "gcn", Local], **usual)
    assert list(table.status) == ["failed", "ok", "ok"]
    assert "device-side assert" in table.reason[0]
    assert list(table.validation_loss[1:]) == list(expected.validation_loss)


@pytest.mark.cuda
def test_a_device_side_assert_fails_its_own_trials_alone(tmp_path):
    words = ["--datasets", "digits_knn", "--models", f"{layer('Asserts')},gcn", "--seeds=2"]
    words += ["--epochs=4", "--device=cuda", "--no-test", "--no-tracking", "--out", tmp_path]
    done = subprocess.run(
        [sys.executable, "-m", "suites.run", *words],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert "Trials: 2 failed, 2 ok." in done.stdout, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("pids", "shared"),
    [("{own}", False), ("{own} 1", True), ("", False), ("1", False), ("1 2", True), (None, False)],
    ids=["alone", "another", "none listed", "container", "another in a container", "no tool"],
)
def test_a_gpu_that_another_program_uses_is_marked(monkeypatch, pids, shared):
    def listing(words, **options):
        if pids is None:
            raise FileNotFoundError(words[0])
        assert "--id=GPU-abc" in words
        return mock.Mock(stdout=pids.format(own=os.getpid()).replace(" ", "\n"))

    monkeypatch.setattr(machine, "gpu_in_use", lambda: 1)
    monkeypatch.delenv(machine.CHOOSER, raising=False)
    monkeypatch.setattr(machine.multiprocessing, "parent_process", lambda: None)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: mock.Mock(uuid="abc"))
    monkeypatch.setattr(machine.subprocess, "run", listing)
    monkeypatch.setattr(machine.OtherLoad, "_seconds", staticmethod(lambda: (0.0, 0.0)))
    assert machine.OtherLoad("cuda").busy() == shared
    assert not machine.OtherLoad("cpu").busy()
    monkeypatch.setenv(machine.CHOOSER, "1")  # as in a worker of process 1
    assert not machine.OtherLoad("cuda").busy()
