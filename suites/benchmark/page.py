"""The benchmark's results as one Markdown page and a CSV file."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from suites.benchmark import plots, race, seeds, store, targets
from suites.benchmark.cases import GROUPS, LABELS, OURS
from suites.benchmark.results import Entry, Result
from suites.reporting.formats import in_markdown
from suites.reporting.tables import CAPTURE_LEGEND, CAPTURED
from suites.store import ownership

PLOTTED = ("arcs", "terms")
METHOD = f"""\
All contenders get the same float32 weights and inputs. Each one's output must match ours to
{race.TOLERANCE:g} of its size before it is timed. They then take turns, for at least
{race.FEWEST_ROUNDS} rounds unless a table says otherwise. A time is the median in milliseconds,
with the quartiles in brackets.
**Ratio** is that median over ours, so above 1 ours is faster. **Peak** is the most tensor memory
that one call holds, beyond its inputs, weights and cached operators. **Set-up** runs from the list
of arcs to the end of the first training call, and holds all compiling."""
CUSPARSE = """\
**cuSPARSE** is PyG's weights on torch's own CSR product, with 32-bit indices and the transposed
operator kept. **PyG tuned, dense x** trains on that product with dense features, and GAT on its
list of arcs."""
LEADS = {
    "steps": "Forward, backward and optimiser, under the suite's recipe. `edge_index` is PyG as "
    "its examples write it. Tuned PyG has sparse features, a cached operator with 32-bit indices, "
    "fused Adam and, for ChebNet and TAGCN, channels mixed before they are propagated.",
    "seeds": "Whole sweeps under the suite's recipe, with each seed's validation, record and "
    "timings, and without MLflow. Ours is one stack, less the time of a sweep of one seed. Our "
    f"seeds also run one at a time, {seeds.SINGLY} before the stack and as many after. PyG's loop "
    "is a step and an evaluation for each epoch, over 5 seeds of GCN and 1 of the others. Those "
    "are scaled to the table's mean number of epochs, and a table that was not run whole is "
    "marked ≈. **The products alone** repeats the sparse and dense products of our epoch, and "
    "nothing else. **The whole command** is `thetasx run --stack` in a new process.",
    "epochs": "The training steps of one epoch: 4 layers of 64 channels with batch norm. PyG's "
    "script has a `DataLoader` over a list of graphs. Tuned PyG has its layers on our batches, "
    "which are normalised once and cut on the device, with fused Adam. **The products alone** "
    "repeats the sparse and dense products of our first step. **Peak** is that of one step.",
    "loops": "PyG's script above, after `unified.accelerate` and before. Each batch is new to it.",
    "large": "Degrees are heavy-tailed, and x needs a gradient. ChebNet has 3 terms, TAGCN 3 hops "
    "and GAT 8 heads.",
    "atlas": "128 → 128 channels, forward and backward, on the large graph or on one with as many "
    f"arcs as PyG's layer can take. There are at least {race.ATLAS_ROUNDS} rounds, and a peer that "
    f"takes over {race.OUTRUN} times as long as the best in the first sits the others out. PyG "
    "keeps its operator wherever it can. The arcs' features and types are drawn at random.",
    "small": "The same layers on a graph of Cora's size, where the dense S fits.",
    "dense": "A batch of 100. Conv has 5 × 5 filters.",
    "arcs": "Forward and backward at 128 → 128 channels, with the large graph's mean degree. The "
    "plot shows every contender, and `results.csv` has its figures.",
    "terms": "Forward and backward at 128 → 128 channels, on a graph of about 100,000 arcs.",
    "planner": "Forward and backward in each order of contraction. The planner's choice is first.",
}


def files(folder: Path, groups: Collection[str]) -> list[Path]:
    """The paths that `write` fills, given results of these groups of cases."""
    pictures = [f"{group}.png" for group in PLOTTED if group in groups]
    return [folder / name for name in ("README.md", "results.csv", *pictures)]


def write(folder: Path, results: list[Result], setting: dict[str, Any], command: str) -> None:
    rows = [
        {"case": one.case.name, **one.facts, "contender": entry.contender, "status": entry.status}
        | {"backend": entry.backend, "captured": entry.captured}
        | store.figures(entry)
        | {"calls": entry.calls, "shared_hardware": one.shared_hardware, "reason": entry.reason}
        for one in results
        for entry in one.entries
    ]
    ownership.write(folder, folder / "results.csv", pd.DataFrame(rows).to_csv(index=False))
    about = ", ".join(f"{name} {value}" for name, value in setting.items())
    parts = ["# Speed", f"```text\n{command}\n```", f"{in_markdown(about)}."]
    parts.append(body(folder, results, setting))
    ownership.write(folder, folder / "README.md", "\n\n".join(parts) + "\n")


def body(folder: Path, results: list[Result], setting: dict[str, Any]) -> str:
    """The method and the tables. Plots go into the folder."""
    parts = [METHOD]
    if any(entry.captured for one in results for entry in one.entries):
        parts.append(CAPTURE_LEGEND)
    if any("cusparse" in entry.contender for one in results for entry in one.entries):
        parts.append(CUSPARSE)
    if any(one.shared_hardware for one in results):
        parts.append("† Other processes were using the machine while this was timed.")
    if verdicts := target_table(results, setting["device"], setting.get("scale", 1)):
        parts += ["## Targets", "A ratio is the peer's cost over ours.", verdicts]
    for group, title in GROUPS.items():
        if some := [one for one in results if one.case.group == group]:
            parts += [f"## {title}", LEADS[group], *_section(folder, group, some, setting)]
    return "\n\n".join(parts)


def target_table(results: list[Result], device: str, scale: float = 1) -> str:
    """The targets are set for the full sizes, so at another `scale` none is met or missed."""
    rows = []
    for verdict in targets.verdicts(results, device):
        outcome = "met" if verdict.met else "MISSED"
        rows.append([*verdict[:4], outcome if scale == 1 else "not judged at this scale"])
    return _table(["Work", "Against", "Target", "Measured", ""], rows, 2) if rows else ""


def line(result: Result) -> str:
    """One case, for the terminal."""
    figures = [
        f"{one.contender} {f'{_number(one.train_ms[1])} ms' if one.train_ms else one.status}"
        + " (captured)" * one.captured
        for one in result.entries
    ]
    return f"{result.case.name}: {', '.join(figures)}"


def _section(folder: Path, group: str, some: list[Result], setting: Any) -> Iterator[str]:
    if group == "planner":
        yield _table(["Layer", "Shape", "Orders", "Choice over best"], [*map(_orders, some)], 3)
    elif group == "seeds":
        head = ["Case", "Contender", "A further seed, s", "Ratio", "The table, s"]
        yield _table(head, [_of_a_table(one, entry) for one in some for entry in one.entries], 2)
    elif group == "atlas":
        head = ["Case", "PyG's fastest", "Arcs", "Ours", "PyG's", "Ratio", "Our MiB", "PyG's least"]
        yield _table(head, [*map(_against_the_best, some)], 2)
    elif group in PLOTTED:
        if plots.draw(folder / f"{group}.png", some, group, setting["device"]):
            yield f"![Time and memory against {group}]({group}.png)"
    else:
        if sizes := next((one.facts for one in some if group in ("large", "small")), None):
            yield f"{sizes['vertices']:,} vertices and {sizes['arcs']:,} arcs."
        whole = {"steps": ["Step"], "epochs": ["Epoch"], "loops": ["Epoch"]}
        work = whole.get(group, ["Forward", "Forward and backward"])
        head = ["Case", "Contender", *work, "Ratio", "Peak MiB", "Set-up s"]
        rows = [_row(one, entry, len(head)) for one in some for entry in one.entries]
        yield _table(head, rows, 2)
    absent: dict[str, list[str]] = {}
    for one in some:
        for entry in (entry for entry in one.entries if entry.reason):
            status = "" if entry.status == "ok" else f" {entry.status}"
            why = f"{LABELS.get(entry.contender, entry.contender)}{status}: {entry.reason}"
            absent.setdefault(why, []).append(_named(one))
    if absent:
        notes = (f"{'; '.join(cases)}. {why}" for why, cases in absent.items())
        yield "\n".join(f"- {in_markdown(note)}" for note in notes)


def _named(result: Result) -> str:
    return f"{result.case.model}, {result.case.label}{' †' * result.shared_hardware}"


def _row(result: Result, entry: Entry, width: int) -> list[str]:
    cells = [_named(result) if entry is result.entries[0] else "", LABELS[entry.contender]]
    if entry.status != "ok":
        return [*cells, entry.status, *[""] * (width - 3)]
    for times in filter(None, (entry.forward_ms, entry.train_ms)):
        low, middle, high = map(_number, times)
        cells.append(f"{middle} ({low}–{high}){CAPTURED * entry.captured}")
    ours = result.timed.get(OURS)
    cells.append(f"{entry.train_ms[1] / ours.train_ms[1]:.2f}" if ours else "")
    setup = (entry.setup_ms or 0) + (entry.first_ms or 0)
    return [*cells, _number(entry.peak_mib or 0), _number(setup / 1e3)]


def _of_a_table(result: Result, entry: Entry) -> list[str]:
    cells = [_named(result) if entry is result.entries[0] else "", LABELS[entry.contender]]
    whole = _number(entry.setup_ms / 1e3) if entry.setup_ms else ""
    if not entry.train_ms:
        return [*cells, "" if entry.status == "ok" else entry.status, "", whole]
    each, ours = entry.train_ms[1] / 1e3, result.entries[0].train_ms[1] / 1e3
    whole = whole or f"≈ {_number(each * result.facts['seeds'])}"
    return [*cells, _number(each) + CAPTURED * entry.captured, f"{each / ours:.2f}", whole]


def _against_the_best(result: Result) -> list[str]:
    ours, arcs = result.timed.get(OURS), f"{result.facts.get('arcs', 0):,}"
    peers = [entry for name, entry in result.timed.items() if name != OURS]
    time, peak = (_number(ours.train_ms[1]), _number(ours.peak_mib or 0)) if ours else ("", "")
    if not (ours and peers):
        return [_named(result), "", arcs, time, "", "", peak, ""]
    best, least = min(peers, key=lambda e: e.train_ms[1]), min(e.peak_mib or 0 for e in peers)
    theirs, ratio = _number(best.train_ms[1]), f"{best.train_ms[1] / ours.train_ms[1]:.2f}"
    return [_named(result), LABELS[best.contender], arcs, time, theirs, ratio, peak, _number(least)]


def _orders(result: Result) -> list[str]:
    times = (f"{name} {_number(entry.train_ms[1])}" for name, entry in result.timed.items())
    loss = f"{targets.planner_loss(result):.2f}" if result.entries[0].train_ms else ""
    return [*_named(result).split(", ", 1), ", ".join(times), loss]


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _table(head: list[str], rows: list[list[str]], text_columns: int) -> str:
    """Padded, so that it reads in a terminal too."""
    grid = [[in_markdown(cell) for cell in row] for row in (head, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*grid, strict=True)]
    layouts = [f"{'<' if n < text_columns else '>'}{width}" for n, width in enumerate(widths)]
    grid.insert(1, [format(":", f"-{layout}") for layout in layouts])
    return "\n".join(f"| {' | '.join(map(format, row, layouts))} |" for row in grid)
