import copy
import dataclasses

import pytest
import torch

from tests.unified.cases import (
    KINDS,
    NAMES,
    Heat,
    assert_passes,
    build,
    directed,
    needs_torch_sparse,
    path,
    random_graph,
)
from unified import Graph, Layer, Sparse, forms, layers, verify
from unified.kernels import numba_backend
from unified.pyg import Reference
from unified.verification import checks, evaluation, stages
from unified.verification.problems import Problem

GRAPH = KINDS["directed"]


class Transposed(layers.GCN):
    def allocation(self, x, graph):
        return super().allocation(x, graph).mT


class RowNormalised(layers.GCN):
    def allocation(self, x, graph):
        a = graph.dense() + torch.eye(graph.num_vertices)
        return (a / a.sum(1, keepdim=True))[None]


class Loopless(layers.GCN):
    def form(self, x, graph):
        return forms.Weighted(layers.TAGCN(1, 1).form(x, graph).operator)


class Detached(layers.GAT):
    def allocation(self, x, graph):
        return super().allocation(x, graph).detach()


class Biasless(layers.GCN):
    def forward(self, x, graph):
        return super().forward(x, graph) - self.bias


class Nudged(layers.GCN):
    def allocation(self, x, graph):
        return super().allocation(x, graph) * (1 + 1e-8)


class WrongTwice(Loopless):
    def allocation(self, x, graph):
        return layers.TAGCN(1, 1).allocation(x, graph)[1:2]


@pytest.mark.parametrize(
    ("cls", "culprit"),
    [
        (Transposed, "dense"),
        (RowNormalised, "dense"),
        (Loopless, "optimised"),
        (Detached, "dense"),
        (Biasless, "optimised"),
        (Nudged, "dense"),
    ],
)
def test_a_planted_fault_fails_and_its_route_is_named(cls, culprit):
    report = verify(cls(3, 2), torch.randn(4, 3), GRAPH)
    assert not report.passed
    assert not report
    assert set.intersection(*(set(failure.routes) for failure in report.failures)) == {culprit}
    assert "MISMATCH" in str(report)


def test_a_fault_shared_by_both_of_our_routes_is_caught_by_the_reference():
    failed = {c.routes for c in verify(WrongTwice(3, 2), torch.randn(4, 3), GRAPH).failures}
    assert ("optimised", "reference") in failed
    assert ("dense", "optimised") not in failed


@pytest.mark.parametrize("seed", range(3))
def test_the_references_own_rounding_is_no_mismatch(seed):
    torch.manual_seed(seed)
    pixels = torch.cartesian_prod(torch.arange(16.0), torch.arange(16.0))
    graph = Graph.knn(pixels.numpy(), 8)
    assert_passes(verify(layers.ChebNet(1, 10, terms=25), torch.rand(2, 256, 1), graph))


def off_in_float32(y):
    return y * (1 + 3e-5) if y.dtype == torch.float32 else y


class RoughReference(layers.GCN):
    def reference(self):
        exact = super().reference()
        return dataclasses.replace(
            exact, call=lambda *arguments: off_in_float32(exact.call(*arguments))
        )


class RoughForm(layers.GCN):
    def forward(self, x, graph):
        return off_in_float32(super().forward(x, graph))


def test_a_rough_reference_is_computed_in_float64_and_the_limit_stays():
    report = verify(RoughReference(3, 2), torch.randn(4, 3), GRAPH)
    assert_passes(report)
    assert any("computed in float64" in note for note in report.notes)
    assert {c.tolerance for c in report.comparisons} == {1e-10, 1e-5}


def test_rounding_of_our_own_is_not_excused():
    report = verify(RoughForm(3, 2), torch.randn(4, 3), GRAPH)
    assert (("optimised", "reference"), torch.float32) in {
        (c.routes, c.dtype) for c in report.failures
    }
    assert not any("computed in float64" in note for note in report.notes)


def test_detached_attention_fails_on_gradients_alone():
    failures = verify(Detached(3, 2), torch.randn(4, 3), GRAPH).failures
    expected = {f"gradient of {name}" for name in ("x", "weight", "att_src", "att_dst")}
    assert {c.quantity for c in failures} == expected


def test_the_report_says_where_and_by_how_much():
    class OneEntry(layers.GCN):
        def forward(self, x, graph):
            y = super().forward(x, graph).clone()
            y[2, 1] += 0.5
            return y

    failure = verify(OneEntry(3, 2), torch.randn(4, 3), GRAPH).failures[0]
    assert (failure.routes, failure.quantity) == (("dense", "optimised"), "output")
    assert failure.where == (2, 1)
    assert failure.values[1] - failure.values[0] == pytest.approx(0.5)
    assert "at [2, 1]" in str(failure)


def test_every_pair_is_compared_on_everything_at_the_stated_tolerances():
    layer, x = build("chebnet", GRAPH)
    comparisons = verify(layer.requires_grad_(False), x, GRAPH).comparisons
    assert {(c.routes, c.quantity, c.dtype, c.tolerance) for c in comparisons} == {
        (routes, quantity, *limit)
        for routes in [("dense", "optimised"), ("dense", "reference"), ("optimised", "reference")]
        for quantity in ["output", "gradient of x", "gradient of weight", "gradient of bias"]
        for limit in [(torch.float64, 1e-10), (torch.float32, 1e-5)]
    }


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_errors_are_relative(scale):
    x = torch.randn(4, 3) * scale
    assert_passes(verify(layers.GCN(3, 2), x, GRAPH))
    assert "output" in {c.quantity for c in verify(Transposed(3, 2), x, GRAPH).failures}


@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
@pytest.mark.parametrize("where", ["x", "weight", "bias"])
def test_nan_and_infinity_fail(where, bad):
    layer, x = build("gcn", GRAPH)
    (x if where == "x" else getattr(layer, where)).data.view(-1)[0] = bad
    report = verify(layer, x, GRAPH)
    assert not report.passed
    assert str(report).startswith(f"GCN: {where} is not finite: it holds {bad} at [0")


class ByDegree(Layer):
    """S = D⁻¹A, which is not defined on a vertex that no arc reaches."""

    def allocation(self, x, graph):
        return (graph.dense() / graph.dense().sum(1, keepdim=True))[None]


@pytest.mark.parametrize("memory", [2000, checks.MEMORY])
def test_an_allocation_that_is_not_finite_is_named(memory):
    report = verify(ByDegree(3, 2), torch.randn(4, 3), GRAPH, memory=memory)
    assert not report.passed
    assert str(report) == "ByDegree: S is not finite: it holds nan at [0, 3, 0]"


def test_a_layer_that_is_not_defined_on_a_part_is_checked_whole():
    ring = directed([(i, (i + 1) % 40) for i in range(40)], 40)
    report = verify(ByDegree(3, 2), torch.randn(40, 3), ring, memory=20_000)
    assert_passes(report)
    assert "not defined on a part" in str(report)


class OwnGraph(Layer):
    """S = A, with a form and a reference that hold the graph which the layer was made for."""

    def __init__(self, in_channels, graph):
        super().__init__(in_channels, 2, bias=False)
        self.register_buffer("a", graph.dense().float())

    def allocation(self, x, graph):
        return graph.dense()[None]

    def form(self, x, graph):
        return forms.Dense(self.a[None])

    def reference(self):
        module = torch.nn.Linear(self.in_channels, 2, bias=False)
        weights = {"weight": self.weight[:, :, 0]}
        return Reference(module, weights, lambda module, x, graph: self.a @ module(x))


@pytest.mark.parametrize("memory", [20_000, 700_000, 900_000])
def test_a_layer_made_for_one_graph_passes_on_any_allowance(memory):
    graph = random_graph(40, 100)
    assert_passes(verify(OwnGraph(80, graph), torch.randn(3, 40, 80), graph, memory=memory))


@pytest.mark.parametrize("factor", [1, 2])
def test_such_a_layer_meets_its_definition_on_features_that_stay_sparse(factor, monkeypatch):
    graph, x = random_graph(40, 100), torch.randn(40, 80).relu().to_sparse()
    layer, dense = OwnGraph(80, graph), Sparse.to_dense
    layer.a *= factor
    monkeypatch.setattr(Sparse, "to_dense", lambda x: dense(x) if x.shape[0] < 40 else None)
    report = verify(layer, x, graph, memory=20_000)
    assert {c.routes for c in report.comparisons} == {("dense", "optimised")}
    assert report.passed == (factor == 1)


def test_the_part_holds_a_loop_a_hub_and_an_isolated_vertex_if_the_graph_does():
    arcs = [*((i, i + 1) for i in range(998)), (700, 700), *((i, 300) for i in range(290, 298))]
    whole = Problem(layers.GCN(3, 2), torch.randn(1000, 3), directed(arcs, 1000))
    a = whole.part(lambda part: part.x.shape[0] <= 64).graph.dense()
    assert (a.trace(), a.sum(1).max(), int((a.sum(0) + a.sum(1) == 0).sum())) == (1, 9, 1)


def test_a_frozen_parametrised_theta_still_has_its_gradients_compared():
    layer = torch.nn.utils.parametrizations.weight_norm(layers.GCN(3, 2)).requires_grad_(False)
    report = verify(layer, torch.randn(4, 3), GRAPH)
    assert_passes(report)
    assert sum("original" in name for name in {c.quantity for c in report.comparisons}) == 2


def test_sparse_features_made_in_inference_mode():
    with torch.inference_mode():
        x = torch.randn(200, 3).to_sparse()
        assert_passes(verify(layers.GCN(3, 2), x, path(200), memory=50_000))


@pytest.mark.parametrize("sparse", [False, True])
def test_short_of_memory_a_fault_of_the_kernels_at_full_size_is_still_found(sparse, monkeypatch):
    graph, x = random_graph(200, 600), torch.randn(200, 3)
    x = x.to_sparse() if sparse else x
    report = verify(layers.GCN(3, 2), x, graph, memory=50_000)
    assert_passes(report)
    routes = {c.routes for c in report.comparisons}
    assert {("optimised", "optimised on torch"), ("dense", "reference")} <= routes
    right = numba_backend.product
    monkeypatch.setattr(
        numba_backend, "product", lambda rows, *rest: right(rows, *rest) + (rows.count > 100)
    )
    failed = {c.routes for c in verify(layers.GCN(3, 2), x, graph, memory=50_000).failures}
    assert failed == {("optimised", "optimised on torch")}


def test_the_layer_and_the_random_generator_are_left_alone():
    layer, x = build("gat", GRAPH, dtype=torch.float32, dropout=0.5)
    before, state = copy.deepcopy(layer.state_dict()), torch.get_rng_state()
    with torch.inference_mode():
        assert_passes(verify(layer, x, GRAPH))
    assert torch.equal(torch.get_rng_state(), state)
    assert layer.training
    assert layer.weight.grad is None
    torch.testing.assert_close(layer.state_dict(), before, rtol=0, atol=0)


@pytest.fixture
def small_budget(monkeypatch):
    monkeypatch.setattr(stages, "DENSE_BUDGET", 20_000)


@pytest.mark.usefixtures("small_budget")
@pytest.mark.parametrize("name", NAMES)
def test_over_budget_the_dense_route_runs_on_a_smaller_problem(name):
    graph = random_graph(60, 200)
    layer, x = build(name, graph, batch=(3,))
    report = verify(layer, x, graph, dtypes=[torch.float64])
    assert_passes(report)
    assert "over budget" in str(report)
    assert ("dense", "optimised") in {c.routes for c in report.comparisons}


@pytest.mark.usefixtures("small_budget")
def test_the_smaller_problem_keeps_enough_arcs_to_show_a_fault():
    graph = directed([(900, 950), (950, 999), (900, 999)], 1000)
    report = verify(Transposed(3, 2), torch.randn(1000, 3), graph)
    assert "over budget" in str(report)
    assert not report.passed


@pytest.mark.usefixtures("small_budget")
@pytest.mark.parametrize("name", ["gcn", "polynomial"], ids=["with a reference", "without"])
def test_a_nan_outside_the_smaller_problem_still_fails(name):
    graph = directed([(0, 1)], 200)
    layer, x = build(name, graph)
    x[-1] = torch.nan
    assert not verify(layer, x, graph).passed


@pytest.mark.usefixtures("small_budget")
def test_without_a_reference_two_orders_check_each_other_at_full_size(monkeypatch):
    assert_passes(verify(Heat(3, 2), torch.randn(200, 3), path(200)))
    right = forms.Recurrence._propagate_first

    def wrong_when_large(self, theta, x, *rest):
        return right(self, theta, x, *rest) + (len(x) > 100)

    monkeypatch.setattr(forms.Recurrence, "_propagate_first", wrong_when_large)
    layer = layers.Polynomial(3, 2)
    layer.order = "propagate-first"
    assert not verify(layer, torch.randn(200, 3), path(200)).passed


@pytest.mark.parametrize("name", sorted(set(NAMES) - {"fc", "conv"}))
def test_past_max_arcs_no_route_sees_the_whole_graph(name, monkeypatch):
    graph, sizes = random_graph(60, 200), []
    layer, x = build(name, graph, batch=(3,))

    def evaluate(route, problem, with_gradients, run=evaluation._evaluate):
        sizes.append(problem.arcs)
        return run(route, problem, with_gradients)

    monkeypatch.setattr(evaluation, "_evaluate", evaluate)
    report = verify(layer, x, graph, dtypes=[torch.float64], max_arcs=300)
    assert_passes(report)
    assert 0 < max(sizes) <= 300
    assert "nothing was compared at full size" in str(report)


@pytest.mark.parametrize("cls", [Transposed, RowNormalised, Loopless, Detached, Biasless, Nudged])
def test_a_fault_is_found_on_a_sample(cls):
    graph = random_graph(400, 2000, graph_type=directed)
    report = verify(cls(3, 2), torch.randn(400, 3), graph, max_arcs=300)
    assert "nothing was compared at full size" in str(report)
    assert not report.passed


def test_a_layer_that_runs_only_on_its_own_graph_is_not_sampled():
    class Tied(layers.GCN):
        def form(self, x, graph):
            if graph.num_vertices != 60:
                raise ValueError("it was made for another graph")
            return super().form(x, graph)

    report = verify(Tied(3, 2), torch.randn(60, 3), random_graph(60, 200), max_arcs=100)
    assert_passes(report)
    assert "sample" not in str(report)


def test_layers_of_the_papers_size_are_checked():
    for layer, x in [
        (layers.FC(784, 512), torch.randn(4, 784, 1)),
        (layers.Conv(1, 4, shape=(28, 28), kernel_size=5), torch.randn(4, 784, 1)),
    ]:
        report = verify(layer, x)
        assert_passes(report)
        assert "over budget" in str(report)


def test_kinks_leave_large_gradients_to_float64(monkeypatch):
    monkeypatch.setattr(evaluation, "KINK_LIMIT", 5)
    report = verify(Detached(3, 2), torch.randn(4, 3), GRAPH)
    assert {c.dtype for c in report.failures} == {torch.float64}
    assert "float64 only" in str(report)


def test_an_input_on_a_kink_is_no_mismatch_and_a_fault_beside_it_still_is(monkeypatch):
    complete = Graph(torch.ones(9, 9).fill_diagonal_(0).nonzero().T, 9)

    def on_kinks(seed):
        """What goes into each ReLU is a sum of 0, but for rounding."""
        torch.manual_seed(seed)
        layer, x = layers.GIN(8, 4, bias=False), torch.randn(9, 8)
        return verify(layer, x - x.mean(0), complete)

    reports = [*map(on_kinks, range(3))]
    assert all(report.passed for report in reports)
    assert any("lay on a kink" in str(report) for report in reports)
    wrong = verify(Detached(3, 2), torch.randn(4, 3), GRAPH, dtypes=[torch.float32])
    assert not wrong.passed
    monkeypatch.setattr(evaluation, "KINK_TRIES", 0)
    assert not all(on_kinks(seed).passed for seed in range(3))


def test_bad_input_is_refused():
    layer, x = build("gcn", GRAPH)
    for arguments, options, message in [
        ((x, GRAPH), {"dtypes": [torch.float16]}, "dtypes"),
        ((x, GRAPH), {"max_arcs": 0}, "max_arcs"),
        ((x[None][:0], GRAPH), {}, "nothing to compare"),
        ((x.numpy(), GRAPH), {}, "as a tensor"),
        ((x[1:], GRAPH), {}, "shape"),
        ((x,), {}, r"unified\.Graph"),
    ]:
        with pytest.raises(ValueError, match=message):
            verify(layer, *arguments, **options)


def test_indexed_sparse_features_get_a_route_of_their_own():
    layer, x = build("gcn", GRAPH)
    assert "optimised on sparse x" in str(verify(layer, Sparse.from_tensor(x), GRAPH))


@needs_torch_sparse
@pytest.mark.parametrize("name", ["gcn", "tagcn", "gat"])
def test_torch_sparse_is_a_further_reference(name):
    for graph in (GRAPH, KINDS["isolated"], KINDS["no edges"], Graph([[0], [1]], 2, [0])):
        layer, x = build(name, graph, batch=(2,))
        report = verify(layer, x, graph)
        assert_passes(report)
        assert ("optimised", "torch-sparse") in {c.routes for c in report.comparisons}
    layer, x = build(name, KINDS["loops"])
    assert "torch-sparse is left out" in str(verify(layer, x, KINDS["loops"]))


@pytest.mark.parametrize("side", [3, 30])
def test_the_notes_warn_of_a_layer_that_follows_the_numbering(side):
    class Lower(Layer):
        def allocation(self, x, graph):
            return graph.dense().tril()[None]

    graph, x = Graph.grid(side, side), torch.ones(side * side, 2)
    report = verify(Lower(2, 3), x, graph)
    assert report.passed
    assert "not equivariant" in report.notes[0]
    assert "not equivariant" not in str(verify(layers.GCN(2, 3), x, graph))
