import dataclasses
import importlib.util
import pickle
from unittest import mock

import pytest
import torch

from suites.benchmark import cases, page, race, single_layers
from suites.benchmark.cases import Case
from suites.benchmark.contenders import Contender, Lineup
from suites.benchmark.results import Conditions, Entry, Result
from suites.data import catalogue
from tests.suites import toys
from tests.suites.sweeping import layer
from tests.unified.cases import DEVICES
from unified.kernels import backends

QUICK = Conditions("cpu", 1, seconds=1e-6)
TUNED = ("tuned cusparse", "tuned csr")
HAS_TORCH_SPARSE = importlib.util.find_spec("torch_sparse") is not None


@pytest.fixture(autouse=True)
def _one_call_a_turn(monkeypatch):
    monkeypatch.setattr(race, "MOST_IN_A_TURN", 1)


def small(model, *peers, group="small"):
    options = cases.OPTIONS.get(model, {})
    return Case(group, model, "", peers, vertices=30, pairs=90, p=8, q=16, options=options)


def named(name, gpu=False):
    return next(
        case for case in cases.every_case(list(cases.OPTIONS), gpu=gpu) if case.name == name
    )


def statuses(result):
    return {entry.contender: entry.status for entry in result.entries}


def staged(monkeypatch, builders, needed=lambda name: 0):
    """Return the result of a race between these contenders."""
    monkeypatch.setattr(single_layers, "lineup", lambda *_: Lineup(builders, {}, needed))
    return race.run(small("gcn"), QUICK)


@pytest.mark.parametrize("model", ["gcn", "chebnet", "tagcn", "gat"])
def test_every_peer_computes_the_same_layer(model):
    result = race.run(small(model, "edge_index", "csr", "sparse_tensor", "einsum"), QUICK)
    matrices = "failed" if model == "chebnet" else "ok"  # ChebConv takes only an edge_index
    assert statuses(result) == {
        "ours": "ok",
        "edge_index": "ok",
        "csr": matrices,
        "sparse_tensor": matrices if HAS_TORCH_SPARSE else "skipped",
        "einsum": "ok",
    }
    for entry in result.entries:
        if entry.status == "ok":
            assert entry.error < 1e-5
            assert entry.train_ms == sorted(entry.train_ms)
            assert min(*entry.train_ms, *entry.forward_ms, entry.peak_mib, entry.setup_ms) > 0
        else:
            assert entry.reason


@pytest.mark.system
def test_the_compiled_peer_and_a_process_of_its_own(monkeypatch):
    monkeypatch.setattr(race, "ISOLATED_FROM", 1)
    assert statuses(race.run(small("gcn", "compiled"), QUICK)) == {"ours": "ok", "compiled": "ok"}


@pytest.mark.parametrize("model", cases.OPTIONS)
def test_every_training_step_starts_from_the_same_network(model, monkeypatch):
    data = dataclasses.replace(toys.communities(), name="cora")
    monkeypatch.setattr(catalogue, "load", lambda *_: data)
    case = dataclasses.replace(named(f"steps/{model}/Cora"), peers=("edge_index", "tuned csr"))
    assert list(race.run(case, QUICK).timed) == ["ours", "edge_index", "tuned csr"]


@pytest.mark.parametrize("model", ["fc", "conv"])
def test_fc_and_conv_meet_torchs_own(model):
    (case,) = cases.every_case([model])
    result = race.run(dataclasses.replace(case, batch=2, p=6, q=4), QUICK)
    assert statuses(result) == {"ours": "ok", "torch": "ok"}


def test_the_planners_choice_runs_first_among_all_orders():
    result = race.run(dataclasses.replace(small("chebnet", group="planner"), p=64, q=2), QUICK)
    assert list(result.timed) == ["mix-first", "propagate-first", "weights-first"]


@pytest.mark.parametrize("wrong", [1.001, torch.nan])
def test_a_peer_with_another_output_is_never_timed(monkeypatch, wrong):
    calls = []
    builders = {
        "ours": lambda: Contender(lambda: torch.ones(3), lambda: None),
        "csr": lambda: Contender(lambda: torch.ones(3) * wrong, lambda: calls.append(1)),
    }
    assert statuses(staged(monkeypatch, builders)) == {"ours": "ok", "csr": "mismatch"}
    assert not calls


def test_contenders_take_turns(monkeypatch):
    calls = []
    builders = {
        name: lambda name=name: Contender(lambda: torch.ones(1), lambda: calls.append(name))
        for name in "ab"
    }
    staged(monkeypatch, builders)
    assert "".join(calls) == "aabb" + "ab" * race.FEWEST_ROUNDS  # after the untimed calls


def test_in_the_atlas_a_peer_that_is_far_behind_sits_the_later_rounds_out(monkeypatch):
    milliseconds = {"ours": 9.0, "csr": 1.0, "edge_index": 2.0}
    builders = {
        name: lambda name=name: Contender(lambda: torch.ones(1), lambda: milliseconds[name])
        for name in milliseconds
    }
    monkeypatch.setattr(single_layers, "lineup", lambda *_: Lineup(builders, {}))
    monkeypatch.setattr(race.measure, "once_ms", lambda work, device: work())
    result = race.run(small("gcn", group="atlas"), QUICK)
    assert [entry.calls for entry in result.entries] == [race.ATLAS_ROUNDS, race.ATLAS_ROUNDS, 1]


def test_a_contender_that_fails_in_its_turn_leaves_the_others_timed(monkeypatch):
    train = mock.Mock(side_effect=[None, None, None, torch.OutOfMemoryError("full")])
    builders = {
        "ours": lambda: Contender(lambda: torch.ones(1), lambda: None),
        "csr": lambda: Contender(lambda: torch.ones(1), train),
    }
    ours, theirs = staged(monkeypatch, builders).entries
    assert (ours.status, ours.calls) == ("ok", race.FEWEST_ROUNDS)
    assert (theirs.status, theirs.reason, theirs.train_ms) == (
        "failed",
        "OutOfMemoryError: full",
        [],
    )


def test_once_the_gpu_is_lost_a_case_ends_and_the_next_runs_apart(monkeypatch):
    def asserting():
        monkeypatch.setattr(race.machine, "lost", lambda device: True)
        raise RuntimeError("device-side assert")

    result = staged(monkeypatch, {"ours": asserting, "csr": pytest.fail})
    assert statuses(result) == {"ours": "failed", "csr": "skipped"}
    monkeypatch.setattr(race.isolation, "Worker", worker := mock.MagicMock())
    assert race.run(small("gcn"), QUICK) is worker().__enter__().call()


def test_a_users_layer_that_crashes_fails_its_own_case():
    case = dataclasses.replace(small("gcn"), model=layer("Segfaults"))
    (entry,) = race.run(case, QUICK).entries
    assert (entry.status, entry.reason) == ("failed", "its process crashed (Segmentation fault)")


def test_a_peer_too_large_for_the_machine_is_never_built(monkeypatch):
    builders = {"ours": lambda: Contender(lambda: torch.ones(1), lambda: None), "csr": pytest.fail}
    result = staged(monkeypatch, builders, lambda name: 1e15 if name == "csr" else 0)
    assert result.entries[1].status == "skipped"
    assert "about 1000000 GB" in result.entries[1].reason


@pytest.mark.parametrize("model", ["gcn", "chebnet", "tagcn", "gat"])
def test_the_memory_estimate_is_above_the_measured_peak(model):
    case = dataclasses.replace(small(model, "edge_index", "csr"), p=128, q=128)
    case = dataclasses.replace(case, vertices=300, pairs=2000)
    needed = single_layers.lineup(case, "cpu").bytes_needed
    for name, entry in race.run(case, QUICK).timed.items():
        assert entry.peak_mib * 2**20 < needed(name) < 6 * entry.peak_mib * 2**20


def test_the_random_graph_is_simple_undirected_and_has_hubs():
    graph = single_layers.skewed_graph(3000, 20_000)
    a = graph.adjacency()
    assert graph.is_undirected
    assert set(a.data) == {1}
    assert not a.diagonal().any()
    assert a.sum(1).max() > 15 * a.sum(1).mean()
    assert graph.fingerprint == single_layers.skewed_graph(3000, 20_000).fingerprint


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("model", cases.FIXED)
def test_on_a_gpu_cusparse_is_a_peer(model, device):
    case = named(f"large/{model}/128 → 128", gpu=True)
    assert case.peers[-1] == "cusparse"
    result = race.run(small(model, "cusparse"), dataclasses.replace(QUICK, device=device))
    assert statuses(result) == {"ours": "ok", "cusparse": "ok"}
    assert [entry.backend for entry in result.entries] == [backends.FASTEST[device], "torch"]


@pytest.mark.cuda
@pytest.mark.parametrize("model", cases.OPTIONS)
def test_tuned_pyg_is_captured_as_ours_is(model):
    case = named(f"steps/{model}/Cora", gpu=True)
    case = dataclasses.replace(case, dataset="digits_500", peers=(*case.peers[:1], *TUNED))
    result = race.run(case, dataclasses.replace(QUICK, device="cuda", most_rounds=1))
    outcomes = [(entry.status, entry.captured, entry.reason) for entry in result.entries]
    assert outcomes[:3] == [("ok", True, ""), ("ok", False, ""), ("ok", True, "")]
    status, captured, reason = outcomes[3]  # torch's sparse features may not allow it
    assert (status, captured) == ("ok", not reason)


def test_the_page_says_which_steps_were_captured_and_why_not(tmp_path):
    times = {"train_ms": [1.0, 1.0, 1.0], "peak_mib": 1.0}
    entries = [
        Entry("ours", captured=True, **times),
        Entry("tuned csr", reason="it waits for the GPU", **times),
    ]
    case = named("steps/gcn/Cora")
    text = page.body(tmp_path, [Result(case, entries)], {"device": "cuda"})
    assert text.count("(1–1)‡") == text.count("(1–1) ") == 1
    for words in ("step, captured", "torch CSR, eager", "CSR: it waits for the GPU", "marked ‡"):
        assert words in text


def test_a_case_in_a_process_of_its_own_runs_on_the_chosen_gpu(monkeypatch):
    chosen = []
    with monkeypatch.context() as patch:
        patch.setattr(torch.cuda, "is_initialized", lambda: True)
        patch.setattr(torch.cuda, "current_device", lambda: 1)
        sent = pickle.dumps(Conditions("cpu", 1, 1e-6))
    monkeypatch.setattr(torch.cuda, "set_device", chosen.append)
    race.race(small("gcn"), pickle.loads(sent))
    assert chosen == [1]
