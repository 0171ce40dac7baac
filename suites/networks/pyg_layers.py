"""Any torch module as a layer: PyG's, a user's, or one that a function returns."""

from __future__ import annotations

import inspect
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from baselines.bound import Copies
from suites.data.dataset import is_weighted
from suites.networks.batch import Batch
from suites.networks.constructors import EXPECTED, Constructor
from suites.networks.parts import OnArcs, Placed, View, whole
from suites.runtime.faults import blamed
from unified import Graph, Layer

CALLED = "called as module(x, edge_index), perhaps with edge_weight, edge_attr or batch"
# PyG's names for the number of features on an arc.
ARC_SIZES = ("edge_dim", "in_edge_channels")
_PROBE = Graph([[0, 1, 2], [1, 2, 0]], 3)


class PyGLayer(OnArcs):
    """A module with no S. It gets `edge_weight`, `edge_attr` and `batch` if it names them."""

    # Whether `edge_attr` has columns of categories, which are not one-hot.
    gets_codes = False

    def __init__(self, module: nn.Module, width: int | None, view: View | None) -> None:
        super().__init__(module, view)
        self.width, signature = width, inspect.signature(module.forward)
        takes = signature.parameters
        self.takes_batch = "batch" in takes
        self.on_arcs = [name for name in ("edge_weight", "edge_attr") if name in takes]
        try:
            signature.bind(None, None, **dict.fromkeys(self.on_arcs + ["batch"] * self.takes_batch))
        except TypeError as error:
            found = f"{type(module).__name__}.forward takes ({', '.join(takes)})"
            raise ValueError(f"a layer must be {CALLED}, but {found}") from error
        sizes = [getattr(module, name) for name in ARC_SIZES if hasattr(module, name)]
        required = "edge_attr" in takes and takes["edge_attr"].default is inspect.Parameter.empty
        self._needs_batch = self.takes_batch and takes["batch"].default is inspect.Parameter.empty
        self._needs_features = required or any(sizes)
        if sizes and not self._needs_features and "edge_attr" in takes:
            self.on_arcs.remove("edge_attr")  # it was built to go without
        self.reads_arc_features = "edge_attr" in self.on_arcs

    def graph(self, batch: Batch) -> Graph | None:
        """The features go to the module apart from it."""
        return super().graph(batch._replace(edge_attr=None))

    def decayed(self, which: str) -> Iterable[Any]:
        return self.module.parameters() if which == "theta" else ()

    def bound(self, graph: Graph | None, edge_attr: Tensor | None, like: Tensor) -> nn.Module:
        assert graph is not None
        graph = graph.to(like.device)
        weight = graph.weight.to(like)
        # Pooling leaves a graph of other arcs, which have weights alone.
        features = edge_attr if self.view is whole else None
        if features is None and (self._needs_features or is_weighted(graph)):
            features = weight[:, None]
        known = {"edge_weight": weight, "edge_attr": features}
        given = {
            name: value.to(like) for name in self.on_arcs if (value := known[name]) is not None
        }
        of_pyg = type(self.module).__module__.startswith("torch_geometric")  # they take floats
        codes = given.get("edge_attr") if self.gets_codes and not of_pyg else None
        if codes is not None and not (codes % 1).any():
            given["edge_attr"] = codes.long()
        if self.takes_batch:
            parts, alone = graph.parts, graph.edge_index.new_zeros(graph.num_vertices)
            if parts is not None or self._needs_batch:
                given["batch"] = alone if parts is None else parts
        return Copies(self.module, graph.edge_index, **given)

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        y = super().forward(x, batch)
        expected = [*x.shape[:-1], self.width]
        got = list(y.shape) if isinstance(y, Tensor) else f"a {type(y).__name__}"
        if self.width and got != expected:
            name = type(self.module).__name__
            raise RuntimeError(f"{name} must return a tensor {expected}, and returned {got}")
        return y


class ModuleConstructor(Constructor):
    verified = False

    @property
    def _of_pyg(self) -> bool:
        owner = getattr(self.make, "__init__", None) if isinstance(self.make, type) else None
        return getattr(owner, "__module__", "").startswith("torch_geometric")

    @property
    def choices(self) -> list[str] | None:
        from torch_geometric.nn import MessagePassing

        if self._of_pyg and issubclass(self.make, MessagePassing):  # its **kwargs end there
            return list({**self.keywords, **inspect.signature(MessagePassing).parameters})
        return super().choices

    def place(self, layer: Any, q: int, view: View | None) -> Placed:
        if isinstance(layer, Layer) or not isinstance(layer, nn.Module):
            advice = ": give a subclass of Layer as the class itself" * isinstance(layer, Layer)
            found = f"{self.name} returned a {type(layer).__name__}"
            raise ValueError(f"a layer must be a torch module that is {CALLED}; {found}{advice}")
        return PyGLayer(layer, q, view)

    def layer(self, p: int, q: int, graph: Graph, *rest: Any, **options: Any) -> Any:
        module = super().layer(p, q, graph, *rest, **options)
        if isinstance(module, nn.Module) and any(map(nn.parameter.is_lazy, module.parameters())):
            self._tried(module, p, graph)  # which gives them their sizes
        return module

    def _side_by_side(self, p: int, given: dict[str, Any]) -> bool:
        """Found by trying: some of PyG's layers average their heads, and have no `concat`."""
        if (width := given.get("heads", self.heads)) == 1:
            return True
        with torch.random.fork_rng([]):
            return self._tried(self._made(p, width, dict(given)), p, _PROBE).shape[-1] != width

    def _tried(self, module: nn.Module, p: int, graph: Graph) -> Tensor:
        part, size = PyGLayer(module, None, whole).eval(), _arc_size(module)
        x, edge_attr = torch.zeros(graph.num_vertices, p), torch.zeros(graph.num_arcs, size or 1)
        with blamed(f"{self.name} could not be called"), torch.no_grad():
            y = part(x, Batch(x, graph, edge_attr if size else None))
        module.train()
        return y

    def _made(self, p: int, q: int, given: dict[str, Any]) -> Any:
        first = list(self.signature.parameters)[:2]
        if self._of_pyg and first != [
            "in_channels",
            first[-1] if self._by_name else "out_channels",
        ]:
            raise ValueError(
                f"a layer must be {EXPECTED}, and {self.name} starts with ({', '.join(first)}): "
                "give a function of (in_channels, out_channels) that returns one"
            )
        return super()._made(p, q, given)


def _arc_size(module: nn.Module) -> int:
    return max((getattr(module, name, None) or 0 for name in ARC_SIZES), default=0)
