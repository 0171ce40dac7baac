"""A sparse matrix that keeps its transpose: graph operators, attention and sparse features."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from unified.kernels import backends, messages, modes, ops, pairs, stacks
from unified.kernels.rows import Rows, both_ways


def coalesced_entries(matrix: Tensor) -> Tensor:
    """Return the matrix in coalesced COO, with one number for each entry."""
    if matrix.layout != torch.strided and matrix.dense_dim():  # whole rows are stored
        matrix = matrix.to_dense()
    return matrix.to_sparse_coo().coalesce()


@dataclass(frozen=True, eq=False)
class Sparse:
    """H sparse matrices [J, I] that share one pattern.

    `values` is [entries, H], in row-major order. `rows` indexes the pattern and `columns` its
    transpose.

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
        """Copy a SciPy matrix, and prepare it for many products."""
        matrix = sp.csr_array(matrix, copy=True)
        matrix.sum_duplicates()
        rows, columns = both_ways(matrix.indptr, matrix.indices, matrix.shape, torch.device("cpu"))
        values = torch.tensor(matrix.data, dtype=dtype, device="cpu")[:, None]
        return cls(values, rows, columns)._with_transpose_on(device)

    @classmethod
    def indexing(cls, row: Tensor, column: Tensor, shape: tuple[int, int]) -> tuple[Sparse, Tensor]:
        """Return a matrix with 1 at these entries, and the permutation that sorts them.

        An entry may be repeated. Entry e of the matrix is entry `place[e]` of those given.
        """
        rows, columns, place = backends.run("indexed", "auto", row.device.type, row, column, *shape)
        return cls.ones(rows, columns), place

    @classmethod
    def ones(cls, rows: Rows, columns: Rows) -> Sparse:
        """Return the matrix with 1, in float64, at each entry of this pattern."""
        one = torch.ones((), dtype=torch.float64, device=rows.index.device)
        return cls(one.expand(len(rows.index), 1), rows, columns)

    def prepared_for_reuse(self, dtype: torch.dtype, device: torch.device) -> Sparse:
        """Prepare matrices on the CPU for many products on `device`. A lone one drops its zeros."""
        if self.values.shape[1] == 1 and (self.values == 0).any():
            matrix = self.to_scipy()
            matrix.eliminate_zeros()
            return Sparse.from_scipy(matrix, dtype, device)
        return self.with_values(self.values.to(dtype).contiguous())._with_transpose_on(device)

    def prepared_for_batch(self, dtype: torch.dtype) -> Sparse:
        """Prepare a single matrix, on its own device, for the few products of one batch."""
        values = self.values.to(dtype).contiguous()
        transposed = values.view(-1).index_select(0, self.columns.order)[:, None]
        return Sparse(values, self.rows, self.columns, transposed)

    def _with_transpose_on(self, device: torch.device) -> Sparse:
        """Move the matrix and its transpose, which share their values if it is symmetric."""
        rows, columns = self.rows, self.columns
        transposed = self.values[columns.order]
        symmetric = (
            torch.equal(rows.starts, columns.starts)
            and torch.equal(rows.index, columns.index)
            and torch.equal(self.values, transposed)
        )
        values = self.values.to(device)
        transposed = values if symmetric else transposed.to(device)
        return Sparse(values, rows.to(device), columns.to(device), transposed, symmetric)

    @classmethod
    @torch.compiler.disable
    def from_tensor(cls, matrix: Tensor) -> Sparse:
        """Index a matrix in any of torch's layouts. Gradients reach its stored entries."""
        if matrix.dim() != 2:
            raise ValueError(f"sparse x must be [vertices, channels], got {list(matrix.shape)}")
        if modes.tracked(matrix):
            raise ValueError("torch.func and forward mode can't follow a sparse x: make it dense")
        with modes.outside_transforms():
            entries = coalesced_entries(matrix)
            row, column = entries.indices().cpu().numpy()
            starts = np.searchsorted(row, np.arange(len(matrix) + 1))
            rows, columns = both_ways(starts, column, tuple(matrix.shape), matrix.device)
            return cls(entries.values()[:, None], rows, columns)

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
        """Return the same pattern with other values, [entries, H]."""
        if values.dim() != 2 or len(values) != len(self.values):
            raise ValueError(f"values must be [{len(self.values)}, H], got {list(values.shape)}")
        return Sparse(values, self.rows, self.columns)

    @property
    def targets(self) -> Tensor:
        """The row of each entry, as int32. It is computed once, outside a stack."""
        if self._differs_by_member:
            return self.columns.index.index_select(0, self.rows.order)
        if "targets" not in self._cache:
            self._cache_targets()
        return self._cache["targets"]

    @property
    def _differs_by_member(self) -> bool:
        """Whether each member of the running stack has a pattern of its own."""
        return stacks.running() is not None and modes.batched(self.rows.index)

    @torch.compiler.disable
    def _cache_targets(self) -> None:
        with modes.outside_modes():
            self._cache["targets"] = self.columns.index.index_select(0, self.rows.order)

    def ends(self) -> tuple[Tensor, Tensor]:
        """Return the row (target) and the column (source) of each entry."""
        return self.rows.owners().long(), self.rows.index.long()

    def to_dense(self) -> Tensor:
        """Return the first matrix as a dense tensor [J, I]."""
        zeros = self.values.new_zeros(self.shape)
        return zeros.index_put(self.ends(), self.values[:, 0], accumulate=True)

    def to_scipy(self) -> sp.csr_array:
        """Return a copy of the first matrix, in float64."""
        csr = (self.values[:, 0].double(), self.rows.index, self.rows.starts)
        arrays = tuple(tensor.numpy(force=True) for tensor in csr)
        return sp.csr_array(arrays, self.shape, copy=True)

    def times(
        self,
        x: Tensor,
        backend: str = "auto",
        *,
        scale: float = 1.0,
        add: Tensor | None = None,
        add_scale: float = 1.0,
    ) -> Tensor:
        """Return scale · M_h x_h + add_scale · add for each matrix M_h.

        x is [I, H, C], `add` is [J or 1, H, C], and the result is [J, H, C].
        """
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
        """Multiply as `times` does, where a row of x has any shape of H · C numbers.

        `add` may be a vector.
        """
        values, rows, columns = self.values, self.rows, self.columns
        if x.shape[0] != columns.count:
            raise ValueError(
                f"a matrix of shape {list(self.shape)} can't multiply x of shape {list(x.shape)}"
            )
        if x.dtype != values.dtype:
            raise ValueError(f"the matrix is {self.dtype} and x is {x.dtype}")
        if stack := stacks.running():
            signal, add = ops.in_heads(values, x, add)
            if self._differs_by_member:
                add = None if add is None else add.expand(rows.count, -1, -1)
                operands = values, self.transposed_values, signal, add
                y = self._on_stack(stack, Sparse._spread_with, operands, backend, scale, add_scale)
            else:
                shared = stack, rows, columns, scale, add_scale, backend
                y = modes.beneath_vmap(
                    lambda *stacked: stacks.products(*stacked, *shared), values, signal, add
                )
            return y.view(rows.count, *x.shape[1:])
        return ops.times(
            values, x, add, self.transposed_values, *rows, *columns, scale, add_scale, backend
        )

    def _spread_with(
        self,
        values: Tensor,
        transposed_values: Tensor | None,
        x: Tensor,
        add: Tensor | None,
        backend: str,
        scale: float,
        add_scale: float,
    ) -> Tensor:
        """Multiply as `spread` does, with these values on the pattern."""
        matrix = Sparse(values, self.rows, self.columns, transposed_values)
        return matrix.spread(x, backend, scale, add, add_scale)

    def _on_stack(
        self,
        stack: stacks.Stack,
        method: Callable[..., Tensor],
        tensors: tuple[Tensor | None, ...],
        *options: Any,
    ) -> Tensor:
        """Call a method for all members of the stack at once, on a block-diagonal pattern."""

        def rule(*stacked: Tensor | None) -> Tensor:
            pattern = Sparse.ones(*stack.repeated(self.rows, self.columns))
            joined = (None if tensor is None else tensor.flatten(0, 1) for tensor in stacked)
            y = method(pattern, *joined, *options)
            return y.unflatten(0, (len(stack), len(y) // len(stack)))

        return modes.beneath_vmap(rule, *tensors)

    def attention(
        self, source: Tensor, target: Tensor, slope: float, backend: str = "auto"
    ) -> Tensor:
        """Return each row's softmax of LeakyReLU(source[i] + target[j]).

        `source` is [I, H], `target` is [J, H], and the result is [entries, H].
        """
        heads = source.shape[-1]
        if (target.shape, source.shape) != ((self.shape[0], heads), (self.shape[1], heads)):
            raise ValueError(
                f"scores {list(source.shape)} and {list(target.shape)} "
                f"don't fit a pattern of shape {list(self.shape)}"
            )
        if stack := stacks.running():
            return self._on_stack(stack, Sparse.attention, (source, target), slope, backend)
        return ops.attend(source, target, *self.rows, *self.columns, slope, backend)

    def softmax(self, scores: Tensor, backend: str = "auto") -> Tensor:
        """Return each row's softmax of any scores [entries, H]."""
        if scores.dim() != 2 or len(scores) != len(self.values):
            raise ValueError(f"scores must be [{len(self.values)}, H], got {list(scores.shape)}")
        if stack := stacks.running():
            return self._on_stack(stack, Sparse.softmax, (scores,), backend)
        return pairs.row_softmax(scores, self.rows, backend)

    def dots(self, target: Tensor, source: Tensor, backend: str = "auto") -> Tensor:
        """Return the dot product of target[j, h] and source[i, h] at each entry.

        `target` is [J, H, C], `source` is [I, H, C], and the result is [entries, H].
        """
        self._check_signals(target, source)
        if stack := stacks.running():
            return self._on_stack(stack, Sparse.dots, (target, source), backend)
        return ops.sample(target, source, *self.rows, *self.columns, backend)

    def rectified(
        self, target: Tensor, source: Tensor, probe: Tensor, slope: float, backend: str = "auto"
    ) -> Tensor:
        """Return probe[h] · LeakyReLU(target[j, h] + source[i, h]) at each entry.

        `probe` is [H, C], and the other shapes are those of `dots`.
        """
        self._check_signals(target, source)
        if probe.shape != source.shape[1:] or probe.dtype != source.dtype:
            raise ValueError(f"the probe must be {list(source.shape[1:])}, in the signals' type")
        if self._differs_by_member:  # the kernel can't take both a pattern and a probe for each
            ends = target.index_select(0, self.targets) + source.index_select(0, self.rows.index)
            return (torch.nn.functional.leaky_relu(ends, slope) * probe).sum(2)
        if stacks.running():
            # The kernel has one probe for each head, so here the members are further heads.
            def rule(target: Tensor, source: Tensor, probe: Tensor) -> Tensor:
                target = target.transpose(0, 1).flatten(1, 2)
                source = source.transpose(0, 1).flatten(1, 2)
                scores = self.rectified(target, source, probe.flatten(0, 1), slope, backend)
                return scores.unflatten(1, probe.shape[:2]).transpose(0, 1)

            return modes.beneath_vmap(rule, target, source, probe)
        return pairs.rectify(target, source, probe, self.rows, self.columns, slope, backend)

    def gated(self, target: Tensor, source: Tensor, x: Tensor, backend: str = "auto") -> Tensor:
        """Return each row's sum of σ(target[j] + source[i]) ⊙ x[i].

        `source` and x are [I, H, C]. `target` and the result are [J, H, C].
        """
        self._check_signals(target, source)
        self._check_signals(target, x)
        if stack := stacks.running():
            return self._on_stack(stack, Sparse.gated, (target, source, x), backend)
        return pairs.gate(target, source, x, self.rows, self.columns, backend)

    def rectified_sums(
        self, x: Tensor, features: Tensor, projection: Tensor | None = None, backend: str = "auto"
    ) -> Tensor:
        """Return each row's sum of ReLU(x[i] + features[e] · projection), over its entries e.

        x is [I, C], `features` is [entries, D], `projection` is [D, C], and the result is [J, C].
        Without a projection the features are added as they are, and D is C.
        """
        tensors = [x, features] if projection is None else [x, features, projection]
        size, channels = features.shape[-1], x.shape[-1]
        expected = [(self.shape[1], channels), (len(self.values), channels)]
        if projection is not None:
            expected[1:] = (len(self.values), size), (size, channels)
        if [(tensor.shape, tensor.dtype) for tensor in tensors] != [(s, x.dtype) for s in expected]:
            given = " and ".join(f"{tensor.dtype} {list(tensor.shape)}" for tensor in tensors)
            raise ValueError(
                f"{given} don't fit a pattern of shape {list(self.shape)} "
                f"with {len(self.values)} entries"
            )
        projections = None if projection is None else projection[None]
        if not (stack := stacks.running()):
            return self._rectified_sums(x, features, projections, backend)
        if projections is None:
            return self._on_stack(stack, Sparse._rectified_sums, (x, features), None, backend)
        return self._on_stack(stack, Sparse._rectified_sums, (x, features, projections), backend)

    def _rectified_sums(
        self, x: Tensor, features: Tensor, projections: Tensor | None, backend: str
    ) -> Tensor:
        return messages.rectified_sums(x, features, projections, self.rows, self.columns, backend)

    def _check_signals(self, target: Tensor, source: Tensor) -> None:
        expected = [(count, *source.shape[1:]) for count in self.shape]
        alike = source.dim() == 3 and source.dtype == target.dtype
        if not alike or [target.shape, source.shape] != expected:
            raise ValueError(
                f"{target.dtype} {list(target.shape)} and {source.dtype} {list(source.shape)} "
                f"don't fit a pattern of shape {list(self.shape)}"
            )

    def eigenpairs(self) -> tuple[Tensor, Tensor]:
        """Return a symmetric matrix's eigenvalues (float64) and eigenvectors, computed once."""
        if "eigenpairs" not in self._cache:
            self._cache_eigenpairs()
        return self._cache["eigenpairs"]

    @torch.compiler.disable
    def _cache_eigenpairs(self) -> None:
        with modes.outside_modes():
            eigenvalues, basis = torch.linalg.eigh(self.to_dense().double())
            self._cache["eigenpairs"] = eigenvalues, basis.to(self.dtype).contiguous()
