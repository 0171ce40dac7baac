"""Giving every model the same number of Optuna trials, scored on validation data."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from typing import Any

from suites.config.recipes import TUNED
from suites.config.spec import Spec
from suites.core import metrics
from suites.models import registry
from suites.store.records import Record

# A study's first trials are drawn without regard to any score, so they can run together.
BLIND = 10
# The score of a trial that diverged or failed.
LOST = -math.inf


def subject_of(spec: Spec) -> Spec:
    """What one study tunes. Splits are tuned apart: one's validation rows are another's test."""
    return dataclasses.replace(spec, seed=0, control="", draw=0, test=False)


def _space(spec: Spec) -> dict[str, tuple[float, float]]:
    rate = spec.settings.rate
    return dict(zip(TUNED, [(rate / 10, rate * 10), (1e-6, 1e-2), (0.0, 0.7)], strict=True))


def _study(subject: Spec) -> Any:
    """It begins at the recipe's own values, so that a short search doesn't end below them."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(n_startup_trials=BLIND, seed=subject.split)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    study.enqueue_trial(
        {
            key: min(max(getattr(subject.settings, key), low), high)
            for key, (low, high) in _space(subject).items()
        }
    )
    return study


def _proposal(spec: Spec, trial: Any) -> Spec:
    changes = {
        key: trial.suggest_float(key, low, high, log=low > 0)
        for key, (low, high) in _space(spec).items()
    }
    return dataclasses.replace(spec, settings=spec.settings.changed(changes, {"refit": False}))


def score(record: Record) -> float:
    return metrics.merit(record.metrics) if record.status == "ok" else LOST


def tuned(specs: list[Spec], trials: int, run: Callable[[list[Spec]], list[Record]]) -> list[Spec]:
    """The specs with their best settings. `run` is only ever given specs that score no test."""
    subjects = [subject_of(s) for s in specs if not s.skip and registry.stepped(s.layer)]
    studies = {subject: _study(subject) for subject in dict.fromkeys(subjects)}
    blind = min(trials, BLIND)
    for count in [blind, *[1] * (trials - blind)]:
        asked = [(one, study.ask()) for one, study in studies.items() for _ in range(count)]
        records = run([_proposal(subject, trial) for subject, trial in asked])
        for (subject, trial), record in zip(asked, records, strict=True):
            studies[subject].tell(trial, score(record))

    def best(spec: Spec) -> Spec:
        if (study := studies.get(subject_of(spec))) is None:
            return spec
        return dataclasses.replace(spec, settings=spec.settings.changed(study.best_params))

    return [best(spec) for spec in specs]
