import itertools

import pytest
import torch

from unified.kernels import dense, pages


@pytest.fixture(params=["onednn", "huge pages"])
def route(request, monkeypatch):
    """Send small products down one of the routes meant for large ones."""
    onednn = request.param == "onednn"
    if onednn and not torch.backends.mkldnn.is_available():
        pytest.skip("this torch has no oneDNN")
    monkeypatch.setattr(dense, "_mkl_is_slow", lambda: onednn)
    monkeypatch.setattr(dense, "ONEDNN_WORK", 1)
    monkeypatch.setattr(dense, "ONEDNN_COPY", 1)
    monkeypatch.setattr(pages, "BY_DEFAULT", True)
    monkeypatch.setattr(pages, "LARGE", 1 << 30 if onednn else 1)
    return request.param


def factor(rows, columns, transposed):
    values = torch.randn(columns, rows).T if transposed else torch.randn(rows, columns)
    return values.requires_grad_()


@pytest.mark.parametrize("add_shape", [None, (36,), (40, 36)])
def test_each_route_gives_torchs_result_and_gradients(route, add_shape):
    for left, right in itertools.product([False, True], repeat=2):
        x, matrix = factor(40, 33, left), factor(33, 36, right)
        add = None if add_shape is None else torch.randn(add_shape, requires_grad=True)
        inputs = [tensor for tensor in (x, matrix, add) if tensor is not None]
        ours = dense.affine(x, matrix, add, -0.5)
        theirs = x @ matrix if add is None else x @ matrix - 0.5 * add
        assert dense._suits_onednn(x, matrix) == (route == "onednn")
        assert type(ours.grad_fn).__name__ == "_AffineBackward"
        direction = torch.randn(40, 36)
        gradients = torch.autograd.grad(ours, inputs, direction)
        torch.testing.assert_close(ours, theirs)
        torch.testing.assert_close(gradients, torch.autograd.grad(theirs, inputs, direction))
        assert gradients[1].stride() == matrix.stride()


def test_a_gradient_that_is_one_number_repeated(route):
    x, matrix = factor(40, 33, False), factor(33, 36, False)
    ours = torch.autograd.grad(dense.affine(x, matrix).sum(), (x, matrix))
    torch.testing.assert_close(ours, torch.autograd.grad((x @ matrix).sum(), (x, matrix)))


def test_turning_onednn_off_in_torch_turns_it_off_here(route, monkeypatch):
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    assert not dense._suits_onednn(torch.ones(40, 33), torch.ones(33, 36))
