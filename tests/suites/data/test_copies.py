"""Copies of a graph, a signal or a molecule stay in one part of a drawn split."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from torch_geometric.data import Data

import suites
from suites.data import copies
from suites.data.dataset import HELD_OUT, NO_LABEL, Split, stratified, stratified_groups
from suites.data.io.load import files, in_memory
from suites.plan.trivial_scores import survey
from tests.suites import toys


def noise_graphs(count, times=3):
    generator, graphs = np.random.default_rng(0), []
    for number in range(count):
        x = torch.tensor(generator.normal(size=(3, 32)), dtype=torch.float32)
        graphs.append(Data(x=x, edge_index=torch.tensor([[0, 1], [1, 2]]), y=number % 2))
    return graphs * times


def read_table(path, role, table):
    table.to_csv(path, index=False)
    return files({role: path})


def parts_of_groups(data, split):
    return [set(data.copy_groups[rows]) for rows in split]


def assert_apart(data, split):
    train, validation, test = parts_of_groups(data, split)
    assert len(train | validation | test) == len(train) + len(validation) + len(test)
    assert sorted(np.concatenate(split)) == list(range(len(data.labels)))


def test_noise_labels_score_at_chance_and_would_not_if_copies_were_parted(monkeypatch):
    def auc():
        training = {"epochs": 15, "batch": 120, "rate": 0.01, "keep": "last"}
        table = suites.compare(noise_graphs(200), "sage", seeds=1, threads=1, **training)
        return table.test_auc.item()

    assert abs(auc() - 0.5) < 0.2  # 40 distinct test graphs give a standard error of 0.09
    monkeypatch.setattr(copies, "marked", lambda data, smiles: data)
    assert auc() > 0.85


@pytest.mark.parametrize(
    "change",
    [
        {"x": torch.tensor([[0.0], [2.0]])},
        {"edge_index": torch.tensor([[1], [0]])},
        {"edge_weight": torch.tensor([2.0])},
        {"edge_attr": torch.tensor([[2.0]])},
    ],
)
def test_graphs_are_copies_only_if_all_but_their_labels_are_equal(change):
    fields = {
        "x": torch.tensor([[0.0], [1.0]]),
        "edge_index": torch.tensor([[0], [1]]),
        "edge_weight": torch.ones(1),
        "edge_attr": torch.ones(1, 1),
    }
    negative_zero = {"x": torch.tensor([[-0.0], [1.0]])}
    graphs = [
        Data(**fields, y=0),
        Data(**fields | change, y=0),
        Data(**fields | negative_zero, y=1),
    ]
    assert in_memory(graphs).copy_groups.tolist() == [0, 1, 0]


def test_signals_with_the_same_gaps_are_copies(tmp_path):
    x = np.random.default_rng(0).normal(size=(20, 4))
    x[::3, 1] = np.nan
    table = pd.DataFrame(np.tile(x, (3, 1)), columns=list("abcd")).assign(label=[0, 1] * 30)
    data = read_table(tmp_path / "signals.csv", "signals", table)
    assert data.copy_groups.tolist() == [*range(20)] * 3
    for number in range(5):
        assert_apart(data, data.split(number))
        assert [len(rows) for rows in data.split(number)] == [36, 12, 12]
    assert survey(data, 5, test=True).warnings == []


def test_sparse_signals_have_copies_too():
    x = sp.csr_array(np.eye(16, dtype=np.float32)[[0, 1, 0, 2]])
    data = copies.marked(dataclasses.replace(toys.images(4), features=x))
    assert data.copy_groups.tolist() == [0, 1, 0, 2]


@pytest.mark.needs("rdkit")
def test_a_molecule_that_is_written_backwards_is_a_copy(tmp_path):
    forwards = ["C" * length + end for length in range(2, 12) for end in "NO"]
    texts = forwards + [text[::-1] for text in forwards]
    table = pd.DataFrame({"smiles": texts, "label": [0, 1] * 20})
    data = read_table(tmp_path / "molecules.csv", "smiles", table)
    assert data.copy_groups.tolist() == [*range(20)] * 2
    assert_apart(data, data.split(0))
    graphs = noise_graphs(40, times=1)
    for graph, text in zip(graphs, texts, strict=True):
        graph.smiles = text
    assert in_memory(graphs).copy_groups.tolist() == [*range(20)] * 2


def test_a_drawn_validation_part_keeps_copies_together():
    graphs = noise_graphs(24, times=1)
    data = in_memory({"train": graphs[:20] * 3, "test": graphs[20:]})
    assert_apart(data, data.split(0))
    assert [len(rows) for rows in data.split(0)] == [48, 12, 4]


def test_a_given_split_stands_and_the_plan_states_its_overlap():
    graphs = noise_graphs(12, times=1)
    given = {"train": graphs[:8], "validation": graphs[8:10], "test": graphs[6:]}
    data = in_memory(given)
    assert data.split(0).test.tolist() == [*range(10, 16)]
    notes = toys.plan(data, models=["gcn"], splits=1).notes
    assert any("4 of the 6 test rows (66.7%)" in str(note) for note in notes)


def test_only_a_class_with_too_few_groups_is_split_by_row():
    graphs = noise_graphs(20)
    rare = [Data(x=torch.ones(3, 32), edge_index=graphs[0].edge_index, y=2)] * 5
    data = in_memory(graphs + rare)
    train, validation, test = parts_of_groups(data, data.split(0))
    assert train & test == train & validation == validation & test == {20}
    (warning,) = survey(data, 2, test=True).warnings
    assert "2 of the 26 test rows of the 2 splits" in warning.text


def test_copies_with_different_labels_stay_together_and_unlabelled_ones_join_no_part():
    groups = np.arange(400) % 100
    labels = np.random.default_rng(0).choice([0, 1, NO_LABEL], 400)
    split = stratified_groups(labels, groups, 0, HELD_OUT)
    assert sum(len(set(groups[rows])) for rows in split) == len(set(groups[labels != NO_LABEL]))
    assert sorted(np.concatenate(split)) == np.flatnonzero(labels != NO_LABEL).tolist()


def test_data_without_copies_is_split_by_row():
    data = in_memory(noise_graphs(30, times=1))
    assert data.copy_groups is None
    for part in Split._fields:
        assert np.array_equal(
            getattr(data.split(3), part), getattr(stratified(data.labels, 3), part)
        )


def test_vertices_are_never_copies():
    data = toys.pyg_data().update({"x": torch.ones(60, 2)})
    assert in_memory(data).copy_groups is None
