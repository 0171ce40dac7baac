"""Writing a report's files, and its text for the terminal."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

from suites.core import storage
from suites.reporting import appendix, figures, formats, latex, page, summary, trials
from suites.reporting.grid import Table
from suites.reporting.paper.section import Picture
from suites.reporting.report import Report
from suites.store import ownership
from suites.store.results import REPORTS


class _Entry(NamedTuple):
    """A table in a file of tables, with the level of its heading and the sentences that lead it."""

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
    if report.joins_all:
        storage.write(results.joined_mark, "")
    else:
        results.joined_mark.unlink(missing_ok=True)
    _write_tables(report)
    drawn = figures.write(report, trusted)
    _write_section(report, drawn)
    results.write("report.html", page.html(report, drawn))
    return "\n\n".join(filter(None, [*_for_terminal(report), report.warning]))


def _write_tables(report: Report) -> None:
    paper = [_Entry(report.paper_table)] if report.paper_table else []
    skills = [_Entry(report.skills.table("tab:thetasx-skills"))] if report.skills else []
    rest = [*skills, *_detailed_entries(report)]

    # With one comparison, the paper's table would only repeat that one's.
    in_markdown = paper + rest if len(report.on_data) > 1 else rest
    markdown = [report.warning, *(formats.markdown(*entry) for entry in in_markdown)]
    report.results.write("tables.md", "\n\n".join(filter(None, markdown)) + "\n")
    for name, entries in {"paper.tex": paper + skills, "tables.tex": paper + rest}.items():
        floats = [
            latex.table(table, f"{lead} {report.warning}".strip()) for table, _, lead in entries
        ]
        report.results.write(name, "\n\n".join([latex.PREAMBLE, *floats]) + "\n")


def _write_section(report: Report, drawn: figures.Figures) -> None:
    pictures = [
        Picture(saved.stem, saved.caption, saved.subject, saved.is_wide)
        for saved in drawn.charts.get("paper", {}).values()
    ]
    files, folder = report.for_paper.files(pictures), report.results.folder
    for name, text in files.items():
        report.results.write(name, text)
    for path in folder.glob("tables/[!.]*.tex"):
        if path.relative_to(folder).as_posix() not in files and ownership.is_ours(folder, path):
            path.unlink()  # it is of an earlier command


def _detailed_entries(report: Report) -> Iterator[_Entry]:
    for ranks in report.rank_sections:
        yield _Entry(ranks.table, 3, ranks.finding)
    for table in report.recipe_tables:
        yield _Entry(table, 3)
    for section in report.sections:
        yield _Entry(section.results, 2, " ".join(section.points))
        if section.settings:
            yield _Entry(section.settings, 3)
    if report.equivalence:
        yield _Entry(report.equivalence)


def _for_terminal(report: Report) -> Iterator[str]:
    if report.answers:
        for answer in report.answers:
            yield formats.wrapped(f"{answer.question} {answer.short}", "  ")
        return
    notes_shown: set[str] = set()
    if report.skills:
        yield formats.terminal(report.skills.table(), notes_shown)
    main = [section for section in report.sections if section.is_main]
    for section in main:
        yield formats.terminal(section.results, notes_shown)
        yield "\n".join(map(formats.wrapped, section.points))
    has_several_datasets = len({comparison.dataset for comparison in report.on_data}) > 1
    if report.paper_table and (has_several_datasets or main != report.sections):
        yield formats.terminal(dataclasses.replace(report.paper_table, notes=[]), notes_shown)
    for ranks in report.rank_sections:
        yield formats.wrapped(ranks.finding)
    yield appendix.equivalence_sentence(report.comparisons)
