"""A model gains nothing by diverging or failing, in any output."""

import pytest

from suites.core.metrics import METRICS
from suites.reporting import (
    charts,
    overview,
    panels,
    plotting,
    ranks,
    scoring,
    selection,
    summary,
    sweeps,
)
from suites.tracking import summary as tracking
from suites.tracking import views
from tests.suites.reporting.made_up import at, compared, constant, every, finding, seeds, trial

CONSTANT = [{"test_accuracy": 0.3, "validation_accuracy": 0.25}]
KNOWN = constant(*CONSTANT)


def losing(model, scores, lost, status="diverged", **spec):
    """Return trials with these scores, and so many more that were lost."""
    numbers = range(len(scores), len(scores) + lost)
    return seeds(model, scores, **spec) + [
        trial(model, seed=n, status=status, **spec) for n in numbers
    ]


def test_a_model_that_diverges_on_the_hard_seeds_does_not_lead_an_equal_one():
    good = [94, 95, 96, 95, 94]
    comparison = compared(losing("wild", good, 7) + seeds("tame", good + [30] * 7), **KNOWN)
    table = summary.frame([comparison]).set_index("model")
    assert table["mean"]["wild"] == pytest.approx(table["mean"]["tame"])
    assert list(table.diverged[["wild", "tame"]]) == [7, 0]
    assert list(table.among_best[["wild", "tame"]]) == [True, True]
    assert not table.detected.any()
    paper = overview.paper([comparison])
    assert "57.00 ± 33.37 (7 of 12 diverged)" in [line.cells[1] for line in paper.lines]
    assert any("counts as the constant predictor" in note for note in paper.notes)
    logged = dict(tracking._metrics([comparison], comparison.records))
    assert logged["summary/mean_accuracy/cora/paper/wild"] == pytest.approx(0.57)


@pytest.mark.parametrize(
    ("metric", "finished", "of_constant", "expected"),
    [
        ("accuracy", 0.9, 0.3, 30),
        ("accuracy", 0.1, 0.3, 10),
        ("rmse", 1.0, 2.0, 2),
        ("rmse", 3.0, 2.0, 3),
    ],
)
def test_a_diverged_trial_is_the_constant_predictor_or_its_rows_worst(
    metric, finished, of_constant, expected
):
    records = losing("gcn", [0], 1, metrics={f"test_{metric}": finished})
    scores = scoring.trial_scores(
        records, METRICS[metric], "test", [{f"test_{metric}": of_constant}]
    )
    assert scores[0, 1] == pytest.approx(expected)


def test_on_links_it_is_chance_and_not_the_trivial_row_that_reads_the_graph():
    records = losing("gcn", [0], 1, metrics={"test_auc": 0.9})
    trivial = {"common neighbours": [{"test_auc": 0.8}]}
    (row,) = compared(records, predicted=False, metrics=["auc"], trivial=trivial).rows
    assert row.scores == {(0, 0): 90, (0, 1): 50}


@pytest.mark.parametrize(
    ("records", "mark"),
    [
        (losing("lucky", [99, 98, 99], 1, "failed"), "1 of 4 failed"),
        (losing("lucky", [], 3), "3 of 3 diverged"),
    ],
)
def test_a_row_that_failed_or_never_finished_is_marked_and_cannot_lead(records, mark):
    comparison = compared(records + seeds("a", [25, 26, 25]) + seeds("b", [9, 10, 9]), **KNOWN)
    table = summary.frame([comparison])
    assert list(table.model[:3]) == ["a", "b", "lucky"]
    assert list(table.among_best[:3]) == [True, False, False]
    assert table["mean"][2] > table["mean"][0]
    text = finding(comparison)
    assert text.startswith("a has the highest")
    assert f"Unable to lead, having lost trials: lucky ({mark})." in text
    assert "Every other model" not in text
    assert [bool(line.bold) for line in overview.paper([comparison]).lines[:3]] == [1, 0, 0]
    assert "test_accuracy_percent_by_model" not in views.by_model(comparison, comparison.rows[0])
    with plotting.styled():
        (ax,) = charts.scores(comparison).figure.axes
    assert ax.get_yticklabels()[2].get_text() == f"lucky ({mark})"


def test_ranks_count_divergence_and_leave_out_failures():
    records = []
    for dataset in ("cora", "toy"):
        records += losing("wild", [99], 2, dataset=dataset) + losing("dead", [], 3, dataset=dataset)
        records += losing("flaky", [99], 1, "failed", dataset=dataset)
        records += seeds("tame", [70] * 3, dataset=dataset)
    (ranking,) = ranks.rankings(every(records, **KNOWN))
    assert (ranking.means, ranking.left_out) == ({"tame": 1, "wild": 2, "dead": 3}, ["flaky"])


@pytest.mark.parametrize(
    ("finished", "status", "width"), [(1, "diverged", 8), (19, "diverged", 16), (19, "failed", 8)]
)
def test_a_sweep_and_predict_count_lost_trials_against_a_point(finished, status, width):
    records = losing("gcn", [95] * finished, 1, status, **at(width=16))
    records += seeds("gcn", [80, 81], **at(width=8))
    comparison = compared(records, **KNOWN)
    assert [row.point_label for row in comparison.ranked] == [f"width={width}"]
    (chart,) = sweeps.charts([comparison], panels.model_styles([comparison]))
    assert f"gcn width=16 (1 of {finished + 1} {status})" in chart.caption
    assert selection.best_trial(records, CONSTANT).spec.settings["width"] == width


@pytest.mark.parametrize("status", ["diverged", "failed"])
def test_a_control_gains_nothing_from_lost_trials(status):
    control = losing("gcn", [95, 95.1, 95], 3, status, control="rewired")
    (gap,) = compared(seeds("gcn", [80, 81, 80]) + control, **KNOWN).control_gaps.values()
    assert not gap.ahead
    assert gap.tested == (status == "diverged")
