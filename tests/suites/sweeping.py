"""Small data, layers that misbehave on request, and what two equal trials must share."""

import dataclasses
from pathlib import Path

import numpy as np

from suites.config.experiments import Experiment
from suites.data.dataset import Dataset, Split
from suites.plan import planner
from suites.store.records import Record
from unified import Graph

TIMINGS = ("step_ms", "pyg_step_ms", "inference_ms", "peak_mib")
LAYERS = Path(__file__).with_name("sweep_layers.py")


def layer(name: str) -> str:
    return f"{LAYERS}:{name}"


def toy(task: str = "vertex") -> Dataset:
    """Three classes on a 6 × 6 grid, which the features give away in part."""
    generator = np.random.default_rng(0)
    rows, columns = (36, 5) if task == "vertex" else (60, 36)
    labels = np.arange(rows) % 3
    features = generator.normal(size=(rows, columns)) + np.eye(3, columns)[labels]
    shape = (6, 6) if task == "signal" else None
    return Dataset(
        "toy", task, Graph.grid(6, 6), features.astype(np.float32), labels, tuple("abc"), (), shape
    )


def with_splits(data: Dataset, sizes: list[tuple[int, int]]) -> Dataset:
    """Give the data a split for each of these numbers of training rows and of validation rows."""
    splits = []
    for number, (train, validation) in enumerate(sizes):
        rows = np.random.default_rng(number).permutation(len(data.labels))
        splits.append(Split(*np.split(rows, [train, train + validation])))
    return dataclasses.replace(data, stored_splits=tuple(splits))


def plan(data: Dataset | None = None, **asked) -> planner.Plan:
    small = {"models": ["gcn"], "seeds": 1, "epochs": 6, "width": 8, "device": "cpu", "threads": 1}
    return planner.plan(Experiment().changed(small | asked), data or toy())


def result(record: Record) -> Record:
    """The record without what depends on when and where it was made."""
    metrics = {name: value for name, value in record.metrics.items() if name not in TIMINGS}
    return dataclasses.replace(
        record, metrics=metrics, environment={}, shared_hardware=False, started=0, ended=0
    )
