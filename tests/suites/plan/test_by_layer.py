"""The default recipe trains every built-in layer well, where the labels are few."""

import functools
from unittest import mock

import numpy as np
import pytest
import scipy.sparse as sp

from suites.config import model_names
from suites.config.protocols.citation import CITATION
from suites.data import catalogue
from suites.data.dataset import Dataset, Split
from suites.train.trial import run_trial
from tests.suites.toys import communities, plan
from unified import Graph


@functools.cache
def papers(count=420, classes=7, words=700):
    """A small Cora: rows of a few words that sum to 1, uneven degrees, and 8 labels a class."""
    random, labels = np.random.default_rng(0), np.arange(count) % classes
    on_topic = np.arange(words) % classes == labels[:, None]
    used = random.random((count, words)) < np.where(on_topic, 0.07, 0.015)
    features = sp.csr_array(used / used.sum(1, keepdims=True), dtype=np.float32)
    fame = random.lognormal(0, 0.6, count)
    chance = np.outer(fame, fame) * np.where(labels[:, None] == labels, 0.045, 0.001)
    edges = np.triu(random.random((count, count)) < chance, 1)
    graph = Graph(np.stack(np.nonzero(edges | edges.T)), count)
    split = Split(*np.split(np.arange(count), [8 * classes, count - classes]))
    return Dataset("cora", "vertex", graph, features, labels, tuple("abcdefg"), (split,))


def on_papers(models, **asked):
    with mock.patch.object(catalogue, "load", return_value=papers()):
        return plan(datasets="cora", models=models, test=False, **asked)


@functools.cache
def accuracy(model, recipe="paper", patience=40):
    """Most layers have their best epoch early, so by default training stops soon after it."""
    planned = on_papers(model, recipe=recipe, patience=patience)
    outcome = run_trial(planned.specs[0], planned.datasets["cora"])
    return outcome.record.metrics["validation_accuracy"]


@pytest.mark.parametrize("model", ["mf", "gine", "learned"])
def test_a_layer_that_the_shared_recipe_fails_comes_within_15_points_of_gcn(model):
    assert accuracy(model, "matched") < accuracy("gcn") - 0.15 < accuracy(model)


def test_the_polynomial_learns_from_words_where_the_shared_recipe_leaves_it_near_chance():
    assert accuracy("polynomial", "matched", patience=0) < 0.25
    assert accuracy("polynomial", patience=0) > 0.4


def test_your_own_vertices_get_the_same_settings_and_can_change_them():
    planned = plan(communities(), models="mf,gcn", splits=1)
    mf, gcn = planned.specs
    assert (mf.options, mf.settings.network.residual) == ({"max_degree": 2}, True)
    assert (gcn.options, gcn.settings.network.residual) == ({}, False)
    assert planned.summaries["toy"].origins["paper"]["mf"].text.endswith(", adjusted for the layer")
    changes = {"mf.max_degree": 5, "residual": False}
    (mf,) = plan(communities(), models="mf", splits=1, **changes).specs
    assert (mf.options, mf.settings.network.residual) == ({"max_degree": 5}, False)


def test_the_matched_recipe_is_one_for_all():
    mf, gcn = on_papers("mf,gcn", recipe="matched").specs
    assert (mf.settings, mf.options) == (gcn.settings, {})


def test_only_built_in_layers_without_published_figures_are_adjusted():
    published = {row.layer for row in CITATION.models.values() if row.published}
    assert CITATION.by_layer.keys() <= set(model_names.built_in()) - published
