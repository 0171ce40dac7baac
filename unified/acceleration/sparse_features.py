"""Sparse features that pass for a dense tensor, in a module that was written for one."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from unified.acceleration.lazy import Lazy, call_on_values
from unified.graph.sparse import Sparse
from unified.kernels.dropout import dropout

PRODUCTS = (torch.matmul, torch.mm, Tensor.matmul, Tensor.mm, Tensor.__matmul__)


class SparseFeatures(Lazy):
    """Constant features that stay sparse through dropout, constant aggregations and a linear map.

    They are a product of sparse matrices, which takes the linear map first. Any other operation
    makes them dense. Dropout draws for the stored entries alone, so its mask has the distribution
    of PyG's, and is another draw.
    """

    # The features' matrix, and then each aggregation that has been applied to them.
    _matrices: tuple[Sparse, ...]
    _dense: Tensor | None

    @classmethod
    def of(cls, *matrices: Sparse, dense: Tensor | None = None) -> SparseFeatures:
        """Wrap the matrices. `dense` is their product, if that is at hand."""
        first, last = matrices[0], matrices[-1]
        features = cls.shaped((last.shape[0], first.shape[1]), first.dtype, first.device)
        features._matrices, features._dense = matrices, dense
        return features

    def followed_by(self, *aggregations: Sparse) -> SparseFeatures:
        """Return new features, which a later write to these doesn't change."""
        return self.of(*self._matrices, *aggregations)

    def _build(self, cause: str) -> Tensor:
        if self._dense is not None:
            return self._dense
        return _product(self._matrices[1:], self._matrices[0].to_dense())

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs, result = kwargs or {}, None
        if args and isinstance(args[0], SparseFeatures) and not args[0].is_built:
            result = args[0]._kept_sparse(function, args[1:], kwargs)
        return call_on_values(function, args, kwargs) if result is None else result

    def _kept_sparse(self, function: Any, others: Any, options: dict[str, Any]) -> Tensor | None:
        if function is functional.dropout and not options["inplace"] and len(self._matrices) == 1:
            (matrix,) = self._matrices
            values = dropout(matrix.values, options["p"], options["training"])
            return self if values is matrix.values else self.of(matrix.with_values(values))
        if options:
            return None
        is_float = function is Tensor.float and self.dtype == torch.float32
        if is_float or function is Tensor.contiguous:
            return self
        if not others or not self._multiplies(others[0]):
            return None
        if function in PRODUCTS and len(others[0]) == self.shape[1]:
            return _product(self._matrices, others[0])
        if function is functional.linear and others[0].shape[1] == self.shape[1]:
            product, bias = _product(self._matrices, others[0].T), (*others, None)[1]
            return product if bias is None else product + bias
        return None

    def _multiplies(self, weight: Any) -> bool:
        if type(weight) not in (Tensor, nn.Parameter) or torch.is_autocast_enabled(
            self.device.type
        ):
            return False
        return (weight.layout, weight.dim(), weight.dtype) == (torch.strided, 2, self.dtype)


def _product(matrices: tuple[Sparse, ...], x: Tensor) -> Tensor:
    for matrix in matrices:
        x = matrix.spread(x, "auto", 1.0, None)
    return x
