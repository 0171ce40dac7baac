"""What `show` draws: new layers on a graph, or the layers of trained trials."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from suites.config.model_names import CORE, expand
from suites.core.messages import unknown
from suites.data import origins
from suites.models import registry
from suites.networks import parts
from suites.networks.constructors import Constructor
from suites.runtime.faults import UNSUITED, Unsuited
from suites.store.records import Record
from suites.store.results import Results
from suites.trained.predictions import Trained
from unified import Graph, Layer, Sparse, layers

Say = Callable[[str], None]

GRID = (4, 4)
# A new layer's S doesn't depend on its sizes; these only give attention something to score.
CHANNELS, HEADS = 4, 2
# FC on a graph has a parameter for every pair of vertices.
MAX_FC_VERTICES = 1024


@dataclass(frozen=True)
class Subject:
    """A layer, its graph and its input. `trial` is set if it is trained, `shape` on pixels.

    `origin` says which data a trained layer's input comes from.
    """

    name: str
    layer: Layer
    graph: Graph
    x: Tensor | Sparse | None = None
    trial: str = ""
    shape: tuple[int, ...] | None = None
    origin: str = ""


@dataclass(frozen=True)
class Source:
    """A built-in data set, or the flags of the user's own, or neither."""

    dataset: str | None = None
    own: dict[str, Any] = field(default_factory=dict)
    data_dir: str | None = None


def untrained(
    names: Sequence[str], source: Source, say: Say, for_a_class: bool = False
) -> list[Subject]:
    """One seeded layer of each model that suits the graph. A class gets one head, and a grid whose
    neighbours are those of a 3 × 3 convolution."""
    kinds, heads = registry.layers_named(names), None if for_a_class else HEADS
    if not (source.own or source.dataset):
        return built(kinds, Graph.grid(*GRID, neighbours=8 if for_a_class else 4), GRID, say, heads)
    data = origins.load(source.dataset or "", source.own, source.data_dir)
    if data.parts is None:
        return built(kinds, data.graph, data.shape, say, heads)
    say(f"drawing on the first graph of {data.name}")
    first = data.graph.subgraph(np.flatnonzero(data.parts == data.parts[0]))
    return built(kinds, first, None, say, heads)


def small_grid() -> tuple[Graph, tuple[int, ...]]:
    """A graph on which every model is defined, and its shape."""
    return Graph.grid(*GRID), GRID


def built(
    kinds: Mapping[str, Constructor],
    graph: Graph,
    shape: tuple[int, ...] | None,
    say: Say,
    heads: int | None = HEADS,
) -> list[Subject]:
    short = {name: name.rpartition(":")[2] for name in kinds}
    subjects = []
    for name, kind in kinds.items():
        label = short[name] if list(short.values()).count(short[name]) == 1 else name
        try:
            subjects.append(Subject(label, _layer(kind, graph, shape, heads), graph, shape=shape))
        except UNSUITED as reason:
            say(f"{label} is left out: {reason}")
    return subjects


def _layer(
    kind: Constructor, graph: Graph, shape: tuple[int, ...] | None, heads: int | None
) -> Layer:
    if kind.flat and graph.num_vertices > MAX_FC_VERTICES:
        raise Unsuited(
            f"it joins every pair of vertices, and is drawn on at most {MAX_FC_VERTICES:,}; "
            "the per-vertex layer is called linear"
        )
    channels = 1 if kind.flat else CHANNELS
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        layer: Layer = kind.layer(channels, channels, graph, shape, {"heads": heads})
    # Some layers refuse a graph only when they meet it.
    with torch.no_grad():
        layer.form(torch.zeros(graph.num_vertices, layer.in_channels), graph)
    return layer


def trained(
    results: Results,
    trial_id: str | None,
    names: Sequence[str] | None,
    source: Source,
    trust: bool,
    say: Say,
) -> list[Subject]:
    """The graph layers of one trial, or of each model's first, with the inputs that they get."""
    if trial_id and names:
        raise ValueError("--trial settles the model: leave out --models")
    records = [results.finished(trial_id)] if trial_id else _firsts(results, names, source, say)
    dataset = records[0].spec.dataset
    if source.dataset not in (None, dataset):
        raise ValueError(f"trial {trial_id} was trained on {dataset}, not on {source.dataset}")
    subjects = []
    for record in records:
        found = _layers_of(Trained(results, record, trust, source.own, source.data_dir))
        if not found:
            say(f"{record.spec.model} is left out: it has no layer of ours on the graph")
        subjects += found
    return subjects


def _firsts(
    results: Results, names: Sequence[str] | None, source: Source, say: Say
) -> list[Record]:
    """Of the trials with saved weights, on one data set: the one named, or else the first."""
    saved = [
        record
        for record in results.asked()
        if record.spec.implementation == "unified"
        and record.equivalence
        and results.weights_path(record.trial_id).exists()
    ]
    if not saved:
        raise ValueError(f"no trial in {results.folder} has saved weights of our layers")
    datasets = dict.fromkeys(record.spec.dataset for record in saved)
    dataset = source.dataset or next(iter(datasets))
    if dataset not in datasets:
        raise unknown(f"data set in {results.folder}", dataset, datasets)
    if len(datasets) > 1 and not source.dataset:
        say(f"drawing {dataset}: --datasets picks one of {', '.join(datasets)}")
    firsts: dict[str, Record] = {}
    for record in saved:
        if record.spec.dataset == dataset:
            firsts.setdefault(record.spec.model, record)
    chosen, lowered = [], {name.lower(): record for name, record in firsts.items()}
    for name in expand(names or ["all"], firsts):
        # A run records a user's layer without its folder.
        if first := firsts.get(name) or firsts.get(Path(name).name) or lowered.get(name):
            chosen.append(first)
        elif name in CORE and name not in [one.lower() for one in names or ()]:
            say(f"{name} is left out: it was not trained on {dataset}")
        else:
            raise unknown(f"trained model in {results.folder}", name, firsts)
    if not chosen:
        raise unknown(f"trained model in {results.folder}", "core", firsts)
    return chosen


def _layers_of(trained: Trained) -> list[Subject]:
    """Of signals and of graphs, the inputs are those of the first."""
    record, network, data = trained.record, trained.network, trained.data
    inputs: dict[torch.nn.Module, Any] = {}
    with contextlib.ExitStack() as hooks:
        for part in parts.graph_layers(network):
            hooks.enter_context(part.register_forward_pre_hook(inputs.__setitem__))
        trained.task(data).predict(network, torch.tensor([0]))
    origin = data.name
    if data.task in ("signal", "graph", "draw"):
        origin = f"the first {data.task} of {data.name}"
    subjects = []
    for number, part in enumerate(parts.graph_layers(network), 1):
        x, batch = inputs[part]
        layer, graph = part.layer, part.graph(batch)
        # Coarsening, and the controls, give a layer a graph whose vertices may not be the pixels.
        shape = data.shape if graph is data.graph and not record.spec.control else None
        if isinstance(layer, layers.Conv):
            graph, shape = Graph.grid(*(1, *layer.shape)[-2:], neighbours=8), layer.shape
        if graph is not None:
            name = f"{record.spec.model.rpartition(':')[2]} layer {number}"
            signal = x[0] if network.vertex_axis else x
            subjects.append(Subject(name, layer, graph, signal, record.trial_id, shape, origin))
    return [one for one in subjects if not isinstance(one.layer, layers.Linear)] or subjects
