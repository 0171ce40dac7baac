"""What each further seed of a table costs: in a stack, one at a time, and in a loop of PyG's."""

from __future__ import annotations

import contextlib
import dataclasses
import io
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from suites.benchmark import contenders, products
from suites.benchmark.cases import OURS, Case
from suites.benchmark.results import Conditions, Entry, Result, cause, quartiles
from suites.config.experiments import Experiment
from suites.execute.sweep import Sweep
from suites.plan import planner
from suites.runtime import machine, measure
from suites.store.records import Record
from suites.store.results import Results
from suites.train import checkpoints
from suites.train.setup import Setup
from suites.train.stacked.members import Member
from suites.train.stacked.trainer import StackedTrainer

# Seeds that run one at a time, before the stack and again after it. The first pays for the check.
SINGLY = 4


def race(case: Case, conditions: Conditions) -> Result:
    """A time is that of one further seed, and `setup_ms` that of the whole table."""
    table = _Table(case, conditions)
    try:
        table.swept(2, 2, epochs=2)  # this compiles the kernels
    except (ValueError, OSError) as error:
        return Result(case, [Entry(OURS, "skipped", cause(error))])
    neighbours, singly = machine.Neighbours(conditions.device), min(SINGLY, table.seeds)
    before = table.swept(singly, 1)
    records, times = table.swept(table.seeds, table.seeds)
    after = table.swept(singly, 1)
    if fault := next(filter(None, map(_fault, records)), ""):
        return Result(case, [Entry(OURS, "failed", fault)])

    epochs = statistics.mean(record.metrics["epochs"] for record in records)
    first = (before[1][0] + after[1][0]) / 2
    further = [
        float(span) / record.metrics["epochs"] * epochs
        for some, ends in (before, after)
        for record, span in zip(some[1:], np.diff(ends), strict=True)
    ]
    entries = [_entry(OURS, [(times[-1] - first) / (table.seeds - 1)], records[0], times[-1])]
    for peer in case.peers:
        try:
            if peer == "singly":
                entries.append(_entry(peer, further, before[0][0]))
            else:
                entries.append(table.of(peer, round(epochs)))
        except Exception as error:
            status = "skipped" if isinstance(error, ValueError) else "failed"
            entries.append(Entry(peer, status, cause(error)))
    return Result(case, entries, {"seeds": table.seeds, "epochs": epochs}, neighbours.busy())


def _fault(record: Record) -> str:
    unstacked = (
        note.text for note in record.notes if note.code in ("trained_singly", "ran_eagerly")
    )
    return record.reason or next(unstacked, "")


def _entry(name: str, times: list[float], like: Record, whole: float | None = None) -> Entry:
    backend = like.environment["backend"]
    how: dict[str, Any] = {"calls": len(times), "backend": backend, "captured": like.captured}
    return Entry(name, setup_ms=whole, train_ms=quartiles(times), **how)


class _Table:
    def __init__(self, case: Case, conditions: Conditions) -> None:
        self.case, self.conditions, self.seeds = case, conditions, case.options["seeds"]
        self.asked = {"datasets": case.dataset, "models": case.model, **case.options}
        self.asked |= {key: getattr(conditions, key) for key in ("device", "threads", "data_dir")}

    def _plan(self, **changes: Any) -> planner.Plan:
        return planner.plan(Experiment().changed(self.asked | changes))

    def swept(self, seeds: int, stack: int, **changes: Any) -> tuple[list[Record], list[float]]:
        """The records, and the milliseconds after which each was on disk."""
        plan, ends = self._plan(seeds=seeds, stack=stack, **changes), []
        with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()):
            start = time.perf_counter()
            sweep = Sweep(plan, Results(Path(folder)), lambda _: ends.append(time.perf_counter()))
            return sweep.run(), [1e3 * (end - start) for end in ends]

    def of(self, peer: str, epochs: int) -> Entry:
        if peer == "command":
            return Entry(peer, setup_ms=self._command_ms())
        if peer == "products":
            return Entry(peer, train_ms=quartiles([ms * epochs for ms in self._products_ms()]))
        device, times = self.conditions.device, []
        steps = dataclasses.replace(self.case, peers=(peer,))
        build = contenders.field(steps, device, self.conditions.data_dir).builders[peer]
        for _ in range(self.case.batch):
            start, contender = time.perf_counter(), build()
            for _ in range(epochs):
                contender.train()
                outputs = contender.forward()
            float(outputs.sum())  # waits for a GPU
            times.append(1e3 * (time.perf_counter() - start))
        captured = bool(contender.step and contender.step.captured)
        return Entry(peer, train_ms=quartiles(times), calls=len(times), captured=captured)

    def _products_ms(self) -> list[float]:
        """Of an epoch, for each seed."""
        plan = self._plan(epochs=1)
        task = (setup := Setup(plan.specs[0], *plan.datasets.values())).task()
        nowhere = checkpoints.Checkpoint(bytes, len, 0)
        leg = StackedTrainer(
            [Member(setup.beside(spec), task, nowhere) for spec in plan.specs], task
        )
        repeat = products.of(lambda: leg.train_until(0, lambda done: None))
        return [measure.once_ms(repeat, self.conditions.device) / self.seeds for _ in range(9)]

    def _command_ms(self) -> float:
        asked = self.asked | {"stack": self.seeds}
        words = [f"--{key.replace('_', '-')}={value}" for key, value in asked.items() if value]
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-m", "suites.run", *words, "--no-tracking", "--out", folder]
            start = time.perf_counter()
            subprocess.run(command, check=True, capture_output=True)
            return 1e3 * (time.perf_counter() - start)
