"""The comparisons of the skills, as one map of models by skills."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from suites.config.recipes import FOR_LAYER, Recipe
from suites.core.messages import listed
from suites.plan.skills import LOW, RECIPE, SKILLS, SUCCEEDS
from suites.reporting import tables
from suites.reporting.comparison import Comparison
from suites.reporting.rows import ResultRow
from suites.reporting.tables import MODEL, Column, Line, Table

ABSENT = "–"
# Up to this many, the pairs that a model leaves hardly show in its score.
FEW_PAIRS = 100
SCALE = (
    f"A score runs from 0, for chance or what a vertex can do on its own, to 1. Above {SUCCEEDS} a "
    f"model succeeds. Below {LOW} it has not shown the skill, and the score alone can't say "
    "whether the layer or this short training is the cause."
)


@dataclass(frozen=True, eq=False)
class SkillMap:
    comparisons: Sequence[Comparison]

    @cached_property
    def skills(self) -> list[str]:
        return [name for name in SKILLS if any(one.dataset == name for one in self.comparisons)]

    @cached_property
    def rows(self) -> dict[str, dict[str, ResultRow]]:
        """By the model's label, in the order that they were asked for, and then by skill."""
        found: dict[str, dict[str, ResultRow]] = collections.defaultdict(dict)
        several = len({one.recipe for one in self.comparisons}) > 1
        for one in self.comparisons:
            for row in one.rows:
                found[row.label + f", {one.recipe}" * several][one.dataset] = row
        return found

    def scores(self, label: str) -> dict[str, float]:
        """Return a model's scores by skill, rounded as they are shown, so that no 0.90 succeeds."""
        rows = self.rows[label]
        return {name: round(row.mean / 100, 2) for name, row in rows.items() if row.estimate}

    def failures(self, label: str, properties: Mapping[str, Any]) -> dict[str, str]:
        """Return the low scores that training could not have caused, each with its cause.

        `properties` are the layer's, as `relate` measures them.
        """
        low = [name for name, score in self.scores(label).items() if score < LOW]
        causes = {name: SKILLS[name].cause_of_failure(properties) for name in low}
        return {name: cause for name, cause in causes.items() if cause}

    def abilities(self, label: str, properties: Mapping[str, Any]) -> str:
        """Say in one or two sentences how a model fares at each skill."""
        scores, failures = self.scores(label), self.failures(label, properties)
        outcomes = {
            "succeeds at": [name for name, score in scores.items() if score > SUCCEEDS],
            "gets part of": [name for name, score in scores.items() if LOW <= score <= SUCCEEDS],
            "fails at": list(failures),
            "has no score for": [name for name in self.skills if name not in scores],
        }
        clauses = [f"{words} {listed(names)}" for words, names in outcomes.items() if names]
        sentences = [f"It {'; '.join(clauses)}."] if clauses else []
        not_shown = [name for name, score in scores.items() if score < LOW and name not in failures]
        if not_shown:
            sentences.append(
                f"Skills not shown, perhaps for want of training: {listed(not_shown)}."
            )
        return " ".join(sentences)

    def table(self, label: str = "") -> Table:
        lines = []
        for name in self.rows:
            scores = self.scores(name)
            cells = [f"{scores[skill]:.2f}" if skill in scores else ABSENT for skill in self.skills]
            won = (
                n for n, cell in enumerate(cells, 1) if cell != ABSENT and float(cell) > SUCCEEDS
            )
            lines.append(Line([name, *cells], bold=frozenset(won)))
        needs = [f"{name} needs {SKILLS[name].needs}." for name in self.skills]
        columns = [MODEL, *map(Column, self.skills)]
        return Table("Skills", columns, lines, [*needs, SCALE, *self.notes()], label)

    def legend(self) -> Table:
        lines = [
            Line([name, SKILLS[name].needs, SKILLS[name].task, SKILLS[name].theory])
            for name in self.skills
        ]
        headings = ("skill", "needs", "task", "theory says")
        return Table("What each skill needs", [Column(one, text=True) for one in headings], lines)

    def _departures(self, cells: list[tuple[str, str, ResultRow]]) -> Iterator[str]:
        """From the skills' own recipe, apart from the layers' options."""
        changed: dict[str, dict[str, None]] = collections.defaultdict(dict)
        for name, skill, row in cells:
            usual = Recipe().changed(RECIPE | SKILLS[skill].settings).flat()
            for settings in (record.spec.settings for record in row.records):
                for key in usual.keys() - FOR_LAYER.keys():
                    if settings[key] != usual[key]:
                        changed[key][name] = None
        said = [f"{key} for {listed(changed[key])}" for key in sorted(changed)]
        if said:
            yield f"These settings are not the skills' own: {'; '.join(said)}."
        else:
            yield "Every model has the same network and training."
        if any(
            skill == "filter" and len({s for s, _ in row.scores}) == 1 for _, skill, row in cells
        ):
            yield "Where filter has one split, its score is of one response alone."

    def notes(self) -> Iterator[str]:
        """On the trials, and on each cell without a score."""
        cells = [(name, *cell) for name, some in self.rows.items() for cell in some.items()]
        seeds = max((len({seed for _, seed in row.scores}) for *_, row in cells), default=0)
        data = f"Scored on {self.comparisons[0].part} data"
        if seeds > 1:
            yield f"{data}, as the mean of {seeds} seeds."
        elif seeds:
            yield f"{data}, with one seed."
        yield from self._departures(cells)
        left = collections.defaultdict(list)
        for name, _, row in cells:
            if counts := row.values("pairs_left"):
                left[round(max(counts))].append(name)
        if few := [f"{n} by {listed(left[n])}" for n in sorted(left) if n < FEW_PAIRS]:
            yield f"Pairs of graphs that are not told apart: {'; '.join(few)}. 1-WL leaves 17."
        lost: dict[tuple[str, str], list[str]] = collections.defaultdict(list)
        for name, skill, row in cells:
            if any(record.status != "ok" for record in row.records):
                lost[name, tables.losses(row)].append(skill)
        for (name, reason), skills in lost.items():
            yield f"{name}, at {listed(skills)}: {tables.sentence(reason)}"
        yield from map(
            tables.sentence, dict.fromkeys(str(n) for c in self.comparisons for n in c.notes)
        )
