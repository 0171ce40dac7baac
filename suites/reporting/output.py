"""Everything that is made from a folder's records."""

from __future__ import annotations

from suites import storage
from suites.records import Manifest, Record, Results
from suites.reporting import findings, formats, tables, trials
from suites.reporting.comparison import Comparison, compare


def write(results: Results) -> str:
    """Write the files for the last command's trials, and return the tables for the terminal."""
    manifest, records = results.manifest(), results.asked()
    comparisons, warning = compare(records, manifest), _unfinished(records, manifest)
    trials.write_csv(results, records)
    storage.write(results.folder / "tables.md", _markdown(comparisons, warning))
    storage.write(results.folder / "tables.tex", _latex(comparisons, warning))
    return _terminal(comparisons, warning)


def _unfinished(records: list[Record], manifest: Manifest) -> str:
    asked = set(manifest.trials)
    missing = len(asked - {record.trial_id for record in records})
    if not missing:
        return ""
    return f"The sweep is unfinished: no record yet for {missing:,} of its {len(asked):,} trials."


def _terminal(comparisons: list[Comparison], warning: str) -> str:
    said: set[str] = set()
    parts = []
    for comparison in comparisons:
        parts.append(formats.terminal(tables.results(comparison), said))
        parts.append(formats.wrapped(findings.finding(comparison)))
    return "\n\n".join(filter(None, [*parts, warning]))


def _markdown(comparisons: list[Comparison], warning: str) -> str:
    parts = [warning]
    for comparison in comparisons:
        parts.append(formats.markdown(tables.results(comparison), 2, findings.finding(comparison)))
        parts += [formats.markdown(table, 3) for table in tables.differences(comparison)]
    return "\n\n".join(filter(None, parts)) + "\n"


def _latex(comparisons: list[Comparison], warning: str) -> str:
    parts = [r"% Needs \usepackage{booktabs,graphicx}."]
    for comparison in comparisons:
        lead = f"{findings.finding(comparison)} {warning}"
        parts.append(formats.latex(tables.results(comparison), lead))
        parts += map(formats.latex, tables.differences(comparison))
    return "\n\n".join(parts) + "\n"
