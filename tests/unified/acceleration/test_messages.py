"""Messages as papers write them, messages that try to catch a promise out, and generated ones."""

import random

import pytest
import torch
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint
from torch_geometric.utils import softmax

from tests.unified.acceleration.comparing import (
    ENDS,
    C,
    E,
    N,
    Passing,
    assert_equal,
    drawn,
    positive,
    results,
    trained,
    unfused,
)
from unified import Sparse, accelerate
from unified.acceleration.sparse_features import SparseFeatures


def cat(*tensors):
    return torch.cat(tensors, -1)


def heads(x):
    return x.view(-1, 2, C // 2)


def old_gat(m, i, j, w, index):
    scores = (cat(heads(i), heads(j)) * m.gain.repeat(2).view(1, 2, C)).sum(-1)
    return heads(j) * softmax(F.leaky_relu(scores, 0.2), index, num_nodes=N).view(-1, 2, 1)


FUSED = {
    "weights": lambda m, i, j, w, _: w.view(-1, 1) * j,
    "division": lambda m, i, j, w, _: j / w[:, None] / 3 * m.beta,
    "mask": lambda m, i, j, w, _: j * (w > 0.6).unsqueeze(-1),
    "difference": lambda m, i, j, w, _: w[:, None] * (j - i) + 1 - 0.5 * -j,
    "one end": lambda m, i, j, w, _: m.lin(F.gelu(m.lin(j))).tanh() * m.gain,
    "norms": lambda m, i, j, w, _: F.layer_norm(F.normalize(j, dim=-1), (C,)) + i.softmax(1),
    "both ends": lambda m, i, j, w, _: m.pair(cat(i, j - i)) * w[:, None],
    "arc features": lambda m, i, j, w, _: m.lin(cat(j[:, 1:], w[:, None])) + m.edge(w[:, None]),
    "gate": lambda m, i, j, w, _: m.score(cat(i, j)).tanh() * j,
    "gate of one end": lambda m, i, j, w, _: m.one(j).sigmoid() * m.one(i) * j,
    "channel gates": lambda m, i, j, w, _: torch.sigmoid(m.pair(cat(i, j))) * j,
    "dots": lambda m, i, j, w, k: softmax((i * j).sum(-1) / 4, k, num_nodes=N)[:, None] * j,
    "softmax alone": lambda m, i, j, w, k: softmax((i * j).mean(1, keepdim=True), k) * j,
    "cosine": lambda m, i, j, w, _: F.cosine_similarity(i, j, dim=-1).unsqueeze(1) * j,
    "rectified": lambda m, i, j, w, _: m.one(F.leaky_relu(m.pair(cat(i, j)))) * j,
    "vector": lambda m, i, j, w, _: (cat(i, j) @ m.score.weight[0]).exp()[:, None] * j,
    "product": lambda m, i, j, w, _: w[:, None] * (m.lin(j) + m.lin(i * j)),
    "joined": lambda m, i, j, w, _: cat(j, i) * w[:, None],
    "old GAT": old_gat,
    "like x_j": lambda m, i, j, w, _: w.type_as(j).to(j)[:, None].expand_as(j) * j.clone(),
    "einsum": lambda m, i, j, w, _: torch.einsum("ec,ec->e", i, j)[:, None] * j,
    "halves": lambda m, i, j, w, _: torch.mul(*j.chunk(2, dim=1)) * i.split([9, 9], -1)[1],
    "lengths": lambda m, i, j, w, _: j / torch.linalg.norm(j, axis=1, keepdim=True).clamp_min(1),
    "one number": lambda m, i, j, w, _: w * (F.logsigmoid(j) @ m.gain),
    "idle": lambda m, i, j, w, _: F.dropout(j.contiguous().double(), 0.5, False).to(w.device),
}


@pytest.mark.parametrize("name", FUSED)
@pytest.mark.parametrize(
    "options", [{}, {"aggr": "mean"}, {"flow": "target_to_source"}], ids=["sum", "mean", "flow"]
)
def test_what_papers_write_is_fused(name, options):
    torch.manual_seed(0)
    layer = trained(Passing(FUSED[name], **options))
    assert unfused(layer, drawn(N, C), ENDS, positive(E)) == ""


@pytest.mark.parametrize("name", FUSED)
def test_a_bipartite_call_is_fused_and_can_be_differentiated_twice(name):
    torch.manual_seed(0)
    layer, x, w = trained(Passing(FUSED[name])), (drawn(11, C), drawn(N, C)), positive(E)
    assert unfused(layer, x, ENDS, w) == ""

    def second_derivatives(model):
        (first,) = torch.autograd.grad(model(x, ENDS, w).sin().sum(), x[0], create_graph=True)
        return torch.autograd.grad(first.square().sum(), [*x, w], materialize_grads=True)

    assert_equal(second_derivatives(accelerate(layer)), second_derivatives(layer))


class Reversal(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2

    @staticmethod
    def backward(ctx, gradient):
        return -gradient


@torch.jit.script
def swish(x):
    return x * x.sigmoid()


def writes_to_a_view(m, i, j, w, index):
    view = heads(j)
    view[:, 0] *= 2
    return j


def writes_to_the_base(m, i, j, w, index):
    view = j[:, :-1]
    j.mul_(3)
    return view


def writes_to_its_weights(m, i, j, w, index):
    weights = w.detach().clone()[:, None]
    messages = j.detach() * weights, i + j
    weights.zero_()
    return sum(messages)


def writes_to_x(m, i, j, w, index):
    m.state.data.mul_(2)
    return j - i


def writes_to_the_index(m, i, j, w, index):
    index.data.copy_(index.flip(0))
    return j.detach() + m.gain


def without_gradients(m, i, j, w, index):
    with torch.no_grad():
        constant = j * 2
    return constant + j


def in_half(m, i, j, w, index):
    with torch.autocast("cpu"):
        return m.lin(j)


def hooks_its_gradient(m, i, j, w, index):
    j.register_hook(lambda gradient: 2 * gradient)
    return j * w[:, None]


class Keeping(Passing):
    def forward(self, x, edge_index, w):
        self.state = x + 0
        y = self.propagate(edge_index.clone(), x=self.state, w=w)
        del self.state
        return y


AWKWARD = {
    "in place": lambda m, i, j, w, _: F.relu(j + i, inplace=True),
    "out": lambda m, i, j, w, _: torch.add(i.detach(), 1, out=torch.empty_like(j.detach())) * j,
    "view": writes_to_a_view,
    "base": writes_to_the_base,
    "weights": writes_to_its_weights,
    "x": writes_to_x,
    "index": writes_to_the_index,
    "function": lambda m, i, j, w, _: Reversal.apply(m.one(i) * (j - i)),
    "script": lambda m, i, j, w, _: swish(j) + j,
    "no_grad": without_gradients,
    "autocast": in_half,
    "hook": hooks_its_gradient,
    "checkpoint": lambda m, i, j, w, _: checkpoint(m.lin, j * w[:, None], use_reentrant=False),
    "vmap": lambda m, i, j, w, _: torch.vmap(torch.sin)(j - i),
    "dropout": lambda m, i, j, w, _: F.dropout(j, 0.5),
    "over arcs": lambda m, i, j, w, _: j - j.mean(0) + j.softmax(0) + F.normalize(i, dim=0),
    "regrouped": lambda m, i, j, w, _: (j.view(-1, 2) * 2).view(E, -1) + j.T.T + j[torch.arange(E)],
    "distance": lambda m, i, j, w, _: (i - j).square().sum(1, keepdim=True).neg().exp() * j,
    "other type": lambda m, i, j, w, _: (j.float() * w[:, None]).double(),
    "masked": lambda m, i, j, w, k: (
        softmax(w.where(w > 0, -torch.inf), k, None, N)[:, None] * j.T.T
    ),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_anything_else_gives_pygs_result(name):
    torch.manual_seed(0)
    unfused(trained(Keeping(AWKWARD[name])), drawn(N, C), ENDS, positive(E))


@pytest.mark.parametrize("register", ["register_full_backward_hook", "register_forward_hook"])
def test_a_hook_on_a_part_sees_what_it_would_in_pyg(register):
    layer, seen = trained(Passing(lambda m, i, j, w, _: m.lin(j) * w[:, None])), []
    getattr(layer.lin, register)(lambda module, given, made: seen.append(given[0]))
    arguments = drawn(N, C), ENDS, positive(E)
    assert_equal(results(accelerate(layer), *arguments), results(layer, *arguments))
    torch.testing.assert_close(seen[0] + 0, seen[1])


@pytest.mark.parametrize("name", [*FUSED, "function"])
def test_x_may_be_written_to_after_the_call(name):
    class Overwriting(Passing):
        def forward(self, x, edge_index, w):
            hidden = x + 0
            y = super().forward(hidden, edge_index, w)
            return y.sum() + hidden.mul_(3)

    torch.manual_seed(0)
    unfused(trained(Overwriting((FUSED | AWKWARD)[name])), drawn(N, C), ENDS, positive(E))


def test_a_difference_keeps_its_digits_beside_a_large_offset():
    layer, w = Passing(lambda m, i, j, w, _: (j - i) * w[:, None], "mean"), positive(E).float()
    for x in (torch.randn(N, C) + 5e6, torch.full((N, C), 0.1)):
        torch.testing.assert_close(
            accelerate(layer)(x, ENDS, w), layer(x, ENDS, w), rtol=1e-5, atol=1e-6 * x.std().item()
        )


def test_a_gradient_by_messages_that_were_already_fused_is_refused():
    def hooks_too_late(m, i, j, w, index):
        messages = j * w[:, None]
        j.register_hook(torch.zeros_like)
        return messages

    with pytest.raises(RuntimeError, match="before it is used"):
        accelerate(trained(Passing(hooks_too_late)))(drawn(N, C), ENDS, positive(E))


def test_messages_that_a_layer_keeps_can_be_differentiated_by():
    def keep(m, i, j, w, index):
        m.messages = j * w[:, None]
        return m.messages

    layer, arguments = trained(Passing(keep)), (drawn(N, C), ENDS, positive(E))
    ours, theirs = (
        torch.autograd.grad(model(*arguments).sin().sum(), layer.messages)
        for model in (accelerate(layer), layer)
    )
    assert_equal(ours, theirs)


@pytest.mark.parametrize(
    "function",
    [
        lambda m, i, j, w, _: j.sqrt() + i.log(),
        lambda m, i, j, w, _: m.lin(j) * m.gain + m.lin(i * j) + m.beta * i,
        lambda m, i, j, w, _: (i * j * m.gain).sum(1, keepdim=True) * j,
        lambda m, i, j, w, _: m.one((i + j).relu()) * (j - i),
        lambda m, i, j, w, _: (i + j).sigmoid() * j,
    ],
)
@pytest.mark.parametrize("value", [0, torch.inf, torch.nan])
def test_a_vertex_without_arcs_brings_no_nan_into_a_gradient(function, value):
    x = positive(N, C).detach().index_fill(0, torch.tensor(N - 1), value).requires_grad_()
    assert unfused(trained(Passing(function)), x, ENDS, positive(E)) == ""


def test_an_infinite_gradient_at_a_vertex_without_arcs_reaches_nothing():
    class Rooted(Passing):
        def update(self, inputs):
            return inputs.sqrt()

    layer = trained(Rooted(lambda m, i, j, w, _: (j + i) * m.gain.exp()))
    assert unfused(layer, positive(N, C), ENDS, positive(E)) == ""


def test_a_hub_whose_first_scores_are_all_masked_gets_pygs_softmax():
    ends = torch.stack([torch.arange(600) % N, torch.zeros(600, dtype=torch.long)])
    w = drawn(600).detach().index_fill(0, (ends[0] < 5).nonzero()[:, 0], -torch.inf)
    layer = trained(Passing(lambda m, i, j, w, k: softmax(w, k, None, N)[:, None] * j))
    assert unfused(layer, drawn(N, C), ends, w.requires_grad_()) == ""


# Each step maps the layer, two tensors [arcs, C], the weights and the index to another.
STEPS = [
    lambda m, a, b, w, k: a + b,
    lambda m, a, b, w, k: torch.sub(a, b, alpha=0.5),
    lambda m, a, b, w, k: 1 - a,
    lambda m, a, b, w, k: a * b,
    lambda m, a, b, w, k: a * w[:, None],
    lambda m, a, b, w, k: a / (1 + b.square()),
    lambda m, a, b, w, k: a / (1 + m.one(b).abs()),
    lambda m, a, b, w, k: m.beta * a / 2,
    lambda m, a, b, w, k: a * m.gain + m.gain,
    lambda m, a, b, w, k: a + m.one(b),
    lambda m, a, b, w, k: m.lin(a),
    lambda m, a, b, w, k: a @ m.lin.weight,
    lambda m, a, b, w, k: m.pair(cat(a, b)),
    lambda m, a, b, w, k: m.score(cat(a, b)).tanh() * b,
    lambda m, a, b, w, k: a + m.edge(w[:, None]),
    lambda m, a, b, w, k: a.sigmoid(),
    lambda m, a, b, w, k: F.leaky_relu(a, 0.3),
    lambda m, a, b, w, k: torch.maximum(a, b + 0.1),
    lambda m, a, b, w, k: F.normalize(a + 1, dim=1),
    lambda m, a, b, w, k: (a * b).sum(-1, keepdim=True) * a,
    lambda m, a, b, w, k: (heads(a) * heads(b).mean(-1, keepdim=True)).flatten(1),
    lambda m, a, b, w, k: (heads(a) * heads(b)[:, :1]).reshape(len(a), -1),
    lambda m, a, b, w, k: (a[:, None] * b[:, :2, None].softmax(1)).sum(1),
    lambda m, a, b, w, k: heads(a).mean(1).repeat(1, 2),
    lambda m, a, b, w, k: cat(a[:, :5], b[..., 5:]),
    lambda m, a, b, w, k: softmax(m.one(a), k, None, N) * b,
    lambda m, a, b, w, k: (softmax(heads(a).sum(2), k, None, N)[..., None] * heads(b)).flatten(1),
    lambda m, a, b, w, k: F.dropout(a, 0.2),
    lambda m, a, b, w, k: (a + 0).mul_(2),
]


def generated(seed):
    """Return a message function of up to five steps, each on two earlier results."""
    draw = random.Random(seed)
    count = draw.randint(1, 5)
    program = [
        (draw.choice(STEPS), draw.randrange(n), draw.randrange(n)) for n in range(2, count + 2)
    ]

    def message(layer, x_i, x_j, w, index):
        values = [x_i, x_j]
        for number, (step, first, second) in enumerate(program):
            first = -1 if number and first % 2 else first
            values.append(step(layer, values[first], values[second], w, index))
        return values[-1]

    return message


def test_generated_messages_give_pygs_outputs_and_gradients():
    torch.manual_seed(0)
    layer, fused = trained(Passing(None)), 0
    for seed in range(300):
        layer.function = generated(seed)
        layer.flow = ("source_to_target", "target_to_source")[seed % 2]
        layer.aggr_module = Passing(None, ("add", "mean")[seed % 3 == 0]).aggr_module
        fused += not unfused(layer, drawn(N, C), ENDS, positive(E))
    assert 100 < fused < 300


@pytest.mark.parametrize("name", [*FUSED, "constant weights", "function"])
def test_sparse_features_give_the_messages_of_dense_ones(name):
    torch.manual_seed(0)
    function = (FUSED | AWKWARD).get(name, lambda m, i, j, w, _: j * w.detach()[:, None])
    layer, x, w = trained(Passing(function)), drawn(N, C).detach().relu(), positive(E)
    outcomes = []
    for model, features in (
        (accelerate(layer), SparseFeatures.of(Sparse.from_tensor(x))),
        (layer, x),
    ):
        y = model(features, ENDS, w) + layer.beta
        inputs = [w, *layer.parameters()]
        outcomes.append([y, *torch.autograd.grad(y.sin().sum(), inputs, materialize_grads=True)])
    assert_equal(*outcomes)
