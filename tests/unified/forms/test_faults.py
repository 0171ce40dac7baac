"""`verify` catches a fault that is planted in each form, and in each kernel that they run."""

import copy

import pytest
import torch

from tests.unified.cases import assert_passes, build, random_graph
from unified import Graph, forms, verify
from unified.kernels import torch_backend

ARCS = random_graph(7, 14).edge_index
BATCH = Graph(
    torch.cat([ARCS, ARCS[:, :9] + 7], 1),
    14,
    parts=[0] * 7 + [1] * 7,
    features=torch.linspace(0, 1, ARCS.shape[1] + 9),
    types=torch.arange(ARCS.shape[1] + 9) % 2,
)


def after_init(cls, damage):
    """Return a patch that damages each form of this class once it is built."""
    original = cls.__init__

    def faulty(form, *arguments, **options):
        original(form, *arguments, **options)
        damage(form)

    return cls, "__init__", faulty


def setting(cls, name, change):
    """Return a patch that changes one attribute of each form of this class."""
    return after_init(cls, lambda form: setattr(form, name, change(getattr(form, name))))


def kernel(name, change):
    """Return a patch that changes the result of one of torch's kernels."""
    original = getattr(torch_backend, name)
    return torch_backend, name, lambda *arguments: change(original(*arguments))


def without_shifts(rules):
    return [(a, 0.0, c) for a, _, c in rules]


FAULTS = {
    "the root is dropped": ("dirgnn", {}, setting(forms.Sum, "root", lambda _: False)),
    "the parts are swapped": ("mixhop", {}, setting(forms.Sum, "parts", lambda p: p[::-1])),
    "a slice's bias is lost": ("le", {}, setting(forms.Weighted, "shift", lambda _: None)),
    "types are miscounted": (
        "rgcn",
        {"relations": 2},
        setting(forms.Typed, "sizes", lambda s: [s[0] + 1, s[1] - 1]),
    ),
    "splines are shifted": (
        "splinecnn",
        {},
        setting(forms.Typed, "sizes", lambda s: s[1:] + s[:1]),
    ),
    "a degree's bias is lost": ("mf", {}, (forms.Typed, "shifted", lambda form, _: form)),
    "a gate reads the wrong end": (
        "resgated",
        {},
        after_init(forms.Gated, lambda f: vars(f).update(source=f.target, target=f.source)),
    ),
    "heads and bases are swapped": (
        "eg",
        {"bases": 2},
        setting(forms.Blended, "weights", lambda w: w.mT),
    ),
    "attention crosses graphs": ("gps", {}, setting(forms.Within, "table", lambda _: None)),
    "the recurrence loses its shift": (
        "jacobiconv",
        {"a": 2, "b": 0},
        setting(forms.Recurrence, "basis", without_shifts),
    ),
    "scores are scaled": ("gatv2", {}, kernel("rectified", lambda y: y * 1.001)),
    "their gradient is scaled": ("gatv2", {}, kernel("slopes", lambda y: y * 1.001)),
    "a gate's gradient is scaled": (
        "resgated",
        {},
        kernel("gated", lambda y: y * y.new_tensor([1, 1.001])[:, None, None]),
    ),
    "the root is doubled": ("gine", {}, setting(forms.Rectified, "root", lambda root: 2 * root)),
    "messages are scaled": ("gine", {}, kernel("rectified_sums", lambda y: y * 1.001)),
    "a ReLU's gradient is scaled": ("gine", {}, kernel("rectified_gradient_", lambda y: y * 1.001)),
    "a softmax is scaled": ("transformer", {}, kernel("attention", lambda y: y * 1.001)),
}


@pytest.mark.parametrize(("name", "options", "fault"), FAULTS.values(), ids=FAULTS)
def test_a_planted_fault_is_caught(name, options, fault, monkeypatch):
    layer, x = build(name, BATCH, 3, 6, **options)
    for key, parameter in layer.named_parameters():
        if key.endswith("bias"):  # as a new layer has them
            torch.nn.init.zeros_(parameter)
    layer.backend = "torch"
    assert_passes(verify(layer, x, copy.deepcopy(BATCH)))
    monkeypatch.setattr(*fault)
    assert not verify(layer, x, copy.deepcopy(BATCH)).passed


def test_a_fault_in_a_blocks_pointwise_maps_is_caught_by_its_reference(monkeypatch):
    layer, x = build("antisymmetric", BATCH)
    original = type(layer).compose
    monkeypatch.setattr(type(layer), "compose", lambda *arguments: original(*arguments) + 1e-3)
    assert {"reference"} == {failure.routes[1] for failure in verify(layer, x, BATCH).failures}


@pytest.mark.parametrize("bad", [-1, 3])
@pytest.mark.parametrize("axis", range(3))
def test_an_entry_outside_s_is_refused(axis, bad):
    places = torch.tensor([[0, 1]] * 3)
    places[axis, 1] = bad
    with pytest.raises(ValueError, match=f"{'kji'[axis]} must be from 0 to 2"):
        forms.Typed(*places, torch.ones(2), (3, 3, 3))
