"""Run the CUDA tests, a short training run and a short benchmark, and write one page on them.

It installs and downloads nothing, and needs none of MLflow, Ray, DuckDB, igraph, Optuna, pooch,
gensim and torch-sparse. Run it from the root of a checkout, as `make gpu-check` does.
"""

from __future__ import annotations

import argparse
import collections
import contextlib
import importlib.util
import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
# Seconds from the start at which each part is stopped, so that all ends within 10 minutes.
DEADLINES = {"Tests": 200, "Training": 340, "Benchmark": 510, "Seeds and small graphs": 575}
GRACE = 8
FAULT, BAD_INPUT = 1, 2
REHEARSAL = "**This is a rehearsal on the CPU, at a small size. No figure here is a GPU's.**"


@dataclass
class Part:
    """One part of the check, with a folder of its own, and what it has found."""

    options: argparse.Namespace
    folder: Path
    deadline: float
    text: str = ""
    faults: list[str] = field(default_factory=list)

    @property
    def on_gpu(self) -> bool:
        return bool(self.options.device != "cpu")

    def python(self, *words: object, **variables: str) -> None:
        """A fault, with the end of its output, unless it ends well and in time."""
        log = self.folder / "log.txt"
        # Or a part would inherit a background job's deafness to the signal that stops it.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with log.open("w") as file:
            process = subprocess.Popen(
                [sys.executable, "-u", "-m", *map(str, words)],
                cwd=ROOT, env=os.environ | variables, stdout=file, stderr=file,
                start_new_session=True,
            )  # fmt: skip
        try:
            status = process.wait(max(self.deadline - time.monotonic(), 0))
            fault = status and f"ended with status {status}"
        except subprocess.TimeoutExpired:
            fault = "ran out of time, and was stopped"
            with contextlib.suppress(subprocess.TimeoutExpired):
                os.killpg(process.pid, signal.SIGINT)  # pytest then writes what it has
                process.wait(GRACE)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        if fault:
            lines = log.read_text(errors="replace").replace(f"{ROOT}/", "").splitlines()
            print(*lines[-300:], sep="\n", file=sys.stderr)
            self.faults.append(
                f"`{words[0]}` {fault}:\n\n~~~text\n" + "\n".join(lines[-25:]) + "\n~~~"
            )


def table(head: list[str], rows: Sequence[Sequence[object]]) -> str:
    lines: list[Sequence[object]] = [head, ["---"] * len(head), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def tests(part: Part) -> None:
    spread = part.on_gpu and importlib.util.find_spec("xdist")
    workers = ["-n", min(10, os.cpu_count() or 1), "--dist", "worksteal"] if spread else []
    junit = part.folder / "junit.xml"
    quiet = ["-q", "--tb=short", "-p", "no:cacheprovider", "-o", "junit_family=xunit1"]
    part.python(
        "pytest", "-m", "cuda", *quiet, *workers, f"--junitxml={junit}", OMP_NUM_THREADS="1"
    )
    counts: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for case in ElementTree.parse(junit).iter("testcase") if junit.exists() else ():
        tags = {child.tag for child in case}
        failed, skipped = tags & {"failure", "error"}, "skipped" in tags
        counts[case.get("file", "")][
            "failed" if failed else "skipped" if skipped else "passed"
        ] += 1
    outcomes = ["passed", "failed", "skipped"]
    rows: list[list[object]] = [
        [f"`{k}`", *(v[o] for o in outcomes)] for k, v in sorted(counts.items())
    ]
    part.text = f"The tests marked `cuda`.\n\n{table(['File', *outcomes], rows)}"
    total = sum(counts.values(), collections.Counter[str]())
    if not total:
        part.faults.append("No CUDA test ran.")
    elif part.on_gpu and total["skipped"]:
        part.faults.append(f"{total['skipped']} of {total.total()} CUDA tests were skipped.")


def training(part: Part) -> None:
    from suites.core.records import Results
    from suites.reporting.formats import in_markdown

    models = f"core,{HERE.relative_to(ROOT) / 'own_layer.py'}:Mean"
    rows: list[list[object]] = []
    notes: dict[str, None] = {}
    for dataset, epochs in (("digits", 3), ("digits_knn", 50)):
        out = part.folder / dataset
        part.python(
            "suites.run", "--datasets", dataset, "--models", models, "--seeds", 1,
            "--epochs", epochs, "--device", part.options.device, "--no-tracking", "--out", out,
        )  # fmt: skip
        for record in Results(out).asked() if (out / "manifest.json").exists() else ():
            name, backend = record.spec["model"], record.environment.get("backend", "")
            formats = {"test_accuracy": ".3f", "step_ms": ".3g", "pyg_step_ms": ".3g"}
            formats |= {"peak_mib": ".3g", "equivalence_error": ".0e"}
            figures = [
                format(record.metrics[key], layout) if key in record.metrics else ""
                for key, layout in formats.items()
            ]
            step = "" if not backend else "captured" if record.captured else "eager"
            rows.append([dataset, in_markdown(name), record.status, backend, step, *figures])
            notes |= {f"- {in_markdown(f'{name}: {note}')}": None for note in record.notes}
            if record.shared_hardware:
                notes["- Other work shared the machine or the GPU during some trials."] = None
            stood_in = any("ran on torch" in note for note in record.notes)
            if record.status == "ok" and (stood_in or record.captured != part.on_gpu):
                part.faults.append(f"{in_markdown(name)} on {dataset} was {step}, on {backend}.")
    head = ["Data", "Model", "Status", "Back end", "Step", "Test accuracy", "Step ms"]
    head += ["PyG ms, eager", "Peak MiB", "Equivalence error"]
    lead = "One seed of `thetasx run`: 3 epochs on `digits`, and 50 on `digits_knn`."
    part.text = "\n\n".join(filter(None, [lead, table(head, rows), "\n".join(notes)]))


def benchmark(part: Part, *flags: str) -> None:
    options, out = part.options, part.folder / "speed.md"
    data = ["--data-dir", options.data_dir.absolute()] if options.data_dir else []
    scale = 1 if part.on_gpu else 0.005
    part.python(
        "reports.gpu.races", out, "--device", options.device, "--scale", scale, *data, *flags
    )
    part.text = re.sub("^#", "##", out.read_text("utf-8"), flags=re.M) if out.exists() else ""


PARTS: dict[str, Callable[[Part], None]] = {
    "Tests": tests,
    "Training": training,
    "Benchmark": benchmark,
    "Seeds and small graphs": lambda part: benchmark(part, "--many"),
}


def refusal(options: argparse.Namespace) -> str:
    if not importlib.util.find_spec("torch"):
        return f"{sys.executable} has no torch: name another with PYTHON=…"
    import torch

    if options.device == "cpu":
        return "" if options.out else "a rehearsal on the CPU needs --out, to spare the GPU's page"
    return "" if torch.cuda.is_available() else f"torch {torch.__version__} sees no GPU"


def main() -> int:
    start = time.monotonic()
    parser = argparse.ArgumentParser(prog="make gpu-check FLAGS=", description=__doc__)
    add = parser.add_argument
    add("--device", choices=("cuda", "cpu"), default="cuda", help="cpu rehearses the same path")
    add("--data-dir", type=Path, help="time Cora, MNIST and NCI1, and not the bundled data")
    add("--out", type=Path, metavar="FILE", help="the page (default: README.md beside this file)")
    options = parser.parse_args()
    if reason := refusal(options):
        print(f"gpu-check: {reason}", file=sys.stderr)
        return BAD_INPUT
    from suites.core import storage
    from suites.reporting.formats import in_markdown

    # A CPU is slower at everything.
    patience, summary, sections = 1 if options.device == "cuda" else 5, [], []
    for title, work in PARTS.items():
        began = time.monotonic()
        with tempfile.TemporaryDirectory() as folder:
            work(part := Part(options, Path(folder), start + patience * DEADLINES[title]))
        verdict = "FAILED" if part.faults else "passed" if part.on_gpu else "rehearsed"
        summary.append([title, verdict, f"{time.monotonic() - began:.0f}"])
        print("{}: {} in {} s".format(*summary[-1]), flush=True)
        sections += [f"## {title}", *(f"**Fault:** {fault}" for fault in part.faults), part.text]

    # Only now, or this process would hold the GPU beside those that were timed.
    from suites.core import machine

    about = ", ".join(f"{k} {v}" for k, v in machine.environment(options.device).items())
    flags = ["--device cpu"] * (not part.on_gpu) + ["--data-dir data"] * bool(options.data_dir)
    command = " ".join(["make gpu-check", *[f"FLAGS={shlex.quote(' '.join(flags))}"] * bool(flags)])
    head = ["# On a GPU", "" if part.on_gpu else REHEARSAL, f"```text\n{command}\n```"]
    head += [f"{in_markdown(about)}.", table(["Part", "Result", "Seconds"], summary)]
    out = options.out or HERE / "README.md"
    storage.write(out, "\n\n".join(filter(None, [*head, *sections])) + "\n")
    print(f"Page: {out}")
    return FAULT if any(verdict == "FAILED" for _, verdict, _ in summary) else 0


if __name__ == "__main__":
    sys.exit(main())
