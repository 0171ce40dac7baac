"""Each of PyG's layers and models gives PyG's outputs and gradients, fused or not."""

import copy
import inspect

import pytest
import torch
import torch_geometric.nn as gnn
from torch import nn

from tests.unified.acceleration.comparing import ENDS, C, E, N, drawn, positive, trained, unfused
from unified import accelerate, left_to_pyg

BATCH = torch.tensor([0, 0, 0, 0, 1, 1, 1, 2])
DEGREES = torch.tensor([2, 3, 1, 1, 1])


def perceptron(*sizes):
    return nn.Sequential(nn.Linear(*sizes[:2]), nn.ReLU(), nn.Linear(*sizes[1:]))


EXTRAS = {
    "w": lambda: {"edge_weight": positive(E)},
    "c": lambda: {"edge_weight": positive(E).detach()},
    "e": lambda: {"edge_attr": positive(E, 2)},
    "t": lambda: {"edge_type": torch.arange(E) % 3},
    "n": lambda: {"node_type": torch.arange(N) % 2},
    "0": lambda: {"x_0": drawn(N, C)},
    "l": lambda: {"lambda_max": 1.7},
    "L": lambda: {"lambda_max": positive(3) + 1, "batch": BATCH},
    "b": lambda: {"batch": BATCH},
    "p": lambda: {"pos": drawn(N, 3)},
    "o": lambda: {"normal": drawn(N, 3)},
    "2": lambda: {"x": (drawn(N, C), drawn(6, C))},
    "B": lambda: {"x": drawn(3, N, C)},
    "D": lambda: {"x": drawn(N, 3, C)},
}
# How to make each, and the calls to try: a letter for each of EXTRAS, and "-" for none.
FUSED = [
    (lambda: gnn.GCNConv(C, C), "- w c B"),
    (lambda: gnn.GCNConv(C, C, improved=True, flow="target_to_source"), "- w"),
    (lambda: gnn.GCNConv(C, C, add_self_loops=False, cached=True), "-"),
    (lambda: gnn.GCNConv(C, C, normalize=False, decomposed_layers=2, aggr="mean"), "- w c"),
    (lambda: gnn.ChebConv(C, 6, 3), "- w cl wL wb B"),
    (lambda: gnn.ChebConv(C, 2, 4, None), "- wb"),
    (lambda: gnn.TAGConv(C, 6), "- w"),
    (lambda: gnn.SGConv(C, 6, 2), "- w"),
    (lambda: gnn.SSGConv(C, 6, 0.2, 3), "- w"),
    (lambda: gnn.APPNP(3, 0.2, dropout=0.3), "- w"),
    (gnn.LGConv, "- w"),
    (lambda: gnn.SAGEConv(C, 6), "- 2 B"),
    (lambda: gnn.SAGEConv(C, 6, ["mean", "sum"], root_weight=False, project=True), "-"),
    (lambda: gnn.GraphConv(C, 6), "- w 2"),
    (lambda: gnn.ClusterGCNConv(C, 6, 0.3), "-"),
    (lambda: gnn.MixHopConv(C, 2, [2, 0, 3]), "- w"),
    (lambda: gnn.LEConv(C, C), "- w 2w"),
    (lambda: gnn.MFConv(C, 6, 3), "-"),
    (lambda: gnn.DirGNNConv(gnn.SAGEConv(C, 6), 0.3), "-"),
    (lambda: gnn.GCN2Conv(C, 0.2, 0.5, 2), "0 0w"),
    (lambda: gnn.GATConv(C, 9, 2, dropout=0.4), "- 2"),
    (lambda: gnn.GATConv(C, 9, 2, add_self_loops=False), "-"),
    (lambda: gnn.GATConv(C, 9, 2, False, dropout=0.4, edge_dim=2), "e"),
    (lambda: gnn.GATv2Conv(C, 9, 2, dropout=0.4), "- 2"),
    (lambda: gnn.GATv2Conv(C, 9, 2, False, dropout=0.4, edge_dim=2), "e"),
    (lambda: gnn.TransformerConv(C, 9, 2, dropout=0.4, beta=True), "- 2"),
    (gnn.AGNNConv, "-"),
    (lambda: gnn.FAConv(C, dropout=0.4), "0"),
    (lambda: gnn.FeaStConv(C, 6, 3), "-"),
    (lambda: gnn.EGConv(C, C, ["symnorm", "mean"], num_heads=2, num_bases=3), "-"),
    (lambda: gnn.ResGatedGraphConv(C, C), "- 2"),
    (lambda: gnn.ResGatedGraphConv(C, C, aggr="mean"), "-"),
    (lambda: gnn.RGCNConv(C, 6, 3), "t"),
    (lambda: gnn.GMMConv(C, 6, 2, 3), "e"),
    (lambda: gnn.NNConv(C, 6, perceptron(2, 5, 6 * C), "mean"), "e"),
    (lambda: gnn.PDNConv(C, 6, 2, 5), "e"),
    (lambda: gnn.GINConv(gnn.MLP([C, 5, 6]), 0.3, train_eps=True), "- 2"),
    (lambda: gnn.ARMAConv(C, 6, 2, 3, dropout=0.4), "- w"),
    (lambda: gnn.GatedGraphConv(C, 2), "- w"),
    (lambda: gnn.AntiSymmetricConv(C, num_iters=2), "- w"),
    (lambda: gnn.GPSConv(C, gnn.SAGEConv(C, C), 2), "- b"),
    (lambda: gnn.SimpleConv(combine_root="self_loop"), "- w"),
    (gnn.WLConvContinuous, "- w"),
    (lambda: gnn.GeneralConv(C, C, heads=2), "-"),
    (lambda: gnn.GeneralConv(C, C, heads=2, attention=True), "-"),
    (lambda: gnn.SuperGATConv(C, 9, 2).eval(), "-"),
    (lambda: gnn.HEATConv(C, C, 2, 3, 4, 2, 4), "nte"),
]
NOT_FUSED = [
    (lambda: gnn.SAGEConv(C, 6, "max"), "-"),
    (lambda: gnn.TransformerConv(C, 9, 2, edge_dim=2), "e"),
    (lambda: gnn.ResGatedGraphConv(C, C, edge_dim=2), "e"),
    (lambda: gnn.FastRGCNConv(C, 6, 3, num_blocks=2), "t"),
    (lambda: gnn.RGATConv(C, 6, 3), "t"),
    (lambda: gnn.GINEConv(perceptron(C, 5, 6), edge_dim=2), "e"),
    (lambda: gnn.GENConv(C, C), "-"),
    (lambda: gnn.CGConv(C, 2), "e"),
    (lambda: gnn.EdgeConv(perceptron(2 * C, C, C)), "-"),
    (lambda: gnn.FiLMConv(C, C), "-"),
    (lambda: gnn.PNAConv(C, 6, ["mean", "std"], ["attenuation"], DEGREES, 2), "e"),
    (lambda: gnn.PointNetConv(perceptron(C + 3, C, C)), "p"),
    (lambda: gnn.PointGNNConv(*(perceptron(p, 4, q) for p, q in POINT_SIZES)), "p"),
    (lambda: gnn.PointTransformerConv(C, C), "p"),
    (lambda: gnn.PPFConv(perceptron(C + 4, C, C)), "po"),
    (lambda: gnn.DNAConv(C, 2), "D"),
]
POINT_SIZES = (C, 3), (C + 3, C), (C, C)
# These are called in other ways, and are tested below.
OTHERWISE_CALLED = {"SignedConv", "HypergraphConv", "HANConv", "HGTConv", "PANConv", "MeshCNNConv"}
# These need packages with compiled code, or CUDA.
NOT_RUN = {"SplineConv", "GravNetConv", "DynamicEdgeConv", "FusedGATConv"}


def cases(table):
    return [
        pytest.param(make, call, id=f"{type(make()).__name__}-{call}")
        for make, calls in table
        for call in calls.split()
    ]


def run(make, call):
    torch.manual_seed(0)
    options = {"x": drawn(N, C), "edge_index": ENDS}
    for letter in call.strip("-"):
        options |= EXTRAS[letter]()
    return unfused(trained(make()), **options)


@pytest.mark.parametrize(("make", "call"), cases(FUSED))
def test_a_weighted_sum_is_fused(make, call):
    assert run(make, call) == ""


@pytest.mark.parametrize(("make", "call"), cases(NOT_FUSED))
def test_any_other_layer_goes_on_as_pyg_does_and_is_listed(make, call):
    assert "built a tensor of arcs" in run(make, call)


def test_every_layer_of_pygs_is_tried():
    classes = inspect.getmembers(gnn.conv, inspect.isclass)
    names = {cls.__name__ for _, cls in classes if issubclass(cls, gnn.MessagePassing)}
    tried = {type(make()).__name__ for make, _ in FUSED + NOT_FUSED}
    assert names - tried == {"MessagePassing", *OTHERWISE_CALLED, *NOT_RUN}


class Calling(nn.Module):
    def __init__(self, layer, call):
        super().__init__()
        self.layer, self.call = layer, call

    def forward(self, x):
        return self.call(self.layer, x)


KINDS = ["a", "b"], [("a", "to", "b"), ("b", "to", "a")]


def on_two_kinds(layer, x):
    outputs = layer({"a": x, "b": x.cos()}, dict(zip(KINDS[1], (ENDS, ENDS.flip(0)), strict=True)))
    return outputs["a"] + outputs["b"]


def on_a_mesh(layer, x):
    targets = torch.arange(N).repeat_interleave(4)
    return layer(x, torch.stack([(targets + torch.arange(1, 5).repeat(N)) % N, targets]).flip(0))


@pytest.mark.parametrize(
    ("make", "call"),
    [
        (lambda: gnn.SignedConv(C, 4, True), lambda layer, x: layer(x, ENDS, ENDS.flip(0))),
        (lambda: gnn.HypergraphConv(C, C), lambda layer, x: layer(x, ENDS)),
        (lambda: gnn.HANConv(C, C, KINDS, 2), on_two_kinds),
        (lambda: gnn.HGTConv(C, C, KINDS, 2), on_two_kinds),
        (lambda: gnn.HeteroConv({kind: gnn.SAGEConv(C, C) for kind in KINDS[1]}), on_two_kinds),
        (lambda: gnn.to_hetero(gnn.GraphSAGE(C, C, 2), KINDS), on_two_kinds),
        (lambda: gnn.MeshCNNConv(C, C), on_a_mesh),
    ],
)
def test_a_layer_that_is_called_in_another_way(make, call):
    torch.manual_seed(0)
    unfused(Calling(trained(make()), call), drawn(N, C))


MODELS = {
    "GCN": lambda: gnn.GCN(C, C, 3, dropout=0.3, norm="batch_norm", jk="cat"),
    "GraphSAGE": lambda: gnn.GraphSAGE(C, C, 2, 3),
    "GAT": lambda: gnn.GAT(C, C, 2, 3, heads=2, dropout=0.3),
    "GIN": lambda: gnn.GIN(C, C, 2, 3),
    "Sequential": lambda: gnn.Sequential(
        "x, edge_index", [(gnn.GCNConv(C, C), "x, edge_index -> x"), nn.ReLU(inplace=True)]
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_trains_under_its_own_optimiser_as_it_did(name):
    torch.manual_seed(0)
    model, x = MODELS[name]().double(), drawn(N, C)
    twin, fast = copy.deepcopy(model), accelerate(model)
    for owner, called in ((model, fast), (twin, twin)):
        torch.manual_seed(0)
        optimiser = torch.optim.SGD(owner.parameters(), 0.05)
        for _ in range(3):
            optimiser.zero_grad()
            called(x, ENDS).square().mean().backward()
            optimiser.step()
    torch.testing.assert_close(fast.state_dict(), twin.state_dict(), rtol=0, atol=1e-10)
    assert left_to_pyg(fast) == {}
    assert len(fast._family.context.graphs._entries) <= 3
