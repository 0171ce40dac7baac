"""`--search`: successive halving (Jamieson and Talwalkar, 2016) on validation scores."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence

from suites.config.spec import Spec
from suites.execute.tuning import LOST, score, subject_of
from suites.store.records import Record

# Each round keeps one candidate in so many, and trains those so many times as long.
KEPT, ROUNDS = 3, 3
# Fewer epochs say too little to prune by.
MIN_EPOCHS = 10


def searched(
    specs: list[Spec],
    candidates: Mapping[Spec, Sequence[Spec]],
    run: Callable[[list[Spec]], list[Record]],
) -> list[Spec]:
    """The specs with their best settings. `run` is only ever given specs that score no test.

    The first candidate is the recipe's own. It is never pruned, so no search ends below it. One
    that diverges or fails ranks last, and if every finalist does, the pruned ones get their turn.
    """
    alive = {subject_of(spec): list(candidates[spec]) for spec in specs if spec in candidates}
    # The most promising come first.
    pruned: dict[Spec, list[Spec]] = {subject: [] for subject in alive}
    scores: dict[tuple[Spec, Spec], float] = {}
    stopped: set[tuple[Spec, Spec]] = set()

    def train(entrants: Mapping[Spec, Sequence[Spec]], rounds_left: int) -> None:
        trials = {
            (subject, one): _trial(subject, one, rounds_left)
            for subject, every in entrants.items()
            for one in every
            if (subject, one) not in stopped
        }
        for (key, trial), record in zip(trials.items(), run(list(trials.values())), strict=True):
            scores[key] = score(record)
            if record.metrics.get("epochs", math.inf) < trial.settings.epochs:
                stopped.add(key)  # a longer trial would stop there too

    for left in reversed(range(ROUNDS)):
        spared = 1 if left else 0
        train({subject: every[spared:] for subject, every in alive.items()}, left)
        for subject, every in alive.items():
            ranked = sorted(every[spared:], key=lambda one: -scores[subject, one])
            count = math.ceil(len(ranked) / KEPT)
            every[spared:] = ranked[:count]
            pruned[subject][:0] = [one for one in ranked[count:] if scores[subject, one] > LOST]

    while reserves := {
        subject: [waiting.pop(0)]
        for subject, waiting in pruned.items()
        if waiting and scores[subject, alive[subject][0]] == LOST
    }:
        train(reserves, 0)
        for subject, (reserve,) in reserves.items():
            if scores[subject, reserve] > LOST:
                alive[subject] = [reserve]

    def best(spec: Spec) -> Spec:
        if spec not in candidates:
            return spec
        won = alive[subject_of(spec)][0]
        return dataclasses.replace(spec, settings=won.settings, options=won.options, data=won.data)

    return [best(spec) for spec in specs]


def _trial(subject: Spec, candidate: Spec, left: int) -> Spec:
    """With `left` rounds to come. A short trial is the beginning of the long one, to the bit."""
    epochs = candidate.settings.epochs
    short = min(epochs, max(MIN_EPOCHS, math.ceil(epochs / KEPT**left)))
    settings = candidate.settings.changed({"epochs": short, "refit": False})
    return dataclasses.replace(subject_of(candidate), settings=settings, split=subject.split)
