"""A module on a graph as a plain function of x, which can be probed without harm to the module."""

from __future__ import annotations

import copy
import functools
import inspect

import torch
from torch import Tensor, nn

from unified.graph import Graph
from unified.layer import Layer, check_sizes

MAX_VERTICES = 512
# A departure from linearity of less than this, relative to the output, is rounding.
ROUNDING = 1e-9
# A batch of probes holds at most about this many numbers.
BATCH = 1 << 20


class Probe:
    """A copy of `module` in float64 and eval mode, on the CPU, applied on one graph."""

    def __init__(self, module: nn.Module, graph: Graph, in_channels: int) -> None:
        if not isinstance(module, nn.Module):
            raise ValueError(f"expected a torch.nn.Module, got {type(module).__name__}")
        if not isinstance(graph, Graph):
            raise ValueError(f"expected a unified.Graph, got {type(graph).__name__}")
        check_sizes(in_channels=in_channels)
        if graph.num_vertices > MAX_VERTICES:
            raise ValueError(
                f"S is probed one vertex at a time, and is refused past {MAX_VERTICES} vertices "
                f"(this graph has {graph.num_vertices:,}): pass graph.subgraph(vertices)"
            )
        self.name, self.graph = type(module).__name__, graph.to("cpu")
        self.shape = (graph.num_vertices, in_channels)
        self.module = _without_caches(module).to("cpu", torch.float64).eval()
        self._arguments, self._options = _graph_arguments(self.module, self.graph)
        self.offset()  # sizes a lazy module's weights

    def __call__(self, x: Tensor) -> Tensor:
        """Apply the module to x [I, P], and return [J, Q]."""
        try:
            # A module may work in place.
            y = self.module(x.clone(), *self._arguments, **self._options)
        except (RuntimeError, TypeError, IndexError, AssertionError) as error:
            raise ValueError(
                f"{self.name} can't run on x of shape {list(x.shape)} in float64 and this graph; "
                f"check in_channels, and that it takes (x, edge_index): {error}"
            ) from error
        if not isinstance(y, Tensor) or y.dim() != x.dim():
            got = list(y.shape) if isinstance(y, Tensor) else type(y).__name__
            raise ValueError(f"{self.name} must return a tensor [vertices, channels], got {got}")
        return y

    def offset(self) -> Tensor:
        """Return the output at x = 0, [J, Q]."""
        return self(torch.zeros(self.shape, dtype=torch.float64))

    def responses(self, vertices: Tensor, channels: Tensor) -> Tensor:
        """Return the Jacobian times each input vertices[b] ⊗ channels[b], as [B, J, Q].

        `vertices` is [B, I], and `channels` is [B, P] or [P].
        """
        # A last input of 0 is added, whose output is the offset.
        vertices = torch.cat([vertices, torch.zeros_like(vertices[:1])])
        channels = channels.expand(len(vertices) - 1, -1)
        channels = torch.cat([channels, channels[:1]])
        if isinstance(self.module, Layer):
            size = max(1, BATCH // (self.shape[0] * self.shape[1]))
            parts = zip(vertices.split(size), channels.split(size), strict=True)
            y = torch.cat([self(v[:, :, None] * c[:, None]) for v, c in parts])
        else:  # PyG's layers may refuse a batch, or misread it
            y = torch.stack(
                [self(torch.outer(v, c)) for v, c in zip(vertices, channels, strict=True)]
            )
        return y[:-1] - y[-1]

    def randomise(self) -> None:
        """Draw normal parameters. All are positive if any must be, as one under a root must."""
        positive = self._needs_positive
        for parameter in float_parameters(self.module):
            parameter.normal_()
            if positive:
                parameter.abs_()

    @functools.cached_property
    def _needs_positive(self) -> bool:
        for parameter in float_parameters(self.module):
            parameter.fill_(-0.5)
        return not self(torch.ones(self.shape, dtype=torch.float64)).isfinite().all()

    def nonlinearity(self) -> str:
        """Say how the module fails to be affine in x. The text is empty if it is affine.

        It is tried on affine combinations, at scales that reach a kink or a plateau.
        """
        for scale in (1.0, 1e-2, 1e2, 1e4):
            x, z = scale * torch.randn(2, *self.shape, dtype=torch.float64)
            y = torch.stack([self(2 * z - 3 * x), self(x), self(z), self.offset()])
            if not y.isfinite().all():
                return f"{self.name} is not linear in x: its output is not finite"
            gap, size = (y[0] + 3 * y[1] - 2 * y[2] - 2 * y[3]).abs().max(), y.abs().max()
            if gap > ROUNDING * size:
                return (
                    f"{self.name} is not linear in x (superposition is off by {gap / size:.1e} of "
                    "the output), so no single S describes it"
                )
        return ""

    def free_slices(self, budget: int) -> Tensor | None:
        """Return S [K, J, I] if the module is a `Layer` with no parameters but Θ and a bias."""
        layer = self.module
        if not isinstance(layer, Layer) or type(layer).forward is not Layer.forward:
            return None
        others = dict(layer.named_parameters()).keys() - {"weight", "bias"}
        if others or layer.theta is not layer.weight:
            return None
        x = torch.ones(self.shape, dtype=torch.float64)
        if layer._dense_bytes(x, layer.slices) > budget:
            raise too_large(self.name, budget)
        return layer.materialize(x, self.graph)


def float_parameters(module: nn.Module) -> list[nn.Parameter]:
    """Return the module's floating-point parameters, without the lazy ones."""
    return [p for p in module.parameters() if p.is_floating_point() and not nn.parameter.is_lazy(p)]


def too_large(name: str, budget: int) -> ValueError:
    return ValueError(
        f"the slices of {name} on this graph take over {budget >> 20} MiB: use a smaller graph"
    )


def _without_caches(module: nn.Module) -> nn.Module:
    """Copy the module, with PyG's caches emptied and turned off.

    With `cached=True`, PyG's layers go on using the first graph, or even the first x.
    """
    caches = [
        value
        for part in module.modules()
        for name, value in vars(part).items()
        if name.startswith("_cached")
    ]
    # This memo makes each cache's copy None.
    duplicate = copy.deepcopy(module, dict.fromkeys(map(id, caches)))
    for part in duplicate.modules():
        if getattr(part, "cached", None) is True:
            vars(part)["cached"] = False
    return duplicate


def _graph_arguments(
    module: nn.Module, graph: Graph
) -> tuple[tuple[object, ...], dict[str, object]]:
    """Return the arguments and keywords that follow x in a call, by the signature of `forward`."""
    if isinstance(module, Layer):
        return (graph,), {}
    parameters = inspect.signature(module.forward).parameters
    if len(parameters) == 1 and not any(p.kind is p.VAR_POSITIONAL for p in parameters.values()):
        return (), {}
    if "graph" in parameters:
        return (), {"graph": graph}
    if "edge_weight" in parameters:
        return (graph.edge_index,), {"edge_weight": graph.weight}
    return (graph.edge_index,), {}
