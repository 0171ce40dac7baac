import copy

import pytest
import torch

from unified.kernels import backends
from unified.kernels.norms import rectified_norm


@pytest.mark.parametrize("backend", ["numba", "torch"])
@pytest.mark.parametrize("shape", [(2, 1), (129, 7), (700, 64)], ids=str)
def test_it_is_torchs_norm_and_relu(backend, shape, monkeypatch):
    monkeypatch.setattr(backends, "_chosen", lambda device: (backend, ""))
    torch.manual_seed(0)
    theirs = torch.nn.BatchNorm1d(shape[1], dtype=torch.float64)
    for parameter in theirs.parameters():
        torch.nn.init.normal_(parameter)
    ours, x = copy.deepcopy(theirs), (3 + torch.randn(shape, dtype=torch.float64)).requires_grad_()
    y, expected, direction = rectified_norm(x, ours), theirs(x).relu(), torch.randn_like(x)
    actual = y, torch.autograd.grad(y, [x, *ours.parameters()], direction), ours.state_dict()
    gradients = torch.autograd.grad(expected, [x, *theirs.parameters()], direction)
    torch.testing.assert_close(
        actual, (expected, gradients, theirs.state_dict()), rtol=1e-9, atol=1e-10
    )


def test_a_mean_far_from_zero_costs_no_digits_and_a_nan_stays_one():
    x = 1000 + torch.randn(500, 3, generator=torch.Generator().manual_seed(0))
    x[7, 2] = torch.nan
    y = rectified_norm(x, torch.nn.BatchNorm1d(3))
    expected = torch.nn.BatchNorm1d(3).double()(x.double()).relu().float()
    torch.testing.assert_close(y, expected, rtol=0, atol=1e-4, equal_nan=True)
