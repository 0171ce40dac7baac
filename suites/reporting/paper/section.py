"""`section.tex`, which includes a paper's tables and figures, and `section.bib`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from suites.core.messages import listed
from suites.reporting import caption, latex, legend, overview, wording
from suites.reporting.comparison import Comparison
from suites.reporting.grid import Table
from suites.reporting.paper import ablations, details, headline
from suites.reporting.paper.citations import Bibliography
from suites.reporting.paper.protocol import Protocol
from suites.reporting.skills import SkillMap
from suites.reporting.wording import all_compete

OPENING = rf"""
% Written by thetasx from its records. Copy section.tex, section.bib, tables/ and figures/ into a
% folder of your paper, write \input{{FOLDER/section}}, and add FOLDER/section to \bibliography.
{latex.PREAMBLE}
\providecommand{{\CurrentFilePath}}{{}}
\edef\thetasxfolder{{\ifx\CurrentFilePath\empty.\else\CurrentFilePath\fi}}
\providecommand{{\thetasxcite}}{{\ifdefined\citep\expandafter\citep\else\expandafter\cite\fi}}

\section{{Experiments}}
\label{{sec:thetasx}}
\suppressfloats[t]
""".strip()


class Picture(NamedTuple):
    """A figure in figures/. `subject` says in a few words what it shows."""

    stem: str
    caption: str
    subject: str
    is_wide: bool


@dataclass(frozen=True, eq=False)
class PaperSection:
    """What a paper would show of these comparisons. A `warning` goes into its text."""

    on_data: Sequence[Comparison]
    skills: SkillMap | None
    warning: str

    @cached_property
    def headline(self) -> list[Comparison]:
        return headline.comparisons(self.on_data)

    @cached_property
    def main(self) -> list[Comparison]:
        """The comparisons of the main table, without the rows that are ablations."""
        return list(map(headline.without_ablations, self.headline))

    @cached_property
    def tables(self) -> dict[str, Table]:
        """The tables by the names of their files. LaTeX places them in this order."""
        # A sweep over switches has a table of its own where another command didn't sweep them.
        datasets = {comparison.problem for comparison in self.headline}
        swept = [each for each in self.on_data if each.swept_terms and each.problem in datasets]
        settings = details.settings(self.headline)
        tables = {
            "main": self._main_table(),
            "skills": self.skills.table("tab:thetasx-skill-map") if self.skills else None,
            "ablations": ablations.of_variants(list(dict.fromkeys([*self.headline, *swept]))),
            "controls": ablations.of_controls(self.main),
            "costs": details.costs(self.main),
            "data": details.datasets(self.headline),
            **{f"settings-{number}": table for number, table in enumerate(settings, 1)},
        }
        return {name: table for name, table in tables.items() if table}

    def _main_table(self) -> Table | None:
        table = overview.paper(self.main, "tab:thetasx-main")
        if table is None:
            return None
        parts = listed(dict.fromkeys(comparison.part for comparison in self.main))
        notes = [f"Mean ± sd on {parts} data.", caption.bold(self.main), self.warning]
        if any(comparison.trivial_scores for comparison in self.main):
            notes.append(legend.TRIVIAL)
        return replace(table, title="Main results", notes=list(filter(None, notes)))

    def files(self, pictures: Sequence[Picture]) -> dict[str, str]:
        """Return the text of each file, by its path in the results folder."""
        bibliography = Bibliography()
        text = "\n\n".join(filter(None, [OPENING, *self._paragraphs(pictures, bibliography)]))
        files = {
            f"tables/{name}.tex": f"{latex.PREAMBLE}\n{latex.table(table)}\n"
            for name, table in self.tables.items()
        }
        return files | {"section.tex": f"{text}\n", "section.bib": bibliography.bibtex()}

    def _paragraphs(self, pictures: Sequence[Picture], bibliography: Bibliography) -> Iterator[str]:
        parts = {comparison.part for comparison in self.main}
        reported = [comparison for comparison in self.on_data if comparison.part in parts]
        protocol = Protocol(reported, self.main, bibliography)
        settings = [name for name in self.tables if name.startswith("settings")]
        if self.on_data:
            sentences = [protocol.data(), *self._pointers({"data": "describes the data"})]
            yield _paragraph("Data and models", [*sentences, protocol.models()])
            where = listed(rf"\ref{{{self.tables[name].label}}}" for name in settings)
            tables = "Tables" if len(settings) > 1 else "Table"
            pointer = f"The settings are in {tables}~{where}." if settings else ""
            yield _paragraph(
                "Protocol", [protocol.paragraph(), pointer, latex.escaped(self.warning)]
            )
        elif self.skills:
            rows = [row for comparison in self.skills.comparisons for row in comparison.rows]
            yield _paragraph("Models", [f"We compare {protocol.named(rows)}."])
        yield _paragraph("Results", list(self._results(pictures, bibliography)))
        yield from (_included(name) for name in self.tables if name not in settings)
        for picture in pictures:
            path = rf"\thetasxfolder/figures/{picture.stem}.pdf"
            yield latex.figure(path, picture.caption, _label(picture), picture.is_wide)
        yield from map(_included, settings)

    def _results(self, pictures: Sequence[Picture], bibliography: Bibliography) -> Iterator[str]:
        yield from self._pointers({"main": "has the main results"})
        for comparison, heading in wording.headings(self.main).items():
            yield latex.escaped(_verdict(comparison, heading))
        yield from self._pointers(
            {
                "skills": "scores each layer on synthetic tasks that need one skill each",
                "ablations": "has the ablations",
                "controls": "shows what each model gains from the real graph",
                "costs": "has each network's size, time and memory",
            }
        )
        for picture in pictures:
            cited = bibliography.cite("method:dirichlet") if "smoothing" in picture.stem else ""
            subject = latex.escaped(picture.subject)
            yield rf"Figure~\ref{{{_label(picture)}}} shows {subject}{cited}."

    def _pointers(self, purposes: Mapping[str, str]) -> Iterator[str]:
        """Say what each of these tables is for, if there is such a table."""
        for name, purpose in purposes.items():
            if name in self.tables:
                yield rf"Table~\ref{{{self.tables[name].label}}} {purpose}."


def _verdict(comparison: Comparison, heading: str) -> str:
    """Say who leads on a data set, and no more than the test allows."""
    leaders = [row for row in comparison.ranked if row.can_lead]
    if len(leaders) < 2:
        return ""
    first, *others = leaders
    among = "" if all_compete(comparison) else " among the models that finished every trial"
    text = f"On {heading}, {first.label} has the best mean{among}"
    rivals = [row.label for row in others if comparison.among_best(row)]
    verdicts = [comparison.among_best(row) for row in others]
    if rivals:
        text += f", but {listed(rivals)} cannot be ruled out as the best"
    elif comparison.among_best(first) and None not in verdicts and all_compete(comparison):
        text += ", and every other model is ruled out"
    if not comparison.beats_trivial_scores(first):
        text += ". That mean is no better than the trivial score"
    return f"{text}."


def _paragraph(heading: str, sentences: list[str]) -> str:
    text = "\n".join(filter(None, sentences))
    # A long name can't be hyphenated, and would run into the margin of a narrow column.
    lines = [r"\begin{sloppypar}", rf"\paragraph{{{heading}.}}", text, r"\end{sloppypar}"]
    return "\n".join(lines) if text else ""


def _included(name: str) -> str:
    return rf"\input{{\thetasxfolder/tables/{name}}}"


def _label(picture: Picture) -> str:
    return f"fig:thetasx-{picture.stem.removeprefix('all-')}"
