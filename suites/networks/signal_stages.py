"""The skeleton for signals: Defferrard et al.'s filters, pools and dense layers."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial

from torch import nn

from suites.config import stages
from suites.config.recipes import OPTION, Recipe
from suites.config.stages import FILTERS, Stage
from suites.networks import blocks
from suites.networks.batch import Layout
from suites.networks.blocks import Reshape
from suites.networks.constructors import Constructor
from suites.networks.parts import Head, OnGraph, View, whole
from suites.networks.skeletons import MAX_PARAMETERS, Parts, Skeleton
from suites.runtime.faults import Unsuited
from unified import Graph, coarsen, layers
from unified.graph.coarsening import Levels


@dataclass
class _Signal:
    """The signal between two stages. `level` counts the halvings of its graph."""

    vertices: int
    shape: tuple[int, ...] | None
    channels: int = 1
    level: int = 0


class SignalStages(Skeleton):
    """A network for signals, made of stages such as GC32-P4-FC512 and then a linear head.

    A stage `GC` is the model's layer, and a stage `C` is a convolution whatever the model.
    """

    vertex_axis = 1

    def __init__(self, layer: Constructor, recipe: Recipe, layout: Layout) -> None:
        settings = recipe.network
        self.stages = (
            stages.parse(settings.stages) or [Stage("GC", settings.width)] * settings.depth
        )
        self._kinds = {stage.kind for stage in self.stages}
        self._replaced_options: list[str] = []
        if "C" in self._kinds and layer.make is not layers.Conv:
            self._replaced_options = list(layer.options)
            layer = Constructor(layers.Conv)
        self._on_image = layer.takes("shape")
        pools = [stage.size for stage in self.stages if stage.kind == "P"]
        self._halvings = 0 if self._on_image else int(math.log2(math.prod(pools)))
        if self._halvings:  # a coarser graph has other arcs, with weights alone
            layout = layout._replace(arc_features=1, arc_types=0)
        super().__init__(layer, recipe, layout)

    @property
    def has_layers(self) -> bool:
        return not self._kinds.isdisjoint(FILTERS)

    @property
    def has_own_bias(self) -> bool:
        return "FC" in self._kinds

    @property
    def is_tied(self) -> bool:
        return "P" in self._kinds or super().is_tied

    def used(self) -> set[str]:
        used = {"network", "input_dropout", "start"}
        if not self.settings.stages:
            used |= {"depth", "width"} if self.stages else {"depth"}
        if self.stages:
            used.add("activation")
        if "FC" in self._kinds:
            used.add("dropout")
        return used

    def unused(self) -> dict[str, str]:
        options = (OPTION + keyword for keyword in self._replaced_options)
        return super().unused() | dict.fromkeys(options, "the network has no such layer")

    @property
    def outline(self) -> str:
        words = "-".join(f"{kind}{size}" for kind, size in self.stages)
        return f"{words} and a linear head" if words else "a linear head alone"

    @property
    def description(self) -> str:
        if not self.has_layers:
            return self.outline
        return f"{self.outline}, with {self.layer.name} layers as its filters"

    def parts(self, seed: int) -> Parts:
        settings = self.settings
        if settings.residual or settings.norm != "none" or settings.graph_layers != "all":
            raise ValueError(
                f"residual, norm and graph_layers are not for signals, as {self.layout.name} has"
            )
        signal, activation = _Signal(self.layout.inputs, self.layout.shape), self._activation
        encoder = self._encoder(seed)
        body: list[nn.Module] = []
        for stage in self.stages:
            if stage.kind == "P":
                # It goes before the activation, which commutes with a max and then has less to do.
                body.insert(-1, self._pool(signal, stage.size, seed))
            elif stage.kind == "FC":
                body += [*self._dense(signal, stage.size, 1), nn.Dropout(settings.dropout)]
            elif self.layer.flat:
                body += self._dense(signal, signal.vertices, stage.size)
            else:
                body += [self._filter(signal, stage.size, seed), activation()]
        # The signal is flattened ahead of a last activation, whose backward pass is several times
        # slower when its output is vertex-major and its gradient is not.
        last = [body.pop()] if body and isinstance(body[-1], activation) else []
        head = Head(signal.vertices * signal.channels, self.layout.outputs)
        return Parts(encoder, body, [Reshape(-1), *last, head])

    @property
    def _activation(self) -> type[nn.Module]:
        return blocks.ACTIVATIONS[self.settings.activation]

    def _encoder(self, seed: int) -> list[nn.Module]:
        encoder: list[nn.Module] = [nn.Dropout(self.settings.input_dropout)]
        if self._halvings:
            order = self._levels(seed).order
            encoder.append(blocks.Reorder(order[order >= 0]))
        starts_with_filter = bool(self.stages) and self.stages[0].kind == "GC"
        on_graph = starts_with_filter and not (self._on_image or self.layer.flat)
        return [*encoder, blocks.VertexMajor() if on_graph else Reshape(-1, 1)]

    def _levels(self, seed: int) -> Levels:
        return self.layout.graph.cached(_coarsened, self._halvings, seed)

    def _view(self, signal: _Signal, seed: int) -> View:
        return partial(_level, self._halvings, seed, signal.level) if self._halvings else whole

    def _pool(self, signal: _Signal, size: int, seed: int) -> nn.Module:
        """Build a max-pool, and update `signal` to its output."""
        if self._on_image:
            assert signal.shape is not None
            image_pool = blocks.ImagePool(signal.shape, size)
            signal.shape, signal.vertices = image_pool.out_shape, math.prod(image_pool.out_shape)
            return image_pool
        tree_pool = blocks.TreePool(self._levels(seed).children(signal.level, size))
        signal.level += int(math.log2(size))
        signal.vertices = self._view(signal, seed)(self.layout.graph).num_vertices
        return tree_pool

    def _dense(self, signal: _Signal, vertices: int, channels: int) -> list[nn.Module]:
        """Build a dense layer with its activation, and update `signal` to its output."""
        inputs, outputs = signal.vertices * signal.channels, vertices * channels
        if inputs * outputs > MAX_PARAMETERS:
            raise Unsuited(f"its FC layer would have over {MAX_PARAMETERS:,} parameters")
        bias = self.recipe.layer.bias
        if self.layer.flat:
            bias = self.layer.options.get("bias", bias)
        signal.vertices, signal.channels = vertices, channels
        dense = OnGraph(layers.FC(inputs, outputs, bias=bias), None)
        return [Reshape(-1, 1), dense, Reshape(vertices, channels), self._activation()]

    def _filter(self, signal: _Signal, channels: int, seed: int) -> nn.Module:
        """Build one of the layers that are compared, and update `signal` to its output."""
        view = self._view(signal, seed)
        graph = view(self.layout.graph)
        layer = self.layer.layer(signal.channels, channels, graph, signal.shape, self.offered)
        signal.channels = channels
        return self.layer.place(layer, channels, None if self._on_image else view)


def _coarsened(graph: Graph, halvings: int, seed: int) -> Levels:
    return coarsen(graph, halvings, seed=seed)


def _level(halvings: int, seed: int, level: int, graph: Graph) -> Graph:
    """Return the graph at one level of its coarsening."""
    # Only the last seed's graphs are kept, with the operators that their layers have built.
    graphs = graph.cached(_last_levels)
    if any(key[:2] != (halvings, seed) for key in graphs):
        graphs.clear()
    key = halvings, seed, level
    if key not in graphs:
        graphs[key] = graph.cached(_coarsened, halvings, seed).unpadded(level)
    return graphs[key]


def _last_levels(graph: Graph) -> dict[tuple[int, int, int], Graph]:
    """Return the place where a graph keeps its coarser graphs, by halvings, seed and level."""
    return {}
