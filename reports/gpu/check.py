"""Run a short training, the CUDA tests and a short benchmark, and write one page on them.

It installs and downloads nothing, and needs none of MLflow, Ray, openpyxl, igraph, Optuna, pooch,
gensim and torch-sparse. Run it from the root of a checkout, as `make gpu-check` does.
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
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
PAGE = HERE / "README.md"
# Seconds after which a part is taken to hang, and that it then has to write what it has found.
PATIENCE, GRACE = 900, 8
FIRST_TESTS = ("tests/gpu", "tests/unified/kernels")
# Triton and torch's compiler need a real GPU. The pretend one is slow, so it stacks GAT alone.
ON_PRETEND_GPU = "not (triton or opcheck or compile or (each_task and not gat))"
FAULT, BAD_INPUT = 1, 2
REHEARSAL = "**This is a rehearsal on the CPU, at a small size. No figure here is a GPU's.**"


def is_pretend() -> bool:
    """Whether the GPU is the tests' stand-in, `tests.gpu.pretend`."""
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


def tests(part: Part, *selection: str) -> None:
    """Run the tests marked `cuda` among those that the selection names."""
    junit = part.folder / "junit.xml"
    flags = ["-q", "--tb=short", "-p", "no:cacheprovider", "-o", "junit_family=xunit1"]
    if is_pretend():
        flags += ["-k", ON_PRETEND_GPU]
    elif importlib.util.find_spec("xdist"):
        flags += ["-n", str(min(10, os.cpu_count() or 1)), "--dist", "worksteal"]
    flags.append(f"--junitxml={junit}")
    part.python("pytest", "-m", "cuda", *flags, *selection, OMP_NUM_THREADS="1")
    counts: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for case in ElementTree.parse(junit).iter("testcase") if junit.exists() else ():
        tags = {child.tag for child in case}
        failed, skipped = tags & {"failure", "error"}, "skipped" in tags
        outcome = "failed" if failed else "skipped" if skipped else "passed"
        counts[case.get("file", "")][outcome] += 1
    outcomes = ["passed", "failed", "skipped"]
    rows: list[list[object]] = [
        [f"`{file}`", *(count[outcome] for outcome in outcomes)]
        for file, count in sorted(counts.items())
    ]
    part.text = table(["File", *outcomes], rows)
    total = sum(counts.values(), collections.Counter[str]())
    if not total:
        part.faults.append("No CUDA test ran.")
    elif total["skipped"]:
        part.faults.append(f"{total['skipped']} of {total.total()} CUDA tests were skipped.")


def other_tests(part: Part) -> None:
    tests(part, "tests", *(f"--ignore={folder}" for folder in FIRST_TESTS))


def training(part: Part) -> None:
    from suites.reporting.formats import in_markdown
    from suites.store.results import Results

    models = f"core,{HERE.relative_to(ROOT) / 'own_layer.py'}:Mean"
    rows: list[list[object]] = []
    notes: dict[str, None] = {}
    # Eight steps take a user's layer past its capture and the replays that are checked.
    lengths = {"digits": 1, "digits_knn": 8} if is_pretend() else {"digits": 3, "digits_knn": 50}
    for dataset, epochs in lengths.items():
        out = part.folder / dataset
        part.python(
            "suites.run", "--datasets", dataset, "--models", models, "--seeds", 1,
            "--epochs", epochs, "--device", "cuda", "--no-tracking", "--out", out,
        )  # fmt: skip
        for record in Results(out).asked() if (out / "manifest.json").exists() else ():
            name, backend = record.spec.model, record.environment.get("backend", "")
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
            if record.status == "ok" and (stood_in or not record.captured):
                part.faults.append(f"{in_markdown(name)} on {dataset} was {step}, on {backend}.")
    head = ["Data", "Model", "Status", "Back end", "Step", "Test accuracy", "Step ms"]
    head += ["PyG ms, eager", "Peak MiB", "Equivalence error"]
    lead = "One seed of `thetasx run`. Epochs: {digits} on `digits`, {digits_knn} on `digits_knn`."
    lead = lead.format(**lengths)
    part.text = "\n\n".join(filter(None, [lead, table(head, rows), "\n".join(notes)]))


def benchmark(part: Part, *flags: str) -> None:
    options, out = part.options, part.folder / "speed.md"
    data = ["--data-dir", options.data_dir.absolute()] if options.data_dir else []
    part.python("reports.gpu.races", out, *data, *flags, *(["--brief"] if is_pretend() else []))
    part.text = re.sub("^#", "##", out.read_text("utf-8"), flags=re.M) if out.exists() else ""


# The most telling come first, since a machine may be lent for less time than all of them take.
PARTS: dict[str, tuple[str, Callable[[Part], None]]] = {
    "training": ("Training", training),
    "kernels": ("Tests of capture and of the kernels", lambda part: tests(part, *FIRST_TESTS)),
    "speed": ("Benchmark", benchmark),
    "seeds": ("Seeds and small graphs", lambda part: benchmark(part, "--many")),
    "layers": ("The other tests", other_tests),
}


def refusal(options: argparse.Namespace) -> str:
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

    # In another process, or this one would hold the GPU beside those that are timed.
    ask = "import json, suites.runtime.machine as m; print(json.dumps(m.environment('cuda')))"
    answer = subprocess.check_output([sys.executable, "-c", ask], cwd=ROOT, text=True)
    machine = ", ".join(f"{key} {value}" for key, value in json.loads(answer).items())
    flags = ["--data-dir data"] if options.data_dir else []
    if options.only:
        flags += ["--only", *options.only]
    command = f"make gpu-check FLAGS={shlex.quote(' '.join(flags))}" if flags else "make gpu-check"
    title = ["# On a pretend GPU", REHEARSAL] if is_pretend() else ["# On a GPU"]
    return [*title, f"```text\n{command}\n```", f"{in_markdown(machine)}."]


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
    for title, work in chosen:
        began = time.monotonic()
        with tempfile.TemporaryDirectory() as folder:
            part = Part(options, Path(folder), began + PATIENCE)
            work(part)
        failed = failed or bool(part.faults)
        verdict = "FAILED" if part.faults else "rehearsed" if is_pretend() else "passed"
        summary[title] = [title, verdict, f"{time.monotonic() - began:.0f}"]
        print("{}: {} in {} s".format(*summary[title]), flush=True)
        sections += [f"## {title}", *(f"**Fault:** {fault}" for fault in part.faults), part.text]
        # After each part, so that a check which is stopped leaves what it has found.
        overview = table(["Part", "Result", "Seconds"], list(summary.values()))
        storage.write(options.out, "\n\n".join(filter(None, [*head, overview, *sections])) + "\n")
    print(f"Page: {options.out}")
    return FAULT if failed else 0


if __name__ == "__main__":
    sys.exit(main())
