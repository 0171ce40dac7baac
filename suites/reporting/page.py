"""`report.html`: one file, with no script and no link that it needs in order to show."""

from __future__ import annotations

import base64
import collections
from collections.abc import Sequence
from importlib import resources

import jinja2

from suites.core.records import Manifest
from suites.reporting import appendix, findings, tables
from suites.reporting.comparison import Comparison
from suites.reporting.figures import Figures


def html(
    manifest: Manifest, comparisons: Sequence[Comparison], figures: Figures, experiment: str
) -> str:
    """`experiment` is the text of the resolved TOML file."""
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    template = resources.files(__package__).joinpath("report.html").read_text("utf-8")
    records = [record for comparison in comparisons for record in comparison.records]
    sections = [
        {
            "title": comparison.title,
            "finding": findings.finding(comparison),
            "results": tables.results(comparison),
            "differences": tables.differences(comparison),
            "settings": appendix.settings(comparison),
            "figures": figures.charts[comparison],
        }
        for comparison in comparisons
    ]
    return environment.from_string(template).render(
        manifest=manifest,
        warning=findings.unfinished(records, manifest),
        statuses=collections.Counter(record.status for record in records),
        overview=appendix.overview(comparisons),
        recipes=list(appendix.recipes(comparisons)),
        sections=sections,
        equivalence=appendix.equivalence(comparisons),
        allocations=figures.allocations,
        provenance=appendix.provenance(records),
        experiment=experiment,
    )
