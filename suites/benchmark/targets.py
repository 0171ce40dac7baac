"""The speed targets, and whether a run's results meet them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from suites.benchmark.cases import IN_LOOPS, LABELS, LARGE, MEDIUM, OURS, PAPERS, PYG_FORMS
from suites.benchmark.results import Entry, Result


class Target(NamedTuple):
    """The least ratio of the best peer's time, or `memory`, to ours, on each kind of device.

    It holds for each case whose name begins with `case`.
    """

    case: str
    peers: tuple[str, ...]
    cpu: float
    cuda: float
    memory: bool = False


class Verdict(NamedTuple):
    """A row of the table of targets."""

    work: str
    against: str
    target: str
    measured: str
    met: bool


EXAMPLES, TUNED = ("edge_index",), ("tuned csr", "tuned sparse_tensor", "tuned cusparse")
GRAPH_LAYERS = ("gcn", "chebnet", "tagcn", "gat")
TARGETS = (
    *(Target(f"steps/{model}/Cora", EXAMPLES, 15, 20) for model in GRAPH_LAYERS[:3]),
    Target("steps/gat/Cora", EXAMPLES, 6, 15),
    *(Target(f"steps/{model}/Cora", TUNED, 1, 1) for model in GRAPH_LAYERS),
    Target("steps/chebnet/MNIST", EXAMPLES, 15, 40),
    Target("seeds/gcn/", EXAMPLES, 40, 100),
    Target("seeds/gcn/", ("singly",), 3, 10),
    *(Target(f"seeds/{model}/", ("singly",), 2, 8) for model in GRAPH_LAYERS[1:]),
    *(Target(f"folds/{model}/", ("loader",), 2.5, 10) for model in ("gcn", "gat")),
    *(Target(f"folds/{model}/", ("loader",), 2, 10) for model in ("gin", "gine")),
    *(
        Target(f"epochs/{model}/NCI1, batch {batch}", ("loader",), cpu, 5)
        for batch, cpu in ((128, 1.5), (32, 1.3))
        for model in ("gcn", "gin", "gat")
    ),
    *(Target(f"loops/{model}/", ("loader",), 0.97, 0.97) for model in (*IN_LOOPS, *PAPERS)),
    Target("large/gcn/", PYG_FORMS, 1.3, 2),
    Target("large/chebnet/", PYG_FORMS, 5, 2),
    Target("large/tagcn/", PYG_FORMS, 1.5, 1.5),
    Target("large/gat/", PYG_FORMS, 4, 2),
    *(Target(f"dense/{model}/", ("torch",), 1 / 1.1, 1 / 1.1) for model in ("fc", "conv")),
    *(Target(f"large/{model}/", PYG_FORMS, 1, 1, memory=True) for model in GRAPH_LAYERS[:3]),
    Target("large/gat/", PYG_FORMS, 3, 3, memory=True),
    *(
        Target(f"atlas/{model}/", PYG_FORMS, 3, 3, memory=True)
        for model in ("gat", "gatv2", "transformer", "agnn")
    ),
)
# The layers of papers are judged together. Each line has their graph, the peer, the statistic of
# their ratios, what is compared, and the least value on each type of device that has one.
FOR_PAPERS = (
    (MEDIUM, "edge_index", "median", "time", {"cpu": 10, "cuda": 3}),
    (MEDIUM, "edge_index", "worst", "time", {"cpu": 4}),
    (MEDIUM, "compiled", "median", "time", {"cuda": 1}),
    (LARGE, "edge_index", "median", "time", {"cpu": 5, "cuda": 3}),
    (LARGE, "edge_index", "median", "peak memory", {"cpu": 3}),
    (LARGE, "compiled", "median", "time", {"cuda": 1}),
)
WORK = {"steps": "step", "seeds": "a further seed", "epochs": "epoch", "loops": "accelerate"}
WORK["folds"] = "an epoch of each"
# No layer of the atlas is to be behind PyG's fastest form, and the median is to be this far ahead.
ATLAS_MEDIAN = 2.0
# GPS spends its time in the same kernel of torch's as PyG's does, and may tie to within this.
TIES = {"gps": 1.1}
# The planner's choice may take this many times as long as the best order.
PLANNER_SLACK = 1.2


def verdicts(results: list[Result], device: str) -> list[Verdict]:
    """Judge the targets whose cases ran."""
    ratios = [*_ratios(results, device), *_papers(results, device)]
    return [*ratios, *_atlas(results), *_planner(results), *_growth(results)]


def _at_least(work: str, against: str, wanted: float, ratio: float) -> Verdict:
    return Verdict(work, against, f"≥ {wanted:.3g}×", f"{ratio:.2f}×", ratio >= wanted)


def _ratios(results: list[Result], device: str) -> Iterator[Verdict]:
    for target in TARGETS:
        for result in results:
            if result.case.name.startswith(target.case):
                verdict = _ratio(target, result, device)
                if verdict:
                    yield verdict


def _ratio(target: Target, result: Result, device: str) -> Verdict | None:
    """Judge a result against a target, or return None unless both ours and a peer were timed."""

    def cost(entry: Entry) -> float:
        return (entry.peak_mib or 0) if target.memory else entry.median_ms

    case, ours = result.case, result.timed.get(OURS)
    peers = [result.timed[peer] for peer in target.peers if peer in result.timed]
    if not (ours and cost(ours) and peers):
        return None
    best = min(peers, key=cost)
    quantity = "peak memory" if target.memory else WORK.get(case.group, "time")
    label = "large graph" if case.group == "large" else case.label
    work, against = f"{case.model}, {label}: {quantity}", LABELS[best.contender]
    if ours.captured or best.captured:
        work += ", captured" if ours.captured else ", eager"
        against += ", captured" if best.captured else ", eager"
    return _at_least(work, against, getattr(target, device), cost(best) / cost(ours))


def _papers(results: list[Result], device: str) -> Iterator[Verdict]:
    for graph, peer, statistic, quantity, wanted in FOR_PAPERS:
        ratios = []
        for result in results:
            ours, theirs = result.timed.get(OURS), result.timed.get(peer)
            if (result.case.group, result.case.label) != ("modules", graph) or not (
                ours and theirs
            ):
                continue
            if quantity == "time":
                ratios.append(theirs.median_ms / ours.median_ms)
            elif ours.peak_mib and theirs.peak_mib:
                ratios.append(theirs.peak_mib / ours.peak_mib)
        if ratios and device in wanted:
            work = f"a user's layer, {graph}, the {statistic} of {len(ratios)}: {quantity}"
            ratio = min(ratios) if statistic == "worst" else float(np.median(ratios))
            yield _at_least(work, LABELS[peer], wanted[device], ratio)


def _atlas(results: list[Result]) -> Iterator[Verdict]:
    """Judge the atlas by its worst layer, and by its median."""
    ratios = []
    for result in results:
        peer_times = [entry.median_ms for name, entry in result.timed.items() if name != OURS]
        if result.case.group == "atlas" and OURS in result.timed and peer_times:
            ratios.append((min(peer_times) / result.timed[OURS].median_ms, result.case.model))
    if not ratios:
        return
    against = "PyG's fastest form"
    worst, model = min(ratios, key=lambda pair: pair[0] * TIES.get(pair[1], 1))
    work = f"atlas, the worst of {len(ratios)}: {model}"
    yield _at_least(work, against, 1 / TIES.get(model, 1), worst)
    median = float(np.median([ratio for ratio, _ in ratios]))
    yield _at_least(f"atlas, the median of {len(ratios)}", against, ATLAS_MEDIAN, median)


def planner_loss(result: Result) -> float:
    """Return the time of the planner's choice, which runs first, over that of the best order."""
    times = [entry.median_ms for entry in result.timed.values()]
    return times[0] / min(times)


def _planner(results: list[Result]) -> Iterator[Verdict]:
    losses = [
        planner_loss(result)
        for result in results
        if result.case.group == "planner" and result.entries[0].train_ms
    ]
    if losses:
        work, worst = f"planner, the worst of {len(losses)} shapes", max(losses)
        is_met = worst <= PLANNER_SLACK
        yield Verdict(work, "the best order", f"≤ {PLANNER_SLACK}×", f"{worst:.2f}×", is_met)


def series(results: list[Result], group: str) -> dict[str, list[tuple[int, Result]]]:
    """Return each model's results in this group, with their rising numbers of arcs or terms."""
    by_model: dict[str, list[tuple[int, Result]]] = {}
    for result in results:
        if result.case.group == group and result.timed:
            size = result.facts["arcs"] if group == "arcs" else int(result.case.label)
            by_model.setdefault(result.case.model, []).append((size, result))
    return {model: sorted(points, key=lambda point: point[0]) for model, points in by_model.items()}


def entries_of(contender: str, points: list[tuple[int, Result]]) -> list[tuple[int, Entry]]:
    """Return the sizes of a series at which this contender was timed, with its entries."""
    return [(size, result.timed[contender]) for size, result in points if contender in result.timed]


def _growth(results: list[Result]) -> Iterator[Verdict]:
    """Fit a power of the size to our time and memory, which may grow linearly at most."""
    # K terms take K − 1 hops. Against K, a straight line would fit a power above 1.
    for group, unit, offset in (("arcs", "arcs", 0), ("terms", "hops", 1)):
        for model, points in series(results, group).items():
            ours = entries_of(OURS, points)
            if len({size for size, _ in ours}) < 2:
                continue
            sizes = np.log([size - offset for size, _ in ours])
            costs = np.log([(entry.median_ms, entry.peak_mib or 0) for _, entry in ours])
            time, memory = np.round(np.polyfit(sizes, costs, 1)[0], 2)
            yield Verdict(
                f"{model}: growth with {group}",
                f"a fitted power of {unit}",
                "≤ 1",
                f"time {time:.2f}, memory {memory:.2f}",
                bool(max(time, memory) <= 1),
            )
