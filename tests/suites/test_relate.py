import functools
import json
from pathlib import Path

import pytest
import torch

from suites import cli
from suites.models import registry
from suites.plan import rows
from suites.relations import candidates, portrait, probes, properties
from suites.relations.probes import Specimen
from unified import layers

FILE = Path(__file__).with_name("related_layers.py")


def target(name):
    return f"{FILE}:{name}" if name[0].isupper() else name


def kind_of(name):
    ((code, options),) = rows.layers([target(name)], {}).values()
    return registry.resolve(code, options).kind


@functools.cache
def found(name):
    return portrait.portrait(kind_of(name))


def known(model, **options):
    return {"model": model, "options": options}


def models(name, relation):
    return [one["model"] for one in found(name)[relation]]


def said(name):
    return " ".join(found(name)["verdict"])


@pytest.mark.parametrize(
    ("name", "twin"),
    [
        ("Legendre", known("tagcn", hops=2)),
        ("Teleport", known("appnp", hops=3, alpha=0.25)),
        ("Bernstein", known("bernnet", hops=2)),
        ("pyg:GCNConv", known("gcn")),
        ("gcn", known("sgc", hops=1)),
        # None of these is linear, and the first three hold no class that we know.
        ("DenseGAT", known("gat")),
        ("Summed", known("gin")),
        ("DotAttention", known("transformer")),
        ("FourHeads", known("gat", heads=4)),
        ("Wrapped", known("gat", heads=2)),
        ("Rectified", known("gcn") | {"then": "ReLU"}),
        ("InFloat32", known("graphconv")),
    ],
)
def test_a_known_layer_is_found_under_any_disguise_with_its_options(name, twin):
    assert found(name)["equal"][0] == twin
    assert found(name)["nearest"] == twin | {"distance": 0}
    assert found(name)["new"].startswith("No:")


def test_the_verdict_is_in_words_and_says_where_an_equality_ends():
    assert found("Legendre")["verdict"][0] == "It equals TAGCN with hops=2."
    assert "terms=3, except on graphs with direction or loops" in said("Legendre")
    assert "Transformer, except on graphs with isolated vertices" in said("DotAttention")
    assert {"linear", "lg"} == set(models("Legendre", "contains"))


def test_what_coincides_on_a_ring_or_on_undirected_graphs_is_not_called_equal():
    assert models("dirgnn", "equal") == []
    assert "contains SAGE, and would equal it but for direction" in said("dirgnn")
    assert models("gcn", "equal") == ["sgc"]
    assert not {"sage", "graphconv", "tagcn"} & set(models("gcn", "within"))


def test_the_layers_that_contain_nearly_everything_are_left_out():
    assert "gpr" in models("gcn", "within")
    assert not set(candidates.LEFT_OUT) & set(models("gcn", "within"))


def test_equal_spans_do_not_hide_tied_channels():
    assert "equals that of TAGCN with hops=2; but here all channels are tied" in said("Tied")
    assert "special case of TAGCN with hops=2" in found("Tied")["new"]
    # BernNet is tied too, and its coefficients can't be negative.
    assert "a fit of the one to the other failed" in said("Tied")
    assert "but there all channels are tied to one operator" in said("Legendre")
    assert "Θ is constrained to 12 of its 144 directions" in said("Diagonal")


@pytest.mark.parametrize(("name", "far"), [("Triangles", "34° away"), ("Largest", "off by")])
def test_a_new_layer_gets_its_nearest_and_how_far(name, far):
    assert found(name)["equal"] == found(name)["within"] == []
    assert found(name)["new"].startswith("As far as tested, yes")
    assert found(name)["nearest"]["distance"] > 0.1
    assert far in said(name)


def test_a_layer_of_pygs_is_not_new_for_lying_outside_the_atlas():
    assert found("pyg:FiLMConv")["equal"] == []
    assert found("pyg:FiLMConv")["new"].startswith("No: it is one of PyG's")


def test_a_term_of_the_graph_alone_is_more_than_a_bias():
    assert found("Central")["equal"] == found("Central")["within"] == []
    assert found("Central")["nearest"]["model"] == "sage"
    assert "a term that depends on the graph and not on x" in said("Central")
    with probes.probing():  # these have a bias before S, or one for each degree's slice
        assert not any(properties.adds_a_term(Specimen.of(kind_of(n))) for n in ("le", "mf"))


def test_the_nearest_is_one_that_the_layer_lies_within_if_there_is_one():
    assert found("Differences")["nearest"]["model"] == models("Differences", "within")[0]


def test_a_span_that_rounding_hides_is_not_said_to_differ_from_its_equal():
    ((code, options),) = rows.layers(["polynomial"], {"polynomial": {"terms": 14}}).values()
    page = portrait.portrait(registry.resolve(code, options).kind)
    assert page["within"][0] == known("chebnet", terms=14)
    assert page["nearest"]["distance"] is None
    assert page["verdict"][-1] == portrait.HIDDEN


def test_an_endless_filter_is_no_polynomial_however_close_it_comes():
    assert found("Heat")["reach"] is None
    assert found("Heat")["within"] == []
    assert "approximates it" in said("Heat")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        # Equivariant, reach, own weight, degree, direction, weights and linear.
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
    measured = properties.measured(Specimen.of(kind_of(name)))
    assert tuple(finding.value for finding in measured.values())[:7] == expected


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
    assert words in properties.measured(Specimen.of(kind_of(name)))[key].words


def test_the_response_is_the_filter():
    response = found("Heat")["response"]
    expected = torch.tensor(response["frequencies"]).neg().exp()
    torch.testing.assert_close(torch.tensor(response["gains"][0]), expected, atol=1e-5, rtol=0)


def test_the_list_of_layers_that_are_not_linear_is_what_is_measured():
    with probes.probing():
        linear = {n: properties.linear(Specimen.of(kind_of(n))).value for n in layers.REGISTRY}
    assert {name for name in linear if not linear[name]} == set(candidates.NOT_LINEAR)


def test_the_command_prints_json_by_each_models_name_and_takes_options(capsys):
    state, lower = torch.get_rng_state(), target("Lower")
    flags = ["--models", f"pyg:TAGConv,{lower},mine=sgc", "--json"]
    assert cli.command("relate", [*flags, "--set", "TAGConv.K=1", "--set", "mine.hops=1"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert list(printed) == ["pyg:TAGConv", lower, "mine"]
    assert known("tagcn", hops=1) in printed["pyg:TAGConv"]["equal"]
    assert printed["mine"]["equal"] == [known("gcn")]
    assert [one["equivariant"] for one in printed.values()] == [True, False, True]
    assert torch.equal(state, torch.get_rng_state())


def test_the_command_prints_the_verdict_above_the_properties(capsys):
    assert cli.command("relate", ["--models", target("Legendre")]) == 0
    text = capsys.readouterr().out
    assert 0 < text.index("It equals TAGCN with hops=2.") < text.index("reach               2 hops")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--models tagnc", "did you mean 'tagcn'"),
        (f"--models {FILE}:Noisy", "two outputs for one input in eval mode"),
        ("--models svm", "classical model"),
        ("--models lost.py:A", "no such layer file"),
        ("--models pyg:ChebConv", "--set NAME.K="),
        ("--models tagcn --set tagcn.hops=[1,2]", "takes one layer"),
        ("--models gcn --set gcn.hops=2", "unknown option of gcn"),
        ("--models gcn --set width=2", "width is no option"),
    ],
)
def test_bad_input_is_refused_with_its_cause(flags, cause, capsys):
    assert cli.command("relate", flags.split()) == 2
    assert cause in capsys.readouterr().err
