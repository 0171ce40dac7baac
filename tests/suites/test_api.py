from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data

import suites
from tests.suites import toys
from tests.suites.toys import communities
from unified import Layer, layers

QUICK = {"seeds": 1, "epochs": 2, "threads": 1, "device": "cpu"}
pytestmark = pytest.mark.usefixtures("untimed", "unchecked")


@pytest.fixture
def data(scratch):
    toy = communities(signal=3.0)
    x, y = torch.from_numpy(toy.features), torch.from_numpy(toy.labels)
    return Data(x=x, y=y, edge_index=toy.graph.edge_index)


def powers(slices):
    class Powers(Layer):
        def __init__(self, in_channels, out_channels):
            super().__init__(in_channels, out_channels, slices=slices)

        def allocation(self, x, graph):
            return torch.stack([(graph.dense() / 5).matrix_power(k) for k in range(slices)])

    return Powers


def test_a_data_goes_in_and_a_frame_comes_out(data):
    before, state = data.clone(), torch.get_rng_state()
    table = suites.compare(data, "gcn, conv", **QUICK | {"seeds": 2, "epochs": 20})
    assert isinstance(table, pd.DataFrame)
    assert table[["model", "seed", "status"]].to_numpy().tolist() == [
        ["gcn", 0, "ok"], ["gcn", 1, "ok"], ["conv", 0, "skipped"],
    ]  # fmt: skip
    assert (table.test_accuracy[:2] > 0.9).all()
    assert list(Path().iterdir()) == []
    assert torch.equal(torch.get_rng_state(), state)
    assert all(torch.equal(data[key], value) for key, value in before)


def test_masks_are_the_split(data):
    part = torch.arange(60) // 20
    data.train_mask, data.val_mask, data.test_mask = (part == number for number in range(3))
    data.y[data.test_mask] = (data.y[data.test_mask] + 1) % 3
    (row,) = suites.compare(data, ["gcn"], **QUICK | {"epochs": 20}).itertuples()
    assert row.validation_accuracy > 0.9 > 0.1 > row.test_accuracy


def test_out_keeps_the_results_and_settings_are_swept(data):
    settings = {"width": [4, 8], "gat": {"heads": 2}, "test": False}
    table = suites.compare(data, layers.GAT, out="kept", **QUICK, **settings)
    assert table[["model", "width", "slices"]].to_numpy().tolist() == [["gat", 4, 2], ["gat", 8, 2]]
    assert list(pd.read_csv("kept/results.csv", dtype=str).trial_id) == list(table.trial_id)


def test_settings_may_be_numpys_and_torchs_own(data):
    settings = {"seeds": np.int64(1), "device": torch.device("cpu"), "test": False}
    swept = {"width": (4, np.int64(8)), "gcn": {"depth": range(1, 3)}, "rate": np.array([0.1])}
    table = suites.compare(data, "gcn", **QUICK | settings, **swept)
    assert list(table.recipe) == [f"paper width={w} depth={d}" for w in (4, 8) for d in (1, 2)]


def test_a_redefined_class_is_trained_again(data, monkeypatch):
    monkeypatch.setattr("suites.reporting.output.write", lambda report: "")
    for slices in (2, 3):
        (row,) = suites.compare(
            data, [powers(slices)], out="kept", test=False, **QUICK
        ).itertuples()
        assert (row.model, row.status, row.slices) == ("python:Powers", "ok", slices)


@pytest.mark.usefixtures("no_workers")
def test_a_layer_that_cannot_be_made_does_not_stop_the_others(data):
    class Broken(Layer):
        def __init__(self, in_channels, out_channels):
            raise RuntimeError("no such luck")

    for budget in (0, 500):
        table = suites.compare(data, [Broken, "gcn"], budget=budget, test=False, **QUICK)
        assert list(table.status) == ["failed", "ok"]
        assert "RuntimeError: no such luck" in table.reason[0]


def test_a_built_in_data_set_goes_by_its_name():
    table = suites.compare("digits", "head", test=False, **QUICK)
    assert table[["dataset", "parameters"]].to_numpy().tolist() == [["digits", 650]]


def test_what_was_done_to_the_data_comes_with_the_table(data):
    del data.x
    table = suites.compare(data, "gcn", test=False, **QUICK)
    assert any("there are no features" in note for note in table.attrs["notes"])


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"models": "gnc"}, "unknown model 'gnc'"),
        ({"models": layers.GCN(2, 2)}, "a name, a subclass of unified.Layer or"),
        ({"models": [powers(1), powers(2)]}, "two models are called Powers"),
        ({"seed": 1}, "did you mean 'seeds'"),
        ({"suite": "citation"}, "not both"),
        ({"data": [1, 2]}, "expected a PyG Data, .* graph 0 is of the type int"),
    ],
)
def test_bad_input_is_a_value_error(data, asked, message):
    with pytest.raises(ValueError, match=message):
        suites.compare(**{"data": data, **asked})


def test_every_metric_has_its_column_whatever_the_task(data):
    columns = set(suites.compare(data, "gcn", test=False, **QUICK))
    assert {"metric", "test_score", "validation_score"} < columns
    assert {"test_rmse", "test_mae", "test_ap", "test_mrr"} < columns


def test_a_warning_of_the_data_is_a_python_warning_too():
    data = toys.pyg_data()
    data.x[:, 1] = data.y
    with pytest.warns(UserWarning, match="the label can be read off the feature '1'"):
        suites.compare(data, "fc", seeds=1, epochs=1, device="cpu")


def test_every_split_that_comes_with_the_data_is_run_and_missing_settles_minus_one():
    data = toys.pyg_data()
    part = (torch.arange(60)[:, None] // 5 + torch.arange(4)) % 4
    data.train_mask, data.valid_mask, data.test_mask = part < 2, part == 2, part == 3
    data.y = data.y - 1
    with pytest.raises(ValueError, match=r"missing=\['empty'\] if it is a class"):
        suites.compare(data, "fc")
    table = suites.compare(data, "fc", seeds=1, epochs=1, device="cpu", missing=["empty"])
    assert list(table.split) == [0, 1, 2, 3]
