"""The recurrence as a user's layer would name it: any operator, basis and coefficients."""

import numpy as np
import pytest
import torch

from tests.unified.cases import KINDS, assert_passes, assert_same, each_order, orders
from unified import Graph, Layer, forms, verify


class Filter(Layer):
    """S = Σ c_k P_k(gA), with c and perhaps g learned."""

    fixed = False

    def __init__(self, channels, basis, terms, learn_gain):
        super().__init__(channels, channels)
        self.basis, self.c = basis, torch.nn.Parameter(torch.randn(terms))
        self.gain = torch.nn.Parameter(torch.tensor(0.25)) if learn_gain else None

    def allocation(self, x, graph):
        a = graph.dense() * (1 if self.gain is None else self.gain)
        c = self.c.double()
        if self.basis == "chebyshev":
            rows = [np.polynomial.chebyshev.cheb2poly(row) for row in np.eye(len(c))]
            c = c @ torch.tensor(np.stack([np.pad(r, (0, len(c) - len(r))) for r in rows]))
        return sum(c[k] * a.matrix_power(k) for k in range(len(c)))[None]

    def form(self, x, graph):
        a = graph.operator(Graph.adjacency, like=x)
        a = a if self.gain is None else a.with_values(a.values * self.gain)
        return forms.Recurrence(a, len(self.c), basis=self.basis, coefficients=self.c)


@pytest.mark.parametrize("basis", ["powers", "chebyshev"])
@pytest.mark.parametrize(("terms", "learn_gain"), [(1, False), (4, False), (4, True)])
@pytest.mark.parametrize("channels", [2, 16])
def test_learned_coefficients_and_operators(basis, terms, learn_gain, channels):
    layer = Filter(channels, basis, terms, learn_gain).double()
    x = torch.randn(4, channels).double()
    for graph in (KINDS["directed"], KINDS["star"]):
        for _ in each_order(layer, x, graph):
            assert_passes(verify(layer, x, graph, dtypes=[torch.float64]))
        assert_same(
            layer.materialize(x, graph, sparse=True).to_dense(), layer.materialize(x, graph)
        )


def test_only_a_symmetric_operator_is_offered_its_eigenbasis():
    layer, x = Filter(2, "powers", 3, False), torch.randn(4, 2)
    assert "weights-first" in orders(layer, x, KINDS["star"])
    assert "weights-first" not in orders(layer, x, KINDS["directed"])


def test_a_form_that_does_not_fit_is_refused():
    x = torch.randn(4, 2)
    a = KINDS["star"].operator(Graph.adjacency, like=x)
    with pytest.raises(ValueError, match="basis"):
        forms.Recurrence(a, 2, basis="legendre")
    with pytest.raises(ValueError, match="2 coefficients, got 1"):
        forms.Recurrence(a, 2, coefficients=[1])
    with pytest.raises(ValueError, match="Θ has 3 slices"):
        forms.Recurrence(a, 2).apply(torch.ones(2, 2, 3), x, None, "mix-first", "auto")
