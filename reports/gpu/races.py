"""The short benchmark of `make gpu-check`. Its text is rewritten after each case."""

from __future__ import annotations

import argparse
import dataclasses
import sys
from pathlib import Path
from typing import Any

import torch

from suites.benchmark import cases, page, race
from suites.benchmark.cases import Case
from suites.benchmark.contenders import OURS
from suites.core import machine, storage


def chosen(options: argparse.Namespace) -> list[Case]:
    """Whole steps, then layers on the large graph. Compiling PyG's steps would take too long."""
    every = cases.every_case(list(cases.OPTIONS), options.scale, ["compiled"], gpu=True)
    steps = [case for case in every if case.group == "steps"]
    if not options.data_dir:
        bundled: dict[str, Any] = {"dataset": "digits_knn", "label": "digits"}
        steps = [dataclasses.replace(c, **bundled) for c in steps if c.dataset == "cora"]
    skip = ["compiled"] * (options.device == "cpu")
    every = cases.every_case(list(cases.OPTIONS), options.scale, skip, gpu=True)
    return [*steps, *(case for case in every if case.group == "large")]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--device", required=True)
    parser.add_argument("--scale", type=float, required=True)
    parser.add_argument("--data-dir", default="")
    options = parser.parse_args()
    device = machine.choose_device(options.device)
    conditions = race.Conditions(device, torch.get_num_threads(), 0.3, options.data_dir)
    results, faults = [], []
    for case in chosen(options):
        results.append(result := race.race(case, conditions))
        print(page.line(result), flush=True)
        storage.write(options.out, page.body(options.out.parent, results, {"device": device}))
        for entry in result.entries:
            if entry.status == "mismatch" or (entry.contender == OURS and entry.reason):
                faults.append(f"{case.name}, {entry.contender}: {entry.reason}")
    print(*faults, sep="\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
