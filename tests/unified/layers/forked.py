"""Run each layer on two threads, then in forked workers, and print those that give the same."""

import multiprocessing

import torch
from torch.utils.data import DataLoader

from tests.unified.cases import NAMES, build
from unified import Graph

GRAPH = Graph.grid(3, 3)
CASES = {name: build(name, GRAPH, 4, 2, dtype=torch.float32) for name in NAMES}


def results(name):
    layer, x = CASES[name]
    y = layer(x, GRAPH)
    torch.ones(1 << 20).exp()  # large enough for torch to call on its threads
    return [t.tolist() for t in (y, *torch.autograd.grad(y.square().sum(), layer.weight))]


def main():
    torch.set_num_threads(2)
    expected = [results(name) for name in NAMES]
    fork = multiprocessing.get_context("fork")
    with fork.Pool(1) as pool:
        pooled = pool.map_async(results, NAMES).get(timeout=300)
    options = {"num_workers": 1, "multiprocessing_context": fork, "timeout": 300}
    loaded = DataLoader(NAMES, batch_size=None, collate_fn=results, **options)
    for name, in_parent, *in_workers in zip(NAMES, expected, pooled, loaded, strict=True):
        for in_worker in in_workers:
            torch.testing.assert_close(in_worker, in_parent, rtol=1e-5, atol=1e-5)
        print(name)
    assert torch.get_num_threads() == 2


if __name__ == "__main__":
    main()
