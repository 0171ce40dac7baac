"""The catalogue accounts for every layer of PyG's."""

import pytest
from torch_geometric.nn import conv

from docs import make_catalogue as catalogue
from unified import layers


def test_each_of_pygs_layers_is_a_reference_or_has_one_reason_to_be_absent():
    made = map(catalogue.made, layers.REGISTRY.values())
    ours = {name for layer in made for name in catalogue.references(layer)} & set(conv.__all__)
    absent = " ".join(catalogue.ABSENT.values()).split()
    assert sorted([*ours, *absent]) == sorted(set(conv.__all__) - {"MessagePassing"})


@pytest.mark.parametrize(
    ("name", "kind", "slices"),
    [
        ("tagcn", 0, "4, by `hops`"),
        ("nonparametric", 0, "the vertices"),
        ("gpr", 1, "1"),
        ("resgated", 2, "q + 1"),
        ("splinecnn", 3, "6, by `edge_dim` and `kernel_size`"),
        ("gps", 4, "1, by `heads`"),
        ("gine", 4, "p"),
    ],
)
def test_a_layers_kind_and_slices_are_found(name, kind, slices):
    cls = layers.REGISTRY[name]
    assert catalogue.kind(catalogue.made(cls)) == catalogue.KINDS[kind]
    assert catalogue.slices(cls) == slices
