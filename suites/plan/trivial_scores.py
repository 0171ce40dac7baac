"""What is known of a data set before any trial: the scores to beat, and what would mislead."""

from __future__ import annotations

import collections
import dataclasses
import math
from typing import NamedTuple

import numpy as np
import torch

from suites.core.messages import some
from suites.core.notes import Note
from suites.data import copies
from suites.data.dataset import Dataset
from suites.tasks import TASKS
from suites.tasks.targets import Target

# By trivial row, the metrics on each split.
Scores = dict[str, list[dict[str, float]]]


class Survey(NamedTuple):
    """`metrics` are those of the table, with the ranking one first."""

    scores: Scores
    constant_row: str
    metrics: list[str]
    warnings: list[Note]


def survey(whole: Dataset, splits: int, test: bool, metric: str = "") -> Survey:
    """Survey the part that the run scores. Without `test`, no test label is read."""
    task, part = TASKS[whole.task], "test" if test else "validation"
    scores: Scores = collections.defaultdict(list)
    splits_of_doubt = collections.defaultdict(list)
    copied_rows = scored_rows = 0
    copied_classes: set[str] = set()
    for number in reversed(range(splits)):  # too many are refused at once
        data = task.at(whole, number)
        split = data.split(number)
        rows = getattr(split, part)
        if not len(rows):
            raise ValueError(f"{data.name} has no test rows: --no-test scores on validation rows")
        target, truth = task.target_of(data, split.train, metric), data.labels[rows]
        for name, outputs in task.trivial(data, target, rows).items():
            measured = _scored(target, outputs, truth, part)
            if name == target.trivial:  # a diverged trial counts as this when a point is chosen
                guesses = task.trivial(data, target, split.validation)[name]
                measured |= _scored(target, guesses, data.labels[split.validation], "validation")
            scores[name].insert(0, measured)
        for doubt in target.doubts(truth, part):
            splits_of_doubt[doubt].append(number)
        earlier = np.concatenate([split.train, split.validation]) if test else split.train
        copied_rows += copies.count_shared(data, rows, earlier)
        scored_rows += len(rows)
        copied_classes.update(_wholly_copied_classes(data, rows, earlier))
    warnings = [
        dataclasses.replace(doubt, text=doubt.text + _which(numbers, splits))
        for doubt, numbers in splits_of_doubt.items()
    ]
    if copied_rows:
        text = _overlap(copied_rows, scored_rows, sorted(copied_classes), splits, test)
        warnings.append(Note("copies_across_parts", text, warning=True))
    constant_row = target.trivial if target.trivial in scores else ""
    shown = [metric.name for metric in (target.metrics[0], *target.beside)]
    return Survey(dict(scores), constant_row, shown, warnings)


def _scored(target: Target, outputs: np.ndarray, truth: np.ndarray, part: str) -> dict[str, float]:
    given = torch.tensor(outputs), torch.tensor(truth)
    scores = {f"{part}_{metric.name}": float(metric.score(*given)) for metric in target.metrics}
    return {name: score for name, score in scores.items() if math.isfinite(score)}


def _wholly_copied_classes(data: Dataset, rows: np.ndarray, earlier: np.ndarray) -> list[str]:
    """Name the classes all of whose `rows` have a copy. A rare one can decide the whole score."""
    if data.target != "classes" or data.copy_groups is None:
        return []
    copied = np.isin(data.copy_groups[rows], data.copy_groups[earlier])
    labels = data.labels[rows]
    return [data.classes[label] for label in np.setdiff1d(labels[copied], labels[~copied])]


def _overlap(copied: int, scored: int, classes: list[str], splits: int, test: bool) -> str:
    part, earlier = ("test", "training or validation") if test else ("validation", "training")
    over = f" of the {splits} splits" if splits > 1 else ""
    among = f"; that includes every {part} row of the class {some(classes)}" if classes else ""
    return (
        f"{copied:,} of the {scored:,} {part} rows{over} ({copied / scored:.1%}) have a "
        f"copy among the {earlier} rows, so the scores partly measure memory{among}"
    )


def _which(numbers: list[int], splits: int) -> str:
    if len(numbers) == splits:
        return ""
    return f" (split {numbers[0]})" if len(numbers) == 1 else f" ({len(numbers)} of the splits)"
