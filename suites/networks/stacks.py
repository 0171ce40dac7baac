"""The skeletons that stack layers on vertices. A task chooses one, and gives it its readout."""

from __future__ import annotations

import itertools
from collections.abc import Callable

from torch import nn

from suites.config.recipes import Recipe
from suites.core.messages import counted, listed
from suites.networks import blocks
from suites.networks.batch import Layout
from suites.networks.blocks import Dropout
from suites.networks.constructors import Constructor
from suites.networks.parts import Beside, Head, OnGraph, Skip, View, looped, whole
from suites.networks.readouts import Readout
from suites.networks.skeletons import Parts, Skeleton
from suites.runtime.faults import Unsuited
from unified import layers

AFTER_A_LAYER = {"norm", "activation", "dropout"}


class Stack(Skeleton):
    """`depth` layers in a row, and the pieces that every such skeleton is made of."""

    has_head = True

    def __init__(
        self, layer: Constructor, recipe: Recipe, layout: Layout, readout: Readout
    ) -> None:
        super().__init__(layer, recipe, layout)
        self.readout = readout

    def used(self) -> set[str]:
        used = {"depth", "width", "block", "residual", "input_dropout", "start", *AFTER_A_LAYER}
        if self.settings.depth > 1:
            used.add("graph_layers")
        used.add("head_layers")
        if self.has_head:
            used.add("head_dropout")
        if self.settings.head_layers:
            used |= {"head_halves", "activation"}
        return used | {"loops", "raw_features", "decoder"}

    @property
    def has_per_vertex_layers(self) -> bool:
        """Whether linear maps stand in for all layers but the last, as in APPNP."""
        return self.settings.graph_layers == "last" and self.settings.depth > 1

    @property
    def has_own_bias(self) -> bool:
        return self.has_per_vertex_layers

    @property
    def view(self) -> View:
        return looped if self.recipe.data.loops else whole

    def layer_maker(self, gives_outputs: bool = False) -> Callable[[int, int], nn.Module]:
        """Return a function that builds the layers in their order, each from p channels to q."""
        if self.settings.stages:
            stages = self.settings.stages
            raise ValueError(
                f"network {stages!r} classifies signals, and {self.layout.name} has none"
            )
        positions, depth = itertools.count(1), self.settings.depth
        graph = self.view(self.layout.graph)
        shape, offered = self.layout.shape, self.offered

        def make(p: int, q: int) -> nn.Module:
            position, constructor = next(positions), self.layer
            if position < depth and self.settings.graph_layers == "last":
                constructor = Constructor(layers.Linear)
            keywords = offered | {"position": position} if constructor.in_the_middle else offered
            is_last = gives_outputs and position == depth
            layer = constructor.layer(p, q, graph, shape, keywords, is_last)
            part = constructor.place(layer, q, self.view)
            if part.reads_arc_features and self.view is looped:
                raise Unsuited("it reads the arcs' features, and the added loops have none")
            return part

        return make

    def after_layer(self, channels: int) -> list[nn.Module]:
        return [self._norm(channels), self._activation(), self._dropout()]

    def plain_blocks(
        self, inputs: int, with_skips: bool = False, plain_last: bool = False
    ) -> list[nn.Module]:
        """Build each layer with its norm, activation and dropout, and perhaps a learned skip.

        With `plain_last`, nothing follows the last layer.
        """
        make, width, depth = self.layer_maker(), self.settings.width, self.settings.depth
        body: list[nn.Module] = []
        for position in range(1, depth + 1):
            p = inputs if position == 1 else width
            layer = make(p, width)
            body.append(Beside(layer, blocks.Linear(p, width)) if with_skips else layer)
            if position < depth or not plain_last:
                body += self.after_layer(width)
        return body

    def residual_blocks(self) -> list[nn.Module]:
        """Build the body of Platonov et al.'s network, between its linear input and output."""
        make, width = self.layer_maker(), self.settings.width
        body = [self._dropout(), self._activation()]
        for _ in range(self.settings.depth):
            mixing = [self._norm(width), make(width, width), self._dropout(), self._activation()]
            body.append(Skip(*mixing, nn.Linear(width, width), self._dropout()))
        return [*body, self._norm(width)]

    def plus_blocks(self) -> list[nn.Module]:
        """Build the body of Luo et al.'s GNN+, in which each part is added to its input."""
        make, width = self.layer_maker(), self.settings.width
        body: list[nn.Module] = []
        for _ in range(self.settings.depth):
            body.append(Skip(*blocks.fuse_relus([make(width, width), *self.after_layer(width)])))
            if self.settings.feed_forward:
                widened = [blocks.Linear(width, 2 * width), self._activation(), self._dropout()]
                mlp = Skip(*widened, blocks.Linear(2 * width, width), self._dropout())
                body += [self._norm(width), mlp, self._norm(width)]
        return body

    def head(self) -> list[nn.Module]:
        """Build the linear head, or the MLP."""
        settings, width = self.settings, self.settings.width
        head: list[nn.Module] = []
        for hidden in [*self._head_widths, None]:
            if settings.head_dropout:
                head.append(Dropout(settings.head_dropout))
            if hidden:
                head += [Head(width, hidden), self._activation()]
                width = hidden
        return [*head, Head(width, self.layout.outputs)]

    @property
    def _head_widths(self) -> list[int]:
        """The widths of the head's hidden layers. None is narrower than the outputs."""
        settings = self.settings
        narrowest = min(settings.width, self.layout.outputs)
        halvings = range(1, settings.head_layers + 1)
        if not settings.head_halves:
            return [settings.width for _ in halvings]
        return [max(settings.width >> count, narrowest) for count in halvings]

    @property
    def head_in_words(self) -> str:
        widths = self._head_widths
        return f"an MLP head of width {listed(map(str, widths))}" if widths else "a linear head"

    @property
    def plus_in_words(self) -> str:
        body = self.blocks_in_words("a residual connection")
        return f"{body}, and then a feed-forward network" if self.settings.feed_forward else body

    def _norm(self, channels: int) -> nn.Module:
        return blocks.NORMS[self.settings.norm](channels)

    def _activation(self) -> nn.Module:
        return blocks.ACTIVATIONS[self.settings.activation]()

    def _dropout(self) -> nn.Module:
        return Dropout(self.settings.dropout)

    @property
    def layers_in_words(self) -> str:
        settings = self.settings
        if not self.has_per_vertex_layers:
            return counted(settings.depth, f"{self.layer.name} layer")
        return f"{counted(settings.depth - 1, 'per-vertex layer')} and 1 {self.layer.name} layer"

    @property
    def after_layer_in_words(self) -> str:
        settings = self.settings
        words = [f"{settings.norm} norm"] if settings.norm != "none" else []
        words.append(settings.activation.upper().replace("RELU", "ReLU"))
        if settings.dropout:
            words.append("dropout")
        return listed(words)

    def blocks_in_words(self, skip: str = "") -> str:
        """Describe the body. `skip` says how a block's input gets past its layer."""
        contents = ", ".join(filter(None, [skip, self.after_layer_in_words]))
        return f"{self.layers_in_words} of width {self.settings.width}, each with {contents}"

    def in_order(self, *stages: str) -> str:
        """Join the descriptions of these stages, and end with that of the readout."""
        return "; ".join(filter(None, [*stages, self.readout.description]))


class Plain(Stack):
    """Kipf and Welling's network, whose last layer gives the outputs."""

    has_head = False

    def parts(self, seed: int) -> Parts:
        settings, make = self.settings, self.layer_maker(gives_outputs=True)
        if not settings.depth:
            raise ValueError("depth must be at least 1 on a vertex task")
        sizes = [self.layout.inputs, *[settings.width] * (settings.depth - 1), self.layout.outputs]
        body = [make(*sizes[:2])]
        for p, q in itertools.pairwise(sizes[1:]):
            body += [*self.after_layer(p), make(p, q)]
        return Parts([Dropout(settings.input_dropout)], body, [self.readout])

    def used(self) -> set[str]:
        used = super().used()
        if self.settings.depth == 1:
            used -= AFTER_A_LAYER
            if not (self.layer.follows_width or self.readout.reads_width):
                used.remove("width")
        return used

    def unused(self) -> dict[str, str]:
        reasons = super().unused()
        has_one_layer = self.settings.depth == 1 or self.has_per_vertex_layers
        if has_one_layer and self.layer.verified and self.layer.concatenates:
            reasons.setdefault("heads", "the last layer has one head")
        if not (self.layer.verified or self.has_per_vertex_layers):
            reasons["start"] = "the module draws its own weights"
        if self.recipe.training.decay_on == "dense":
            reason = "decay_on='dense' finds no dense layer here"
            reasons |= {"decay_on": reason, "weight_decay": reason}
        return reasons

    @property
    def outline(self) -> str:
        return "one layer" if self.settings.depth == 1 else "a plain stack of layers"

    @property
    def description(self) -> str:
        if self.settings.depth == 1:
            return self.in_order(self.layers_in_words)
        between = f"with {self.after_layer_in_words} between them"
        return self.in_order(f"{self.layers_in_words} of width {self.settings.width}, {between}")


class InTheMiddle(Stack):
    """Layers that can't be first or last, between a linear input and a linear head."""

    outline = "a stack of layers between linear maps"

    def parts(self, seed: int) -> Parts:
        settings = self.settings
        if not settings.depth:
            raise ValueError("depth must be at least 1 on a vertex task")
        linear = OnGraph(layers.Linear(self.layout.inputs, settings.width), None)
        encoder = [Dropout(settings.input_dropout), linear, self._activation()]
        body = [self._dropout(), *self.plain_blocks(settings.width)]
        return Parts(encoder, body, [*self.head(), self.readout])

    @property
    def description(self) -> str:
        return self.in_order("a linear input", self.blocks_in_words(), self.head_in_words)


class Residual(Stack):
    """Platonov et al.'s network: a linear input, residual blocks and a linear head."""

    outline = "made of residual blocks"
    has_skips = True

    def parts(self, seed: int) -> Parts:
        linear = OnGraph(layers.Linear(self.layout.inputs, self.settings.width), None)
        encoder = [Dropout(self.settings.input_dropout), linear]
        return Parts(encoder, self.residual_blocks(), [*self.head(), self.readout])

    @property
    def description(self) -> str:
        body = self.blocks_in_words("a residual connection, a linear map")
        return self.in_order("a linear input", body, self.head_in_words)


class Classic(Stack):
    """Luo et al.'s network: blocks of layer, norm, activation and dropout, then a linear head."""

    outline = "made of classic blocks"

    @property
    def has_skips(self) -> bool:
        return self.settings.skip

    @property
    def _needs_linear_input(self) -> bool:
        return self.layer.in_the_middle or not self.settings.depth

    @property
    def _has_linear_input(self) -> bool:
        return self.settings.linear_input or self._needs_linear_input

    def parts(self, seed: int) -> Parts:
        settings, inputs = self.settings, self.layout.inputs
        encoder: list[nn.Module] = [Dropout(settings.input_dropout)]
        if self._has_linear_input:
            encoder += [blocks.Linear(inputs, settings.width), self._dropout()]
            inputs = settings.width
        body = blocks.fuse_relus(self.plain_blocks(inputs, settings.skip))
        return Parts(encoder, body, [*self.head(), self.readout])

    def used(self) -> set[str]:
        used = super().used() - {"residual"} | {"skip"}
        return used if self._needs_linear_input else used | {"linear_input"}

    @property
    def description(self) -> str:
        body = self.blocks_in_words("a learned skip" if self.settings.skip else "")
        start = "a linear input" if self._has_linear_input else ""
        return self.in_order(start, body, self.head_in_words)


class Plus(Stack):
    """Luo et al.'s GNN+: a linear input, blocks that are each added to their input, and a head."""

    outline = "made of plus blocks"
    has_skips = True

    def parts(self, seed: int) -> Parts:
        linear = blocks.Linear(self.layout.inputs, self.settings.width)
        encoder = [Dropout(self.settings.input_dropout), linear]
        return Parts(encoder, self.plus_blocks(), [*self.head(), self.readout])

    def used(self) -> set[str]:
        return super().used() - {"residual"} | {"feed_forward"}

    @property
    def description(self) -> str:
        return self.in_order("a linear input", self.plus_in_words, self.head_in_words)


class Headed(Stack):
    """A plain stack of layers, all of one width, and then an MLP head."""

    outline = "a stack of layers and a head"

    def parts(self, seed: int) -> Parts:
        if not self.settings.depth:
            raise ValueError("depth must be at least 1 on a vertex task")
        body = self.plain_blocks(self.layout.inputs)
        return Parts([Dropout(self.settings.input_dropout)], body, [*self.head(), self.readout])

    @property
    def description(self) -> str:
        return self.in_order(self.blocks_in_words(), self.head_in_words)


def for_vertices(layer: Constructor, recipe: Recipe, layout: Layout, readout: Readout) -> Stack:
    """Return the skeleton that the recipe asks for."""
    skeleton: type[Stack] = Plain
    if recipe.network.block == "classic":
        skeleton = Classic
    elif recipe.network.block == "plus":
        skeleton = Plus
    elif recipe.network.residual:
        skeleton = Residual
    elif layer.in_the_middle:
        skeleton = InTheMiddle
    elif recipe.network.head_layers:
        skeleton = Headed
    return skeleton(layer, recipe, layout, readout)
