"""Measure how a trial on many graphs grows."""

from __future__ import annotations

import time
from functools import partial
from timeit import timeit

import numpy as np
import psutil

from reports.scripts import sections
from suites.benchmark import markdown
from suites.config.experiments import Experiment
from suites.config.spec import Spec
from suites.data import generated
from suites.data.dataset import Dataset
from suites.plan import planner
from suites.runtime import machine
from suites.runtime.measure import MIB
from suites.train import trial
from suites.train.setup import Setup, seeded

COUNTS, MODELS, EPOCHS = (10_000, 100_000), ("gcn", "gine"), 3
WARM_UP_COUNT = 200


def planned(model: str, count: int) -> tuple[Spec, Dataset]:
    data = generated.compounds("trees", None, count)
    asked = {"models": [model], "seeds": 1, "epochs": EPOCHS, "test": False, "threads": 1}
    return planner.plan(Experiment().changed(asked | {"device": "cpu"}), data).specs[0], data


def steps_in_turns(model: str) -> list[str]:
    """Return the median step in ms for each number of graphs.

    The sizes take turns, so that the machine's drift falls on each alike.
    """
    epochs = []
    for count in COUNTS:
        setup = Setup(*planned(model, count))
        task = setup.task()
        step = setup.step(setup.network(), task)
        epochs.append([partial(step, rows) for rows in task.batches("train")])
    with seeded(setup.spec):
        seconds = [
            [timeit(step, timer=time.process_time, number=1) for step in turn]
            for turn in zip(*epochs, strict=False)
        ]
    return [model, *(f"{1e3 * median:.2f}" for median in np.median(seconds, 0))]


def whole_trial(model: str, count: int) -> list[str]:
    """Run a trial on so many graphs, and return its times and memory as a row of cells."""
    start = time.process_time()
    spec, data = planned(model, count)
    assert isinstance(trial.check(spec, data), list)
    process = psutil.Process()
    step_ends: list[float] = []
    resident_bytes: list[int] = []

    def after_step(done: float) -> None:
        step_ends.append(time.process_time())
        resident_bytes.append(process.memory_info().rss)

    record = trial.run_trial(spec, data, progress=after_step).record
    assert record.status == "ok", record.reason
    steps = len(step_ends) // EPOCHS
    # This runs from one epoch's last step to another's, so each has one pass of validation.
    epoch_seconds = (step_ends[-1] - step_ends[steps - 1]) / (EPOCHS - 1)
    peaks = np.reshape(resident_bytes, (EPOCHS, steps)).max(1) / MIB
    cells = [
        model,
        f"{count:,}",
        f"{step_ends[0] - start:.2f}",
        f"{steps:,}",
        f"{epoch_seconds:.2f}",
        f"{1e6 * epoch_seconds / count:.0f}",
        " → ".join(f"{peak:,.0f}" for peak in peaks),
    ]
    print(markdown.row(cells), flush=True)
    return cells


def main() -> None:
    out = sections.parser(__doc__, "scale.md").parse_args().out
    for model in MODELS:  # this imports and compiles
        whole_trial(model, WARM_UP_COUNT)
    head = ["Model", "Graphs", "Before training, s", "Steps in an epoch", "An epoch, s"]
    head += ["For each graph, µs", "Peak MiB, by epoch"]
    trials = [whole_trial(model, count) for count in COUNTS for model in MODELS]
    turns = [steps_in_turns(model) for model in MODELS]
    sections.write(
        out,
        f"""## Many graphs

`python -m reports.scripts.many_graphs` writes this section. A trial's time should be linear in the number
of graphs, and its memory flat in the number of steps.

{markdown.table(head, trials)}

To cancel the drift of the machine's speed, the sizes in the next table
take turns, a step each, for an epoch of the smaller. A figure is the median step in ms.

{markdown.table(["Model", *(f"{count:,} graphs" for count in COUNTS)], turns)}

The graphs are those of the generated set `compounds`: trees of 8 to 16 vertices, of which 60% are
trained on and 20% scored after each epoch. The recipe is that for a user's own graphs: 3 layers of
width 64, in batches of 32. "Before training" covers making the data, planning and the equivalence
check. Times are the process's CPU time, and an epoch's is the mean of the last {EPOCHS - 1}. Memory is the
whole process's resident size, read after every step. The rows run in one process, from the top.

It ran on one thread: {markdown.machine_line(machine.environment("cpu"))}
""",  # noqa: E501
    )


if __name__ == "__main__":
    main()
