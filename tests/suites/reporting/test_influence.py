import numpy as np
import pytest
import torch

from suites.core.metrics import METRICS
from suites.reporting import influence, statistics
from suites.reporting.comparison import compare
from suites.reporting.statistics import Design
from tests.suites.reporting.made_up import saved, seeds, trial

ROWS = 300


def predictions(kind):
    """Outputs and targets as a metric takes them, and as a trial stores them."""
    random = np.random.default_rng(0)
    if kind in ("classes", "two classes"):
        count = 2 if kind == "two classes" else 3
        target = random.integers(count, size=ROWS)
        outputs = (random.normal(size=(ROWS, count)) + np.eye(count)[target]).round(1)
        more = {"margin": outputs[:, 1] - outputs[:, 0]} if count == 2 else {}
        return outputs, target, {"target": target, "predicted": outputs.argmax(1), **more}
    target = random.normal(size=(ROWS, 3)) * [1, 5, 1]
    outputs = target + random.normal(size=target.shape) * [1, 5, 1]
    target = 1.0 * (target > 0.5) if kind == "labels" else target
    target[random.random(target.shape) < 0.2] = np.nan
    target[:, 2] = np.nan
    return outputs, target, {"target": target, "outputs": outputs}


@pytest.mark.parametrize(
    ("metric", "kind"),
    [("accuracy", "classes"), ("auc", "two classes"), ("auc", "labels"), ("rmse", "numbers")],
)
def test_a_rows_shift_is_what_leaving_it_out_takes_from_the_score(metric, kind):
    outputs, target, stored = predictions(kind)

    def score(kept):
        return float(METRICS[metric].score(torch.tensor(outputs[kept]), torch.tensor(target[kept])))

    rows = np.arange(ROWS)
    taken = np.array([score(rows) - score(rows != row) for row in rows])
    shifts = influence.SHIFTS[metric](stored)
    assert np.linalg.norm(shifts - taken) < 0.02 * np.linalg.norm(taken)


def test_seeds_that_agree_leave_the_binomial_interval_of_the_rows(tmp_path):
    results = saved(tmp_path, records := seeds("gcn", [80] * 30))
    ((row,),) = (one.rows for one in compare(records, results.manifest(), results))
    assert row.estimate.margin == pytest.approx(100 * 1.96 * (0.8 * 0.2 / 1000) ** 0.5, rel=0.01)


def test_splits_that_share_their_test_rows_are_no_more_than_one_sample_of_them():
    right = np.arange(400) < 320
    shifts = 100 * influence.SHIFTS["accuracy"]({"predicted": right, "target": True})
    scores = {(split, 0): 80.0 for split in range(10)}
    sample = influence.sample(scores, [(slice(None), shifts)] * 10, 400)
    design = Design(True, 0.25, 0.25, 400)
    assert statistics.estimate(scores, design).margin < 0.2
    assert statistics.margin(sample, design) == pytest.approx(3.94, abs=0.01)


@pytest.mark.parametrize("damage", [None, b"", b"PK\x03\x04 cut short", "other rows"])
def test_one_trial_without_sound_predictions_puts_the_table_back_to_paired_tests(tmp_path, damage):
    results = saved(tmp_path, records := seeds("gcn", [80, 81]) + seeds("gat", [82, 83.5]))
    (path := results.predictions_path(records[0].trial_id)).unlink()
    if damage == "other rows":
        np.savez(path, test_rows=[1, 2], test_target=[1, 1], test_predicted=[0, 1])
    elif damage is not None:
        path.write_bytes(damage)
    (found,) = compare(records, results.manifest(), results)
    assert not found.predicted
    assert all(gap.p is not None for gap in found.contest.values())


def test_a_lost_trial_needs_no_predictions(tmp_path):
    records = [*seeds("gcn", [80, 81]), trial("gcn", seed=2, status="diverged")]
    results = saved(tmp_path, records)
    assert compare(records, results.manifest(), results)[0].predicted
