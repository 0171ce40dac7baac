"""What each table says, as plain text cells. `formats` lays them out."""

from __future__ import annotations

import collections
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from suites.core import metrics
from suites.core.metrics import Metric
from suites.reporting import findings, methods
from suites.reporting.comparison import Comparison
from suites.reporting.rows import ResultRow
from suites.reporting.statistics import Estimate
from suites.reporting.verdicts import Gap
from suites.store.records import Record

DETECTED, SHARED, CAPTURED = "*", "†", "‡"
CAPTURE_LEGEND = (
    f"A time marked {CAPTURED} is of a step replayed as a CUDA graph. The others are eager, and "
    "include the cost of launching each kernel."
)


@dataclass(frozen=True)
class Column:
    """A heading in two lines. Where one table would be too wide, those of `cost` stand apart."""

    top: str
    bottom: str = ""
    text: bool = False
    cost: bool = False

    @property
    def heading(self) -> str:
        return f"{self.top} {self.bottom}".strip()


@dataclass(frozen=True)
class Line:
    """A line with a `reason` has two cells, its name and its status, and no numbers.

    `bold` are positions of cells. A `minor` line belongs to the one above it, and a `link` leads
    from its name.
    """

    cells: list[str]
    reason: str = ""
    bold: frozenset[int] = frozenset()
    minor: bool = False
    link: str = ""


@dataclass(frozen=True)
class Table:
    """One with a `label` is for a paper, and its notes are its caption."""

    title: str
    columns: list[Column]
    lines: list[Line]
    notes: list[str] = field(default_factory=list)
    label: str = ""

    def part(self, kept: list[int]) -> Table:
        """These columns after the first, without the notes and the lines that it leaves empty."""
        places = [0, *kept]
        lines = [
            line if line.reason else replace(
                line, cells=[line.cells[n] for n in places],
                bold=frozenset(new for new, old in enumerate(places) if old in line.bold),
            )
            for line in self.lines
            if (1 in kept if line.reason else any(line.cells[n] for n in kept))
        ]  # fmt: skip
        return Table(self.title, [self.columns[n] for n in places], lines)

    def halves(self) -> list[Table]:
        """The scores, and then the costs if it has any."""
        places = range(1, len(self.columns))
        split = [[n for n in places if self.columns[n].cost is cost] for cost in (False, True)]
        return [self.part(kept) for kept in split if kept] or [self]


MODEL = Column("model", text=True)
INTERVAL = Column(methods.CONFIDENCE, "interval")
BEST, OURS = Column("among", "best", text=True), Column("ours −", "publ.")
ORIGIN = Column("settings", "from", text=True)
LAYERS, HEAD = Column("layer", "params", cost=True), Column("head", "params", cost=True)
SLICES, ERROR = Column("K", cost=True), Column("equiv.", "error", cost=True)
ARCS = Column("edge", "features", text=True, cost=True)
IGNORES_ARCS = "ignores_edge_features"
UNCHECKED = {"outside": "outside the formalism", "module": "not verified", "whole": "not verified"}
TRIVIAL = "A row in brackets is no trial: it is the score to beat, and needs no training."


def results(comparison: Comparison) -> Table:
    """The main table, best first. A column that would be empty is left out."""
    rows, metric = comparison.ordered, comparison.metric
    scored = Column(comparison.part, f"{metric.title} {metric.unit}".strip())
    validated = Column("validation", scored.bottom)
    beside = {Column(one.title, one.unit): one for one in comparison.beside}
    gap, cited = Column("gap", metric.gap_unit), Column("published", metric.unit)
    sources = list(dict.fromkeys(by for row in rows for _, by in comparison.published(row)))
    repeats = Column("splits", "× seeds") if comparison.design.across_splits else Column("seeds")
    ours, theirs = (Column(top, f"{comparison.device} ms", cost=True) for top in ("step", "PyG"))
    times = {ours: "step_ms", theirs: "pyg_step_ms"}
    if rows[0].spec.implementation == "pyg":
        times = {theirs: "step_ms"}

    origins_differ = len(_origins(comparison)) > 1
    found: list[tuple[dict[Column, str], ResultRow | None]] = []
    for row in rows:
        if _lost(row):
            found.append(({MODEL: row.label, scored: score(row, metric)}, row))
            continue
        published = [
            {
                cited: f"{metric.shown(figure)} [{sources.index(source) + 1}]",
                OURS: signed(row.mean - figure, metric.digits) if row.estimate else "",
            }
            for figure, source in comparison.published(row)
        ]
        errors = row.values("equivalence_error")
        cells = {
            MODEL: row.label,
            scored: score(row, metric),
            **{
                column: _mean(comparison, row, one, comparison.part)
                for column, one in beside.items()
            },
            ARCS: "ignored" * any(record.has_note(IGNORES_ARCS) for record in row.records),
            repeats: count(row, comparison.design.across_splits),
            **_verdict(comparison, row, gap),
            **(published[0] if published else {}),
            ORIGIN: comparison.origin(row).text * (origins_differ and not row.control),
            **_sizes(row),
            **{column: _time(row, name) for column, name in times.items()},
            ERROR: f"{max(errors):.0e}" if errors else unchecked(row),
        }
        if row in comparison.chosen and comparison.part == "test":
            cells[validated] = _mean(comparison, row, metric, "validation")
        found += [(cells, row), *((one, None) for one in published[1:])]
    for name, floor in comparison.floors.items():
        others = {column: comparison.floor(name, one) for column, one in beside.items()}
        cells = {column: beside[column].shown(one.mean) for column, one in others.items() if one}
        found.append(({MODEL: f"({name})", scored: spread(floor, metric), **cells}, None))

    order = [
        MODEL,
        scored,
        *beside,
        validated,
        repeats,
        gap,
        INTERVAL,
        BEST,
        cited,
        OURS,
        ORIGIN,
    ]
    order += [ARCS, LAYERS, HEAD, SLICES, *times, ERROR]
    columns = [c for c in dict.fromkeys(order) if any(cells.get(c) for cells, _ in found)]
    lines = [_line(comparison, row, [cells.get(c, "") for c in columns]) for cells, row in found]
    notes = [*_legend(comparison, columns, sources), *_remarks(comparison)]
    return Table(comparison.title, columns, lines, notes)


def _lost(row: ResultRow) -> bool:
    return not row.finished


def _line(comparison: Comparison, row: ResultRow | None, cells: list[str]) -> Line:
    if row is None:
        return Line(cells)
    if _lost(row):
        return Line(cells[:2], losses(row))
    bold = frozenset([1] * comparison.upheld(row))
    return Line(cells, bold=bold, minor=bool(row.estimate) and row not in comparison.ranked)


def unchecked(row: ResultRow) -> str:
    """Say why it has no equivalence check, if it is a module."""
    return UNCHECKED.get(row.network.kind, "")


def _origins(comparison: Comparison) -> list[str]:
    trained = (row for row in comparison.rows if row.values("epochs"))
    return list(dict.fromkeys(filter(None, (comparison.origin(row).text for row in trained))))


def _verdict(comparison: Comparison, row: ResultRow, column: Column) -> dict[Column, str]:
    cells = {}
    if gap := comparison.gaps.get(row):
        cells[column], cells[INTERVAL] = gap_cells(gap, comparison.metric)
    if comparison.tested and row in comparison.ranked:
        cells[BEST] = {True: "yes", False: "no", None: "untested"}[comparison.among_best(row)]
    return cells


def gap_cells(gap: Gap, metric: Metric) -> list[str]:
    """The gap and its interval. An end that rounds to 0 keeps its sign, which is the verdict."""
    ends = (f"{end:+.{metric.digits}f}".replace("-", "−") for end in (gap.low, gap.high))
    return [
        signed(gap.mean, metric.digits) + DETECTED * gap.detected,
        " to ".join(ends) * gap.tested,
    ]


def signed(value: float, digits: int = 2) -> str:
    """
    >>> signed(0.5), signed(-1.234), signed(-0.001)
    ('+0.50', '−1.23', '+0.00')
    """
    return f"{value:+z.{digits}f}".replace("-", "−")


def score(row: ResultRow, metric: Metric) -> str:
    """Mean ± sd, or else what became of the trials."""
    if row.estimate is None or not row.finished:
        return ", ".join(dict.fromkeys(r.status.replace("ok", "none") for r in row.records))
    return spread(row.estimate, metric)


def spread(estimate: Estimate, metric: Metric) -> str:
    return " ± ".join(metric.shown(one) for one in (estimate.mean, estimate.sd) if one is not None)


def _mean(comparison: Comparison, row: ResultRow, metric: Metric, part: str) -> str:
    mean = comparison.mean(row, metric, part)
    return "" if math.isnan(mean) else metric.shown(mean)


def count(row: ResultRow, across_splits: bool) -> str:
    """Say how many seeds, or splits and seeds, a score is of, and which of them were lost."""
    if across_splits and row.scores:
        seeds = collections.Counter(split for split, _ in row.scores)
        text = f"{len(seeds)} × {_span(seeds.values())}"
    elif len(row.scores) < len(row.records) and not row.mark:
        text = f"{len(row.scores)} of {len(row.records)}"
    else:
        text = str(len(row.scores))
    return f"{text} ({row.mark})" if row.mark else text


def _span(values: Iterable[float]) -> str:
    ordered = sorted({round(value) for value in values})
    return "–".join(f"{end:,}" for end in dict.fromkeys(ordered[:1] + ordered[-1:]))


def _sizes(row: ResultRow) -> dict[Column, str]:
    counted = [record.metrics for record in row.records if "parameters" in record.metrics]
    inside = [one.get("layer_parameters", 0) for one in counted]
    outside = [one["parameters"] - part for one, part in zip(counted, inside, strict=True)]
    return {LAYERS: _span(inside), HEAD: _span(outside), SLICES: _span(row.values("slices"))}


def _time(row: ResultRow, metric: str) -> str:
    """A module's step stands under PyG alone, so that each column compares like with like."""
    if metric == "pyg_step_ms":
        times = {False: row.pyg_step()}
    elif row.is_module and row.spec.implementation != "pyg":
        return ""
    else:
        times = dict(row.step_times())
    text = " / ".join(
        milliseconds(value) + (CAPTURED if captured else "")
        for captured, value in times.items()
        if value is not None
    )
    shared = row.shared(metric if row.values(metric) else "step_ms")
    return text + SHARED if text and shared else text


def milliseconds(value: float) -> str:
    return f"{value:,.{2 if value < 10 else 1 if value < 100 else 0}f}"


def hardware(record: Record) -> str:
    """What this trial ran on."""
    if record.spec.device == "cuda":
        return f"GPU: {record.environment.get('gpu', 'unnamed')}"
    threads = findings.counted(record.spec.threads, "thread")
    return f"CPU: {record.environment.get('cpu', 'unnamed')}, using {threads}"


def losses(row: ResultRow) -> str:
    """Why trials of this row have no score, with a count for each status and its first reason."""
    lost = collections.defaultdict(list)
    for record in row.records:
        if record.status != "ok":
            lost[record.status].append(record.reason or "no reason was recorded")
    if list(lost) == ["skipped"] and len(lost["skipped"]) == len(row.records):
        return lost["skipped"][0]
    return "; ".join(
        f"{len(reasons)} of {findings.counted(len(row.records), 'trial')} {status} ({reasons[0]})"
        for status, reasons in lost.items()
    )


def descriptions(rows: Iterable[ResultRow]) -> list[str]:
    """Say what network each row trained."""
    return [f"{row.label}: {row.description}." for row in rows if row.description]


def _legend(comparison: Comparison, columns: list[Column], sources: list[str]) -> Iterator[str]:
    if comparison.part == "validation":
        yield (
            "Scored on validation data; the test rows were not looked at. Where validation also "
            "chose the epoch or the settings, these scores are optimistic."
        )
    if any(row.estimate for row in comparison.rows):
        yield methods.coverage(comparison)
    if comparison.floors:
        yield TRIVIAL
    if any(one.name == "balanced_accuracy" for one in comparison.beside):
        yield "Balanced: the mean of each class's accuracy, since one class has most of the rows."
    if comparison.gaps:
        yield methods.gaps(comparison)
    if BEST in columns:
        yield methods.among_best(comparison)
    yield from methods.lost_trials(comparison.rows)
    yield from descriptions(
        row for row in comparison.ranked if row.network.kind == "whole" or row.network.wrapped
    )
    if len(origins := _origins(comparison)) == 1:
        yield f"Every network's settings are from {origins[0]}."
    if comparison.recipes_differ:
        yield (
            "The models have recipes of their own, so a difference need not be due to S: "
            "--recipe matched gives them one."
        )
    if sources:
        cited = "; ".join(f"[{number}] {source}" for number, source in enumerate(sources, 1))
        own = "" if comparison.recipe == "paper" else ", each under its authors' own recipe"
        yield f"Published{own}: {cited}."
    if HEAD in columns:
        yield "Head: every parameter outside the layers that are compared. K: the slices of S."
    timed = [record for record in comparison.records if "step_ms" in record.metrics]
    if timed:
        machines = "; ".join(dict.fromkeys(map(hardware, timed)))
        yield f"Step: the median of forward, backward and optimiser. {machines}."
    if timed and any(row.is_module for row in comparison.rows):
        yield "A module runs its own code and not our kernels, so its step stands under PyG."
    if any(record.captured for record in timed):
        yield CAPTURE_LEGEND
    if any(record.shared_hardware for record in timed):
        yield f"A time marked {SHARED} was taken while other work ran on the machine."


def _remarks(comparison: Comparison) -> Iterator[str]:
    """What went wrong, then the records' notes, each once, and the manifest's."""
    if unpredicted := comparison.unpredicted:
        yield (
            f"{findings.named(unpredicted)}: some predictions are not stored, so an interval is "
            f"from the {comparison.unit} alone, and nothing is tested. Run the command again to "
            "train those trials."
        )
    said: dict[str, dict[str, None]] = collections.defaultdict(dict)
    for row in comparison.rows:
        if row.finished and row.mark:
            yield f"{row.label}: {losses(row)}."
        score_name = f"{comparison.part}_{comparison.metric.name}"
        if unscored := sum(score_name not in record.metrics for record in row.finished):
            instead = _other_score(row, comparison)
            trials = findings.counted(unscored, "trial")
            said[f"{trials} finished without a {comparison.score}{instead}"][row.label] = None
        for record in row.records:
            for note in record.notes:
                if note.code != IGNORES_ARCS:  # that has a column
                    said[note.text][row.model] = None
    yield from (f"{findings.listed(models)}: {sentence(note)}" for note, models in said.items())
    yield from (sentence(str(note)) for note in comparison.notes)


def _other_score(row: ResultRow, comparison: Comparison) -> str:
    part = comparison.part
    for metric in metrics.present(
        {name for r in row.records for name in r.metrics}, part, comparison.metric.name
    ):
        if metric.name != comparison.metric.name:
            return f"; mean {metric.title} {_mean(comparison, row, metric, part)}{metric.unit}"
    return ""


def sentence(text: str) -> str:
    return text if text.endswith(".") else f"{text}."
