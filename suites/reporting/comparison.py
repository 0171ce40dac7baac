"""Records gathered into comparisons: one per data set and recipe, with a row for each model."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from suites.config.spec import Spec, label_of
from suites.core.metrics import Metric
from suites.core.notes import Note
from suites.reporting import scoring, selection, statistics, verdicts
from suites.reporting.design import design_of, stored_units, table_metrics
from suites.reporting.naming import distinct, slug
from suites.reporting.rows import ResultRow
from suites.reporting.statistics import Design, Estimate
from suites.reporting.verdicts import Gap
from suites.store.manifests import DatasetSummary, Manifest, Origin, Published
from suites.store.records import Record
from suites.store.results import Results

TRAINING = ("optimiser", "rate", "weight_decay", "decay_on", "dropout", "epochs", "keep")
DEVICES = {"cpu": "CPU", "cuda": "GPU"}
# Two means that are closer than this are the same score, summed in another order.
ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Comparison:
    """The models that were scored on one data set under one recipe, and the gaps between them.

    `part` is "test" or "validation". `metric` ranks the rows, and `other_metrics` are shown beside
    it. `summary` and `against` are the manifest's, and `notes` are its notes for this data set.

    Each trial is in one of the `rows`. `chosen` maps each point of a sweep to the row that competes
    for its model, which may be a further one, made of the trials that each split chose. Where
    commands are joined, `terms` are what tells this one's from the others', such as its `epochs`.
    """

    dataset: str
    recipe: str
    part: str
    metric: Metric
    design: Design
    rows: list[ResultRow]
    summary: DatasetSummary
    notes: list[Note]
    other_metrics: tuple[Metric, ...] = ()
    against: str = ""
    chosen: dict[ResultRow, ResultRow] = field(default_factory=dict)
    terms: dict[str, str] = field(default_factory=dict)

    # What was run

    @property
    def condition(self) -> dict[str, Any]:
        """What was changed of the problem, such as its `label_rate`."""
        return self.rows[0].spec.condition

    @property
    def data_name(self) -> str:
        """The data set with what tells its tasks apart, such as "cora links"."""
        return f"{self.dataset} {self.summary.qualifier}".strip()

    @property
    def problem(self) -> str:
        return self.rows[0].spec.problem

    @property
    def protocol(self) -> str:
        """The recipe with the terms and the condition, such as "paper label_rate=0.5"."""
        return f"{self.recipe} {label_of(self.terms | self.condition)}".strip()

    @property
    def swept_terms(self) -> set[str]:
        """Those of the `terms` that are a list of values, among which its rows chose."""
        return self.terms.keys() & self.summary.sweeps(row.spec for row in self.rows)

    def protocol_of(self, row: ResultRow) -> str:
        """Return the protocol with the row's point of a sweep, unless each split chose its own."""
        return f"{self.protocol} {'' if row.points else row.point_label}".strip()

    @property
    def title(self) -> str:
        data = " of ".join(filter(None, [self.summary.qualifier, self.dataset]))
        condition = f" with {label_of(self.condition)}" if self.condition else ""
        title = f"{data}{condition}, {self.recipe} recipe"
        if self.terms:
            title += f" with {label_of(self.terms)}"
        return f"{title}, on PyG's layers" if self.rows[0].is_on_pyg else title

    @property
    def score_name(self) -> str:
        """The name of the ranking score, such as "test accuracy"."""
        return f"{self.part} {self.metric.title}"

    @property
    def repeat(self) -> str:
        """What a score is repeated over: "split" or "seed"."""
        return "split" if self.design.across_splits else "seed"

    @property
    def records(self) -> list[Record]:
        return [record for row in self.rows for record in row.records]

    @property
    def device(self) -> str:
        """Where the steps were timed: "CPU" or "GPU". Joined commands may have used both."""
        timed = [record for record in self.records if "step_ms" in record.metrics]
        return " and ".join(sorted({DEVICES[record.spec.device] for record in timed}))

    @property
    def recipes_differ(self) -> bool:
        """Whether the recipe trains these models in different ways."""
        specs = [row.spec for row in self.scored if row.is_network]
        ways = {(spec.point_label, *(spec.settings[key] for key in TRAINING)) for spec in specs}
        return self.recipe != "matched" and len(ways) > len({spec.point_label for spec in specs})

    def origin(self, row: ResultRow) -> Origin:
        """Say where a row's settings came from."""
        return self.summary.origins.get(row.spec.recipe_label, {}).get(row.model, Origin())

    def name_across_datasets(self, row: ResultRow) -> str:
        """Name a row without its chosen point, since another data set may have chosen another."""
        return row.name if row in self.chosen else row.label

    # The order of the rows

    @cached_property
    def scored(self) -> list[ResultRow]:
        """The rows on the real graph that have a score, best first, unless they can't lead."""
        rows = dict.fromkeys([*self.rows, *self.chosen])
        scored = [row for row in rows if row.estimate and not row.control]
        return sorted(scored, key=lambda row: (not row.can_lead, -self.metric.sign * row.mean))

    @cached_property
    def ranked(self) -> list[ResultRow]:
        """The `scored` rows that compete. Of a sweep, only the chosen point does."""
        return [row for row in self.scored if self.chosen.get(row, row) is row]

    @cached_property
    def in_given_order(self) -> list[ResultRow]:
        """The `ranked` rows, in the order in which their models were asked for."""
        places = {model: n for n, model in enumerate(dict.fromkeys(row.model for row in self.rows))}
        return sorted(self.ranked, key=lambda row: places[row.model])

    @cached_property
    def ordered(self) -> list[ResultRow]:
        """Every row: the best first, each with the rest of its sweep and its controls below it."""
        order = []
        for competitor in self.ranked:
            points = [row for row in self.rows if self.chosen.get(row) is competitor]
            for row in (competitor, *points):
                order.append(row)
                order += [control for control, real in self._on_real_graph.items() if real is row]
        return list(dict.fromkeys([*order, *self.rows]))

    @cached_property
    def reference(self) -> ResultRow | None:
        """The row that `--against` names. A model's name means its chosen point."""
        if not self.against:
            return None
        rows = [*self.ranked, *(row for row in self.rows if row.estimate)]
        return next((row for row in rows if self.against in (row.label, row.model, row.key)), None)

    @cached_property
    def _on_real_graph(self) -> dict[ResultRow, ResultRow]:
        """For each control, the row of its model or, if it has a name of its own, its network."""
        real_rows = [row for row in self.rows if not row.control]
        matches = {}
        for control in (row for row in self.rows if row.control):
            alike = [row for row in real_rows if _network(row) == _network(control)]
            same_model = [row for row in alike if row.model == control.model]
            if alike:
                matches[control] = (same_model or alike)[0]
        return matches

    # Scores

    def mean(self, row: ResultRow, metric: Metric, part: str) -> float:
        """Return a row's mean by any metric, with its diverged trials counted, or else NaN."""
        return scoring.mean(row.records, metric, part, self.summary.constant)

    def validation_mean(self, row: ResultRow) -> float:
        return self.mean(row, self.metric, "validation")

    def interval(self, estimate: Estimate | None) -> list[float]:
        """Return the two ends of a mean's interval, within the metric's bounds, if it has one."""
        if estimate is None or estimate.margin is None:
            return []
        least, most = self.metric.bounds
        return [
            max(estimate.mean - estimate.margin, least),
            min(estimate.mean + estimate.margin, most),
        ]

    def published(self, row: ResultRow) -> list[Published]:
        """Return a row's published test scores. A control can't claim its model's."""
        real_models = {other.model for other in self.rows if not other.control}
        if self.part != "test" or (row.control and row.model in real_models):
            return []
        return self.summary.published.get(row.model, [])

    def trivial_score(self, name: str, metric: Metric) -> Estimate | None:
        """Return the score of a predictor that needs no training, such as "majority class"."""
        key = f"{self.part}_{metric.name}"
        scores = {
            (split, 0): metric.scale * measured[key]
            for split, measured in enumerate(self.summary.trivial[name])
            if key in measured
        }
        return statistics.estimate(scores, self.design) if scores else None

    @cached_property
    def trivial_scores(self) -> dict[str, Estimate]:
        """The trivial predictors that have a score by the ranking metric, best first."""
        estimates = {name: self.trivial_score(name, self.metric) for name in self.summary.trivial}
        scored = [(name, estimate) for name, estimate in estimates.items() if estimate]
        return dict(sorted(scored, key=lambda item: -self.metric.sign * item[1].mean))

    def beats_trivial_scores(self, row: ResultRow) -> bool:
        """Say whether a row's mean is better than every score that needs no training."""
        trivial = self.trivial_scores.values()
        return all(self.metric.sign * (row.mean - score.mean) > ROUNDING for score in trivial)

    # Gaps and verdicts

    def gaps_of_pairs(self, pairs: Iterable[tuple[ResultRow, ResultRow]]) -> dict[ResultRow, Gap]:
        """Return each first row's gap from its second. The intervals hold together."""
        return self._bounded(verdicts.of_pairs(list(pairs), self.design, self.metric.sign))

    @cached_property
    def gaps_from_best(self) -> dict[ResultRow, Gap]:
        """Each ranked row's gap from the best of the others."""
        return self._bounded(verdicts.from_best(self.ranked, self.design, self.metric.sign))

    @cached_property
    def control_gaps(self) -> dict[ResultRow, Gap]:
        """Each control's gap from the same model on the real graph."""
        return self.gaps_of_pairs(self._on_real_graph.items())

    @cached_property
    def gaps(self) -> dict[ResultRow, Gap]:
        """The gaps that the table shows: each row's from the row that it is held against."""
        reference = self.reference
        if reference is None:
            points = [(row, chosen) for row, chosen in self.chosen.items() if row is not chosen]
            return self.gaps_from_best | self.gaps_of_pairs(points) | self.control_gaps
        others = self.gaps_of_pairs((row, reference) for row in self.scored if row is not reference)
        return others | {row: gap for row, gap in self.control_gaps.items() if row is not reference}

    def _bounded(self, gaps: dict[ResultRow, Gap]) -> dict[ResultRow, Gap]:
        return {row: gap.within(self.metric.bounds[1]) for row, gap in gaps.items()}

    @property
    def tested(self) -> bool:
        """Whether any model could be tested against the best of the others."""
        return any(gap.tested for gap in self.gaps_from_best.values())

    def among_best(self, row: ResultRow) -> bool | None:
        """Say whether a row may be the best model. Where no test says, return None."""
        gap = self.gaps_from_best.get(row)
        if gap and gap.tested:
            return not gap.behind
        if row in self.ranked:
            return None if row.can_lead else False
        return False if self.tested else None


def _network(row: ResultRow) -> tuple[Any, ...]:
    """Return what two rows share if they trained the same network."""
    return row.spec.layer, row.spec.options, row.spec.settings["network"], row.point_label


def differing_terms(first: Mapping[str, str], second: Mapping[str, str]) -> set[str]:
    """Return the names of the terms that only one table has, or whose values differ."""
    return {key for key in {*first, *second} if first.get(key) != second.get(key)}


def table_of(spec: Spec) -> tuple[str, str, str, bool]:
    """Return what the trials of one command have in common if they share a table."""
    return spec.problem, spec.recipe, spec.implementation, spec.test


def compare(
    records: Iterable[Record], manifest: Manifest, results: Results | None = None
) -> list[Comparison]:
    """Gather the records by problem and recipe. `results` is the folder of their predictions."""
    groups = collections.defaultdict(list)
    for record in {record.trial_id: record for record in records}.values():
        groups[table_of(record.spec)].append(record)
    return [_comparison(group, manifest, results) for group in groups.values()]


def _comparison(records: list[Record], manifest: Manifest, results: Results | None) -> Comparison:
    spec = records[0].spec
    part = "test" if spec.test else "validation"
    summary = manifest.summary_of(spec.problem)
    metric, *other_metrics = table_metrics(records, summary, part)
    units = stored_units(records, part, results) if results else {}
    if results and summary.grouped and not units:
        raise ValueError(
            f"the units of {spec.dataset} are missing from {results.folder / 'units'}, and without "
            "them its intervals would be too narrow: run the same command again to remake them"
        )
    design = design_of(records, part, metric, units)
    scorer = scoring.Scorer(part, metric, design, summary.constant, results, units)
    rows = scorer.rows(records)
    return Comparison(
        dataset=spec.dataset,
        recipe=spec.recipe,
        part=part,
        metric=metric,
        design=design,
        rows=rows,
        summary=summary,
        notes=[note for note in manifest.notes if note.dataset in ("", spec.dataset)],
        other_metrics=tuple(other_metrics),
        against=manifest.against,
        chosen=selection.competitors(rows, scorer),
    )


def slugs(comparisons: Sequence[Comparison]) -> dict[Comparison, str]:
    """Return a different name for the files of each comparison, such as "cora-paper"."""
    names = [
        f"{slug(comparison.dataset)}-{slug(comparison.protocol)}".strip("-")
        for comparison in comparisons
    ]
    return dict(zip(comparisons, distinct(names), strict=True))
