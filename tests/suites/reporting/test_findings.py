import pytest
import torch

from suites.core.recipes import Recipe
from suites.inspection import subjects
from suites.models import registry
from suites.reporting import findings, methods, rows
from tests.suites.reporting.made_up import compared, every, seeds, sweep, trial, widths

HIGH, CLOSE, LOW = [82, 83, 82.4], [83, 81.5, 82], [60, 61.5, 60.2]
either = pytest.mark.parametrize("predicted", [True, False])


def finding(*rows, **fields):
    return findings.finding(compared([record for row in rows for record in row], **fields))


@either
def test_a_clear_winner_is_named_with_its_lead(predicted):
    assert finding(seeds("gcn", LOW), seeds("gat", HIGH), predicted=predicted) == (
        "gat has the highest test accuracy (82.47%), 21.90 points ahead of gcn. Every other model "
        "is ruled out as the best."
    )


@either
def test_a_close_second_is_within_noise(predicted):
    said = finding(seeds("gat", HIGH), seeds("gcn", CLOSE), seeds("sgc", LOW), predicted=predicted)
    assert "no detectable difference from the best: gcn. Ruled out as the best: sgc." in said


def test_it_says_what_could_hide_and_whether_seeds_would_help():
    few = compared(seeds("gat", HIGH) + seeds("gcn", CLOSE))
    hidden = -few.contest[few.ranked[1]].low
    assert f"A gap of up to {hidden:.2f} points could hide" in findings.finding(few)
    assert "More seeds would help" in findings.finding(few)
    many = finding(seeds("gat", HIGH * 10), seeds("gcn", CLOSE * 10))
    assert "More seeds would hardly help: the 1,000 test rows set the limit." in many


def test_one_seed_declares_nothing():
    said = finding(seeds("gat", [90]), seeds("gcn", [50]))
    assert "no difference can be tested" in said
    assert "uled out" not in said


def test_a_winner_that_lost_trials_says_so():
    assert "81.80%, leaving out 1 lost trial" in finding(sweep())


def test_a_mean_that_lost_trials_flatter_is_not_a_win():
    flattered = [*seeds("gat", [80, 81, 82]), trial("gat", seed=3, status="diverged")]
    steady = seeds("gcn", [85, 86.1, 87, 10])
    assert "no detectable difference from the best: gcn" in finding(flattered, steady)
    assert "on the trials that both finished: gcn" in finding(flattered, steady, predicted=False)


def test_nothing_finished():
    said = finding([trial("gcn", status="failed"), trial("gat", status="diverged")])
    assert said.endswith("(trials: 1 failed and 1 diverged).")


@either
@pytest.mark.parametrize(
    ("control", "words"),
    [
        (LOW, "is ahead of rewired"),
        (CLOSE, "no detectable difference from the control"),
        ([95, 96.2, 95.3], "is behind rewired"),
    ],
)
def test_controls_say_whether_the_graph_matters(control, words, predicted):
    said = finding(
        seeds("gcn", HIGH), seeds("gcn", control, control="rewired"), predicted=predicted
    )
    assert said.startswith("gcn has a test accuracy of 82.47%")
    assert words in said


def test_against_says_who_is_on_which_side():
    models = seeds("a", HIGH), seeds("b", CLOSE), seeds("c", LOW), seeds("d", [97, 97.2, 97.1])
    assert (
        "Against a (82.47%), ahead of it: d; behind it: c; no detectable difference: b."
        in finding(*models, against="a")
    )
    assert "z has no score here" in finding(*models, against="z")


def test_a_sweep_names_its_chosen_point():
    assert "Chosen from the sweep on validation scores: gcn width=16." in finding(widths())


@pytest.mark.parametrize("skips", [False, True])
def test_it_names_who_loses_to_the_smallest_model_without_edges(skips):
    head = seeds("head", HIGH, layer="linear", settings=Recipe(depth=0), metrics={"parameters": 9})
    around = {"settings": Recipe(block="classic", skip=skips)}
    said = finding(
        head, seeds("fc", [95, 95.1, 95]), seeds("sage", [90, 90, 90.3]),
        seeds("gcn", LOW, **around), seeds("gat", CLOSE, **around),
    )  # fmt: skip
    assert (
        "without edges, head (linear alone), at 82.47%: gat and gcn; detectably worse: gcn" in said
    )
    assert ("into its neighbours (gat and gcn) loses to a linear classifier" in said) != skips


def test_beating_the_model_without_edges_by_noise_is_said_to_be_so():
    said = finding(seeds("fc", CLOSE), seeds("gcn", HIGH), seeds("sage", [97, 97.1, 97]))
    assert "than the model without edges, fc, at 82.17%, though not detectably for gcn." in said


@pytest.mark.parametrize("name", [*rows.BLURRING, "sage", "chebnet"])
def test_a_layer_is_said_to_blur_only_if_no_sum_of_its_slices_is_the_identity(name):
    (one,) = subjects.built(registry.layers_named([name]), *subjects.small_grid(), print)
    x = torch.randn(16, one.layer.in_channels, generator=torch.Generator().manual_seed(0))
    s = one.layer.materialize(x, one.graph).detach().double().flatten(1).T
    identity = torch.eye(16).double().view(-1, 1)
    left = (s @ torch.linalg.pinv(s) @ identity - identity).norm() / identity.norm()
    assert left > 0.1 if name in rows.BLURRING else left < 1e-6


def test_each_interval_says_what_it_covers():
    assert "the seeds and the sample of test rows" in methods.coverage(compared(seeds("gcn", HIGH)))
    assert methods.coverage(compared([trial("gcn")])) == "One seed gives no interval."
    across = compared([trial("gcn", score, split=n) for n, score in enumerate(HIGH)])
    assert "Nadeau–Bengio" in methods.coverage(across)
    assert across.design.overlap == 1000 / (600 + 200)


def test_records_without_predictions_say_how_they_were_tested():
    old = compared(seeds("gcn", HIGH) + seeds("gat", LOW), predicted=False)
    assert "not independent samples" in methods.coverage(old)
    assert "no stored predictions" in methods.gaps(old)
    assert "Holm" in methods.bold([old])


def test_data_sets_and_recipes_are_never_pooled_but_a_sweep_is_one_table():
    records = [
        trial("gcn"),
        trial("gcn", dataset="citeseer"),
        *(trial("gcn", recipe=f"matched width={width}") for width in (8, 16)),
    ]
    assert {one.title: [row.label for row in one.rows] for one in every(records)} == {
        "cora, paper recipe": ["gcn"],
        "citeseer, paper recipe": ["gcn"],
        "cora, matched recipe": ["gcn width=8", "gcn width=16"],
    }


def test_a_tie_is_no_loss():
    assert "loses" not in finding(seeds("fc", HIGH), seeds("gcn", HIGH), seeds("gat", LOW))
