"""What `show` draws: new layers on a graph, or the layers of trained trials."""

from __future__ import annotations

import contextlib
import copy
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
from suites.networks.batch import Batch
from suites.networks.constructors import Constructor
from suites.networks.pyg_layers import PyGLayer
from suites.runtime.faults import UNSUITED, Unsuited
from suites.store.records import Record
from suites.store.results import Results
from suites.trained.predictions import Trained
from unified import Graph, Layer, Sparse, layers, trace
from unified.acceleration.traced_layer import TracedLayer

# It tells the user of something that was left out, or chosen for them.
Notify = Callable[[str], None]

GRID = (4, 4)
# A new layer's S doesn't depend on its sizes; these only give attention something to score.
CHANNELS, HEADS = 4, 2
# FC on a graph has a parameter for every pair of vertices.
MAX_FC_VERTICES = 1024


@dataclass(frozen=True)
class Subject:
    """A layer to be drawn, with its graph and its input.

    `shape` is that of the image, if the vertices are pixels. A trained layer has the id of its
    `trial`, and `origin` says which data its input comes from.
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
    """The data to draw on: a built-in data set, the flags that name a user's files, or neither."""

    dataset: str | None = None
    files: dict[str, Any] = field(default_factory=dict)
    data_dir: str | None = None


def untrained(
    names: Sequence[str], source: Source, notify: Notify, for_teaching: bool = False
) -> list[Subject]:
    """Return one seeded layer of each model that suits the graph.

    For teaching, attention has one head, and the grid has the neighbours of a 3 × 3 convolution.
    """
    constructors = registry.layers_named(names, with_modules=True)
    heads = None if for_teaching else HEADS
    if not (source.files or source.dataset):
        grid = Graph.grid(*GRID, neighbours=8 if for_teaching else 4)
        return built(constructors, grid, GRID, notify, heads)
    data = origins.load(source.dataset or "", source.files, source.data_dir)
    if data.parts is None:
        return built(constructors, data.graph, data.shape, notify, heads)
    notify(f"drawing on the first graph of {data.name}")
    first_graph = data.graph.subgraph(np.flatnonzero(data.parts == data.parts[0]))
    return built(constructors, first_graph, None, notify, heads)


def small_grid() -> tuple[Graph, tuple[int, ...]]:
    """Return a graph on which every model is defined, and its shape."""
    return Graph.grid(*GRID), GRID


def built(
    constructors: Mapping[str, Constructor],
    graph: Graph,
    shape: tuple[int, ...] | None,
    notify: Notify,
    heads: int | None = HEADS,
) -> list[Subject]:
    """Build each layer on this graph, and leave out those that refuse it.

    A user's layer goes by the name of its class, unless two have the same.
    """
    class_names = [name.rpartition(":")[2] for name in constructors]
    subjects = []
    for (name, constructor), class_name in zip(constructors.items(), class_names, strict=True):
        label = class_name if class_names.count(class_name) == 1 else name
        try:
            layer = _seeded_layer(constructor, graph, shape, heads)
            subjects.append(Subject(label, layer, graph, shape=shape))
        except UNSUITED as reason:
            notify(f"{label} is left out: {reason}")
    return subjects


def _seeded_layer(
    constructor: Constructor, graph: Graph, shape: tuple[int, ...] | None, heads: int | None
) -> Layer:
    if constructor.flat and graph.num_vertices > MAX_FC_VERTICES:
        raise Unsuited(
            f"it joins every pair of vertices, and is drawn on at most {MAX_FC_VERTICES:,}; "
            "the per-vertex layer is called linear"
        )
    channels = 1 if constructor.flat else CHANNELS
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        layer: Layer = constructor.layer(channels, channels, graph, shape, {"heads": heads})
        if not constructor.verified:
            x = torch.randn(graph.num_vertices, channels)
            return _traced(constructor.place(layer, channels, parts.whole), x, Batch(x, graph))
    # Some layers refuse a graph only when they meet it.
    with torch.no_grad():
        layer.form(torch.zeros(graph.num_vertices, layer.in_channels), graph)
    return layer


def _traced(part: Any, x: Tensor, batch: Batch) -> Layer:
    """Return the S that a `PyGLayer` has on this batch's graph, as a layer of the module's name."""
    part = copy.deepcopy(part).double().eval()

    def traces(x: Tensor, graph: Graph) -> list[Tensor]:
        return trace(part.prepared(x.double(), batch), x.double())

    layer_class = type(type(part.module).__name__, (TracedLayer,), {})
    return layer_class(traces, x, part.graph(batch))


def trained(
    results: Results,
    trial_id: str | None,
    names: Sequence[str] | None,
    source: Source,
    trust: bool,
    notify: Notify,
) -> list[Subject]:
    """Return the graph layers of one trial, or of each model's first, with their real inputs."""
    if trial_id and names:
        raise ValueError("--trial settles the model: leave out --models")
    if trial_id:
        records = [results.finished(trial_id)]
    else:
        records = _chosen(_first_trials(results, source.dataset, notify), names, results, notify)
    dataset = records[0].spec.dataset
    if source.dataset not in (None, dataset):
        raise ValueError(f"trial {trial_id} was trained on {dataset}, not on {source.dataset}")
    subjects = []
    for record in records:
        trial_layers = _layers_of(Trained(results, record, trust, source.files, source.data_dir))
        if not trial_layers:
            notify(f"{record.spec.model} is left out: it has no layer with an S on the graph")
        subjects += trial_layers
    return subjects


def _first_trials(results: Results, dataset: str | None, notify: Notify) -> dict[str, Record]:
    """Return each model's first trial with saved weights, on this data set or else on the first."""
    saved = [
        record
        for record in results.asked()
        if record.spec.implementation == "unified"
        and (record.equivalence or record.network.kind == "module")
        and results.weights_path(record.trial_id).exists()
    ]
    if not saved:
        raise ValueError(f"no trial in {results.folder} has saved weights of a layer with an S")
    datasets = dict.fromkeys(record.spec.dataset for record in saved)
    if not dataset:
        dataset = next(iter(datasets))
        if len(datasets) > 1:
            notify(f"drawing {dataset}: --datasets picks one of {', '.join(datasets)}")
    if dataset not in datasets:
        raise unknown(f"data set in {results.folder}", dataset, datasets)
    by_model: dict[str, Record] = {}
    for record in saved:
        if record.spec.dataset == dataset:
            by_model.setdefault(record.spec.model, record)
    return by_model


def _chosen(
    by_model: Mapping[str, Record], names: Sequence[str] | None, results: Results, notify: Notify
) -> list[Record]:
    """Return the trials of the named models. One of the group "core" may be missing."""
    by_lower_case = {name.lower(): record for name, record in by_model.items()}
    typed_names = [name.lower() for name in names or ()]
    dataset = next(iter(by_model.values())).spec.dataset
    records = []
    for name in expand(names or ["all"], by_model):
        # A run records a user's layer without its folder.
        record = by_model.get(name) or by_model.get(Path(name).name) or by_lower_case.get(name)
        if record:
            records.append(record)
        elif name in CORE and name not in typed_names:
            notify(f"{name} is left out: it was not trained on {dataset}")
        else:
            raise unknown(f"trained model in {results.folder}", name, by_model)
    if not records:
        raise unknown(f"trained model in {results.folder}", "core", by_model)
    return records


def _layers_of(trained: Trained) -> list[Subject]:
    """Return the network's layers, each with the input that it gets.

    Where the data has many signals or graphs, that is the input for the first. Per-vertex layers
    are left out, unless the network has no others.
    """
    record, network, data = trained.record, trained.network, trained.data
    inputs: dict[torch.nn.Module, Any] = {}
    with contextlib.ExitStack() as hooks:
        for part in parts.placed(network):
            hooks.enter_context(part.register_forward_pre_hook(inputs.__setitem__))
        trained.task(data).predict(network, torch.tensor([0]))
    origin = data.name
    if data.task in ("signal", "graph", "draw"):
        origin = f"the first {data.task} of {data.name}"
    subjects = []
    for number, part in enumerate(parts.placed(network), 1):
        x, batch = inputs[part]
        graph, signal = part.graph(batch), x[0] if network.vertex_axis else x
        layer: Any = None if isinstance(part, PyGLayer) else part.layer
        if layer is None:
            try:
                layer = _traced(part, signal.to_dense(), batch)
            except UNSUITED:
                continue
        # Coarsening, and the controls, give a layer a graph whose vertices may not be the pixels.
        shape = data.shape if graph is data.graph and not record.spec.control else None
        if isinstance(layer, layers.Conv):
            rows, columns = (1, *layer.shape)[-2:]
            graph, shape = Graph.grid(rows, columns, neighbours=8), layer.shape
        if graph is not None:
            name = f"{record.spec.model.rpartition(':')[2]} layer {number}"
            subjects.append(Subject(name, layer, graph, signal, record.trial_id, shape, origin))
    mixing = [subject for subject in subjects if not isinstance(subject.layer, layers.Linear)]
    return mixing or subjects
