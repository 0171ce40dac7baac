import pytest
import torch

from unified.kernels.dropout import dropout


@pytest.mark.parametrize("rate", [0.1, 0.6])
def test_it_drops_that_share_and_scales_the_rest(rate):
    x = torch.full((200_000,), 3.0, requires_grad=True)
    y = dropout(x, rate)
    assert y.unique().tolist() == pytest.approx([0, 3 / (1 - rate)])
    assert float((y == 0).double().mean()) == pytest.approx(rate, abs=0.005)
    torch.testing.assert_close(torch.autograd.grad(y.sum(), x)[0], y.detach() / 3)


def test_the_ends_of_the_range_and_eval_mode():
    x = torch.randn(50)
    assert torch.equal(dropout(x, 0.0), x)
    assert torch.equal(dropout(x, 0.5, training=False), x)
    assert not dropout(x, 1.0).any()


def test_torchs_seed_decides_the_mask():
    def masks(seed):
        torch.manual_seed(seed)
        return torch.stack([dropout(torch.ones(64), 0.5) for _ in range(2)])

    assert torch.equal(masks(1), masks(1))
    assert len(torch.cat([masks(1), masks(2)]).unique(dim=0)) == 4


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_draws_are_independent_of_their_neighbours_and_of_other_calls(dtype):
    torch.manual_seed(0)
    x = torch.ones(100_000, dtype=dtype)
    first, second = dropout(x, 0.5), dropout(x, 0.5)
    shifted = [mask.roll(lag) for mask in (first, second) for lag in (0, 1, 2, 16, 64)]
    assert (torch.stack(shifted).corrcoef() - torch.eye(10)).abs().max() < 0.015


def test_a_view_keeps_its_layout_and_each_of_its_entries_has_a_draw():
    torch.manual_seed(0)
    turned = torch.ones(5, 6, 7).transpose(0, 1)
    assert dropout(turned, 0.5).stride() == turned.stride()
    assert len(dropout(torch.ones(1, 64).expand(9, 64), 0.5).unique(dim=0)) == 9
    assert dropout(torch.ones(0, 3), 0.5).shape == (0, 3)
