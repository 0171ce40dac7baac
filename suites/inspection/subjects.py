"""What `show` draws: new layers on a graph, or the layers of trained trials."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from suites.core.messages import unknown
from suites.core.records import Record, Results
from suites.data import catalogue, requests
from suites.data.dataset import Dataset
from suites.models import networks, registry
from suites.planning import experiments
from suites.tasks import task
from suites.trials import trial
from unified import Graph, Layer, Sparse, layers

Say = Callable[[str], None]

GRID = (4, 4)
# A new layer's S doesn't depend on its sizes; these only give attention something to score.
CHANNELS, HEADS = 4, 2
# FC on a graph has a parameter for every pair of vertices.
MAX_FC_VERTICES = 1024


@dataclass(frozen=True)
class Subject:
    """A layer, its graph and its input. `trial` is set if it is trained, `shape` on pixels."""

    name: str
    layer: Layer
    graph: Graph
    x: Tensor | Sparse | None = None
    trial: str = ""
    shape: tuple[int, ...] | None = None


@dataclass(frozen=True)
class Source:
    """A built-in data set, or the flags of the user's own, or neither."""

    dataset: str | None = None
    own: dict[str, Any] = field(default_factory=dict)
    data_dir: str | None = None

    def load(self) -> Dataset | None:
        if self.own:
            return requests.load(self.own)
        return catalogue.load(self.dataset, self.data_dir) if self.dataset else None


def untrained(names: Sequence[str], source: Source, say: Say) -> list[Subject]:
    """One seeded layer of each model that suits the graph."""
    classes = {name: registry.resolve(name) for name in registry.expand(list(names))}
    data = source.load()
    graph, shape = (data.graph, data.shape) if data else small_grid()
    return built(classes, graph, shape, say)


def small_grid() -> tuple[Graph, tuple[int, ...]]:
    """A graph on which every model is defined, and its shape."""
    return Graph.grid(*GRID), GRID


def built(
    classes: dict[str, type[Layer]], graph: Graph, shape: tuple[int, ...] | None, say: Say
) -> list[Subject]:
    short = {name: name.rpartition(":")[2] for name in classes}
    subjects = []
    for name, cls in classes.items():
        label = short[name] if list(short.values()).count(short[name]) == 1 else name
        try:
            subjects.append(Subject(label, _layer(cls, graph, shape), graph, shape=shape))
        except trial.UNSUITED as reason:
            say(f"{label} is left out: {reason}")
    return subjects


def _layer(cls: type[Layer], graph: Graph, shape: tuple[int, ...] | None) -> Layer:
    flat = issubclass(cls, layers.FC)
    if flat and graph.num_vertices > MAX_FC_VERTICES:
        raise registry.Unsuited(
            f"it joins every pair of vertices, and is drawn on at most {MAX_FC_VERTICES:,}; "
            "the per-vertex layer is called linear"
        )
    channels = 1 if flat else CHANNELS
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        layer = registry.build(cls, channels, channels, graph, shape, heads=HEADS)
    # Some layers refuse a graph only when they meet it.
    with torch.no_grad():
        layer.form(torch.zeros(graph.num_vertices, layer.in_channels), graph)
    return layer


def trained(
    results: Results, trial_id: str | None, names: Sequence[str] | None, source: Source, say: Say
) -> list[Subject]:
    """The graph layers of one trial, or of each model's first, with the inputs that they get."""
    if trial_id and names:
        raise ValueError("--trial settles the model: leave out --models")
    records = [_named(results, trial_id)] if trial_id else _firsts(results, names, source, say)
    saved = experiments.read(results.folder / "experiment.toml")
    dataset = records[0].spec["dataset"]
    if source.dataset not in (None, dataset):
        raise ValueError(f"trial {trial_id} was trained on {dataset}, not on {source.dataset}")
    data = Source(
        dataset, source.own or saved.data, source.data_dir or saved.data_dir or None
    ).load()
    assert data is not None
    subjects = []
    for record in records:
        found = _layers_of(record, trial.trained(results, record, data), data)
        if not found:
            say(f"{record.spec['model']} is left out: it has no layer on the graph")
        subjects += found
    return subjects


def _named(results: Results, trial_id: str) -> Record:
    matches = [one for one in results.trial_ids() if one.startswith(trial_id)]
    if len(matches) != 1 or (record := results.load(matches[0])) is None:
        raise ValueError(
            f"{len(matches)} trials in {results.folder} begin with {trial_id!r}: "
            "give an id from the trial_id column of results.csv"
        )
    if record.status != "ok":
        raise ValueError(f"trial {record.trial_id} is {record.status}: {record.reason}")
    return record


def _firsts(
    results: Results, names: Sequence[str] | None, source: Source, say: Say
) -> list[Record]:
    """Of the trials with saved weights, on one data set: the one named, or else the first."""
    kept = [
        record
        for record in results.asked()
        if record.spec["implementation"] == "unified"
        and results.weights_path(record.trial_id).exists()
    ]
    if not kept:
        raise ValueError(f"no trial in {results.folder} has saved weights of our layers")
    datasets = dict.fromkeys(record.spec["dataset"] for record in kept)
    dataset = source.dataset or next(iter(datasets))
    if dataset not in datasets:
        raise unknown(f"data set in {results.folder}", dataset, datasets)
    if len(datasets) > 1 and not source.dataset:
        say(f"drawing {dataset}: --datasets picks one of {', '.join(datasets)}")
    firsts: dict[str, Record] = {}
    for record in kept:
        if record.spec["dataset"] == dataset:
            firsts.setdefault(record.spec["model"], record)
    chosen = []
    for name in registry.expand(list(names or ["all"]), list(firsts)):
        # A run records a user's layer without its folder.
        if first := firsts.get(name) or firsts.get(Path(name).name):
            chosen.append(first)
        elif name in registry.CORE and name not in [one.lower() for one in names or ()]:
            say(f"{name} is left out: it was not trained on {dataset}")
        else:
            raise unknown(f"trained model in {results.folder}", name, firsts)
    if not chosen:
        raise unknown(f"trained model in {results.folder}", "core", firsts)
    return chosen


def _layers_of(record: Record, network: torch.nn.Sequential, data: Dataset) -> list[Subject]:
    """In a signal task, the inputs are those of the first sample."""
    inputs: dict[torch.nn.Module, Any] = {}
    fed = task.Task(data, record.spec["split"], "cpu", batch=1, refit=False, dense=False).x
    with contextlib.ExitStack() as hooks, torch.no_grad():
        for bound in networks.graph_layers(network):
            hooks.enter_context(bound.register_forward_pre_hook(inputs.__setitem__))
        network(fed if data.task == "vertex" else fed[:1])
    subjects = []
    for number, bound in enumerate(networks.graph_layers(network), 1):
        layer, graph, (x,) = bound.layer, bound.graph, inputs[bound]
        # Coarsening, and the controls, give a layer a graph whose vertices may not be the pixels.
        shape = data.shape if graph is data.graph else None
        if isinstance(layer, layers.Conv):
            graph, shape = Graph.grid(*(1, *layer.shape)[-2:], neighbours=8), layer.shape
        if graph is not None:
            name = f"{record.spec['model'].rpartition(':')[2]} layer {number}"
            signal = x if data.task == "vertex" else x[0]
            subjects.append(Subject(name, layer, graph, signal, record.trial_id, shape))
    return [one for one in subjects if not isinstance(one.layer, layers.Linear)] or subjects
