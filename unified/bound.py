"""Layers whose parameters belong to one graph."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from unified.graph import Graph
from unified.layer import Layer


class GraphBound(Layer):
    """A layer that is built for one graph, and refuses any other.

    The graph's fingerprint is part of its state, so `load_state_dict` brings it along.
    """

    fixed = False

    def __init__(
        self, in_channels: int, out_channels: int, *, graph: Graph, slices: int, bias: bool
    ) -> None:
        super().__init__(in_channels, out_channels, slices=slices, bias=bias)
        self._fingerprint = graph.fingerprint

    def get_extra_state(self) -> Tensor:
        return torch.tensor(list(bytes.fromhex(self._fingerprint)), dtype=torch.uint8)

    def set_extra_state(self, state: Tensor) -> None:
        self._fingerprint = bytes(state.tolist()).hex()

    def _vertices(self, graph: Graph | None) -> int | None:
        vertices = super()._vertices(graph)
        if graph is not None and graph.fingerprint != self._fingerprint:
            raise ValueError(f"this {type(self).__name__} was made for another graph than {graph}")
        return vertices

    def _smaller(self, graph: Graph | None, vertices: int) -> tuple[Layer, int]:
        subclass: Any = type(self)  # its constructor needs neither `slices` nor `bias`
        return subclass(self.in_channels, self.out_channels, graph=graph), vertices
