import dataclasses

import numpy as np
import pytest

from suites.core.notes import Note
from suites.data import catalogue
from suites.data.dataset import NO_LABEL, Split, stratified
from tests.suites.toys import communities
from unified import Graph


def test_a_split_is_seeded_and_stratified():
    labels = np.repeat([0, 1, 2, NO_LABEL], [50, 10, 1, 4])
    split = stratified(labels, 0)
    class_sizes = [np.bincount(labels[rows], minlength=3).tolist() for rows in split]
    assert class_sizes == [[30, 6, 1], [10, 2, 0], [10, 2, 0]]
    assert sorted(np.concatenate(split)) == list(range(61))
    assert np.array_equal(split.test, stratified(labels, 0).test)
    assert not np.array_equal(split.test, stratified(labels, 1).test)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"classes": ()}, "has no labels"),
        ({"classes": ("a",)}, "has one class, 'a'"),
        ({"labels": np.arange(60)}, "its validation part is empty"),
    ],
)
def test_data_that_cannot_be_split_says_why(change, message):
    with pytest.raises(ValueError, match=message):
        dataclasses.replace(communities(), **change).split(0)


def test_the_fingerprint_follows_what_a_trial_sees():
    data = communities()
    train, validation, test = data.split(0)
    changes = [
        {},
        {"features": data.features + 1},
        {"labels": np.roll(data.labels, 1)},
        {"edge_attr": np.ones((data.graph.num_arcs, 1), np.float32)},
        {"edge_attr": np.zeros((data.graph.num_arcs, 1), np.float32)},
        {"graph": Graph(data.graph.edge_index, 60, 2 * data.graph.weight)},
        {"stored_splits": (Split(train, validation, test),)},
        {"stored_splits": (Split(train, test, validation),)},
    ]
    fingerprints = {dataclasses.replace(data, **change).fingerprint for change in changes}
    assert len(fingerprints) == len(changes)
    renamed = dataclasses.replace(data, name="other", notes=(Note("remark", "a remark"),))
    assert renamed.fingerprint == data.fingerprint


@pytest.mark.parametrize(("name", "vertices"), [("digits", 64), ("digits_knn", 1797)])
def test_the_bundled_digits_need_no_files(name, vertices, cache):
    data = catalogue.load(name)
    assert (data.graph.num_vertices, data.features.shape) == (vertices, (1797, 64))
    assert sorted(np.concatenate(data.split(0))) == list(range(1797))
    assert not cache.exists()
