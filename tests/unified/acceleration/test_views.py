"""The accelerated model in all the places where a PyG model goes."""

import copy
import io
import sys
import types

import pytest
import torch
import torch_geometric.nn as gnn
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch_geometric import EdgeIndex
from torch_geometric.explain import Explainer, GNNExplainer

from tests.unified.acceleration.comparing import (
    ENDS,
    C,
    N,
    assert_equal,
    drawn,
    results,
    trained,
    unfused,
)
from unified import accelerate, left_to_pyg
from unified.acceleration import context, wiring
from unified.kernels import backends

X = torch.rand(N, C, dtype=torch.float64, generator=torch.Generator().manual_seed(0))


def ran_a_kernel(call):
    with backends.watched() as use:
        call()
    return bool(use.ran)


def test_the_two_share_all_their_state_and_the_model_stays_on_pyg():
    model = gnn.GCN(C, C, 3)
    fast = accelerate(model)
    assert isinstance(fast, gnn.GCN)
    assert accelerate(fast) is fast
    assert all(a is b for a, b in zip(fast.parameters(), model.parameters(), strict=True))
    model.eval()
    assert not any(part.training for part in fast.modules())
    fast.double().load_state_dict(gnn.GCN(C, C, 3).state_dict())
    fast.convs[1] = gnn.SAGEConv(C, C).double()
    fast.supports_edge_weight = False
    assert ran_a_kernel(lambda: fast.convs[1](X, ENDS))
    assert not ran_a_kernel(lambda: model(X, ENDS))
    y = fast(X, ENDS)
    torch.testing.assert_close(model(X, ENDS), y)
    file = io.BytesIO()
    torch.save(fast, file)
    file.seek(0)
    for other in (torch.load(file, weights_only=False), copy.deepcopy(fast)):
        assert torch.equal(other(X, ENDS), y)
        assert left_to_pyg(other) == {}
    assert len(fast.convs[1:]) == 2
    with pytest.raises(ValueError, match="not the model itself"):
        left_to_pyg(model)


def test_a_hook_knows_its_module_and_a_layer_that_escapes_is_listed():
    model, seen = Choosy().double(), []
    names = {module: name for name, module in model.named_modules()}
    model.conv.register_forward_hook(lambda module, *_: seen.append(names[module]))
    model.in_a_list = [model.conv]
    fast = accelerate(model)
    fast.in_a_list[0](X, ENDS)
    assert "not been called through" in left_to_pyg(fast)["conv"]
    fast(X, ENDS)
    assert (seen, left_to_pyg(fast)) == (["conv", "conv"], {})


def test_a_small_graph_runs_on_pyg_and_is_not_listed(monkeypatch):
    monkeypatch.undo()
    fast, arcs = accelerate(gnn.SAGEConv(C, C).double()), context.FEWEST_ARCS["cpu"]
    assert not ran_a_kernel(lambda: fast(X, torch.randint(N, (2, arcs - 1))))
    assert ran_a_kernel(lambda: fast(X, torch.randint(N, (2, arcs))))
    assert left_to_pyg(fast) == {}


ALTERATIONS = {
    "a bias": lambda m: setattr(m, "lin", nn.Linear(C, C)),
    "a chain": lambda m: setattr(m, "lin", nn.Sequential(m.lin, nn.Tanh())),
    "its own update": lambda m: setattr(m, "update", lambda inputs: inputs.tanh()),
    "its own map": lambda m: setattr(m.lin, "forward", torch.sin),
    "a forward hook": lambda m: m.lin.register_forward_hook(lambda m, i, y: 2 * y),
    "a backward hook": lambda m: m.lin.register_full_backward_pre_hook(lambda m, g: (2 * g[0],)),
    "a hook on sums": lambda m: m.register_aggregate_forward_hook(lambda m, i, y: 2 * y),
    "a mean": lambda m: setattr(m, "aggr_module", gnn.MeanAggregation()),
    "decomposed": lambda m: setattr(m, "decomposed_layers", 2),
}


@pytest.mark.parametrize("name", ALTERATIONS)
def test_an_altered_layer_is_still_fused(name):
    layer = gnn.GCNConv(C, C)
    fast = accelerate(layer)
    fast(X.float(), ENDS)
    ALTERATIONS[name](layer)
    x = drawn(N, C)
    assert_equal(results(fast.double(), x, ENDS), results(layer, x, ENDS))
    assert ran_a_kernel(lambda: fast(x, ENDS))
    assert left_to_pyg(fast) == {}


def test_an_option_that_is_a_tensor_is_followed():
    layer = trained(gnn.GCN2Conv(C, 0.1))
    layer.alpha, fast = torch.tensor(0.1), accelerate(layer)
    for _ in range(2):
        torch.testing.assert_close(fast(X, X.cos(), ENDS), layer(X, X.cos(), ENDS))
        layer.alpha += 0.3


@pytest.mark.filterwarnings("ignore:.*weight_norm. is deprecated")
@pytest.mark.parametrize("norm", [nn.utils.parametrizations.weight_norm, nn.utils.weight_norm])
@pytest.mark.parametrize(("part", "name"), [("lin", "weight"), ("", "att_src")])
@pytest.mark.parametrize("first", [True, False])
def test_weights_can_be_normalised_before_or_after(norm, part, name, first):
    layer, x = trained(gnn.GATConv(C, C)), drawn(N, C)
    if first:
        norm(layer.get_submodule(part), name)
    fast = accelerate(layer)
    if not first:
        norm(fast.get_submodule(part), name)
    assert_equal(results(fast, x, ENDS), results(layer, x, ENDS))


def hooked():
    layer = gnn.GCNConv(C, C)
    layer.register_message_forward_hook(lambda m, i, y: 2 * y)
    return layer


LEFT = {
    "the aggregation 'max' built": (lambda: gnn.SAGEConv(C, 2, "max"), X, ENDS),
    "the aggregation 'min' built": (lambda: gnn.SAGEConv(4, 2, "min"), X[:, :4], ENDS),
    "a hook reads its messages": (hooked, X, ENDS),
    "sparse matrix": (lambda: gnn.SAGEConv(C, 2), X, torch.eye(N).double().to_sparse()),
    "gathers from torch.bfloat16": (lambda: gnn.SAGEConv(C, 2), X.bfloat16(), ENDS),
}


@pytest.mark.filterwarnings("ignore:Converting sparse tensor", "ignore:Sparse CSR")
@pytest.mark.parametrize("reason", LEFT)
def test_what_stays_with_pyg_is_listed_with_its_cause(reason):
    make, x, graph = LEFT[reason]
    model = nn.ModuleDict({"conv": make()}).to(x.dtype)
    fast = accelerate(model)
    torch.testing.assert_close(fast["conv"](x, graph), model["conv"](x, graph))
    assert reason in left_to_pyg(fast)["conv"]


@pytest.mark.parametrize("make", [gnn.SAGEConv, gnn.GCNConv, gnn.GATConv])
@pytest.mark.parametrize("use_reentrant", [False, True])
def test_a_lazy_layer_under_a_checkpoint_has_pygs_first_gradient(make, use_reentrant):
    gradients = []
    for wrap in (accelerate, lambda layer: layer):
        torch.manual_seed(0)
        x, layer = X.clone().requires_grad_(), wrap(make(-1, 4).double())
        checkpoint(layer, x, ENDS, use_reentrant=use_reentrant).sin().sum().backward()
        gradients.append([x.grad, *(parameter.grad for parameter in layer.parameters())])
    assert_equal(*gradients)


def test_attention_weights_are_pygs_and_can_be_differentiated_by():
    layer, x = trained(gnn.GATConv(C, 9, 2)), drawn(N, C)

    def attention(model):
        y, (ends, alpha) = model(x, ENDS, return_attention_weights=True)
        returned = ends.clone(), alpha, *torch.autograd.grad(y.sin().sum(), alpha)
        ends.zero_()  # which must not change a later call
        return returned

    fast = accelerate(layer)
    for _ in range(2):
        assert_equal(attention(fast), attention(layer))
    assert left_to_pyg(fast) == {}


@pytest.mark.parametrize("make", [gnn.GCN, gnn.GAT])
def test_an_explanation_is_the_same_and_the_model_is_fast_after_it(make):
    model, masks = make(C, C, 2).double().eval(), []
    fast = accelerate(model)
    for explained in (copy.deepcopy(model), fast):
        torch.manual_seed(0)
        task = {"mode": "multiclass_classification", "task_level": "node", "return_type": "raw"}
        explainer = Explainer(explained, GNNExplainer(5), "model", task, "attributes", "object")
        explanation = explainer(X, ENDS, index=1)
        masks.append((explanation.edge_mask, explanation.node_mask))
    torch.testing.assert_close(*masks)
    assert masks[1][0].any()
    assert ran_a_kernel(lambda: fast(X, ENDS))


def test_pygs_own_error_is_raised_for_a_bad_call():
    fast = accelerate(gnn.SAGEConv(C, 2).double())
    for x, ends in ((X[:3], ENDS), (X, ENDS - 1)):
        with pytest.raises(IndexError, match="in 'edge_index'"):
            fast(x, ends)
    with pytest.raises(RuntimeError):
        fast(X[:, :3], ENDS)
    with pytest.raises(ValueError, match="invalid 'dim_size'"):
        fast((X, X[:3]), ENDS)


@pytest.mark.parametrize("ends", [EdgeIndex(ENDS), ENDS.T.contiguous().T, ENDS[:, :0]])
def test_an_edge_index_may_come_in_any_of_its_forms(ends):
    assert unfused(trained(gnn.SAGEConv(C, C)), drawn(N, C), ends) == ""


def test_the_layers_of_a_model_share_one_index_which_follows_a_change(monkeypatch):
    indexed, index = [], wiring.Pattern
    monkeypatch.setattr(wiring, "Pattern", lambda *inputs: indexed.append(1) or index(*inputs))
    model = gnn.GCN(C, C, 3).double()
    fast, ends, weights = accelerate(model), ENDS.clone(), torch.ones(ENDS.shape[1]).double()
    for count in (1, 2):
        for _ in range(3):
            torch.testing.assert_close(fast(X, ends, weights), model(X, ends, weights))
            weights.numpy()[1] += 1
        assert len(indexed) == count
        ends.numpy()[0, 0] = 6


def test_it_runs_in_inference_mode_and_under_autocast_and_transforms():
    model = gnn.GAT(C, C, 2, heads=2).eval()
    fast, x = accelerate(model), X.float()
    with torch.inference_mode():
        torch.testing.assert_close(fast(x, ENDS.clone()), model(x, ENDS))
    fast(x, ENDS).sum().backward()
    assert left_to_pyg(fast) == {}
    with torch.autocast("cpu"):
        assert torch.equal(fast(x, ENDS), model(x, ENDS))
    assert "autocast" in left_to_pyg(fast)["convs.0"]
    jacobians = [torch.func.jacrev(each)(x, ENDS) for each in (fast, model)]
    torch.testing.assert_close(*jacobians)
    assert "torch.func" in left_to_pyg(fast)["convs.0"]
    vectorised = torch.autograd.functional.jacobian(lambda x: fast(x, ENDS), x, vectorize=True)
    torch.testing.assert_close(vectorised, jacobians[1])


class Choosy(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = gnn.SAGEConv(C, C)

    def forward(self, x, edge_index):
        return self.conv(x, edge_index) if type(self.conv) in {gnn.SAGEConv} else x


def test_a_model_may_ask_a_layers_type_and_view_its_output():
    x = torch.randn(N, 3, C).transpose(0, 1)
    model = Choosy()
    fast = accelerate(model)
    torch.testing.assert_close(fast(x, ENDS).view(3, -1), model(x, ENDS).view(3, -1))
    assert left_to_pyg(fast) == {}
    assert type(fast).forward is Choosy.forward
    compiled = accelerate(torch.compile(model, backend="eager"))
    torch.testing.assert_close(compiled(x, ENDS), model(x, ENDS))
    assert "compiled" in left_to_pyg(compiled)["_orig_mod.conv"]


EXPORTS = {
    "compile": lambda fast: torch.compile(fast, backend="eager", fullgraph=True),
    "script": torch.jit.script,
    "trace": lambda fast: torch.jit.trace(fast, (X, ENDS), check_trace=False),
}


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("how", EXPORTS)
@pytest.mark.parametrize("make", [lambda: gnn.SAGEConv(C, C), lambda: gnn.GraphSAGE(C, C, 2)])
def test_it_can_be_compiled_and_then_takes_another_graph(how, make):
    model = make().double()
    exported = EXPORTS[how](accelerate(model))
    for ends in (ENDS, ENDS.roll(1, 0)):
        torch.testing.assert_close(exported(X, ends), model(X, ends))


def test_pygs_summary_is_the_same(monkeypatch):
    rows_alone = types.SimpleNamespace(tabulate=lambda rows, **_: rows)
    monkeypatch.setitem(sys.modules, "tabulate", rows_alone)
    model = gnn.GCN(C, C, 2).double()
    assert gnn.summary(accelerate(model), X, ENDS) == gnn.summary(model, X, ENDS)


def test_a_device_without_kernels_is_left_to_pyg():
    fast = accelerate(gnn.SAGEConv(C, 4).to("meta"))
    assert fast(X.float().to("meta"), ENDS.to("meta")).shape == (N, 4)
    assert "no kernels for the device meta" in left_to_pyg(fast)[""]
