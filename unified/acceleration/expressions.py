"""What a promise stands for: a tensor [arcs, *row] that can be built, and often summed unbuilt.

Expressions never change. They are named tuples, so that torch's pytrees can find their tensors.
Each tensor in one has as many axes as the whole, and broadcasts against it.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from unified.acceleration.sparse_features import SparseFeatures
from unified.acceleration.wiring import ARC, CONSTANT, ENDS, SOURCE, TARGET, Wiring, as_column
from unified.kernels import featured, modes

Shape = tuple[int, ...]
# One number for all arcs. A learned one is a tensor without axes.
Scale = float | Tensor
# Tensors with their images under one map, by id, so that x_i and x_j of one x are mapped once.
Images = dict[int, tuple[Tensor, Tensor]]


class Aggregation(NamedTuple):
    """A sum, or a mean, over the arcs that end at each of so many targets."""

    wiring: Wiring
    targets: int
    mean: bool

    def divided(self, sums: Tensor) -> Tensor:
        """Turn a sum for each target into a mean, if this is one."""
        if not self.mean:
            return sums
        return sums / as_column(self.wiring.degrees(TARGET, self.targets).clamp(min=1), sums)


class Share(NamedTuple):
    """A part of a message: `coefficients` [arcs or 1, K] times the row of `signal` at one end.

    Two shares have the same `theta` if all else that is done to their signals is the same.
    """

    end: str
    signal: Tensor
    coefficients: Tensor
    theta: tuple[int, ...] = ()


class LinearMap(NamedTuple):
    """A linear function of each row, which therefore commutes with a sum over arcs."""

    function: Callable[..., Tensor]
    operands: tuple[Tensor, ...] = ()

    def __call__(self, rows: Tensor) -> Tensor:
        return self.function(rows, *self.operands)


def product_of(tensors: Iterable[Tensor], scale: Scale = 1.0) -> Tensor:
    product = functools.reduce(operator.mul, tensors)
    return product * scale if isinstance(scale, Tensor) or scale != 1 else product


def broadcast(*shapes: Shape) -> Shape:
    """Return the shape to which these broadcast. They have one length, and are known to fit."""
    return tuple(map(max, zip(*shapes, strict=True)))


def in_heads(x: Tensor, row: Shape) -> Tensor:
    """Return x as [rows, H, C] for the kernels, where C is the last axis of `row`."""
    return x.expand(len(x), *row).reshape(len(x), -1, row[-1])


class Term(NamedTuple):
    """The product of `scale` and at most one factor of each role, followed by linear `maps`."""

    factors: dict[str, Tensor]
    scale: Scale = 1.0
    maps: tuple[LinearMap, ...] = ()

    @property
    def inner_row(self) -> Shape:
        """The shape of a row of the product, before the maps."""
        return broadcast(*(factor.shape[1:] for factor in self.factors.values()))

    @property
    def roles(self) -> set[str]:
        return self.factors.keys() - {CONSTANT}

    @property
    def is_map_of_arcs(self) -> bool:
        """Whether it is a linear map of a few numbers on each arc."""
        return bool(self.maps) and self.factors.keys() == {ARC}

    @property
    def has_constants(self) -> bool:
        """Whether a tensor that is the same for all arcs multiplies it."""
        return CONSTANT in self.factors or isinstance(self.scale, Tensor)

    @property
    def is_one_product(self) -> bool:
        """Whether its sum over arcs is one sparse product, and nothing else."""
        return self.roles - {ARC} == {SOURCE} and not (self.maps or self.has_constants)

    def through_maps(self, rows: Tensor) -> Tensor:
        for linear_map in self.maps:
            rows = linear_map(rows)
        return rows

    def as_matrix(self) -> tuple[Tensor, Tensor]:
        """Return a map of arcs as its numbers [arcs, K], and the image [K, *row] of each."""
        numbers = self.factors[ARC].flatten(1)
        units = torch.eye(numbers.shape[1], dtype=numbers.dtype, device=numbers.device)
        return numbers, self.through_maps(units.view(-1, *self.inner_row) * self.scale)

    def built(self, wiring: Wiring) -> Tensor:
        if self.is_map_of_arcs:
            return torch.tensordot(*self.as_matrix(), dims=1)
        gathered = (wiring.at_arcs(role, factor) for role, factor in self.factors.items())
        return self.through_maps(product_of(gathered, self.scale))

    def times(self, other: Term, wiring: Wiring) -> Term | None:
        """Return the product with a term that has no maps, or None if that is no term."""
        factors = other.factors
        if self.maps and math.prod(other.inner_row) > 1:
            if other.roles:
                return None
            scaling = LinearMap(torch.mul, (factors[CONSTANT],))
            return self._replace(scale=self.scale * other.scale, maps=(*self.maps, scaling))
        if self.maps:
            like = next(iter(self.factors.values()))
            factors = {role: as_column(factor, like) for role, factor in factors.items()}
        product = self.factors | factors
        for role in self.factors.keys() & factors.keys():
            both = self.factors[role], factors[role]
            product[role] = product_of(wiring.made_safe(role, factor) for factor in both)
        return Term(product, self.scale * other.scale, self.maps)

    def mapped(self, linear_map: LinearMap, wiring: Wiring, images: Images) -> Term:
        """Apply the map to the vertices' rows if they can take it, and else after the sum."""
        factors = dict(self.factors)
        weight = factors.pop(ARC, None)
        has_heads = weight is not None and weight.shape[1:].numel() > 1
        ends = factors.keys() & ENDS
        if self.maps or has_heads or len(ends) > 1 or not factors:
            return self._replace(maps=(*self.maps, linear_map))
        role = ends.pop() if ends else CONSTANT
        if linear_map.operands or self.has_constants:
            factors[role] = wiring.made_safe(role, factors[role])
        x = product_of(factors.values())
        if id(x) not in images:
            images[id(x)] = x, linear_map(x)
        rows = images[id(x)][1]
        weights = {} if weight is None else {ARC: as_column(weight, rows)}
        return Term({role: rows, **weights}, self.scale)

    def summed(self, aggregation: Aggregation) -> Tensor:
        wiring, factors = aggregation.wiring, dict(self.factors)
        weight, x = factors.pop(ARC, None), factors.pop(SOURCE, None)
        if x is not None:
            sums = _sparse_product(aggregation, weight, x, self.scale)
        else:
            like = next(iter(self.factors.values()))
            sums = product_of([_total_weight(aggregation, weight, like)], self.scale)
        others = (wiring.made_safe(role, factor) for role, factor in factors.items())
        return self.through_maps(product_of([sums, *others]))

    def shares(self, wiring: Wiring) -> Iterator[Share]:
        """Yield its part of S. A constant for each channel, like the maps, belongs to Θ."""
        factors = dict(self.factors)
        end = SOURCE if SOURCE in factors else TARGET
        if end not in factors:
            return
        signal = factors.pop(end)
        theta = id(factors.pop(CONSTANT, None)), *(id(step.function) for step in self.maps)
        theta += tuple(id(operand) for step in self.maps for operand in step.operands)
        gathered = [wiring.at_arcs(role, factor) for role, factor in factors.items()]
        coefficients = product_of(gathered or [signal.new_ones(1)], self.scale)
        yield Share(end, signal, coefficients.reshape(len(coefficients), -1), theta)


def _sparse_product(
    aggregation: Aggregation, weight: Tensor | None, x: Tensor, scale: Scale
) -> Tensor:
    """Aggregate weight · x[source]. The axes up to the last on which weights differ are heads."""
    if weight is not None:
        row = broadcast(weight.shape[1:], x.shape[1:])
        head_axes = max((axis for axis, size in enumerate(weight.shape) if size > 1), default=0)
        heads = (*row[:head_axes], *weight.shape[head_axes + 1 :])
        if x.shape[1:] != row:
            x = x.expand(len(x), *row)
        if weight.shape[1:] != heads:
            weight = weight.expand(len(weight), *heads)
        weight = weight.reshape(len(weight), -1)
    pattern = aggregation.wiring.pattern(aggregation.targets, len(x))
    matrix = pattern.matrix(weight, aggregation.mean, x.dtype)
    if isinstance(x, SparseFeatures):
        is_constant = matrix.values.shape[1] == 1 and not modes.wants_gradient(matrix.values)
        if is_constant and not x.is_built:
            return product_of([x.followed_by(matrix)], scale)
        x = x.built()
    if isinstance(scale, Tensor):
        return matrix.spread(x, "auto", 1.0, None) * scale
    return matrix.spread(x, "auto", scale, None)


def _total_weight(aggregation: Aggregation, weight: Tensor | None, like: Tensor) -> Tensor:
    """Aggregate the weights themselves, or a 1 for each arc."""
    wiring, targets, _ = aggregation
    if weight is None:
        return aggregation.divided(as_column(wiring.degrees(TARGET, targets).to(like), like))
    index = as_column(wiring.index[TARGET], weight).expand_as(weight)
    zeros = weight.new_zeros(targets, *weight.shape[1:])
    return aggregation.divided(zeros.scatter_add(0, index, weight))


class Sum(NamedTuple):
    """A sum of terms, each of whose rows has the shape `row`."""

    terms: tuple[Term, ...]
    row: Shape

    @classmethod
    def of(cls, role: str, x: Tensor) -> Sum:
        return cls((Term({role: x}),), tuple(x.shape[1:]))

    @property
    def width(self) -> int:
        """How many numbers building it takes for each arc."""
        inner = (term.inner_row for term in self.terms if not term.is_map_of_arcs)
        return max(map(math.prod, [self.row, *inner]))

    @property
    def ends(self) -> set[str] | None:
        """The ends that it reads, if it is a sum of rows at the ends and of constants alone."""
        if any(term.maps or ARC in term.roles or len(term.roles) > 1 for term in self.terms):
            return None
        return {role for term in self.terms for role in term.roles}

    @property
    def saves_no_rows(self) -> bool:
        """Whether the gradient of its sum over arcs needs none of the vertices' rows."""
        weights = (term.factors[ARC] for term in self.terms if ARC in term.factors)
        return all(t.is_one_product for t in self.terms) and not any(
            map(modes.wants_gradient, weights)
        )

    def rows(self, wiring: Wiring) -> dict[str, Tensor]:
        """Return a tensor for each of its `ends`, such that their rows add up to it."""
        parts: dict[str, list[Tensor]] = {end: [] for end in ENDS if end in (self.ends or ())}
        for term in self.terms:
            (end,) = term.roles or list(parts)[:1]
            factors = list(term.factors.items())
            if term.has_constants:
                factors = [(role, wiring.made_safe(role, factor)) for role, factor in factors]
            parts[end].append(product_of((factor for _, factor in factors), term.scale))
        return {end: functools.reduce(operator.add, tensors) for end, tensors in parts.items()}

    def built(self, wiring: Wiring) -> Tensor:
        return functools.reduce(operator.add, (term.built(wiring) for term in self.terms))

    def scaled(self, scale: Scale) -> Sum:
        terms = (term._replace(scale=term.scale * scale) for term in self.terms)
        return Sum(tuple(terms), self.row)

    def times(self, other: Sum, wiring: Wiring) -> Sum | None:
        """Multiply by a single term. A product of two sums could cancel to noise."""
        if len(other.terms) > 1 or other.terms[0].maps:
            return None
        products = [term.times(other.terms[0], wiring) for term in self.terms]
        terms = tuple(term for term in products if term)
        return Sum(terms, broadcast(self.row, other.row)) if len(terms) == len(products) else None

    def mapped(self, linear_map: LinearMap, row: Shape, wiring: Wiring) -> Sum:
        images: Images = {}
        return Sum(tuple(term.mapped(linear_map, wiring, images) for term in self.terms), row)

    def plus(self, other: Sum, wiring: Wiring) -> Sum:
        row = broadcast(self.row, other.row)
        widen = LinearMap(lambda rows: rows.expand(len(rows), *row))
        first, second = (
            part if part.row == row else part.mapped(widen, row, wiring) for part in (self, other)
        )
        return Sum(first.terms + second.terms, row)

    def summed(self, aggregation: Aggregation) -> Tensor:
        wiring, targets, _ = aggregation
        sums = functools.reduce(operator.add, (term.summed(aggregation) for term in self.terms))
        if all(term.is_one_product for term in self.terms):
            return sums
        # In PyG, the gradient at a target without arcs reaches nothing, even if it is NaN.
        unused = wiring.unused(TARGET, targets)
        if len(unused) and len(self.terms) > 1:  # the sum is a new tensor, and needs no copy
            return sums.index_fill_(0, unused, 0)
        return sums.index_fill(0, unused, 0) if len(unused) else sums

    def shares(self, wiring: Wiring) -> Iterator[Share]:
        for term in self.terms:
            yield from term.shares(wiring)


class Joined(NamedTuple):
    """Sums side by side on the last axis, as `torch.cat([x_i, x_j], -1)` puts them."""

    parts: tuple[Sum, ...]

    @property
    def sizes(self) -> list[int]:
        return [part.row[-1] for part in self.parts]

    @property
    def row(self) -> Shape:
        return (*self.parts[0].row[:-1], sum(self.sizes))

    @property
    def width(self) -> int:
        return sum(part.width for part in self.parts)

    def built(self, wiring: Wiring) -> Tensor:
        return torch.cat([part.built(wiring) for part in self.parts], -1)

    def summed(self, aggregation: Aggregation) -> Tensor:
        return torch.cat([part.summed(aggregation) for part in self.parts], -1)

    def shares(self, wiring: Wiring) -> Iterator[Share]:
        for position, part in enumerate(self.parts):
            for share in part.shares(wiring):
                yield share._replace(theta=(position, *share.theta))


class Rectified(NamedTuple):
    """probe · LeakyReLU(target[j] + source[i] + on_arcs[e]), the scores of GAT and GATv2.

    Any `probe` is one row, and any `on_arcs` is a map of arcs.
    """

    target: Tensor
    source: Tensor
    slope: float
    probe: Tensor | None = None
    on_arcs: Term | None = None

    @property
    def row(self) -> Shape:
        return tuple(self.source.shape[1:])

    @property
    def width(self) -> int:
        return math.prod(self.row)

    def built(self, wiring: Wiring) -> Tensor:
        sums = wiring.at_arcs(TARGET, self.target) + wiring.at_arcs(SOURCE, self.source)
        if self.on_arcs:
            sums = sums + self.on_arcs.built(wiring)
        scores = torch.nn.functional.leaky_relu(sums, self.slope)
        return scores if self.probe is None else scores * self.probe

    def scores(self, wiring: Wiring) -> Tensor:
        """Return its sum over the last axis."""
        row = self.row
        probe = self.source.new_ones(1, *row) if self.probe is None else self.probe
        target = in_heads(wiring.made_safe(TARGET, self.target), row)
        source = in_heads(wiring.made_safe(SOURCE, self.source), row)
        if self.on_arcs:
            features, projection = self.on_arcs.as_matrix()
            ends = wiring.index[TARGET], wiring.index[SOURCE]
            terms = target.flatten(1), source.flatten(1), features, projection.flatten(1)
            scores = featured.rectified(*ends, self.slope, *terms, in_heads(probe, row)[0])
        else:
            pattern = wiring.pattern(len(target), len(source))
            scores = pattern.ones.rectified(target, source, in_heads(probe, row)[0], self.slope)
            scores = pattern.to_arcs(scores)
        return scores.view(-1, *row[:-1])


class Gated(NamedTuple):
    """σ(target[j] + source[i]) ⊙ x[i], the messages of gated convolutions, or just their gates."""

    target: Tensor
    source: Tensor
    x: Tensor | None = None

    @property
    def row(self) -> Shape:
        return tuple(self.source.shape[1:])

    @property
    def width(self) -> int:
        return math.prod(self.row)

    def _gates(self, wiring: Wiring) -> Tensor:
        return (wiring.at_arcs(TARGET, self.target) + wiring.at_arcs(SOURCE, self.source)).sigmoid()

    def built(self, wiring: Wiring) -> Tensor:
        gates = self._gates(wiring)
        return gates if self.x is None else gates * wiring.at_arcs(SOURCE, self.x)

    def summed(self, aggregation: Aggregation) -> Tensor:
        x = torch.ones_like(self.source) if self.x is None else self.x
        pattern = aggregation.wiring.pattern(aggregation.targets, len(x))
        target, source, x = (
            in_heads(aggregation.wiring.made_safe(end, rows), self.row)
            for end, rows in ((TARGET, self.target), (SOURCE, self.source), (SOURCE, x))
        )
        sums = pattern.ones.gated(target, source, x)
        return aggregation.divided(sums.reshape(-1, *self.row))

    def shares(self, wiring: Wiring) -> Iterator[Share]:
        if self.x is not None:
            yield Share(SOURCE, self.x, self._gates(wiring).flatten(1))


Expression = Sum | Joined | Rectified | Gated
# The expressions whose sum over arcs needs no tensor of arcs × channels.
Summable: Any = Sum | Joined | Gated
