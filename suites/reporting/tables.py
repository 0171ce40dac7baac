"""What each table says, as plain text cells. `formats` lays them out."""

from __future__ import annotations

import collections
import dataclasses
import functools
import math
import statistics
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from suites.core import metrics
from suites.core.metrics import Metric
from suites.core.records import NO_ARC_FEATURES, OUTSIDE, UNVERIFIED, Record
from suites.reporting import findings
from suites.reporting.comparison import Comparison, Difference, Row
from suites.reporting.statistics import Estimate

DETECTED, SHARED, CAPTURED = "*", "†", "‡"
CAPTURE_LEGEND = (
    f"A time marked {CAPTURED} is of a step replayed as a CUDA graph. The others are eager, and "
    "include the cost of launching each kernel."
)


@dataclass(frozen=True)
class Column:
    """A heading in two lines. A narrow terminal drops the column with the highest `spare` first."""

    top: str
    bottom: str = ""
    text: bool = False
    spare: int = 0

    @property
    def heading(self) -> str:
        return f"{self.top} {self.bottom}".strip()


@dataclass(frozen=True)
class Line:
    """A line with a `reason` has two cells, its name and its status, and no numbers."""

    cells: list[str]
    reason: str = ""


@dataclass(frozen=True)
class Table:
    """`explains` gives the column of each note that is only about one."""

    title: str
    columns: list[Column]
    lines: list[Line]
    notes: list[str] = field(default_factory=list)
    explains: dict[str, Column] = field(default_factory=dict)


MODEL = Column("model", text=True)
INTERVAL = Column(findings.CONFIDENCE, "interval", spare=2)
OURS = Column("ours −", "publ.")
LAYERS, HEAD = Column("layer", "params"), Column("head", "params")
ERROR = Column("equiv.", "error")
ARCS = Column("edge", "features", text=True)
TRIVIAL = "A row in brackets is no trial: it is the score to beat, and needs no training."


def results(comparison: Comparison) -> Table:
    """The main table. A column that would be empty is left out."""
    rows, metric = comparison.rows, comparison.metric
    scored = Column(comparison.part, f"{metric.title} {metric.unit}".strip())
    beside = {Column(one.title, one.unit): one for one in comparison.beside}
    gap, cited = _gap_column(metric), Column("published", metric.unit)
    sources = list(dict.fromkeys(by for row in rows for _, by in comparison.published(row)))
    gaps = {pair.second: pair for pair in [*comparison.against_best, *comparison.controls]}
    repeats = Column("splits", "× seeds") if comparison.design.across_splits else Column("seeds")
    unit = f"{comparison.device} ms"
    times = {Column("step", unit): "step_ms", Column("PyG", unit): "pyg_step_ms"}
    if rows[0].spec["implementation"] == "pyg":
        times = {Column("PyG", unit): "step_ms"}

    found: list[tuple[dict[Column, str], str]] = []
    for row in rows:
        if not row.estimate and all(record.status != "ok" for record in row.records):
            found.append(({MODEL: row.label, scored: score(row, metric)}, _losses(row)))
            continue
        published = [
            {
                cited: f"{metric.shown(figure)} [{sources.index(source) + 1}]",
                OURS: signed(row.mean - figure, metric.digits) if row.estimate else "",
            }
            for figure, source in comparison.published(row)
        ]
        errors = row.values("equivalence_error")
        notes = [note for record in row.records for note in record.notes]
        unchecked = OUTSIDE * any(note.startswith(OUTSIDE) for note in notes)
        unchecked = unchecked or "not verified" * (UNVERIFIED in notes)
        cells = {
            MODEL: row.label,
            scored: score(row, metric),
            **{column: _mean(row, one, comparison.part) for column, one in beside.items()},
            ARCS: "ignored" * (NO_ARC_FEATURES in notes),
            repeats: count(row, comparison.design.across_splits),
            INTERVAL: _interval(row.estimate, metric.shown, *metric.bounds),
            gap: _gap(gaps[row], metric) if row in gaps else "",
            **(published[0] if published else {}),
            **_sizes(row),
            **{column: _time(row, name) for column, name in times.items()},
            ERROR: f"{max(errors):.0e}" if errors else unchecked,
        }
        found += [(one, "") for one in (cells, *published[1:])]
    for name, floor in comparison.floors.items():
        others = {column: comparison.floor(name, one) for column, one in beside.items()}
        cells = {column: beside[column].shown(one.mean) for column, one in others.items() if one}
        found.append(({MODEL: f"({name})", scored: spread(floor, metric), **cells}, ""))

    order = [MODEL, scored, *beside, repeats, INTERVAL, gap, cited, OURS, ARCS, LAYERS, HEAD]
    order += [Column("K"), *times, ERROR]
    columns = [column for column in order if any(cells.get(column) for cells, _ in found)]
    lines = [
        Line([cells.get(column, "") for column in columns[: 2 if reason else None]], reason)
        for cells, reason in found
    ]
    notes = [*_legend(comparison, columns, sources), *_remarks(comparison)]
    return Table(comparison.title, columns, lines, notes, {_gap_legend(comparison): gap})


def _gap_column(metric: Metric) -> Column:
    return Column("gap", metric.gap_unit, spare=1)


def signed(value: float, digits: int = 2) -> str:
    """
    >>> signed(0.5), signed(-1.234), signed(-0.001)
    ('+0.50', '−1.23', '+0.00')
    """
    return f"{value:+z.{digits}f}".replace("-", "−")


def score(row: Row, metric: Metric) -> str:
    """Mean ± sd, or else what became of the trials."""
    if (estimate := row.estimate) is None:
        return ", ".join(dict.fromkeys(r.status.replace("ok", "none") for r in row.records))
    return spread(estimate, metric)


def spread(estimate: Estimate, metric: Metric) -> str:
    return " ± ".join(metric.shown(one) for one in (estimate.mean, estimate.sd) if one is not None)


def _mean(row: Row, metric: Metric, part: str) -> str:
    values = row.values(f"{part}_{metric.name}")
    return metric.shown(metric.scale * statistics.fmean(values)) if values else ""


def _interval(
    estimate: Estimate | None,
    spell: Callable[[float], str],
    least: float = -math.inf,
    most: float = math.inf,
) -> str:
    if estimate is None or estimate.margin is None:
        return ""
    ends = max(estimate.mean - estimate.margin, least), min(estimate.mean + estimate.margin, most)
    return " to ".join(map(spell, ends)).replace("-", "−")


def count(row: Row, across_splits: bool) -> str:
    if not across_splits or not row.scores:
        lost = len(row.scores) < len(row.records)
        return f"{len(row.scores)} of {len(row.records)}" if lost else str(len(row.scores))
    seeds = collections.Counter(split for split, _ in row.scores)
    return f"{len(seeds)} × {_span(seeds.values())}"


def _span(values: Iterable[float]) -> str:
    ordered = sorted({round(value) for value in values})
    return "–".join(f"{end:,}" for end in dict.fromkeys(ordered[:1] + ordered[-1:]))


def _gap(pair: Difference, metric: Metric) -> str:
    return signed(-pair.estimate.mean, metric.digits) + (DETECTED if pair.detected else "")


def _sizes(row: Row) -> dict[Column, str]:
    counted = [record.metrics for record in row.records if "parameters" in record.metrics]
    inside = [one.get("layer_parameters", 0) for one in counted]
    outside = [one["parameters"] - part for one, part in zip(counted, inside, strict=True)]
    return {LAYERS: _span(inside), HEAD: _span(outside), Column("K"): _span(row.values("slices"))}


def _time(row: Row, metric: str) -> str:
    times = row.step_times() if metric == "step_ms" else {False: row.median(metric)}
    text = " / ".join(
        f"{value:,.{2 if value < 10 else 1 if value < 100 else 0}f}{CAPTURED * captured}"
        for captured, value in times.items()
        if value is not None
    )
    return text + (SHARED if row.shared(metric) else "")


def hardware(record: Record) -> str:
    """What this trial ran on."""
    if record.spec["device"] == "cuda":
        return f"GPU: {record.environment.get('gpu', 'unnamed')}"
    threads = findings.counted(record.spec["threads"], "thread")
    return f"CPU: {record.environment.get('cpu', 'unnamed')}, using {threads}"


def _losses(row: Row) -> str:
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


def _legend(comparison: Comparison, columns: list[Column], sources: list[str]) -> Iterator[str]:
    if comparison.part == "validation":
        yield (
            "Scored on validation data; the test rows were not looked at. Where validation also "
            "chose the epoch or the settings, these scores are optimistic."
        )
    if any(row.estimate for row in comparison.rows):
        yield findings.coverage(comparison)
    if comparison.floors:
        yield TRIVIAL
    if any(one.name == "balanced_accuracy" for one in comparison.beside):
        yield "Balanced: the mean of each class's accuracy, since one class has most of the rows."
    if _gap_column(comparison.metric) in columns:
        yield _gap_legend(comparison)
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
    if any(record.captured for record in timed):
        yield CAPTURE_LEGEND
    if any(record.shared_hardware for record in timed):
        yield f"A time marked {SHARED} was taken while other work ran on the machine."


def _gap_legend(comparison: Comparison) -> str:
    controls = ", or for a control from the same model on the real graph"
    text = f"Gap: the difference from the best model{controls if comparison.controls else ''}."
    tests = findings.correction(comparison)
    return f"{text} One marked {DETECTED} is detectable: {tests}." if tests else text


def _remarks(comparison: Comparison) -> Iterator[str]:
    """What went wrong, then the records' notes, each once, and the manifest's."""
    said: dict[str, dict[str, None]] = collections.defaultdict(dict)
    for row in comparison.rows:
        finished = [record for record in row.records if record.status == "ok"]
        if 0 < len(finished) < len(row.records):
            yield f"{row.label}: {_losses(row)}. Its score leaves those out."
        if unscored := len(finished) - len(row.scores):
            instead = _other_score(row, comparison)
            trials = findings.counted(unscored, "trial")
            said[f"{trials} finished without a {comparison.score}{instead}"][row.label] = None
        for record in row.records:
            checked = [note for check in record.equivalence for note in check["notes"]]
            for note in [*record.notes, *checked]:
                said[note][row.model] = None
    said.pop(NO_ARC_FEATURES, None)  # it has a column
    yield from (f"{findings.listed(models)}: {_sentence(note)}" for note, models in said.items())
    yield from map(_sentence, comparison.notes)


def _other_score(row: Row, comparison: Comparison) -> str:
    part = comparison.part
    for metric in metrics.present({name for r in row.records for name in r.metrics}, part):
        if metric.name != comparison.metric.name:
            return f"; mean {metric.title} {_mean(row, metric, part)}{metric.unit}"
    return ""


def _sentence(text: str) -> str:
    return text if text.endswith(".") else f"{text}."


def differences(comparison: Comparison) -> list[Table]:
    """Each model against the best one, and each control against the real graph."""
    families = {
        "each model against the best": comparison.against_best,
        "each control against the real graph": comparison.controls,
    }
    names = [MODEL, Column("against", text=True)]
    columns = [*names, *paired_columns(comparison, "gap")]
    notes = [
        f"Verdict: {findings.correction(comparison)}. Each interval is for its pair alone, "
        "uncorrected. No detectable difference is not evidence that two rows are equal."
    ]

    def line(pair: Difference) -> Line:
        both, cells = (pair.first.label, pair.second.label), paired_cells(pair, comparison.metric)
        return Line([*reversed(both), *cells, findings.verdict(pair, *both)])

    return [
        Table(f"{comparison.title}: {name}", columns, [*map(line, pairs)], notes)
        for name, pairs in families.items()
        if any(pair.p is not None for pair in pairs)
    ]


def paired_columns(comparison: Comparison, subtraction: str) -> list[Column]:
    """Those of `paired_cells`, and one for the verdict."""
    unit = "splits" if comparison.design.across_splits else "seeds"
    numbers = [Column(subtraction, comparison.metric.gap_unit), INTERVAL, Column("paired", unit)]
    return [*numbers, Column("corrected", "p"), Column("verdict", text=True)]


def paired_cells(pair: Difference, metric: Metric) -> list[str]:
    """Second minus first, as the gap in the main table is."""
    found = dataclasses.replace(pair.estimate, mean=-pair.estimate.mean)
    p = "" if pair.p is None else "< 0.001" if pair.p < 0.001 else f"{pair.p:.3f}"
    spell = functools.partial(signed, digits=metric.digits)
    return [spell(found.mean), _interval(found, spell), str(found.count), p]
