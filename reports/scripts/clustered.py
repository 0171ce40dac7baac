"""How often equal models are told apart, where neighbours in the graph share their errors."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from reports.scripts import sections
from reports.scripts.simulate import accuracy_shifts
from suites.benchmark import markdown
from suites.core.influence import auc
from suites.data import links
from suites.data.dataset import Dataset, Split
from suites.reporting import influence, statistics
from suites.reporting.statistics import Design, Sample
from suites.store.units import Units, effective_count
from suites.tasks import TASKS
from unified import Graph

VERTICES, DEGREE, ACCURACY = 2000, 10, 0.85
# Of a row's hardness, the shares of the variance that are one model's and one trial's. All models
# have the rest. A case says how much of a model's own share its neighbours have too.
OF_MODEL, OF_TRIAL = 0.3, 0.05
# By the numbers of splits and of seeds, a column's heading.
REPEATS = {(1, 3): "3 seeds", (1, 10): "10 seeds", (10, 1): "10 splits"}
# Each graph serves so many experiments.
REUSED = 50


class World(NamedTuple):
    """A data set, and a draw of the noise that its neighbours share: standard, for each vertex."""

    data: Dataset
    noise: Callable[[np.random.Generator], np.ndarray]


def _dataset(graph: Graph, random: np.random.Generator) -> Dataset:
    features, labels = np.zeros((VERTICES, 1), np.float32), random.integers(2, size=VERTICES)
    return Dataset("clustered", "vertex", graph, features, labels, ("a", "b"))


def blocks(sizes: np.ndarray, leaving: float, random: np.random.Generator) -> World:
    """Draw communities of these relative sizes. The share `leaving` of the edges ends anywhere."""
    ends = np.round(VERTICES * np.cumsum(sizes) / sizes.sum()).astype(int)
    starts, block = np.append(0, ends[:-1]), ends.searchsorted(np.arange(VERTICES), "right")
    source = np.arange(VERTICES).repeat(DEGREE // 2)
    inside = random.integers(starts[block[source]], ends[block[source]])
    anywhere = random.integers(VERTICES, size=len(source))
    target = np.where(random.random(len(source)) < leaving, anywhere, inside)
    arcs = np.unique(np.hstack([[source, target], [target, source]]), axis=1)
    data = _dataset(Graph(arcs[:, arcs[0] != arcs[1]], VERTICES), random)
    return World(data, lambda random: random.normal(size=len(sizes))[block])


def held_out_graphs(count: int, random: np.random.Generator) -> World:
    """Draw `5 * count` separate graphs, of which the last `count` are the test's."""
    data, noise = blocks(np.ones(5 * count), 0, random)
    split = Split(*np.split(np.arange(VERTICES), [VERTICES * 3 // 5, VERTICES * 4 // 5]))
    return World(dataclasses.replace(data, stored_splits=(split,)), noise)


def plane(random: np.random.Generator) -> World:
    """Join points to their nearest, with no true communities. Noise spreads over three hops."""
    graph = Graph.knn(random.random((VERTICES, 2)), DEGREE)
    step = graph.adjacency(weighted=False)
    spread = step @ step @ step
    size = np.sqrt(spread.power(2).sum(1))
    return World(
        _dataset(graph, random), lambda random: spread @ random.normal(size=VERTICES) / size
    )


def of_links(world: World) -> World:
    return World(links.as_link_task(world.data), world.noise)


# By case, its world and the share of a model's own hardness that neighbours have in common.
CASES: dict[str, tuple[Callable[[np.random.Generator], World], float]] = {
    "5 communities": (lambda random: blocks(np.ones(5), 0.1, random), 0.5),
    "20 communities": (lambda random: blocks(np.ones(20), 0.1, random), 0.5),
    "20 of unequal sizes": (lambda random: blocks(1 / np.arange(2, 22), 0.1, random), 0.5),
    "20, with 40% of the edges astray": (lambda random: blocks(np.ones(20), 0.4, random), 0.5),
    "20, with 60% of the edges astray": (lambda random: blocks(np.ones(20), 0.6, random), 0.5),
    "a plane": (plane, 0.5),
    "4 held-out graphs": (lambda random: held_out_graphs(4, random), 0.5),
    "links in 20 communities": (lambda random: of_links(blocks(np.ones(20), 0.1, random)), 0.5),
    "20 communities, no shared errors": (lambda random: blocks(np.ones(20), 0.1, random), 0),
    "links, no shared errors": (lambda random: of_links(blocks(np.ones(20), 0.1, random)), 0),
}


class ScoredRows(NamedTuple):
    """One split's test rows. `ends` has each one's two vertices, and `target` is for links."""

    units: Units
    ends: np.ndarray
    target: np.ndarray | None


def _scored_rows(data: Dataset, splits: int) -> list[ScoredRows]:
    task, by_split = TASKS[data.task], []
    for number, units in task.units(data, range(splits), "test"):
        if data.task == "link":
            held_out = task.at(data, number)
            ends, target = held_out.pairs[units.rows], held_out.labels[units.rows, 0]
        else:
            ends, target = np.column_stack([units.rows, units.rows]), None
        by_split.append(ScoredRows(units, ends, target))
    return by_split


def _trial(split: ScoredRows, ease: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the score and the shifts of a trial that finds each row so easy."""
    if split.target is None:
        return 100 * np.mean(ease > 0), accuracy_shifts(ease > 0)
    outputs, linked = np.where(split.target == 1, ease, -ease), split.target == 1
    area = np.sort(outputs[~linked]).searchsorted(outputs[linked]).mean() / (~linked).sum()
    return 100 * area, 100 * auc({"outputs": outputs, "target": split.target})


def _samples(
    world: World,
    splits: list[ScoredRows],
    seeds: int,
    shared: float,
    skills: list[float],
    random: np.random.Generator,
) -> list[Sample]:
    """Draw the trials of a model for each skill. Neighbours share `shared` of its own hardness."""

    def by_row() -> list[np.ndarray]:
        """Draw a hardness for each split's rows. A vertex keeps its own in every split."""
        if splits[0].target is not None:  # two splits have few links in common
            return [random.normal(size=len(split.ends)) for split in splits]
        values = random.normal(size=VERTICES)
        return [values[split.ends[:, 0]] for split in splits]

    units = {number: split.units for number, split in enumerate(splits)}
    of_all, samples = by_row(), []
    for skill in skills:
        of_model, noise = by_row(), world.noise(random)
        scores, trials = {}, []
        for (number, split), seed in itertools.product(enumerate(splits), range(seeds)):
            ease = (
                skill
                + math.sqrt(1 - OF_MODEL - OF_TRIAL) * of_all[number]
                + math.sqrt(OF_MODEL * (1 - shared)) * of_model[number]
                + math.sqrt(OF_MODEL * shared) * noise[split.ends].mean(1)
                + math.sqrt(OF_TRIAL) * random.normal(size=len(split.ends))
            )
            scores[number, seed], shifts = _trial(split, ease)
            trials.append((number, (split.units.rows, shifts)))
        samples.append(influence.sample(scores, trials, units))
    return samples


def told_apart(
    case: str, repeats: tuple[int, int], experiments: int, gap: float = 0
) -> tuple[float, float]:
    """Return how often one of two models is ruled out: with rows as the units, and with ours.

    The second model is `gap` points of accuracy behind, over all graphs of this kind.
    """
    make_world, shared = CASES[case]
    count, seeds = repeats
    ruled_out = []
    random, skills = np.random.default_rng(0), special.ndtri([ACCURACY, ACCURACY - gap / 100])
    for experiment in range(experiments):
        if experiment % REUSED == 0:
            world = make_world(random)
            splits = _scored_rows(world.data, count)
            rows = len(splits[0].ends)
            overlap = 1 / 9 if world.data.task == "link" else 1 / 4
            by_rows = Design(count > 1, overlap, 100 / rows, rows)
            worth = effective_count(*(split.units.numbers for split in splits))
            designs = by_rows, dataclasses.replace(by_rows, units=worth)
        samples = _samples(world, splits, seeds, shared, list(skills), random)
        highest = [statistics.against_best(samples, design)[1] for design in designs]
        ruled_out.append([high.min() < 0 for high in highest])
    with_rows, with_units = np.mean(ruled_out, 0)
    return float(with_rows), float(with_units)


def _cells(case: str, experiments: int, gap: float = 0) -> list[str]:
    cells = [case]
    for repeats in REPEATS:
        if "held-out" in case and repeats[0] > 1:  # it comes with one split
            cells += ["", ""]
        else:
            cells += [f"{100 * rate:.1f}" for rate in told_apart(case, repeats, experiments, gap)]
    return cells


def main() -> None:
    parser = sections.parser(__doc__, "statistics.md")
    parser.add_argument("--experiments", type=int, default=2000)
    options = parser.parse_args()
    count = options.experiments
    headings = [f"{name}, by {unit}" for name in REPEATS.values() for unit in ("rows", "units")]
    equal = [_cells(case, count) for case in CASES]
    apart = [_cells(case, count, 5) for case in CASES if case.startswith("20 communities")]
    parts = [
        "## The tables for shared errors",
        f"In % of {count:,} experiments.",
        "### One of two equal models is ruled out",
        markdown.table(["", *headings], equal),
        "### One of two models is ruled out, where they are 5 points apart",
        markdown.table(["", *headings], apart),
    ]
    sections.write(options.out, "\n\n".join(parts))


if __name__ == "__main__":
    main()
