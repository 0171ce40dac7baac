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
from suites.core.messages import unknown
from suites.core.metrics import Metric
from suites.core.notes import Note
from suites.reporting import scoring, selection, statistics, verdicts
from suites.reporting.rows import ResultRow
from suites.reporting.statistics import Design, Estimate
from suites.reporting.verdicts import Gap
from suites.store import units
from suites.store.manifests import DatasetSummary, Manifest, Origin, Published, SplitScores
from suites.store.records import Record
from suites.store.results import Results

TRAINING = ("optimiser", "rate", "weight_decay", "decay_on", "dropout", "epochs", "keep")
DEVICES = {"cpu": "CPU", "cuda": "GPU"}


@dataclass(frozen=True, eq=False)
class Comparison:
    """`part` is "test" or "validation", and `metric` is the one that ranks the rows.

    `summary` and `against` are the manifest's, and `notes` are its notes for this data set.

    Each trial is in one of the `rows`. `chosen` maps each point of a sweep to the row that competes
    for its model, which may be a further one, made of the trials that each split chose.
    """

    dataset: str
    recipe: str
    part: str
    metric: Metric
    design: Design
    rows: list[ResultRow]
    summary: DatasetSummary
    notes: list[Note]
    beside: tuple[Metric, ...] = ()
    against: str = ""
    chosen: dict[ResultRow, ResultRow] = field(default_factory=dict)

    @property
    def title(self) -> str:
        pyg = ", on PyG's layers" if self.rows[0].spec.implementation == "pyg" else ""
        data = " of ".join(filter(None, [self.summary.qualifier, self.dataset]))
        return f"{data}, {self.recipe} recipe{pyg}"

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
        return " and ".join(sorted({DEVICES[record.spec.device] for record in timed}))

    @property
    def recipes_differ(self) -> bool:
        """Whether the recipe trains these models in different ways."""
        specs = [row.spec for row in self.scored if row.values("epochs")]
        ways = {(spec.point_label, *(spec.settings[key] for key in TRAINING)) for spec in specs}
        return self.recipe != "matched" and len(ways) > len({spec.point_label for spec in specs})

    @property
    def warnings(self) -> list[str]:
        """The notes on the data that a reader of any of its scores must see."""
        return [note.text for note in self.notes if note.warning]

    @property
    def unpredicted(self) -> list[ResultRow]:
        """The rows that have a score, but lack the predictions that a test needs."""
        return [row for row in self.ordered if row.estimate and row.finished and not row.sample]

    @property
    def unit(self) -> str:
        """What a score is repeated over."""
        return "splits" if self.design.across_splits else "seeds"

    @cached_property
    def scored(self) -> list[ResultRow]:
        """The rows on the real graph that have a score, best first, unless they can't lead."""
        rows = [row for row in dict.fromkeys([*self.rows, *self.chosen]) if row.estimate]
        rows = [row for row in rows if not row.control]
        return sorted(rows, key=lambda row: (not row.can_lead, -self.metric.sign * row.mean))

    def mean(self, row: ResultRow, metric: Metric, part: str) -> float:
        """A row's mean by any metric, with its diverged trials counted; or NaN."""
        return scoring.mean(row.records, metric, part, self.summary.constant)

    def validated(self, row: ResultRow) -> float:
        """Its mean score on validation data, or NaN."""
        return self.mean(row, self.metric, "validation")

    @cached_property
    def ranked(self) -> list[ResultRow]:
        """The `scored` rows that compete: of a sweep, only the chosen point."""
        return [row for row in self.scored if self.chosen.get(row, row) is row]

    @cached_property
    def ordered(self) -> list[ResultRow]:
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
        splits = enumerate(self.summary.trivial[name])
        scores = {(split, 0): metric.scale * one[key] for split, one in splits if key in one}
        return statistics.estimate(scores, self.design) if scores else None

    @cached_property
    def floors(self) -> dict[str, Estimate]:
        """The trivial rows that have a score by the ranking metric, best first."""
        found = [
            (name, one) for name in self.summary.trivial if (one := self.floor(name, self.metric))
        ]
        return dict(sorted(found, key=lambda item: -self.metric.sign * item[1].mean))

    def family(self, pairs: Iterable[tuple[ResultRow, ResultRow]]) -> dict[ResultRow, Gap]:
        """Each first row's gap from its second, corrected together."""
        return self._possible(verdicts.family(list(pairs), self.design, self.metric.sign))

    def _possible(self, gaps: dict[ResultRow, Gap]) -> dict[ResultRow, Gap]:
        return {row: gap.within(self.metric.bounds[1]) for row, gap in gaps.items()}

    @cached_property
    def contest(self) -> dict[ResultRow, Gap]:
        """Each ranked row's gap from the best of the others."""
        return self._possible(verdicts.contest(self.ranked, self.design, self.metric.sign))

    @property
    def tested(self) -> bool:
        return any(gap.tested for gap in self.contest.values())

    def among_best(self, row: ResultRow) -> bool | None:
        """Whether it can't be ruled out as the best model. Where no test says, it is None."""
        if row in self.contest and self.contest[row].tested:
            return not self.contest[row].behind
        if row in self.ranked:
            return None if row.can_lead else False
        return False if self.tested else None

    def upheld(self, row: ResultRow) -> bool:
        """Whether it is among the best by a test, and not for want of one."""
        return bool(self.among_best(row))

    @cached_property
    def reference(self) -> ResultRow | None:
        """The row that `--against` names. A model's name means its chosen point."""
        rows = [*self.ranked, *(row for row in self.rows if row.estimate)]
        named = (row for row in rows if self.against in (row.label, row.model, row.key))
        return next(named, None) if self.against else None

    @cached_property
    def controls(self) -> dict[ResultRow, Gap]:
        return self.family(self._reals.items())

    @cached_property
    def gaps(self) -> dict[ResultRow, Gap]:
        """Those of the table: each row's from the row that it is held against."""
        if (one := self.reference) is not None:
            others = self.family((row, one) for row in self.scored if row is not one)
            return others | {row: gap for row, gap in self.controls.items() if row is not one}
        points = self.family(pair for pair in self.chosen.items() if pair[0] is not pair[1])
        return self.contest | points | self.controls

    @cached_property
    def _reals(self) -> dict[ResultRow, ResultRow]:
        controlled = [row for row in self.rows if row.control]
        return {row: real for row in controlled if (real := self._real(row))}

    def entrant(self, row: ResultRow) -> str:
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

    def origin(self, row: ResultRow) -> Origin:
        """Say where its settings came from."""
        return self.summary.origins.get(row.spec.recipe_label, {}).get(row.model, Origin())

    def _real(self, control: ResultRow) -> ResultRow | None:
        """The same model or, for a control with a name of its own, the same network."""

        def network(row: ResultRow) -> tuple[Any, ...]:
            spec = row.spec
            return spec.layer, spec.options, spec.settings["network"], row.swept

        alike = [row for row in self.rows if not row.control and network(row) == network(control)]
        return max(alike, key=lambda row: row.model == control.model, default=None)

    def published(self, row: ResultRow) -> list[Published]:
        """Return its published test scores. A control can't claim its model's."""
        borrowed = row.control and any(r.model == row.model and not r.control for r in self.rows)
        if borrowed or self.part != "test":
            return []
        return self.summary.published.get(row.model, [])


def compare(
    records: Iterable[Record], manifest: Manifest, results: Results | None = None
) -> list[Comparison]:
    """Gather the records by data set and recipe. `results` is the folder of their predictions."""
    groups = collections.defaultdict(list)
    for record in {record.trial_id: record for record in records}.values():
        spec = record.spec
        groups[spec.dataset, spec.recipe, spec.implementation, spec.test].append(record)
    return [_comparison(group, manifest, results) for group in groups.values()]


def _comparison(records: list[Record], manifest: Manifest, results: Results | None) -> Comparison:
    spec = records[0].spec
    part, summary = "test" if spec.test else "validation", manifest.summary_of(spec.dataset)
    metric, *beside = _metrics(records, summary, part)
    stored_units = _stored_units(records, part, results) if results else {}
    if results and summary.grouped and not stored_units:
        raise ValueError(
            f"the units of {spec.dataset} are missing from {results.folder / 'units'}, and without "
            "them its intervals would be too narrow: run the same command again to remake them"
        )
    design = _design(records, part, metric, stored_units)
    scorer = scoring.Scorer(part, metric, design, summary.constant, results, stored_units)
    rows = _rows(records, scorer)
    return Comparison(
        dataset=spec.dataset,
        recipe=spec.recipe,
        part=part,
        metric=metric,
        design=design,
        rows=rows,
        summary=summary,
        notes=[note for note in manifest.notes if note.dataset in ("", spec.dataset)],
        beside=tuple(beside),
        against=manifest.against,
        chosen=selection.competitors(rows, scorer),
    )


def _metrics(records: list[Record], summary: DatasetSummary, part: str) -> list[Metric]:
    """Return the metric that ranks the rows, and then those that are shown beside it."""
    asked = next(filter(None, (record.spec.metric for record in records)), summary.metrics[0])
    if asked not in metrics.METRICS:
        raise unknown("metric", asked, metrics.METRICS)
    trivial = itertools.chain(*summary.trivial.values())
    measured = [*(record.metrics for record in records), *trivial]
    scored = metrics.present({name for scores in measured for name in scores}, part, asked)
    ranking = _sized(scored[0] if scored else metrics.METRICS[asked], measured, part)
    beside = [metrics.METRICS[name] for name in summary.metrics[1:] if name != ranking.name]
    return [ranking, *(replace(metric, size=ranking.size) for metric in beside)]


def _sized(metric: Metric, measured: SplitScores, part: str) -> Metric:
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


def _rows(records: list[Record], scorer: scoring.Scorer) -> list[ResultRow]:
    by_row = collections.defaultdict(list)
    for record in records:
        spec = record.spec
        by_row[spec.model, spec.point_label, spec.control].append(record)
    return [scorer.row(*key, some) for key, some in by_row.items()]


def _stored_units(records: list[Record], part: str, results: Results) -> dict[int, units.Units]:
    """Return the units by split, or none unless every split has them."""
    fingerprints = {record.spec.split: record.spec.data for record in records}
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
    across = len({record.spec.split for record in records}) > 1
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
