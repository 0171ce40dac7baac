"""Writing a report's files, and its text for the terminal."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator
from typing import NamedTuple

from suites.reporting import (
    appendix,
    figures,
    findings,
    formats,
    overview,
    page,
    summary,
    tables,
    trials,
)
from suites.reporting.report import Report
from suites.reporting.tables import Table
from suites.store import ownership
from suites.store.results import REPORTS


class Section(NamedTuple):
    """A table, the level of its heading, and the sentences that lead it."""

    table: Table
    level: int = 2
    lead: str = ""


def write(report: Report, *, trusted: bool = True) -> str:
    """Write the files, and return the tables for the terminal.

    Drawing the S of a user's layer runs its code from the records, and happens only if `trusted`.
    """
    results = report.results
    ownership.require(results.folder, [results.folder / name for name in REPORTS])
    results.write("results.csv", trials.csv(trials.frame(report.records, report.manifest.searched)))
    results.write("summary.csv", trials.csv(summary.frame(report.comparisons)))
    _write_tables(report)
    results.write("report.html", page.html(report, figures.write(report, trusted)))
    return "\n\n".join(filter(None, [*_for_terminal(report), report.warning]))


def _write_tables(report: Report) -> None:
    words = re.findall(r"[a-z0-9]+", f"thetasx {report.manifest.suite}".lower())
    main_table = overview.paper(report.on_data, "tab:" + "-".join(words))
    main = [Section(main_table)] if main_table else []
    skills = [Section(report.skills.table("tab:thetasx-skills"))] if report.skills else []
    rest = [*skills, *_sections(report)]

    # With one comparison, the main table would only repeat that one's.
    sections = main + rest if len(report.on_data) > 1 else rest
    markdown = [report.warning, *(formats.markdown(*section) for section in sections)]
    report.results.write("tables.md", "\n\n".join(filter(None, markdown)) + "\n")
    for name, sections in {"paper.tex": main + skills, "tables.tex": main + rest}.items():
        latex = [
            formats.latex(section.table, f"{section.lead} {report.warning}".strip())
            for section in sections
        ]
        report.results.write(name, "\n\n".join([formats.PREAMBLE, *latex]) + "\n")


def _sections(report: Report) -> Iterator[Section]:
    for ranking in report.rankings:
        yield Section(overview.ranks(ranking), 3, findings.ranked(ranking))
    for table in overview.recipes(report.on_data):
        yield Section(table, 3)
    for comparison in report.on_data:
        yield Section(tables.results(comparison), 2, findings.finding(comparison))
        if settings := appendix.settings(comparison):
            yield Section(settings, 3)
    if equivalence := appendix.equivalence(report.comparisons):
        yield Section(equivalence)


def _for_terminal(report: Report) -> Iterator[str]:
    if report.answers:
        for answer in report.answers:
            yield formats.wrapped(f"{answer.question} {answer.short}", "  ")
        return
    notes_shown: set[str] = set()
    if report.skills:
        yield formats.terminal(report.skills.table(), notes_shown)
    for comparison in report.on_data:
        yield formats.terminal(tables.results(comparison), notes_shown)
        yield "\n".join(map(formats.wrapped, findings.points(comparison)))
    main_table = overview.paper(report.on_data)
    if main_table and len({comparison.dataset for comparison in report.on_data}) > 1:
        yield formats.terminal(dataclasses.replace(main_table, notes=[]), notes_shown)
    for ranking in report.rankings:
        yield formats.wrapped(findings.ranked(ranking))
    yield appendix.checked(report.comparisons)
