"""Building a recipe's network from our layers, and its twin in PyG."""

from __future__ import annotations

import copy
import inspect
import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from suites.core.architecture import Stage, parse
from suites.core.recipes import Recipe
from suites.data.dataset import Dataset
from suites.models import registry, skeletons
from unified import Graph, Layer, Sparse, coarsen, layers
from unified.kernels.dropout import dropout
from unified.pyg import reference_of

MAX_PARAMETERS = 1 << 29


class OnGraph(nn.Module):
    """One of our layers, tied to its graph. Dense layers have none."""

    def __init__(self, layer: Layer, graph: Graph | None) -> None:
        super().__init__()
        self.layer, self.graph = layer, graph

    def forward(self, x: Tensor | Sparse) -> Tensor:
        return self.layer(x, self.graph)


class VertexMajor(nn.Module):
    """Signals [B, N] as [B, N, 1], with vertices outermost in memory. Layers keep that layout."""

    def forward(self, x: Tensor) -> Tensor:
        return x.T.contiguous().T.unsqueeze(-1)


class Dropout(nn.Dropout):
    """On the library's kernel. Of sparse features it touches only the stored entries."""

    def forward(self, input: Any) -> Any:
        if not isinstance(input, Sparse):
            return dropout(input, self.p, self.training)
        return input.with_values(dropout(input.values, self.p)) if self.training else input


def build(cls: type[Layer], recipe: Recipe, data: Dataset, seed: int = 0) -> nn.Sequential:
    """The network for this data. `seed` settles the coarsening; weights come from torch's own."""
    if data.task == "vertex":
        network = _for_vertices(cls, recipe, data)
    else:
        network = _for_signals(cls, recipe, data, seed)
    if recipe.start != "glorot":
        _start_normal(network, quiet=recipe.start == "quiet")
    return network


def graph_layers(network: nn.Module) -> Iterator[OnGraph]:
    return (module for module in network.modules() if isinstance(module, OnGraph))


def count(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


def decayed(network: nn.Module, which: str) -> set[nn.Parameter]:
    """The parameters that a recipe's `decay_on` means, in our network or in its twin."""
    from baselines.bound import Bound, Neurons

    if which == "all":
        return set(network.parameters())
    if which == "first":
        return next(found for child in network.children() if (found := set(child.parameters())))
    kinds = {"dense": layers.FC | Neurons | skeletons.Head, "theta": Layer | Bound | nn.Linear}

    def within(module: nn.Module) -> Iterator[Any]:
        if not isinstance(module, kinds[which]):
            yield from (parameter for child in module.children() for parameter in within(child))
        elif isinstance(module, Bound):
            yield from module.theta_and_bias()
        else:
            yield from (module.weight, module.bias)

    return {parameter for parameter in within(network) if parameter is not None}


def _options(recipe: Recipe) -> dict[str, Any]:
    names = ("bias", "terms", "hops", "heads", "kernel_size", "alpha", "lambda_max")
    rates = {"dropout": recipe.attention_dropout, "feature_dropout": recipe.feature_dropout}
    return {name: getattr(recipe, name) for name in names} | {
        k: v or None for k, v in rates.items()
    }


def _for_vertices(cls: type[Layer], recipe: Recipe, data: Dataset) -> nn.Sequential:
    if recipe.network:
        raise ValueError(f"network {recipe.network!r} classifies signals, and {data.name} has none")
    inputs, width, classes = data.features.shape[1], recipe.width, len(data.classes)
    between = recipe.activation, recipe.norm, lambda: Dropout(recipe.dropout)
    kinds = [cls if recipe.graph_layers == "all" else layers.Linear] * (recipe.depth - 1) + [cls]

    def make(p: int, q: int) -> nn.Module:
        kind, options = kinds.pop(0), _options(recipe)
        if not kinds and not recipe.residual:
            options["heads"] = 1  # the class scores
        return OnGraph(registry.build(kind, p, q, data.graph, None, **options), data.graph)

    if recipe.residual:
        stem = OnGraph(layers.Linear(inputs, width), None)
        body = skeletons.residual(make, width, recipe.depth, *between)
        return nn.Sequential(
            Dropout(recipe.input_dropout), stem, *body, skeletons.Head(width, classes)
        )
    if not recipe.depth:
        raise ValueError("depth must be at least 1 on a vertex task")
    sizes = [inputs, *[width] * (recipe.depth - 1), classes]
    return nn.Sequential(Dropout(recipe.input_dropout), *skeletons.stack(make, sizes, *between))


def _for_signals(cls: type[Layer], recipe: Recipe, data: Dataset, seed: int) -> nn.Sequential:
    if recipe.residual or recipe.norm != "none" or recipe.graph_layers != "all":
        raise ValueError(f"residual, norm and graph_layers are for vertex tasks, not {data.name}")
    stages = parse(recipe.network) or [Stage("GC", recipe.width)] * recipe.depth
    if any(stage.kind == "C" for stage in stages):
        cls = layers.Conv
    on_image, flat = registry.takes(cls, "shape"), issubclass(cls, layers.FC)
    graph, shape, level, channels = data.graph, data.shape, 0, 1
    vertices, activation = graph.num_vertices, skeletons.ACTIVATIONS[recipe.activation]
    network = nn.Sequential(nn.Dropout(recipe.input_dropout))

    halvings = sum(int(math.log2(stage.size)) for stage in stages if stage.kind == "P")
    if halvings and not on_image:
        levels = graph.cached(_coarsened, halvings, seed)
        network.append(skeletons.Reorder(levels.order[levels.order >= 0]))
        graph = levels.unpadded(0)
    on_graph = stages and stages[0].kind == "GC" and not (on_image or flat)
    network.append(VertexMajor() if on_graph else skeletons.Reshape(-1, 1))

    for kind, size in stages:
        if kind == "P" and shape and on_image:
            pool = skeletons.ImagePool(shape, size)
            shape, vertices = pool.out_shape, math.prod(pool.out_shape)
            # Before the activation, which commutes with a max and then has less to do.
            network.insert(len(network) - 1, pool)
        elif kind == "P":
            network.insert(len(network) - 1, skeletons.TreePool(levels.children(level, size)))
            level += int(math.log2(size))
            graph = levels.unpadded(level)
            vertices = graph.num_vertices
        elif kind == "FC" or flat:
            after = (size, 1) if kind == "FC" else (vertices, size)
            if vertices * channels * math.prod(after) > MAX_PARAMETERS:
                raise registry.Unsuited(
                    f"its FC layer would have over {MAX_PARAMETERS:,} parameters"
                )
            dense = OnGraph(
                layers.FC(vertices * channels, math.prod(after), bias=recipe.bias), None
            )
            network.extend(
                [skeletons.Reshape(-1, 1), dense, skeletons.Reshape(*after), activation()]
            )
            if kind == "FC":
                network.append(nn.Dropout(recipe.dropout))
            vertices, channels = after
        else:
            layer = registry.build(cls, channels, size, graph, shape, **_options(recipe))
            network.extend([OnGraph(layer, None if on_image else graph), activation()])
            channels = size
    # Flattened ahead of a last activation, whose backward pass is several times slower when its
    # output is vertex-major and its gradient is not.
    network.insert(len(network) - isinstance(network[-1], activation), skeletons.Reshape(-1))
    return network.append(skeletons.Head(vertices * channels, len(data.classes)))


def _coarsened(graph: Graph, halvings: int, seed: int) -> Any:
    return coarsen(graph, halvings, seed=seed)


def _start_normal(network: nn.Module, quiet: bool) -> None:
    """Defferrard et al.'s start. The quiet one is for inputs so small that it would drown them."""
    for module in network.modules():
        if isinstance(module, Layer | nn.Linear):
            head = isinstance(module, skeletons.Head)
            spread = 0.001 if quiet and head else 0.1
            nn.init.trunc_normal_(module.weight, std=spread, a=-2 * spread, b=2 * spread)
            if module.bias is not None:
                nn.init.constant_(module.bias, 0.0 if quiet and not head else 0.1)


def in_pyg(network: nn.Module, form: str = "edge_index") -> nn.Module:
    """The same network, with a copy of the same weights, and nothing of ours left in it."""
    if isinstance(network, OnGraph):
        return _pyg_layer(network.layer, network.graph, form)
    if isinstance(network, VertexMajor):
        return skeletons.Reshape(-1, 1)
    if isinstance(network, Dropout):
        return nn.Dropout(network.p)
    if isinstance(network, nn.Sequential):
        return type(network)(*(in_pyg(child, form) for child in network))
    return copy.deepcopy(network)


def _pyg_layer(layer: Layer, graph: Graph | None, form: str) -> nn.Module:
    from baselines.bound import LAYERS, Arcs

    name = next((name for name, cls in layers.REGISTRY.items() if cls is type(layer)), "")
    if name not in LAYERS or (reference := reference_of(layer)) is None:
        raise registry.Unsuited(f"PyG has no counterpart of {type(layer).__name__}")
    wanted = list(inspect.signature(LAYERS[name]).parameters)[3:]
    options = {key: getattr(layer, key) for key in wanted} | {"bias": layer.bias is not None}
    if isinstance(layer, layers.ChebNet) and graph is not None:
        options["lambda_max"] = layer.bound(graph)
    sizes = layer.in_channels, layer.out_channels
    if isinstance(layer, layers.FC):
        sizes = layer.in_neurons, layer.out_neurons
    arcs = None
    if graph is not None:
        placed = graph.to(layer.weight.device)
        arcs = Arcs(placed.edge_index, placed.weight.to(layer.weight), graph.num_vertices, form)
    with torch.random.fork_rng([]):
        bound = LAYERS[name](*sizes, arcs, **options).to(layer.weight)
    bound.module.load_state_dict(reference.state)
    return bound
