"""Measure what the check and the timings add to a large trial."""

from __future__ import annotations

import contextlib
import dataclasses
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import Any
from unittest import mock

import numpy as np
import torch

from reports.scripts import sections
from reports.scripts.memory import resident_bytes, restart_peak, return_freed_memory
from suites.benchmark import markdown
from suites.benchmark.cases import PAIRS, VERTICES
from suites.benchmark.single_layers import skewed_graph
from suites.config.experiments import Experiment
from suites.config.spec import Spec
from suites.data.dataset import Dataset
from suites.plan import planner
from suites.runtime import machine
from suites.runtime.measure import MIB
from suites.store.records import Record
from suites.train import costs, trial

# ogbn-arxiv has so many of these.
FEATURES, CLASSES = 128, 40
# A first command on a graph of this size loads all that the others need.
FIRST_VERTICES, FIRST_PAIRS = 300, 2_000
TARGET = 0.1
# This prints what importing PyG adds to a process that can already train: seconds, and then bytes.
IMPORT_PYG = """
import time, psutil, suites.train.trial
start, before = time.perf_counter(), psutil.Process().memory_info().rss
import torch_geometric.nn
print(time.perf_counter() - start, psutil.Process().memory_info().rss - before)
"""


@dataclasses.dataclass
class Stage:
    """The seconds that a stage of a command took, and the most bytes that the process held."""

    seconds: float = 0.0
    peak: int = 0

    @contextlib.contextmanager
    def measured(self) -> Iterator[None]:
        restart_peak()
        start = time.perf_counter()
        yield
        self.seconds += time.perf_counter() - start
        self.peak = max(self.peak, resident_bytes("VmHWM"))


def planned(model: str, vertices: int, pairs: int, **asked: Any) -> tuple[Spec, Dataset]:
    """Return a trial under the default recipe, and random data whose graph has built nothing."""
    generator = np.random.default_rng(0)
    features = generator.standard_normal((vertices, FEATURES), np.float32)
    labels, classes = np.arange(vertices) % CLASSES, tuple(map(str, range(CLASSES)))
    data = Dataset("random", "vertex", skewed_graph(vertices, pairs), features, labels, classes)
    one_trial = {"models": [model], "seeds": 1, "splits": 1, "device": "cpu", "patience": 0}
    plan = planner.plan(Experiment().changed(one_trial | asked), data)
    return plan.specs[0], plan.datasets[data.name]


def stages(spec: Spec, data: Dataset) -> tuple[Stage, Stage, Stage]:
    """Check, train and time a trial as a command does, and return those three stages."""
    check, training, timings = Stage(), Stage(), Stage()
    return_freed_memory()
    with check.measured():
        summaries = trial.check(spec, data)
    if isinstance(summaries, Record):
        raise SystemExit(f"{spec.model} could not be checked: {summaries.reason}")

    measure_costs = costs.measure
    with contextlib.ExitStack() as until_timings:

        def measure_apart(*arguments: Any, **options: Any) -> costs.Cost:
            until_timings.close()
            with timings.measured():
                return measure_costs(*arguments, **options)

        until_timings.enter_context(training.measured())
        with mock.patch.object(costs, "measure", measure_apart):
            record = trial.run_trial(spec, data).record
    if record.status != "ok" or record.has_note("not_measured"):
        raise SystemExit(f"{spec.model}: {record.reason or [*map(str, record.notes)]}")
    return check, training, timings


def row(model: str, **asked: Any) -> list[str]:
    """Return one model's cells. What is loaded only once is measured on a small graph first."""
    first = planned(model, FIRST_VERTICES, FIRST_PAIRS, **asked | {"epochs": 2})
    trial.run_trial(dataclasses.replace(first[0], test=False), first[1])
    first_check, _, first_timings = stages(*first)
    check, training, timings = stages(*planned(model, VERTICES, PAIRS, **asked))
    added, loading = check.seconds + timings.seconds, first_check.seconds + first_timings.seconds
    seconds = training.seconds, check.seconds, timings.seconds
    cells = [model, *(f"{value:.1f}" for value in seconds), f"{added / training.seconds:.1%}"]
    cells += [f"{stage.peak / MIB:,.0f}" for stage in (training, check, timings)]
    cells.append(f"{loading:.1f}")
    print(markdown.row(cells), flush=True)
    return cells


def main() -> None:
    parser = sections.parser(__doc__, "scale.md")
    parser.add_argument("--models", default="gcn", help="names, with commas between them")
    parser.add_argument("--epochs", type=int, default=100)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    options = parser.parse_args()
    asked = {"epochs": options.epochs, "threads": options.threads}
    rows = [row(model, **asked) for model in options.models.split(",")]
    printed = subprocess.check_output([sys.executable, "-c", IMPORT_PYG], text=True)
    import_seconds, import_bytes = map(float, printed.split())
    head = ["Model", "Training, s", "Check, s", "Timings, s", "Both, of training"]
    head += ["Training, MiB", "Check, MiB", "Timings, MiB", "Loading, s"]
    text = f"""## What the check and the timings add

`THP_MEM_ALLOC_ENABLE=1 python -m reports.scripts.overhead` writes this section, on Linux. The target is
that the two together take under {TARGET:.0%} of the training's time, and reach no higher peak of memory.

{markdown.table(head, rows)}

Each row is one trial of {options.epochs} epochs under the default recipe, on the large graph of
[the speed report](speed.md): {VERTICES:,} vertices and {PAIRS:,} drawn pairs, with
{FEATURES} random features and {CLASSES} classes. The check comes first, so it also pays for building
the graph's operators, which training then uses. Training includes validation and scoring. A peak is
the whole process's resident memory during that stage.

"Loading" is the check and the timings of the same model on {FIRST_VERTICES} vertices, which run first and are in no
other column. The check also imports PyG, once in a process and on a graph of any size. That takes
{import_seconds:.1f} s, which are in no column, and {import_bytes / MIB:,.0f} MiB, which are in every peak.

Threads: {options.threads}. {markdown.machine_line(machine.environment("cpu"))}
"""  # noqa: E501
    sections.write(options.out, text)


if __name__ == "__main__":
    main()
