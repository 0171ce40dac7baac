"""Giving every model the same number of Optuna trials, scored on validation data."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from typing import Any

from baselines import classical
from suites.records import Record
from suites.trials.spec import Spec


def _subject(spec: Spec) -> Spec:
    """What one study tunes. Splits are tuned apart: one's validation rows are another's test."""
    return dataclasses.replace(spec, seed=0, control="", test=False)


def _proposal(spec: Spec, trial: Any) -> Spec:
    rate = spec.settings.rate
    changes = {
        "rate": trial.suggest_float("rate", rate / 10, rate * 10, log=True),
        "weight_decay": trial.suggest_float("weight_decay", 1e-6, 1e-2, log=True),
        "dropout": trial.suggest_float("dropout", 0.0, 0.7),
    }
    return dataclasses.replace(spec, settings=spec.settings.changed(changes, {"refit": False}))


def _score(record: Record) -> float:
    metrics = record.metrics if record.status == "ok" else {}
    return metrics.get("validation_auc", metrics.get("validation_accuracy", -math.inf))


def tuned(specs: list[Spec], trials: int, run: Callable[[list[Spec]], list[Record]]) -> list[Spec]:
    """The specs with their best settings. `run` is only ever given specs that score no test."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    subjects = [_subject(s) for s in specs if not s.skip and s.layer not in classical.MODELS]
    studies = {
        subject: optuna.create_study(
            direction="maximize", sampler=optuna.samplers.TPESampler(seed=subject.split)
        )
        for subject in dict.fromkeys(subjects)
    }
    for _ in range(trials):
        asked = {subject: study.ask() for subject, study in studies.items()}
        records = run([_proposal(subject, trial) for subject, trial in asked.items()])
        for (subject, trial), record in zip(asked.items(), records, strict=True):
            studies[subject].tell(trial, _score(record))

    def best(spec: Spec) -> Spec:
        if (study := studies.get(_subject(spec))) is None:
            return spec
        return dataclasses.replace(spec, settings=spec.settings.changed(study.best_params))

    return [best(spec) for spec in specs]
