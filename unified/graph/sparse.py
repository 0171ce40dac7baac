"""A sparse matrix that keeps its transpose: graph operators, attention and sparse features."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from unified.kernels import backends, modes, ops, pairs, stacks
from unified.kernels.rows import Rows, both_ways


def entries_of(matrix: Tensor) -> Tensor:
    """The matrix in coalesced COO, with one number for each entry."""
    if matrix.layout != torch.strided and matrix.dense_dim():  # whole rows are stored
        matrix = matrix.to_dense()
    return matrix.to_sparse_coo().coalesce()


@dataclass(frozen=True, eq=False)
class Sparse:
    """H matrices [J, I] on one pattern. `values` is [entries, H], in row-major order.

    Give a layer `Sparse.from_tensor(x)` in place of sparse features that are used many
    times, and they are indexed once instead of on every call.
    """

    values: Tensor
    rows: Rows
    columns: Rows
    transposed_values: Tensor | None = None
    symmetric: bool = False
    _cache: dict[str, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def from_scipy(cls, matrix: Any, dtype: torch.dtype, device: torch.device) -> Sparse:
        matrix = sp.csr_array(matrix, copy=True)
        matrix.sum_duplicates()
        rows, columns = both_ways(matrix.indptr, matrix.indices, matrix.shape, torch.device("cpu"))
        values = torch.tensor(matrix.data, dtype=dtype, device="cpu")[:, None]
        return cls(values, rows, columns)._placed(device)

    @classmethod
    def indexing(cls, row: Tensor, column: Tensor, shape: tuple[int, int]) -> tuple[Sparse, Tensor]:
        """1 at these entries, which may repeat; and for each of its own, which of these it is."""
        *both, place = backends.run("indexed", "auto", row.device.type, row, column, *shape)
        return cls.ones(*both), place

    @classmethod
    def ones(cls, rows: Rows, columns: Rows) -> Sparse:
        one = torch.ones((), dtype=torch.float64, device=rows.index.device)
        return cls(one.expand(len(rows.index), 1), rows, columns)

    def constant(self, dtype: torch.dtype, device: torch.device) -> Sparse:
        """One matrix on the CPU, without its zeros and ready for many products."""
        if (self.values == 0).any():
            (matrix := self.to_scipy()).eliminate_zeros()
            return Sparse.from_scipy(matrix, dtype, device)
        return self.with_values(self.values.to(dtype).contiguous())._placed(device)

    def passing(self, dtype: torch.dtype) -> Sparse:
        """One matrix where it is, ready for the few products of one batch."""
        values = self.values.to(dtype).contiguous()
        transposed = values.view(-1).index_select(0, self.columns.order)[:, None]
        return Sparse(values, self.rows, self.columns, transposed)

    def _placed(self, device: torch.device) -> Sparse:
        rows, columns, values = self.rows, self.columns, self.values
        transposed = values[columns.order]
        symmetric = all(map(torch.equal, (*rows[:2], values), (*columns[:2], transposed)))
        rows, columns = rows.to(device), columns.to(device)
        values = values.to(device)
        transposed = values if symmetric else transposed.to(device)
        return Sparse(values, rows, columns, transposed, symmetric)

    @classmethod
    @torch.compiler.disable
    def from_tensor(cls, matrix: Tensor) -> Sparse:
        """From a matrix in any of torch's layouts. Gradients reach its stored entries."""
        if matrix.dim() != 2:
            raise ValueError(f"sparse x must be [vertices, channels], got {list(matrix.shape)}")
        if modes.tracked(matrix):
            raise ValueError("torch.func and forward mode can't follow a sparse x: make it dense")
        with modes.outside_transforms():
            entries = entries_of(matrix)
            row, column = entries.indices().cpu().numpy()
            starts = np.searchsorted(row, np.arange(len(matrix) + 1))
            indexed = both_ways(starts, column, tuple(matrix.shape), matrix.device)
            return cls(entries.values()[:, None], *indexed)

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.count, self.columns.count

    @property
    def dtype(self) -> torch.dtype:
        return self.values.dtype

    @property
    def device(self) -> torch.device:
        return self.values.device

    def with_values(self, values: Tensor) -> Sparse:
        """The same pattern holding other values, [entries, H]."""
        if values.dim() != 2 or len(values) != len(self.values):
            raise ValueError(f"values must be [{len(self.values)}, H], got {list(values.shape)}")
        return Sparse(values, self.rows, self.columns)

    @property
    def targets(self) -> Tensor:
        """The row of each entry, as int32. It is kept."""
        if "targets" not in self._cache:
            self._find_targets()
        return self._cache["targets"]

    @torch.compiler.disable
    def _find_targets(self) -> None:
        with modes.lasting():
            self._cache["targets"] = self.columns.index.index_select(0, self.rows.order)

    def ends(self) -> tuple[Tensor, Tensor]:
        """The row (target) and the column (source) of each entry."""
        return self.rows.owners().long(), self.rows.index.long()

    def to_dense(self) -> Tensor:
        """[J, I], for H = 1."""
        zeros = self.values.new_zeros(self.shape)
        return zeros.index_put(self.ends(), self.values[:, 0], accumulate=True)

    def to_scipy(self) -> sp.csr_array:
        """A copy in float64, for H = 1."""
        parts = (self.values[:, 0].double(), self.rows.index, self.rows.starts)
        return sp.csr_array(tuple(p.numpy(force=True) for p in parts), self.shape, copy=True)

    def times(
        self,
        x: Tensor,
        backend: str = "auto",
        *,
        scale: float = 1.0,
        add: Tensor | None = None,
        add_scale: float = 1.0,
    ) -> Tensor:
        """scale · M_h x_h + add_scale · add: [I, H, C] → [J, H, C]. `add` is [J or 1, H, C]."""
        # The kernels don't check bounds.
        if x.dim() != 3 or x.shape[:2] != (self.shape[1], self.values.shape[1]):
            raise ValueError(
                f"{self.values.shape[1]} matrices of shape {list(self.shape)} "
                f"can't multiply x of shape {list(x.shape)}"
            )
        if add is not None and (add.shape[1:] != x.shape[1:] or len(add) not in (1, self.shape[0])):
            raise ValueError(f"can't add shape {list(add.shape)} to this product")
        return self.spread(x, backend, scale, add, add_scale)

    def spread(
        self, x: Tensor, backend: str, scale: float, add: Tensor | None, add_scale: float = 1.0
    ) -> Tensor:
        """`times`, where a row has any shape of H · C numbers, and `add` may be a vector."""
        values, rows, columns = self.values, self.rows, self.columns
        if x.shape[0] != columns.count:
            raise ValueError(
                f"a matrix of shape {list(self.shape)} can't multiply x of shape {list(x.shape)}"
            )
        if x.dtype != values.dtype:
            raise ValueError(f"the matrix is {self.dtype} and x is {x.dtype}")
        if stack := stacks.running():
            rest = stack, rows, columns, scale, add_scale, backend
            given = values, *ops.in_heads(values, x, add)
            y = modes.beneath_vmap(lambda *own: stacks.products(*own, *rest), *given)
            return y.view(rows.count, *x.shape[1:])
        return ops.times(
            values, x, add, self.transposed_values, *rows, *columns, scale, add_scale, backend
        )

    def _stacked(self, stack: stacks.Stack, work: Callable[..., Tensor], *tensors: Any) -> Tensor:
        """`work(pattern, *tensors)` for all members at once, on a copy of the pattern for each."""

        def rule(*given: Tensor) -> Tensor:
            pattern = Sparse.ones(*stack.repeated(self.rows, self.columns))
            y = work(pattern, *(one.flatten(0, 1) for one in given))
            return y.unflatten(0, (len(stack), len(y) // len(stack)))

        return modes.beneath_vmap(rule, *tensors)

    def attention(
        self, source: Tensor, target: Tensor, slope: float, backend: str = "auto"
    ) -> Tensor:
        """Each row's softmax of LeakyReLU(source[i] + target[j]): [I, H], [J, H] → [entries, H]."""
        heads = source.shape[-1]
        if (target.shape, source.shape) != ((self.shape[0], heads), (self.shape[1], heads)):
            raise ValueError(
                f"scores {list(source.shape)} and {list(target.shape)} "
                f"don't fit a pattern of shape {list(self.shape)}"
            )
        if stack := stacks.running():
            return self._stacked(
                stack, lambda m, *s: m.attention(*s, slope, backend), source, target
            )
        return ops.attend(source, target, *self.rows, *self.columns, slope, backend)

    def softmax(self, scores: Tensor, backend: str = "auto") -> Tensor:
        """Each row's softmax of any scores [entries, H]."""
        if scores.dim() != 2 or len(scores) != len(self.values):
            raise ValueError(f"scores must be [{len(self.values)}, H], got {list(scores.shape)}")
        if stack := stacks.running():
            return self._stacked(stack, lambda m, scores: m.softmax(scores, backend), scores)
        return pairs.softmax_of(scores, self.rows, backend)

    def dots(self, target: Tensor, source: Tensor, backend: str = "auto") -> Tensor:
        """target[j, h] · source[i, h] at each entry: [J, H, C], [I, H, C] → [entries, H]."""
        self._fit(target, source)
        if stack := stacks.running():
            return self._stacked(stack, lambda m, *ends: m.dots(*ends, backend), target, source)
        return ops.sample(target, source, *self.rows, *self.columns, backend)

    def rectified(
        self, target: Tensor, source: Tensor, probe: Tensor, slope: float, backend: str = "auto"
    ) -> Tensor:
        """probe[h] · LeakyReLU(target[j, h] + source[i, h]) at each entry, for probe [H, C]."""
        self._fit(target, source)
        if probe.shape != source.shape[1:] or probe.dtype != source.dtype:
            raise ValueError(f"the probe must be {list(source.shape[1:])}, in the signals' type")
        if stacks.running():
            # The kernel has one probe for each head, so here the members are further heads.
            def rule(target: Tensor, source: Tensor, probe: Tensor) -> Tensor:
                here, there = (end.transpose(0, 1).flatten(1, 2) for end in (target, source))
                scores = self.rectified(here, there, probe.flatten(0, 1), slope, backend)
                return scores.unflatten(1, probe.shape[:2]).transpose(0, 1)

            return modes.beneath_vmap(rule, target, source, probe)
        return pairs.rectify(target, source, probe, self.rows, self.columns, slope, backend)

    def gated(self, target: Tensor, source: Tensor, x: Tensor, backend: str = "auto") -> Tensor:
        """Each row's sum of σ(target[j] + source[i]) ⊙ x[i]: [J or I, H, C] → [J, H, C]."""
        self._fit(target, source)
        self._fit(target, x)
        if stack := stacks.running():
            return self._stacked(stack, lambda m, *ends: m.gated(*ends, backend), target, source, x)
        return pairs.gate(target, source, x, self.rows, self.columns, backend)

    def _fit(self, target: Tensor, source: Tensor) -> None:
        wanted = [(count, *source.shape[1:]) for count in self.shape]
        alike = source.dim() == 3 and source.dtype == target.dtype
        if not alike or [target.shape, source.shape] != wanted:
            raise ValueError(
                f"{target.dtype} {list(target.shape)} and {source.dtype} {list(source.shape)} "
                f"don't fit a pattern of shape {list(self.shape)}"
            )

    def eigenpairs(self) -> tuple[Tensor, Tensor]:
        """Eigenvalues (float64) and eigenvectors of a symmetric matrix, computed once."""
        if "eigenpairs" not in self._cache:
            self._decompose()
        return self._cache["eigenpairs"]

    @torch.compiler.disable
    def _decompose(self) -> None:
        with modes.lasting():
            eigenvalues, basis = torch.linalg.eigh(self.to_dense().double())
            self._cache["eigenpairs"] = eigenvalues, basis.to(self.dtype).contiguous()
