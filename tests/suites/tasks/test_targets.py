import dataclasses
import math
from pathlib import Path

import numpy as np
import pytest
import torch

from suites.core.metrics import METRICS
from suites.data.dataset import Split
from suites.execute.sweep import Sweep
from suites.plan.trivial_scores import survey
from suites.reporting import output
from suites.reporting.report import Report
from suites.store.results import Results
from suites.tasks.targets import TARGETS
from suites.train.trial import run_trial
from tests.suites.toys import communities, plan

pytestmark = pytest.mark.usefixtures("untimed", "unchecked")
NAN = math.nan
FIRST_ROWS = Split(*np.split(np.arange(60), [40, 50]))


def with_targets(labels, target):
    labels = np.asarray(labels, np.float64)
    names = tuple(f"y{n}" for n in range(labels.shape[1]))
    fields = {"target": target, "classes": names, "stored_splits": (FIRST_ROWS,)}
    return dataclasses.replace(communities(), labels=labels, **fields)


def target_of(labels, target):
    return TARGETS[target](with_targets(labels, target), np.arange(len(labels)))


def test_a_gap_among_labels_has_no_loss_and_no_gradient():
    labels = [[1, NAN], [0, 1], [NAN, NAN]]
    logits = torch.zeros(3, 2, requires_grad=True)
    loss = target_of(labels, "labels").loss(logits, torch.tensor(labels))
    loss.backward()
    assert loss.item() == pytest.approx(math.log(2))
    torch.testing.assert_close(logits.grad, torch.tensor([[-1, 0], [1, -1], [0, 0]]) / 6)


def test_a_gap_among_numbers_has_no_loss_and_no_gradient():
    numbers = [[1, NAN], [3, 5], [NAN, 5]]
    outputs = torch.tensor([[2.0, 9], [3, 5], [9, 5]], requires_grad=True)
    loss = target_of(numbers, "numbers").loss(outputs, torch.tensor(numbers))
    loss.backward()
    assert loss.item() == 1 / 4
    assert outputs.grad.tolist() == [[0.5, 0], [0, 0], [0, 0]]


def test_a_column_of_predictions_is_not_broadcast_against_a_row_of_targets():
    tensors = torch.tensor([[1.0], [2], [3]]), torch.tensor([1.0, 2, 3])
    assert target_of([[1], [2], [3]], "numbers").loss(*tensors) == 0
    assert METRICS["rmse"].score(*tensors) == METRICS["mae"].score(*tensors) == 0


def test_numbers_are_scaled_by_the_training_rows_alone():
    labels = np.r_[np.tile([1.0, 5.0], 20), np.full(20, 1e9)][:, None]
    data = with_targets(labels, "numbers")
    assert TARGETS["numbers"](data, FIRST_ROWS.train).units.tolist() == [[3], [2]]


@pytest.mark.parametrize(("centre", "unit"), [(1e6, 1), (1e6, 1e5), (0, 1e-6)])
def test_the_units_of_a_target_change_its_errors_and_nothing_else(centre, unit):
    def trained(labels):
        data = with_targets(labels, "numbers")
        linear = {"depth": 1, "input_dropout": 0, "rate": 0.05, "epochs": 30}
        return run_trial(plan(data, models=["fc"], **linear).specs[0], data).record

    y = communities().features[:, :1].astype(np.float64)
    plain, scaled = trained(y), trained(centre + unit * y)
    assert scaled.status == "ok"
    assert plain.metrics["test_rmse"] < 0.3 * y.std()
    for name in ("test_rmse", "test_mae"):
        assert scaled.metrics[name] == pytest.approx(unit * plain.metrics[name], rel=1e-3)


def test_the_trivial_row_knows_the_training_rows_alone():
    numbers = with_targets(
        np.r_[np.full(40, 2.0), np.zeros(10), [5.0, -1.0] * 5][:, None], "numbers"
    )
    validation = {"validation_rmse": 2, "validation_mae": 2}
    test = {"test_rmse": 3, "test_mae": 3}
    assert survey(numbers, 1, True).scores == {"mean": [test | validation]}
    assert survey(numbers, 1, False).scores == {"mean": [validation]}

    labels = np.r_[[0] * 38, 1, 2, [0] * 10, [0] * 2, [1] * 4, [2] * 4]
    classes = dataclasses.replace(communities(), labels=labels, stored_splits=(FIRST_ROWS,))
    scores, _, shown, warnings = survey(classes, 1, True)
    (majority,) = scores["majority class"]
    assert (majority["test_accuracy"], majority["test_balanced_accuracy"]) == (0.2, 1 / 3)
    assert (shown, warnings) == (["accuracy", "balanced_accuracy"], [])


@pytest.mark.parametrize(
    ("test", "code"),
    [([0] * 10, "one_class"), ([0, 2] * 5, "untrained_class")],
)
def test_a_test_part_that_would_mislead_is_warned_of(test, code):
    labels = np.r_[[0, 1] * 25, test]
    data = dataclasses.replace(communities(), labels=labels, stored_splits=(FIRST_ROWS,))
    (note,) = plan(data, models=["gcn"]).notes
    assert (note.code, note.dataset, note.warning) == (code, "toy", True)
    assert plan(data, models=["gcn"], test=False).notes == []


def test_data_without_test_rows_runs_only_without_a_test():
    split = FIRST_ROWS._replace(test=np.empty(0, np.int64))
    data = dataclasses.replace(communities(), stored_splits=(split,))
    with pytest.raises(ValueError, match="no test rows: --no-test"):
        plan(data)
    spec = plan(data, models=["gcn"], test=False, epochs=2).specs[0]
    assert "validation_accuracy" in run_trial(spec, data).record.metrics


def test_a_score_that_should_be_low_is_kept_tuned_and_ranked_so(tmp_path):
    data = with_targets(communities().features[:, :1] * 3, "numbers")
    asked = {"seeds": 3, "epochs": 40, "keep": "score", "tune": 3, "depth": 1, "rate": 0.1}
    results = Results(tmp_path)
    records = Sweep(plan(data, models=["gcn", "fc"], **asked), results).run()
    assert records[0].metrics["validation_rmse"] == min(records[0].curves["validation_rmse"])

    studies = Results(tmp_path / "tuning")
    tried = [
        record for record in map(studies.load, studies.trial_ids()) if record.spec.model == "fc"
    ]
    finalists = [record for record in tried if record.spec.settings["epochs"] == 40]
    best = min(finalists, key=lambda record: record.metrics["validation_rmse"])
    assert records[-1].spec.settings["rate"] == best.spec.settings["rate"]

    text = " ".join(output.write(Report(results)).split())
    assert "fc (per-vertex MLP) has the lowest test RMSE" in text
    assert "units below gcn" in text
    assert "accuracy" not in text + Path(tmp_path, "tables.md").read_text("utf-8")
    assert "test RMSE</text>" in next(tmp_path.glob("figures/*-scores.svg")).read_text("utf-8")
