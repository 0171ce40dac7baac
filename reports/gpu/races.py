"""The short benchmark of `make gpu-check`. Its text is rewritten after each case."""

from __future__ import annotations

import argparse
import dataclasses
import sys
from pathlib import Path

import torch

from suites.benchmark import cases, page, race
from suites.benchmark.cases import OURS, Case
from suites.benchmark.results import Conditions
from suites.core import storage
from suites.runtime import machine

BRIEF_SCALE = 0.005
# For each public data set, this has its label, and the name and label of a bundled stand-in.
BUNDLED = {
    "cora": ("Cora", "digits_knn", "digits"),
    "nci1": ("NCI1", "colourings", "colourings"),
    "molesol": ("molesol", "compounds", "compounds"),
}
# These groups of cases run without `--many`, and with it.
STEPS_AND_LAYERS, MANY = ("steps", "modules", "large"), ("seeds", "folds", "epochs", "loops")


def chosen_cases(options: argparse.Namespace) -> list[Case]:
    models, skip = list(cases.OPTIONS), ["compiled"] if options.brief else []
    if options.many:
        models, skip = [*models, "gin", "gine", "sage"], ["tuned csr"]
    chosen = [
        _without_compiled_steps(case)
        for case in cases.every_case(models, BRIEF_SCALE if options.brief else 1, skip, gpu=True)
        if case.group in (MANY if options.many else STEPS_AND_LAYERS)
    ]
    if not options.data_dir:
        chosen = [_on_bundled_data(case) for case in chosen if case.dataset in ("", *BUNDLED)]
    return _first_of_each_group(chosen) if options.brief else chosen


def _without_compiled_steps(case: Case) -> Case:
    """Leave out torch.compile if the case is a whole step, where it would take too long."""
    if case.group != "steps":
        return case
    return dataclasses.replace(case, peers=tuple(peer for peer in case.peers if peer != "compiled"))


def _on_bundled_data(case: Case) -> Case:
    if not case.dataset:
        return case
    public_label, name, label = BUNDLED[case.dataset]
    return dataclasses.replace(case, dataset=name, label=case.label.replace(public_label, label))


def _first_of_each_group(candidates: list[Case]) -> list[Case]:
    first: dict[str, Case] = {}
    for case in candidates:
        first.setdefault(case.group, case)
    return list(first.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument(
        "--brief", action="store_true", help="one small case of each group, one round"
    )
    parser.add_argument("--data-dir", default="")
    parser.add_argument("--many", action="store_true", help="the seeds and the small graphs")
    options = parser.parse_args()
    device = machine.choose_device("cuda")
    conditions = Conditions(device, torch.get_num_threads(), 0.3, options.data_dir)
    if options.brief:
        conditions = dataclasses.replace(conditions, most_rounds=1)
    results, faults = [], []
    for case in chosen_cases(options):
        result = race.race(case, conditions)
        results.append(result)
        print(page.line(result), flush=True)
        storage.write(options.out, page.body(options.out.parent, results, {"device": device}))
        for entry in result.entries:
            if entry.status == "mismatch" or (entry.contender == OURS and entry.reason):
                faults.append(f"{case.name}, {entry.contender}: {entry.reason}")
    print(*faults, sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
