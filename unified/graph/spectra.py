"""The spectrum of an undirected graph's Laplacian: the Fourier basis and λmax."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch
from scipy.sparse.linalg import eigsh
from torch import Tensor

from unified.graph.base import Graph
from unified.operators import check_normalization, laplacian

MAX_FOURIER_VERTICES = 8192


class UnsuitableGraph(ValueError):
    """The graph is valid, but what was asked for is not defined on it or is too large."""


@dataclass(frozen=True)
class Fourier:
    """The eigendecomposition of a Laplacian: L = basis · diag(frequencies) · basisᵀ.

    It is in float64, and the frequencies rise. On a batch, each vector of the basis lies within one
    of its graphs.
    """

    frequencies: Tensor
    basis: Tensor

    def transform(self, x: Tensor) -> Tensor:
        """Return the spectrum Uᵀx of a signal x [..., vertices, channels]."""
        return self.basis.to(x).T @ x

    def inverse(self, spectrum: Tensor) -> Tensor:
        """Return the signal that has this spectrum."""
        return self.basis.to(spectrum) @ spectrum


def fourier(graph: Graph, normalization: str | None = "sym") -> Fourier:
    """Return the Fourier basis of the normalised ("sym") or combinatorial (None) Laplacian."""
    require_fourier(graph, normalization)
    frequencies, basis = graph.cached(_eigenpairs, normalization)
    return Fourier(frequencies.clone(), basis.clone())


def require_symmetric(normalization: str | None) -> None:
    """Refuse a normalization whose Laplacian is not symmetric."""
    check_normalization(normalization)
    if normalization == "rw":
        raise ValueError("the random-walk Laplacian has no orthogonal basis: use 'sym' or None")


def require_fourier(graph: Graph, normalization: str | None) -> None:
    """Refuse a graph whose Fourier basis does not exist, or is too large."""
    require_symmetric(normalization)
    require_undirected(graph, "the Fourier basis")
    if graph.num_vertices > MAX_FOURIER_VERTICES:
        raise UnsuitableGraph(
            f"the Fourier basis is dense, and is refused past {MAX_FOURIER_VERTICES:,} vertices "
            f"(this graph has {graph.num_vertices:,}): a polynomial filter like ChebNet needs none"
        )


def require_undirected(graph: Graph, purpose: str) -> None:
    if not graph.is_undirected:
        raise UnsuitableGraph(f"{purpose} needs an undirected graph, and this one is directed")


def members(graph: Graph) -> list[Tensor]:
    """List the vertices of each graph of a batch, on the CPU. A single graph is a batch of one."""
    if graph._parts is None:
        return [torch.arange(graph.num_vertices, device="cpu")]
    sizes = graph._parts.unique(return_counts=True)[1].tolist()
    return list(graph._parts.argsort(stable=True).split(sizes))


def _eigenpairs(graph: Graph, normalization: str | None) -> tuple[Tensor, Tensor]:
    matrix = torch.from_numpy(laplacian(graph, normalization).toarray())
    frequencies, basis = matrix.diagonal().clone(), torch.eye(len(matrix), dtype=matrix.dtype)
    # Isolated vertices keep their unit vectors, so that no filter mixes padding into a signal.
    has_neighbours = matrix.count_nonzero(1) > 1
    for part in members(graph):
        vertices = part[has_neighbours[part]]
        block = (vertices[:, None], vertices)
        frequencies[vertices], basis[block] = torch.linalg.eigh(matrix[block])
    order = frequencies.argsort(stable=True)
    return frequencies[order].clamp(min=0), basis[:, order]


def lambda_max(graph: Graph, normalization: str | None = "sym") -> float:
    """Return the Laplacian's largest eigenvalue, found by a sparse solver with a fixed start."""
    return float(lambda_max_by_vertex(graph, normalization).max())


def lambda_max_by_vertex(graph: Graph, normalization: str | None) -> Tensor:
    """Return, for each vertex of a batch, the λmax of its own graph."""
    require_undirected(graph, "the exact λmax")
    # The random-walk Laplacian is similar to the normalised one.
    return graph.cached(_lambda_max_by_vertex, "sym" if normalization == "rw" else normalization)


def _lambda_max_by_vertex(graph: Graph, normalization: str | None) -> Tensor:
    matrix = laplacian(graph, normalization)
    largest = np.empty(graph.num_vertices)
    for part in map(Tensor.numpy, members(graph)):
        block = matrix if len(part) == graph.num_vertices else matrix[part][:, part]
        largest[part] = _largest_eigenvalue(block)
    return torch.from_numpy(largest)


def _largest_eigenvalue(matrix: sp.csr_array) -> float:
    n = matrix.shape[0]
    if matrix.count_nonzero() == np.count_nonzero(matrix.diagonal()):
        return float(matrix.diagonal().max())
    if n <= 64:  # ARPACK needs more vertices than Lanczos vectors
        return float(np.linalg.eigvalsh(matrix.toarray())[-1])
    start = np.random.default_rng(0).standard_normal(n)
    eigenvalues, _ = eigsh(matrix, k=1, which="LA", v0=start, ncv=40, tol=1e-12)
    return float(eigenvalues[0])
