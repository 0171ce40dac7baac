"""A new target is one class and one row: nothing else knows that scores are shares of classes."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest

from suites.core.metrics import METRICS
from suites.core.records import Results
from suites.data.dataset import Split
from suites.execution.sweep import Sweep
from suites.reporting import output
from suites.tasks.targets import TARGETS
from tests.suites.toys import communities, plan


class Number:
    def __init__(self, data):
        self.names, self.metrics = ("y",), [METRICS["rmse"], METRICS["mae"]]

    def loss(self, outputs, target):
        return (outputs - target).square().mean()

    def compact(self, outputs, target):
        return {"predicted": outputs.numpy()}

    def fault(self, outputs, target):
        return ""


@pytest.mark.needs("optuna", "statsmodels")
def test_a_score_that_should_be_low_is_kept_tuned_and_ranked_so(tmp_path, monkeypatch):
    monkeypatch.setitem(TARGETS, "number", Number)
    data = communities()
    split = Split(*np.split(np.arange(60), [40, 50]))
    data = dataclasses.replace(
        data, labels=data.features[:, :1] * 3, target="number", stored_splits=(split,)
    )
    asked = {"seeds": 3, "epochs": 40, "keep": "score", "tune": 3, "depth": 1, "rate": 0.1}
    results = Results(tmp_path)
    records = Sweep(plan(data, models=["gcn", "fc"], **asked), results).run()
    assert records[0].metrics["validation_rmse"] == min(records[0].curves["validation_rmse"])

    studies = Results(tmp_path / "tuning")
    tried = [r for i in studies.trial_ids() if (r := studies.load(i)).spec["model"] == "fc"]
    best = min(tried, key=lambda record: record.metrics["validation_rmse"])
    assert records[-1].spec["settings"]["rate"] == best.spec["settings"]["rate"]

    said = " ".join(output.write(results).split())
    assert "fc (per-vertex MLP) has the lowest test RMSE" in said
    assert "is ahead of gcn by" in said
    assert "accuracy" not in said + Path(tmp_path, "tables.md").read_text("utf-8")
    assert "test RMSE</text>" in next(tmp_path.glob("figures/*-scores.svg")).read_text("utf-8")
