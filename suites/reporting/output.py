"""Everything that is made from a folder's records."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator

from suites.core import storage
from suites.core.messages import unknown
from suites.core.records import Results
from suites.reporting import (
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
from suites.reporting.tables import Table


def write(results: Results, *, trusted: bool = True, against: str | None = None) -> str:
    """Write the files for the last command's trials, and return the tables for the terminal.

    Drawing the S of a user's layer runs its code from the records, and happens only if `trusted`.
    `against` replaces the manifest's.
    """
    folder, manifest, records = results.folder, results.manifest(), results.asked()
    if against is not None:
        manifest = dataclasses.replace(manifest, against=against)
    comparisons = compare(records, manifest, results)
    if against and not any(one.reference for one in comparisons):
        names = dict.fromkeys(row.key for one in comparisons for row in one.scored)
        raise unknown("row for --against", against, names)
    warning, rankings = findings.unfinished(records, manifest), list(ranks.rankings(comparisons))
    storage.write(folder / "results.csv", trials.csv(trials.frame(records, manifest.tuned)))
    storage.write(folder / "summary.csv", trials.csv(summary.frame(comparisons)))

    label = "tab:" + "-".join(re.findall(r"[a-z0-9]+", f"thetasx {manifest.suite}".lower()))
    paper = overview.paper(comparisons, label)
    every = list(_tables(comparisons, rankings))
    first = [(paper, 2, "")] if paper else []
    markdown = [formats.markdown(*one) for one in first * (len(comparisons) > 1) + every]
    storage.write(folder / "tables.md", "\n\n".join(filter(None, [warning, *markdown])) + "\n")
    for name, some in {"paper.tex": first, "tables.tex": first + every}.items():
        latex = [formats.latex(table, f"{lead} {warning}".strip()) for table, _, lead in some]
        storage.write(folder / name, "\n\n".join([formats.PREAMBLE, *latex]) + "\n")

    drawn = figures.write(folder / "figures", comparisons, rankings, trusted)
    toml = folder / "experiment.toml"
    experiment = toml.read_text("utf-8", "replace") if toml.exists() else ""
    html = page.html(manifest, comparisons, rankings, drawn, experiment)
    storage.write(folder / "report.html", html)
    return _terminal(comparisons, rankings, warning)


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
    if equivalence := appendix.equivalence(comparisons):
        yield equivalence, 2, ""


def _terminal(comparisons: list[Comparison], rankings: list[Ranking], warning: str) -> str:
    said: set[str] = set()
    parts = []
    for comparison in comparisons:
        parts.append(formats.terminal(tables.results(comparison), said))
        parts.append("\n".join(map(formats.wrapped, findings.points(comparison))))
    if len({one.dataset for one in comparisons}) > 1 and (both := overview.paper(comparisons)):
        parts.append(formats.terminal(dataclasses.replace(both, notes=[]), said))
    parts += [formats.wrapped(findings.ranked(one)) for one in rankings]
    return "\n\n".join(filter(None, [*parts, appendix.checked(comparisons), warning]))
