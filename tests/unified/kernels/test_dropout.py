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
