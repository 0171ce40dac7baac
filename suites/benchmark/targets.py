"""The speed targets, and whether a run's results meet them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from suites.benchmark.cases import LABELS, OURS, PYG_FORMS
from suites.benchmark.results import Result


class Target(NamedTuple):
    """The best of `peers`, divided by ours, is to be at least `cpu` or `cuda`."""

    case: str
    peers: tuple[str, ...]
    cpu: float
    cuda: float
    memory: bool = False


class Verdict(NamedTuple):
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
    *(
        Target(f"epochs/{model}/NCI1, batch {batch}", ("loader",), cpu, 5)
        for batch, cpu in ((128, 1.5), (32, 1.3))
        for model in ("gcn", "gin", "gat")
    ),
    *(Target(f"loops/{model}/", ("loader",), 1, 1) for model in ("gcn", "gat", "sage", "chebnet")),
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
WORK = {"steps": "step", "seeds": "a further seed", "epochs": "epoch", "loops": "accelerate"}
# No layer of the atlas is to be behind PyG's fastest form, and the median is to be this far ahead.
ATLAS_MEDIAN = 2.0
# GPS spends its time in the same kernel of torch's as PyG's does, and may tie to within this.
TIES = {"gps": 1.1}
# The planner's choice may take this many times as long as the best order.
PLANNER_SLACK = 1.2


def verdicts(results: list[Result], device: str) -> list[Verdict]:
    """Of the targets whose cases ran."""
    return [*_ratios(results, device), *_atlas(results), *_planner(results), *_growth(results)]


def _ratios(results: list[Result], device: str) -> Iterator[Verdict]:
    for target in TARGETS:
        for result in (one for one in results if one.case.name.startswith(target.case)):
            costs = {
                name: (entry.peak_mib or 0) if target.memory else entry.train_ms[1]
                for name, entry in result.timed.items()
            }
            if not costs.get(OURS) or not (peers := [p for p in target.peers if p in costs]):
                continue
            best, wanted = min(peers, key=costs.__getitem__), getattr(target, device)
            ratio, case = costs[best] / costs[OURS], result.case
            what = "peak memory" if target.memory else WORK.get(case.group, "time")
            where = "large graph" if case.group == "large" else case.label
            ours, theirs = (result.timed[name].captured for name in (OURS, best))
            how = {True: ", captured", False: ", eager"} if ours or theirs else {False: ""}
            yield Verdict(
                f"{case.model}, {where}: {what}{how[ours]}",
                f"{LABELS[best]}{how[theirs]}",
                f"≥ {wanted:.3g}×",
                f"{ratio:.2f}×",
                ratio >= wanted,
            )


def _atlas(results: list[Result]) -> Iterator[Verdict]:
    ratios = []
    for one in (one for one in results if one.case.group == "atlas" and OURS in one.timed):
        if peers := [entry.train_ms[1] for name, entry in one.timed.items() if name != OURS]:
            ratios.append((min(peers) / one.timed[OURS].train_ms[1], one.case.model))
    if ratios:
        middle, against = float(np.median([ratio for ratio, _ in ratios])), "PyG's fastest form"
        least, model = min(ratios, key=lambda pair: pair[0] * TIES.get(pair[1], 1))
        work, wanted = f"atlas, the worst of {len(ratios)}: {model}", 1 / TIES.get(model, 1)
        yield Verdict(work, against, f"≥ {wanted:.3g}×", f"{least:.2f}×", least >= wanted)
        work, wanted = f"atlas, the median of {len(ratios)}", ATLAS_MEDIAN
        yield Verdict(work, against, f"≥ {wanted:.3g}×", f"{middle:.2f}×", middle >= wanted)


def planner_loss(result: Result) -> float:
    """The time of the planner's choice, which runs first, over that of the best order."""
    times = [entry.train_ms[1] for entry in result.timed.values()]
    return times[0] / min(times)


def _planner(results: list[Result]) -> Iterator[Verdict]:
    raced = [one for one in results if one.case.group == "planner" and one.entries[0].train_ms]
    if raced:
        worst = max(map(planner_loss, raced))
        work = f"planner, the worst of {len(raced)} shapes"
        limit = PLANNER_SLACK
        yield Verdict(work, "the best order", f"≤ {limit}×", f"{worst:.2f}×", worst <= limit)


def series(results: list[Result], group: str) -> dict[str, list[tuple[int, Result]]]:
    """For each model, its results in this group by rising arcs or terms."""
    found: dict[str, list[tuple[int, Result]]] = {}
    for one in results:
        if one.case.group == group and one.timed:
            size = one.facts["arcs"] if group == "arcs" else int(one.case.label)
            found.setdefault(one.case.model, []).append((size, one))
    return {model: sorted(points, key=lambda point: point[0]) for model, points in found.items()}


def _growth(results: list[Result]) -> Iterator[Verdict]:
    for group in ("arcs", "terms"):
        for model, points in series(results, group).items():
            ours = [(size, one.timed[OURS]) for size, one in points if OURS in one.timed]
            if len({size for size, _ in ours}) < 2:
                continue
            # K terms take K − 1 hops. Against K, a straight line would fit a power above 1.
            less = group == "terms"
            table = np.log([(size - less, e.train_ms[1], e.peak_mib or 0) for size, e in ours])
            time, memory = np.round(np.polyfit(table[:, 0], table[:, 1:], 1)[0], 2)
            yield Verdict(
                f"{model}: growth with {group}",
                f"a fitted power of {'hops' if less else 'arcs'}",
                "≤ 1",
                f"time {time:.2f}, memory {memory:.2f}",
                bool(max(time, memory) <= 1),
            )
