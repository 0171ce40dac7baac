"""The contract, continued: every registered layer works wherever a torch module does."""

import copy
import functools
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import func
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx

from tests.unified.cases import (
    DEVICES,
    FORMS,
    KINDS,
    NAMES,
    assert_passes,
    assert_same,
    build,
    by_definition,
    each_order,
)
from unified import Sparse, verify

GRAPH = KINDS["weighted"]
every_layer = pytest.mark.parametrize("name", NAMES)
every_form = pytest.mark.parametrize("name", FORMS)


def routes(name, **options):
    """Yield, for each order: the layer on a graph with nothing cached, its definition, and x."""
    layer, x = build(name, GRAPH, **options)
    for _ in each_order(layer, x, GRAPH):
        ours = functools.partial(layer, graph=copy.deepcopy(GRAPH))
        yield ours, functools.partial(by_definition, layer, graph=GRAPH), x
        # What the first call has cached must serve a plain one.
        assert_same(ours(x), by_definition(layer, x, GRAPH))


def squared(f):
    return lambda x: f(x).square().sum()


def dual(f, x):
    with torch.no_grad(), forward_ad.dual_level():
        return forward_ad.unpack_dual(x.sum() + f(forward_ad.make_dual(x, x.cos()))).tangent


def backward_under_vmap(f, x):
    x = x.clone().requires_grad_()
    y = f(x)
    directions = torch.stack([y.detach(), y.detach().cos()])
    return func.vmap(lambda v: torch.autograd.grad(y, x, v, retain_graph=True)[0])(directions)


TRANSFORMS = {
    "vmap": lambda f, x: func.vmap(f)(torch.stack([x, x.cos()])),
    "jacrev": lambda f, x: func.jacrev(f)(x),
    "jacfwd": lambda f, x: func.jacfwd(f)(x),
    "jvp": lambda f, x: func.jvp(f, (x,), (x.cos(),))[1],
    "hessian": lambda f, x: func.hessian(squared(f))(x),
    "forward mode": dual,
    "backward under vmap": backward_under_vmap,
    "batched backward": lambda f, x: torch.autograd.functional.jacobian(f, x, vectorize=True),
    "second derivative": lambda f, x: torch.autograd.functional.hvp(squared(f), x, x.cos())[1],
    "batched second derivative": lambda f, x: torch.autograd.functional.hessian(
        squared(f), x, vectorize=True
    ),
}


# Between them, these take a layer's own code through batching and both modes of derivative.
ON_EVERY_LAYER = ("vmap", "hessian", "second derivative")


@pytest.mark.parametrize(
    ("name", "transform"),
    [
        (name, transform)
        for transform in TRANSFORMS
        for name in (NAMES if transform in ON_EVERY_LAYER else FORMS)
    ],
)
@pytest.mark.filterwarnings("ignore:There is a performance drop")  # in the definitions
def test_a_transform_gives_what_it_gives_of_the_definition(name, transform):
    apply = TRANSFORMS[transform]
    for ours, definition, x in routes(name):
        assert_same(apply(ours, x), apply(definition, x))


@every_layer
@pytest.mark.parametrize("sparse", [False, True], ids=["dense x", "sparse x"])
def test_an_ensemble_gets_each_members_gradients(name, sparse):
    first, x = build(name, GRAPH, 17, 16)
    second, _ = build(name, GRAPH, 17, 16)
    if sparse:
        x = x.to_sparse()
    graph = copy.deepcopy(GRAPH)
    stacked, _ = func.stack_module_state([first, second])

    def loss(parameters):
        return func.functional_call(first, parameters, (x, graph)).square().sum()

    for _ in each_order(first, x, GRAPH):
        gradients = func.vmap(func.grad(loss))(stacked)
        for number, member in enumerate((first, second)):
            named = dict(member.named_parameters())
            expected = torch.autograd.grad(member(x, GRAPH).square().sum(), list(named.values()))
            for key, gradient in zip(named, expected, strict=True):
                assert_same(gradients[key][number], gradient)


# A wide output takes other paths through the forms.
@pytest.mark.parametrize(
    ("name", "q"), [(name, 3) for name in NAMES] + [(name, 32) for name in FORMS]
)
@pytest.mark.parametrize("device", DEVICES)
def test_under_autocast_a_layer_takes_half_precision_and_works_in_float32(name, device, q):
    layer, x = build(name, GRAPH, 4, q, dtype=torch.float32)
    layer, half = layer.to(device), x.to(device, torch.bfloat16)
    graph = copy.deepcopy(GRAPH)
    for _ in each_order(layer, half.float(), GRAPH):
        expected = layer(half.float(), GRAPH)
        with torch.autocast(device, torch.bfloat16):
            outputs = [layer(x, graph) for x in (half.float(), Sparse.from_tensor(half))]
            outputs.append(layer(half.requires_grad_(), graph))
            s = layer.materialize(half, graph)
            assert_passes(verify(layer, half, graph))
        for y in outputs:
            assert_same(y, expected)
        assert_same(s, layer.materialize(half.float(), GRAPH))
        inputs = [half, *layer.parameters()]
        wanted = torch.autograd.grad(layer(half.float(), GRAPH).square().sum(), inputs)
        torch.testing.assert_close(torch.autograd.grad(y.square().sum(), inputs), wanted)
        half = half.detach()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
@pytest.mark.system
def test_every_layer_runs_again_in_a_forked_worker():
    done = subprocess.run(
        [sys.executable, "-m", "tests.unified.layers.forked"],
        cwd=Path(__file__).parents[3],
        env=os.environ | {"OMP_NUM_THREADS": "2", "CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.split() == NAMES


# Compiling takes seconds. Other layers have the forms of these four, and gps is a block too.
NOT_COMPILED = ("nonparametric", "learned", "gin", "arma")


@pytest.mark.parametrize("name", [name for name in FORMS if name not in NOT_COMPILED])
@pytest.mark.parametrize("device", DEVICES)
def test_a_compiled_layer_gives_the_same_output_and_gradients(name, device):
    torch.compiler.reset()
    graph = copy.deepcopy(GRAPH)  # with nothing cached
    layer, x = build(name, graph, batch=(2,))
    layer, x = layer.to(device), x.to(device).requires_grad_()
    compiled = torch.compile(layer, backend="aot_eager" if device == "cpu" else "inductor")
    results = []
    for module in (compiled, layer):
        y = module(x, graph)
        results.append([y, *torch.autograd.grad(y.square().sum(), [x, *layer.parameters()])])
    for actual, expected in zip(*results, strict=True):
        assert_same(actual, expected)


@every_form
@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore::DeprecationWarning")
def test_a_trace_holds_the_kernels(name):
    layer, x = build(name, GRAPH)
    layer.requires_grad_(False)(x, GRAPH)
    with torch.no_grad():
        traces = (
            make_fx(lambda x: layer(x, GRAPH))(x),
            torch.jit.trace(lambda x: layer(x, GRAPH), x),
        )
    for trace in traces:
        assert_same(trace(x.cos()), layer(x.cos(), GRAPH))
