"""Write a trained trial's predictions as a CSV, for its own data or for new, unlabelled files.

New files take the flags of run, and are read as the training files were. For a network of links,
--edges lists the pairs to score.
"""

from __future__ import annotations

import argparse
import re
import sys
import warnings
from pathlib import Path

from suites import cli
from suites.cli import flags
from suites.config.requests import FILES
from suites.core.messages import counted, some
from suites.store import ownership
from suites.store.records import Record
from suites.store.results import Results, latest


def arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--results", type=Path, metavar="DIR", help="a run's folder (default: the latest)")
    add(
        "--trial",
        metavar="ID",
        help="from results.csv, or its start (default: the best on validation data)",
    )
    add("--trust", action="store_true", help="run a user's code, as stored with the results")
    add("--data-dir", metavar="DIR", help="read public data here, if it has moved")
    add(
        "--pairs",
        type=Path,
        metavar="FILE",
        help="for links on a new graph, the pairs to score; --edges is then that graph",
    )
    add("--out", type=Path, metavar="FILE", help="default: a predictions-….csv in the results")
    flags.add_own_data(parser, "new data, or the trial's own files if they have moved")


def execute(options: argparse.Namespace) -> int:
    results = Results(options.results or latest())
    record = results.finished(options.trial) if options.trial else _best(results)
    from suites.reporting import trials
    from suites.trained.predictions import Trained

    trained, files = (
        Trained(results, record, options.trust, None, options.data_dir),
        flags.own_data(options),
    )
    with warnings.catch_warnings(record=True) as caught:
        table = trained.predictions(pairs=options.pairs, **files)
    for warning in caught:
        print(f"warning: {warning.message}", file=sys.stderr)
    is_new = "note" in table
    inputs = [options.pairs or "", *(files.get(key, "") for key in FILES), *files.get("sheet", ())]
    names = [re.sub(r"\W+", "-", Path(name).stem) for name in inputs if name and is_new]
    path = (
        options.out or results.folder / f"{'-'.join(['predictions', *names, record.trial_id])}.csv"
    )
    ownership.write(results.folder, path, trials.csv(table))
    row = f"{record.spec.model} ({record.spec.recipe_label}), trained on {record.spec.dataset}"
    print(f"{len(table):,} predictions of {row}, trial {record.trial_id}: {path}")
    if is_new and (noted := int((table.note != "").sum())):
        print(f"See the note on {counted(noted, 'row')}, with no prediction or a doubtful one.")
    ids = table.filter(["id", "source", "target"]).to_numpy().ravel()
    named = dict.fromkeys([*trained.classes, *ids])
    if changed := [text for text in named if text != trials.inert(text)]:
        print(f"Names that begin like a formula have a leading ': {some(changed)}")
    return 0


def _best(results: Results) -> Record:
    """Scores compare only on the same rows, so this is of the first split, on the real graph."""
    real = [record for record in results.asked() if not record.spec.control]
    done = [record for record in real if record.status == "ok"]
    if len(datasets := dict.fromkeys(record.spec.dataset for record in done)) > 1:
        raise ValueError(f"these results are of {', '.join(datasets)}: name a trial with --trial")
    from suites.core import metrics
    from suites.reporting import selection

    if not (first := [record for record in done if not record.spec.split]):
        raise ValueError(f"no trial in {results.folder} has finished")
    if len(first) > 1 and not any(
        metrics.present(r.metrics, "validation", r.spec.metric) for r in first
    ):
        raise ValueError("these trials have no validation score: name one with --trial")
    (dataset,) = datasets
    trials = [r for r in real if r.spec.dataset == dataset and not r.spec.split]
    return selection.best_trial(trials, results.manifest().summary_of(dataset).constant)


if __name__ == "__main__":
    sys.exit(cli.command("predict"))
