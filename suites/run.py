"""Check that each layer's routes agree, then train, time, log and report."""

from __future__ import annotations

import argparse
import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from suites import cli
from suites.cli import flags, jobs
from suites.config import assignments, experiments, fields
from suites.config.experiments import Experiment
from suites.plan import folders, suite_lookup
from suites.store import experiment_files
from suites.store.results import Results

if TYPE_CHECKING:
    from suites.execute.runner import Runner
    from suites.plan.planner import Plan

MAX_WORKERS = 10_000
ATLAS_HINT = "These are the suite's models. --models atlas trains every built-in layer."


def arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(experiments.WHAT).add_argument
    flags.add_keys(add, experiments.KEYS, experiments.WHAT)
    add("--epochs", type=fields.count, metavar="N", help="in place of the recipe's")
    add("--config", type=Path, metavar="FILE", help="an experiment in TOML; flags override it")
    add(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a setting or a layer's option, as in width=32, gat.heads=[2,4] or mine.eps=0.1; "
        "an option with a setting's name is as in mine.layer.dropout=0.1",
    )
    add = parser.add_argument_group(experiments.FAIRNESS).add_argument
    flags.add_keys(add, experiments.KEYS, experiments.FAIRNESS)
    add(
        "--range",
        action="append",
        default=[],
        metavar="KEY=RANGE",
        help="for --search, as in depth=2..8, norm=[none,batch] or mine.eps=0.0..1.0",
    )
    add(
        "--no-test",
        dest="test",
        action="store_false",
        default=None,
        help="score on validation data only",
    )
    add = parser.add_argument_group(experiments.WHERE).add_argument
    flags.add_keys(add, experiments.KEYS, experiments.SPEED)
    add("--workers", type=fields.count, metavar="N", help="trials at once, on Ray")
    add("--ray", metavar="ADDRESS", help="run the trials on this Ray cluster: HOST:PORT or auto")
    add("--out", type=Path, metavar="DIR", help="for the results (default: runs/DATA)")
    flags.add_places(add, "thetasx/SUITE")
    flags.add_own_data(parser)


def _experiment(start: Experiment, options: argparse.Namespace) -> Experiment:
    experiment = flags.experiment(start, options)
    for text in options.range:
        experiment = experiment.changed({"ranges": assignments.assignment(text, "--range")})
    suite_lookup.check(experiment)
    return experiment


@contextlib.contextmanager
def _planned(options: argparse.Namespace) -> Iterator[tuple[list[Plan], Runner | None]]:
    """Yield each part's plan, and the cluster that runs them, if there is one.

    All that needs no torch is checked before that is loaded.
    """
    starts = experiment_files.read(options.config) if options.config else [Experiment()]
    asked = [_experiment(start, options) for start in starts]
    if options.workers and options.workers > MAX_WORKERS:
        raise ValueError(f"--workers is {options.workers:,}, and the limit is {MAX_WORKERS:,}")
    jobs.prepare(options, [model for experiment in asked for model in experiment.models])
    from suites.plan import planner

    if options.config:  # it may be that of a call to suites.compare
        from suites.models import pickled_code

        pickled_code.recall(options.config.parent / "code")
    if options.workers or options.ray is not None:
        from suites.execute import cluster

        with cluster.planned(asked, options.workers, options.ray) as plans_and_runner:
            yield plans_and_runner
    else:
        yield [planner.plan(experiment) for experiment in asked], None


def execute(options: argparse.Namespace) -> int:
    with _planned(options) as (plans, runner):
        return _train_and_report(options, plans, runner)


def _train_and_report(options: argparse.Namespace, plans: list[Plan], runner: Runner | None) -> int:
    from suites.execute.sweep import sweeps_of
    from suites.train.equivalence import Mismatch

    first = plans[0]
    name = folders.data_name(first.experiment, list(first.datasets))
    results = Results(options.out or folders.default(name, first.experiment))
    job = jobs.Job("run", options, results, first.experiment.suite)
    for number, sweep in enumerate(sweeps_of(plans, results, runner), 1):
        if len(plans) > 1:
            print(f"Part {number} of {len(plans)}", file=sys.stderr)
        try:
            job.train(sweep)
        except Mismatch as error:
            nothing = "Nothing more" if number > 1 else "Nothing"
            print(f"{nothing} was trained, because {error}", file=sys.stderr)
            return jobs.MISMATCH
    has_suites_models = not (options.models or options.config) or options.models == ["all"]
    return job.report(sweep, ATLAS_HINT if has_suites_models else "")


if __name__ == "__main__":
    sys.exit(cli.command("run"))
