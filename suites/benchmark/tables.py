"""The tables of the benchmark's page."""

from __future__ import annotations

from suites.benchmark import markdown, targets
from suites.benchmark.cases import LABELS, OURS
from suites.benchmark.results import Entry, Result
from suites.reporting.formats import in_markdown
from suites.reporting.grid import CAPTURED

# The columns of times, for the groups that don't time a forward pass alone.
TIME_COLUMNS = {
    "modules": ["Forward and backward"],
    "steps": ["Step"],
    "folds": ["Epoch"],
    "epochs": ["Epoch"],
    "loops": ["Step"],
}


def of_targets(results: list[Result], device: str, scale: float = 1) -> str:
    """Return the table of targets, or "" if none of their cases ran.

    The targets are set for the full sizes, so at another `scale` none is met or missed.
    """
    rows = []
    for verdict in targets.verdicts(results, device):
        outcome = "met" if verdict.met else "MISSED"
        if scale != 1:
            outcome = "not judged at this scale"
        rows.append([verdict.work, verdict.against, verdict.target, verdict.measured, outcome])
    return _table(["Work", "Against", "Target", "Measured", ""], rows) if rows else ""


def of_group(group: str, results: list[Result]) -> str:
    """Return the table of these results, which are all of one group of cases."""
    if group == "planner":
        head = ["Layer", "Shape", "Orders", "Choice over best"]
        return _table(head, [_planner_row(result) for result in results], text_columns=3)
    if group == "atlas":
        head = ["Case", "PyG's fastest", "Arcs", "Ours", "PyG's", "Ratio", "Our MiB", "PyG's least"]
        return _table(head, [_atlas_row(result) for result in results])
    if group == "seeds":
        columns, cells_of = ["A further seed, s", "Ratio", "The table, s"], _seed_cells
    else:
        times = TIME_COLUMNS.get(group, ["Forward", "Forward and backward"])
        columns, cells_of = [*times, "Ratio", "Peak MiB", "Set-up s"], _timing_cells
    rows = []
    for result in results:
        for entry in result.entries:
            name = case_name(result) if entry is result.entries[0] else ""
            cells = cells_of(result, entry) if entry.status == "ok" else [entry.status]
            blanks = [""] * (len(columns) - len(cells))
            rows.append([name, LABELS[entry.contender], *cells, *blanks])
    return _table(["Case", "Contender", *columns], rows)


def case_name(result: Result) -> str:
    """Return the case's name in a table. It has a dagger if other work shared the machine."""
    name = f"{result.case.model}, {result.case.label}"
    return f"{name} †" if result.shared_hardware else name


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _marked(text: str, entry: Entry) -> str:
    return text + CAPTURED if entry.captured else text


def _timing_cells(result: Result, entry: Entry) -> list[str]:
    cells = []
    for times in (entry.forward_ms, entry.train_ms):
        if times:
            low, median, high = map(number, times)
            cells.append(_marked(f"{median} ({low}–{high})", entry))
    ours = result.timed.get(OURS)
    ratio = f"{entry.median_ms / ours.median_ms:.2f}" if ours else ""
    setup_ms = (entry.setup_ms or 0) + (entry.first_ms or 0)
    return [*cells, ratio, number(entry.peak_mib or 0), number(setup_ms / 1e3)]


def _seed_cells(result: Result, entry: Entry) -> list[str]:
    table_seconds = number(entry.setup_ms / 1e3) if entry.setup_ms else ""
    if not entry.train_ms:
        return ["", "", table_seconds]
    seconds, our_seconds = entry.median_ms / 1e3, result.entries[0].median_ms / 1e3
    table_seconds = table_seconds or f"≈ {number(seconds * result.facts['seeds'])}"
    return [_marked(number(seconds), entry), f"{seconds / our_seconds:.2f}", table_seconds]


def _atlas_row(result: Result) -> list[str]:
    """Return our figures beside the time of the fastest peer and the memory of the leanest."""
    name, arcs = case_name(result), f"{result.facts.get('arcs', 0):,}"
    ours = result.timed.get(OURS)
    if not ours:
        return [name, "", arcs, "", "", "", "", ""]
    our_ms, our_mib = number(ours.median_ms), number(ours.peak_mib or 0)
    peers = [entry for entry in result.timed.values() if entry is not ours]
    if not peers:
        return [name, "", arcs, our_ms, "", "", our_mib, ""]
    fastest = min(peers, key=lambda entry: entry.median_ms)
    their_ms, ratio = number(fastest.median_ms), f"{fastest.median_ms / ours.median_ms:.2f}"
    their_mib = number(min(entry.peak_mib or 0 for entry in peers))
    return [name, LABELS[fastest.contender], arcs, our_ms, their_ms, ratio, our_mib, their_mib]


def _planner_row(result: Result) -> list[str]:
    layer, shape = case_name(result).split(", ", 1)
    times = (f"{order} {number(entry.median_ms)}" for order, entry in result.timed.items())
    loss = f"{targets.planner_loss(result):.2f}" if result.entries[0].train_ms else ""
    return [layer, shape, ", ".join(times), loss]


def _table(head: list[str], rows: list[list[str]], text_columns: int = 2) -> str:
    head, *rows = ([in_markdown(cell) for cell in row] for row in (head, *rows))
    return markdown.padded_table(head, rows, text_columns)
