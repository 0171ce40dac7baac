"""Say on one page whether a layer is correct, whether it is new, what it can do, and whether it is
better than GCN, GAT, SAGE, its nearest relative and boosted trees. Of a whole network it answers
only the last."""

from __future__ import annotations

import argparse
import dataclasses
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from suites import cli
from suites.cli import flags, jobs
from suites.config import experiments, fields, model_names
from suites.plan import folders, suite_lookup
from suites.plan.skills import SKILLS
from suites.store.manifests import Manifest
from suites.store.results import Results

if TYPE_CHECKING:
    from suites.plan.planner import Plan
    from suites.plan.rows import Subject

# The second is for a layer that builds a dense S, which on the first would take many minutes.
DATA, SMALL = "digits_knn", "digits_500"
SEEDS, TUNE = 5, 4


def arguments(parser: argparse.ArgumentParser) -> None:
    words = "FILE.py:CLASS, pyg:CLASS or a built-in name; NAME=MODEL names it"
    parser.add_argument("model", type=str.strip, metavar="MODEL", help=words)
    flags.add_options(parser.add_argument)
    add = parser.add_argument_group("the comparison").add_argument
    add(
        "--datasets",
        type=fields.names,
        metavar="NAME,…",
        help=f"default: the bundled {DATA}, or {SMALL} for a layer with a dense S and no form",
    )
    add("--task", choices=experiments.TASKS, help="as for run (default: told from the data)")
    add("--seeds", type=fields.count, default=SEEDS, metavar="N", help=f"default: {SEEDS}")
    add("--splits", type=fields.count, default=1, metavar="N", help="of the data (default: 1)")
    add(
        "--tune",
        type=fields.count,
        default=TUNE,
        metavar="N",
        help=f"settings to try for each model and split (default: {TUNE}; 1 tunes nothing)",
    )
    add("--epochs", type=fields.count, metavar="N", help="in place of the recipe's")
    add = parser.add_argument_group("where").add_argument
    add("--out", type=Path, metavar="DIR", help="for the results (default: runs/assess-NAME)")
    flags.add_places(add, "thetasx/assess")
    flags.add_own_data(parser)


def _experiment(options: argparse.Namespace) -> experiments.Experiment:
    if model_names.split(options.model)[1].lower() in model_names.GROUPS or (
        "," in options.model and not model_names.is_file(options.model)
    ):
        raise ValueError(f"name one layer, not {options.model!r}: relate and run take several")
    if skills := [name for name in options.datasets or () if name.lower() in SKILLS]:
        raise ValueError(
            f"{skills[0]} is a skill, and those always run: --datasets is for real data"
        )
    start = experiments.Experiment(models=[options.model], recipe=["matched"])
    asked = flags.experiment(start, options)
    if asked.models != start.models or asked.recipe != start.recipe or asked.controls:
        raise ValueError("assess chooses the models and the recipe: run takes any")
    for table in (asked.settings, *asked.model_tables().values()):
        for key, values in table.items():
            if isinstance(values, list) and len(values) > 1:
                raise ValueError(
                    f"{key} has several values, and this takes one layer: run can sweep"
                )
    datasets = asked.datasets or ([] if asked.data else [DATA])
    asked = dataclasses.replace(asked, datasets=datasets, tune=asked.tune if asked.tune > 1 else 0)
    suite_lookup.check(asked)
    return asked


CHECKING = "Is it correct, and is it new? Checking it, and comparing it with the known layers."
SKILLS_STEP = "What can it do? Training on the skills."
COMPARING = "Is it better? Tuning and training beside the others."


class Study(NamedTuple):
    """What was found without training, and the plans that remain, each under its announcement."""

    results: Results
    assessed: dict[str, Any]
    plans: list[tuple[str, Plan]]


def _has_usual_data(options: argparse.Namespace, asked: experiments.Experiment) -> bool:
    return not (options.datasets or asked.data)


def _results(options: argparse.Namespace, asked: experiments.Experiment, first: Plan) -> Results:
    from suites.reporting.naming import slug

    stem = f"assess-{slug(first.specs[0].model.rpartition(':')[2])}"
    folder = folders.RUNS / stem
    if asked.task or not _has_usual_data(options, asked):
        data = folders.data_name(first.experiment, list(first.datasets))
        folder = folders.hashed(f"{stem}-{data}", first.experiment)
    results = Results(options.out or folder)
    results.require_writable()
    return results


def _of_network(options: argparse.Namespace, asked: experiments.Experiment) -> Study:
    from suites.plan import assessment, planner

    first = planner.plan(asked)
    results = _results(options, asked, first)
    plans, fairness = assessment.comparisons_of_network(first, asked)
    assessed = {"whole": True, "model": first.specs[0].model, "fairness": fairness, "relative": ""}
    return Study(results, assessed, [(COMPARING, plan) for plan in plans])


def _of_layer(
    options: argparse.Namespace, asked: experiments.Experiment, row: str, subject: Subject
) -> Study:
    from suites.models import registry
    from suites.plan import assessment, planner
    from suites.relations import inspections

    layer = registry.resolve(subject.code, subject.options).layer
    assert layer is not None
    if layer.flat:
        raise ValueError("on vertices fc stands for the per-vertex layer: assess that as linear")
    pinned = assessment.pinned_defaults(layer)
    asked = assessment.with_options(asked, row, pinned)
    first = planner.plan(asked)
    results = _results(options, asked, first)
    inspection = inspections.stored(results, subject.code, subject.options)
    if inspection is None:
        print(CHECKING, file=sys.stderr, flush=True)
        inspection = inspections.assessed(results, subject.code, subject.options)
    if inspection["soundness"]["dense"] and _has_usual_data(options, asked):
        asked = dataclasses.replace(asked, datasets=[SMALL])
        first = planner.plan(asked)
    if not inspection["portrait"]["words"]:  # it doesn't run, so the others keep their own size
        asked = asked.changed({"width": first.specs[0].settings.network.width})
    nearest = inspection["portrait"]["nearest"]
    plan, fairness = assessment.comparison(first, asked, nearest)
    skills = assessment.skills(asked, row, pinned | subject.options, nearest)
    names = {"model": first.specs[0].model, "relative": assessment.relative(asked, nearest)}
    assessed = inspection | names | {"fairness": fairness}
    return Study(results, assessed, [(SKILLS_STEP, skills), (COMPARING, plan)])


def execute(options: argparse.Namespace) -> int:
    asked = _experiment(options)
    jobs.prepare(options, asked.models)
    from suites.execute.sweep import Sweep
    from suites.plan import assessment, rows
    from suites.train.equivalence import Mismatch

    ((row, subject),) = rows.subjects(asked.models, asked.settings).items()
    if row.lower() in assessment.RIVALS and row.lower() != options.model.lower():
        raise ValueError(f"{row} names one of the rivals: give the layer another name")
    study = (
        _of_network(options, asked) if subject.whole else _of_layer(options, asked, row, subject)
    )

    options.experiment = options.experiment or "thetasx/assess"
    job, mismatch = jobs.Job("assess", options, study.results, "assess"), ""
    manifest = Manifest("assess", job.command, [], tracking_uri=job.uri, experiment=job.experiment)
    for announcement, plan in study.plans:
        print(announcement, file=sys.stderr, flush=True)
        sweep = Sweep(plan, study.results)
        try:
            manifest = manifest.joined(job.train(sweep))
        except Mismatch as error:
            mismatch = mismatch or str(error)
    sweep.manifest = dataclasses.replace(
        manifest,
        against=study.assessed["model"],
        assessed=study.assessed | {"mismatch": mismatch},
        directory=str(Path.cwd()),
        started=time.time(),
    )
    status = job.report(sweep)
    has_failed = not subject.whole and study.assessed["soundness"]["failed"]
    return jobs.MISMATCH if mismatch or has_failed else status


if __name__ == "__main__":
    sys.exit(cli.command("assess"))
