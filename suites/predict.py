"""Write a trained trial's predictions as a CSV, for its own data or for new, unlabelled files.

New files take the flags of run, and are read as the training files were. For a network of links,
--edges lists the pairs to score.
"""

from __future__ import annotations

import argparse
import re
import sys
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from suites import cli
from suites.cli import flags
from suites.config.requests import FILES
from suites.core.messages import counted, some
from suites.store import ownership
from suites.store.manifests import DatasetSummary
from suites.store.records import Record
from suites.store.results import Results, latest

if TYPE_CHECKING:
    import pandas as pd


def arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--results", type=Path, metavar="DIR", help="a run's folder (default: the latest)")
    add(
        "--trial",
        metavar="ID",
        help="from results.csv, or its start (default: the best in the report, on validation data)",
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
    files = flags.own_data(options)
    record = results.finished(options.trial) if options.trial else _best_trial(results, bool(files))
    from suites.reporting import trials
    from suites.trained.predictions import Trained

    trained = Trained(results, record, options.trust, data_dir=options.data_dir)
    with warnings.catch_warnings(record=True) as caught:
        table = trained.predictions(pairs=options.pairs, **files)
    for warning in caught:
        print(f"warning: {warning.message}", file=sys.stderr)
    is_new_data = "note" in table
    stems = _input_stems(options.pairs, files) if is_new_data else []
    file_name = "-".join(["predictions", *stems, record.trial_id]) + ".csv"
    path = options.out or results.folder / file_name
    ownership.write(results.folder, path, trials.csv(table))
    model = f"{record.spec.model} ({record.spec.recipe_label}), trained on {record.spec.dataset}"
    print(f"{len(table):,} predictions of {model}, trial {record.trial_id}: {path}")
    _print_remarks(table, trained.classes)
    return 0


def _input_stems(pairs: Path | None, files: Mapping[str, Any]) -> list[str]:
    """Return the names of the new files and sheets, in a form that suits a file's name."""
    inputs = [pairs, *(files.get(key) for key in FILES), *files.get("sheet", ())]
    return [re.sub(r"\W+", "-", Path(name).stem) for name in inputs if name]


def _print_remarks(table: pd.DataFrame, classes: tuple[str, ...]) -> None:
    """Point to the rows that have a note, and to the names that were escaped for spreadsheets."""
    from suites.reporting import trials

    noted_rows = int((table.note != "").sum()) if "note" in table else 0
    if noted_rows:
        rows = counted(noted_rows, "row")
        print(f"See the note on {rows}, with no prediction or a doubtful one.")
    ids = table.filter(["id", "source", "target"]).to_numpy().ravel()
    escaped = [name for name in dict.fromkeys([*classes, *ids]) if name != trials.inert(name)]
    if escaped:
        print(f"Names that begin like a formula have a leading ': {some(escaped)}")


def _reported(results: Results) -> list[tuple[Record, DatasetSummary]]:
    """Return each trial of the report that is in the folder, with what is known of its data."""
    if not results.joined_mark.exists():
        manifest = results.manifest()
        return [(record, manifest.summary_of(record.spec.problem)) for record in results.asked()]
    from suites.reporting import study

    tables = study.joined(results.commands(), results).comparisons
    return [(record, table.summary) for table in tables for record in table.records]


def _best_trial(results: Results, for_new_data: bool) -> Record:
    """Return the trial with the best validation score.

    Scores compare only on the same rows, so it is one of the first split, on the real graph.
    """
    reported = _reported(results)
    records = [record for record, _ in reported if not record.spec.control]
    # A trial of --no-test has no weights.
    records = [record for record in records if record.spec.test] or records
    if for_new_data:  # propagation needs the labelled vertices, which a new graph may lack
        records = [record for record in records if record.spec.layer != "propagation"] or records
    finished = [record for record in records if record.status == "ok"]
    datasets = dict.fromkeys(record.spec.problem for record in finished)
    if len(datasets) > 1:
        raise ValueError(f"these results are of {', '.join(datasets)}: name a trial with --trial")
    if len({(record.spec.data, record.spec.metric) for record in finished}) > 1:
        raise ValueError("these results differ in their data or metric: name a trial with --trial")
    from suites.core import metrics
    from suites.reporting import selection

    contenders = [record for record in finished if record.spec.split == 0]
    if not contenders:
        raise ValueError(f"no trial in {results.folder} has finished")
    if len(contenders) > 1 and not any(
        metrics.present(record.metrics, "validation", record.spec.metric) for record in contenders
    ):
        raise ValueError("these trials have no validation score: name one with --trial")
    (dataset,) = datasets
    # Trials that did not finish count against their model, so they are passed on too.
    first_split = [
        record for record in records if record.spec.problem == dataset and record.spec.split == 0
    ]
    summary = next(summary for record, summary in reported if record is contenders[0])
    return selection.best_trial(first_split, summary.constant)


if __name__ == "__main__":
    sys.exit(cli.command("predict"))
