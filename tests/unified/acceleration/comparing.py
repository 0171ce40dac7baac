"""A small awkward graph, and holding an accelerated module against PyG's own run on it."""

import copy

import torch
from torch import nn
from torch_geometric.nn import MessagePassing

from unified import accelerate, left_to_pyg

# Repeated arcs, repeated loops, a vertex that only sends, and an isolated one.
ENDS = torch.tensor(
    [[0, 1, 2, 0, 3, 0, 1, 1, 2, 2, 4, 5, 6], [1, 2, 0, 2, 0, 1, 1, 1, 1, 3, 5, 4, 0]]
)
N, E = 8, 13
# More channels than count as a few, so that a tensor of arcs × channels is always reported.
C = 18


def drawn(*shape):
    return torch.randn(*shape, dtype=torch.float64).requires_grad_()


def positive(*shape):
    return (torch.rand(*shape, dtype=torch.float64) + 0.2).requires_grad_()


def trained(module):
    for parameter in module.parameters():
        nn.init.normal_(parameter, 0.05, 0.2)
    return module.double()


def results(model, *arguments, **options):
    """Return the output and every gradient, under one seed."""
    torch.manual_seed(1)
    y = model(*arguments, **options)
    given = torch.utils._pytree.tree_leaves([arguments, options, list(model.parameters())])
    inputs = [value for value in given if isinstance(value, torch.Tensor) and value.requires_grad]
    return y, *torch.autograd.grad(y.sin().sum(), inputs, materialize_grads=True)


def assert_equal(ours, theirs):
    for a, b in zip(ours, theirs, strict=True):
        assert type(a) is type(b)
        torch.testing.assert_close(a, b, rtol=1e-9, atol=1e-10)


def unfused(model, *arguments, **options):
    """Assert that the accelerated model is PyG's, twice, and return what it left to PyG."""
    plain, fast = copy.deepcopy(model), accelerate(model)
    for _ in range(2):
        assert_equal(results(fast, *arguments, **options), results(plain, *arguments, **options))
    return " ".join(left_to_pyg(fast).values())


class Passing(MessagePassing):
    """A layer whose message is `function(layer, x_i, x_j, w, index)`."""

    def __init__(self, function, aggr="add", **options):
        super().__init__(aggr, **{"node_dim": 0} | options)
        self.function = function
        self.lin, self.pair, self.score = nn.Linear(C, C), nn.Linear(2 * C, C), nn.Linear(2 * C, 1)
        self.one, self.edge = nn.Linear(C, 1), nn.Linear(1, C)
        self.gain, self.beta = nn.Parameter(torch.ones(C)), nn.Parameter(torch.ones(()))

    def forward(self, x, edge_index, w):
        return self.propagate(edge_index, x=x, w=w)

    def message(self, x_i, x_j, w, index):
        return self.function(self, x_i, x_j, w, index)
