import pytest
import torch

from suites.config.stages import parse
from suites.networks import blocks


@pytest.mark.parametrize(
    ("text", "stages"),
    [
        ("GC32-P4-GC64-P4-FC512", [("GC", 32), ("P", 4), ("GC", 64), ("P", 4), ("FC", 512)]),
        ("C32-P4-C64-P4-FC512", [("C", 32), ("P", 4), ("C", 64), ("P", 4), ("FC", 512)]),
        ("FC2500-FC500", [("FC", 2500), ("FC", 500)]),
        ("gc10 - p2", [("GC", 10), ("P", 2)]),
        ("", []),
    ],
)
def test_the_papers_networks_parse(text, stages):
    assert parse(text) == stages


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("GC32-Q4", "'Q4' is not GC, C, P or FC"),
        ("GC0", "'GC0' is not"),
        ("GC32-", "'' is not"),
        ("FC10-GC4", "only FC can follow FC"),
        ("P4-GC4", "P follows a filter"),
        ("GC4-P2-P2", "P follows a filter"),
        ("GC4-P3", "power of two"),
        ("C4-GC4", "use one"),
    ],
)
def test_a_bad_network_is_refused_with_its_fault(text, message):
    with pytest.raises(ValueError, match=message):
        parse(text)


@pytest.mark.parametrize("vertex_major", [False, True])
def test_a_tree_pool_takes_each_parents_largest_child(vertex_major):
    x = torch.randn(3, 5, 2, generator=torch.Generator().manual_seed(0))
    x = x.transpose(0, 1).contiguous().transpose(0, 1) if vertex_major else x
    children = torch.tensor([[0, 3], [1, 1], [4, 2]])
    assert torch.equal(blocks.TreePool(children)(x), x[:, children].amax(2))


def test_an_image_pool_takes_squares():
    pool = blocks.ImagePool((2, 4), 4)
    assert pool(torch.arange(8.0).view(1, 8, 1)).flatten().tolist() == [5, 7]
    assert pool.out_shape == (1, 2)


@pytest.mark.parametrize("size", [2, 16])
def test_an_image_pool_must_be_a_square_that_fits(size):
    with pytest.raises(ValueError, match=f"P{size} is not a square that fits"):
        blocks.ImagePool((2, 4), size)
