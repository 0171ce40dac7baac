"""Building a recipe's network around a layer: an encoder, blocks and a readout."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from functools import partial
from typing import Any

from torch import nn

from suites.config.recipes import Recipe, for_layer
from suites.config.stages import Stage, parse
from suites.networks import blocks
from suites.networks.batch import Layout
from suites.networks.blocks import Dropout, Embedded, Reshape
from suites.networks.constructors import HIDDEN, Constructor
from suites.networks.parts import Head, Network, OnGraph, View, looped, placed, whole
from suites.networks.pyg_layers import ARC_SIZES, PyGLayer
from suites.networks.readouts import InUnits, Pairs, Pool, Rows
from suites.runtime.faults import Unsuited
from unified import Graph, Layer, coarsen, layers

# In one tensor.
MAX_PARAMETERS = 1 << 29
# Of the depth, and of a layer's hops or terms.
MAX_STEPS = 10_000

Parts = tuple[list[nn.Module], list[nn.Module], list[nn.Module]]


def build(kind: Constructor, recipe: Recipe, layout: Layout, seed: int = 0) -> Network:
    """`seed` settles the coarsening; weights come from torch's own generator."""
    sizes = {"depth": 0 if recipe.network else recipe.depth} | kind.given(for_layer(recipe))
    for key in ("depth", "hops", "terms"):
        if isinstance(size := sizes.get(key), int) and size > MAX_STEPS:
            raise Unsuited(f"{key} is {size:,}, and the limit is {MAX_STEPS:,}")
    assemble, vertex_axis = READOUTS[layout.readout]
    with _bounded():
        encoder, body, readout = assemble(kind, recipe, layout, seed)
    readout += [InUnits(layout.outputs)] if layout.target == "numbers" else []
    network = Network(*encoder, *body, *readout)
    if kind.verified or any(map(kind.takes, ARC_SIZES)):
        network.arc_categories = layout.arc_categories
    else:  # it isn't told their number, so it expects the data's own columns
        for part in (part for part in placed(network) if isinstance(part, PyGLayer)):
            part.gets_codes = bool(layout.arc_categories)
    network.encoder, network.vertex_axis = len(encoder), vertex_axis
    if recipe.start != "glorot":
        _start_normal(network, quiet=recipe.start == "quiet")
    return network


@contextlib.contextmanager
def _bounded() -> Iterator[None]:
    """A parameter is registered before it is filled, and so before it takes any memory."""

    def refuse(module: nn.Module, name: str, parameter: nn.Parameter) -> None:
        if not nn.parameter.is_lazy(parameter) and parameter.numel() > MAX_PARAMETERS:
            size = f"{parameter.numel():,} parameters in one tensor"
            raise Unsuited(f"it would have {size}, and the limit is {MAX_PARAMETERS:,}")

    with nn.modules.module.register_module_parameter_registration_hook(refuse):
        yield


def offered(kind: Constructor, recipe: Recipe, layout: Layout) -> dict[str, Any]:
    """The keywords for a layer's constructor, of which it gets those that it takes."""
    sizes = dict.fromkeys(ARC_SIZES, layout.arc_features or None) | {HIDDEN: recipe.width}
    if kind.verified:
        # Only to a layer that can't go without: GAT, for one, reads features only if it is told to.
        needs = {"features": {"edge_dim": sizes["edge_dim"]}}
        needs["types"] = {"relations": layout.arc_types or None}
        sizes = needs.get(kind.says("arc_input"), {HIDDEN: recipe.width} if kind.built_in else {})
    return for_layer(recipe) | sizes


def _maker(kind: Constructor, recipe: Recipe, layout: Layout, ends: bool) -> blocks.Make:
    """It gives the layers in their order. The last one `ends` the network, or a head does."""
    if recipe.network:
        raise ValueError(
            f"network {recipe.network!r} classifies signals, and {layout.name} has none"
        )
    keywords = offered(kind, recipe, layout)
    earlier = kind if recipe.graph_layers == "all" else Constructor(layers.Linear)
    kinds = [earlier] * (recipe.depth - 1) + [kind]
    view = looped if recipe.loops and layout.readout != "pool" else whole

    def make(p: int, q: int) -> nn.Module:
        one = kinds.pop(0)
        last = ends and not kinds
        position = {"position": recipe.depth - len(kinds)} if one.in_the_middle else {}
        layer = one.layer(p, q, view(layout.graph), layout.shape, keywords | position, last)
        if (part := one.place(layer, q, view)).reads_arc_features and view is looped:
            raise Unsuited("it reads the arcs' features, and the added loops have none")
        return part

    return blocks.skipped(make) if recipe.block == "classic" and recipe.skip else make


def _on_vertices(kind: Constructor, recipe: Recipe, layout: Layout, seed: int) -> Parts:
    classic = recipe.block == "classic"
    make = _maker(kind, recipe, layout, not (classic or recipe.residual or kind.in_the_middle))
    inputs, width = layout.inputs, recipe.width
    between = recipe.activation, recipe.norm, lambda: Dropout(recipe.dropout)
    encoder: list[nn.Module] = [Dropout(recipe.input_dropout)]
    if classic:
        if recipe.linear_input or kind.in_the_middle or not recipe.depth:
            encoder += [blocks.Linear(inputs, width), Dropout(recipe.dropout)]
            inputs = width
        body = blocks.layered(make, [inputs, *[width] * recipe.depth], *between)
        return encoder, blocks.fused(body), [Head(width, layout.outputs), Rows()]
    if recipe.residual:
        encoder.append(OnGraph(layers.Linear(inputs, width), None))
        body = blocks.residual(make, width, recipe.depth, *between)
        return encoder, body, [Head(width, layout.outputs), Rows()]
    if not recipe.depth:
        raise ValueError("depth must be at least 1 on a vertex task")
    if kind.in_the_middle:
        encoder.append(OnGraph(layers.Linear(inputs, width), None))
        encoder.append(blocks.ACTIVATIONS[recipe.activation]())
        body = [between[2](), *blocks.layered(make, [width] * (recipe.depth + 1), *between)]
        return encoder, body, [Head(width, layout.outputs), Rows()]
    sizes = [inputs, *[width] * (recipe.depth - 1), layout.outputs]
    return encoder, blocks.stack(make, sizes, *between), [Rows()]


def _on_pairs(kind: Constructor, recipe: Recipe, layout: Layout, seed: int) -> Parts:
    """A network for vertices, whose outputs are half as wide as its layers, as in Kipf's."""
    codes = layout._replace(outputs=(recipe.width + 1) // 2)
    encoder, body, (*head, _) = _on_vertices(kind, recipe, codes, seed)
    return encoder, body, [*head, Pairs()]


def _on_graphs(kind: Constructor, recipe: Recipe, layout: Layout, seed: int) -> Parts:
    if kind.flat or (kind.verified and kind.takes("graph")):
        raise Unsuited("its parameters belong to one graph, and this task has many")
    make, width = _maker(kind, recipe, layout, ends=False), recipe.width
    encoder = [Embedded(layout.inputs, layout.categories, width), Dropout(recipe.input_dropout)]
    between = recipe.activation, recipe.norm, lambda: Dropout(recipe.dropout)
    if recipe.residual and recipe.block != "classic":
        body = blocks.residual(make, width, recipe.depth, *between)
    else:
        body = blocks.layered(make, [width] * (recipe.depth + 1), *between)
    return encoder, blocks.fused(body), [Pool(recipe.pool), Head(width, layout.outputs)]


def stages_of(recipe: Recipe) -> list[Stage]:
    """Of a network for signals."""
    return parse(recipe.network) or [Stage("GC", recipe.width)] * recipe.depth


def filter_of(kind: Constructor, stages: list[Stage]) -> Constructor:
    """C is a convolution, whatever the model."""
    other = kind.make is not layers.Conv and any(stage.kind == "C" for stage in stages)
    return Constructor(layers.Conv) if other else kind


def _on_signals(kind: Constructor, recipe: Recipe, layout: Layout, seed: int) -> Parts:
    if recipe.residual or recipe.norm != "none" or recipe.graph_layers != "all":
        raise ValueError(
            f"residual, norm and graph_layers are not for signals, as {layout.name} has"
        )
    kind = filter_of(kind, stages := stages_of(recipe))
    on_image, activation = kind.takes("shape"), blocks.ACTIVATIONS[recipe.activation]
    shape, vertices, level, channels = layout.shape, layout.inputs, 0, 1
    encoder: list[nn.Module] = [nn.Dropout(recipe.input_dropout)]
    body: list[nn.Module] = []

    view: View = whole
    halvings = sum(int(math.log2(stage.size)) for stage in stages if stage.kind == "P")
    if halvings and not on_image:
        levels = layout.graph.cached(_coarsened, halvings, seed)
        encoder.append(blocks.Reorder(levels.order[levels.order >= 0]))
        view, layout = (
            partial(_level, halvings, seed, 0),
            layout._replace(arc_features=1, arc_types=0),
        )
    on_graph = stages and stages[0].kind == "GC" and not (on_image or kind.flat)
    encoder.append(blocks.VertexMajor() if on_graph else Reshape(-1, 1))

    for stage, size in stages:
        if stage == "P" and shape and on_image:
            pool = blocks.ImagePool(shape, size)
            shape, vertices = pool.out_shape, math.prod(pool.out_shape)
            # Before the activation, which commutes with a max and then has less to do.
            body.insert(-1, pool)
        elif stage == "P":
            body.insert(-1, blocks.TreePool(levels.children(level, size)))
            level += int(math.log2(size))
            view = partial(_level, halvings, seed, level)
            vertices = view(layout.graph).num_vertices
        elif stage == "FC" or kind.flat:
            after = (size, 1) if stage == "FC" else (vertices, size)
            if vertices * channels * math.prod(after) > MAX_PARAMETERS:
                raise Unsuited(f"its FC layer would have over {MAX_PARAMETERS:,} parameters")
            bias = kind.options.get("bias", recipe.bias) if kind.flat else recipe.bias
            dense = OnGraph(layers.FC(vertices * channels, math.prod(after), bias=bias), None)
            body += [Reshape(-1, 1), dense, Reshape(*after), activation()]
            body += [nn.Dropout(recipe.dropout)] if stage == "FC" else []
            vertices, channels = after
        else:
            layer = kind.layer(
                channels, size, view(layout.graph), shape, offered(kind, recipe, layout)
            )
            body += [kind.place(layer, size, None if on_image else view), activation()]
            channels = size
    # Flattened ahead of a last activation, whose backward pass is several times slower when its
    # output is vertex-major and its gradient is not.
    last = [body.pop()] if body and isinstance(body[-1], activation) else []
    return encoder, body, [Reshape(-1), *last, Head(vertices * channels, layout.outputs)]


# By `Task.readout`, each with the axis of the input on which the vertices lie.
READOUTS = {
    "vertex": (_on_vertices, 0),
    "flatten": (_on_signals, 1),
    "pool": (_on_graphs, 0),
    "pair": (_on_pairs, 0),
}


def _coarsened(graph: Graph, halvings: int, seed: int) -> Any:
    return coarsen(graph, halvings, seed=seed)


def _level(halvings: int, seed: int, level: int, graph: Graph) -> Graph:
    # The last seed's alone are kept, with the operators that their layers have built.
    kept = graph.cached(_last_levels)
    if any(key[:2] != (halvings, seed) for key in kept):
        kept.clear()
    if (key := (halvings, seed, level)) not in kept:
        kept[key] = graph.cached(_coarsened, halvings, seed).unpadded(level)
    return kept[key]


def _last_levels(graph: Graph) -> dict[tuple[int, int, int], Graph]:
    return {}


def _start_normal(module: nn.Module, quiet: bool) -> None:
    """Defferrard et al.'s start. The quiet one is for inputs so small that it would drown them."""
    if isinstance(module, Layer | nn.Linear):
        head = isinstance(module, Head)
        spread = 0.001 if quiet and head else 0.1
        nn.init.trunc_normal_(module.weight, std=spread, a=-2 * spread, b=2 * spread)
        if module.bias is not None:
            nn.init.constant_(module.bias, 0.0 if quiet and not head else 0.1)
    for child in () if isinstance(module, PyGLayer) else module.children():
        _start_normal(child, quiet)
