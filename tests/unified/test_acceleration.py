import copy
import io

import pytest
import torch
import torch_geometric.nn as gnn
from torch import nn
from torch_geometric import EdgeIndex
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.explain.algorithm.utils import set_masks

from unified import accelerate, left_to_pyg
from unified.graph import edge_index_cache
from unified.graph.pattern import Arcs

# Repeated arcs, repeated loops and an isolated vertex. Every other vertex has arcs both ways.
ENDS = torch.tensor([[0, 1, 2, 0, 3, 0, 1, 1, 2, 2, 4, 5], [1, 2, 0, 2, 0, 1, 1, 1, 1, 3, 5, 4]])
N, E = 7, 12
BATCH = torch.tensor([0, 0, 0, 0, 1, 1, 2])


def drawn(*shape):
    return (torch.rand(*shape, dtype=torch.float64) + 0.2).requires_grad_()


def perceptron(*sizes):
    return nn.Sequential(nn.Linear(*sizes[:2]), nn.ReLU(), nn.Linear(*sizes[1:]))


EXTRAS = {
    "w": lambda: {"edge_weight": drawn(E)},
    "e": lambda: {"edge_attr": drawn(E, 2)},
    "t": lambda: {"edge_type": torch.arange(E) % 3},
    "0": lambda: {"x_0": drawn(N, 4)},
    "l": lambda: {"lambda_max": 1.7},
    "L": lambda: {"lambda_max": drawn(3) + 1, "batch": BATCH},
    "b": lambda: {"batch": BATCH},
}
# How to make each, and the calls to try: a letter for each of EXTRAS, and "-" for none.
SERVED = {
    "gcn": (lambda: gnn.GCNConv(4, 6), "- w"),
    "gcn, no loops": (lambda: gnn.GCNConv(4, 2, add_self_loops=False, bias=False), "- w"),
    "gcn, as given": (lambda: gnn.GCNConv(4, 2, normalize=False), "- w"),
    "cheb": (lambda: gnn.ChebConv(4, 6, 3), "- w wl wL wb"),
    "cheb, rw": (lambda: gnn.ChebConv(4, 2, 3, "rw"), "- w wL"),
    "cheb, D - A": (lambda: gnn.ChebConv(4, 2, 4, None), "- w wl wL wb"),
    "tag": (lambda: gnn.TAGConv(4, 6), "- w"),
    "sg": (lambda: gnn.SGConv(4, 6, 2), "- w"),
    "ssg": (lambda: gnn.SSGConv(4, 6, 0.2, 3), "- w"),
    "appnp": (lambda: gnn.APPNP(3, 0.2), "- w"),
    "lg": (gnn.LGConv, "- w"),
    "sage": (lambda: gnn.SAGEConv(4, 6), "-"),
    "graphconv": (lambda: gnn.GraphConv(4, 6), "- w"),
    "clustergcn": (lambda: gnn.ClusterGCNConv(4, 6, 0.3), "-"),
    "mixhop": (lambda: gnn.MixHopConv(4, 2, [2, 0, 3]), "- w"),
    "le": (lambda: gnn.LEConv(4, 6), "- w"),
    "mf": (lambda: gnn.MFConv(4, 6, 3), "-"),
    "dirgnn": (lambda: gnn.DirGNNConv(gnn.SAGEConv(4, 6), 0.3), "-"),
    "gcn2": (lambda: gnn.GCN2Conv(4, 0.2, 0.5, 2), "0 0w"),
    "gat": (lambda: gnn.GATConv(4, 3, 2, dropout=0.4), "- e"),
    "gat, features": (lambda: gnn.GATConv(4, 3, 2, False, dropout=0.4, edge_dim=2), "e"),
    "gatv2": (lambda: gnn.GATv2Conv(4, 3, 2, dropout=0.4), "-"),
    "gatv2, no bias": (lambda: gnn.GATv2Conv(4, 3, bias=False), "-"),
    "gatv2, features": (lambda: gnn.GATv2Conv(4, 3, 2, False, dropout=0.4, edge_dim=2), "e"),
    "transformer": (lambda: gnn.TransformerConv(4, 3, 2, dropout=0.4), "-"),
    "transformer, mean": (lambda: gnn.TransformerConv(4, 3, 2, False), "-"),
    "agnn": (gnn.AGNNConv, "-"),
    "fa": (lambda: gnn.FAConv(4, dropout=0.4), "0"),
    "feast": (lambda: gnn.FeaStConv(4, 6, 3), "-"),
    "eg": (lambda: gnn.EGConv(4, 6, num_heads=2, num_bases=3), "-"),
    "resgated": (lambda: gnn.ResGatedGraphConv(4, 6), "-"),
    "rgcn": (lambda: gnn.RGCNConv(4, 6, 3), "t"),
    "rgcn, bases": (lambda: gnn.RGCNConv(4, 6, 3, num_bases=2), "t"),
    "rgcn, blocks": (lambda: gnn.FastRGCNConv(4, 6, 3, num_blocks=2), "t"),
    "gmm": (lambda: gnn.GMMConv(4, 6, 2, 3), "e"),
    "nn": (lambda: gnn.NNConv(4, 6, perceptron(2, 5, 24), "mean"), "e"),
    "pdn": (lambda: gnn.PDNConv(4, 6, 2, 5), "e"),
    "gin": (lambda: gnn.GINConv(gnn.MLP([4, 5, 6]), 0.3, train_eps=True), "-"),
    "arma": (lambda: gnn.ARMAConv(4, 6, 2, 3, dropout=0.4), "- w"),
    "arma, one step": (lambda: gnn.ARMAConv(4, 6), "-"),
    "gated": (lambda: gnn.GatedGraphConv(6, 2), "- w"),
    "antisymmetric": (lambda: gnn.AntiSymmetricConv(4, num_iters=2), "- w"),
    "gps": (lambda: gnn.GPSConv(4, gnn.SAGEConv(4, 4), 2), "- b"),
}


def trained(module):
    for parameter in module.parameters():
        nn.init.normal_(parameter, 0.3, 0.5)
    return module.double()


def results(model, *arguments, **options):
    """Return the output and every gradient, under one seed."""
    torch.manual_seed(1)
    y = model(*arguments, **options)
    inputs = [*arguments, *options.values(), *model.parameters()]
    inputs = [value for value in inputs if isinstance(value, torch.Tensor) and value.requires_grad]
    return y, *torch.autograd.grad(y.sin().sum(), inputs, materialize_grads=True)


def assert_equal(ours, theirs):
    for a, b in zip(ours, theirs, strict=True):
        # PyG's gradient is NaN for a weight at a vertex whose degree is 0.
        torch.testing.assert_close(a, torch.where(b.isnan(), a, b), rtol=1e-10, atol=1e-10)
    assert theirs[0].isfinite().all()


def assert_served(model, *arguments, **options):
    fast, passes = accelerate(copy.deepcopy(model)), []
    for layer in fast.modules():
        if isinstance(layer, gnn.MessagePassing):
            layer.propagate = lambda *inputs, **_: passes.append(inputs)
    assert_equal(results(fast, *arguments, **options), results(model, *arguments, **options))
    assert (left_to_pyg(fast), passes) == ({}, [])


@pytest.mark.parametrize(("make", "calls"), SERVED.values(), ids=SERVED)
def test_a_layer_gives_pygs_output_and_gradients_on_its_form(make, calls):
    layer = trained(make())
    for letters in calls.split():
        extras = {k: v for letter in letters.strip("-") for k, v in EXTRAS[letter]().items()}
        assert_served(layer.train(), x=drawn(N, 4), edge_index=ENDS, **extras)
        constant = {k: v.detach() if isinstance(v, torch.Tensor) else v for k, v in extras.items()}
        assert_served(layer.eval(), x=drawn(N, 4), edge_index=ENDS, **constant)
        no_arcs = {k: v[:0] if k.startswith("edge") else v for k, v in constant.items()}
        if getattr(layer, "normalization", "sym"):  # there PyG divides 0 by 0
            assert_served(layer.train(), x=drawn(N, 4), edge_index=ENDS[:, :0], **no_arcs)


MODELS = {
    "GCN": lambda: gnn.GCN(4, 8, 3, 2, dropout=0.3, norm="batch_norm", jk="cat"),
    "GraphSAGE": lambda: gnn.GraphSAGE(4, 8, 2, 2),
    "GAT": lambda: gnn.GAT(4, 8, 2, 2, heads=2, dropout=0.3),
    "GATv2": lambda: gnn.GAT(4, 8, 2, 2, heads=2, v2=True),
    "GIN": lambda: gnn.GIN(4, 8, 2, 2),
    "Sequential": lambda: gnn.Sequential(
        "x, e", [(gnn.GCNConv(4, 8), "x, e -> x"), nn.ReLU(), (gnn.SAGEConv(8, 2), "x, e -> x")]
    ),
}


@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
def test_pygs_models_train_as_before_with_their_own_optimiser(make):
    model, x = make().double(), drawn(N, 4)
    assert_served(model, x, ENDS)
    twin = copy.deepcopy(model)
    for owner, called in ((model, accelerate(model)), (twin, twin)):
        torch.manual_seed(0)
        optimiser = torch.optim.SGD(owner.parameters(), 0.05)
        for _ in range(3):
            optimiser.zero_grad()
            called(x, ENDS).square().mean().backward()
            optimiser.step()
    torch.testing.assert_close(
        accelerate(model).state_dict(), twin.state_dict(), rtol=0, atol=1e-10
    )


@pytest.mark.parametrize("name", ["GCN", "GraphSAGE", "GAT", "GIN"])
def test_an_explanation_is_the_same_and_the_model_is_fast_again_after_it(name, monkeypatch):
    model, x, masks = MODELS[name]().eval(), torch.randn(N, 4), []
    fast = accelerate(model)
    for explained in (copy.deepcopy(model), fast):
        torch.manual_seed(0)
        task = {"mode": "multiclass_classification", "task_level": "node", "return_type": "raw"}
        explainer = Explainer(explained, GNNExplainer(5), "model", task, "attributes", "object")
        explanation = explainer(x, ENDS, index=1)
        masks.append((explanation.edge_mask, explanation.node_mask))
    torch.testing.assert_close(*masks)
    assert masks[1][0].any()
    assert set(left_to_pyg(fast).values()) == {"an explainer has set a mask on its edges"}
    expected = copy.deepcopy(model)(x, ENDS)
    for conv in model.convs:
        monkeypatch.setattr(conv, "propagate", None)
    torch.testing.assert_close(fast(x, ENDS), expected)


def test_the_two_share_all_their_state_and_the_model_stays_on_pyg():
    model, x = MODELS["GCN"](), torch.randn(N, 4)
    fast, calls = accelerate(model), []
    assert isinstance(fast, gnn.GCN)
    assert accelerate(fast) is fast
    assert all(a is b for a, b in zip(fast.parameters(), model.parameters(), strict=True))
    model.eval()
    assert not any(part.training for part in fast.modules())
    fast.double().load_state_dict(MODELS["GCN"]().state_dict())
    fast.convs[1] = gnn.SAGEConv(8, 8).double()
    fast.supports_edge_weight = False
    model.convs[1].propagate = lambda *a, **k: (
        calls.append(1) or type(model.convs[1]).propagate(model.convs[1], *a, **k)
    )
    x = x.double()
    y = fast(x, ENDS)
    assert not calls
    torch.testing.assert_close(model(x, ENDS), y)
    assert calls
    del model.convs[1].propagate
    file = io.BytesIO()
    torch.save(fast, file)
    file.seek(0)
    for other in (torch.load(file, weights_only=False), copy.deepcopy(fast)):
        assert torch.equal(other(x, ENDS), y)
        assert left_to_pyg(other) == {}
    assert len(fast.convs[1:]) == 2
    with pytest.raises(ValueError, match="not the model itself"):
        left_to_pyg(model)


def hooked(register):
    layer = gnn.GCNConv(4, 2)
    register(layer)
    return layer


def masked(layer):
    set_masks(layer, torch.linspace(-2, 2, E).double(), ENDS)
    return layer


class Mine(gnn.GCNConv):
    def message(self, x_j, edge_weight):
        return x_j.square()


X = torch.rand(N, 4, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
LEFT = {
    "no layer replaces GENConv": (lambda: gnn.GENConv(4, 2), (X, ENDS), {}),
    "no layer replaces Mine": (lambda: Mine(4, 2), (X, ENDS), {}),
    "aggr='max'": (lambda: gnn.SAGEConv(4, 2, "max"), (X, ENDS), {}),
    "improved=True": (lambda: gnn.GCNConv(4, 2, improved=True), (X, ENDS), {}),
    "flow=": (lambda: gnn.GCNConv(4, 2, flow="target_to_source"), (X, ENDS), {}),
    "keeps S·x": (lambda: gnn.SGConv(4, 2, cached=True), (X, ENDS), {}),
    "bipartite": (lambda: gnn.SAGEConv(4, 2), ((X, X[:6]), ENDS), {}),
    "size makes": (lambda: gnn.GINConv(nn.Identity()), ((X), ENDS), {"size": (N, None)}),
    "return_attention": (lambda: gnn.GATConv(4, 2), (X, ENDS), {"return_attention_weights": True}),
    "without the arcs' features": (lambda: gnn.GATConv(4, 2, edge_dim=2), (X, ENDS), {}),
    "sparse matrix": (lambda: gnn.SAGEConv(4, 2), (X, torch.eye(N).double().to_sparse()), {}),
    "passing has a hook": (
        lambda: hooked(lambda m: m.register_message_forward_hook(lambda m, i, y: 2 * y)),
        (X, ENDS),
        {},
    ),
    "aggr_module is a Max": (
        lambda: hooked(lambda m: setattr(m, "aggr_module", gnn.MaxAggregation())),
        (X, ENDS),
        {},
    ),
    "alpha is a tensor": (lambda: gnn.APPNP(2, nn.Parameter(torch.tensor(0.1))), (X, ENDS), {}),
    "an explainer": (lambda: masked(gnn.DirGNNConv(gnn.SAGEConv(4, 2))), (X, ENDS), {}),
    "its lin has a hook": (
        lambda: hooked(lambda m: m.lin.register_forward_hook(lambda m, i, y: 2 * y)),
        (X, ENDS),
        {},
    ),
    "its lin is a Parametrized": (
        lambda: hooked(lambda m: nn.utils.parametrizations.weight_norm(m.lin)),
        (X, ENDS),
        {},
    ),
    "its lin is a Sequential": (
        lambda: hooked(lambda m: setattr(m, "lin", nn.Sequential(m.lin, nn.Tanh()))),
        (X, ENDS),
        {},
    ),
}


@pytest.mark.filterwarnings("ignore:Converting sparse tensor", "ignore:Sparse CSR")
@pytest.mark.parametrize("reason", LEFT)
def test_what_no_form_serves_stays_with_pyg_and_is_listed(reason):
    make, arguments, options = LEFT[reason]
    model = nn.ModuleDict({"conv": make()}).double()
    fast = accelerate(model)
    expected = model["conv"](*arguments, **options)
    torch.testing.assert_close(fast["conv"](*arguments, **options), expected, rtol=0, atol=0)
    assert reason in left_to_pyg(fast)["conv"]


def test_a_lazy_layer_is_served_from_its_second_call_and_a_changed_option_is_followed():
    model = gnn.GATConv(-1, 2).double()
    fast = accelerate(model)
    assert "lazy" in left_to_pyg(fast)[""]
    fast(X, ENDS)
    assert left_to_pyg(fast) == {}
    model.negative_slope = 0.9
    torch.testing.assert_close(fast(X - 0.5, EdgeIndex(ENDS)), model(X - 0.5, ENDS))
    assert left_to_pyg(fast) == {}


def test_pygs_own_error_is_raised_for_a_bad_call():
    for error, arguments in ((IndexError, (X[:3], ENDS)), (RuntimeError, (X[:, :3], ENDS))):
        with pytest.raises(error):
            accelerate(gnn.SAGEConv(4, 2).double())(*arguments)


@pytest.mark.parametrize("name", ["gcn", "appnp", "gcn2", "fa", "eg"])
@pytest.mark.parametrize("first", ["fast", "model"])
def test_a_cached_layer_keeps_its_first_graph_until_it_is_reset(name, first):
    model = trained(SERVED[name][0]()).eval()
    model.cached, options = True, {"x_0": X.cos()} if name in ("gcn2", "fa") else {}
    twin, fast = copy.deepcopy(model), accelerate(model)
    expected = twin(X, edge_index=ENDS, **options)
    {"fast": fast, "model": model}[first](X, edge_index=ENDS, **options)
    torch.testing.assert_close(fast(X, edge_index=ENDS[:, :3], **options), expected)
    fast.reset_parameters()
    twin.reset_parameters()
    twin.load_state_dict(fast.state_dict())
    options["edge_index"] = ENDS[:, :3]
    torch.testing.assert_close(fast(X, **options), twin(X, **options))
    assert left_to_pyg(fast) == {}


def test_the_layers_of_a_model_share_one_index_which_follows_a_change(monkeypatch):
    indexed, index = [], Arcs.index
    monkeypatch.setattr(Arcs, "index", lambda *inputs: indexed.append(1) or index(*inputs))
    edge_index_cache._recent.clear()
    model = MODELS["GCN"]().double().eval()
    fast, ends = accelerate(model), ENDS.clone()
    for count in (1, 2):
        for _ in range(3):
            torch.testing.assert_close(fast(X, ends), model(X, ends))
        assert len(indexed) == count
        ends.numpy()[0, 0] = 6


def test_it_runs_in_inference_mode_under_autocast_and_compiled():
    model = MODELS["GAT"]().eval()
    fast, x, ends = accelerate(model), X.float(), ENDS.flip(1)
    with torch.inference_mode():
        fast(x, ends.clone())
    fast(x, ends).sum().backward()
    torch.testing.assert_close(torch.compile(fast, backend="eager")(x, ends), model(x, ends))
    with torch.autocast("cpu"):
        assert torch.equal(fast(x, ends), model(x, ends))


class Choosy(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = gnn.SAGEConv(4, 4)

    def forward(self, x, edge_index):
        return self.conv(x, edge_index) if type(self.conv) in {gnn.SAGEConv} else x


def test_a_model_may_ask_a_layers_type_and_view_its_output():
    x = torch.randn(N, 3, 4).transpose(0, 1)
    model = Choosy()
    fast = accelerate(model)
    torch.testing.assert_close(fast(x, ENDS).view(3, -1), model(x, ENDS).view(3, -1))
    assert left_to_pyg(fast) == {}
    assert type(fast).forward is Choosy.forward
    compiled = accelerate(torch.compile(model, backend="eager"))
    assert "compiled first" in left_to_pyg(compiled)["_orig_mod.conv"]


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore::DeprecationWarning")
def test_a_trace_takes_another_graph():
    model = Choosy().double()
    fast, other = accelerate(model), ENDS.roll(1, 0)
    traced = torch.jit.trace(fast, (X, ENDS), check_trace=False)
    torch.testing.assert_close(traced(X, other), model(X, other))
