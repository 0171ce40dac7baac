"""Records gathered into comparisons: one per data set and recipe, with a row for each model."""

from __future__ import annotations

import collections
import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from suites.core import metrics
from suites.core.metrics import Metric
from suites.data.catalogue import LOADERS
from suites.reporting import scoring, selection, statistics, verdicts
from suites.reporting.rows import Row
from suites.reporting.statistics import Design, Estimate
from suites.reporting.verdicts import Gap
from suites.store import units
from suites.store.records import Manifest, Record, Results

TRAINING = ("optimiser", "rate", "weight_decay", "decay_on", "dropout", "epochs", "keep")
DEVICES = {"cpu": "CPU", "cuda": "GPU"}


@dataclass(frozen=True, eq=False)
class Comparison:
    """`part` is "test" or "validation", and `metric` is the one that ranks the rows.

    `figures` and `notes` are the manifest's published figures, and its notes for this data set.
    `trivial` has the metrics of each row that is no trial, on each split. `about`, `origins` and
    `against` are the manifest's too. `constant` has the constant predictor's metrics.

    Each trial is in one of the `rows`. `chosen` maps each point of a sweep to the row that competes
    for its model, which may be a further one, made of the trials that each split chose.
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
    about: str = ""
    origins: dict[str, dict[str, str]] = field(default_factory=dict)
    against: str = ""
    constant: scoring.Constant = ()
    chosen: dict[Row, Row] = field(default_factory=dict)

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
        """Whether the recipe trains these models in different ways."""
        specs = [row.spec for row in self.scored if row.values("epochs")]
        ways = {(spec["recipe"], *map(spec["settings"].get, TRAINING)) for spec in specs}
        return self.recipe != "matched" and len(ways) > len({spec["recipe"] for spec in specs})

    @property
    def warnings(self) -> list[str]:
        """The notes on the data that a reader of any of its scores must see."""
        mark = f"{self.dataset}: warning: "
        return [note.removeprefix(mark) for note in self.notes if note.startswith(mark)]

    @property
    def unpredicted(self) -> list[Row]:
        """The rows that have a score, but lack the predictions that a test needs."""
        return [row for row in self.ordered if row.estimate and row.finished and not row.sample]

    @property
    def unit(self) -> str:
        """What a score is repeated over."""
        return "splits" if self.design.across_splits else "seeds"

    @cached_property
    def scored(self) -> list[Row]:
        """The rows on the real graph that have a score, best first, unless they can't lead."""
        rows = [row for row in dict.fromkeys([*self.rows, *self.chosen]) if row.estimate]
        rows = [row for row in rows if not row.control]
        return sorted(rows, key=lambda row: (not row.can_lead, -self.metric.sign * row.mean))

    def mean(self, row: Row, metric: Metric, part: str) -> float:
        """A row's mean by any metric, with its diverged trials counted; or NaN."""
        return scoring.mean(row.records, metric, part, self.constant)

    def validated(self, row: Row) -> float:
        """Its mean score on validation data, or NaN."""
        return self.mean(row, self.metric, "validation")

    @cached_property
    def ranked(self) -> list[Row]:
        """The `scored` rows that compete: of a sweep, only the chosen point."""
        return [row for row in self.scored if self.chosen.get(row, row) is row]

    @cached_property
    def ordered(self) -> list[Row]:
        """Every row: the best first, each with the rest of its sweep and its controls below it."""
        found = []
        for top in self.ranked:
            points = [row for row in self.rows if self.chosen.get(row) is top]
            for row in (top, *points):
                found += [row, *(control for control, real in self._reals.items() if real is row)]
        return list(dict.fromkeys([*found, *self.rows]))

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

    def family(self, pairs: Iterable[tuple[Row, Row]]) -> dict[Row, Gap]:
        """Each first row's gap from its second, corrected together."""
        return self._possible(verdicts.family(list(pairs), self.design, self.metric.sign))

    def _possible(self, gaps: dict[Row, Gap]) -> dict[Row, Gap]:
        return {row: gap.within(self.metric.bounds[1]) for row, gap in gaps.items()}

    @cached_property
    def contest(self) -> dict[Row, Gap]:
        """Each ranked row's gap from the best of the others."""
        return self._possible(verdicts.contest(self.ranked, self.design, self.metric.sign))

    @property
    def tested(self) -> bool:
        return any(gap.tested for gap in self.contest.values())

    def among_best(self, row: Row) -> bool | None:
        """Whether it can't be ruled out as the best model. Where no test says, it is None."""
        if row in self.contest and self.contest[row].tested:
            return not self.contest[row].behind
        if row in self.ranked:
            return None if row.can_lead else False
        return False if self.tested else None

    def upheld(self, row: Row) -> bool:
        """Whether it is among the best by a test, and not for want of one."""
        return bool(self.among_best(row))

    @cached_property
    def reference(self) -> Row | None:
        """The row that `--against` names. A model's name means its chosen point."""
        rows = [*self.ranked, *(row for row in self.rows if row.estimate)]
        named = (row for row in rows if self.against in (row.label, row.model, row.key))
        return next(named, None) if self.against else None

    @cached_property
    def controls(self) -> dict[Row, Gap]:
        return self.family(self._reals.items())

    @cached_property
    def gaps(self) -> dict[Row, Gap]:
        """Those of the table: each row's from the row that it is held against."""
        if (one := self.reference) is not None:
            others = self.family((row, one) for row in self.scored if row is not one)
            return others | {row: gap for row, gap in self.controls.items() if row is not one}
        points = self.family(pair for pair in self.chosen.items() if pair[0] is not pair[1])
        return self.contest | points | self.controls

    @cached_property
    def _reals(self) -> dict[Row, Row]:
        controlled = [row for row in self.rows if row.control]
        return {row: real for row in controlled if (real := self._real(row))}

    def entrant(self, row: Row) -> str:
        """A row's name across data sets, on each of which another point may have been chosen."""
        return row.name if row in self.chosen else row.label

    def ends(self, estimate: Estimate | None) -> list[float]:
        """Of a mean's interval, if it has one."""
        if estimate is None or estimate.margin is None:
            return []
        least, most = self.metric.bounds
        return [
            max(estimate.mean - estimate.margin, least),
            min(estimate.mean + estimate.margin, most),
        ]

    def origin(self, row: Row) -> str:
        """Where its settings came from."""
        return self.origins.get(row.spec["recipe"], {}).get(row.model, "")

    def _real(self, control: Row) -> Row | None:
        """The same model or, for a control with a name of its own, the same network."""

        def network(row: Row) -> tuple[Any, ...]:
            spec = row.spec
            return spec["layer"], spec["options"], spec["settings"]["network"], row.swept

        alike = [row for row in self.rows if not row.control and network(row) == network(control)]
        return max(alike, key=lambda row: row.model == control.model, default=None)

    def published(self, row: Row) -> list[list[Any]]:
        """[figure, source] pairs. They are test scores, and a control can't claim its model's."""
        borrowed = row.control and any(r.model == row.model and not r.control for r in self.rows)
        if borrowed or self.part != "test":
            return []
        return self.figures.get(f"{self.dataset}/{row.model}", [])


def compare(
    records: Iterable[Record], manifest: Manifest, results: Results | None = None
) -> list[Comparison]:
    """`results` is the folder that holds the predictions."""
    groups = collections.defaultdict(list)
    for record in {record.trial_id: record for record in records}.values():
        spec = record.spec
        recipe = spec["recipe"].partition(" ")[0]
        groups[spec["dataset"], recipe, spec["implementation"], spec["test"]].append(record)
    comparisons = []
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
        stored_units = _stored_units(some, part, results) if results else {}
        if results and dataset in manifest.grouped and not stored_units:
            raise ValueError(
                f"the units of {dataset} are missing from {results.folder / 'units'}, and without "
                "them its intervals would be too narrow: run the same command again to remake them"
            )
        design = _design(some, part, metric, stored_units)
        constant = scoring.constant_of(manifest, dataset)
        scorer = scoring.Scorer(part, metric, design, constant, results, stored_units)
        rows = _rows(some, scorer)
        beside = tuple(replace(m, size=metric.size) for m in shown[1:] if m.name != metric.name)
        comparisons.append(
            Comparison(
                dataset=dataset,
                recipe=recipe,
                part=part,
                metric=metric,
                design=design,
                rows=rows,
                figures=manifest.published,
                notes=notes,
                trivial=trivial,
                beside=beside,
                task=manifest.tasks.get(dataset, ""),
                about=manifest.about.get(dataset, ""),
                origins=manifest.origins.get(dataset, {}),
                against=manifest.against,
                constant=constant,
                chosen=selection.competitors(rows, scorer),
            )
        )
    return comparisons


def _sized(metric: Metric, measured: list[dict[str, float]], part: str) -> Metric:
    """An error is shown with the digits that the smallest needs, in whatever units it has."""
    errors = [size for one in measured if (size := one.get(f"{part}_{metric.name}", 0)) > 0]
    return metric if metric.share or not errors else replace(metric, size=min(errors))


def slug(text: str) -> str:
    """A name that is safe in a path and in a link."""
    return "-".join(re.findall(r"[a-z0-9_]+", text[:60].lower()))


def distinct(names: Iterable[str]) -> list[str]:
    found: list[str] = []
    for name in names:
        while name in found:
            name = f"{name}-{len(found) + 1}"
        found.append(name)
    return found


def slugs(comparisons: Sequence[Comparison]) -> dict[Comparison, str]:
    """A name for each, such as "cora-paper"."""
    names = (f"{slug(one.dataset)}-{slug(one.recipe)}".strip("-") for one in comparisons)
    return dict(zip(comparisons, distinct(names), strict=True))


def _rows(records: list[Record], scorer: scoring.Scorer) -> list[Row]:
    by_row = collections.defaultdict(list)
    for record in records:
        spec = record.spec
        by_row[spec["model"], spec["recipe"].partition(" ")[2], spec["control"]].append(record)
    return [scorer.row(*key, some) for key, some in by_row.items()]


def _stored_units(records: list[Record], part: str, results: Results) -> dict[int, units.Units]:
    """Return the units by split, or none unless every split has them."""
    fingerprints = {record.spec["split"]: record.spec["data"] for record in records}
    stored = {}
    for split, fingerprint in fingerprints.items():
        one = units.load(results.folder, fingerprint, part, split)
        if one is None:
            return {}
        stored[split] = one
    return stored


def _design(
    records: list[Record], part: str, metric: Metric, stored_units: dict[int, units.Units]
) -> Design:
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
    design = Design(across, scored / fitted, 100 / scored if metric.share else 0, round(scored))
    if not stored_units:
        return design
    worth = units.effective_count(*(one.numbers for one in stored_units.values()))
    return replace(design, units=worth, unit_name=next(iter(stored_units.values())).name)
