"""Finding whether one linear layer's operators lie among another's, and weights that prove it."""

from __future__ import annotations

import copy
import math
from dataclasses import dataclass, field
from typing import Literal

import torch
from torch import Tensor, nn

from unified.analysis.probe import Probe
from unified.analysis.recovery import BUDGET, recover
from unified.graph import Graph

Kind = Literal["equal", "within", "contains", "neither"]

# This is in radians. The weakest direction that `recover` gives is known to about a tenth of it.
SAME_ANGLE = 1e-6


@dataclass(frozen=True, eq=False)
class Relation:
    """The relation between the span of a's slices and the span of b's.

    `dimensions` are the two spans', and `angles` their principal angles in radians, rising.
    `weights` is a state dict that makes b compute a, or None; then `note` says why.

    There are weights if a lies within b, b is one of our layers with a free Θ, their channels
    match, and b's bias can hold a's. An angle of up to 1e-6 counts as 0.
    """

    kind: Kind
    dimensions: tuple[int, int]
    angles: Tensor
    weights: dict[str, Tensor] | None = field(repr=False)
    note: str

    @property
    def shared(self) -> int:
        """The dimension of the operators that both span."""
        return int((self.angles <= SAME_ANGLE).sum())

    def __str__(self) -> str:
        widest = math.degrees(max(self.angles.tolist(), default=0.0))
        return (
            f"{self.kind}: dimensions {self.dimensions[0]} and {self.dimensions[1]}, "
            f"{self.shared} shared; largest principal angle {widest:.1f}°"
        )


class _NoWeights(Exception):
    """b spans a's operators, but no setting of b's parameters is known to give a."""


def relate(a: nn.Module, b: nn.Module, graph: Graph, *, in_channels: int | None = None) -> Relation:
    """Compare the operators that two linear layers, ours or PyG's, span on this graph.

    The kind is "equal", "within" (a's are among b's), "contains" or "neither". `in_channels` is
    read from each module unless it is given. The limits are `recover`'s.

    >>> from unified import layers
    >>> print(relate(layers.ChebNet(4, 8, terms=3), layers.TAGCN(4, 8, hops=2), Graph.grid(3, 3)))
    equal: dimensions 3 and 3, 3 shared; largest principal angle 0.0°
    """
    if in_channels is None:
        a_channels, b_channels = _in_channels(a), _in_channels(b)
    else:
        a_channels = b_channels = in_channels
    first, second = recover(a, graph, a_channels), recover(b, graph, b_channels)
    if first.shape[1:] != second.shape[1:]:
        raise ValueError(
            f"{type(a).__name__} has {first.shape[1]} output vertices and {type(b).__name__} has "
            f"{second.shape[1]}: their operators can't be compared"
        )
    kind, angles = between(first, second)
    dimensions = len(first), len(second)
    try:
        if kind not in ("equal", "within"):
            raise _NoWeights("a does not lie within b")
        if any(map(nn.parameter.is_lazy, a.parameters())):
            raise _NoWeights("a is lazy, and has no weights yet")
        with torch.random.fork_rng([]), torch.inference_mode(False), torch.no_grad():
            torch.default_generator.manual_seed(0)
            solved = _solve(Probe(a, graph, a_channels), Probe(b, graph, b_channels))
    except _NoWeights as reason:
        return Relation(kind, dimensions, angles, None, str(reason))
    return Relation(kind, dimensions, angles, copy.deepcopy(b.state_dict()) | solved, "")


def between(first: Tensor, second: Tensor) -> tuple[Kind, Tensor]:
    """Return the kind of relation and the principal angles, for two results of `recover`."""
    angles = _principal_angles(first.flatten(1), second.flatten(1))
    if not (angles <= SAME_ANGLE).all():
        return "neither", angles
    if len(first) == len(second):
        return "equal", angles
    return "within" if len(first) < len(second) else "contains", angles


def _in_channels(module: nn.Module) -> int:
    """Return the first input width that the module states. One that states none takes any."""
    if not isinstance(module, nn.Module):
        return 1  # `recover` refuses it
    for part in module.modules():
        for name in ("in_channels", "in_features", "channels"):
            width = getattr(part, name, None)
            if isinstance(width, int) and width > 0:
                return width
    return 1


def _principal_angles(first: Tensor, second: Tensor) -> Tensor:
    """Return the principal angles between two sets of orthonormal rows.

    It uses their sines too, because a cosine alone can't tell an angle of 1e-8 from 0.
    """
    fewer, more = sorted((first, second), key=len)
    overlap = fewer @ more.T
    sines = torch.linalg.svdvals(fewer - overlap @ more).flip(0)
    return torch.atan2(sines, torch.linalg.svdvals(overlap))


def _solve(a: Probe, b: Probe) -> dict[str, Tensor]:
    """Fit b's Θ and bias to a's responses, and return them if b then computes a."""
    s = b.free_slices(BUDGET)
    if s is None:
        raise _NoWeights(f"{b.name} is not one of our layers with a free Θ")
    offset = a.offset()
    sources, inputs = a.shape
    outputs, b_inputs, b_outputs = offset.shape[1], b.shape[1], b.offset().shape[1]
    if (inputs, outputs) != (b_inputs, b_outputs):
        raise _NoWeights(f"a maps {inputs} channels to {outputs}, and b {b_inputs} to {b_outputs}")

    # Each random signal tells at least one more slice from the rest, and I signals tell all.
    signals = torch.linalg.qr(torch.randn(sources, min(sources, len(s)), dtype=s.dtype)).Q.T
    design = torch.einsum("kji,bi->bjk", s, signals).flatten(0, 1)
    channels = torch.eye(inputs, dtype=s.dtype)
    y = torch.stack([a.responses(signals, channel) for channel in channels], -1)
    lengths = design.norm(dim=0).clamp(min=1e-13 * float(design.norm()) or 1.0)
    fit = torch.linalg.lstsq(design / lengths, y.flatten(0, 1).flatten(1), driver="gelsd")
    solved = {"weight": (fit.solution.T / lengths).reshape(-1, inputs, len(s))}
    bias = b.module.bias
    if bias is not None:
        assert isinstance(bias, Tensor)
        solved["bias"] = offset.sum_to_size(bias.shape) * (bias.numel() / offset.numel())

    b.module.load_state_dict(solved, strict=False)
    x = torch.randn(a.shape, dtype=s.dtype)
    tolerance = SAME_ANGLE * float(a(x).abs().max())
    if (b.offset() - offset).abs().max() > tolerance:
        cause = "b has no bias" if bias is None else "that differs from vertex to vertex"
        raise _NoWeights(f"b's bias can't give a's output at x = 0: {cause}")
    if not (b(x) - a(x)).abs().max() <= tolerance:
        raise _NoWeights(f"no Θ of {b.name} gives {a.name} under its present parameters")
    return solved
