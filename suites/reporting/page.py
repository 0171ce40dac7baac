"""`report.html`: one file, with no link that it needs in order to show."""

from __future__ import annotations

import base64
import collections
import functools
import hashlib

import jinja2

from suites.reporting import appendix
from suites.reporting.figures import Figures
from suites.reporting.report import Report

# These files lie beside the page. Each has what it holds.
FILES = {
    "summary.csv": "the tables' rows",
    "results.csv": "every trial",
    "section.tex": "a paper's experiments section",
    "section.bib": "its references",
    "paper.tex": "the table for a paper",
    "tables.tex": "every table",
    "tables.md": "every table",
}
# By the name of a chart, its heading. Only these charts are on the page.
HEADINGS = {
    "differences": "Gaps with intervals",
    "scores": "Scores with intervals",
    "curves": "Learning curves",
}
# Of a paper's tables, these say what no other table on the page does.
TABLES_FROM_THE_PAPER = ("data", "ablations", "controls", "costs")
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


@functools.cache
def _environment() -> jinja2.Environment:
    """Return the environment, which compiles each template once."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = _base64
    return environment


def render(template: str, **values: object) -> str:
    """Fill in a template. Its page may run our one script, which it knows by its digest."""
    digest = _base64(hashlib.sha256(IN_MLFLOW.encode()).digest())
    return _environment().get_template(template).render(script=IN_MLFLOW, digest=digest, **values)


def html(report: Report, figures: Figures) -> str:
    """Return the page, with the figures inside it."""
    manifest, abilities = report.manifest, figures.charts.get("abilities", {})
    tables = report.for_paper.tables
    return render(
        "assessment.html" if manifest.assessed else "report.html",
        report=report,
        manifest=manifest,
        statuses=collections.Counter(record.status for record in report.records),
        checked=appendix.equivalence_sentence(report.comparisons),
        commands=list(dict.fromkeys(filter(None, (each.rerun_line for each in report.commands)))),
        provenance=appendix.provenance(report.records),
        files=FILES,
        headings={"differences": HEADINGS["differences"]} if manifest.assessed else HEADINGS,
        charts=figures.charts,
        paper_tables=[tables[name] for name in TABLES_FROM_THE_PAPER if name in tables],
        paper_charts=list(figures.charts.get("paper", {}).values()),
        skill_map=abilities.get("map"),
        response=abilities.get("response"),
        allocations=figures.allocations,
    )
