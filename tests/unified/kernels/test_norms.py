import copy

import pytest
import torch

from unified.kernels import backends
from unified.kernels.norms import rectified_norm, rectified_norm_in_stack
from unified.kernels.stacks import Stack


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


class InStack(torch.nn.BatchNorm1d):
    def forward(self, x, rows):
        return rectified_norm_in_stack(x, self, rows)


@pytest.mark.parametrize("backend", ["numba", "torch"])
def test_in_a_stack_each_member_has_the_statistics_of_its_own_rows(backend, monkeypatch):
    monkeypatch.setattr(backends, "_chosen", lambda device: (backend, ""))
    torch.manual_seed(0)
    rows, norms = [2, 300, 129], [torch.nn.BatchNorm1d(7, dtype=torch.float64) for _ in range(3)]
    for parameter in torch.nn.ModuleList(norms).parameters():
        torch.nn.init.normal_(parameter)
    parameters, buffers = torch.func.stack_module_state(norms)
    x, direction = torch.randn(2, 3, 300, 7, dtype=torch.float64)
    x[0, 2:] = torch.nan  # the padding may hold anything
    x.requires_grad_()

    def one_member(state, x, rows):
        return torch.func.functional_call(InStack(7), state, (x, rows))

    stack = Stack([torch.Generator()] * 3)
    y = stack.map(one_member, parameters | buffers, x, torch.tensor(rows))
    gradients = torch.autograd.grad(y, [x, *parameters.values()], direction)
    for m, (norm, end) in enumerate(zip(norms, rows, strict=True)):
        own = x[m].detach().requires_grad_()
        expected = torch.nn.functional.pad(norm(own[:end]).relu(), (0, 0, 0, 300 - end))
        its_gradients = torch.autograd.grad(expected, [own, *norm.parameters()], direction[m])
        actual = [tensor[m] for tensor in (y, *gradients, *buffers.values())]
        torch.testing.assert_close(
            actual, [expected, *its_gradients, *norm.buffers()], rtol=1e-9, atol=1e-10
        )


def test_a_mean_far_from_zero_costs_no_digits_and_a_nan_stays_one():
    x = 1000 + torch.randn(500, 3, generator=torch.Generator().manual_seed(0))
    x[7, 2] = torch.nan
    y = rectified_norm(x, torch.nn.BatchNorm1d(3))
    expected = torch.nn.BatchNorm1d(3).double()(x.double()).relu().float()
    torch.testing.assert_close(y, expected, rtol=0, atol=1e-4, equal_nan=True)
