"""Check that each layer's routes agree, then train, time, log and report."""

from __future__ import annotations

import argparse
import collections
import contextlib
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from suites import cli, flags
from suites.core import collector
from suites.planning import experiments, homes
from suites.planning.definitions import SUITES

if TYPE_CHECKING:
    from suites.core.records import Record
    from suites.execution.runner import Runner
    from suites.planning.planner import Plan

MISMATCH = UNFINISHED = 1
LISTED_FAILURES = 10


def arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("what to run").add_argument
    add(
        "--models",
        type=cli.names,
        metavar="NAME,…",
        help="all (the suite's rows; the default), core, atlas (every layer), names such as gcn, "
        "FILE.py:CLASS or pyg:CLASS; NAME=MODEL names its row",
    )
    add("--suite", help=f"{', '.join(SUITES)} (default: digits)")
    add(
        "--datasets", type=cli.names, metavar="NAME,…", help="data sets, of one suite or of several"
    )
    add(
        "--task",
        choices=experiments.TASKS,
        help="link predicts the edges of any one graph (default: told from the data)",
    )
    add("--seeds", type=cli.count, metavar="N", help="seeds for each split (default: the suite's)")
    add("--splits", type=cli.count, metavar="N", help="splits of the data (default: the suite's)")
    add("--epochs", type=cli.count, metavar="N", help="in place of the recipe's")
    add("--implementation", choices=experiments.IMPLEMENTATIONS, help="whose layers train")
    add = parser.add_argument_group("a fair comparison").add_argument
    add(
        "--recipe",
        type=cli.names,
        metavar="NAME,…",
        help="paper (each model's own; the default), matched (one for all) or tuned (strong "
        "settings for vertices)",
    )
    add("--budget", type=cli.count, metavar="N", help="set each width for N parameters, within 5%%")
    add(
        "--tune",
        type=cli.count,
        metavar="N",
        help="Optuna trials for each model, on validation data",
    )
    add(
        "--search",
        type=cli.count,
        metavar="N",
        help="try N architectures for each model, on validation data, and prune the poor ones",
    )
    add(
        "--range",
        action="append",
        default=[],
        metavar="KEY=RANGE",
        help="for --search, as in depth=2..8, norm=[none,batch] or mine.eps=0.0..1.0",
    )
    add("--against", metavar="NAME", help="test every row against this one, and not for the best")
    add(
        "--controls",
        action="store_true",
        default=None,
        help="also with no edges, rewired and shuffled",
    )
    add(
        "--no-test",
        dest="test",
        action="store_false",
        default=None,
        help="score on validation data only",
    )
    add("--config", type=Path, metavar="FILE", help="an experiment in TOML; flags override it")
    add(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a setting or a layer's option, as in width=32, gat.heads=[2,4] or mine.eps=0.1; "
        "an option with a setting's name is as in mine.layer.dropout=0.1",
    )
    add = parser.add_argument_group("where").add_argument
    add("--device", help="auto (the default), cpu, cuda or cuda:N")
    add("--threads", type=cli.count, metavar="N", help="CPU threads for each trial")
    add("--stack", type=cli.count, metavar="N", help="train up to N seeds as one network")
    add("--workers", type=cli.count, metavar="N", help="trials at once, on Ray")
    add("--ray", metavar="ADDRESS", help="run the trials on this Ray cluster: HOST:PORT or auto")
    add("--data-dir", metavar="DIR", help="read public data here instead of downloading it")
    add("--out", type=Path, metavar="DIR", help="for the results (default: runs/SUITE)")
    add(
        "--tracking-uri",
        metavar="URI",
        help="the MLflow store (default: MLFLOW_TRACKING_URI, or OUT/mlflow.db)",
    )
    cli.add_experiment(add, "thetasx/SUITE")
    add(
        "--no-tracking",
        action="store_true",
        help="don't import MLflow; sync can log the records later",
    )
    flags.add(parser)


def _experiment(options: argparse.Namespace) -> experiments.Experiment:
    experiment = experiments.read(options.config) if options.config else experiments.Experiment()
    given = {key: getattr(options, key, None) for key in (*experiments.KEYS, "epochs")}
    given["data"] = experiment.data | {
        k: v for k, v in flags.given(options).items() if k not in given
    }
    experiment = experiment.changed({key: v for key, v in given.items() if v is not None})
    for text in options.set:
        experiment = experiment.changed(experiments.assignment(text))
    for text in options.range:
        experiment = experiment.changed({"ranges": experiments.assignment(text, "--range")})
    return experiment


@contextlib.contextmanager
def _planned(options: argparse.Namespace) -> Iterator[tuple[Plan, Runner]]:
    homes.check(experiment := _experiment(options))
    if options.out and options.out.exists() and not options.out.is_dir():
        raise ValueError(f"--out: {options.out} is a file, and the results need a folder")
    with collector.paused():
        from suites.execution.runner import InProcess
        from suites.planning import planner
    if options.config:  # it may be that of a call to suites.compare
        from suites.models import held

        held.recall(options.config.parent / "code")
    if options.workers or options.ray is not None:
        from suites.execution import cluster

        with cluster.planned(experiment, options.workers, options.ray) as placed:
            yield placed
    else:
        yield planner.plan(experiment), InProcess()


def _summary(records: list[Record]) -> str:
    counts = collections.Counter(record.status for record in records)
    causes = collections.Counter(
        f"{record.spec['model']} on {record.spec['dataset']}: {record.reason}"
        for record in records
        if record.status == "failed"
    )
    lines = [f"Trials: {', '.join(f'{count} {status}' for status, count in counts.items())}."]
    lines += [f"  {n} failed, {cause}" for cause, n in causes.most_common(LISTED_FAILURES)]
    if causes:
        lines.append("  The same command tries the failed ones again; results.csv has each reason,")
        lines.append("  and each trial's file in records/ has its traceback.")
    return "\n".join(lines)


def execute(options: argparse.Namespace) -> int:
    with _planned(options) as (plan, runner):
        return _sweep(options, plan, runner)


def _sweep(options: argparse.Namespace, plan: Plan, runner: Runner) -> int:
    from suites.core.records import Results
    from suites.execution import sweep
    from suites.reporting import output
    from suites.tracking import stores
    from suites.tracking.patient import Patient
    from suites.trials.equivalence import Mismatch

    for note in plan.notes:
        print(note, file=sys.stderr)
    name = plan.experiment.suite + "-links" * (plan.experiment.task == "link")
    results = Results(options.out or Path("runs", name))
    results.folder.mkdir(parents=True, exist_ok=True)
    uri = stores.chosen_uri(options.tracking_uri)
    command = shlex.join(["python", "-m", "suites.run", *map(stores.shareable, options.words)])
    driver = sweep.Sweep(plan, results, runner=runner)
    patient = None
    if not options.no_tracking:
        with collector.paused():
            patient = Patient(uri, results.folder, plan.experiment.suite, options.experiment)
        driver.log = patient.log
    try:
        records = driver.run(command, stores.shareable(uri), options.experiment)
    except Mismatch as error:
        print(f"Nothing was trained, because {error}", file=sys.stderr)
        return MISMATCH
    except (KeyboardInterrupt, OSError):
        print(
            f"\nFinished trials are kept in {results.folder}: the same command resumes.",
            file=sys.stderr,
        )
        raise

    with driver.reporting(), collector.paused():
        print(output.write(results))
        if patient:
            patient.summarise(results)
    print(f"\n{_summary(records)}")
    folder = shlex.quote(str(results.folder))
    if not (options.models or options.config) or options.models == ["all"]:
        print("These are the suite's models. --models atlas trains every built-in layer.")
    print(f"Report: {results.folder / 'report.html'}")
    then = "dashboard" if patient and patient.tracker else "sync"
    print(f"MLflow: python -m suites.{then} --out {folder}")
    return UNFINISHED if any(record.status in ("failed", "diverged") for record in records) else 0


if __name__ == "__main__":
    sys.exit(cli.command("run"))
