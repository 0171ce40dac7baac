"""A layer, a metric, a data set and a task are each added by one class or entry, from outside."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import suites
from suites.config.suite import Suite, plain_models
from suites.core import influence
from suites.core.metrics import METRICS, Metric
from suites.data import catalogue
from suites.networks import stacks
from suites.networks.batch import Batch
from suites.networks.readouts import Readout
from suites.tasks import TASKS, Task
from tests.suites import toys
from tests.suites.toys import communities, pyg_data
from unified import Layer, layers

QUICK = {"epochs": 8, "threads": 1, "device": "cpu"}
pytestmark = pytest.mark.usefixtures("scratch")


class Lazy(Layer):
    """S = stay · I + (1 − stay) · D⁻¹A."""

    search_ranges = {"stay": "0.1..0.9"}
    blurs = True

    def __init__(self, in_channels, out_channels, *, stay=0.5):
        super().__init__(in_channels, out_channels)
        self.stay = stay

    def allocation(self, x, graph):
        a = graph.dense()
        walk = a / a.sum(1, keepdim=True).clamp(min=1)
        return (self.stay * torch.eye(len(a)) + (1 - self.stay) * walk)[None]


def test_a_layer_brings_its_search_ranges_and_its_properties(monkeypatch):
    monkeypatch.setitem(layers.REGISTRY, "lazy", Lazy)
    (selection,) = toys.plan(communities(), models="lazy", search=4).selections.values()
    drawn = [spec.options["stay"] for spec in selection.candidates[1:]]
    assert len(set(drawn)) == 3
    assert all(0.1 <= stay <= 0.9 for stay in drawn)
    table = suites.compare(pyg_data(), "lazy", seeds=1, search=2, width=4, out="out", **QUICK)
    assert (table.status[0], table.verified[0]) == ("ok", True)
    assert "stay" in table
    unsearched = suites.compare(pyg_data(), "lazy", seeds=1, out="out", **QUICK)
    assert suites.load("out", unsearched.trial_id[0]).record.network.blurs


def test_a_metric_ranks_a_table_with_its_intervals(monkeypatch):
    error_rate = Metric(
        "errors",
        "error rate",
        score=lambda outputs, target: (outputs.argmax(1) != target).double().mean(),
        influence=lambda arrays: influence.of_mean(1.0 * (arrays["predicted"] != arrays["target"])),
        targets=("classes",),
        sign=-1,
    )
    monkeypatch.setitem(METRICS, "errors", error_rate)
    asked = {"seeds": 3, "keep": "score", **QUICK}
    summaries = {}
    for metric in ("errors", "accuracy"):
        table = suites.compare(pyg_data(), "fc,gcn", metric=metric, out=metric, **asked)
        assert set(table.metric) == {metric}
        summaries[metric] = pd.read_csv(f"{metric}/summary.csv").query("not trivial")
    errors, accuracy = summaries.values()
    assert errors.model.tolist() == accuracy.model.tolist()
    assert errors["mean"].tolist() == pytest.approx((1 - accuracy["mean"]).tolist())
    assert errors.gap_low.tolist() == pytest.approx(accuracy.gap_low.tolist())


def test_a_metric_that_doesnt_suit_the_target_is_refused():
    with pytest.raises(ValueError, match="accuracy, balanced_accuracy"):
        toys.plan(communities(), models="gcn", metric="mae")


def add_data_set(monkeypatch, name, **changes):
    def load(name, data_dir):
        return dataclasses.replace(communities(), name=name, **changes)

    monkeypatch.setitem(catalogue.DATASETS, name, catalogue.Source(load, name, "three villages"))


def test_a_data_set_gets_its_tasks_recipe_and_is_found_again(monkeypatch):
    add_data_set(monkeypatch, "villages")
    table = toys.run("--suite", "villages", "--models", "gcn")
    assert (table.dataset[0], table.status[0]) == ("villages", "ok")
    trained = suites.load("out", table.trial_id[0])
    assert trained.record.settings["weight_decay"] == TASKS["vertex"].suite.base["weight_decay"]
    assert trained.predict().shape == (60, 3)


class BothEnds(Readout):
    description = "the sum over each arc's ends"

    def forward(self, x, batch):
        return x[batch.graph.edge_index[:, batch.rows]].sum(0)


class Arcs(Task):
    """The rows are the arcs of one graph."""

    suite = Suite({"width": 8, "dropout": 0, "rate": 0.1}, plain_models("gcn", "sage"), seeds=2)
    search_ranges = {"width": [4, 8]}
    qualifier = "arcs"
    drawn = False

    @classmethod
    def describe(cls, data):
        return "name the class of each arc"

    @classmethod
    def skeleton(cls, layer, recipe, layout):
        return stacks.for_vertices(layer, recipe, layout, BothEnds())

    def pieces(self, rows):
        return [rows]

    def batch(self, rows):
        return Batch(self.x, self.graph, self.edge_attr, rows, self.labels[rows])


def test_a_task_trains_reports_and_loads(monkeypatch, scratch):
    monkeypatch.setitem(TASKS, "arc", Arcs)
    vertices = communities()
    labels = vertices.labels[vertices.graph.edge_index[0].numpy()]
    add_data_set(monkeypatch, "roads", task="arc", labels=labels)
    table = suites.compare("roads", out="out", **QUICK)
    assert table.model.tolist() == ["gcn", "gcn", "sage", "sage"]
    assert table.test_accuracy.min() > 0.8
    assert table.description[0].endswith(BothEnds.description)
    page = (scratch / "out" / "report.html").read_text("utf-8")
    assert "arcs of roads" in page
    assert "The task is to name the class of each arc." in page
    trained = suites.load("out", table.trial_id[0])
    assert isinstance(trained.network, nn.Module)
    test = trained.data.split(0).test
    right = trained.predict().argmax(1).numpy()[test] == labels[test]
    assert np.mean(right) == pytest.approx(table.test_accuracy[0])
