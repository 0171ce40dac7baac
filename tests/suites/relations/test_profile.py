"""How layers are found to relate to the atlas.

A search of the whole atlas takes seconds. So one layer of each kind, linear or not, gets the whole
search, and the others are compared with the family of layers that come closest to them.
"""

import functools
from unittest import mock

import pytest

from suites.relations import candidates, profile, properties, verdicts
from tests.suites.relations.constructors import constructor_of

# These take over five seconds each, so `make test-system` runs them.
slow = pytest.mark.system
WHOLE_ATLAS = None
ONE_HOP = ("linear", "gcn", "sage", "graphconv", "lg", "le", "sgc", "tagcn")
POLYNOMIAL = ("tagcn", "chebnet", "bernnet", "gpr")
ATTENTION = ("gat", "gatv2", "transformer")
SEARCHED = {
    "Legendre": WHOLE_ATLAS,
    "gcn": WHOLE_ATLAS,
    "DenseGAT": WHOLE_ATLAS,
    "Teleport": ("appnp", "ssg", "gpr"),
    "Bernstein": POLYNOMIAL,
    "Tied": POLYNOMIAL,
    "Heat": ("tagcn", "chebnet"),
    "polynomial": ("tagcn", "chebnet"),
    "pyg:GCNConv": ONE_HOP,
    "InFloat32": ONE_HOP,
    "dirgnn": ONE_HOP,
    "Triangles": ONE_HOP,
    "Central": ONE_HOP,
    "Differences": ONE_HOP,
    "Diagonal": ("gcn",),
    "Summed": ("graphconv", "gin"),
    "DotAttention": ("gat", "transformer"),
    "FourHeads": ATTENTION,
    "Wrapped": ATTENTION,
    "Rectified": ("gcn", "sage"),
    "Largest": ("sage", "gin"),
    "pyg:FiLMConv": ("sage",),
}


@functools.cache
def profile_of(name, **options):
    whole_atlas, searched = candidates.atlas, SEARCHED[name]

    def atlas(subject):
        return (
            candidate
            for candidate in whole_atlas(subject)
            if searched is WHOLE_ATLAS or candidate.model in searched
        )

    # The search needs no other property, and test_properties.py tests them all.
    needed = {key: properties.PROPERTIES[key] for key in ("reach", "linear")}
    with (
        mock.patch.object(candidates, "atlas", atlas),
        mock.patch.object(properties, "PROPERTIES", needed),
    ):
        return profile.of_layer(constructor_of(name, **options))


def known(model, **options):
    return {"model": model, "options": options}


def models(name, relation):
    return [match["model"] for match in profile_of(name)[relation]]


def verdict(name):
    return " ".join(profile_of(name)["verdict"])


@pytest.mark.parametrize(
    ("name", "twin"),
    [
        ("Legendre", known("tagcn", hops=2)),
        ("Teleport", known("appnp", hops=3, alpha=0.25)),
        ("Bernstein", known("bernnet", hops=2)),
        pytest.param("pyg:GCNConv", known("gcn"), marks=slow),
        ("gcn", known("sgc", hops=1)),
        # None of these is linear, and the first three hold no class that we know.
        pytest.param("DenseGAT", known("gat"), marks=slow),
        ("Summed", known("gin")),
        pytest.param("DotAttention", known("transformer"), marks=slow),
        pytest.param("FourHeads", known("gat", heads=4), marks=slow),
        ("Wrapped", known("gat", heads=2)),
        pytest.param("Rectified", known("gcn") | {"then": "ReLU"}, marks=slow),
        ("InFloat32", known("graphconv")),
    ],
)
def test_a_known_layer_is_found_under_any_disguise_with_its_options(name, twin):
    assert profile_of(name)["equal"][0] == twin
    assert profile_of(name)["nearest"] == twin | {"distance": 0}
    assert profile_of(name)["new"].startswith("No:")


def test_the_verdict_is_in_words_and_says_where_an_equality_ends():
    assert profile_of("Legendre")["verdict"][0] == "It equals TAGCN with hops=2."
    assert "terms=3, except on graphs with direction or loops" in verdict("Legendre")
    assert "Transformer, except on graphs with isolated vertices" in verdict("DotAttention")
    assert {"linear", "lg"} == set(models("Legendre", "contains"))


def test_what_coincides_on_a_ring_or_on_undirected_graphs_is_not_called_equal():
    assert models("dirgnn", "equal") == []
    assert "contains SAGE, and would equal it but for direction" in verdict("dirgnn")
    assert models("gcn", "equal") == ["sgc"]
    assert not {"sage", "graphconv", "tagcn"} & set(models("gcn", "within"))


def test_the_layers_that_contain_nearly_everything_are_left_out():
    assert "gpr" in models("gcn", "within")
    assert candidates.universal()
    assert not set(candidates.universal()) & set(models("gcn", "within"))


@slow
def test_equal_spans_do_not_hide_tied_channels():
    assert "equals that of TAGCN with hops=2; but here all channels are tied" in verdict("Tied")
    assert "special case of TAGCN with hops=2" in profile_of("Tied")["new"]
    # BernNet is tied too, and its coefficients can't be negative.
    assert "a fit of the one to the other failed" in verdict("Tied")
    assert "but there all channels are tied to one operator" in verdict("Legendre")
    assert "Θ is constrained to 12 of its 144 directions" in verdict("Diagonal")


@pytest.mark.parametrize(
    ("name", "far"), [("Triangles", "34° away"), pytest.param("Largest", "off by", marks=slow)]
)
def test_a_new_layer_gets_its_nearest_and_how_far(name, far):
    assert profile_of(name)["equal"] == profile_of(name)["within"] == []
    assert profile_of(name)["new"].startswith("Yes, as far as tested")
    assert profile_of(name)["nearest"]["distance"] > 0.1
    assert far in verdict(name)


@slow
def test_a_layer_of_pygs_is_not_new_for_lying_outside_the_atlas():
    assert profile_of("pyg:FiLMConv")["equal"] == []
    assert profile_of("pyg:FiLMConv")["new"].startswith("No: it is one of PyG's")


@slow
def test_a_term_of_the_graph_alone_is_more_than_a_bias():
    assert profile_of("Central")["equal"] == profile_of("Central")["within"] == []
    assert profile_of("Central")["nearest"]["model"] == "sage"
    assert "a term that depends on the graph and not on x" in verdict("Central")


def test_the_nearest_is_one_that_the_layer_lies_within_if_there_is_one():
    assert profile_of("Differences")["nearest"]["model"] == models("Differences", "within")[0]


def test_a_span_that_rounding_hides_is_not_said_to_differ_from_its_equal():
    polynomial = profile_of("polynomial", terms=14)
    assert polynomial["within"][0] == known("chebnet", terms=14)
    assert polynomial["nearest"]["distance"] is None
    assert polynomial["verdict"][-1] == verdicts.PARTLY_HIDDEN


def test_an_endless_filter_is_no_polynomial_however_close_it_comes():
    assert profile_of("Heat")["reach"] is None
    assert profile_of("Heat")["within"] == []
    assert "approximates it" in verdict("Heat")
