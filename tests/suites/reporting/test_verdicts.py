import io

import numpy as np
import pandas as pd
import pytest

from suites.config.recipes import Recipe
from suites.reporting import overview, ranks, summary, trials
from suites.reporting.comparison import compare
from suites.tracking import views
from tests.suites.reporting.made_up import (
    at,
    compared,
    constant,
    every,
    finding,
    saved,
    seeds,
    sweep,
    trial,
    widths,
)

HIGH, CLOSE, LOW = [82, 83, 82.4], [83, 81.5, 82], [60, 61.5, 60.2]
TRIVIAL = constant({"test_accuracy": 0.3})


def sheet(records, **fields):
    text = trials.csv(summary.frame(every(records, **fields)))
    return pd.read_csv(io.StringIO(text), keep_default_na=False, na_values=[""])


@pytest.mark.parametrize("seed", range(4))
def test_a_model_is_ruled_out_exactly_where_its_interval_lies_below_zero(seed):
    scores = np.random.default_rng(seed).normal(np.linspace(74, 82, 8)[:, None], 0.4, (8, 4))
    table = sheet([record for n, row in enumerate(scores) for record in seeds(f"m{n}", row)])
    assert 0 < table.among_best.sum() < 8
    assert (table.among_best == (table.gap_high >= 0)).all()
    assert ((table.gap_low <= table.gap) & (table.gap <= table.gap_high)).all()
    assert list(table.gap[1:]) == pytest.approx(list(table["mean"][1:] - table["mean"][0]))


def test_the_summary_has_every_row_of_the_table_in_the_units_of_the_results():
    table = sheet(sweep()[:-1], **TRIVIAL).fillna({"control": ""}).set_index(["model", "control"])
    assert list(table.index) == [
        ("gat", ""), ("gcn", ""), ("gcn", "no-edges"), ("fc", ""), ("conv", ""),
        ("majority class", ""),
    ]  # fmt: skip
    assert list(table.among_best) == [True, True, False, False, False, False]
    assert list(table.gap.fillna(9)) == pytest.approx(
        [0.007, -0.007, -0.26267, -0.267, 9, -0.518], abs=1e-5
    )
    assert list(table.against.fillna("")) == ["gcn", "gat", "gcn", "gat", "", "gat"]
    assert list(table.method[:3]) == ["hsu", "hsu", "bonferroni"]


def test_a_larger_error_is_a_negative_gap(tmp_path):
    noise, blank = np.random.default_rng(0).normal(size=(1000, 1)), {"test_accuracy": None}
    records = [
        trial(model, seed=seed, metrics=blank | {"test_rmse": size + 0.01 * seed * size})
        for model, size in {"rough": 2.0, "fine": 1.0}.items()
        for seed in range(3)
    ]
    results = saved(tmp_path, records)
    for record in records:
        outputs = noise * record.metrics["test_rmse"]
        arrays = {"test_rows": np.arange(1000), "test_target": 0 * noise, "test_outputs": outputs}
        np.savez(results.predictions_path(record.trial_id), **arrays)
    table = summary.frame(compare(records, results.manifest(), results))
    assert list(table.model) == ["fine", "rough"]
    assert list(table.gap) == pytest.approx([1.01, -1.01])
    assert list(table.among_best) == [True, False]
    assert table.gap_low[1] < -1.01 < table.gap_high[1] < 0
    assert set(table.method) == {"hsu"}


def test_wild_models_do_not_hide_a_gap_between_steady_ones():
    wild = [record for name in "wxyz" for record in seeds(name, [10, 40, 70])]
    comparison = compared(seeds("a", [90, 90.1, 90.2]) + seeds("b", [80, 80.1, 80.2]) + wild)
    assert comparison.gaps_from_best[comparison.ranked[1]].behind


def test_a_classical_model_needs_no_second_seed():
    comparison = compared([trial("svm", 60, metrics={"epochs": None}), *seeds("gcn", HIGH)])
    assert [comparison.among_best(row) for row in comparison.rows] == [False, True]


def test_one_seed_rules_nothing_out():
    table = sheet(seeds("gat", [96]) + seeds("gcn", [50]), **TRIVIAL)
    assert table.among_best.isna().tolist() == [True] * 3


def test_a_sweeps_point_is_chosen_on_validation_scores_and_alone_competes():
    comparison = compared(widths() + seeds("gat", [80, 80.5, 79.5]))
    assert [row.label for row in comparison.ranked] == ["gat", "gcn width=16"]
    assert [row.label for row in comparison.ordered][1:] == [f"gcn width={w}" for w in (16, 8, 128)]
    lucky = comparison.ordered[-1]
    assert lucky.mean > comparison.ranked[0].mean
    assert comparison.among_best(lucky) is False
    assert comparison.gaps[lucky].against.label == "gcn width=16"


def swept_over_splits(validation):
    """Return trials with these validation accuracies, which are by width and then by split."""
    return [
        trial(
            "gcn",
            width + 10 * score,
            split=split,
            metrics={"validation_accuracy": score},
            **at(width=width),
        )
        for width, scores in validation.items()
        for split, score in enumerate(scores)
    ]


def test_a_sweeps_point_is_chosen_within_each_split():
    records = swept_over_splits({40: [0.9, 0.9, 0.5], 60: [0.1, 0.1, 0.6]})
    records += [trial("gat", 50 + split, split=split) for split in range(3)]
    comparison = compared(records, against="gcn")
    assert list(comparison.reference.scores.values()) == pytest.approx([49, 49, 66])
    assert "gcn (width=40 on 2 splits and width=60 on 1 split)" in finding(comparison)
    assert overview.paper([comparison]).lines[0].cells == ["gcn", "54.67 ± 9.81"]
    table = sheet(records)
    assert list(table.recipe) == ["paper", "paper width=40", "paper width=60", "paper"]
    assert list(table.chosen) == [True, False, False, True]
    assert len(views.trials([comparison], "0", {}).html.split("</tr>")) == 2 + len(records)


def test_two_splits_give_no_interval_beyond_what_the_metric_allows():
    scores = {"a": [90, 50], "b": [55, 80]}
    table = sheet([trial(m, s, split=n) for m in scores for n, s in enumerate(scores[m])])
    assert (list(table.gap_low), list(table.gap_high)) == ([-1, -1], [1, 1])


def test_a_tie_on_validation_scores_is_not_settled_by_the_test():
    level = {"validation_accuracy": 0.5}
    records = [trial("gcn", s, metrics=level, **at(width=s)) for s in (70, 90)]
    assert [row.mean for row in compared(records).ranked] == [70]


@pytest.mark.parametrize("name", ["gcn", "gcn width=16"])
def test_against_holds_every_row_against_one(name):
    table = sheet(widths() + seeds("gat", [95, 95.5, 94.5]), against=name)
    assert set(table.against) == {"gcn width=16"}
    assert list(table.gap) == pytest.approx([0.17, 0, -0.08, 0.07])
    assert list(table.among_best) == [True, False, False, False]
    assert (table.detected == (table.gap_low * table.gap_high > 0)).all()


def test_more_rows_against_one_widen_each_interval():
    def width(others):
        records = seeds("a", HIGH) + [record for name in others for record in seeds(name, CLOSE)]
        gap = sheet(records, against="a").set_index("model").loc["b"]
        return gap.gap_high - gap.gap_low

    assert width("bcd") > 1.3 * width("b")


def test_a_control_with_its_own_name_is_held_against_the_same_network():
    deep, shallow = Recipe.of(network="GC32-FC512"), Recipe.of(network="GC32")
    comparison = compared(
        seeds("deep", HIGH, layer="chebnet", settings=deep)
        + seeds("shallow", CLOSE, layer="chebnet", settings=shallow)
        + seeds("shallow-random", LOW, layer="chebnet", settings=shallow, control="random")
    )
    assert [(gap.against.label, row.label) for row, gap in comparison.control_gaps.items()] == [
        ("shallow", "shallow-random")
    ]


def rankings(scores):
    records = [
        trial(model, score, dataset=f"d{n}")
        for model, row in scores.items()
        for n, score in enumerate(row)
    ]
    return list(ranks.rankings(every(records)))


def test_mean_ranks_share_ties_and_leave_out_a_model_that_lacks_a_data_set():
    (ranking,) = rankings({"a": [9] * 12, "b": [9] + [8] * 11, "c": [7] * 12, "d": [99]})
    assert ranking.means == pytest.approx({"a": 12.5 / 12, "b": 23.5 / 12, "c": 3})
    # Demšar's table has q = 2.343 for three. A mean rank moves in steps of a twelfth.
    assert ranking.critical == pytest.approx(2.343 * (3 * 4 / (6 * 12)) ** 0.5, abs=1 / 12)
    assert (ranking.groups, ranking.behind, ranking.left_out) == ([["a", "b"]], ["c"], ["d"])


def test_four_data_sets_cannot_tell_two_models_apart():
    (ranking,) = rankings({"a": [9] * 4, "b": [8] * 4})
    assert not ranking.behind
    assert "So few data sets can't show a difference" in overview.rank_finding(ranking)


def test_one_data_set_has_no_ranks():
    assert not rankings({"a": [9], "b": [8]})


@pytest.mark.parametrize(("network", "best", "gaps"), [(30, ["svm"], 2), (90, [], 0)])
def test_a_row_with_one_seed_takes_no_part_in_the_test(network, best, gaps):
    solved = [trial(n, s, metrics={"epochs": None}) for n, s in (("svm", 70), ("naive_bayes", 60))]
    comparison = compared([*solved, trial("gcn", network)])
    assert [row.model for row in comparison.rows if comparison.among_best(row)] == best
    tested = [gap for gap in comparison.gaps_from_best.values() if gap.tested]
    assert len(tested) == gaps
    assert all(gap.low < gap.mean < gap.high for gap in tested)


def test_a_lost_split_leaves_each_gap_inside_its_interval():
    scores = {"a": [76, 76.2, 75.9, 76.1], "b": [90, 90.1, 90.3, 89.8, 10]}
    comparison = compared([trial(m, s, split=n) for m in scores for n, s in enumerate(scores[m])])
    assert all(gap.low < gap.mean < gap.high for gap in comparison.gaps_from_best.values())
    assert [(row.model, comparison.among_best(row)) for row in comparison.ranked] == [
        ("a", False),
        ("b", True),
    ]
    assert "on the splits that both finished, it is behind" in finding(comparison)


def test_recipes_that_scored_different_splits_are_compared_on_those_they_share():
    records = [trial("gcn", 80, split=n) for n in range(3)]
    records += [trial("gcn", 81 + n, split=n, recipe="matched") for n in range(2)]
    (table,) = overview.recipes(every(records))
    assert table.lines[0].cells[1] == "+1.50"
