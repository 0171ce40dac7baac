import functools

import pytest
import torch

from suites.relations import probes, properties
from suites.relations.probes import SmallLayer
from tests.suites.relations.constructors import constructor_of
from unified import layers

KEYS = ("equivariant", "reach", "own_weight", "degree", "direction", "weights", "linear")


@functools.cache
def small_layer(name):
    return SmallLayer.of(constructor_of(name))


@functools.cache
def finding(name, key):
    return properties.measure(small_layer(name), key)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        # The values are in the order of KEYS.
        ("gcn", (True, 1, False, True, True, True, True)),
        ("gat", (True, 1, False, False, True, False, False)),
        ("sage", (True, 1, True, False, True, False, True)),
        ("gin", (True, 1, False, True, True, False, False)),
        ("transformer", (True, 1, True, False, True, False, False)),
        ("ssg", (True, 16, False, True, True, True, True)),
        ("gpr", (True, 10, True, True, True, True, True)),
        ("arma", (True, 2, True, True, True, True, False)),
        ("gps", (True, None, True, True, True, True, False)),
        ("linear", (True, 0, True, False, False, False, True)),
        ("conv", (False, 1, True, False, False, False, True)),
        ("learned", (False, 1, True, None, None, None, True)),
        ("Lower", (False, 1, False, True, True, True, True)),
        ("Largest", (True, 1, True, False, True, False, False)),
        ("Triangles", (True, 1, True, False, True, False, True)),
        ("Differences", (True, 1, False, True, True, True, True)),
        ("Rooted", (True, 1, True, True, True, True, True)),
    ],
)
def test_the_properties_are_measured(name, expected):
    assert tuple(finding(name, key).value for key in KEYS) == expected


@pytest.mark.parametrize(
    ("name", "key", "words"),
    [
        ("gcn", "degree", "only against the neighbours'"),
        ("gin", "degree", "it counts neighbours"),
        ("lg", "own_weight", "does not see its own"),
        ("gcn", "direction", "along the arcs"),
        ("Backwards", "direction", "against the arcs"),
        ("dirgnn", "direction", "both ways"),
        ("spline", "direction", "not measured: the Fourier basis needs an undirected"),
        ("gcn", "response", "low-pass: gains of 1.00, 0.33, -0.33"),
        ("lg", "response", "band-stop"),
        ("chebnet", "response", "polynomials of degree 2"),
        ("conv", "response", "none: it is no function of the Laplacian"),
        ("OnTriangles", "response", "none: it is zero on a ring"),
        ("gat", "response", "none: it is not linear"),
    ],
)
def test_the_words_say_more(name, key, words):
    assert words in finding(name, key).words


def test_the_response_is_the_filter():
    response = finding("Heat", "response").value
    expected = torch.tensor(response["frequencies"]).neg().exp()
    torch.testing.assert_close(torch.tensor(response["gains"][0]), expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize("name", ["le", "mf"])
def test_a_bias_before_s_or_for_each_degree_is_no_term_of_the_graph(name):
    with probes.probing():
        assert not properties.adds_graph_term(small_layer(name))


def test_each_built_in_layer_says_rightly_whether_it_is_linear():
    declared = {name: cls.states("is_linear") for name, cls in layers.REGISTRY.items()}
    assert {name: finding(name, "linear").value for name in layers.REGISTRY} == declared
