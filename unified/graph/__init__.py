"""The graph and what is derived from it: sparse operators, spectra, batches and coarsenings."""

from unified.graph.base import Graph

__all__ = ["Graph"]
