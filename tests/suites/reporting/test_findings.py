import pytest

from suites.core.recipes import Recipe
from suites.reporting import comparison, findings
from suites.reporting.comparison import compare
from tests.suites.reporting.made_up import compared, manifest, seeds, sweep, trial

HIGH, CLOSE, LOW = [82, 83, 82.4], [83, 81.5, 82], [60, 61.5, 60.2]


def finding(*rows):
    return findings.finding(compared([record for row in rows for record in row]))


def test_a_clear_winner_is_named_with_its_lead():
    assert finding(seeds("gcn", LOW), seeds("gat", HIGH)) == (
        "gat has the highest test accuracy (82.47%), and on this split is ahead of gcn by 21.90 "
        "points."
    )


def test_a_close_second_is_no_detectable_difference():
    said = finding(seeds("gat", HIGH), seeds("gcn", CLOSE), seeds("sgc", LOW))
    assert "no detectable difference from gcn; it is ahead of sgc" in said


def test_one_seed_declares_nothing():
    said = finding(seeds("gat", [90]), seeds("gcn", [50]))
    assert "no difference can be tested" in said
    assert "ahead" not in said


def test_a_winner_that_lost_trials_says_so():
    assert "81.80%, leaving out 1 lost trial" in finding(sweep())


def test_a_mean_that_lost_trials_flatter_is_not_a_win():
    lost = trial("gat", seed=3, status="diverged")
    said = finding(seeds("gat", [80, 81, 82]), [lost], seeds("gcn", [85, 86.1, 87, 10]))
    assert "on the trials that both finished, it is behind gcn" in said


def test_nothing_finished():
    said = finding([trial("gcn", status="failed"), trial("gat", status="diverged")])
    assert said.endswith("(trials: 1 failed and 1 diverged).")


@pytest.mark.parametrize(
    ("control", "words"),
    [
        (LOW, "is ahead of rewired"),
        (CLOSE, "no detectable difference from the control"),
        ([95, 96.2, 95.3], "is behind rewired"),
    ],
)
def test_controls_say_whether_the_graph_matters(control, words):
    said = finding(seeds("gcn", HIGH), seeds("gcn", control, control="rewired"))
    assert said.startswith("gcn has a test accuracy of 82.47%")
    assert words in said


def test_a_control_with_its_own_name_is_held_against_the_same_network():
    deep, shallow = Recipe(network="GC32-FC512"), Recipe(network="GC32")
    found = compared(
        seeds("deep", HIGH, layer="chebnet", settings=deep)
        + seeds("shallow", CLOSE, layer="chebnet", settings=shallow)
        + seeds("shallow-random", LOW, layer="chebnet", settings=shallow, control="random")
    )
    assert [(p.first.label, p.second.label) for p in found.controls] == [
        ("shallow", "shallow-random")
    ]


def test_a_classical_score_stands_against_every_seed():
    (pair,) = compared([trial("svm", 60, metrics={"epochs": None}), *seeds("gcn", HIGH)]).pairs
    assert (pair.estimate.count, pair.detected) == (3, True)


def test_the_correction_covers_every_pair_since_the_best_is_picked_afterwards():
    found = compared(seeds("a", HIGH) + seeds("b", CLOSE) + seeds("c", LOW))
    least = min(found.pairs, key=lambda pair: pair.p)
    assert least.p == pytest.approx(3 * least.estimate.p)


def test_each_interval_says_what_it_covers():
    assert "not independent samples" in findings.coverage(compared(seeds("gcn", HIGH)))
    assert findings.coverage(compared([trial("gcn")])) == "One seed gives no interval."
    across = compared([trial("gcn", score, split=n) for n, score in enumerate(HIGH)])
    assert "Nadeau–Bengio" in findings.coverage(across)
    assert across.design.overlap == 1000 / (600 + 200)


def test_data_sets_and_recipes_are_never_pooled_but_a_sweep_is_one_table():
    records = [
        trial("gcn"),
        trial("gcn", dataset="citeseer"),
        *(trial("gcn", recipe=f"matched width={width}") for width in (8, 16)),
    ]
    found = compare(records, manifest(records))
    assert {one.title: [row.label for row in one.rows] for one in found} == {
        "cora, paper recipe": ["gcn"],
        "citeseer, paper recipe": ["gcn"],
        "cora, matched recipe": ["gcn width=8", "gcn width=16"],
    }


def test_without_statsmodels_nothing_is_declared(monkeypatch):
    for module in (comparison, findings):
        monkeypatch.setattr(module, "can_test", lambda: False)
    assert "pip install statsmodels" in finding(seeds("gcn", LOW), seeds("gat", HIGH))
