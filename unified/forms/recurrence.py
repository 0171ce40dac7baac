"""S is a polynomial basis of one sparse operator."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar

import scipy.sparse as sp
import torch
from torch import Tensor

from unified.forms.base import (
    Form,
    Signal,
    VertexMajor,
    as_operator,
    densify,
    mix,
    project,
    sparse_tensor,
    unflattened,
)
from unified.forms.spectral import Spectral, weights_first_work
from unified.graph.sparse import Sparse
from unified.kernels import modes
from unified.kernels.dense import affine
from unified.planner import MIX_FIRST, PROPAGATE_FIRST, WEIGHTS_FIRST, Shapes, Work

T = TypeVar("T")
Rule = tuple[float, float, float]

# The eigenbasis costs N³ once and N² per signal.
MAX_EIGENBASIS = 1024
# It also leaves rounding error where a filter is exactly 0, so small jobs stay clear of it.
EIGENBASIS_FROM = 1 << 16
# Below this many channels, K thin products are slower than stacking for one.
NARROW = 16


def _weighed(term: Tensor, weight: Any) -> Tensor:
    return term if isinstance(weight, float) and weight == 1 else term * weight


class Recurrence(VertexMajor):
    """S_k = P_k(M) for k < terms: the powers of M, or its Chebyshev polynomials. Any other `basis`
    is a row (a, b, c) for each P_{k+1} = (a · M + b) · P_k + c · P_{k−1}.

    With `coefficients` (numbers, or a tensor that may be learned) there is a single slice,
    S = Σ coefficients[k] · P_k(M). They may be [terms, Q], a column for each output channel, with
    `shared` [Q, P, 1] in place of Θ. The slices are then the P_k, and Θ_k is their product.
    """

    sparse = False

    def __init__(
        self,
        operator: Sparse | Tensor,
        terms: int,
        *,
        basis: Literal["powers", "chebyshev"] | Sequence[Rule] = "powers",
        coefficients: Sequence[float] | Tensor | None = None,
        shared: Tensor | None = None,
    ) -> None:
        if (
            basis not in ("powers", "chebyshev")
            if isinstance(basis, str)
            else len(basis) < terms - 1
        ):
            raise ValueError(
                f"basis must be 'powers' or 'chebyshev', or {terms - 1} rules, got {basis!r}"
            )
        if coefficients is not None and len(coefficients) != terms:
            raise ValueError(f"{terms} terms need {terms} coefficients, got {len(coefficients)}")
        self.operator, self.terms, self.coefficients = as_operator(operator), terms, coefficients
        self.basis, self.chebyshev, self.theta = basis, basis == "chebyshev", shared
        self.slices = terms if coefficients is None or shared is not None else 1

    def untied(self) -> Form:
        if self.theta is None:
            return self
        return Recurrence(self.operator, self.terms, basis=self.basis)

    def _rule(self, k: int) -> Rule:
        if not isinstance(self.basis, str):
            return self.basis[k] if k < self.terms - 1 else (0.0, 0.0, 0.0)
        return (2.0, 0.0, -1.0) if self.chebyshev and k else (1.0, 0.0, 0.0)

    def _unroll(self, start: Any, step: Callable[..., T], most: int = 0) -> list[T]:
        """[P_k(M) · start], where step(a, now, c, before) is a · M · now + c · before."""
        terms = [start]
        for k in range((most or self.terms) - 1):
            a, b, c = self._rule(k)
            c, before = (1.0, b * terms[k] + c * terms[k - 1]) if b else (c, terms[k - 1])
            terms.append(step(a, terms[k], c, before))
        return terms

    def _absent(self, k: int) -> bool:
        """Whether term k has a coefficient of 0, and a later term is yet to come."""
        weights: Any = self.coefficients
        fixed = isinstance(weights, Sequence) and isinstance(weights[k], float)
        return fixed and k < self.terms - 1 and not weights[k]

    def _combined(self, terms: list[Tensor]) -> list[Tensor]:
        if (weights := self.coefficients) is None:
            return terms
        used = (_weighed(terms[k], weights[k]) for k in range(self.terms) if not self._absent(k))
        return [functools.reduce(torch.add, used)]

    def work(self, shapes: Shapes) -> dict[str, Work]:
        s, rows, hops = shapes, shapes.batch * shapes.sources, self.terms - 1
        mixing = rows * self.slices * s.p * s.q * s.passes
        entries = s.batch * self.operator.values.shape[0]

        def through(width: int, passes: int, other: int) -> Work:
            moved = rows * (2 * self.terms * width * passes + other)
            return Work(mixing, hops * entries * width * passes, moved, hops * passes)

        options = {
            MIX_FIRST: through(s.q, s.after, (s.q >= NARROW) * self.slices * s.p * s.x_gradient),
            PROPAGATE_FIRST: through(s.p, s.before, (s.p >= NARROW) * self.slices * s.q),
        }
        if self.theta is not None:
            return {MIX_FIRST: options[MIX_FIRST]}
        if self.operator.symmetric and s.sources <= MAX_EIGENBASIS:
            small = rows * max(s.p, s.q) < EIGENBASIS_FROM
            work = weights_first_work(s, self.slices)
            options[WEIGHTS_FIRST] = Work(*work[:3], work.calls + 1000 * self.terms * small)
        return options

    def _needs_no_batch(self, order: str) -> bool:
        return order != WEIGHTS_FIRST

    def contract(
        self, theta: Tensor, x: Signal, bias: Tensor | None, order: str, backend: str
    ) -> Tensor:
        if order == WEIGHTS_FIRST:
            eigenvalues, basis = self.operator.eigenpairs()
            ones = torch.ones_like(eigenvalues)
            terms = self._unroll(ones, lambda a, now, c, old: a * eigenvalues * now + c * old)
            response = torch.stack(self._combined(terms)).to(basis.dtype)
            return Spectral(basis, response).contract(theta, x, bias, order, backend)
        if order == PROPAGATE_FIRST:
            return self._propagate_first(theta, densify(x), bias, backend)
        return self._mix_first(theta, x, bias, backend)

    def _hop(self, a: float, x: Tensor, c: float, add: Tensor | None, backend: str) -> Tensor:
        """a · M · x + c · add, for [N, B, C] or [N, C]."""
        return self.operator.spread(x, backend, a, add if c else None, c)

    def _propagate_first(
        self, theta: Tensor, x: Tensor, bias: Tensor | None, backend: str
    ) -> Tensor:
        hops = self._unroll(x, lambda a, now, c, old: self._hop(a, now, c, old, backend))
        terms = [term.flatten(0, -2) for term in self._combined(hops)]
        matrices = theta.permute(2, 1, 0).contiguous()
        if x.shape[-1] < NARROW:
            stacked = torch.cat([term.T for term in terms]).T
            return unflattened(affine(stacked, matrices.flatten(0, 1), bias), x)
        first, *later = matrices.unbind()
        y = affine(terms[0], first, bias)
        accumulate = Tensor.addmm if modes.transformed() else Tensor.addmm_
        for term, matrix in zip(terms[1:], later, strict=True):
            y = accumulate(y, term, matrix)
        return unflattened(y, x)

    def _mix_first(self, theta: Tensor, x: Signal, bias: Tensor | None, backend: str) -> Tensor:
        """Clenshaw's rule, which for powers is Horner's: b_k = z_k + a·M·b_{k+1} + c·b_{k+2}."""
        term = self._terms(theta, x, backend)
        now, later = term(self.terms - 1, bias if self.terms == 1 else None, 1.0), None
        for k in range(self.terms - 2, -1, -1):
            (a, b, _), c = self._rule(k), self._rule(k + 1)[2]
            extra = later if c else None
            if b:
                extra, c = (now, b) if extra is None else (torch.add(b * now, extra, alpha=c), 1.0)
            if k == 0 and bias is not None:
                extra, c = (bias, 1.0) if extra is None else (torch.add(bias, extra, alpha=c), 1.0)
            now, later = self._hop(a, now, 1.0, term(k, extra, c), backend), now
        return now

    def _terms(
        self, theta: Tensor, x: Signal, backend: str
    ) -> Callable[[int, Tensor | None, float], Any]:
        """A function that gives z_k + c · extra, where z_k is what P_k(M) multiplies."""
        q, coefficients = theta.shape[0], self.coefficients
        if isinstance(x, Tensor) and q >= NARROW and coefficients is None:
            # One slice at a time: K wide results are never alive together.
            rows, matrices = x.flatten(0, -2), theta.permute(2, 1, 0).contiguous().unbind()

            def wide(k: int, extra: Tensor | None, c: float) -> Tensor:
                add = extra.flatten(0, -2) if extra is not None and extra.dim() > 1 else extra
                return unflattened(affine(rows, matrices[k], add, c), x)

            return wide
        if coefficients is None:
            parts = mix(x, theta, backend).unbind(-2)
        else:
            parts = (project(x, theta[:, :, 0].T, backend),)

        def narrow(k: int, extra: Tensor | None, c: float) -> Tensor | None:
            if extra is None and self._absent(k):
                return None
            z = parts[k] if coefficients is None else _weighed(parts[0], coefficients[k])
            return z if extra is None else torch.add(z, extra, alpha=c)

        return narrow

    def select(self, slices: Tensor) -> Tensor:
        if self.theta is not None:
            return self.untied().select(slices)
        m, like = self.operator.to_scipy(), self.operator.values.detach()
        identity = sp.eye_array(m.shape[0], format="csr")
        # Powers fill in quickly, so none is built past the last one asked for.
        terms, most = [], int(slices.max()) + 1 if self.coefficients is None else self.terms
        for term in self._unroll(identity, lambda a, now, c, old: a * (m @ now) + c * old, most):
            entries = term.tocoo()
            where = torch.stack([torch.tensor(axis) for axis in entries.coords]).long()
            terms.append(sparse_tensor(where, torch.tensor(entries.data), m.shape).to(like))
        terms = self._combined(terms)
        return torch.stack([terms[k] for k in slices.tolist()]).coalesce()
