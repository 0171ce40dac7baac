"""Say on one page whether a layer is correct, whether it is new, what it can do, and whether it is
better than GCN, GAT, SAGE and its nearest relative."""

from __future__ import annotations

import argparse
import dataclasses
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from suites import cli
from suites.cli import flags, jobs
from suites.config import experiments, model_names
from suites.plan import folders, suite_lookup
from suites.plan.definitions import SKILLS
from suites.store.records import Manifest, Results

if TYPE_CHECKING:
    from suites.plan.planner import Plan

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
        type=cli.names,
        metavar="NAME,…",
        help=f"default: the bundled {DATA}, or {SMALL} for a layer with a dense S and no form",
    )
    add("--task", choices=experiments.TASKS, help="as for run (default: told from the data)")
    add("--seeds", type=cli.count, default=SEEDS, metavar="N", help=f"default: {SEEDS}")
    add("--splits", type=cli.count, default=1, metavar="N", help="of the data (default: 1)")
    add(
        "--tune",
        type=cli.count,
        default=TUNE,
        metavar="N",
        help=f"Optuna trials for each model and split (default: {TUNE}; 1 tunes nothing)",
    )
    add("--epochs", type=cli.count, metavar="N", help="in place of the recipe's")
    add = parser.add_argument_group("where").add_argument
    add("--out", type=Path, metavar="DIR", help="for the results (default: runs/assess-NAME)")
    flags.add_places(add, "thetasx/assess")
    flags.add(parser)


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
    if swept := [key for key, values in _values(asked.settings) if len(values) > 1]:
        raise ValueError(f"{swept[0]} has several values, and this takes one layer: run can sweep")
    datasets = asked.datasets or ([] if asked.data else [DATA])
    suite_lookup.check(
        asked := dataclasses.replace(asked, datasets=datasets, tune=asked.tune * (asked.tune > 1))
    )
    return asked


def _values(settings: dict[str, Any]) -> list[tuple[str, list[Any]]]:
    tables = [settings, *(one for one in settings.values() if isinstance(one, dict))]
    return [(key, one) for table in tables for key, one in table.items() if isinstance(one, list)]


def _step(number: int, words: str) -> None:
    print(f"[{number}/3] {words}", file=sys.stderr, flush=True)


def _folder(name: str, first: Plan, usual_data: bool) -> Path:
    from suites.reporting.comparison import slug

    stem = f"assess-{slug(name.rpartition(':')[2])}"
    if usual_data:
        return folders.RUNS / stem
    data = folders.data_name(first.experiment, list(first.datasets))
    return folders.hashed(f"{stem}-{data}", first.experiment)


def execute(options: argparse.Namespace) -> int:
    asked = _experiment(options)
    jobs.prepare(options, asked.models)
    from suites.execute import sweep
    from suites.models import registry
    from suites.plan import assessment, planner, rows
    from suites.relations import inspections
    from suites.train.equivalence import Mismatch

    ((row, (code, given)),) = rows.layers(asked.models, asked.settings).items()
    kind = registry.resolve(code, given).kind
    assert kind is not None
    if row.lower() in assessment.RIVALS and row.lower() != options.model.lower():
        raise ValueError(f"{row} names one of the rivals: give the layer another name")
    if kind.flat:
        raise ValueError("on vertices fc stands for the per-vertex layer: assess that as linear")
    own = assessment.own_options(kind)
    pinned = {key: value for key, value in own.items() if key not in kind.options}
    first = planner.plan(asked := assessment.with_options(asked, row, pinned))
    name = first.specs[0].model
    usual_data = not (options.datasets or asked.data)
    results = Results(options.out or _folder(name, first, usual_data and not asked.task))
    results.require_writable()
    if (found := inspections.stored(results, code, given)) is None:
        _step(1, "Is it correct, and is it new? Checking it, and holding it against the atlas.")
        found = inspections.assessed(results, code, given)
    if not found["portrait"]["words"]:  # it can't be built here, to count its parameters
        asked = asked.changed({"width": first.specs[0].settings.width})
    nearest = found["portrait"]["nearest"]
    if found["soundness"]["dense"] and usual_data:
        first = planner.plan(asked := dataclasses.replace(asked, datasets=[SMALL]))
    compared, fairness = assessment.comparison(first, asked, nearest)
    plans = {
        "What can it do? Training on the skills.": assessment.skills(asked, row, own, nearest),
        "Is it better? Tuning and training beside the others.": compared,
    }
    options.experiment = options.experiment or "thetasx/assess"
    job, mismatch = jobs.Job("assess", options, results, "assess"), ""
    manifest = Manifest("assess", job.command, [], tracking_uri=job.uri, experiment=job.experiment)
    for number, (words, plan) in enumerate(plans.items(), 2):
        _step(number, words)
        try:
            manifest = manifest.joined(job.train(driver := sweep.Sweep(plan, results)))
        except Mismatch as error:
            mismatch = mismatch or str(error)
    assessed = found | {"model": name, "fairness": fairness, "mismatch": mismatch}
    assessed["relative"] = assessment.relative(asked, nearest)
    driver.manifest = dataclasses.replace(
        manifest, against=name, assessed=assessed, directory=str(Path.cwd())
    )
    status = job.report(driver)
    return jobs.MISMATCH if mismatch or found["soundness"]["failed"] else status


if __name__ == "__main__":
    sys.exit(cli.command("assess"))
