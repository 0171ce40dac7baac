"""Records gathered into comparisons: one per data set and recipe, with a row for each model."""

from __future__ import annotations

import collections
import importlib.util
import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from suites.core import metrics
from suites.core.metrics import Metric
from suites.core.records import Manifest, Record
from suites.data.catalogue import LOADERS
from suites.reporting import statistics
from suites.reporting.statistics import Design, Estimate

# Rows whose name alone would mislead, by (model, layer).
LABELS = {("fc", "linear"): "fc (per-vertex MLP)", ("head", "linear"): "head (linear alone)"}
TRAINING = ("optimiser", "rate", "weight_decay", "decay_on", "dropout", "epochs", "keep")
DEVICES = {"cpu": "CPU", "cuda": "GPU"}


@dataclass(frozen=True, eq=False)
class Row:
    """One model's trials. `swept` is its part of a sweep, such as "width=16".

    Scores are as they are shown, so a share is in percent.
    """

    model: str
    swept: str
    control: str
    records: list[Record]
    scores: statistics.Scores
    estimate: Estimate | None

    @property
    def spec(self) -> dict[str, Any]:
        return self.records[0].spec

    @property
    def name(self) -> str:
        return LABELS.get((self.model, self.spec["layer"]), self.model)

    @property
    def label(self) -> str:
        name = f"{self.name} {self.swept}" if self.swept else self.name
        named = not self.control or self.model.endswith(f"-{self.control}")
        return name if named else f"{name}, {self.control}"

    @property
    def mean(self) -> float:
        return self.estimate.mean if self.estimate else np.nan

    def values(self, metric: str) -> list[float]:
        return [record.metrics[metric] for record in self.records if metric in record.metrics]

    def median(self, metric: str) -> float | None:
        return float(np.median(values)) if (values := self.values(metric)) else None

    def step_times(self) -> dict[bool, float]:
        """The median step by whether it was captured: no median mixes the two kinds."""
        found = collections.defaultdict(list)
        for record in self.records:
            if "step_ms" in record.metrics:
                found[record.captured].append(record.metrics["step_ms"])
        return {kind: float(np.median(found[kind])) for kind in sorted(found, reverse=True)}

    def curve(self, name: str) -> np.ndarray:
        """The mean over finished trials, until the first stops: later epochs would be biased."""
        curves = [r.curves[name] for r in self.records if r.status == "ok" and name in r.curves]
        epochs = min(map(len, curves), default=0)
        return np.array([c[:epochs] for c in curves], float).mean(0) if curves else np.empty(0)

    def shared(self, metric: str) -> bool:
        """Whether any such time was taken while other work ran on the machine."""
        return any(one.shared_hardware and metric in one.metrics for one in self.records)


@dataclass(frozen=True)
class Difference:
    """`first` minus `second`. `p` is corrected by Holm's method, or None if there is no test."""

    first: Row
    second: Row
    estimate: Estimate
    p: float | None
    sign: int = 1

    @property
    def lead(self) -> float:
        """By how much the first is better."""
        return self.sign * self.estimate.mean

    @property
    def detected(self) -> bool:
        return self.p is not None and self.p < statistics.LEVEL


@dataclass(frozen=True, eq=False)
class Comparison:
    """`part` is "test" or "validation", and `metric` is the one that ranks the rows.

    `figures` and `notes` are the manifest's published figures, and its notes for this data set.
    `trivial` has the metrics of each row that is no trial, on each split.
    """

    dataset: str
    recipe: str
    part: str
    metric: Metric
    design: Design
    rows: list[Row]
    figures: dict[str, list[list[Any]]]
    notes: list[str]
    trivial: dict[str, list[dict[str, float]]] = field(default_factory=dict)
    beside: tuple[Metric, ...] = ()
    task: str = ""

    @property
    def title(self) -> str:
        pyg = ", on PyG's layers" if self.rows[0].spec["implementation"] == "pyg" else ""
        return f"{'links of ' * (self.task == 'link')}{self.dataset}, {self.recipe} recipe{pyg}"

    @property
    def score(self) -> str:
        return f"{self.part} {self.metric.title}"

    @property
    def records(self) -> list[Record]:
        return [record for row in self.rows for record in row.records]

    @property
    def device(self) -> str:
        """Where the steps were timed: "CPU" or "GPU". One command trains on one kind."""
        timed = [record for record in self.records if "step_ms" in record.metrics]
        return " and ".join(sorted({DEVICES[record.spec["device"]] for record in timed}))

    @property
    def recipes_differ(self) -> bool:
        """Whether the papers' recipes train these models in different ways."""
        specs = [row.spec for row in self.ranked if row.values("epochs")]
        ways = {(spec["recipe"], *map(spec["settings"].get, TRAINING)) for spec in specs}
        return self.recipe != "matched" and len(ways) > len({spec["recipe"] for spec in specs})

    @cached_property
    def ranked(self) -> list[Row]:
        """The rows on the real graph that have a score, best first."""
        scored = [row for row in self.rows if row.estimate and not row.control]
        return sorted(scored, key=lambda row: -self.metric.sign * row.mean)

    def floor(self, name: str, metric: Metric) -> Estimate | None:
        """A trivial row's score."""
        key = f"{self.part}_{metric.name}"
        splits = enumerate(self.trivial[name])
        scores = {(split, 0): metric.scale * one[key] for split, one in splits if key in one}
        return statistics.estimate(scores, self.design) if scores else None

    @cached_property
    def floors(self) -> dict[str, Estimate]:
        """The trivial rows that have a score by the ranking metric, best first."""
        found = [(name, one) for name in self.trivial if (one := self.floor(name, self.metric))]
        return dict(sorted(found, key=lambda item: -self.metric.sign * item[1].mean))

    @cached_property
    def pairs(self) -> list[Difference]:
        """The best model is picked after the fact, so the correction must cover every pair."""
        return family(itertools.combinations(self.ranked, 2), self)

    @property
    def against_best(self) -> list[Difference]:
        return [pair for pair in self.pairs if pair.first is self.ranked[0]]

    @cached_property
    def controls(self) -> list[Difference]:
        """The real graph minus each control."""
        controlled = [row for row in self.rows if row.control]
        return family([(real, row) for row in controlled if (real := self._real(row))], self)

    def _real(self, control: Row) -> Row | None:
        """The same model or, for a control with a name of its own, the same network."""

        def network(row: Row) -> tuple[Any, ...]:
            spec = row.spec
            return spec["layer"], spec.get("options"), spec["settings"]["network"], row.swept

        alike = [row for row in self.rows if not row.control and network(row) == network(control)]
        return max(alike, key=lambda row: row.model == control.model, default=None)

    def published(self, row: Row) -> list[list[Any]]:
        """[figure, source] pairs. They are test scores, and a control can't claim its model's."""
        borrowed = row.control and any(r.model == row.model and not r.control for r in self.rows)
        if borrowed or self.part != "test":
            return []
        return self.figures.get(f"{self.dataset}/{row.model}", [])


def can_test() -> bool:
    """A machine that only trains may lack statsmodels. It still gets its tables."""
    return importlib.util.find_spec("statsmodels") is not None


def family(pairs: Iterable[tuple[Row, Row]], like: Comparison) -> list[Difference]:
    """The differences of those pairs that have trials in common, corrected together."""
    found = [
        (a, b, one)
        for a, b in pairs
        if (one := statistics.difference(_paired(a, b), _paired(b, a), like.design))
    ]
    estimates = [one for _, _, one in found]
    corrected = statistics.holm(estimates) if can_test() else [None] * len(found)
    return [
        Difference(*pair, p, like.metric.sign) for pair, p in zip(found, corrected, strict=True)
    ]


def _paired(row: Row, other: Row) -> statistics.Scores:
    """A classical model has no seed: its score on a split stands against each of the other's."""
    if row.values("epochs"):
        return row.scores
    return {key: row.scores[key[0], 0] for key in other.scores if (key[0], 0) in row.scores}


def compare(records: Iterable[Record], manifest: Manifest) -> list[Comparison]:
    groups = collections.defaultdict(list)
    for record in {record.trial_id: record for record in records}.values():
        spec = record.spec
        recipe = spec["recipe"].partition(" ")[0]
        groups[spec["dataset"], recipe, spec["implementation"], spec["test"]].append(record)
    found = []
    datasets = {*LOADERS, *(dataset for dataset, *_ in groups)}
    for (dataset, recipe, _, test), some in groups.items():
        others = tuple(f"{other}: " for other in datasets - {dataset})
        notes = [note for note in manifest.notes if not note.startswith(others)]
        part = "test" if test else "validation"
        trivial = manifest.trivial.get(dataset, {})
        measured = [*(record.metrics for record in some), *itertools.chain(*trivial.values())]
        scores = {name for one in measured for name in one}
        shown = [metrics.METRICS[name] for name in manifest.shown.get(dataset, ["accuracy"])]
        metric, *_ = *metrics.present(scores, part), *shown
        metric = _sized(metric, measured, part)
        rows = _rows(some, part, metric, design := _design(some, part, metric))
        beside = tuple(replace(m, size=metric.size) for m in shown[1:] if m.name != metric.name)
        found.append(
            Comparison(
                dataset, recipe, part, metric, design, rows, manifest.published, notes, trivial,
                beside, manifest.tasks.get(dataset, ""),
            )
        )  # fmt: skip
    return found


def _sized(metric: Metric, measured: list[dict[str, float]], part: str) -> Metric:
    """An error is shown with the digits that the smallest needs, in whatever units it has."""
    errors = [size for one in measured if (size := one.get(f"{part}_{metric.name}", 0)) > 0]
    return metric if metric.share or not errors else replace(metric, size=min(errors))


def slugs(comparisons: Sequence[Comparison]) -> dict[Comparison, str]:
    """A distinct name for each, such as "cora-paper", that is safe in a path and in a link."""
    found: dict[Comparison, str] = {}
    for one in comparisons:
        slug = "-".join(re.findall(r"[a-z0-9_]+", f"{one.dataset[:60]} {one.recipe}".lower()))
        found[one] = f"{slug}-{len(found) + 1}" if slug in found.values() else slug
    return found


def _rows(records: list[Record], part: str, metric: Metric, design: Design) -> list[Row]:
    by_row, score = collections.defaultdict(list), f"{part}_{metric.name}"
    for record in records:
        spec = record.spec
        by_row[spec["model"], spec["recipe"].partition(" ")[2], spec["control"]].append(record)
    rows = []
    for key, some in by_row.items():
        scores = {
            (one.spec["split"], one.spec["seed"]): metric.scale * one.metrics[score]
            for one in some
            if one.status == "ok" and score in one.metrics
        }
        estimate = statistics.estimate(scores, design) if scores else None
        rows.append(Row(*key, some, scores, estimate))
    return rows


def _design(records: list[Record], part: str, metric: Metric) -> Design:
    across = len({record.spec["split"] for record in records}) > 1
    sizes = [record.metrics for record in records if "train_rows" in record.metrics]
    if not sizes:
        return Design(across)
    train, validation, test = (
        float(np.mean([one[f"{name}_rows"] for one in sizes]))
        for name in ("train", "validation", "test")
    )
    # Validation rows choose the epoch, so a test score depends on them as on the training rows.
    scored, fitted = (test, train + validation) if part == "test" else (validation, train)
    return Design(across, scored / fitted, 100 / scored if metric.share else 0)
