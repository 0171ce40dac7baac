"""What is known of a data set before any trial: the scores to beat, and what would mislead."""

from __future__ import annotations

import collections
import dataclasses
import math
from typing import NamedTuple

import numpy as np
import torch

from suites.config.recipes import DataSettings
from suites.core.messages import some
from suites.core.notes import Note
from suites.data import copies, transforms
from suites.data.dataset import Dataset, Split
from suites.tasks import TASKS, preparation
from suites.tasks.targets import Target

# By trivial row, the metrics on each split.
Scores = dict[str, list[dict[str, float]]]
AS_IT_IS = DataSettings()


class Survey(NamedTuple):
    """The trivial rows' scores, and the warnings on the scored rows.

    `constant_row` names the trivial row that ignores its input, if there is one. `metrics` are
    those of the table, with the ranking one first.
    """

    scores: Scores
    constant_row: str
    metrics: list[str]
    warnings: list[Note]


def survey(
    whole: Dataset, splits: int, test: bool, metric: str = "", settings: DataSettings = AS_IT_IS
) -> Survey:
    """Score the trivial rows on each split, and gather warnings on the rows that are scored.

    These are the test rows. Without `test` they are the validation rows, and no test label is read.
    """
    task, part = TASKS[whole.task], "test" if test else "validation"
    scores: Scores = collections.defaultdict(list)
    splits_by_warning = collections.defaultdict(list)
    overlap = _Overlap(splits, test)
    # The last split comes first, so that asking for too many is refused at once.
    for number in reversed(range(splits)):
        data = preparation.labelled(whole, number, settings)
        data = transforms.with_edge_noise(data, number, settings.edge_noise)
        split = data.split(number)
        rows = getattr(split, part)
        if not len(rows):
            raise ValueError(f"{data.name} has no test rows: --no-test scores on validation rows")
        target = task.target_of(data, split.train, metric)
        for name, measured in _trivial_scores(data, target, split, part).items():
            scores[name].insert(0, measured)
        for warning in target.warnings(data.labels[rows], part):
            splits_by_warning[warning].append(number)
        overlap.add(data, split)
    warnings = [
        dataclasses.replace(warning, text=warning.text + _on_which_splits(numbers, splits))
        for warning, numbers in splits_by_warning.items()
    ]
    constant_row = target.trivial if target.trivial in scores else ""
    metrics = [metric.name for metric in (target.metrics[0], *target.beside)]
    return Survey(dict(scores), constant_row, metrics, warnings + overlap.warnings())


def _trivial_scores(
    data: Dataset, target: Target, split: Split, part: str
) -> dict[str, dict[str, float]]:
    """Return each trivial row's metrics on one part of a split."""
    task, rows = TASKS[data.task], getattr(split, part)
    scores = {
        name: _scored(target, outputs, data.labels[rows], part)
        for name, outputs in task.trivial(data, target, rows).items()
    }
    if target.trivial in scores:  # a diverged trial counts as this when a point is chosen
        outputs = task.trivial(data, target, split.validation)[target.trivial]
        truth = data.labels[split.validation]
        scores[target.trivial] |= _scored(target, outputs, truth, "validation")
    return scores


def _scored(target: Target, outputs: np.ndarray, truth: np.ndarray, part: str) -> dict[str, float]:
    tensors = torch.tensor(outputs), torch.tensor(truth)
    scores = {f"{part}_{metric.name}": float(metric.score(*tensors)) for metric in target.metrics}
    return {name: score for name, score in scores.items() if math.isfinite(score)}


class _Overlap:
    """A count, over all splits, of the scored rows that have a copy in an earlier part."""

    def __init__(self, splits: int, test: bool) -> None:
        self._splits, self._test = splits, test
        self._copied = self._scored = 0
        self._classes: set[str] = set()

    def add(self, data: Dataset, split: Split) -> None:
        if self._test:
            rows, earlier = split.test, np.concatenate([split.train, split.validation])
        else:
            rows, earlier = split.validation, split.train
        self._copied += copies.count_shared(data, rows, earlier)
        self._scored += len(rows)
        self._classes.update(_wholly_copied_classes(data, rows, earlier))

    def warnings(self) -> list[Note]:
        if not self._copied:
            return []
        part = "test" if self._test else "validation"
        earlier = "training or validation" if self._test else "training"
        of_splits = f" of the {self._splits} splits" if self._splits > 1 else ""
        text = (
            f"{self._copied:,} of the {self._scored:,} {part} rows{of_splits} "
            f"({self._copied / self._scored:.1%}) have a copy among the {earlier} rows, so the "
            "scores partly measure memory"
        )
        if self._classes:
            text += f"; that includes every {part} row of the class {some(sorted(self._classes))}"
        return [Note("copies_across_parts", text, warning=True)]


def _wholly_copied_classes(data: Dataset, rows: np.ndarray, earlier: np.ndarray) -> list[str]:
    """Name the classes all of whose `rows` have a copy. A rare one can decide the whole score."""
    if data.target != "classes" or data.copy_groups is None:
        return []
    copied = np.isin(data.copy_groups[rows], data.copy_groups[earlier])
    labels = data.labels[rows]
    return [data.classes[label] for label in np.setdiff1d(labels[copied], labels[~copied])]


def _on_which_splits(numbers: list[int], splits: int) -> str:
    if len(numbers) == splits:
        return ""
    return f" (split {numbers[0]})" if len(numbers) == 1 else f" ({len(numbers)} of the splits)"
