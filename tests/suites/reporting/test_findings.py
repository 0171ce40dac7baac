import dataclasses

import numpy as np
import pytest
import torch

from suites.config.recipes import Recipe
from suites.inspection import subjects
from suites.models import registry
from suites.reporting import caption, methods, tables
from suites.store.records import NetworkFacts
from tests.suites.reporting import made_up
from tests.suites.reporting.made_up import (
    EDGELESS,
    at,
    compared,
    constant,
    every,
    seeds,
    trial,
    widths,
)

HIGH, CLOSE, LOW = [82, 83, 82.4], [83, 81.5, 82], [60, 61.5, 60.2]
BLURS = NetworkFacts(blurs=True)
BLURRING = ("gcn", "gat", "gatv2", "sgc", "appnp", "ssg", "lg", "agnn", "feast")


def finding(*rows, **fields):
    return made_up.finding(compared([record for row in rows for record in row], **fields))


def test_a_clear_winner_is_named_with_its_lead():
    assert finding(seeds("gcn", LOW), seeds("gat", HIGH)) == (
        "gat has the highest test accuracy (82.47%), 21.90 points above gcn. Every other model "
        "is ruled out as the best."
    )


def test_a_close_second_is_within_noise():
    text = finding(seeds("gat", HIGH), seeds("gcn", CLOSE), seeds("sgc", LOW))
    assert "no detectable difference from the best: gcn. Ruled out as the best: sgc." in text


def test_it_says_what_could_hide_and_whether_seeds_would_help():
    few = compared(seeds("gat", HIGH) + seeds("gcn", CLOSE))
    hidden = -few.gaps_from_best[few.ranked[1]].low
    assert f"A gap of up to {hidden:.2f} points could hide" in made_up.finding(few)
    assert "More seeds would help" in made_up.finding(few)
    many = finding(seeds("gat", HIGH * 10), seeds("gcn", CLOSE * 10))
    assert "More seeds would hardly help: the 1,000 test rows set the limit." in many


def test_one_seed_declares_nothing():
    text = finding(seeds("gat", [90]), seeds("gcn", [50]))
    assert "no difference can be tested" in text
    assert "uled out" not in text


def test_a_model_whose_trials_all_failed_is_not_among_every_other():
    text = finding(seeds("gat", HIGH), seeds("gcn", LOW), [trial("sgc", status="failed")])
    assert "Ruled out as the best: gcn. Failed, and so without a score: sgc." in text


def test_nothing_finished():
    text = finding([trial("gcn", status="failed"), trial("gat", status="diverged")])
    assert text.endswith("(trials: 1 failed and 1 diverged).")


@pytest.mark.parametrize(
    ("control", "words"),
    [
        (LOW, "is ahead of rewired"),
        (CLOSE, "no detectable difference from rewired"),
        ([95, 96.2, 95.3], "is behind rewired"),
    ],
)
def test_controls_say_whether_the_graph_matters(control, words):
    text = finding(seeds("gcn", HIGH), seeds("gcn", control, control="rewired"))
    assert text.startswith("gcn has a test accuracy of 82.47%")
    assert words in text


def test_against_says_who_is_on_which_side():
    models = seeds("a", HIGH), seeds("b", CLOSE), seeds("c", LOW), seeds("d", [97, 97.2, 97.1])
    assert (
        "Against a (82.47%), ahead of it: d; behind it: c; no detectable difference: b."
        in finding(*models, against="a")
    )
    assert "z has no score here" in finding(*models, against="z")


def test_a_sweep_names_its_chosen_point():
    assert "Chosen from the sweep on validation scores: gcn width=16." in finding(widths())


def test_it_names_who_loses_to_the_smallest_model_without_edges():
    text = finding(
        seeds("head", HIGH, layer="linear", network=EDGELESS, metrics={"parameters": 9}),
        seeds("fc", [95, 95.1, 95], network=EDGELESS),
        seeds("sage", [90, 90, 90.3]),
        seeds("gcn", LOW, network=BLURS),
        seeds("gat", CLOSE, network=BLURS),
    )
    assert (
        "without edges, head (linear alone) (82.47%), ahead of it: sage; behind it: gcn; no "
        "detectable difference: gat." in text
    )
    assert "loses" not in text


@pytest.mark.parametrize(
    ("blurs", "gcn", "loses"), [(True, LOW, True), (False, LOW, False), (True, HIGH, False)]
)
def test_blurring_layers_are_said_to_lose_only_if_each_detectably_does(blurs, gcn, loses):
    network = NetworkFacts(blurs=blurs)
    text = finding(
        seeds("fc", HIGH, network=EDGELESS),
        seeds("gcn", gcn, network=network),
        seeds("gat", LOW, network=network),
    )
    assert ("loses" in text) == loses
    assert ("into its neighbours (gcn and gat) loses to it" in text) == loses


def test_a_mean_above_the_trivial_score_is_not_said_to_beat_it():
    trivial = constant({"test_accuracy": 0.6})
    assert finding(seeds("gcn", HIGH), seeds("gat", LOW), **trivial).endswith(
        "Every model has a better mean than the trivial score (majority class: 60.00%). That score "
        "is within the interval of gat."
    )


@pytest.mark.parametrize(
    ("losses", "limit", "converged"),
    [
        (np.linspace(2, 1.8, 20), 20, False),
        ([2.0], 1, False),
        (np.linspace(2, 1.8, 20), 200, True),  # it was stopped early
        (1 / np.arange(1, 21), 20, True),  # it has all but levelled off
        (np.abs(np.arange(20) - 16), 20, True),  # it has begun to overfit
    ],
)
def test_the_verdict_says_when_networks_had_not_converged(losses, limit, converged):
    curves = {"validation_loss": list(map(float, losses))}
    networks = seeds("gcn", LOW, settings=Recipe.of(epochs=limit))
    records = [dataclasses.replace(record, curves=curves) for record in networks]
    comparison = compared([*records, trial("svm", 80, metrics={"epochs": None})])
    assert ("gcn had not converged" in made_up.finding(comparison)) != converged
    assert ("gcn on cora" in caption.unconverged([comparison])) != converged


def test_the_level_is_said_to_be_for_each_model():
    comparison = compared(seeds("gcn", HIGH) + seeds("gat", LOW))
    assert "for each model" in " ".join(tables.results(comparison).notes)
    assert "for each model" in caption.bold([comparison])


def test_a_ruled_out_model_above_one_that_is_not_gets_its_reason():
    records = seeds("best", [90, 90.1, 90.2]) + seeds("steady", [85, 85.1, 85.2])
    assert "worse mean" not in finding(records)
    comparison = compared(records + seeds("noisy", [74, 84, 94]))
    assert [comparison.among_best(row) for row in comparison.ranked] == [True, False, True]
    reason = "noisy has a worse mean than steady, and yet is not ruled out"
    assert reason in made_up.finding(comparison)
    assert reason in " ".join(tables.results(comparison).notes)
    assert "A bold score can be worse" in caption.bold([comparison])


def test_an_interval_as_wide_as_the_scale_is_not_printed():
    scores = {"gcn": (80, 60), "gat": (62, 77)}
    records = [trial(m, s, split=n) for m, both in scores.items() for n, s in enumerate(both)]
    for line in tables.results(compared(records)).lines:
        assert "too wide to tell" in line.cells


@pytest.mark.parametrize("name", [*BLURRING, "sage", "chebnet"])
def test_a_layer_is_said_to_blur_only_if_no_sum_of_its_slices_is_the_identity(name):
    layers = registry.layers_named([name])
    (subject,) = subjects.built(layers, *subjects.small_grid(), print)
    x = torch.randn(16, subject.layer.in_channels, generator=torch.Generator().manual_seed(0))
    s = subject.layer.materialize(x, subject.graph).detach().double().flatten(1).T
    identity = torch.eye(16).double().view(-1, 1)
    residual = (s @ torch.linalg.pinv(s) @ identity - identity).norm() / identity.norm()
    assert layers[name].blurs == (name in BLURRING)
    assert residual > 0.1 if name in BLURRING else residual < 1e-6


def test_each_interval_says_what_it_covers():
    assert "the seeds and the sample of test rows" in methods.coverage(compared(seeds("gcn", HIGH)))
    assert methods.coverage(compared([trial("gcn")])) == "One seed gives no interval."
    across = compared([trial("gcn", score, split=n) for n, score in enumerate(HIGH)])
    assert "Nadeau–Bengio" in methods.coverage(across)
    assert across.design.overlap == 1000 / (600 + 200)


def test_records_without_predictions_get_an_interval_from_the_seeds_and_no_verdict():
    comparison = compared(seeds("gcn", HIGH) + seeds("gat", LOW), predicted=False)
    assert "covers the seeds alone" in methods.coverage(comparison)
    assert "no difference can be tested without stored predictions" in made_up.finding(comparison)
    assert caption.bold([comparison]) == "No difference was tested."


def test_data_sets_and_recipes_are_never_pooled_but_a_sweep_is_one_table():
    records = [
        trial("gcn"),
        trial("gcn", dataset="citeseer"),
        *(trial("gcn", recipe="matched", **at(width=width)) for width in (8, 16)),
    ]
    assert {table.title: [row.label for row in table.rows] for table in every(records)} == {
        "cora, paper recipe": ["gcn"],
        "citeseer, paper recipe": ["gcn"],
        "cora, matched recipe": ["gcn width=8", "gcn width=16"],
    }


@pytest.mark.parametrize(
    ("network", "trees", "heuristic", "answer"),
    [
        (HIGH, LOW, 0.5, "Yes: gcn is detectably better than boosting"),
        (LOW, HIGH, 0.5, "No: every network is ruled out, and boosting"),
        (HIGH, HIGH, 0.5, "Not shown: no network is detectably better than boosting"),
        (HIGH, LOW, 0.99, "Not shown: no network is clearly better than Adamic–Adar (99.00%)"),
        (HIGH[:1], LOW[:1], 0.5, "Not shown: the best model without one is boosting"),
    ],
)
def test_a_network_is_worth_it_only_if_it_beats_all_that_has_none(
    network, trees, heuristic, answer
):
    records = seeds("gcn", network) + seeds(
        "boosting", trees, network=NetworkFacts(kind="estimator")
    )
    comparison = compared(records, trivial={"Adamic–Adar": [{"test_accuracy": heuristic}]})
    assert f"Is a network worth it? {answer}" in made_up.finding(comparison)
