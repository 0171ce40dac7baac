"""What each further seed of a table costs: in a stack, one at a time, and in a loop of PyG's."""

from __future__ import annotations

import contextlib
import dataclasses
import io
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from suites.benchmark import commands, products, steps
from suites.benchmark.cases import OURS, Case
from suites.benchmark.results import Conditions, Entry, Result, cause, quartiles
from suites.config.experiments import Experiment
from suites.execute.sweep import Sweep
from suites.plan import planner
from suites.runtime import machine, measure
from suites.store.records import Record
from suites.store.results import Results
from suites.train.setup import Setup
from suites.train.stacked.members import Member
from suites.train.stacked.trainer import StackedTrainer

# So many seeds run one at a time, before the stack and again after it. The first pays for the
# equivalence check.
SINGLY = 4
# The products of an epoch are timed so many times.
PRODUCT_REPEATS = 9


class _TimedSweep(NamedTuple):
    """A sweep's records, and the milliseconds after which each was on disk."""

    records: list[Record]
    saved_ms: list[float]

    def further_seeds_ms(self, epochs: float) -> list[float]:
        """Return the time of each seed after the first, scaled to this number of epochs."""
        spans = zip(self.records[1:], np.diff(self.saved_ms), strict=True)
        return [float(span) / record.metrics["epochs"] * epochs for record, span in spans]


def race(case: Case, conditions: Conditions) -> Result:
    """Time a table of seeds. An entry's time is a further seed's, and `setup_ms` the table's."""
    table = _Table(case, conditions)
    try:
        table.sweep(seeds=2, stack=2, epochs=2)  # this compiles the kernels
    except (ValueError, OSError) as error:
        return Result(case, [Entry(OURS, "skipped", cause(error))])
    neighbours, singly = machine.OtherLoad(conditions.device), min(SINGLY, table.seeds)
    before = table.sweep(seeds=singly, stack=1)
    stacked = table.sweep(seeds=table.seeds, stack=table.seeds)
    after = table.sweep(seeds=singly, stack=1)
    for record in stacked.records:
        if fault := _fault(record):
            return Result(case, [Entry(OURS, "failed", fault)])

    epochs = statistics.mean(record.metrics["epochs"] for record in stacked.records)
    first_seed_ms, table_ms = (before.saved_ms[0] + after.saved_ms[0]) / 2, stacked.saved_ms[-1]
    further_seed_ms = (table_ms - first_seed_ms) / (table.seeds - 1)
    entries = [_our_entry(OURS, [further_seed_ms], stacked.records[0], table_ms)]
    for peer in case.peers:
        try:
            if peer == "singly":
                times = before.further_seeds_ms(epochs) + after.further_seeds_ms(epochs)
                entries.append(_our_entry(peer, times, before.records[0]))
            else:
                entries.append(table.entry_of(peer, round(epochs)))
        except Exception as error:
            status = "skipped" if isinstance(error, ValueError) else "failed"
            entries.append(Entry(peer, status, cause(error)))
    return Result(case, entries, {"seeds": table.seeds, "epochs": epochs}, neighbours.busy())


def _fault(record: Record) -> str:
    """Say why a trial failed, left its stack or was not captured, or return ""."""
    notes = (note.text for note in record.notes if note.code in ("trained_singly", "ran_eagerly"))
    return record.reason or next(notes, "")


def _our_entry(
    name: str, times: list[float], record: Record, table_ms: float | None = None
) -> Entry:
    """Return an entry with these times. The record of one of its trials says how they ran."""
    return Entry(
        name,
        setup_ms=table_ms,
        train_ms=quartiles(times),
        calls=len(times),
        backend=record.environment["backend"],
        captured=record.captured,
    )


class _Table:
    """The ways of training a case's table of seeds."""

    def __init__(self, case: Case, conditions: Conditions) -> None:
        self.case, self.conditions, self.seeds = case, conditions, case.options["seeds"]
        self._settings = {"datasets": case.dataset, "models": case.model, **case.options}
        for key in ("device", "threads", "data_dir"):
            self._settings[key] = getattr(conditions, key)

    def _plan(self, **changes: Any) -> planner.Plan:
        return planner.plan(Experiment().changed(self._settings | changes))

    def sweep(self, **changes: Any) -> _TimedSweep:
        """Run the table with these settings changed, in a folder that is then deleted."""
        plan, ends = self._plan(**changes), []
        with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()):
            start = time.perf_counter()
            sweep = Sweep(plan, Results(Path(folder)), lambda _: ends.append(time.perf_counter()))
            records = sweep.run()
        return _TimedSweep(records, [1e3 * (end - start) for end in ends])

    def entry_of(self, peer: str, epochs: int) -> Entry:
        if peer == "command":
            return Entry(peer, setup_ms=self._command_ms())
        if peer == "products":
            return Entry(peer, train_ms=quartiles([ms * epochs for ms in self._products_ms()]))
        return self._pyg_loop(peer, epochs)

    def _pyg_loop(self, peer: str, epochs: int) -> Entry:
        """Time a few seeds of PyG's loop, which takes a step and evaluates in each epoch."""
        case = dataclasses.replace(self.case, peers=(peer,))
        build = steps.lineup(case, self.conditions.device, self.conditions.data_dir).builders[peer]
        times = []
        for _ in range(case.peer_seeds):
            start, contender = time.perf_counter(), build()
            for _ in range(epochs):
                contender.train()
                outputs = contender.forward()
            float(outputs.sum())  # waits for a GPU
            times.append(1e3 * (time.perf_counter() - start))
        captured = bool(contender.step and contender.step.captured)
        return Entry(peer, train_ms=quartiles(times), calls=len(times), captured=captured)

    def _products_ms(self) -> list[float]:
        """Return several timings of one seed's share in the products of the stack's epoch."""
        plan = self._plan(epochs=1)
        setup = Setup(plan.specs[0], *plan.datasets.values())
        task = setup.task()
        trainer = StackedTrainer([Member(setup.beside(spec), task) for spec in plan.specs])
        repeat = products.of(lambda: trainer.train_until(0, lambda done: None))
        device = self.conditions.device
        return [measure.once_ms(repeat, device) / self.seeds for _ in range(PRODUCT_REPEATS)]

    def _command_ms(self) -> float:
        settings = self._settings | {"stack": self.seeds}
        flags = [f"--{key.replace('_', '-')}={value}" for key, value in settings.items() if value]
        with tempfile.TemporaryDirectory() as folder:
            return 1e3 * commands.seconds(["run", *flags, "--no-tracking", "--out", folder])
