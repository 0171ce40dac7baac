"""`report.html`: one file, with no link that it needs in order to show."""

from __future__ import annotations

import base64
import collections
import hashlib

import jinja2

from suites.reporting import appendix, findings, overview, tables
from suites.reporting.figures import Figures
from suites.reporting.report import Report

# Beside the page, each with what it holds.
FILES = {
    "summary.csv": "the tables' rows",
    "results.csv": "every trial",
    "paper.tex": "the table for a paper",
    "tables.tex": "every table",
    "tables.md": "every table",
}
HEADINGS = {
    "differences": "Gaps with intervals",
    "sweep": "The sweep",
    "scores": "Scores with intervals",
    "costs": "Against parameters and time",
    "curves": "Learning curves",
}
# MLflow shows a page from a blob in a sandbox, where no link leads anywhere. So there a section is
# scrolled to, and a file's link becomes its name in MLflow's own list.
IN_MLFLOW = """
if (location.protocol === "blob:") {
  for (const link of document.querySelectorAll("a[href]")) {
    const to = link.getAttribute("href");
    if (to[0] !== "#") link.removeAttribute("href");
    else link.addEventListener("click", event => {
      event.preventDefault();
      document.getElementById(to.slice(1)).scrollIntoView();
    });
  }
  for (const hint of document.querySelectorAll(".in-mlflow")) hint.hidden = false;
}
"""


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def render(template: str, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"), autoescape=True,
        undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True,
    )  # fmt: skip
    environment.filters["base64"] = _base64
    script = {"script": IN_MLFLOW, "digest": _base64(hashlib.sha256(IN_MLFLOW.encode()).digest())}
    return environment.get_template(template).render(**script, **values)


def html(report: Report, figures: Figures) -> str:
    manifest, records, comparisons = report.manifest, report.records, report.comparisons
    skills, others, abilities = report.skills, report.on_data, figures.charts.get("abilities", {})
    sections = [
        {
            "title": comparison.title,
            "setting": findings.setting(comparison),
            "points": findings.points(comparison),
            "results": tables.results(comparison),
            "settings": appendix.settings(comparison),
            "figures": figures.charts.get(comparison, {}),
        }
        for comparison in others
    ]
    ranks = [
        (findings.ranked(one), overview.ranks(one), figures.charts.get(one, {}).values())
        for one in report.rankings
    ]
    return render(
        "assessment.html" if manifest.assessed else "report.html",
        answers=report.answers,
        skills=skills and {"map": skills, "figure": abilities.get("map")},
        response=abilities.get("response"),
        manifest=manifest,
        warning=report.warning,
        statuses=collections.Counter(record.status for record in records),
        checked=appendix.checked(comparisons),
        files=FILES,
        headings={"differences": HEADINGS["differences"]} if manifest.assessed else HEADINGS,
        overview=overview.paper(others) if len(others) > 1 else None,
        ranks=ranks,
        recipes=list(overview.recipes(others)),
        sections=sections,
        equivalence=appendix.equivalence(comparisons),
        allocations=figures.allocations,
        provenance=appendix.provenance(records),
        experiment=manifest.config,
    )
