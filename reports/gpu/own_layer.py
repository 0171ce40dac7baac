"""A user's layer, for the training run of `make gpu-check`."""

import torch

from unified import Graph, Layer


class Mean(Layer):
    """S = D⁻¹(A + I), with nothing but its dense S."""

    def allocation(self, x: None, graph: Graph) -> torch.Tensor:
        a = graph.dense() + torch.eye(graph.num_vertices)
        return (a / a.sum(1, keepdim=True))[None]
