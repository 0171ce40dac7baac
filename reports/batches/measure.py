"""Measure how a trial on many graphs grows, and rewrite README.md beside this file."""

from __future__ import annotations

import argparse
import time
from pathlib import Path

import psutil

from suites.core import machine
from suites.data import generated
from suites.planning import planner
from suites.planning.experiments import Experiment
from suites.trials import trial

HERE = Path(__file__).resolve().parent
COUNTS, MODELS, EPOCHS = (10_000, 100_000), ("gcn", "gine"), 3
MIB = 2**20


def row(model: str, count: int) -> str:
    start, data = time.process_time(), generated.compounds("trees", None, count)
    asked = {"models": [model], "seeds": 1, "epochs": EPOCHS, "test": False, "threads": 1}
    (spec,) = planner.plan(Experiment().changed(asked | {"device": "cpu"}), data).specs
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
    where = machine.environment("cpu")
    out.write_text(
        f"""# Many graphs

`python reports/batches/measure.py` writes this page. A trial's time should be linear in the number
of graphs, and its memory flat in the number of steps.

| Model | Graphs | Before training, s | Steps in an epoch | An epoch, s | For each graph, µs | Peak MiB, by epoch |
|---|--:|--:|--:|--:|--:|--:|
{rows}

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
