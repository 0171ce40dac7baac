"""Paths that only a larger input takes."""

import pytest
import torch

from tests.unified.cases import (
    assert_passes,
    build,
    directed,
    each_order,
    every_backend,
    random_graph,
    star,
)
from unified import verify
from unified.kernels import pages
from unified.kernels.rows import PIECE

N = PIECE + 44


@every_backend
@pytest.mark.parametrize("name", ["gcn", "tagcn", "chebnet", "gat"])
def test_a_hub_with_more_arcs_than_one_piece(name, backend, device):
    if (backend, device) == ("triton", "cpu"):
        pytest.skip("too many rows for the interpreter: the kernels' own tests give it hubs")
    inward = [(i, 0) for i in range(1, N)]
    graph = directed([*inward, *[(1, j) for j in range(2, N)], (0, 1)], N)
    for hubs in (graph, star(N)):
        layer, x = build(name, hubs)
        layer.backend = backend
        for _ in each_order(layer, x, hubs):
            assert_passes(verify(layer.to(device), x.to(device), hubs))


@pytest.mark.parametrize("name", ["gcn", "chebnet", "gat"])
def test_results_on_huge_pages(name, monkeypatch):
    monkeypatch.setattr(pages, "HUGE_PAGE", 4096)
    monkeypatch.setattr(pages, "LARGE", 4 * 4096)
    graph = random_graph(70, 200)
    layer, x = build(name, graph, 16, 17, batch=(2,), **({"terms": 4} if name == "chebnet" else {}))
    for _ in each_order(layer, x, graph):
        assert_passes(verify(layer, x, graph, dtypes=[torch.float64]))
