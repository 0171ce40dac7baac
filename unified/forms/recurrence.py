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
# The (a, b, c) of P_{k+1} = (a · M + b) · P_k + c · P_{k−1}.
Rule = tuple[float, float, float]

# The eigenbasis costs N³ once and N² per signal.
MAX_EIGENBASIS = 1024
# It also leaves rounding error where a filter is exactly 0, so small jobs stay clear of it.
EIGENBASIS_FROM = 1 << 16
# Below this many channels, K thin products are slower than stacking for one.
NARROW = 16


def _scaled(term: Tensor, weight: Any) -> Tensor:
    """Return term · weight, with no product where the weight is the constant 1."""
    return term if isinstance(weight, float) and weight == 1 else term * weight


class Recurrence(VertexMajor):
    """S_k = P_k(M) for k < terms: the powers of M, or its Chebyshev polynomials.

    Any other `basis` is a row (a, b, c) for each P_{k+1} = (a · M + b) · P_k + c · P_{k−1}.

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
        if isinstance(basis, str):
            is_valid = basis in ("powers", "chebyshev")
        else:
            is_valid = len(basis) >= terms - 1
        if not is_valid:
            raise ValueError(
                f"basis must be 'powers' or 'chebyshev', or {terms - 1} rules, got {basis!r}"
            )
        if coefficients is not None and len(coefficients) != terms:
            raise ValueError(f"{terms} terms need {terms} coefficients, got {len(coefficients)}")
        self.operator = as_operator(operator)
        self.terms, self.basis, self.coefficients = terms, basis, coefficients
        self.theta = shared
        self.slices = terms if coefficients is None or shared is not None else 1

    def untied(self) -> Form:
        if self.theta is None:
            return self
        return Recurrence(self.operator, self.terms, basis=self.basis)

    def _rule(self, k: int) -> Rule:
        """Return the rule that leads from P_k to P_{k+1}."""
        if not isinstance(self.basis, str):
            return self.basis[k] if k < self.terms - 1 else (0.0, 0.0, 0.0)
        return (2.0, 0.0, -1.0) if self.basis == "chebyshev" and k > 0 else (1.0, 0.0, 0.0)

    def _unroll(self, start: Any, step: Callable[..., T], count: int = 0) -> list[T]:
        """Return P_k(M) · start for the first `count` terms, or else for all.

        `step(a, current, c, previous)` must give a · M · current + c · previous.
        """
        terms = [start]
        for k in range((count or self.terms) - 1):
            a, b, c = self._rule(k)
            previous = terms[k - 1]
            if b:
                c, previous = 1.0, b * terms[k] + c * previous
            terms.append(step(a, terms[k], c, previous))
        return terms

    def _absent(self, k: int) -> bool:
        """Say whether term k has a constant coefficient of 0, and is not the last."""
        weights: Any = self.coefficients
        is_constant = isinstance(weights, Sequence) and isinstance(weights[k], float)
        return is_constant and k < self.terms - 1 and not weights[k]

    def _combined(self, terms: list[Tensor]) -> list[Tensor]:
        """Return the slices: the terms themselves, or their one sum under the coefficients."""
        weights = self.coefficients
        if weights is None:
            return terms
        summands = (_scaled(terms[k], weights[k]) for k in range(self.terms) if not self._absent(k))
        return [functools.reduce(torch.add, summands)]

    def work(self, shapes: Shapes) -> dict[str, Work]:
        p, q = shapes.p, shapes.q
        rows, hops = shapes.batch * shapes.sources, self.terms - 1
        mixing = rows * self.slices * p * q * shapes.passes
        entries = shapes.batch * self.operator.values.shape[0]

        def propagating(width: int, passes: int, extra_width: int) -> Work:
            moved = rows * (2 * self.terms * width * passes + extra_width)
            return Work(mixing, hops * entries * width * passes, moved, hops * passes)

        # A wide signal is mixed one slice at a time, which writes a partial result for each.
        x_gradients = self.slices * p if q >= NARROW and shapes.x_gradient else 0
        partial_sums = self.slices * q if p >= NARROW else 0
        options = {MIX_FIRST: propagating(q, shapes.after, x_gradients)}
        if self.theta is not None:
            return options
        options[PROPAGATE_FIRST] = propagating(p, shapes.before, partial_sums)
        if self.operator.symmetric and shapes.sources <= MAX_EIGENBASIS:
            work = weights_first_work(shapes, self.slices)
            if rows * max(p, q) < EIGENBASIS_FROM:
                work = Work(work.dense, work.sparse, work.moved, work.calls + 1000 * self.terms)
            options[WEIGHTS_FIRST] = work
        return options

    def _needs_no_batch(self, order: str) -> bool:
        return order != WEIGHTS_FIRST

    def contract(
        self, theta: Tensor, x: Signal, bias: Tensor | None, order: str, backend: str
    ) -> Tensor:
        if order == WEIGHTS_FIRST:
            eigenvalues, basis = self.operator.eigenpairs()
            ones = torch.ones_like(eigenvalues)
            terms = self._unroll(
                ones, lambda a, current, c, previous: a * eigenvalues * current + c * previous
            )
            response = torch.stack(self._combined(terms)).to(basis.dtype)
            return Spectral(basis, response).contract(theta, x, bias, order, backend)
        if order == PROPAGATE_FIRST:
            return self._propagate_first(theta, densify(x), bias, backend)
        return self._mix_first(theta, x, bias, backend)

    def _hop(self, a: float, x: Tensor, c: float, add: Tensor | None, backend: str) -> Tensor:
        """Return a · M · x + c · add, for x [N, B, C] or [N, C]."""
        return self.operator.spread(x, backend, a, add if c else None, c)

    def _propagate_first(
        self, theta: Tensor, x: Tensor, bias: Tensor | None, backend: str
    ) -> Tensor:
        hops = self._unroll(x, functools.partial(self._hop, backend=backend))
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
        """Apply Clenshaw's rule, which for powers is Horner's.

        From the last term down, r_k = z_k + (a · M + b) · r_{k+1} + c · r_{k+2}. y is r_0 + bias.
        """
        mixed_term = self._mixed_terms(theta, x, backend)
        current = mixed_term(self.terms - 1, bias if self.terms == 1 else None, 1.0)
        later = None
        for k in range(self.terms - 2, -1, -1):
            a, b, _ = self._rule(k)
            c = self._rule(k + 1)[2]
            # c · extra gathers all that is added to z_k without passing through M.
            extra = later if c else None
            if b and extra is None:
                extra, c = current, b
            elif b and extra is not None:
                extra, c = torch.add(b * current, extra, alpha=c), 1.0
            if k == 0 and bias is not None:
                extra = bias if extra is None else torch.add(bias, extra, alpha=c)
                c = 1.0
            current, later = self._hop(a, current, 1.0, mixed_term(k, extra, c), backend), current
        return current

    def _mixed_terms(
        self, theta: Tensor, x: Signal, backend: str
    ) -> Callable[[int, Tensor | None, float], Any]:
        """Return a function of (k, extra, c) that gives z_k + c · extra.

        z_k is the mixed signal that P_k(M) multiplies.
        """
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
            z = parts[k] if coefficients is None else _scaled(parts[0], coefficients[k])
            return z if extra is None else torch.add(z, extra, alpha=c)

        return narrow

    def select(self, slices: Tensor) -> Tensor:
        if self.theta is not None:
            return self.untied().select(slices)
        m, like = self.operator.to_scipy(), self.operator.values.detach()
        identity = sp.eye_array(m.shape[0], format="csr")

        def step(a: float, current: Any, c: float, previous: Any) -> Any:
            return a * (m @ current) + c * previous

        # Powers fill in quickly, so none is built past the last one asked for.
        count = int(slices.max()) + 1 if self.coefficients is None else self.terms
        terms = []
        for term in self._unroll(identity, step, count):
            entries = term.tocoo()
            indices = torch.stack([torch.tensor(axis) for axis in entries.coords]).long()
            terms.append(sparse_tensor(indices, torch.tensor(entries.data), m.shape).to(like))
        terms = self._combined(terms)
        return torch.stack([terms[k] for k in slices.tolist()]).coalesce()
