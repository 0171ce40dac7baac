import pytest
import torch

from suites.networks import blocks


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
