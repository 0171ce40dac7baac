"""The search behind `--search` and `--tune`.

It is successive halving (Jamieson and Talwalkar, 2016) on validation scores.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence

from suites.config.spec import Spec
from suites.core import metrics
from suites.store.records import Record

# Each round keeps one candidate in so many, and trains those so many times as long.
REDUCTION = 3
ROUNDS = 3
# Fewer epochs say too little to prune by.
MIN_EPOCHS = 10
# The score of a trial that diverged or failed.
LOST = -math.inf

Run = Callable[[list[Spec]], list[Record]]


def selected(specs: Sequence[Spec], candidates: Sequence[Sequence[Spec]], run: Run) -> list[Spec]:
    """Give each spec the settings of the best of its candidates, if it has any.

    `run` is only ever given specs that score no test. Splits are searched apart, since one's
    validation rows are another's test rows. Seeds and controls share a search.
    """
    pairs = list(zip(specs, candidates, strict=True))
    by_subject = {_subject(spec): entrants for spec, entrants in pairs if entrants}
    winners = _Halving(by_subject, run).winners()

    def with_winner(spec: Spec) -> Spec:
        winner = winners[_subject(spec)]
        return dataclasses.replace(spec, settings=winner.settings, options=winner.options)

    return [with_winner(spec) if entrants else spec for spec, entrants in pairs]


def _subject(spec: Spec) -> Spec:
    """Return what the trials have in common that share one search."""
    return dataclasses.replace(spec, seed=0, control="", draw=0, test=False)


class _Halving:
    """The searches of all subjects, which run their rounds together.

    A subject's first candidate is the recipe's own. It is never pruned, so no search ends below it.
    One that diverges or fails ranks last, and if every finalist does, the pruned ones get a turn.
    """

    def __init__(self, candidates: Mapping[Spec, Sequence[Spec]], run: Run) -> None:
        self._run = run
        self._alive = {subject: list(entrants) for subject, entrants in candidates.items()}
        # The most promising come first.
        self._pruned: dict[Spec, list[Spec]] = {subject: [] for subject in candidates}
        self._scores: dict[tuple[Spec, Spec], float] = {}
        self._stopped_early: set[tuple[Spec, Spec]] = set()

    def winners(self) -> dict[Spec, Spec]:
        for rounds_left in reversed(range(ROUNDS)):
            # The recipe's own candidate is spared until the last round.
            spared = 1 if rounds_left else 0
            entrants = {subject: alive[spared:] for subject, alive in self._alive.items()}
            self._train(entrants, rounds_left)
            for subject in self._alive:
                self._prune(subject, spared)
        while reserves := self._next_reserves():
            self._train(reserves, 0)
            for subject, (reserve,) in reserves.items():
                if self._scores[subject, reserve] > LOST:
                    self._alive[subject] = [reserve]
        return {subject: alive[0] for subject, alive in self._alive.items()}

    def _train(self, entrants: Mapping[Spec, Sequence[Spec]], rounds_left: int) -> None:
        trials = {
            (subject, candidate): _trial(subject, candidate, rounds_left)
            for subject, candidates in entrants.items()
            for candidate in candidates
            if (subject, candidate) not in self._stopped_early
        }
        records = self._run(list(trials.values()))
        for (key, trial), record in zip(trials.items(), records, strict=True):
            is_ok = record.status == "ok"
            self._scores[key] = metrics.merit(record.metrics, trial.metric) if is_ok else LOST
            if _would_end_alike(trial, record):
                self._stopped_early.add(key)

    def _prune(self, subject: Spec, spared: int) -> None:
        alive = self._alive[subject]
        ranked = sorted(alive[spared:], key=lambda candidate: -self._scores[subject, candidate])
        count = math.ceil(len(ranked) / REDUCTION)
        alive[spared:] = ranked[:count]
        self._pruned[subject][:0] = [
            candidate for candidate in ranked[count:] if self._scores[subject, candidate] > LOST
        ]

    def _next_reserves(self) -> dict[Spec, list[Spec]]:
        """Take a pruned candidate for each subject whose finalists were all lost."""
        reserves = {}
        for subject, pruned in self._pruned.items():
            best_finalist = self._alive[subject][0]
            if pruned and self._scores[subject, best_finalist] == LOST:
                reserves[subject] = [pruned.pop(0)]
        return reserves


def _would_end_alike(trial: Spec, record: Record) -> bool:
    """Say whether more epochs would give the same record. A cosine is stretched over them all."""
    training = trial.settings.training
    stopped_early = record.metrics.get("epochs", math.inf) < training.epochs
    return record.network.kind == "estimator" or (stopped_early and training.schedule != "cosine")


def _trial(subject: Spec, candidate: Spec, rounds_left: int) -> Spec:
    """Return a candidate's trial in a round. A short one has a short cosine, if it has one."""
    epochs = candidate.settings.training.epochs
    short = min(epochs, max(MIN_EPOCHS, math.ceil(epochs / REDUCTION**rounds_left)))
    trial = _subject(candidate).changed({"epochs": short, "refit": False})
    return dataclasses.replace(trial, split=subject.split)
