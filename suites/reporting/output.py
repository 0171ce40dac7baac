"""Everything that is made from a folder's records."""

from __future__ import annotations

from collections.abc import Iterator

from suites.core import storage
from suites.core.records import Results
from suites.reporting import appendix, figures, findings, formats, page, tables, trials
from suites.reporting.comparison import Comparison, compare
from suites.reporting.tables import Table


def write(results: Results, *, trusted: bool = True) -> str:
    """Write the files for the last command's trials, and return the tables for the terminal.

    Drawing the S of a user's layer runs its code from the records, and happens only if `trusted`.
    """
    folder, manifest, records = results.folder, results.manifest(), results.asked()
    comparisons, warning = compare(records, manifest), findings.unfinished(records, manifest)
    storage.write(folder / "results.csv", trials.csv(trials.frame(records, manifest.tuned)))
    every = list(_tables(comparisons))
    markdown = [warning, *(formats.markdown(*one) for one in every)]
    storage.write(folder / "tables.md", "\n\n".join(filter(None, markdown)) + "\n")
    latex = [formats.latex(table, f"{lead} {warning}") for table, _, lead in every]
    storage.write(folder / "tables.tex", "\n\n".join([formats.PREAMBLE, *latex]) + "\n")

    drawn = figures.write(folder / "figures", comparisons, trusted)
    toml = folder / "experiment.toml"
    experiment = toml.read_text("utf-8", "replace") if toml.exists() else ""
    storage.write(folder / "report.html", page.html(manifest, comparisons, drawn, experiment))
    return _terminal(comparisons, warning)


def _tables(comparisons: list[Comparison]) -> Iterator[tuple[Table, int, str]]:
    """Each with the level of its heading, and the sentences that lead it."""
    if overview := appendix.overview(comparisons):
        yield overview, 2, ""
    yield from ((table, 3, "") for table in appendix.recipes(comparisons))
    for comparison in comparisons:
        yield tables.results(comparison), 2, findings.finding(comparison)
        yield from ((table, 3, "") for table in tables.differences(comparison))
        if settings := appendix.settings(comparison):
            yield settings, 3, ""
    if equivalence := appendix.equivalence(comparisons):
        yield equivalence, 2, ""


def _terminal(comparisons: list[Comparison], warning: str) -> str:
    said: set[str] = set()
    parts = []
    for comparison in comparisons:
        parts.append(formats.terminal(tables.results(comparison), said))
        parts.append(formats.wrapped(findings.finding(comparison)))
    if len({one.dataset for one in comparisons}) > 1 and (both := appendix.overview(comparisons)):
        parts.append(formats.terminal(both, said))
    return "\n\n".join(filter(None, [*parts, warning]))
