"""The recipe "tuned": finding a row's settings, and the notes on those that were borrowed."""

from __future__ import annotations

from suites.config.experiments import Experiment
from suites.config.suite import Suite, Tuned
from suites.core.notes import Note

TUNED = "tuned"


def own_row(suite: Suite, layer: str, dataset: str) -> Tuned | None:
    """Return the settings that were found for this very layer on this very data set."""
    return suite.tuned.get(dataset, {}).get(layer)


def borrowed_row(suite: Suite, dataset: str) -> Tuned:
    """Return the skeleton of the first layer on this data set, or else on the suite's first."""
    lender = dataset if dataset in suite.tuned else next(iter(suite.tuned))
    layer, row = next(iter(suite.tuned[lender].items()))
    where = "" if lender == dataset else f" on {lender}"
    return Tuned(f"{layer.upper()}'s tuned recipe{where}", row.skeleton)


def borrowing_notes(experiment: Experiment, suite: Suite, dataset: str) -> list[Note]:
    """Note that a data set with no tuned settings borrows those of another."""
    if TUNED not in experiment.recipe or dataset in suite.tuned:
        return []
    text = (
        f"no settings were tuned for it, so each row has {borrowed_row(suite, dataset).source} or "
        "the recipe paper, whichever is better on validation data: --search N tunes them here"
    )
    return [Note("borrowed_settings", text)]


def suite_notes(experiment: Experiment, suite: Suite) -> list[Note]:
    """Return a suite's notes, unless only "tuned" runs: they are about the suite's own recipes."""
    return [] if experiment.recipe == [TUNED] else [Note("suite", text) for text in suite.notes]
