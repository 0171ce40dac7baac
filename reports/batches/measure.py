"""Measure how a trial on many graphs grows, and rewrite README.md beside this file."""

from __future__ import annotations

import argparse
import time
from functools import partial
from pathlib import Path
from timeit import timeit

import numpy as np
import psutil

from suites.config.experiments import Experiment
from suites.config.spec import Spec
from suites.data import generated
from suites.data.dataset import Dataset
from suites.plan import planner
from suites.runtime import machine
from suites.runtime.measure import MIB
from suites.train import trial
from suites.train.setup import Setup, seeded

HERE = Path(__file__).resolve().parent
COUNTS, MODELS, EPOCHS = (10_000, 100_000), ("gcn", "gine"), 3


def planned(model: str, count: int) -> tuple[Spec, Dataset]:
    data = generated.compounds("trees", None, count)
    asked = {"models": [model], "seeds": 1, "epochs": EPOCHS, "test": False, "threads": 1}
    return planner.plan(Experiment().changed(asked | {"device": "cpu"}), data).specs[0], data


def in_turns(model: str) -> str:
    """The machine's drift then falls on every size alike."""
    sides = []
    for setup in (Setup(*planned(model, count)) for count in COUNTS):
        task = setup.task(in_pyg=False)
        step = setup.step(setup.network(), task, in_pyg=False)
        sides.append([partial(step, rows) for rows in task.batches("train")])
    with seeded(setup.spec):
        turns = zip(*sides, strict=False)
        times = [[timeit(step, timer=time.process_time, number=1) for step in one] for one in turns]
    return f"| {model} | {' | '.join(f'{1e3 * one:.2f}' for one in np.median(times, 0))} |"


def row(model: str, count: int) -> str:
    start = time.process_time()
    spec, data = planned(model, count)
    assert isinstance(trial.check(spec, data), list)
    process, steps = psutil.Process(), list[tuple[float, int]]()

    def note(done: float) -> None:
        steps.append((time.process_time(), process.memory_info().rss))

    record = trial.run_trial(spec, data, progress=note).record
    assert record.status == "ok", record.reason
    each = len(steps) // EPOCHS
    # From one epoch's last step to another's, so each has one pass over the validation rows.
    epoch = (steps[-1][0] - steps[each - 1][0]) / (EPOCHS - 1)
    held = [max(size for _, size in steps[n * each : (n + 1) * each]) for n in range(EPOCHS)]
    cells = [model, f"{count:,}", f"{steps[0][0] - start:.2f}", f"{each:,}", f"{epoch:.2f}"]
    cells += [f"{1e6 * epoch / count:.0f}", " → ".join(f"{size / MIB:,.0f}" for size in held)]
    print(line := f"| {' | '.join(cells)} |", flush=True)
    return line


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=HERE / "README.md")
    out = parser.parse_args().out
    for model in MODELS:  # imports and compiles
        row(model, 200)
    rows = "\n".join(row(model, count) for count in COUNTS for model in MODELS)
    turns = "\n".join(map(in_turns, MODELS))
    where = machine.environment("cpu")
    out.write_text(
        f"""# Many graphs

`python reports/batches/measure.py` writes this page. A trial's time should be linear in the number
of graphs, and its memory flat in the number of steps.

| Model | Graphs | Before training, s | Steps in an epoch | An epoch, s | For each graph, µs | Peak MiB, by epoch |
|---|--:|--:|--:|--:|--:|--:|
{rows}

The machine is virtual, and its speed drifts by a quarter from minute to minute. So here the sizes
take turns, a step each, for an epoch of the smaller. A figure is the median step in ms.

| Model | {" | ".join(f"{count:,} graphs" for count in COUNTS)} |
|---|{"--:|" * len(COUNTS)}
{turns}

## Method

The graphs are those of the generated set `compounds`: trees of 8 to 16 vertices, of which 60% are
trained on and 20% scored after each epoch. The recipe is that for a user's own graphs: 3 layers of
width 64, in batches of 32. "Before training" covers making the data, planning and the equivalence
check. Times are the process's CPU time, and an epoch's is the mean of the last {EPOCHS - 1}. Memory is the
whole process's resident size, read after every step. The rows run in one process, from the top.

One thread of {where["cpu"]}; torch {where["torch"]}, PyG {where["torch-geometric"]}.
""",  # noqa: E501
        "utf-8",
    )


if __name__ == "__main__":
    main()
