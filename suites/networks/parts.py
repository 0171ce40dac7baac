"""A network, and the parts that read its batch. Signals are [..., vertices, channels]."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import scipy.sparse as sp
import torch
from torch import Tensor, nn

from suites.data.dataset import arc_types, on_arcs
from suites.networks.batch import Batch
from unified import Graph, Layer, layers

# From the graph of a batch to the graph that one layer works on.
View = Callable[[Graph], Graph]


def whole(graph: Graph) -> Graph:
    return graph


def looped(graph: Graph) -> Graph:
    """With a loop of weight 1 at each vertex that has none."""
    return graph.cached(_with_loops)


def _with_loops(graph: Graph) -> Graph:
    arcs = graph.adjacency()
    return Graph.from_scipy(arcs + sp.diags_array(1.0 * (arcs.diagonal() == 0)), rows="targets")


def _described(graph: Graph, edge_attr: Tensor, reads: str) -> Graph:
    """With these features on its arcs, or with an arc for each type that they mark."""
    kept = graph.cached(_last_described, reads)
    if not kept or kept[0] is not edge_attr:
        with torch.inference_mode(False):
            ends, n, found = graph.edge_index, graph.num_vertices, graph
            if reads == "features":
                found = Graph(ends, n, graph.weight, features=edge_attr, parts=graph.parts)
            elif arc_types(edge_attr):
                arc, types = edge_attr.nonzero().to(ends.device).T
                found = Graph(ends[:, arc], n, types=types, parts=graph.parts)
        kept[:] = edge_attr, found
    return kept[1]


def _last_described(graph: Graph, reads: str) -> list[Any]:
    return []


def _one_hot(codes: Tensor, sizes: tuple[int, ...]) -> Tensor:
    """A code that is out of range has no 1. A column of size 0 stays as it is."""
    columns = codes.reshape(len(codes), len(sizes)).split(1, 1)
    blocks = [
        column == torch.arange(size, device=codes.device) if size else column
        for column, size in zip(columns, sizes, strict=True)
    ]
    return torch.cat([block.float() for block in blocks], 1)


class OnBatch(nn.Module):
    """A part that is called as `part(x, batch)`. Any other is called on x alone."""


def _through(parts: Iterable[nn.Module], x: Any, batch: Batch) -> Any:
    for part in parts:
        x = part(x, batch) if isinstance(part, OnBatch) else part(x)
    return x


class Trainable(nn.Module):
    """What the epoch loop asks of any network. Only a whole network has answers of its own."""

    # Whether a step may be recorded as a CUDA graph, and use a fused optimiser.
    is_replayable = True
    # Whether `begin_epoch` changes it, so that its weights alone don't say what it computes.
    has_phases = False
    # The axis of the input on which the vertices lie.
    vertex_axis = 0
    own_optimiser: torch.optim.Optimizer | None = None

    def begin_epoch(self, epoch: int) -> None:
        """Prepare for this epoch, counted from 0."""

    def replay_epochs(self, count: int) -> None:
        """Bring a new network to the phase in which it would be after so many epochs."""
        for epoch in range(count if self.has_phases else 0):
            self.begin_epoch(epoch)

    def with_extra_loss(self, loss: Tensor) -> Tensor:
        return loss

    def decayed(self, which: str) -> set[nn.Parameter]:
        """Return the parameters that a recipe's `decay_on` means."""
        return decayed(self, which)


class Network(nn.Sequential, Trainable):
    """An encoder, blocks and a readout, numbered as one sequence in the state dict.

    After the first `encoder` parts, `batch.x` is their output: the x₀ that a block may read.
    Where the arcs have `arc_categories`, the layers get those
    columns one-hot, so that each layer's own linear map of them is an embedding.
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
        """The outputs for `rows`, or for all. `graph` may be PyG's `edge_index`, with `batch`."""
        if self.arc_categories and edge_attr is not None:
            edge_attr = _one_hot(edge_attr, self.arc_categories)
        if isinstance(graph, Tensor):
            edge_index, graph = graph, Graph(graph, x.shape[self.vertex_axis], parts=batch)
            if edge_attr is not None:
                edge_attr = edge_attr.new_tensor(on_arcs(edge_index.cpu(), edge_attr.cpu()))
        parts = list(self)
        x = _through(parts[: self.encoder], x, Batch(x, graph, edge_attr, rows))
        return _through(parts[self.encoder :], x, Batch(x, graph, edge_attr, rows))


class Skip(nn.Sequential, OnBatch):
    def forward(self, x: Tensor, batch: Batch) -> Tensor:  # type: ignore[override]
        return x + _through(self, x, batch)


class Beside(nn.Sequential, OnBatch):
    """The sum of its parts, which all get the same input."""

    def forward(self, x: Any, batch: Batch) -> Tensor:  # type: ignore[override]
        first, *others = (_through([part], x, batch) for part in self)
        return sum(others, first)


class Head(nn.Linear):
    """The linear output, whose parameters are counted apart from the layers'."""


class Placed(OnBatch):
    """One of the layers that are compared. A dense layer has no `view`, and gets no graph."""

    reads_arc_features = False
    arc_input = "features"

    def __init__(self, view: View | None) -> None:
        super().__init__()
        self.view = view

    def graph(self, batch: Batch) -> Graph | None:
        graph = self.view(batch.graph) if self.view else None
        # Pooling leaves a graph of other arcs, which have weights alone.
        if graph is batch.graph and self.reads_arc_features and batch.edge_attr is not None:
            return _described(graph, batch.edge_attr, self.arc_input)
        return graph

    @property
    def uses_edges(self) -> bool:
        return self.view is not None

    def decayed(self, which: str) -> Iterable[Any]:
        """Its parameters that `decay_on` means by "theta" or by "dense"."""
        raise NotImplementedError

    def forget(self) -> None:
        """Drop what it keeps of the last batch."""


class OnGraph(Placed):
    """One of our layers."""

    def __init__(self, layer: Layer, view: View | None) -> None:
        super().__init__(view)
        self.layer, self.arc_input = layer, layer.arc_input

    @property
    def uses_edges(self) -> bool:
        return super().uses_edges and self.layer.states("uses_edges")

    def decayed(self, which: str) -> Iterable[Any]:
        return decayed(self.layer, which)

    @property
    def reads_arc_features(self) -> bool:  # type: ignore[override]
        return self.layer.arc_input != "weight"

    def forward(self, x: Any, batch: Batch) -> Tensor:
        start = start_of(x, batch) if getattr(self.layer, "reads_start", False) else {}
        return self.layer(x, self.graph(batch), **start)


def start_of(x: Any, batch: Batch) -> dict[str, Any]:
    """x₀, where the encoder's output is as wide as x."""
    return {"x_0": batch.x} if batch.x.shape == x.shape else {}


class OnArcs(Placed):
    """A module that is called as PyG's are. Its arguments are prepared once for each graph."""

    def __init__(self, module: nn.Module, view: View | None) -> None:
        super().__init__(view)
        self.module = module
        self._last: tuple[Any, ...] = ()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_last": ()}

    def forget(self) -> None:
        self._last = ()

    def bound(self, graph: Graph | None, edge_attr: Tensor | None, like: Tensor) -> nn.Module:
        """The module, to be called on x alone."""
        raise NotImplementedError

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        return self.prepared(x, batch)(x)

    def prepared(self, x: Tensor, batch: Batch) -> nn.Module:
        given, place = (self.graph(batch), batch.edge_attr), (x.dtype, x.device)
        key = *map(id, given), place
        if self._last[:1] != (key,):
            for part in self.module.modules():  # what PyG's `cached=True` kept of the last graph
                vars(part).update({name: None for name in vars(part) if name in _CACHES})
            # With `given`, or another object could get its id.
            self._last = key, given, self.bound(*given, x)
        return self._last[2]


_CACHES = ("_cached_edge_index", "_cached_adj_t", "_cached_x")


def placed(network: nn.Module) -> list[Placed]:
    return [part for part in network.modules() if isinstance(part, Placed)]


def graph_layers(network: nn.Module) -> list[OnGraph]:
    return [part for part in network.modules() if isinstance(part, OnGraph)]


def rebuilt(part: nn.Module, replaced: Callable[[nn.Module], nn.Module]) -> Any:
    """The same sequences, with each of their other parts `replaced`."""
    if not isinstance(part, nn.Sequential):
        return replaced(part)
    other = copy.copy(part)
    other._modules = {key: rebuilt(child, replaced) for key, child in part.named_children()}
    return other


def count(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


def decayed(network: nn.Module, which: str) -> set[nn.Parameter]:
    """The parameters that a recipe's `decay_on` means."""
    if which == "all":
        return set(network.parameters())
    if which == "first":
        return next(found for child in network.children() if (found := set(child.parameters())))
    kinds = {"dense": layers.FC | Head, "theta": Layer | nn.Linear}

    def within(module: Any) -> Iterator[Any]:
        if isinstance(module, Placed):
            yield from module.decayed(which)
        elif isinstance(module, kinds[which]):
            yield from (module.weight, module.bias)
        else:
            yield from (parameter for child in module.children() for parameter in within(child))

    return {parameter for parameter in within(network) if parameter is not None}
