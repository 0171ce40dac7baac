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
    """Constant features that stay sparse through dropout and a linear map.

    Any other operation makes them dense. Dropout draws for the stored entries alone, so its mask
    has the distribution of PyG's, and is another draw.
    """

    _matrix: Sparse
    _dense: Tensor | None

    @classmethod
    def of(cls, matrix: Sparse, dense: Tensor | None = None) -> SparseFeatures:
        """Wrap the matrix. `dense` is its value, if the same numbers are at hand in that form."""
        features = cls.shaped(matrix.shape, matrix.dtype, matrix.device)
        features._matrix, features._dense = matrix, dense
        return features

    def _build(self, cause: str) -> Tensor:
        return self._matrix.to_dense() if self._dense is None else self._dense

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs, result = kwargs or {}, None
        if args and isinstance(args[0], SparseFeatures) and not args[0].is_built:
            result = args[0]._kept_sparse(function, args[1:], kwargs)
        return call_on_values(function, args, kwargs) if result is None else result

    def _kept_sparse(self, function: Any, others: Any, options: dict[str, Any]) -> Tensor | None:
        matrix = self._matrix
        if function is Tensor.float and self.dtype == torch.float32:
            return self
        if function is functional.dropout and not options["inplace"]:
            values = dropout(matrix.values, options["p"], options["training"])
            return self if values is matrix.values else self.of(matrix.with_values(values))
        if options or not others or not self._multiplies(others[0]):
            return None
        if function in PRODUCTS and len(others[0]) == matrix.shape[1]:
            return matrix.spread(others[0], "auto", 1.0, None)
        if function is functional.linear and others[0].shape[1] == matrix.shape[1]:
            bias = others[1] if len(others) > 1 else None
            return matrix.spread(others[0].T, "auto", 1.0, bias)
        return None

    def _multiplies(self, weight: Any) -> bool:
        if type(weight) not in (Tensor, nn.Parameter) or torch.is_autocast_enabled(
            self.device.type
        ):
            return False
        return (weight.layout, weight.dim(), weight.dtype) == (torch.strided, 2, self.dtype)
