"""Logging to MLflow while a sweep runs."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Callable
from pathlib import Path

from suites.reporting.report import Report
from suites.store.records import Record
from suites.tracking import summary
from suites.tracking.stores import Tracker, cause, refusal


class SafeTracker:
    """A tracker that outlives its store: if that fails, it says so once and the sweep goes on."""

    def __init__(self, uri: str, folder: Path, suite: str, name: str = "") -> None:
        self.folder = folder
        self.tracker: Tracker | None = None
        try:
            self.tracker = Tracker(uri, folder, suite, name)
        except ModuleNotFoundError as error:
            raise ValueError(f"{error}: pip install mlflow, or pass --no-tracking") from error
        except Exception as error:
            if not uri.startswith("http"):
                raise refusal(uri or str(folder / "mlflow.db"), error) from error
            self._give_up(error)

    @property
    def is_working(self) -> bool:
        return self.tracker is not None

    def log(self, record: Record) -> None:
        self._attempt(lambda tracker: tracker.log(record))

    def summarise(self, report: Report) -> None:
        self._attempt(lambda tracker: summary.log(tracker, report))

    def _attempt(self, work: Callable[[Tracker], object]) -> None:
        try:
            if self.tracker:
                work(self.tracker)
        except Exception as error:
            self._give_up(error)

    def _give_up(self, error: Exception) -> None:
        self.tracker = None
        print(
            f"MLflow can't be used ({cause(error)}). The records are safe; to log them "
            f"later: python -m suites.sync --out {shlex.quote(str(self.folder))}",
            file=sys.stderr,
        )
