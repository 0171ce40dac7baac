"""A cached S follows all that it reads, wherever that is held, and is otherwise built once."""

import collections
import dataclasses
import functools
import gc
import os
import sys
import types
import weakref

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data

from tests.unified.cases import assert_same, needs_cuda, path
from unified import Layer, forms
from unified.changes import snapshots
from unified.changes.variables import Finder

GAIN = 1.0


def global_gain():
    return GAIN


@dataclasses.dataclass(slots=True)
class Slotted:
    gain: float = 1.0


class Helper:
    gain = 1.0

    def __call__(self):
        return GAIN


def layer_reading(gain, **attributes):
    """Make a layer with S = gain(layer) · A, whose `builds` counts how often S was built."""

    class Scaled(Layer):
        builds = 0

        def allocation(self, x, graph):
            self.builds += 1
            return graph.dense()[None] * float(gain(self))

    layer = Scaled(3, 2)
    for name, value in attributes.items():
        setattr(layer, name, value)
    return layer


def assert_follows(layer, change):
    """Assert that S is built again after a change that doubles the gain, and only then."""
    x, graph = torch.randn(4, 3).to(layer.weight), path(4)
    before = layer(x, graph)
    layer(x, graph)
    assert layer.builds == 1
    change()
    for _ in range(2):
        assert_same(layer(x, graph), 2 * before)
    assert layer.builds == 2


@pytest.mark.parametrize(
    "gain",
    [
        lambda layer: GAIN,
        lambda layer: global_gain(),
        lambda layer: sum(GAIN for _ in range(1)),
        lambda layer: Helper()(),
        lambda layer: layer.helper(),
        lambda layer: layer.by_name["gain"](),
        lambda layer: layer.decorated(),
        functools.partial(lambda function, layer: function(), global_gain),
    ],
    ids=["itself", "function", "nested", "new object", "object", "dict", "decorated", "partial"],
)
def test_a_global_is_followed_through(gain, monkeypatch):
    decorated = torch.no_grad()(global_gain)
    layer = layer_reading(gain, helper=Helper(), by_name={"gain": global_gain}, decorated=decorated)
    assert_follows(layer, lambda: monkeypatch.setitem(globals(), "GAIN", 2.0))


def test_a_global_is_followed_in_a_base_class(monkeypatch):
    class Derived(type(layer_reading(lambda layer: GAIN))):
        def allocation(self, x, graph):
            return super().allocation(x, graph)

    assert_follows(Derived(3, 2), lambda: monkeypatch.setitem(globals(), "GAIN", 2.0))


def test_enclosed_class_module_and_environment_variables_are_followed(monkeypatch):
    gain, config = 1.0, types.ModuleType("my_config")
    config.gain = 1.0
    monkeypatch.setitem(sys.modules, "my_config", config)
    monkeypatch.setenv("MY_GAIN", "1")

    def double():
        nonlocal gain
        gain *= 2

    def imported(layer):
        from my_config import gain

        return gain

    assert_follows(layer_reading(lambda _: gain), double)
    assert_follows(layer_reading(lambda _: config.gain), lambda: setattr(config, "gain", 2.0))
    assert_follows(layer_reading(imported), lambda: setattr(config, "gain", 4.0))
    layer = layer_reading(lambda _: Helper.gain)
    assert_follows(layer, lambda: monkeypatch.setattr(Helper, "gain", 2.0))
    layer = layer_reading(lambda _: os.environ["MY_GAIN"])
    assert_follows(layer, lambda: monkeypatch.setenv("MY_GAIN", "2"))


def test_what_a_dict_subclass_or_a_function_holds_is_followed():
    class Options(dict):
        pass

    for holder in (Options(), lambda: None):
        holder.gain = 1.0
        layer = layer_reading(lambda _, holder=holder: holder.gain)
        assert_follows(layer, functools.partial(setattr, holder, "gain", 2.0))


def test_a_variable_that_is_looked_up_by_its_name_is_followed(monkeypatch):
    layer = layer_reading(lambda _: os.getenv("MY_GAIN", "1"))
    assert_follows(layer, lambda: monkeypatch.setenv("MY_GAIN", "2"))
    layer = layer_reading(lambda _: globals()["GAIN"])
    assert_follows(layer, lambda: monkeypatch.setitem(globals(), "GAIN", 2.0))


def test_of_a_pyg_data_only_the_tensors_that_the_code_names_are_read(monkeypatch):
    data = Data(x=torch.ones(2, 50_000), gain=torch.ones(1))
    layer = layer_reading(lambda _: data.gain * data.num_nodes)
    assert_follows(layer, lambda: data.gain.data.fill_(2))
    layer = layer_reading(lambda _: data.num_nodes)
    assert_follows(layer, lambda: data.update({"x": torch.ones(4, 50_000)}))

    layer = layer_reading(lambda _: data.gain)
    x, graph, sizes, checksum = torch.randn(4, 3), path(4), [], snapshots._checksum
    layer(x, graph)
    monkeypatch.setattr(snapshots, "_checksum", lambda a: sizes.append(a.size) or checksum(a))
    layer(x, graph)
    assert 0 < max(sizes) < 1000


def linked(length):
    """Make a chain that is too deep for recursion. Its first link knows its last."""
    last = link = types.SimpleNamespace(gain=1.0)
    for _ in range(length):
        link = types.SimpleNamespace(next=link)
    link.last = last
    return link


def unit_linear():
    module = torch.nn.Linear(1, 1).requires_grad_(False)
    module.weight.fill_(1)
    return module


@pytest.mark.parametrize(
    ("make", "place"),
    [
        (lambda: torch.ones(600, 600), "held.data[-1, -1]"),
        (lambda: torch.ones(4, 4, dtype=torch.bfloat16).T, "held.data[-1, 0]"),
        (lambda: torch.eye(2).to_sparse(), "held.values().data[-1]"),
        (lambda: np.ones((600, 600)), "held[-1, -1]"),
        (lambda: [1.0] * 1000, "held[-1]"),
        (lambda: {key: [1.0] for key in range(1000)}, "held[500][0]"),
        (lambda: collections.deque([1.0]), "held[0]"),
        (lambda: pd.DataFrame({"gain": np.ones(1000)}), "held.iloc[500, 0]"),
        (lambda: linked(2000), "held.last.gain"),
        (Slotted, "held.gain"),
        (unit_linear, "held.weight.data[0, 0]"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("holder", ["layer._held[0]", "enclosed"])
def test_a_change_in_place_is_seen_at_any_size_and_depth(make, place, holder):
    held = make()
    gain = eval(f"lambda enclosed: lambda layer: {place.replace('held', holder)}")(held)
    layer = layer_reading(gain, _held=[held])
    assert_follows(layer, lambda: exec(f"{place} = 2.0", {"held": held}))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
def test_a_large_buffer_that_is_zeroed_through_data_gives_the_new_allocation(device):
    class Masked(Layer):
        def allocation(self, x, graph):
            return (graph.dense() * self.mask)[None]

    layer, x, graph = Masked(3, 2), torch.randn(600, 3, device=device), path(600)
    layer.register_buffer("mask", torch.ones(600, 600))
    assert layer.to(device)(x, graph).any()
    layer.mask.data.zero_()
    assert not layer(x, graph).any()


@pytest.mark.parametrize("holder", ["layer", "enclosed"])
def test_a_setting_is_followed_beside_what_the_builds_themselves_write(holder):
    state = {"builds": 0, "gain": 1.0}

    def count(state):
        state["builds"] += 1
        return state["gain"]

    class Counting(Layer):
        def allocation(self, x, graph):
            return graph.dense()[None] * count(self._state)

    class Enclosing(Layer):
        def allocation(self, x, graph):
            return graph.dense()[None] * count(state)

    layer = (Counting if holder == "layer" else Enclosing)(3, 2)
    layer._state, x, graphs = state, torch.randn(4, 3), [path(4), path(4)]
    before = [layer(x, graph) for graph in graphs * 2]
    assert state["builds"] == 2
    state["gain"] = 2.0
    for graph, y in zip(graphs * 2, before, strict=True):
        assert_same(layer(x, graph), 2 * y)
    assert state["builds"] == 4


def test_a_global_that_only_shares_an_attributes_name_builds_nothing_again(monkeypatch):
    layer, x, graph = layer_reading(lambda layer: layer.GAIN, GAIN=1.0), torch.randn(4, 3), path(4)
    for gain in (2.0, 3.0):
        monkeypatch.setitem(globals(), "GAIN", gain)
        layer(x, graph)
    assert layer.builds == 1


def test_the_librarys_own_variables_are_not_followed():
    assert not list(Finder(Layer.__mro__).behind(Layer.materialize))


def test_a_layer_whose_function_encloses_it_is_not_kept_alive_by_the_graph():
    def self_enclosing_layer():
        layer = layer_reading(lambda layer: layer.function())
        layer.function = lambda: layer.in_channels
        return layer

    layer, graph = self_enclosing_layer(), path(4)
    layer(torch.randn(4, 3), graph)
    alive = weakref.ref(layer)
    del layer
    gc.collect()
    assert alive() is None


def test_a_users_operator_follows_a_global_too(monkeypatch):
    builds = []

    def scaled(graph):
        builds.append(GAIN)
        return GAIN * graph.adjacency()

    class Formed(Layer):
        def form(self, x, graph):
            return forms.Weighted(graph.operator(scaled, like=x))

    layer, x, graph = Formed(3, 2), torch.randn(4, 3), path(4)
    before = layer(x, graph)
    layer(x, graph)
    monkeypatch.setitem(globals(), "GAIN", 2.0)
    for _ in range(2):
        assert_same(layer(x, graph), 2 * before)
    assert builds == [1.0, 2.0]
