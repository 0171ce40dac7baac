"""Run a short training, the CUDA tests and a short benchmark, and write one page on them.

It installs and downloads nothing, and needs none of MLflow, Ray, openpyxl, igraph, pooch, gensim
and torch-sparse. Run it from the root of a checkout, as `make gpu-check` does.
"""

from __future__ import annotations

import argparse
import collections
import contextlib
import importlib.util
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING
from xml.etree import ElementTree

from suites.benchmark import markdown

if TYPE_CHECKING:
    from suites.store.records import Record

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
PAGE = HERE / "README.md"
# A part is taken to hang after PATIENCE seconds, and then has GRACE to write what it has found.
PATIENCE, GRACE = 900, 8
FIRST_TESTS = ("tests/gpu", "tests/unified/kernels")
# Triton and torch's compiler need a real GPU. The pretend one is slow, so it stacks GAT alone.
ON_PRETEND_GPU = "not (triton or opcheck or compile or (each_task and not gat))"
FAULT, BAD_INPUT = 1, 2
# The figures in the table of training, each with its heading and its format.
FIGURES = {
    "test_accuracy": ("Test accuracy", ".3f"),
    "step_ms": ("Step ms", ".3g"),
    "pyg_step_ms": ("PyG ms, eager", ".3g"),
    "peak_mib": ("Peak MiB", ".3g"),
    "equivalence_error": ("Equivalence error", ".0e"),
}
REHEARSAL = "**This is a rehearsal on the CPU, at a small size. No figure here is a GPU's.**"


def is_pretend() -> bool:
    """Say whether the GPU is the tests' stand-in, `tests.gpu.pretend`."""
    import torch

    return hasattr(torch.cuda, "is_pretend")


@dataclass
class Part:
    """One part of the check, with a folder of its own, and what it has found."""

    options: argparse.Namespace
    folder: Path
    deadline: float
    text: str = ""
    faults: list[str] = field(default_factory=list)

    def run_module(self, module: str, *arguments: object, **variables: str) -> None:
        """Run a Python module. Unless it ends well and in time, add a fault with its last lines."""
        log = self.folder / "log.txt"
        # A background job ignores the signal that stops a part, and the part would inherit that.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with log.open("w") as file:
            process = subprocess.Popen(
                [sys.executable, "-u", "-m", module, *map(str, arguments)],
                cwd=ROOT,
                env=os.environ | variables,
                stdout=file,
                stderr=file,
                start_new_session=True,
            )
        if fault := self._wait_for(process):
            lines = log.read_text(errors="replace").replace(f"{ROOT}/", "").splitlines()
            print(*lines[-300:], sep="\n", file=sys.stderr)
            last_lines = "\n".join(lines[-25:])
            self.faults.append(f"`{module}` {fault}:\n\n~~~text\n{last_lines}\n~~~")

    def _wait_for(self, process: subprocess.Popen[bytes]) -> str:
        """Wait until the deadline, end all that the process started, and say what went wrong."""
        try:
            status = process.wait(max(self.deadline - time.monotonic(), 0))
            return f"ended with status {status}" if status else ""
        except subprocess.TimeoutExpired:
            with contextlib.suppress(subprocess.TimeoutExpired):
                os.killpg(process.pid, signal.SIGINT)  # pytest then writes what it has
                process.wait(GRACE)
            return "ran out of time, and was stopped"
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def tests(part: Part, *selection: str) -> None:
    """Run the tests marked `cuda` among those that the selection names."""
    junit = part.folder / "junit.xml"
    flags = ["-q", "--tb=short", "-p", "no:cacheprovider", "-o", "junit_family=xunit1"]
    if is_pretend():
        flags += ["-k", ON_PRETEND_GPU]
    elif importlib.util.find_spec("xdist"):
        flags += ["-n", str(min(10, os.cpu_count() or 1)), "--dist", "worksteal"]
    flags.append(f"--junitxml={junit}")
    part.run_module("pytest", "-m", "cuda", *flags, *selection, OMP_NUM_THREADS="1")
    counts, outcomes = outcomes_by_file(junit), ["passed", "failed", "skipped"]
    rows = [
        [f"`{file}`", *(count[outcome] for outcome in outcomes)]
        for file, count in sorted(counts.items())
    ]
    part.text = markdown.table(["File", *outcomes], rows)
    total = sum(counts.values(), collections.Counter[str]())
    if not total:
        part.faults.append("No CUDA test ran.")
    elif total["skipped"]:
        part.faults.append(f"{total['skipped']} of {total.total()} CUDA tests were skipped.")


def outcomes_by_file(junit: Path) -> dict[str, collections.Counter[str]]:
    """Count the tests that passed, failed and were skipped in pytest's report, if it wrote one."""
    counts: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for case in ElementTree.parse(junit).iter("testcase") if junit.exists() else ():
        tags = {child.tag for child in case}
        if tags & {"failure", "error"}:
            outcome = "failed"
        elif "skipped" in tags:
            outcome = "skipped"
        else:
            outcome = "passed"
        counts[case.get("file", "")][outcome] += 1
    return counts


def first_tests(part: Part) -> None:
    tests(part, *FIRST_TESTS)


def other_tests(part: Part) -> None:
    tests(part, "tests", *(f"--ignore={folder}" for folder in FIRST_TESTS))


def training(part: Part) -> None:
    """Train the core models and a user's layer. Each must be captured, and on our own kernels."""
    from suites.reporting.formats import in_markdown

    # Eight steps take a user's layer past its capture and the replays that are checked.
    epochs = {"digits": 1, "digits_500": 8} if is_pretend() else {"digits": 3, "digits_knn": 50}
    records = [record for name in epochs for record in train_on(part, name, epochs[name])]
    rows, notes = [], []
    for record in records:
        dataset, model = record.spec.dataset, in_markdown(record.spec.model)
        backend, step = record.environment.get("backend", ""), ""
        if backend:
            step = "captured" if record.captured else "eager"
        figures = [
            format(record.metrics[key], layout) if key in record.metrics else ""
            for key, (_, layout) in FIGURES.items()
        ]
        rows.append([dataset, model, record.status, backend, step, *figures])
        notes += [f"- {model}: {in_markdown(str(note))}" for note in record.notes]
        if record.shared_hardware:
            notes.append("- Other work shared the machine or the GPU during some trials.")
        fell_back = any(note.code == "slower_backend" for note in record.notes)
        if record.status == "ok" and (fell_back or not record.captured):
            part.faults.append(f"{model} on {dataset} was {step}, on {backend}.")
    head = ["Data", "Model", "Status", "Back end", "Step"]
    table = markdown.table(head + [title for title, _ in FIGURES.values()], rows, len(head))
    lengths = ", ".join(f"{count} on `{name}`" for name, count in epochs.items())
    lead = f"One seed of `thetasx run`. Epochs: {lengths}."
    part.text = paragraphs(lead, table, "\n".join(dict.fromkeys(notes)))


def train_on(part: Part, dataset: str, epochs: int) -> list[Record]:
    """Run `thetasx run` on the GPU, and return the records that it left."""
    from suites.store.results import Results

    out = part.folder / dataset
    models = f"core,{HERE.relative_to(ROOT) / 'own_layer.py'}:Mean"
    flags = ["--datasets", dataset, "--models", models, "--seeds", 1, "--epochs", epochs]
    part.run_module("suites.run", *flags, "--device", "cuda", "--no-tracking", "--out", out)
    return Results(out).asked() if (out / "manifest.json").exists() else []


def benchmark(part: Part, *flags: str) -> None:
    """Run reports/gpu/races.py, and take its text with the headings one level lower."""
    out = part.folder / "speed.md"
    arguments = [out, *flags]
    if part.options.data_dir:
        arguments += ["--data-dir", part.options.data_dir.absolute()]
    if is_pretend():
        arguments.append("--brief")
    part.run_module("reports.gpu.races", *arguments)
    part.text = re.sub("^#", "##", out.read_text("utf-8"), flags=re.M) if out.exists() else ""


def paragraphs(*texts: str) -> str:
    return "\n\n".join(text for text in texts if text)


# The most telling come first, since a machine may be lent for less time than all of them take.
PARTS: dict[str, tuple[str, Callable[[Part], None]]] = {
    "training": ("Training", training),
    "kernels": ("Tests of capture and of the kernels", first_tests),
    "speed": ("Benchmark", benchmark),
    "seeds": ("Seeds and small graphs", lambda part: benchmark(part, "--many")),
    "layers": ("The other tests", other_tests),
}


def refusal(options: argparse.Namespace) -> str:
    """Say why the check can't run here, or return ""."""
    if not importlib.util.find_spec("torch"):
        return f"{sys.executable} has no torch: name another with PYTHON=…"
    import torch

    if not torch.cuda.is_available():
        return f"torch {torch.__version__} sees no GPU"
    if is_pretend() and options.out.resolve().is_relative_to(ROOT):
        return "a pretend GPU's page is never published: give --out a file outside the checkout"
    return ""


def heading(options: argparse.Namespace) -> list[str]:
    """Return the page's title, its command and its machine."""
    from suites.reporting.formats import in_markdown

    # Another process asks, or this one would hold the GPU beside those that are timed.
    query = "import json, suites.runtime.machine as m; print(json.dumps(m.environment('cuda')))"
    environment = json.loads(subprocess.check_output([sys.executable, "-c", query], cwd=ROOT))
    flags = ["--data-dir data"] if options.data_dir else []
    if options.only:
        flags += ["--only", *options.only]
    command = f"make gpu-check FLAGS={shlex.quote(' '.join(flags))}" if flags else "make gpu-check"
    title = ["# On a pretend GPU", REHEARSAL] if is_pretend() else ["# On a GPU"]
    return [*title, f"```text\n{command}\n```", in_markdown(markdown.machine_line(environment))]


def main() -> int:
    parser = argparse.ArgumentParser(prog="make gpu-check FLAGS=", description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=PARTS, metavar="PART", help=f"some of: {', '.join(PARTS)}")
    add("--data-dir", type=Path, help="time Cora, MNIST and NCI1, and not the bundled data")
    add("--out", type=Path, default=PAGE, metavar="FILE", help="default: reports/gpu/README.md")
    options = parser.parse_args()
    if reason := refusal(options):
        print(f"gpu-check: {reason}", file=sys.stderr)
        return BAD_INPUT
    from suites.core import storage

    head, sections, failed = heading(options), [], False
    chosen = [PARTS[name] for name in PARTS if name in (options.only or PARTS)]
    summary = {title: [title, "not run", ""] for title, _ in chosen}
    success = "rehearsed" if is_pretend() else "passed"
    for title, work in chosen:
        began = time.monotonic()
        with tempfile.TemporaryDirectory() as folder:
            part = Part(options, Path(folder), began + PATIENCE)
            work(part)
        failed = failed or bool(part.faults)
        verdict, seconds = "FAILED" if part.faults else success, f"{time.monotonic() - began:.0f}"
        summary[title] = [title, verdict, seconds]
        print(f"{title}: {verdict} in {seconds} s", flush=True)
        sections += [f"## {title}", *(f"**Fault:** {fault}" for fault in part.faults), part.text]
        # The page is written after each part, so a check that is stopped leaves what it has found.
        overview = markdown.table(["Part", "Result", "Seconds"], summary.values(), text_columns=2)
        storage.write(options.out, paragraphs(*head, overview, *sections) + "\n")
    print(f"Page: {options.out}")
    return FAULT if failed else 0


if __name__ == "__main__":
    sys.exit(main())
