"""The benchmark's results as one Markdown page and a CSV file."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from suites.benchmark import markdown, plots, race, seeds, store, tables
from suites.benchmark.cases import GROUPS, LABELS
from suites.benchmark.results import Entry, Result
from suites.reporting.formats import in_markdown
from suites.reporting.tables import CAPTURE_LEGEND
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
    "folds": "One epoch of one fold or seed, with its validation: 4 layers of 64 channels with "
    "batch norm and no dropout, in batches of 32. Ours is the stack that a run forms by default, "
    "divided by its members. PyG's script has a `DataLoader` over a list of graphs. Neither has "
    "a trial's set-up or its test. Our **peak** is that of one step of the whole stack.",
    "epochs": "The training steps of one epoch: 4 layers of 64 channels with batch norm. PyG's "
    "script has a `DataLoader` over a list of graphs. Tuned PyG has its layers on our batches, "
    "which are normalised once and cut on the device, with fused Adam. **The products alone** "
    "repeats the sparse and dense products of our first step. **Peak** is that of one step.",
    "loops": "A step of PyG's usual script, after `unified.accelerate` and before: 4 layers of 64 "
    "channels with batch norm, and a `DataLoader`. Each batch is new to it.",
    "modules": "The layers of `baselines/papers.py`, which the catalogue doesn't have, at 128 → "
    f"128 channels and for at least {race.ATLAS_ROUNDS} rounds. The medium graph has 40,000 "
    "vertices and 0.6 million arcs, drawn as the large one's are.",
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
    """Return the paths that `write` fills, given results of these groups of cases."""
    pictures = [f"{group}.png" for group in PLOTTED if group in groups]
    return [folder / name for name in ("README.md", "results.csv", *pictures)]


def write(folder: Path, results: list[Result], setting: dict[str, Any], command: str) -> None:
    """Write results.csv, the plots and README.md. `setting` describes the machine and the run."""
    rows = [_csv_row(result, entry) for result in results for entry in result.entries]
    ownership.write(folder, folder / "results.csv", pd.DataFrame(rows).to_csv(index=False))
    paragraphs = [
        "# Speed",
        f"```text\n{command}\n```",
        in_markdown(markdown.machine_line(setting)),
        body(folder, results, setting),
    ]
    ownership.write(folder, folder / "README.md", "\n\n".join(paragraphs) + "\n")


def _csv_row(result: Result, entry: Entry) -> dict[str, Any]:
    return {
        "case": result.case.name,
        **result.facts,
        "contender": entry.contender,
        "status": entry.status,
        "backend": entry.backend,
        "captured": entry.captured,
        **store.figures(entry),
        "calls": entry.calls,
        "shared_hardware": result.shared_hardware,
        "reason": entry.reason,
    }


def body(folder: Path, results: list[Result], setting: dict[str, Any]) -> str:
    """Return the method and the tables as Markdown, and write the plots into the folder."""
    paragraphs, device = [METHOD], setting["device"]
    entries = [entry for result in results for entry in result.entries]
    if any(entry.captured for entry in entries):
        paragraphs.append(CAPTURE_LEGEND)
    if any("cusparse" in entry.contender for entry in entries):
        paragraphs.append(CUSPARSE)
    if any(result.shared_hardware for result in results):
        paragraphs.append("† Other processes were using the machine while this was timed.")
    if verdicts := tables.of_targets(results, device, setting.get("scale", 1)):
        paragraphs += ["## Targets", "A ratio is the peer's cost over ours.", verdicts]
    for group, title in GROUPS.items():
        in_group = [result for result in results if result.case.group == group]
        if in_group:
            paragraphs += [f"## {title}", LEADS[group], *_section(folder, group, in_group, device)]
    return "\n\n".join(paragraphs)


def line(result: Result) -> str:
    """Return one case's times as a line for the terminal."""
    figures = []
    for entry in result.entries:
        figure = f"{tables.number(entry.median_ms)} ms" if entry.train_ms else entry.status
        if entry.captured:
            figure += " (captured)"
        figures.append(f"{entry.contender} {figure}")
    return f"{result.case.name}: {', '.join(figures)}"


def _section(folder: Path, group: str, results: list[Result], device: str) -> Iterator[str]:
    """Yield the paragraphs of one group: its plot or its table, and then the remarks."""
    sizes = results[0].facts
    if group in ("large", "small") and sizes:
        yield f"{sizes['vertices']:,} vertices and {sizes['arcs']:,} arcs."
    if group not in PLOTTED:
        yield tables.of_group(group, results)
    elif plots.draw(folder / f"{group}.png", results, group, device):
        yield f"![Time and memory against {group}]({group}.png)"
    if remarks := _remarks(results):
        yield remarks


def _remarks(results: list[Result]) -> str:
    """List why contenders were not timed, or ran otherwise. Cases with one reason share a line."""
    cases_by_remark: dict[str, list[str]] = {}
    for result in results:
        for entry in result.entries:
            if entry.reason:
                status = "" if entry.status == "ok" else f" {entry.status}"
                remark = f"{LABELS.get(entry.contender, entry.contender)}{status}: {entry.reason}"
                cases_by_remark.setdefault(remark, []).append(tables.case_name(result))
    lines = (f"{'; '.join(cases)}. {remark}" for remark, cases in cases_by_remark.items())
    return "\n".join(f"- {in_markdown(text)}" for text in lines)
