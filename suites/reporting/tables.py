"""The main table of a comparison, with a line for each row and a column for each measurement."""

from __future__ import annotations

from collections.abc import Iterator

from suites.reporting import cells, legend, methods
from suites.reporting.comparison import Comparison
from suites.reporting.grid import CAPTURED, MODEL, SHARED, Column, Line, Table
from suites.reporting.rows import ResultRow

CAPTURE_LEGEND = (
    f"A time marked {CAPTURED} is of a step replayed as a CUDA graph. The others are eager, and "
    "include the cost of launching each kernel."
)
VERDICTS = {True: "yes", False: "no", None: "untested"}

INTERVAL = Column(methods.CONFIDENCE, "interval")
AMONG_BEST = Column("among", "best", text=True)
FROM_PUBLISHED = Column("ours −", "publ.")
ORIGIN = Column("settings", "from", text=True)
EDGE_FEATURES = Column("edge", "features", text=True, cost=True)
LAYERS = Column("layer", "params", cost=True)
HEAD = Column("head", "params", cost=True)
SLICES = Column("K", cost=True)
ERROR = Column("equiv.", "error", cost=True)

Cells = dict[Column, str]


def results(comparison: Comparison) -> Table:
    """Return the main table, best first. A column that would be empty is left out."""
    layout = _Layout(comparison)
    filled = list(layout.filled_lines())
    columns = [
        column
        for column in layout.columns()
        if any(by_column.get(column) for by_column, _ in filled)
    ]
    lines = [
        _line(comparison, row, [by_column.get(column, "") for column in columns])
        for by_column, row in filled
    ]
    notes = [*legend.on_scores(comparison), *legend.on_networks(comparison)]
    if HEAD in columns:
        has_trees = any(row.is_estimator and row.median("parameters") for row in comparison.rows)
        of_trees = "; without a network, every number that was learned" if has_trees else ""
        notes.append(
            f"Head: every parameter outside the layers that are compared{of_trees}. K: the slices "
            "of S."
        )
    notes += [*_notes_on_times(comparison), *legend.remarks(comparison)]
    return Table(comparison.title, columns, lines, notes)


class _Layout:
    """The columns whose headings depend on the comparison, and what each row has in each column."""

    def __init__(self, comparison: Comparison) -> None:
        self.comparison = comparison
        metric, time_unit = comparison.metric, f"{comparison.device} ms"
        self.score = Column(comparison.part, f"{metric.title} {metric.unit}".strip())
        self.validation = Column("validation", self.score.bottom)
        self.others = {Column(other.title, other.unit): other for other in comparison.other_metrics}
        across_splits = comparison.design.across_splits
        self.repeats = Column("splits", "× seeds") if across_splits else Column("seeds")
        self.gap = Column("gap", metric.gap_unit)
        self.published = Column("published", metric.unit)
        self.step = Column("step", time_unit, cost=True)
        self.pyg_step = Column("PyG", time_unit, cost=True)
        self.sources = legend.sources(comparison)
        self.origins_differ = len(legend.origins(comparison)) > 1

    def columns(self) -> list[Column]:
        """Return every column that the table may have, in order."""
        scores = [self.score, *self.others, self.validation, self.repeats]
        verdict = [self.gap, INTERVAL, AMONG_BEST]
        provenance = [self.published, FROM_PUBLISHED, ORIGIN]
        costs = [EDGE_FEATURES, LAYERS, HEAD, SLICES, self.step, self.pyg_step, ERROR]
        return list(dict.fromkeys([MODEL, *scores, *verdict, *provenance, *costs]))

    def filled_lines(self) -> Iterator[tuple[Cells, ResultRow | None]]:
        """Yield each line's cells and its row. A further citation or a trivial score has no row."""
        for row in self.comparison.ordered:
            by_column = {MODEL: row.label, self.score: cells.score(row, self.comparison.metric)}
            if not row.finished:
                yield by_column, row
                continue
            first, *further = self._citations(row) or [{}]
            by_column |= self._scores(row) | self._verdict(row) | first | self._costs(row)
            if self.origins_differ and not row.control:
                by_column[ORIGIN] = self.comparison.origin(row).text
            yield by_column, row
            for citation in further:
                yield citation, None
        for name in self.comparison.trivial_scores:
            yield self._trivial(name), None

    def _scores(self, row: ResultRow) -> Cells:
        comparison = self.comparison
        by_column = {self.repeats: cells.repeats(row, comparison.design.across_splits)}
        for column, metric in self.others.items():
            by_column[column] = cells.mean(comparison, row, metric, comparison.part)
        if row in comparison.chosen and comparison.part == "test":
            by_column[self.validation] = cells.mean(
                comparison, row, comparison.metric, "validation"
            )
        return by_column

    def _verdict(self, row: ResultRow) -> Cells:
        comparison, by_column = self.comparison, {}
        if gap := comparison.gaps.get(row):
            size, interval = cells.gap_and_interval(gap, comparison.metric)
            by_column = {self.gap: size, INTERVAL: interval}
        if comparison.tested and row in comparison.ranked:
            by_column[AMONG_BEST] = VERDICTS[comparison.among_best(row)]
        return by_column

    def _citations(self, row: ResultRow) -> list[Cells]:
        metric, citations = self.comparison.metric, []
        for score, source in self.comparison.published(row):
            citation = {self.published: f"{metric.shown(score)} [{self.sources.index(source) + 1}]"}
            if row.estimate:
                citation[FROM_PUBLISHED] = cells.signed(row.mean - score, metric.digits)
            citations.append(citation)
        return citations

    def _costs(self, row: ResultRow) -> Cells:
        by_column = _sizes(row) | {self.step: cells.step(row), self.pyg_step: cells.pyg_step(row)}
        errors = row.values("equivalence_error")
        by_column[ERROR] = f"{max(errors):.0e}" if errors else cells.why_unchecked(row)
        if any(record.has_note(legend.IGNORES_EDGE_FEATURES) for record in row.records):
            by_column[EDGE_FEATURES] = "ignored"
        return by_column

    def _trivial(self, name: str) -> Cells:
        comparison = self.comparison
        score = cells.mean_and_sd(comparison.trivial_scores[name], comparison.metric)
        by_column = {MODEL: f"({name})", self.score: score}
        for column, metric in self.others.items():
            if estimate := comparison.trivial_score(name, metric):
                by_column[column] = metric.shown(estimate.mean)
        return by_column


def _line(comparison: Comparison, row: ResultRow | None, texts: list[str]) -> Line:
    if row is None:
        return Line(texts)
    if not row.finished:
        return Line(texts[:2], cells.why_lost(row))
    bold = frozenset([1] if comparison.among_best(row) else [])
    return Line(texts, bold=bold, minor=bool(row.estimate) and row not in comparison.ranked)


def _sizes(row: ResultRow) -> Cells:
    sizes = [record.metrics for record in row.records if "parameters" in record.metrics]
    in_layers = [size.get("layer_parameters", 0) for size in sizes]
    in_head = [size["parameters"] - size.get("layer_parameters", 0) for size in sizes]
    return {
        LAYERS: "" if row.is_estimator else cells.span(in_layers),
        HEAD: cells.span(in_head),
        SLICES: cells.span(row.values("slices")),
    }


def _notes_on_times(comparison: Comparison) -> Iterator[str]:
    timed = [record for record in comparison.records if "step_ms" in record.metrics]
    if not timed:
        return
    yield f"Step: the median of forward, backward and optimiser. {cells.machines(timed)}."
    if any(row.is_module for row in comparison.rows):
        yield "A module that is not wholly accelerated has a step under PyG alone."
    for row in comparison.rows:
        ours, theirs = row.median("sample_step_ms"), row.median("sample_pyg_step_ms")
        if ours and theirs:
            yield (
                f"{row.label}: on a sample of its batch, an eager step takes "
                f"{cells.milliseconds(ours)} ms, and PyG's {cells.milliseconds(theirs)} ms."
            )
    if any(record.captured for record in timed):
        yield CAPTURE_LEGEND
    if any(record.shared_hardware for record in timed):
        yield f"A time marked {SHARED} was taken while other work ran on the machine."
