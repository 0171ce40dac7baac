"""A sweep in MLflow: its summary run, with the report attached, and the views of its trials."""

from __future__ import annotations

import collections
import contextlib
import hashlib
import re
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from suites.core.identity import digest
from suites.core.messages import counted
from suites.reporting import figures, formats, page
from suites.reporting.comparison import Comparison, slugs
from suites.reporting.report import Report
from suites.store.manifests import Manifest
from suites.store.records import Record
from suites.tracking import views
from suites.tracking.stores import Tracker

ATTACHED = ("report.html", *page.FILES, "experiment.toml")
# This tag is on the one trial of each row that carries the row's figures.
LEADS = "leads"


class Logged(NamedTuple):
    """What a store has of a sweep.

    `files` are those of its summary run, by path, and `pages` the paths of those to look at, by
    title. `attached` has MLflow's own address of each page, and `runs` that of its list of trials.
    """

    files: dict[str, bytes]
    pages: dict[str, str]
    attached: dict[str, str]
    runs: str


def log(tracker: Tracker, report: Report) -> Logged:
    """Bring the store up to date."""
    manifest, comparisons, folder = report.manifest, report.comparisons, report.results.folder
    experiment = tracker.experiment_id
    sweep = digest(sorted(set(manifest.trials)))[:12]
    names = [*ATTACHED, *(f"tables/{name}.tex" for name in report.for_paper.tables)]
    paths = [*(folder / name for name in names), *figures.ours(folder / "figures")]
    files = {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in paths if path.exists()
    }
    with tracker.lock:
        runs = _mark_trials(tracker, comparisons, sweep)
        extra_pages = [*views.charts(report), views.trials(comparisons, experiment, runs)]
        files |= {view.path: view.html.encode() for view in extra_pages}
        run = _log_summary(tracker, files, report, sweep)
    pages = {"the report": "report.html"} | {view.title: view.path for view in extra_pages}
    attached = {
        title: views.address(experiment, f"/{run}/artifacts/{path}")
        for title, path in pages.items()
    }
    list_of_runs = views.address(
        experiment,
        searchFilter=f"tags.sweep = '{sweep}'",
        orderByKey="tags.`mlflow.runName`",
        orderByAsc="true",
    )
    return Logged(files, pages, attached, list_of_runs)


@contextlib.contextmanager
def unpacked(files: Mapping[str, bytes]) -> Iterator[str]:
    """Yield a temporary folder that holds these files."""
    with tempfile.TemporaryDirectory(prefix="thetasx-") as folder:
        for name, content in files.items():
            path = Path(folder, name)
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(content)
        yield folder


def _mark_trials(tracker: Tracker, comparisons: Sequence[Comparison], sweep: str) -> dict[str, str]:
    """Tag each trial's run with its sweep and its row, and return the runs' ids by trial.

    A trial can belong to several sweeps. Its tags are those of the one summarised last.
    """
    runs = {run.data.tags["trial_id"]: run for run in tracker.runs("tags.kind = 'trial'")}
    for comparison, slug in slugs(comparisons).items():
        for row in comparison.rows:
            logged = [record for record in row.records if record.trial_id in runs]
            lead = next((record for record in logged if record.status == "ok"), None)
            for record in logged:
                tags, values = {"sweep": sweep, "row": row.label, LEADS: ""}, {}
                if record is lead:
                    tags[LEADS], values = f"{slug}-{sweep}", views.by_model(comparison, row)
                if record.equivalence:  # as text, since MLflow's table cuts an exponent off
                    tags["equivalence"] = f"{record.metrics['equivalence_error']:.1e} pass"
                _update_run(tracker, runs[record.trial_id], tags, values)
    return {trial: run.info.run_id for trial, run in runs.items()}


def _update_run(tracker: Tracker, run: Any, tags: dict[str, str], values: dict[str, float]) -> None:
    """Log those of the tags and the metrics that the run does not have yet."""
    from mlflow.entities import RunTag

    new_tags = [
        RunTag(key, text) for key, text in tags.items() if run.data.tags.get(key, "") != text
    ]
    new_metrics = _new_metrics(run, values)
    if new_tags or new_metrics:
        tracker.client.log_batch(run.info.run_id, new_metrics, tags=new_tags)


def _new_metrics(run: Any, values: dict[str, float]) -> list[Any]:
    from mlflow.entities import Metric

    now = int(1e3 * time.time())
    return [
        Metric(name, value, now, 0)
        for name, value in values.items()
        if run.data.metrics.get(name) != value
    ]


def _log_summary(tracker: Tracker, files: dict[str, bytes], report: Report, sweep: str) -> str:
    """Bring the sweep's summary run up to date, and return its id.

    When its report changes, a sweep keeps its run, whose links and tags a user may rely on.
    """
    from mlflow.entities import Param, RunTag

    manifest, comparisons = report.manifest, report.comparisons
    records = [record for comparison in comparisons for record in comparison.records]
    contents = [hashlib.sha256(content).hexdigest() for content in files.values()]
    checksum = digest([*contents, *(record.checksum for record in records)])
    values = dict(_metrics(comparisons, records))
    # A metric can't be taken back, so a run that counts a failure since mended has to go.
    run = tracker.current(
        f"tags.sweep = '{sweep}' and tags.kind = 'summary'",
        lambda data: data.metrics.keys() <= values.keys(),
    )
    if run and run.info.status == "FINISHED" and run.data.tags.get("checksum") == checksum:
        return str(run.info.run_id)

    client: Any = tracker.client
    if run is None:
        run = client.create_run(tracker.experiment_id, None, {"kind": "summary", "sweep": sweep})
    paragraphs = filter(None, [report.warning, *_findings(report)])
    note = "\n\n".join(map(formats.in_markdown, paragraphs))[:5000]
    params = {"suite": manifest.suite, "command": manifest.command[:5000]}
    client.log_batch(
        run.info.run_id,
        _new_metrics(run, values),
        [Param(key, value) for key, value in params.items() if key not in run.data.params],
        [RunTag("mlflow.note.content", note), RunTag("mlflow.runName", _name(manifest, records))],
    )
    with unpacked(files) as folder:
        client.log_artifacts(run.info.run_id, folder)
    client.set_tag(run.info.run_id, "checksum", checksum)
    client.set_terminated(run.info.run_id)
    return str(run.info.run_id)


def _findings(report: Report) -> list[str]:
    if report.answers:
        return [f"{answer.question} {answer.short}" for answer in report.answers]
    paragraphs = [
        f"{section.comparison.title}: {' '.join(section.points)}" for section in report.sections
    ]
    if skills := report.skills:
        for name in skills.rows:
            scores = [f"{skill} {score:.2f}" for skill, score in skills.scores(name).items()]
            paragraphs.append(f"{name}: {', '.join(scores) or 'no score'}.")
    return paragraphs


def _name(manifest: Manifest, records: list[Record]) -> str:
    models = {record.spec.model for record in records}
    sizes = counted(len(models), "model"), counted(len(records), "trial")
    return " · ".join(["summary", manifest.suite, *sizes])


def _metrics(comparisons: list[Comparison], records: list[Record]) -> Iterator[tuple[str, float]]:
    """Yield the summary run's metrics: the numbers of trials, and the rows' means.

    None has the name of a trial's metric, so a chart or a search of trials never takes them in.
    MLflow can't mark a number, so a row that can't lead has no mean here. The run's note names it.
    """
    for status, count in collections.Counter(record.status for record in records).items():
        yield f"summary/trials_{status}", count
    uses: collections.Counter[str] = collections.Counter()
    for comparison in comparisons:
        for row in (row for row in comparison.ordered if row.can_lead):
            # MLflow refuses most punctuation in a key.
            parts = comparison.dataset, comparison.protocol, row.label
            key = "/".join(re.sub(r"[^\w-]+", "_", part)[:60] for part in parts)
            uses[key] += 1
            suffix = f"-{uses[key]}" if uses[key] > 1 else ""
            metric = comparison.metric
            yield f"summary/mean_{metric.name}/{key}{suffix}", row.mean / metric.scale
