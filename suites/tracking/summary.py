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
from suites.reporting import figures, findings, formats, page
from suites.reporting.comparison import Comparison, slugs
from suites.reporting.report import Report
from suites.store.manifests import Manifest
from suites.store.records import Record
from suites.tracking import views
from suites.tracking.stores import Tracker

ATTACHED = ("report.html", *page.FILES, "experiment.toml")
# The tag of the one trial of each row that carries the row's figures.
LEADS = "leads"


class Logged(NamedTuple):
    """A sweep in a store. `files` are those of its summary run, by path, and `pages` the paths of
    those to look at, by title. `attached` has MLflow's own address of each, and `runs` that of its
    list of the trials."""

    files: dict[str, bytes]
    pages: dict[str, str]
    attached: dict[str, str]
    runs: str


def log(tracker: Tracker, report: Report) -> Logged:
    """Bring the store up to date."""
    manifest, comparisons, folder = report.manifest, report.comparisons, report.results.folder
    experiment = tracker.experiment_id
    sweep = digest(sorted(set(manifest.trials)))[:12]
    paths = [*(folder / name for name in ATTACHED), *figures.ours(folder / "figures")]
    files = {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in paths if path.exists()
    }
    with tracker.lock:
        runs = _mark_trials(tracker, comparisons, sweep)
        made = [
            *views.charts(folder, report.on_data),
            views.trials(comparisons, experiment, runs),
        ]
        files |= {one.path: one.html.encode() for one in made}
        run = _summary(tracker, files, report, sweep)
    pages = {"the report": "report.html"} | {one.title: one.path for one in made}
    attached = {t: views.address(experiment, f"/{run}/artifacts/{p}") for t, p in pages.items()}
    listed = views.address(
        experiment, searchFilter=f"tags.sweep = '{sweep}'", orderByKey="tags.`mlflow.runName`",
        orderByAsc="true",
    )  # fmt: skip
    return Logged(files, pages, attached, listed)


@contextlib.contextmanager
def unpacked(files: Mapping[str, bytes]) -> Iterator[str]:
    """A folder that holds these files."""
    with tempfile.TemporaryDirectory(prefix="thetasx-") as folder:
        for name, content in files.items():
            (path := Path(folder, name)).parent.mkdir(exist_ok=True)
            path.write_bytes(content)
        yield folder


def _mark_trials(tracker: Tracker, comparisons: Sequence[Comparison], sweep: str) -> dict[str, str]:
    """A trial can belong to several sweeps. Its marks are those of the one summarised last.

    Returns the id of each trial's run.
    """
    from mlflow.entities import Metric, RunTag

    runs = {run.data.tags["trial_id"]: run for run in tracker.runs("tags.kind = 'trial'")}
    now = int(1e3 * time.time())
    for comparison, slug in slugs(comparisons).items():
        for row in comparison.rows:
            logged = [record for record in row.records if record.trial_id in runs]
            lead = next((record for record in logged if record.status == "ok"), None)
            for record in logged:
                run, leads = runs[record.trial_id], record is lead
                tags = {"sweep": sweep, "row": row.label, LEADS: f"{slug}-{sweep}" * leads}
                if record.equivalence:  # as text, since MLflow's table cuts an exponent off
                    tags["equivalence"] = f"{record.metrics['equivalence_error']:.1e} pass"
                values = views.by_model(comparison, row) if leads else {}
                new_tags = [RunTag(k, v) for k, v in tags.items() if run.data.tags.get(k, "") != v]
                new_metrics = [
                    Metric(name, value, now, 0)
                    for name, value in values.items()
                    if run.data.metrics.get(name) != value
                ]
                if new_tags or new_metrics:
                    tracker.client.log_batch(run.info.run_id, new_metrics, tags=new_tags)
    return {trial: run.info.run_id for trial, run in runs.items()}


def _summary(
    tracker: Tracker,
    files: dict[str, bytes],
    report: Report,
    sweep: str,
) -> str:
    """A sweep keeps its run, whose links and tags a user may rely on, when its report changes."""
    from mlflow.entities import Metric, Param, RunTag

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
    said = [report.warning, *_findings(report)]
    note = "\n\n".join(map(formats.in_markdown, filter(None, said)))[:5000]
    params, now = {"suite": manifest.suite, "command": manifest.command[:5000]}, time.time()
    client.log_batch(
        run.info.run_id,
        [
            Metric(k, v, int(1e3 * now), 0)
            for k, v in values.items()
            if run.data.metrics.get(k) != v
        ],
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
    skills, others = report.skills, report.on_data
    said = [f"{one.title}: {findings.finding(one)}" for one in others]
    if skills is None:
        return said
    for name in skills.rows:
        scores = [f"{skill} {score:.2f}" for skill, score in skills.scores(name).items()]
        said.append(f"{name}: {', '.join(scores) or 'no score'}.")
    return said


def _name(manifest: Manifest, records: list[Record]) -> str:
    models = {record.spec.model for record in records}
    sizes = findings.counted(len(models), "model"), findings.counted(len(records), "trial")
    return " · ".join(["summary", manifest.suite, *sizes])


def _metrics(comparisons: list[Comparison], records: list[Record]) -> Iterator[tuple[str, float]]:
    """None has a trial's metric's name, so a chart or a search of trials never takes them in.

    MLflow can't mark a number, so a row that can't lead has no mean here. The run's note names it.
    """
    for status, count in collections.Counter(record.status for record in records).items():
        yield f"summary/trials_{status}", count
    seen: collections.Counter[str] = collections.Counter()
    for comparison in comparisons:
        for row in (row for row in comparison.ordered if row.can_lead):
            # MLflow refuses most punctuation in a key.
            parts = comparison.dataset, comparison.recipe, row.label
            key = "/".join(re.sub(r"[^\w-]+", "_", part)[:60] for part in parts)
            seen[key] += 1
            again = f"-{seen[key]}" if seen[key] > 1 else ""
            metric = comparison.metric
            yield f"summary/mean_{metric.name}/{key}{again}", row.mean / metric.scale
