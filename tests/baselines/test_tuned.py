import copy

import numpy as np
import pytest
import torch

from baselines import tuned
from suites.config.recipes import Recipe
from suites.data.dataset import Dataset
from suites.networks import twins
from tests.suites.toys import network_of
from tests.unified.cases import directed, needs_torch_sparse, random_graph, undirected
from unified import Graph
from unified.layers import REGISTRY


@pytest.mark.parametrize(
    "form", ["csr", "cusparse", pytest.param("sparse_tensor", marks=needs_torch_sparse)]
)
@pytest.mark.parametrize("model", ["gcn", "chebnet", "tagcn", "gat"])
def test_tuning_changes_neither_output_nor_gradients(model, form):
    torch.manual_seed(0)
    x = torch.randn(20, 12) * (torch.rand(20, 12) < 0.3)
    graph_type = directed if form == "cusparse" else undirected
    adjacency = random_graph(20, 50, graph_type=graph_type).adjacency()
    adjacency.setdiag(0)
    adjacency.eliminate_zeros()
    graph = Graph.from_scipy(adjacency)
    data = Dataset("toy", "vertex", graph, x.numpy(), np.arange(20) % 3, ("a", "b", "c"))
    recipe = Recipe.of(width=8, heads=2, terms=4, lambda_max=1.7, input_dropout=0.5)
    plain = twins.in_pyg(network_of(REGISTRY[model], recipe, data)).eval()
    careful = tuned.tuned(twins.tied(copy.deepcopy(plain), graph), 20, form).eval()
    careful_x = x if form == "cusparse" else tuned.compressed(x)
    results = []
    for network, features in ((plain, x), (careful, careful_x)):
        y = network(features, graph)
        results.append((y, *torch.autograd.grad(y.square().sum(), list(network.parameters()))))
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)


def test_sparse_dropout_keeps_the_pattern():
    torch.manual_seed(0)
    x = torch.eye(200)
    y = tuned.SparseDropout(0.5)(tuned.compressed(x)).to_dense()
    assert y.diagonal().unique().tolist() == [0, 2]
    assert torch.equal(y, y.diagonal().diag())
