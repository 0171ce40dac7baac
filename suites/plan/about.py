"""A data set and its task in a sentence, for the top of a report."""

from __future__ import annotations

from suites.data.dataset import Dataset
from suites.plan.skills import SKILLS

_PAPERS = "papers with their words, joined by citations"
_WIKIPEDIA = "Wikipedia pages, joined by links"
CONTENTS = {
    "digits": "8 × 8 images of handwritten digits, as signals on the grid of pixels",
    "digits_knn": "images of handwritten digits, each joined to its 10 nearest",
    "digits_500": "500 images of handwritten digits, each joined to its 10 nearest",
    "cora": _PAPERS,
    "citeseer": _PAPERS,
    "mnist": "28 × 28 images of handwritten digits, as signals on the grid of pixels",
    "20news": "newsgroup posts, as signals on a graph of words",
    "minesweeper": "the cells of a minesweeper board, with counts of the mines around some",
    "tolokers": "crowd workers, joined where they shared a task",
    "chameleon_filtered": _WIKIPEDIA,
    "squirrel_filtered": _WIKIPEDIA,
    "actor": "actors, joined where they share a Wikipedia page",
    "texas": "a university's web pages, joined by links",
    **dict.fromkeys(("nci1", "molesol", "molbace", "molbbbp"), "molecules"),
    **dict.fromkeys(("proteins", "enzymes"), "protein structures"),
    "imdb-binary": "actors' circles of co-stars",
}


def sentence(data: Dataset, built_in: bool) -> str:
    if built_in and data.name in SKILLS and data.task != "link":
        return SKILLS[data.name].task
    count, rows = len(data.classes), len(data.labels)
    graph = f"{data.graph.num_vertices:,} vertices and {data.graph.num_arcs:,} arcs"
    what = {
        "classes": f"one of {count:,} classes",
        "numbers": "a number" if count == 1 else f"{count:,} numbers",
        "labels": "a yes or no" if count == 1 else f"{count:,} yes-or-no labels",
    }.get(data.target)
    task = {
        "vertex": f"predict {what} for each vertex of a graph of {graph}",
        "signal": f"predict {what} for each of {rows:,} signals on a graph of {graph}",
        "graph": f"predict {what} for each of {rows:,} graphs, with {graph} in all",
        "link": f"tell held-out edges from pairs that have none, on a graph of {graph}",
    }[data.task]
    content = f"The data are {CONTENTS.get(data.name, 'generated')}. " * built_in
    return f"{content}The task is to {task}."
