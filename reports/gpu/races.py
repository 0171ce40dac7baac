"""The short benchmark of `make gpu-check`. Its text is rewritten after each case."""

from __future__ import annotations

import argparse
import dataclasses
import sys
from pathlib import Path

import torch

from suites.benchmark import cases, page, race
from suites.benchmark.cases import OURS, Case
from suites.core import storage
from suites.runtime import machine

BRIEF_SCALE = 0.005
# By data set: its label, and the name and label of the one that stands in for it.
BUNDLED = {"cora": ("Cora", "digits_knn", "digits"), "nci1": ("NCI1", "colourings", "colourings")}


def on_many(options: argparse.Namespace) -> list[Case]:
    """Tables of seeds, and epochs on small graphs."""
    models = [*cases.OPTIONS, "gin", "sage"]
    every = cases.every_case(models, options.scale, ["tuned csr"], gpu=True)
    found = [case for case in every if case.group in ("seeds", "epochs", "loops")]
    return found if options.data_dir else list(map(_bundled, found))


def _bundled(case: Case) -> Case:
    public, name, label = BUNDLED[case.dataset]
    return dataclasses.replace(case, dataset=name, label=case.label.replace(public, label))


def chosen(options: argparse.Namespace) -> list[Case]:
    """Whole steps, then layers on the large graph. Compiling PyG's steps would take too long."""
    every = cases.every_case(list(cases.OPTIONS), options.scale, ["compiled"], gpu=True)
    steps = [case for case in every if case.group == "steps"]
    if not options.data_dir:
        steps = [_bundled(case) for case in steps if case.dataset in BUNDLED]
    skip = ["compiled"] if options.brief else []
    every = cases.every_case(list(cases.OPTIONS), options.scale, skip, gpu=True)
    return [*steps, *(case for case in every if case.group == "large")]


def first_of_each_group(every: list[Case]) -> list[Case]:
    first: dict[str, Case] = {}
    for case in every:
        first.setdefault(case.group, case)
    return list(first.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--brief", action="store_true", help="one small case of each group")
    parser.add_argument("--data-dir", default="")
    parser.add_argument("--many", action="store_true", help="the seeds and the small graphs")
    options = parser.parse_args()
    options.scale, device = BRIEF_SCALE if options.brief else 1.0, machine.choose_device("cuda")
    conditions = race.Conditions(device, torch.get_num_threads(), 0.3, options.data_dir)
    results, faults = [], []
    selected = on_many(options) if options.many else chosen(options)
    for case in first_of_each_group(selected) if options.brief else selected:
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
