"""The base class: a layer owns Θ and its bias, and a subclass says what S is."""

from __future__ import annotations

import functools
import math
import numbers
import warnings
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, ClassVar
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from unified import planner
from unified.changes.snapshots import Settings, every_attribute
from unified.changes.watch import Watch, watching_module
from unified.contraction import contract, on_sparse
from unified.forms import Dense, Form, Weighted
from unified.forms.base import Signal
from unified.graph.base import Graph, OffTape, is_built_in
from unified.graph.edge_index_cache import graph_of
from unified.graph.sparse import Sparse
from unified.kernels import backends, forks, modes, stacks
from unified.kernels.default_device import making_on
from unified.kernels.precision import autocasting, without_autocast

if TYPE_CHECKING:
    from unified.pyg import Reference

BUDGET = 1 << 30  # bytes of dense S
# From this many numbers in a dense S, a layer that is applied through it is told that it is slow.
SLOW = 1 << 20


class SlowLayer(UserWarning):
    """A layer has no form, and its dense S is large."""


class TooLarge(ValueError):
    """The dense S would not fit in the budget."""


def reset_children(layer: nn.Module) -> None:
    for child in layer.children():
        getattr(child, "reset_parameters", functools.partial(reset_children, child))()


def check_sizes(least: int = 1, **sizes: int) -> None:
    for name, size in sizes.items():
        if not isinstance(size, numbers.Integral) or isinstance(size, bool) or size < least:
            raise ValueError(f"{name} must be an integer of at least {least}, got {size!r}")


class Layer(nn.Module):
    """y = Θ·S·x + bias, for x [..., vertices, in_channels].

    A subclass gives `allocation`, the dense S. It may also give `form`, for speed and scale.
    Setting `order` or `backend` on a layer overrides the automatic choice.

    A fixed S is built once for each graph, and again when a public attribute, a buffer or anything
    that `allocation` reads changes, in the layer or in a variable outside it. An S that reads a
    file or draws new random numbers on each call needs `fixed = False`.
    """

    # Whether S depends on the graph alone. If so it is built once per graph, without x.
    fixed = True
    # False where the gradient jumps, as LeakyReLU's does at 0: see `verify`.
    smooth: ClassVar[bool] = True
    # The classes that `from_pyg` turns into this layer, by their importable names.
    replaces: ClassVar[tuple[str, ...]] = ()
    # What follows `edge_index` in a call: the arcs' "weight", "features" or "types".
    arc_input = "weight"
    # True where `form` can take a `Sparse` for x. Else it gets the tensor that `allocation` does.
    form_takes_sparse: ClassVar[bool] = False
    # True where it belongs between a network's linear input and output, and not at either end.
    in_the_middle: ClassVar[bool] = False
    # What `--search` tries for each keyword of the constructor: a list, or the text "LOW..HIGH".
    search_ranges: ClassVar[Mapping[str, Sequence[Any]]] = {}

    # Reports and `relate` rely on the next four. A subclass may compute anything, so they count
    # only for the class that states them.
    # False where the output is the same on any graph.
    uses_edges: ClassVar[bool] = True
    # True where no sum of the slices is the identity, so a vertex always mixes with its neighbours.
    blurs: ClassVar[bool] = False
    # False where the output is not linear in x, apart from a bias.
    is_linear: ClassVar[bool] = True
    # True where nearly every linear layer is a special case of it.
    is_universal: ClassVar[bool] = False

    # False where any graph that it is given goes unread.
    _on_graph: ClassVar[bool] = True
    _told_slow = ""  # that it is slow

    order = "auto"
    backend = "auto"
    bias: nn.Parameter | None

    def __init__(
        self, in_channels: int, out_channels: int, *, slices: int = 1, bias: bool = True
    ) -> None:
        super().__init__()
        check_sizes(in_channels=in_channels, out_channels=out_channels, slices=slices)
        self.in_channels, self.out_channels, self.slices = in_channels, out_channels, slices
        self.weight = nn.Parameter(torch.empty(out_channels, in_channels, slices))
        self.register_parameter("bias", nn.Parameter(torch.empty(out_channels)) if bias else None)
        self._glorot(in_channels, out_channels)

    @classmethod
    def states(cls, name: str) -> bool:
        """Return the property of that name, such as "blurs", without inheriting it."""
        return bool(vars(cls).get(name, getattr(Layer, name)))

    def _glorot(self, fan_in: int, fan_out: int) -> None:
        self._bound = math.sqrt(6 / (fan_in + fan_out))
        Layer.reset_parameters(self)

    def reset_parameters(self) -> None:
        nn.init.uniform_(self.weight, -self._bound, self._bound)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    @property
    def theta(self) -> Tensor:
        """Θ, [Q, P, K]."""
        return self.weight

    @property
    def _bias_by_slice(self) -> Tensor | None:
        """b [Q, K], where y = Σ S_k (Θ_k x + b_k) + bias: Θ on a constant channel of x."""
        return None

    def allocation(self, x: Any, graph: Any) -> Tensor:
        """The dense S [K, J, I], straight from the definition. x is None if `fixed`."""
        raise NotImplementedError(f"{type(self).__name__} must define allocation(x, graph)")

    def form(self, x: Any, graph: Any) -> Form:
        """How S is applied. By default, from `allocation`."""
        if not self.fixed or (graph is not None and graph._live):
            return Dense(self._whole(x, graph, BUDGET))
        return self._kept_form(x, graph)

    def reference(self) -> Reference | None:
        """The same layer in PyG or torch, where there is one."""
        return None

    def _exported(self, reference: Reference) -> nn.Module:
        """The module that `to_pyg` fills with the weights."""
        return reference.module

    @classmethod
    def like(cls, module: Any, **options: Any) -> Layer:
        """A layer with the sizes and options of a module named in `replaces`."""
        raise NotImplementedError

    def forward(
        self,
        x: Signal,
        graph: Graph | Tensor | None = None,
        edge_weight: Tensor | None = None,
        **named: Tensor | None,
    ) -> Tensor:
        """`graph` may be PyG's `edge_index`. The layer's `arc_input` then follows it, and
        `edge_attr`, `edge_type` and `batch` may be named."""
        x = self._checked(x, graph := self._graph_of_call(x, graph, edge_weight, **named))
        form, theta, shapes = self._prepare(x, graph)
        order = planner.choose(form.work(shapes), shapes, self.order)
        with without_autocast(shapes.device):
            return form.apply(theta, x, self.bias, order, self.backend)

    def explain(self, x: Signal, graph: Graph | None = None) -> str:
        """Print, and return, the order of contraction for this input and the costs behind it."""
        graph = self._graph_of_call(x, graph)
        form, _, shapes = self._prepare(self._checked(x, graph), graph)
        options = form.work(shapes)
        chosen = planner.choose(options, shapes, self.order)
        lines = [f"{type(self).__name__}: {type(form).__name__} form, {chosen}"]
        if shapes.sparse:
            lines.append("  x is sparse, and stays so only when it is mixed first")
        elif len(options) > 1:
            for order, work in options.items():
                lines.append(f"  {order}: cost {planner.estimate_ms(work, shapes.device):.3g}")
        lines += [f"  {advice}" for advice in [self._speed_advice(form)] if advice]
        print(text := "\n".join(lines))
        return text

    def materialize(
        self,
        x: Signal,
        graph: Graph | None = None,
        *,
        budget: int = BUDGET,
        sparse: bool = False,
        slices: Sequence[int] | None = None,
    ) -> Tensor:
        """S [K, J, I], or [..., K, J, I] where it depends on a batched x.

        A dense result of more than `budget` bytes is refused before anything is allocated.
        `sparse=True` and `slices=[k, …]` read S from the layer's form, where it has one, and
        never build it whole. Dropout is left out.
        """
        x = self._checked(x, graph := self._graph_of_call(x, graph))
        chosen = range(self.slices) if slices is None else slices
        if slices is not None and not (len(slices) and all(self._has(k) for k in slices)):
            raise ValueError(f"slices must be some of 0 to {self.slices - 1}, got {list(slices)}")
        if not sparse:
            self._fit(x, len(chosen), budget, "pass sparse=True, slices=[…] or a larger budget")
        if not sparse and slices is None:
            return self._whole(x, graph, budget)
        training = {module: module.training for module in self.modules()}
        try:
            self.eval()
            with without_autocast(x.device.type):
                whole = not self._has_form
                form = (
                    Dense(self._whole(x, graph, budget)) if whole else self._checked_form(x, graph)
                )
                part = form.select(torch.as_tensor(chosen, device=x.device).long()).to(x.dtype)
        finally:
            for module, mode in training.items():
                module.training = mode
        return part if sparse else part.to_dense()

    def extra_repr(self) -> str:
        return f"{self.in_channels}, {self.out_channels}, slices={self.slices}"

    def _orders(self, x: Signal, graph: Graph | None) -> list[str]:
        """The orders of contraction on offer for this input, the planner's choice first."""
        graph = self._graph_of_call(x, graph)
        form, _, shapes = self._prepare(self._checked(x, graph), graph)
        options = form.work(shapes)
        return list(dict.fromkeys([planner.choose(options, shapes), *options]))

    @property
    def _has_form(self) -> bool:
        return type(self).form is not Layer.form

    @property
    def _reference_per_arc(self) -> int:
        """About how many numbers one of the reference's tensors holds for each arc."""
        return max(self.in_channels, self.out_channels)

    def _has(self, k: int) -> bool:
        return 0 <= k < self.slices and k == int(k)

    def _fit(self, x: Signal, slices: int, budget: int, advice: str) -> None:
        if (size := self._dense_bytes(x, slices)) > budget:
            raise TooLarge(
                f"the dense S of this {type(self).__name__} takes {_amount(size)}, "
                f"over the budget of {_amount(budget)}: {advice}"
            )

    def _whole(self, x: Signal, graph: Graph | None, budget: int) -> Tensor:
        """`allocation`, checked, in the type and place of x."""
        self._fit(x, self.slices, budget, "define form(x, graph), which need not build it")
        signal = None if self.fixed else x.to_dense()
        with without_autocast(x.device.type), making_on(x.device):
            s = self.allocation(signal, None if graph is None else graph.to(x.device))
        expected = (self.slices, *self._sides(x))
        if not isinstance(s, Tensor) or s.shape not in (expected, (*x.shape[:-2], *expected)):
            got = list(s.shape) if isinstance(s, Tensor) else type(s).__name__
            raise ValueError(
                f"{type(self).__name__}.allocation must return a tensor "
                f"[slices, targets, sources] = {list(expected)}, got {got}"
            )
        if self.fixed and s.requires_grad and not getattr(graph, "_live", False):
            raise ValueError(f"{type(self).__name__}'s S depends on parameters: set fixed = False")
        return (s if s.layout == torch.strided else s.to_dense()).to(x.device, x.dtype)

    def _contracted(self, s: Tensor, x: Tensor) -> Tensor:
        """Θ·S·x by dense algebra."""
        return contract(self.theta, s, x)

    def _by_definition(self, x: Signal, graph: Graph | None) -> Tensor:
        """The layer's output, from its dense S."""
        s = self.materialize(x, graph)
        y = on_sparse(self.theta, s, x) if isinstance(x, Sparse) else self._contracted(s, x)
        if self._bias_by_slice is not None:
            y = y + torch.einsum("...kj,qk->...jq", s.sum(-1), self._bias_by_slice)
        return y if self.bias is None else y + self.bias

    def _sides(self, x: Signal) -> tuple[int, int]:
        """(J, I)."""
        return x.shape[-2], x.shape[-2]

    def _dense_bytes(self, x: Signal, slices: int) -> int:
        batch = 1 if self.fixed else math.prod(x.shape[:-2])
        return batch * slices * math.prod(self._sides(x)) * x.dtype.itemsize

    def _smaller(self, graph: Graph | None, vertices: int) -> tuple[Layer, int]:
        """A layer of this kind for about this many vertices, and how many it takes."""
        return self, vertices

    def _vertices(self, graph: Graph | None) -> int | None:
        """How many vertices x must have; None for any number."""
        if not isinstance(graph, Graph):
            raise ValueError(
                f"{type(self).__name__} needs a unified.Graph or an edge_index, got "
                f"{type(graph).__name__}: Graph.from_sparse and its like make one from a matrix"
            )
        return graph.num_vertices

    def _graph_of_call(
        self,
        x: Signal | None,
        graph: Any,
        values: Tensor | None = None,
        *,
        edge_index: Tensor | None = None,
        edge_attr: Tensor | None = None,
        edge_type: Tensor | None = None,
        batch: Tensor | None = None,
    ) -> Any:
        """The graph that a call means. `_checked` refuses anything else."""
        graph = edge_index if graph is None else graph
        if isinstance(graph, Graph):
            if any(one is not None for one in (values, edge_attr, edge_type, batch)):
                raise ValueError("a Graph holds its own weights, features, types and parts")
            if fault := (graph._faults or {}).get(self.arc_input):
                raise ValueError(fault)
            return graph if self.arc_input == "weight" else graph._described or graph
        listed = isinstance(graph, Tensor) and graph.layout == torch.strided
        if not (listed and self._on_graph and isinstance(x, Tensor | Sparse) and len(x.shape) > 1):
            return graph
        on_arcs = {"weight": None, "features": edge_attr, "types": edge_type}
        on_arcs[self.arc_input if on_arcs[self.arc_input] is None else "weight"] = values
        return graph_of(graph, x.shape[-2], *on_arcs.values(), batch)

    def _checked_form(self, x: Signal, graph: Graph | None) -> Form:
        # A fixed S reads no more of x than its type.
        dense = isinstance(x, Sparse) and not (self.fixed or self.form_takes_sparse)
        try:
            # The library's own forms name each device, and are spared the cost of a default.
            with nullcontext() if is_built_in(type(self).form) else making_on(x.device):
                form = self.form(x.to_dense() if dense else x, graph)
        except OffTape:
            return Dense(self._whole(x, graph, BUDGET))
        if not isinstance(form, Form):
            raise ValueError(f"{type(self).__name__}.form must return one of unified.forms")
        return form

    def _speed_advice(self, form: Form) -> str:
        if self._has_form or not isinstance(form, Dense) or form.allocation.numel() < SLOW:
            return ""
        cost = "applies" if self.fixed else "builds and applies"
        return (
            f"{type(self).__name__} has no form, so each call {cost} a dense S of "
            f"{form.allocation.numel():,} numbers: define form(x, graph) to make it fast"
        )

    def _checked(self, x: Signal, graph: Graph | None) -> Signal:
        name, weight, vertices = type(self).__name__, self.weight, self._vertices(graph)
        if not isinstance(x, Tensor | Sparse):
            raise ValueError(f"{name} needs x as a tensor, got {type(x).__name__}")
        shape = x.shape
        if len(shape) < 2 or shape[-1] != self.in_channels or vertices not in (None, shape[-2]):
            wanted = f"[..., {vertices or 'vertices'}, {self.in_channels}]"
            raise ValueError(f"{name} needs x of shape {wanted}, got {list(shape)}")
        if x.dtype in (torch.bfloat16, torch.float16) and autocasting(x.device.type):
            # Like torch's own softmax and norms, a layer is in autocast's float32 class.
            wide = weight.dtype
            x = x.with_values(x.values.to(wide)) if isinstance(x, Sparse) else x.to(wide)
        if x.dtype != weight.dtype or x.device != weight.device:
            raise ValueError(
                f"x is {x.dtype} on {x.device}, but {name} is {weight.dtype} on {weight.device}"
            )
        if x.dtype not in (torch.float32, torch.float64):
            raise ValueError(f"layers run in float32 or float64, got {x.dtype}")
        if not torch.compiler.is_compiling():
            forks.expect_threads()
            if self.backend != "auto":
                backends.load(self.backend, x.device.type)
        return Sparse.from_tensor(x) if isinstance(x, Tensor) and x.layout != torch.strided else x

    def _prepare(self, x: Signal, graph: Graph | None) -> tuple[Form, Tensor, planner.Shapes]:
        with without_autocast(x.device.type):
            form = self._checked_form(x, graph)
            theta = self.theta if form.theta is None else form.theta
        if not self._told_slow and (advice := self._speed_advice(form)):
            self._told_slow = advice
            warnings.warn(advice, SlowLayer, stacklevel=1)
        return form, theta, planner.shapes_of(x, theta)

    @torch.compiler.disable
    def _kept_form(self, x: Signal, graph: Graph) -> Form:
        """The form of a fixed S. The graph keeps it, until the layer dies or a setting changes."""
        forms = graph.cached(_forms_by_layer, x.dtype, x.device)
        # Whoever made the stack has seen that its members agree, and that only their mode changes.
        if self in forms and stacks.running():
            watch, form = forms[self]
            if all(name != "training" for _, name in watch.attributes):
                return form
        if modes.transformed() and Settings(self, every_attribute(self)).tracked:
            return Dense(self._whole(x, graph, BUDGET))  # it may differ along the transform
        if self not in forms or forms[self][0].changed(self):
            with modes.lasting(), torch.enable_grad(), watching_module(self) as watch:
                form = _compress(self._whole(x, graph, BUDGET))
            forms[self] = watch, form
        return forms[self][1]


def _amount(size: float) -> str:
    if size < 1e9:
        return f"{size:,.0f} bytes"
    return f"{size / 1e9:,.0f} GB" if size >= 1e11 else f"{size / 1e9:.2f} GB"


def _forms_by_layer(graph: Graph, *placement: Any) -> WeakKeyDictionary[Layer, tuple[Watch, Form]]:
    return WeakKeyDictionary()


def _compress(s: Tensor) -> Form:
    """S on its own sparsity pattern, unless over a quarter full: then dense products are faster."""
    used = s.ne(0).any(0)
    if 4 * int(used.sum()) > used.numel():
        return Dense(s)
    return Weighted(Sparse.from_tensor(used.to(s.dtype)).with_values(s[:, used].T.contiguous()))
