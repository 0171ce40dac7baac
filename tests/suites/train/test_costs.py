"""The timings keep to their budget, and the record says what was sampled or cut short."""

import dataclasses
from unittest import mock

import numpy as np
import pytest
import scipy.sparse as sp

from suites.data import catalogue, generated
from suites.runtime import measure
from suites.runtime.measure import Budget, median_ms
from suites.train import costs, samples, trial
from suites.train.step import Step
from tests.suites import toys
from unified import Sparse

SAMPLED = {"sample_step_ms", "sample_pyg_step_ms"}


def record_of(data, model="gcn", **asked):
    plan = toys.plan(data, models=[model], epochs=5, width=8, **asked)
    record = trial.run_trial(plan.specs[0], plan.datasets[data.name]).record
    assert record.status == "ok", record.reason
    return record


def cost_notes(record):
    return {(note.code, note.subject) for note in record.notes if note.subject}


def sparse_features():
    x = sp.random_array((240, 50), density=0.05, dtype="f4", rng=0).tocsr()
    return dataclasses.replace(toys.communities(240), features=x)


def with_edge_features():
    data = toys.communities(240)
    return dataclasses.replace(data, edge_attr=np.ones((data.graph.num_arcs, 2), np.float32))


@pytest.mark.parametrize(
    ("allowed", "expected"),
    [(80, (30.0, 4, False)), (79, (20.0, 2, True))],
    ids=["four calls fit", "they don't"],
)
def test_a_timing_makes_only_the_calls_that_fit(allowed, expected, monkeypatch):
    once = mock.Mock(side_effect=[500.0, 20.0, 30.0, 40.0])
    monkeypatch.setattr(measure, "once_ms", once)
    budget = Budget(allowed)
    assert (median_ms(None, "cpu", 0.01, budget), once.call_count, budget.ran_out) == expected


def test_a_small_trial_is_timed_whole():
    record = record_of(toys.communities())
    assert record.metrics["pyg_step_ms"] > 0
    assert not SAMPLED & record.metrics.keys()
    assert cost_notes(record) == set()


@pytest.mark.parametrize(
    ("make", "model", "asked"),
    [
        (lambda: toys.communities(240), "gat", {"norm": "batch", "loops": True}),
        (lambda: toys.communities(240), "pyg:GraphConv", {}),
        (sparse_features, "gcn", {}),
        (with_edge_features, "gine", {}),
        (lambda: catalogue.load("friends"), "gcn", {"task": "link"}),
        (toys.images, "chebnet", {}),
        (lambda: generated.compounds("toy", None, 60), "gine", {}),
    ],
    ids=["vertices", "a module", "sparse", "edge features", "links", "signals", "graphs"],
)
def test_a_large_twin_is_timed_beside_ours_on_a_sample(make, model, asked, monkeypatch):
    monkeypatch.setattr(costs, "WHOLE_BYTES", 0)
    record = record_of(make(), model, **asked)
    assert cost_notes(record) == {("timed_on_sample", "pyg_step_ms")}
    assert all(record.metrics[metric] > 0 for metric in (*SAMPLED, "step_ms", "peak_mib"))
    assert "pyg_step_ms" not in record.metrics


def test_both_networks_step_on_the_same_sample_and_only_pygs_features_are_dense(monkeypatch):
    monkeypatch.setattr(costs, "WHOLE_BYTES", 0)
    data, batches = sparse_features(), {}

    def of_batch(task, share, cut=samples.of_batch):
        sample = cut(task, share)
        return sample._replace(batch=lambda dense: batches.setdefault(dense, sample.batch(dense)))

    monkeypatch.setattr(samples, "of_batch", of_batch)
    record_of(data)
    ours, theirs = batches[False], batches[True]
    assert ours.graph is theirs.graph
    assert 0 < ours.graph.num_arcs <= data.graph.num_arcs / 8
    assert isinstance(ours.x, Sparse)
    assert ours.x.to_dense().equal(theirs.x)


def test_a_slow_trial_is_timed_twice_and_its_twin_never_whole(monkeypatch):
    monkeypatch.setattr(costs, "LEAST_BUDGET_MS", 0.0)
    monkeypatch.setattr(costs, "BUDGET_SHARE", 0.0)
    with mock.patch.object(Step, "eager", autospec=True, side_effect=Step.eager) as eager:
        record = record_of(toys.communities(240))
    assert cost_notes(record) == {
        ("timed_twice", "inference_ms"),
        ("timed_twice", "pyg_step_ms"),
        ("timed_on_sample", "pyg_step_ms"),
    }
    rows = [len(call.args[1]) for call in eager.call_args_list]
    # Five epochs and the step for memory are whole. Each network then takes two on the sample.
    assert [count == rows[0] for count in rows] == [True] * 6 + [False] * 4


def test_a_long_training_earns_a_larger_budget(monkeypatch):
    monkeypatch.setattr(costs, "LEAST_BUDGET_MS", 0.0)
    monkeypatch.setattr(measure, "once_ms", lambda work, device: 100.0)
    for step_ms, is_cut_short in ((1e3, True), (1e4, False)):
        with mock.patch.object(trial.SingleTrainer, "step_ms", return_value=step_ms):
            record = record_of(toys.communities())
        assert record.has_note("timed_twice") == record.has_note("timed_on_sample") == is_cut_short
