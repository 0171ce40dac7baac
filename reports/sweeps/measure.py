"""Time one sweep on one thread and on Ray workers, and rewrite README.md beside this file."""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path

from suites.store.records import Record
from suites.store.results import Results

HERE = Path(__file__).resolve().parent
SWEEP = "--suite digits --models core --threads 1 --device cpu"
TARGET = 1.6  # for two workers


def timed(flags: str) -> tuple[float, list[Record]]:
    """The seconds of the whole command, in a new folder, and its records."""
    with tempfile.TemporaryDirectory() as folder:
        words = [sys.executable, "-m", "suites.run", *flags.split(), "--out", folder]
        start = time.perf_counter()
        subprocess.run(words, cwd=HERE.parents[1], check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - start, Results(Path(folder)).asked()


def learned(record: Record) -> object:
    return record.trial_id, record.curves, record.metrics.get("test_loss")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--epochs", type=int, default=40)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--out", type=Path, default=HERE / "README.md")
    options = parser.parse_args()

    timed(f"{SWEEP} --seeds 1 --epochs 1 --no-tracking")  # compiles the kernels, for both
    flags = f"{SWEEP} --seeds {options.seeds} --epochs {options.epochs}"
    runs = {"One process": timed(flags)}
    runs[f"`--workers {options.workers}`"] = timed(f"{flags} --workers {options.workers}")
    (serial, records), (_, others) = runs.values()
    equal = sum(learned(a) == learned(b) for a, b in zip(records, others, strict=True))
    disturbed, where = sum(record.shared_hardware for record in records), records[0].environment
    rows = "\n".join(
        f"| {name} | {seconds:.0f} | {sum(r.ended - r.started for r in made):.0f} "
        f"| {serial / seconds:.2f}× |"
        for name, (seconds, made) in runs.items()
    )
    seconds, made = list(runs.values())[1]
    verdict = "met" if serial / seconds >= TARGET else "missed"
    fixed = seconds - sum(r.ended - r.started for r in made) / options.workers
    text = f"""# A sweep on Ray workers

`{" ".join(["python reports/sweeps/measure.py", *sys.argv[1:]])}` writes this page. It runs

```text
python -m suites.run {flags}
```

once in each way, and times the whole command: imports, Ray's start, the equivalence checks,
{len(records)} trials, MLflow and the report.

| | Command, s | Sum of the trials, s | Speed-up |
|---|--:|--:|--:|
{rows}

The target is {TARGET}×: **{verdict}**. Outside its trials, the parallel command spends {fixed:.0f} s, which more
workers don't shorten.

The two runs have identical curves and test losses in {equal} of {len(records)} trials. Other work
was seen on the machine during {disturbed} of the single process's trials.

{where["cpu"]}; Python {where["python"]}, torch {where["torch"]}, Ray {version("ray")}.
"""  # noqa: E501
    options.out.write_text(text)
    print(text)


if __name__ == "__main__":
    main()
