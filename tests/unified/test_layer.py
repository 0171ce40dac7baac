"""The base class, as someone who writes a layer of their own meets it."""

import copy
import gc
import pickle
import types
import weakref

import numpy as np
import pytest
import torch

from tests.unified.cases import (
    KINDS,
    Heat,
    assert_passes,
    assert_same,
    build,
    by_definition,
    each_order,
    path,
    random_graph,
)
from unified import Graph, Layer, Sparse, contract, forms, layers, verify
from unified.forms.base import sparse_tensor
from unified.layer import SlowLayer, TooLarge

GRAPH = KINDS["directed"]


class Shift(Layer):
    """S = (A, Aᵀ), which is sparse."""

    def __init__(self, in_channels, out_channels):
        super().__init__(in_channels, out_channels, slices=2)

    def allocation(self, x, graph):
        return torch.stack([graph.dense(), graph.dense().T])


class Similar(Layer):
    """S = softmax(β x xᵀ), which depends on x and on a parameter."""

    fixed = False

    def __init__(self, in_channels, out_channels):
        super().__init__(in_channels, out_channels)
        self.beta = torch.nn.Parameter(torch.tensor(0.5))

    def allocation(self, x, graph):
        return (self.beta * x @ x.mT).softmax(-1).unsqueeze(-3)


def with_allocation(allocation):
    return type("Mine", (Layer,), {"allocation": allocation})(3, 2)


@pytest.mark.parametrize("cls", [Heat, Shift, Similar])
@pytest.mark.parametrize("batch", [(), (2, 2)])
def test_the_dense_allocation_is_all_that_a_layer_needs(cls, batch):
    for graph in [GRAPH, KINDS["no edges"], KINDS["one vertex"], path(12)]:
        layer, x = cls(3, 2), torch.randn(*batch, graph.num_vertices, 3)
        for _ in each_order(layer, x, graph):
            assert_passes(verify(layer, x if batch else x.to_sparse(), graph))
        s = layer.materialize(x, graph)
        assert_same(layer.materialize(x, graph, sparse=True).to_dense(), s)
        assert_same(layer.materialize(x, graph, slices=[0]), s[..., :1, :, :])
        assert_same(pickle.loads(pickle.dumps(layer))(x, graph), layer(x, graph))


def test_a_sparse_allocation_is_applied_sparsely():
    x, graph = torch.randn(12, 3), path(12)
    assert isinstance(Shift(3, 2).form(x, graph), forms.Weighted)
    assert isinstance(Heat(3, 2).form(x, graph), forms.Dense)


def test_a_fixed_allocation_is_built_once_per_graph_and_without_x():
    signals = []

    def allocation(self, x, graph):
        signals.append(x)
        return graph.dense()[None]

    layer, x = with_allocation(allocation), torch.randn(4, 3)
    for graph in (GRAPH, KINDS["star"], GRAPH):
        for mode in (True, False):
            layer.train(mode)(x, graph).sum().backward()
    assert signals == [None, None]


@pytest.mark.parametrize("hold", [tuple, np.array, torch.tensor, lambda t: [*torch.tensor(t)]])
def test_the_kept_allocation_follows_the_layers_settings(hold):
    times = np.array([0.51, 2.1])
    layer, x = Heat(3, 2, times=hold(times)).double(), torch.randn(4, 3).double()
    layer(x, GRAPH)
    layer.times = hold(times + 4e-9)  # too close to show when printed
    assert_same(layer(x, GRAPH), by_definition(layer, x, GRAPH))
    if not isinstance(layer.times, tuple):
        layer.times[0] += 1
        assert_same(layer(x, GRAPH), by_definition(layer, x, GRAPH))


class Scaled(Layer):
    """S = t · A, wherever t is kept."""

    gain = 1.0

    def __init__(self):
        super().__init__(3, 2)
        self.frozen = torch.nn.Parameter(torch.ones(()), requires_grad=False)
        self.learned, self.unread = (torch.nn.Parameter(torch.ones(())) for _ in range(2))
        self.inner, self.config = torch.nn.Module(), types.SimpleNamespace(t=torch.ones(()))
        self.inner.order, self._private, self.builds = 1.0, 1.0, 0
        self.inner.register_buffer("t", torch.ones(()))

    def allocation(self, x, graph):
        self.builds += 1
        t = self.frozen * self.learned.item() * self.inner.order * self.inner.t * self._private
        return (t * self.config.t * self.gain * graph.dense())[None]


@pytest.mark.parametrize(
    "change",
    [
        "layer.load_state_dict(layer.state_dict() | {'frozen': torch.tensor(2.0)})",
        "layer.load_state_dict(layer.state_dict() | {'learned': torch.tensor(2.0)})",
        "layer.frozen.data.fill_(2)",
        "layer.frozen.data = torch.tensor(2.0)",
        "layer.inner.order = 2.0",
        "layer.inner.t.data *= 2",
        "layer.config.t += 1",
        "layer._private = 2.0",
        "type(layer).gain = 2.0",
    ],
)
def test_the_kept_allocation_follows_whatever_it_reads(change, monkeypatch):
    monkeypatch.setattr(Scaled, "gain", 1.0)
    layer, x = Scaled(), torch.randn(4, 3)
    before = layer(x, GRAPH)
    exec(change)
    assert_same(layer(x, GRAPH), 2 * before)


def test_training_does_not_build_the_allocation_again():
    layer, x = Scaled(), torch.randn(4, 3)
    optimiser = torch.optim.SGD(layer.parameters(), 0.1)
    for layer.order in ("mix-first", "propagate-first", "auto"):
        (layer.unread * layer(x, GRAPH)).sum().backward()
        optimiser.step()
    assert layer.builds == 1


def test_what_the_allocation_does_not_read_or_writes_itself_does_not_build_it_again():
    class Busy(Layer):
        def allocation(self, x, graph):
            self._s = graph.dense()[None] * self._generator.random()
            self._built.append(graph.num_arcs)
            return self._s.to(next(self.parameters()))

        def forward(self, x, graph):
            self._last = super().forward(x, graph).detach() + self._cycle["one"]
            return self._last

    layer, x, graphs = Busy(3, 2), torch.randn(4, 3), [copy.deepcopy(GRAPH), path(4)]
    layer._generator, layer._built, layer._method = np.random.default_rng(0), [], layer.allocation
    layer._cycle = {"one": 1}
    layer._cycle["itself"] = layer._cycle
    for graph in graphs * 3:
        layer(x, graph)
        layer.reset_parameters()
    assert layer._built == [5, 6]
    assert "__getattribute__" not in vars(Busy)
    alive = weakref.ref(layer)
    del layer
    gc.collect()
    assert alive() is None


def test_an_allocation_that_reads_the_mode_or_a_large_tensor_follows_it():
    def allocation(self, x, graph):
        return graph.dense()[None] * self.large[0] * (1 + self.training)

    layer, x = with_allocation(allocation), torch.randn(4, 3)
    layer.large = torch.ones(1 << 19)
    y = layer.eval()(x, GRAPH)
    layer.large.data = layer.large * 3
    assert_same(layer(x, GRAPH), 3 * y)
    assert_same(layer.train()(x, GRAPH), 6 * y)


def test_a_layer_whose_s_reads_a_frozen_parameter_is_verified():
    assert_passes(verify(Scaled(), torch.randn(4, 3), GRAPH))


def test_a_transform_follows_what_a_fixed_allocation_reads():
    layer, x, graph = Scaled(), torch.randn(4, 3), copy.deepcopy(GRAPH)

    def at(t):
        return torch.func.functional_call(layer, {"frozen": t}, (x, graph))

    y, t = layer(x, graph), torch.tensor([2.0, 3.0])
    assert_same(torch.func.vmap(at)(t), t[:, None, None] * y)
    assert_same(torch.func.jvp(at, (t[0],), (t[1],))[1], 3 * y)
    assert_same(layer(x, graph), y)


@pytest.mark.parametrize("mode", ["autocast", "jacrev"])
def test_the_first_callers_mode_does_not_stick_to_a_kept_allocation(mode):
    def allocation(self, x, graph):
        a = torch.from_numpy(graph.dense().numpy()).float() / 7
        return (a @ a)[None]

    layer, x = with_allocation(allocation), torch.randn(4, 3)
    if mode == "jacrev":
        torch.func.jacrev(layer)(x, GRAPH)
    else:
        with torch.autocast("cpu", torch.bfloat16):
            layer(x, GRAPH)
    assert_same(layer(x, GRAPH), by_definition(layer, x, GRAPH))


def test_two_layers_of_one_class_keep_their_own_allocations():
    x = torch.randn(4, 3)
    for layer in [Heat(3, 2, times=(1, 2)), Heat(3, 2, times=(3, 4))]:
        assert_same(layer(x, GRAPH), by_definition(layer, x, GRAPH))


def test_a_graph_and_a_layer_do_not_keep_each_other_alive():
    layer, other, graph = Heat(3, 2), Heat(3, 2), path(4)
    layer(torch.randn(4, 3), graph)
    other(torch.randn(4, 3), GRAPH)
    references = weakref.ref(graph), weakref.ref(other)
    del graph, other
    gc.collect()
    assert [reference() for reference in references] == [None, None]


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("cls", [Heat, Shift])
def test_a_users_layer_can_be_traced(cls):
    layer, x, graph = cls(3, 2).requires_grad_(False), torch.randn(12, 3), path(12)
    expected = layer(x.cos(), graph)
    assert_same(torch.jit.trace(lambda x: layer(x, graph), x)(x.cos()), expected)


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore::DeprecationWarning")
def test_a_trace_takes_constant_arcs_and_refuses_them_as_an_input():
    layer, x, arcs = layers.GCN(3, 2).requires_grad_(False), torch.randn(4, 3), GRAPH.edge_index
    expected = layer(x.cos(), arcs)
    assert_same(torch.jit.trace(lambda x: layer(x, arcs), x)(x.cos()), expected)
    for call, argument in [
        (layer, arcs),
        (lambda x, ends: layer(x, Graph(ends, 4)), arcs),
        (lambda x, weight: layer(x, arcs, weight), torch.ones(5)),
    ]:
        with pytest.raises(ValueError, match="can't be among its inputs"):
            torch.jit.trace(call, (x, argument))


def test_a_users_layer_trains_after_inference_mode_and_compiles():
    torch.compiler.reset()
    layer, x, graph = Heat(3, 2), torch.randn(4, 3), copy.deepcopy(GRAPH)
    with torch.inference_mode():
        expected = layer(x, graph)
    y = torch.compile(layer, backend="aot_eager")(x.requires_grad_(), graph)
    y.sum().backward()
    assert_same(y, expected)
    assert x.grad.any()


@pytest.mark.parametrize("name", ["gcn", "chebnet", "gat"])
def test_a_layer_that_has_met_its_graph_compiles_without_a_break(name):
    torch.compiler.reset()
    layer, x = build(name, GRAPH)
    expected = layer(x, GRAPH)
    assert_same(torch.compile(layer, backend="eager", fullgraph=True)(x, GRAPH), expected)


def test_a_compiled_layer_follows_a_change_of_graph():
    torch.compiler.reset()
    layer, x = build("gcn", GRAPH)
    compiled = torch.compile(layer, backend="aot_eager")
    for weights in ([1, 2, 3, 4, 5], [5, 1, 1, 9, 2], [2, 2, 7, 1, 1]):
        graph = Graph(GRAPH.edge_index, 4, weights)
        assert_same(compiled(x, graph), by_definition(layer, x, graph))


@pytest.mark.parametrize(
    ("allocation", "message"),
    [
        (lambda self, x, graph: graph.dense(), r"= \[1, 4, 4\], got \[4, 4\]"),
        (lambda self, x, graph: graph.adjacency(), "got csr_array"),
        (lambda self, x, graph: graph.dense()[None] * self.bias[0], "set fixed = False"),
    ],
)
def test_a_mistaken_allocation_is_named(allocation, message):
    with pytest.raises(ValueError, match=message), torch.no_grad():
        with_allocation(allocation)(torch.randn(4, 3), GRAPH)


def test_a_matrix_in_place_of_a_graph_is_explained():
    with pytest.raises(ValueError, match=r"Graph\.from_sparse"):
        layers.GCN(3, 2)(torch.randn(4, 3), GRAPH.dense().to_sparse())


class Scored(Layer):
    """Its form reads x as `allocation` does, and hands over one of torch's sparse tensors."""

    fixed = False

    def allocation(self, x, graph):
        return (graph.dense() * x.norm(dim=1))[None]

    def form(self, x, graph):
        ends = graph.edge_index
        values = (graph.weight * x.norm(dim=1)[ends[0]]).to(x.dtype)
        return forms.Weighted(sparse_tensor(ends.flip(0), values, (len(x),) * 2))


def test_a_users_form_gets_a_tensor_and_may_give_torchs_sparse_one():
    for x in (torch.randn(4, 3), Sparse.from_tensor(torch.randn(4, 3))):
        assert verify(Scored(3, 2), x, GRAPH).passed
    with pytest.raises(ValueError, match=r"graph\.arcs.*got a csr_array of shape \[4, 4\]"):
        forms.Weighted(GRAPH.adjacency())


def test_a_layer_that_is_slow_for_lack_of_a_form_is_told_so_once(recwarn):
    formless = type("Formless", (Layer,), {"fixed": False, "allocation": Scored.allocation})(3, 2)
    graph, x = Graph.grid(32, 32), torch.randn(1024, 3)
    for layer in (formless, Scored(3, 2)):
        layer(x[:4], GRAPH)
    Scored(3, 2)(x, graph)
    assert not recwarn
    for _ in range(2):
        formless(x, graph)
    assert [warning.category for warning in recwarn] == [SlowLayer]
    assert "define form(x, graph)" in formless.explain(x, graph)


def test_the_budget_counts_slices_batch_and_bytes():
    layer, x = build("gat", GRAPH, batch=(3,))
    size = 3 * 2 * 4 * 4 * 8
    assert layer.materialize(x, GRAPH, budget=size).nbytes == size
    assert layer.materialize(x, GRAPH, budget=size // 2, slices=[1]).nbytes == size // 2
    for options in ({"budget": size - 1}, {"budget": size // 2 - 1, "slices": [1]}):
        with pytest.raises(TooLarge, match="sparse=True"):
            layer.materialize(x, GRAPH, **options)


def test_a_larger_budget_reaches_a_layer_with_no_form_of_its_own(monkeypatch):
    monkeypatch.setattr("unified.layer.BUDGET", 10)
    layer, x = Heat(3, 2), torch.randn(4, 3)
    s = layer.materialize(x, GRAPH, budget=1000)
    assert_same(layer.materialize(x, GRAPH, budget=1000, slices=[1]), s[1:])
    assert_same(layer.materialize(x, GRAPH, budget=1000, sparse=True).to_dense(), s)
    with pytest.raises(TooLarge, match="define form"):
        layer(x, GRAPH)


@pytest.mark.parametrize("slices", [[], [2], [-1], [0.5]])
def test_slices_that_do_not_exist_are_refused(slices):
    with pytest.raises(ValueError, match="0 to 1"):
        Heat(3, 2).materialize(torch.randn(4, 3), GRAPH, slices=slices)


def test_the_narrower_signal_travels_and_sparse_features_stay_sparse(monkeypatch, capsys):
    graph = random_graph(500, 2000)
    for p, q, order in [(256, 4, "mix-first"), (4, 256, "propagate-first")]:
        layer, x = build("gcn", graph, p, q)
        assert layer.explain(x, graph).splitlines()[0] == f"GCN: Weighted form, {order}"
        assert order in capsys.readouterr().out
    monkeypatch.setattr(Sparse, "to_dense", None)
    for name in ("gcn", "gat", "chebnet", "tagcn", "linear"):
        layer, x = build(name, graph, 4, 32)
        assert_same(layer(x.to_sparse(), graph), layer(x, graph))


@pytest.mark.parametrize(
    ("setting", "value"), [("order", "weights-first"), ("backend", "cusparse")]
)
def test_an_order_or_back_end_that_cannot_run_is_an_error(setting, value):
    layer, x = build("gcn", GRAPH)
    setattr(layer, setting, value)
    with pytest.raises(ValueError, match=f"'{value}' can't run"):
        layer(x, GRAPH)


@pytest.mark.parametrize(("q", "p"), [(2, 3), (3, 2)])
def test_contract_is_the_papers_sum(q, p):
    theta, s, x = torch.randn(q, p, 4), torch.randn(7, 4, 5, 6), torch.randn(7, 6, p)
    terms = theta.permute(2, 1, 0)[:, None, None] * s[..., None, None] * x[:, None, None, ..., None]
    assert_same(contract(theta, s, x), terms.sum((1, 3, 4)))
    assert_same(contract(theta, s[0].to_sparse(), x)[0], terms.sum((1, 3, 4))[0])
    with pytest.raises(ValueError, match=r"S \[7, 4, 6, 5\]"):
        contract(theta, s.mT, x)
