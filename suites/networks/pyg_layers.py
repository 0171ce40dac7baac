"""Any torch module as a layer: PyG's, a user's, or one that a function returns."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from baselines.bound import Copies
from suites.data.dataset import is_weighted
from suites.networks.accelerated import HoldsModule
from suites.networks.batch import Batch
from suites.networks.constructors import HIDDEN, Constructor
from suites.networks.parts import OnArcs, Placed, View, whole
from suites.runtime import faults
from unified import Graph, Layer, Sparse
from unified.acceleration.sparse_features import SparseFeatures

HOW_CALLED = "called as module(x, edge_index), perhaps with edge_weight, edge_attr or batch"
# PyG's names for the number of features on an arc.
ARC_SIZES = ("edge_dim", "in_edge_channels")
# A module that takes one of these and is no `MessagePassing` is likely to be a whole network.
NETWORK_SIZES = (HIDDEN, "num_layers")
_TRIANGLE = Graph([[0, 1, 2], [1, 2, 0]], 3)


def passes_messages(cls: type) -> bool:
    from torch_geometric.nn import MessagePassing

    return issubclass(cls, MessagePassing)


def is_from_pyg(module: nn.Module) -> bool:
    return type(module).__module__.startswith("torch_geometric")


class ForwardSignature:
    """What a module's `forward` takes after x and `edge_index`."""

    def __init__(self, module: nn.Module) -> None:
        signature = inspect.signature(module.forward)
        self._parameters = signature.parameters
        self._name = type(module).__name__
        self.extras = [name for name in ("edge_weight", "edge_attr", "batch") if self.takes(name)]
        try:
            signature.bind(None, None, **dict.fromkeys(self.extras))
        except TypeError as error:
            raise ValueError(f"a layer must be {HOW_CALLED}, but {self._how_it_differs}") from error

    def takes(self, name: str) -> bool:
        return name in self._parameters

    def requires(self, name: str) -> bool:
        return self.takes(name) and self._parameters[name].default is inspect.Parameter.empty

    @property
    def misuse_hint(self) -> str:
        """A hint for its errors, if it may want the graph in another form."""
        names = list(self._parameters)
        if len(names) < 2 or names[1] == "edge_index":
            return ""
        return f"it was called as module(x, edge_index), and {self._how_it_differs}"

    @property
    def _how_it_differs(self) -> str:
        return (
            f"{self._name}.forward takes ({', '.join(self._parameters)}): give a subclass with "
            "def forward(self, x, edge_index): return super().forward(x, …), where "
            "torch_geometric.utils.to_torch_coo_tensor(edge_index, size=len(x)) makes the plain "
            "adjacency matrix"
        )


class PyGLayer(HoldsModule, OnArcs):
    """A module with no S. It gets `edge_weight`, `edge_attr` and `batch` if it names them.

    It must return `width` channels. `misuse_hint` is a hint for its errors.
    """

    # Whether `edge_attr` has columns of categories, which are not one-hot.
    gets_codes = False

    def __init__(
        self, module: nn.Module, width: int | None, view: View | None, misuse_hint: str = ""
    ) -> None:
        super().__init__(module, view)
        forward = ForwardSignature(module)
        self.width = width
        self.misuse_hint = forward.misuse_hint or misuse_hint
        self.takes_batch = forward.takes("batch")
        self._needs_batch = forward.requires("batch")
        # The keywords with a value for each arc that the module is called with.
        self.on_arcs = [name for name in forward.extras if name != "batch"]
        sizes = [getattr(module, name) for name in ARC_SIZES if hasattr(module, name)]
        self._needs_features = forward.requires("edge_attr") or any(sizes)
        if sizes and not self._needs_features and forward.takes("edge_attr"):
            self.on_arcs.remove("edge_attr")  # it was built to go without
        self.reads_arc_features = "edge_attr" in self.on_arcs

    def graph(self, batch: Batch) -> Graph | None:
        """Return the graph without the arcs' features, which go to the module apart from it."""
        return super().graph(batch._replace(edge_attr=None))

    def decayed(self, which: str) -> Iterable[Any]:
        return self.module.parameters() if which == "theta" else ()

    def bound(self, graph: Graph | None, edge_attr: Tensor | None, like: Tensor) -> nn.Module:
        assert graph is not None
        graph = graph.to(like.device)
        like = like.new_empty(0)  # `to` would make sparse features dense
        weight = graph.weight.to(like)
        # Pooling leaves a graph of other arcs, which have weights alone.
        features = edge_attr if self.view is whole else None
        if features is None and (self._needs_features or is_weighted(graph)):
            features = weight[:, None]
        keywords = {"edge_weight": weight} if "edge_weight" in self.on_arcs else {}
        if "edge_attr" in self.on_arcs and features is not None:
            may_want_codes = self.gets_codes and not is_from_pyg(self.module)
            if may_want_codes and not (features % 1).any():  # all are whole numbers
                keywords["edge_attr"] = features.to(like).long()
            else:
                keywords["edge_attr"] = features.to(like)
        parts = graph.parts if self.takes_batch else None
        if parts is not None:
            keywords["batch"] = parts
        elif self._needs_batch:
            keywords["batch"] = graph.edge_index.new_zeros(graph.num_vertices)
        return Copies(self.called_module, graph.edge_index, **keywords)

    def call_through(self, view: nn.Module | None) -> None:
        super().call_through(view)
        self.forget()

    def forward(self, x: Tensor | Sparse, batch: Batch) -> Tensor:
        if isinstance(x, Sparse):
            x = SparseFeatures.of(x) if self.is_accelerated else x.to_dense()
        with faults.hinted(self.misuse_hint):
            y = super().forward(x, batch)
            expected = [*x.shape[:-1], self.width]
            returned = list(y.shape) if isinstance(y, Tensor) else f"a {type(y).__name__}"
            if self.width and returned != expected:
                name = type(self.module).__name__
                raise RuntimeError(
                    f"{name} must return a tensor {expected}, and returned {returned}"
                )
        return y


class ModuleConstructor(Constructor):
    """A class or function that makes a module which is called as PyG's layers are."""

    verified = False

    @property
    def why_outside(self) -> str:
        """What keeps a built-in module out of the formalism. It is empty for any other."""
        return getattr(self.make, "why_outside", "")

    @property
    def built_in(self) -> bool:
        return bool(self.why_outside)

    @property
    def arc_input(self) -> None:
        return None

    @property
    def in_the_middle(self) -> bool:
        return self.built_in

    @property
    def blurs(self) -> bool:
        return False

    @property
    def follows_width(self) -> bool:
        return self.takes(HIDDEN) and HIDDEN not in self.options

    @cached_property
    def receivers(self) -> list[str]:
        """The parameters that get the two sizes. `out_channels` may follow `hidden_channels`."""
        names = list(self.signature.parameters)
        return [names[0], "out_channels"] if "out_channels" in names[2:] else super().receivers

    @property
    def choices(self) -> list[str] | None:
        from torch_geometric.nn import MessagePassing

        if self._is_from_pyg and passes_messages(self.make):  # its **kwargs end there
            return list({**self.keywords, **inspect.signature(MessagePassing).parameters})
        return super().choices

    @property
    def misuse_hint(self) -> str:
        if self.receivers in ([], list(self.arguments)):
            return ""
        return (
            f"it was built as {self.how_called}: if those are not its sizes, give in its "
            f"place {self.suggested_wrapper}"
        )

    @property
    def _is_from_pyg(self) -> bool:
        is_class = isinstance(self.make, type)
        return is_class and self.make.__init__.__module__.startswith("torch_geometric")

    def sizes(self, width: int, arc_features: int, arc_types: int) -> dict[str, Any]:
        return dict.fromkeys(ARC_SIZES, arc_features or None) | {HIDDEN: width}

    def call(self, values: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        if self._is_from_pyg and self.receivers != list(self.arguments):
            raise ValueError(
                f"{self.expected}, and {self.name} starts with ({', '.join(self.receivers)}): "
                f"give in its place {self.suggested_wrapper}"
            )
        return super().call(values, keywords)

    def layer(self, p: int, q: int, graph: Graph, *rest: Any, **options: Any) -> Any:
        module = super().layer(p, q, graph, *rest, **options)
        if isinstance(module, nn.Module) and any(map(nn.parameter.is_lazy, module.parameters())):
            self._output_on_zeros(module, p, graph)  # which gives them their sizes
        return module

    def place(self, layer: Any, q: int, view: View | None) -> Placed:
        if isinstance(layer, nn.Module) and not isinstance(layer, Layer):
            return PyGLayer(layer, q, view, self.misuse_hint)
        message = (
            f"a layer must be a torch module that is {HOW_CALLED}; {self.name} returned a "
            f"{type(layer).__name__}"
        )
        if isinstance(layer, Layer):
            message += ": give a subclass of Layer as the class itself"
        raise ValueError(message)

    def _has_heads_side_by_side(self, p: int, keywords: dict[str, Any]) -> bool:
        """Say whether its heads are concatenated, by building one and calling it.

        Some PyG layers average their heads, and have no `concat` that would say so.
        """
        heads = keywords.get("heads", self.heads)
        if heads == 1:
            return True
        with torch.random.fork_rng([]):
            module = self.call((p, heads), keywords)
            return self._output_on_zeros(module, p, _TRIANGLE).shape[-1] != heads

    def _output_on_zeros(self, module: nn.Module, p: int, graph: Graph) -> Tensor:
        part = PyGLayer(module, None, whole, self.misuse_hint).eval()
        arc_features = max(getattr(module, name, None) or 0 for name in ARC_SIZES)
        x = torch.zeros(graph.num_vertices, p)
        edge_attr = torch.zeros(graph.num_arcs, arc_features) if arc_features else None
        with faults.blamed(f"{self.name} could not be called"), torch.no_grad():
            y = part(x, Batch(x, graph, edge_attr))
        module.train()
        return y
