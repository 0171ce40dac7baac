"""Everything that is made from a folder's records."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator

from suites.core.messages import unknown
from suites.reporting import (
    answers,
    appendix,
    figures,
    findings,
    formats,
    overview,
    page,
    ranks,
    summary,
    tables,
    trials,
)
from suites.reporting.comparison import Comparison, compare
from suites.reporting.ranks import Ranking
from suites.reporting.skills import Map
from suites.reporting.tables import Table
from suites.store import ownership
from suites.store.records import REPORTS, Results


def write(results: Results, *, trusted: bool = True, against: str | None = None) -> str:
    """Write the files for the last command's trials, and return the tables for the terminal.

    Drawing the S of a user's layer runs its code from the records, and happens only if `trusted`.
    `against` replaces the manifest's.
    """
    folder, manifest, records = results.folder, results.manifest(), results.asked()
    ownership.require(folder, [folder / name for name in REPORTS])
    if against is not None:
        manifest = dataclasses.replace(manifest, against=against)
    comparisons = compare(records, manifest, results)
    if against and not any(one.reference for one in comparisons):
        names = dict.fromkeys(row.key for one in comparisons for row in one.scored)
        raise unknown("row for --against", against, names)
    results.write("results.csv", trials.csv(trials.frame(records, manifest.tuned)))
    results.write("summary.csv", trials.csv(summary.frame(comparisons)))
    skills, others = Map.among(comparisons)
    warning, rankings = findings.unfinished(records, manifest), list(ranks.rankings(others))

    label = "tab:" + "-".join(re.findall(r"[a-z0-9]+", f"thetasx {manifest.suite}".lower()))
    first = [(table, 2, "") for table in [overview.paper(others, label)] if table]
    maps = [(skills.table("tab:thetasx-skills"), 2, "")] if skills else []
    every = [*maps, *_tables(others, rankings)]
    every += [(table, 2, "") for table in [appendix.equivalence(comparisons)] if table]
    markdown = [formats.markdown(*one) for one in first * (len(others) > 1) + every]
    results.write("tables.md", "\n\n".join(filter(None, [warning, *markdown])) + "\n")
    for name, some in {"paper.tex": first + maps, "tables.tex": first + every}.items():
        latex = [formats.latex(table, f"{lead} {warning}".strip()) for table, _, lead in some]
        results.write(name, "\n\n".join([formats.PREAMBLE, *latex]) + "\n")

    drawn = figures.write(folder / "figures", comparisons, rankings, trusted, manifest.assessed)
    html = page.html(manifest, comparisons, rankings, drawn, manifest.config)
    results.write("report.html", html)
    if manifest.assessed:
        said = answers.answers(manifest.assessed, comparisons)
        parts = [formats.wrapped(f"{one.question} {one.short}", "  ") for one in said]
    else:
        parts = [*_terminal(skills, others, rankings), appendix.checked(comparisons)]
    return "\n\n".join(filter(None, [*parts, warning]))


def _tables(
    comparisons: list[Comparison], rankings: list[Ranking]
) -> Iterator[tuple[Table, int, str]]:
    """Each with the level of its heading, and the sentences that lead it."""
    yield from ((overview.ranks(one), 3, findings.ranked(one)) for one in rankings)
    yield from ((table, 3, "") for table in overview.recipes(comparisons))
    for comparison in comparisons:
        yield tables.results(comparison), 2, findings.finding(comparison)
        if settings := appendix.settings(comparison):
            yield settings, 3, ""


def _terminal(
    skills: Map | None, comparisons: list[Comparison], rankings: list[Ranking]
) -> list[str]:
    said: set[str] = set()
    parts = [formats.terminal(skills.table(), said)] if skills else []
    for comparison in comparisons:
        parts.append(formats.terminal(tables.results(comparison), said))
        parts.append("\n".join(map(formats.wrapped, findings.points(comparison))))
    if len({one.dataset for one in comparisons}) > 1 and (both := overview.paper(comparisons)):
        parts.append(formats.terminal(dataclasses.replace(both, notes=[]), said))
    return parts + [formats.wrapped(findings.ranked(one)) for one in rankings]
