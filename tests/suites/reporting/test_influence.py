import numpy as np
import pytest
import torch
from scipy import stats

from suites.core.metrics import METRICS
from suites.reporting import influence, statistics, tables
from suites.reporting.comparison import compare
from suites.reporting.statistics import Design
from suites.store import units
from tests.suites.reporting.made_up import compared, finding, saved, seeds

ROWS = 300


def predictions(targets):
    """Return outputs and targets as a metric takes them, and as a trial stores them."""
    random = np.random.default_rng(0)
    if targets in ("classes", "two classes"):
        count = 2 if targets == "two classes" else 3
        target = random.integers(count, size=ROWS)
        outputs = (random.normal(size=(ROWS, count)) + np.eye(count)[target]).round(1)
        more = {"margin": outputs[:, 1] - outputs[:, 0]} if count == 2 else {}
        return outputs, target, {"target": target, "predicted": outputs.argmax(1), **more}
    target = random.normal(size=(ROWS, 3)) * [1, 5, 1]
    outputs = target + random.normal(size=target.shape) * [1, 5, 1]
    target = 1.0 * (target > 0.5) if targets == "labels" else target
    target[random.random(target.shape) < 0.2] = np.nan
    target[:, 2] = np.nan
    return outputs, target, {"target": target, "outputs": outputs}


@pytest.mark.parametrize(
    ("metric", "targets"),
    [
        ("accuracy", "classes"),
        ("balanced_accuracy", "classes"),
        ("auc", "two classes"),
        ("auc", "labels"),
        ("rmse", "numbers"),
        ("mae", "numbers"),
    ],
)
def test_a_rows_shift_is_what_leaving_it_out_takes_from_the_score(metric, targets):
    outputs, target, stored = predictions(targets)

    def score(rows):
        return float(METRICS[metric].score(torch.tensor(outputs[rows]), torch.tensor(target[rows])))

    rows = np.arange(ROWS)
    taken = np.array([score(rows) - score(rows != row) for row in rows])
    shifts = METRICS[metric].influence(stored)
    assert np.linalg.norm(shifts - taken) < 0.02 * np.linalg.norm(taken)


def test_seeds_that_agree_leave_the_binomial_interval_of_the_rows():
    (row,) = compared(seeds("gcn", [80] * 30)).rows
    assert row.estimate.margin == pytest.approx(100 * 1.96 * (0.8 * 0.2 / 1000) ** 0.5, rel=0.01)


def test_splits_that_share_their_test_rows_are_no_more_than_one_sample_of_them():
    right = np.arange(400) < 320
    shifts = 100 * METRICS["accuracy"].influence({"predicted": right, "target": True})
    scores = {(split, 0): 80.0 for split in range(10)}
    sample = influence.sample(
        scores, [(split, (np.arange(400), shifts)) for split in range(10)], {}
    )
    design = Design(True, 0.25, 0.25, 400)
    assert statistics.estimate(scores, design).margin < 0.2
    assert statistics.margin(sample, design) == pytest.approx(3.94, abs=0.01)


@pytest.mark.parametrize("damage", [None, b"", b"PK\x03\x04 cut short", "other rows"])
def test_a_row_without_sound_predictions_leaves_the_test_of_the_others_as_it_is(tmp_path, damage):
    others = seeds("gcn", [80, 81, 80.5]) + seeds("sgc", [60, 61.5, 60])
    records = others + seeds("gat", [82, 83.5, 83])
    results = saved(tmp_path, records)
    path = results.predictions_path(records[-1].trial_id)
    path.unlink()
    if damage == "other rows":
        np.savez(path, test_rows=[1, 2], test_target=[1, 1], test_predicted=[0, 1])
    elif damage is not None:
        path.write_bytes(damage)
    (whole,) = compare(records, results.manifest(), results)
    (alone,) = compare(others, results.manifest(), results)
    gat, *rest = whole.ranked
    assert [whole.among_best(row) for row in whole.ranked] == [None, True, False]
    expected = [gap.high for gap in alone.gaps_from_best.values()]
    assert [whole.gaps_from_best[row].high for row in rest] == expected
    assert gat.estimate == statistics.estimate(gat.scores, whole.design)
    assert "Not tested, for want of stored predictions: gat." in finding(whole)
    assert any(note.startswith("gat: some predictions") for note in tables.results(whole).notes)


def with_units(folder, numbers):
    """Compare two models whose 1,000 test rows are in these units."""
    records = seeds("gcn", [80] * 30) + seeds("gat", [60] * 30)
    results = saved(folder, records)
    stored = units.Units("held-out graphs", np.arange(1000), np.column_stack([numbers, numbers]))
    units.save(folder, records[0].spec.data, "test", 0, stored)
    return results, compare(records, results.manifest(), results)[0]


def test_the_interval_of_a_few_units_is_the_jackknifes(tmp_path):
    results, comparison = with_units(tmp_path, np.arange(1000) // 250)
    row = comparison.rows[0]
    with np.load(results.predictions_path(row.records[0].trial_id)) as file:
        accuracies = 100 * file["test_predicted"].reshape(4, 250).mean(1)
    without_each = (accuracies.sum() - accuracies) / 3
    expected = stats.t.ppf(0.975, 3) * np.linalg.norm(without_each - row.mean)
    assert row.estimate.margin == pytest.approx(expected, rel=0.001)


def test_one_held_out_graph_gives_no_verdict(tmp_path):
    _, comparison = with_units(tmp_path, np.zeros(1000, int))
    assert not comparison.tested
    assert "the test rows are of one graph" in finding(comparison)
