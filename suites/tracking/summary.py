"""A sweep in MLflow: its summary run, with the report attached, and the views of its trials."""

from __future__ import annotations

import collections
import hashlib
import re
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from suites.core.identity import digest
from suites.core.records import Manifest, Record, Results
from suites.reporting import figures, findings, formats
from suites.reporting.comparison import Comparison, compare
from suites.tracking import views
from suites.tracking.stores import Tracker

ATTACHED = ("report.html", "tables.md", "tables.tex", "results.csv", "experiment.toml")


def log(tracker: Tracker, results: Results) -> dict[str, str]:
    """Bring the store up to date, and return the paths of its links by their titles."""
    manifest, records = results.manifest(), results.asked()
    comparisons, sweep = compare(records, manifest), digest(sorted(set(manifest.trials)))[:12]
    links = {}
    with tracker.lock:
        _mark_trials(tracker, comparisons, sweep)
        for view in views.views(comparisons, sweep):
            tracker.client.set_experiment_tag(tracker.experiment_id, *view.tag)
            links[view.title] = view.path(tracker.experiment_id)
        run = _summary(tracker, results.folder, manifest, comparisons, sweep)
    page = f"/#/experiments/{tracker.experiment_id}/runs/{run}/artifacts/report.html"
    return links | {"the report": f"{page}?workflowType=machine_learning"}


def _mark_trials(tracker: Tracker, comparisons: Sequence[Comparison], sweep: str) -> None:
    """A trial can belong to several sweeps. Its marks are those of the one summarised last."""
    from mlflow.entities import Metric, RunTag

    runs = {run.data.tags["trial_id"]: run for run in tracker.runs("tags.kind = 'trial'")}
    now = int(1e3 * time.time())
    for comparison, mark in views.marks(comparisons, sweep).items():
        for row in comparison.rows:
            logged = [record for record in row.records if record.trial_id in runs]
            lead = next((record for record in logged if record.status == "ok"), None)
            for record in logged:
                run, leads = runs[record.trial_id], record is lead
                tags = {"sweep": sweep, "row": row.label, views.LEADS: mark if leads else ""}
                values = views.by_model(comparison, row) if leads else {}
                new_tags = [RunTag(k, v) for k, v in tags.items() if run.data.tags.get(k, "") != v]
                new_metrics = [
                    Metric(name, value, now, 0)
                    for name, value in values.items()
                    if run.data.metrics.get(name) != value
                ]
                if new_tags or new_metrics:
                    tracker.client.log_batch(run.info.run_id, new_metrics, tags=new_tags)


def _summary(
    tracker: Tracker, folder: Path, manifest: Manifest, comparisons: list[Comparison], sweep: str
) -> str:
    """A sweep keeps its run, whose links and tags a user may rely on, when its report changes."""
    from mlflow.entities import Metric, Param, RunTag

    records = [record for comparison in comparisons for record in comparison.records]
    files = [folder / name for name in ATTACHED if (folder / name).exists()]
    contents = [hashlib.sha256(path.read_bytes()).hexdigest() for path in files]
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
    said = [f"{one.title}: {findings.finding(one)}" for one in comparisons]
    said = [findings.unfinished(records, manifest), *said]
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
    for path in files:
        client.log_artifact(run.info.run_id, str(path))
    for path in figures.ours(folder / "figures"):
        client.log_artifact(run.info.run_id, str(path), "figures")
    client.set_tag(run.info.run_id, "checksum", checksum)
    client.set_terminated(run.info.run_id)
    return str(run.info.run_id)


def _name(manifest: Manifest, records: list[Record]) -> str:
    models = {record.spec["model"] for record in records}
    sizes = findings.counted(len(models), "model"), findings.counted(len(records), "trial")
    return " · ".join(["summary", manifest.suite, *sizes])


def _metrics(comparisons: list[Comparison], records: list[Record]) -> Iterator[tuple[str, float]]:
    """None has a trial's metric's name, so a chart or a search of trials never takes them in."""
    for status, count in collections.Counter(record.status for record in records).items():
        yield f"summary/trials_{status}", count
    seen: collections.Counter[str] = collections.Counter()
    for comparison in comparisons:
        for row in (row for row in comparison.rows if row.estimate):
            # MLflow refuses most punctuation in a key.
            parts = comparison.dataset, comparison.recipe, row.label
            key = "/".join(re.sub(r"[^\w-]+", "_", part)[:60] for part in parts)
            seen[key] += 1
            again = f"-{seen[key]}" if seen[key] > 1 else ""
            metric = comparison.metric
            yield f"summary/mean_{metric.name}/{key}{again}", row.mean / metric.scale
