"""The equivalence check of any layer takes at most twice the memory of its trial."""

import dataclasses
import gc

import numpy as np
import pytest
import scipy.sparse as sp
import torch

from suites.config.recipes import Recipe
from suites.config.spec import Spec
from suites.data.dataset import Dataset
from suites.runtime import measure
from suites.train import equivalence, trial
from suites.train.setup import Setup
from tests.unified.cases import NAMES, NEED_UNDIRECTED, random_graph
from unified import Graph

RECIPE = Recipe.of(width=16, heads=4, hops=2, epochs=2, input_dropout=0.2)


def sparse_features(vertices, columns, edges):
    where = np.random.default_rng(0).integers(columns, size=5 * vertices)
    entries = np.ones(len(where), np.float32), (np.arange(len(where)) // 5, where)
    x, labels = sp.csr_array(entries, (vertices, columns)), np.arange(vertices) % 3
    return Dataset("toy", "vertex", random_graph(vertices, edges), x, labels, tuple("abc"))


def signals():
    x, labels = np.random.default_rng(0).random((80, 256), np.float32), np.arange(80) % 2
    return Dataset("toy", "signal", Graph.grid(16, 16), x, labels, tuple("ab"), shape=(16, 16))


def peaks(name, data, **settings):
    """Return the MiB of tensors in the check and in the trial, each on a graph with no cache."""
    spec = Spec("toy", "", name, name, "", RECIPE.changed(settings), test=False)
    answers = []

    def run_unrecorded(work, fresh):
        """Let the profiler see only allocations. Recording operators would double the time."""
        torch.autograd._enable_record_function(False)
        try:
            answers.append(work(spec, fresh))
        finally:
            torch.autograd._enable_record_function(True)

    def peak(work):
        fresh = dataclasses.replace(data, graph=Graph.from_scipy(data.graph.adjacency()))
        # Freeing the last data's operators during the measurement would hide as much of the peak.
        assert Setup(spec, fresh).data is fresh
        gc.collect()
        return measure.peak_mib(lambda: run_unrecorded(work, fresh), "cpu")

    check, training = peak(trial.check), peak(trial.run_trial)
    assert isinstance(answers[0], list), answers[0].reason
    assert answers[1].record.status == "ok", answers[1].record.reason
    return check, training


@pytest.fixture(autouse=True, scope="module")
def _quick_collections():
    """Hide the older objects from the collector, which each measurement runs."""
    gc.collect()
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture(autouse=True)
def _scaled_down(monkeypatch):
    """Lower the allowances, so that small trials exceed them as those do whose memory matters."""
    monkeypatch.setattr(equivalence, "MEMORY", 1 << 19)
    monkeypatch.setattr("unified.layers.attention.MAX_DENSE_THETA", 1 << 14)
    monkeypatch.setattr("unified.kernels.torch_backend.CHUNK", 1 << 14)


@pytest.mark.parametrize("name", NAMES)
def test_with_many_arcs_or_signals(name):
    if name in ("fc", "conv", *NEED_UNDIRECTED):
        check, training = peaks(name, signals(), depth=1)
    else:
        check, training = peaks(name, sparse_features(1000, 100, 10_000))
    assert check < 2 * training


@pytest.mark.parametrize("name", sorted(set(NAMES) - {"fc", "conv", "nonparametric"}))
def test_with_wide_sparse_features(name):
    data = sparse_features(300, 10_000, 600)
    check, training = peaks(name, data)
    assert check < 2 * training
