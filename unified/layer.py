"""The base class: a layer owns Θ and its bias, and a subclass says what S is."""

from __future__ import annotations

import math
import numbers
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, ClassVar
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from unified import planner
from unified.changes.snapshots import Settings, every_attribute
from unified.changes.watch import Watch, watching_module
from unified.contraction import contract, contract_sparse
from unified.forms import Dense, Form, Weighted
from unified.forms.base import Signal
from unified.graph.base import Graph, LostGradient, is_built_in
from unified.graph.edge_index_cache import graph_of
from unified.graph.sparse import Sparse
from unified.kernels import backends, forks, modes, stacks
from unified.kernels.default_device import making_on
from unified.kernels.precision import autocasting, without_autocast

if TYPE_CHECKING:
    from unified.pyg import Reference

BUDGET = 1 << 30  # bytes of dense S
# From this many numbers in a dense S, a layer that is applied through it is told that it is slow.
SLOW_SIZE = 1 << 20


class SlowLayer(UserWarning):
    """A layer has no form, and its dense S is large."""


class TooLarge(ValueError):
    """The dense S would not fit in the budget."""


def reset_children(layer: nn.Module) -> None:
    """Reset the parameters of each submodule. A container, such as a list, is entered."""
    for child in layer.children():
        reset = getattr(child, "reset_parameters", None)
        if reset is None:
            reset_children(child)
        else:
            reset()


def check_sizes(least: int = 1, **sizes: int) -> None:
    """Refuse, by its name, any size that is not an integer of at least `least`."""
    for name, size in sizes.items():
        if not isinstance(size, numbers.Integral) or isinstance(size, bool) or size < least:
            raise ValueError(f"{name} must be an integer of at least {least}, got {size!r}")


class Layer(nn.Module):
    """A layer computes y = Θ·S·x + bias, for x [..., vertices, in_channels].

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
    # True where `form` can take a `Sparse` for x. Otherwise it gets a dense x, like `allocation`.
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
    # The text of its `SlowLayer` warning, once that has been given.
    _told_slow = ""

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
        """Initialise Θ with Glorot's bound for these sizes, now and at each reset."""
        self._bound = math.sqrt(6 / (fan_in + fan_out))
        Layer.reset_parameters(self)

    def reset_parameters(self) -> None:
        nn.init.uniform_(self.weight, -self._bound, self._bound)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    @property
    def theta(self) -> Tensor:
        """The weights Θ, of shape [Q, P, K]."""
        return self.weight

    @property
    def _bias_by_slice(self) -> Tensor | None:
        """The biases b [Q, K] in y = Σ S_k (Θ_k x + b_k) + bias, if the layer has any.

        They are what Θ would be on a constant channel of x.
        """
        return None

    def allocation(self, x: Any, graph: Any) -> Tensor:
        """Return the dense S [K, J, I], straight from the definition. x is None if `fixed`."""
        raise NotImplementedError(f"{type(self).__name__} must define allocation(x, graph)")

    def form(self, x: Any, graph: Any) -> Form:
        """Return the form by which S is applied. The default is built from `allocation`."""
        if not self.fixed or (graph is not None and graph._is_differentiable):
            return Dense(self._checked_allocation(x, graph, BUDGET))
        return self._cached_form(x, graph)

    def reference(self) -> Reference | None:
        """Return the same layer in PyG or torch, or None if there is none."""
        return None

    def _exported(self, reference: Reference) -> nn.Module:
        """Return the module that `to_pyg` fills with the weights."""
        return reference.module

    @classmethod
    def like(cls, module: Any, **options: Any) -> Layer:
        """Build a layer with the sizes and options of a module named in `replaces`."""
        raise NotImplementedError

    def forward(
        self,
        x: Signal,
        graph: Graph | Tensor | None = None,
        edge_weight: Tensor | None = None,
        **named: Tensor | None,
    ) -> Tensor:
        """Apply the layer to x [..., vertices, in_channels] on a graph.

        `graph` may be PyG's `edge_index`. The arcs' weights, features or types then follow it, as
        the layer's `arc_input` says, and `edge_attr`, `edge_type` and `batch` may be named.
        """
        graph = self._graph_of_call(x, graph, edge_weight, **named)
        x = self._checked(x, graph)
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
        if advice := self._speed_advice(form):
            lines.append(f"  {advice}")
        text = "\n".join(lines)
        print(text)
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
        """Return S [K, J, I], or [..., K, J, I] where it depends on a batched x.

        A dense result of more than `budget` bytes is refused before anything is allocated.
        `sparse=True` and `slices=[k, …]` read S from the layer's form, where it has one, and
        never build it whole. Dropout is left out.
        """
        graph = self._graph_of_call(x, graph)
        x = self._checked(x, graph)
        if slices is not None:
            self._check_slices(slices)
        chosen = range(self.slices) if slices is None else slices
        if not sparse:
            self._check_budget(
                x, len(chosen), budget, "pass sparse=True, slices=[…] or a larger budget"
            )
        if not sparse and slices is None:
            return self._checked_allocation(x, graph, budget)
        with _evaluating(self), without_autocast(x.device.type):
            if self._has_form:
                form = self._checked_form(x, graph)
            else:
                form = Dense(self._checked_allocation(x, graph, budget))
            s = form.select(torch.as_tensor(chosen, device=x.device).long()).to(x.dtype)
        return s if sparse else s.to_dense()

    def extra_repr(self) -> str:
        return f"{self.in_channels}, {self.out_channels}, slices={self.slices}"

    def _orders(self, x: Signal, graph: Graph | None) -> list[str]:
        """List the orders of contraction on offer for this input, the planner's choice first."""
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

    def _check_slices(self, slices: Sequence[int]) -> None:
        if len(slices) == 0 or not all(0 <= k < self.slices and k == int(k) for k in slices):
            raise ValueError(f"slices must be some of 0 to {self.slices - 1}, got {list(slices)}")

    def _check_budget(self, x: Signal, slices: int, budget: int, advice: str) -> None:
        size = self._dense_bytes(x, slices)
        if size > budget:
            raise TooLarge(
                f"the dense S of this {type(self).__name__} takes {_format_bytes(size)}, "
                f"over the budget of {_format_bytes(budget)}: {advice}"
            )

    def _checked_allocation(self, x: Signal, graph: Graph | None, budget: int) -> Tensor:
        """Call `allocation`, check its result, and give that the type and device of x."""
        self._check_budget(x, self.slices, budget, "define form(x, graph), which need not build it")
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
        if self.fixed and s.requires_grad and not getattr(graph, "_is_differentiable", False):
            raise ValueError(f"{type(self).__name__}'s S depends on parameters: set fixed = False")
        if s.layout != torch.strided:
            s = s.to_dense()
        return s.to(x.device, x.dtype)

    def _contracted(self, s: Tensor, x: Tensor) -> Tensor:
        """Compute Θ·S·x by dense algebra."""
        return contract(self.theta, s, x)

    def _by_definition(self, x: Signal, graph: Graph | None) -> Tensor:
        """Compute the layer's output from its dense S."""
        s = self.materialize(x, graph)
        y = contract_sparse(self.theta, s, x) if isinstance(x, Sparse) else self._contracted(s, x)
        if self._bias_by_slice is not None:
            y = y + torch.einsum("...kj,qk->...jq", s.sum(-1), self._bias_by_slice)
        return y if self.bias is None else y + self.bias

    def _sides(self, x: Signal) -> tuple[int, int]:
        """Return the numbers of targets and of sources, (J, I)."""
        return x.shape[-2], x.shape[-2]

    def _dense_bytes(self, x: Signal, slices: int) -> int:
        batch = 1 if self.fixed else math.prod(x.shape[:-2])
        return batch * slices * math.prod(self._sides(x)) * x.dtype.itemsize

    def _smaller(self, graph: Graph | None, vertices: int) -> tuple[Layer, int]:
        """Return a layer like this one for about so many vertices, and the number that it takes."""
        return self, vertices

    def _vertices(self, graph: Graph | None) -> int | None:
        """Return the number of vertices that x must have, or None if any number will do."""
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
        """Return the `Graph` that a call's arguments mean. `values` is what follows `edge_index`.

        Anything that is no graph is returned as it is, for `_checked` to refuse.
        """
        graph = edge_index if graph is None else graph
        if isinstance(graph, Graph):
            if any(tensor is not None for tensor in (values, edge_attr, edge_type, batch)):
                raise ValueError("a Graph holds its own weights, features, types and parts")
            return graph._for_arc_input(self.arc_input)
        if not (self._on_graph and isinstance(graph, Tensor) and graph.layout == torch.strided):
            return graph
        if not isinstance(x, Tensor | Sparse) or len(x.shape) < 2:
            return graph
        on_arcs = {"weight": None, "features": edge_attr, "types": edge_type}
        if on_arcs[self.arc_input] is None:
            on_arcs[self.arc_input] = values
        else:  # the layer's own input came by name
            on_arcs["weight"] = values
        return graph_of(graph, x.shape[-2], *on_arcs.values(), batch)

    def _checked_form(self, x: Signal, graph: Graph | None) -> Form:
        """Call `form` and check its result. If it would lose a gradient, use the dense S."""
        # A fixed S reads no more of x than its type.
        needs_dense_x = isinstance(x, Sparse) and not (self.fixed or self.form_takes_sparse)
        try:
            # The library's own forms name each device, and are spared the cost of a default.
            with nullcontext() if is_built_in(type(self).form) else making_on(x.device):
                form = self.form(x.to_dense() if needs_dense_x else x, graph)
        except LostGradient:
            return Dense(self._checked_allocation(x, graph, BUDGET))
        if not isinstance(form, Form):
            raise ValueError(f"{type(self).__name__}.form must return one of unified.forms")
        return form

    def _speed_advice(self, form: Form) -> str:
        """Return advice for a layer that is slow for lack of a form, or an empty string."""
        if self._has_form or not isinstance(form, Dense) or form.allocation.numel() < SLOW_SIZE:
            return ""
        cost = "applies" if self.fixed else "builds and applies"
        return (
            f"{type(self).__name__} has no form, so each call {cost} a dense S of "
            f"{form.allocation.numel():,} numbers: define form(x, graph) to make it fast"
        )

    def _checked(self, x: Signal, graph: Graph | None) -> Signal:
        """Check x against the layer and the graph, and return it as the forms take it."""
        name, weight = type(self).__name__, self.weight
        vertices = self._vertices(graph)
        if not isinstance(x, Tensor | Sparse):
            raise ValueError(f"{name} needs x as a tensor, got {type(x).__name__}")
        shape = x.shape
        if len(shape) < 2 or shape[-1] != self.in_channels or vertices not in (None, shape[-2]):
            expected = f"[..., {vertices or 'vertices'}, {self.in_channels}]"
            raise ValueError(f"{name} needs x of shape {expected}, got {list(shape)}")
        if x.dtype in (torch.bfloat16, torch.float16) and autocasting(x.device.type):
            # Like torch's own softmax and norms, a layer is in autocast's float32 class.
            if isinstance(x, Sparse):
                x = x.with_values(x.values.to(weight.dtype))
            else:
                x = x.to(weight.dtype)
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
        if isinstance(x, Tensor) and x.layout != torch.strided:
            return Sparse.from_tensor(x)
        return x

    def _prepare(self, x: Signal, graph: Graph | None) -> tuple[Form, Tensor, planner.Shapes]:
        """Return the form for this call, the Θ to apply with it, and the planner's shapes."""
        with without_autocast(x.device.type):
            form = self._checked_form(x, graph)
            theta = self.theta if form.theta is None else form.theta
        advice = "" if self._told_slow else self._speed_advice(form)
        if advice:
            self._told_slow = advice
            warnings.warn(advice, SlowLayer, stacklevel=1)
        return form, theta, planner.shapes_of(x, theta)

    @torch.compiler.disable
    def _cached_form(self, x: Signal, graph: Graph) -> Form:
        """Return a fixed S's form. The graph holds it until the layer dies or a setting changes."""
        forms = graph.cached(_forms_by_layer, x.dtype, x.device)
        # Whoever made the stack has seen that its members agree, and that only their mode changes.
        if self in forms and stacks.running():
            watch, form = forms[self]
            if all(name != "training" for _, name in watch.attributes):
                return form
        if modes.transformed() and Settings(self, every_attribute(self)).tracked:
            return Dense(
                self._checked_allocation(x, graph, BUDGET)
            )  # it may differ along the transform
        if self not in forms or forms[self][0].changed(self):
            with modes.lasting(), torch.enable_grad(), watching_module(self) as watch:
                form = _cheapest_form(self._checked_allocation(x, graph, BUDGET))
            forms[self] = watch, form
        return forms[self][1]


@contextmanager
def _evaluating(layer: nn.Module) -> Iterator[None]:
    """Put the layer in evaluation mode for the block, and then restore each submodule's mode."""
    was_training = {module: module.training for module in layer.modules()}
    try:
        layer.eval()
        yield
    finally:
        for module, training in was_training.items():
            module.training = training


def _format_bytes(size: float) -> str:
    if size < 1e9:
        return f"{size:,.0f} bytes"
    if size < 1e11:
        return f"{size / 1e9:.2f} GB"
    return f"{size / 1e9:,.0f} GB"


def _forms_by_layer(
    graph: Graph, dtype: torch.dtype, device: torch.device
) -> WeakKeyDictionary[Layer, tuple[Watch, Form]]:
    """Make the table of forms that a graph caches for each type and device."""
    return WeakKeyDictionary()


def _cheapest_form(s: Tensor) -> Form:
    """Store S sparsely, unless it is over a quarter full: then dense products are faster."""
    used = s.ne(0).any(0)
    if 4 * int(used.sum()) > used.numel():
        return Dense(s)
    pattern = Sparse.from_tensor(used.to(s.dtype))
    return Weighted(pattern.with_values(s[:, used].T.contiguous()))
