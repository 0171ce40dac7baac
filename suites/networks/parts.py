"""A network, and the parts that read its batch. Signals are [..., vertices, channels]."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import scipy.sparse as sp
import torch
from torch import Tensor, nn

from suites.data.dataset import arc_types, on_arcs
from suites.networks.batch import Batch
from unified import Graph, Layer, layers
from unified.graph.batches import GraphBatch
from unified.pyg.conversion import CACHES

# From the graph of a batch to the graph that one layer works on.
View = Callable[[Graph], Graph]


def whole(graph: Graph) -> Graph:
    """Return the graph as it is. This is the `View` of most layers."""
    return graph


def looped(graph: Graph) -> Graph:
    """Return the graph with a loop of weight 1 at each vertex that has none."""
    return graph.cached(_with_loops)


def _with_loops(graph: Graph) -> Graph:
    arcs = graph.adjacency()
    return Graph.from_scipy(arcs + sp.diags_array(1.0 * (arcs.diagonal() == 0)), rows="targets")


def _annotated(graph: Graph, edge_attr: Tensor, arc_input: str) -> Graph:
    """Return the graph with these features on its arcs, or with an arc for each type they mark."""
    latest = graph.cached(_latest_annotation, arc_input)
    if latest.get("edge_attr") is not edge_attr:
        with torch.inference_mode(False):
            latest.update(graph=_build_annotated(graph, edge_attr, arc_input), edge_attr=edge_attr)
    return latest["graph"]


def _latest_annotation(graph: Graph, arc_input: str) -> dict[str, Any]:
    """Return the place where a graph keeps its annotated copy, for the latest features only."""
    return {}


def _build_annotated(graph: Graph, edge_attr: Tensor, arc_input: str) -> Graph:
    if arc_input == "features" and isinstance(graph, GraphBatch) and graph.real is not None:
        return graph.with_features(edge_attr)
    ends, count = graph.edge_index, graph.num_vertices
    if arc_input == "features":
        return Graph(ends, count, graph.weight, features=edge_attr, parts=graph.parts)
    if not arc_types(edge_attr):
        return graph
    arcs, types = edge_attr.nonzero().to(ends.device).T
    return Graph(ends[:, arcs], count, types=types, parts=graph.parts)


def one_hot(codes: Tensor, sizes: tuple[int, ...]) -> Tensor:
    """Expand each column of categories into `size` columns of 0 and 1.

    A code that is out of range has no 1. A column of size 0 holds numbers, and stays as it is.
    """
    columns = codes.reshape(len(codes), len(sizes)).split(1, 1)
    blocks = [
        column == torch.arange(size, device=codes.device) if size else column
        for column, size in zip(columns, sizes, strict=True)
    ]
    return torch.cat([block.float() for block in blocks], 1)


class OnBatch(nn.Module):
    """A part that is called as `part(x, batch)`. Any other is called on x alone."""


def _apply_in_turn(parts: Iterable[nn.Module], x: Any, batch: Batch) -> Any:
    for part in parts:
        x = part(x, batch) if isinstance(part, OnBatch) else part(x)
    return x


class Trainable(nn.Module):
    """What the epoch loop asks of any network. Only a whole network overrides any of it."""

    # Whether a step may be recorded as a CUDA graph, and use a fused optimiser.
    is_replayable = True
    # False where recording would change the kernels that a replayable step runs.
    is_capturable = True
    # Whether `begin_epoch` changes it, so that its weights alone don't say what it computes.
    has_phases = False
    # Whether its outputs for classes or labels are logits, and not mere scores.
    gives_probabilities = True
    # The axis of the input on which the vertices lie.
    vertex_axis = 0
    own_optimiser: torch.optim.Optimizer | None = None

    def begin_epoch(self, epoch: int) -> None:
        """Prepare for this epoch, counted from 0."""

    def replay_epochs(self, count: int) -> None:
        """Bring a new network to the phase in which it would be after so many epochs."""
        if not self.has_phases:
            return
        for epoch in range(count):
            self.begin_epoch(epoch)

    def with_extra_loss(self, loss: Tensor) -> Tensor:
        return loss

    def decayed(self, which: str) -> set[nn.Parameter]:
        """Return the parameters that a recipe's `decay_on` means."""
        return decayed(self, which)


class Network(nn.Sequential, Trainable):
    """An encoder, blocks and a readout, numbered as one sequence in the state dict.

    After the first `encoder` parts, `batch.x` is their output: the x₀ that a block may read.
    Where the arcs have `arc_categories`, the layers get those columns one-hot, so that each layer's
    own linear map of them is an embedding.
    """

    encoder = 0
    arc_categories: tuple[int, ...] = ()

    def forward(  # type: ignore[override]
        self,
        x: Any,
        graph: Graph | Tensor,
        edge_attr: Tensor | None = None,
        rows: Tensor | None = None,
        *,
        batch: Tensor | None = None,
    ) -> Tensor:
        """Return the outputs for `rows`, or for all.

        `graph` may be PyG's `edge_index`, and `batch` then gives each vertex's graph.
        """
        if self.arc_categories and edge_attr is not None:
            edge_attr = one_hot(edge_attr, self.arc_categories)
        if isinstance(graph, Tensor):
            edge_index = graph
            graph = Graph(edge_index, x.shape[self.vertex_axis], parts=batch)
            if edge_attr is not None:
                edge_attr = edge_attr.new_tensor(on_arcs(edge_index.cpu(), edge_attr.cpu()))
        parts = list(self)
        x = _apply_in_turn(parts[: self.encoder], x, Batch(x, graph, edge_attr, rows))
        return _apply_in_turn(parts[self.encoder :], x, Batch(x, graph, edge_attr, rows))


class Skip(nn.Sequential, OnBatch):
    """A residual block: the input is added to the output of its parts."""

    def forward(self, x: Tensor, batch: Batch) -> Tensor:  # type: ignore[override]
        return x + _apply_in_turn(self, x, batch)


class Beside(nn.Sequential, OnBatch):
    """The sum of its parts, which all get the same input."""

    def forward(self, x: Any, batch: Batch) -> Tensor:  # type: ignore[override]
        first, *others = (_apply_in_turn([part], x, batch) for part in self)
        return sum(others, first)


class Head(nn.Linear):
    """A linear map of the head, whose parameters are counted apart from the layers'."""


class Placed(OnBatch):
    """One of the layers that are compared, as a part of a network.

    `view` turns the batch's graph into the layer's. A dense layer has none, and gets no graph.
    """

    reads_arc_features = False
    arc_input = "features"

    def __init__(self, view: View | None) -> None:
        super().__init__()
        self.view = view

    def graph(self, batch: Batch) -> Graph | None:
        """Return the graph that the layer works on in this batch."""
        graph = self.view(batch.graph) if self.view else None
        # Pooling leaves a graph of other arcs, which have weights alone.
        if graph is batch.graph and self.reads_arc_features and batch.edge_attr is not None:
            return _annotated(graph, batch.edge_attr, self.arc_input)
        return graph

    @property
    def uses_edges(self) -> bool:
        return self.view is not None

    def decayed(self, which: str) -> Iterable[Any]:
        """Return its parameters that `decay_on` means by "theta" or by "dense"."""
        raise NotImplementedError

    def forget(self) -> None:
        """Drop what it keeps of the last batch."""


class OnGraph(Placed):
    """A `unified.Layer` as a part of a network."""

    def __init__(self, layer: Layer, view: View | None) -> None:
        super().__init__(view)
        self.layer = layer
        self.arc_input = layer.arc_input

    @property
    def uses_edges(self) -> bool:
        return super().uses_edges and self.layer.states("uses_edges")

    def decayed(self, which: str) -> Iterable[Any]:
        return decayed(self.layer, which)

    @property
    def reads_arc_features(self) -> bool:  # type: ignore[override]
        return self.layer.arc_input != "weight"

    def forward(self, x: Any, batch: Batch) -> Tensor:
        if getattr(self.layer, "reads_start", False):
            return self.layer(x, self.graph(batch), **initial_features(x, batch))
        return self.layer(x, self.graph(batch))


def initial_features(x: Any, batch: Batch) -> dict[str, Any]:
    """Return the encoder's output as the keyword `x_0`, if it has the shape of x."""
    return {"x_0": batch.x} if batch.x.shape == x.shape else {}


class _Binding(NamedTuple):
    """A module that is bound to these arguments, for inputs of this type on this device."""

    graph: Graph | None
    edge_attr: Tensor | None
    placement: tuple[torch.dtype, torch.device]
    module: nn.Module

    def fits(self, graph: Graph | None, edge_attr: Tensor | None, placement: object) -> bool:
        return self.graph is graph and self.edge_attr is edge_attr and self.placement == placement


def _clear_pyg_caches(module: nn.Module) -> None:
    for part in module.modules():
        attributes = vars(part)
        for name in CACHES:
            if name in attributes:
                attributes[name] = None


class OnArcs(Placed):
    """A module that is called as PyG's are. Its arguments are prepared once for each graph."""

    def __init__(self, module: nn.Module, view: View | None) -> None:
        super().__init__(view)
        self.module = module
        self._binding: _Binding | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_binding": None}

    def forget(self) -> None:
        self._binding = None

    def bound(self, graph: Graph | None, edge_attr: Tensor | None, like: Tensor) -> nn.Module:
        """Return the module with its other arguments filled in, to be called on x alone."""
        raise NotImplementedError

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        return self.prepared(x, batch)(x)

    def prepared(self, x: Tensor, batch: Batch) -> nn.Module:
        """Return the module bound to this batch. The last binding is reused while it fits."""
        graph, edge_attr = self.graph(batch), batch.edge_attr
        placement = x.dtype, x.device
        last = self._binding
        if last and last.fits(graph, edge_attr, placement):
            return last.module
        _clear_pyg_caches(self.module)
        self._binding = _Binding(graph, edge_attr, placement, self.bound(graph, edge_attr, x))
        return self._binding.module


def placed(network: nn.Module) -> list[Placed]:
    """Return the layers that are compared, whether ours or PyG's."""
    return [part for part in network.modules() if isinstance(part, Placed)]


def graph_layers(network: nn.Module) -> list[OnGraph]:
    """Return the parts that hold a `unified.Layer`."""
    return [part for part in network.modules() if isinstance(part, OnGraph)]


def rebuilt(part: nn.Module, replaced: Callable[[nn.Module], nn.Module]) -> Any:
    """Return a copy of the nested sequences, with `replaced` applied to each of their leaves."""
    if not isinstance(part, nn.Sequential):
        return replaced(part)
    sequence = copy.copy(part)
    sequence._modules = {key: rebuilt(child, replaced) for key, child in part.named_children()}
    return sequence


def leaves(part: nn.Module) -> list[nn.Module]:
    """Return the parts that `rebuilt` would replace."""
    if not isinstance(part, nn.Sequential):
        return [part]
    return [leaf for child in part.children() for leaf in leaves(child)]


def count(network: nn.Module) -> int:
    """Return the number of parameters."""
    return sum(parameter.numel() for parameter in network.parameters())


def decayed(network: nn.Module, which: str) -> set[nn.Parameter]:
    """Return the parameters that a recipe's `decay_on` means."""
    if which == "all":
        return set(network.parameters())
    if which == "first":
        by_part = (set(part.parameters()) for part in network.children())
        return next(parameters for parameters in by_part if parameters)
    parameters = _decayed_parameters(network, which)
    return {parameter for parameter in parameters if parameter is not None}


# The modules whose weight and bias each of these values of `decay_on` means.
_DECAYING_MODULES = {"dense": layers.FC | Head, "theta": Layer | nn.Linear}


def _decayed_parameters(module: Any, which: str) -> Iterator[Any]:
    if isinstance(module, Placed):
        yield from module.decayed(which)
    elif isinstance(module, _DECAYING_MODULES[which]):
        yield from (module.weight, module.bias)
    else:
        for child in module.children():
            yield from _decayed_parameters(child, which)
