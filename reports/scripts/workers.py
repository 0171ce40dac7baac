"""Time one sweep on one thread and on Ray workers."""

from __future__ import annotations

import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from reports.scripts import sections
from suites.benchmark import commands, markdown
from suites.runtime import machine
from suites.store.records import Record
from suites.store.results import Results

SWEEP = "--suite digits --models core --threads 1 --device cpu"
# Two workers are to make the command so many times as fast.
TARGET = 1.6


class Run(NamedTuple):
    """The seconds of a whole command, and its records."""

    seconds: float
    records: list[Record]

    @property
    def seconds_in_trials(self) -> float:
        """The time spent on trials. The seeds of a stack train at once, and share theirs."""
        return sum((record.ended - record.started) / record.stack for record in self.records)


def timed(flags: str) -> Run:
    """Run the command with its results in a new folder."""
    with tempfile.TemporaryDirectory() as folder:
        seconds = commands.seconds(["run", *flags.split(), "--out", folder], sections.ROOT)
        return Run(seconds, Results(Path(folder)).asked())


def learned(record: Record) -> object:
    """Return what must be identical in the two runs of a trial."""
    return record.trial_id, record.curves, record.metrics.get("test_loss")


def main() -> None:
    parser = sections.parser(__doc__, "scale.md")
    parser.add_argument("--seeds", type=int, default=12)
    parser.add_argument("--epochs", type=int, default=40)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()

    timed(f"{SWEEP} --seeds 1 --epochs 1 --no-tracking")  # this compiles the kernels
    flags = f"{SWEEP} --seeds {options.seeds} --epochs {options.epochs}"
    serial, parallel = timed(flags), timed(f"{flags} --workers {options.workers}")
    pairs = list(zip(serial.records, parallel.records, strict=True))
    identical = sum(learned(first) == learned(second) for first, second in pairs)
    disturbed = sum(record.shared_hardware for record in serial.records)
    rows = []
    for name, run in (("One process", serial), (f"`--workers {options.workers}`", parallel)):
        speed_up = f"{serial.seconds / run.seconds:.2f}×"
        rows.append([name, f"{run.seconds:.0f}", f"{run.seconds_in_trials:.0f}", speed_up])
    verdict = "met" if serial.seconds / parallel.seconds >= TARGET else "missed"
    overhead = parallel.seconds - parallel.seconds_in_trials / options.workers
    text = f"""## A sweep on Ray workers

`python -m reports.scripts.workers` writes this section. It runs

```text
python -m suites.run {flags}
```

once in each way, and times the whole command: imports, Ray's start, the equivalence checks,
{len(pairs)} trials, MLflow and the report.

{markdown.table(["", "Command, s", "Training, s", "Speed-up"], rows)}

The target is {TARGET}×: **{verdict}**. "Training" is summed over the workers. Each of them spends {overhead:.0f} s of the command
on other things: it starts, waits for the others to finish, and waits for the report. A model's seeds already train
as one network, so there are few pieces of work to share.

The two runs have identical curves and test losses in {identical} of {len(pairs)} trials. Other work
was seen on the machine during {disturbed} of the single process's trials.

Machine: {markdown.machine_line(machine.environment("cpu") | {"ray": version("ray")})}
"""  # noqa: E501
    sections.write(options.out, text)


if __name__ == "__main__":
    main()
