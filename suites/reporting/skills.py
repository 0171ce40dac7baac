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
from suites.reporting import cells
from suites.reporting.comparison import Comparison
from suites.reporting.grid import MODEL, Column, Line, Table
from suites.reporting.rows import ResultRow
from suites.reporting.wording import sentence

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
    """Each model's score at each skill."""

    comparisons: Sequence[Comparison]

    @cached_property
    def skills(self) -> list[str]:
        scored = {comparison.dataset for comparison in self.comparisons}
        return [name for name in SKILLS if name in scored]

    @cached_property
    def rows(self) -> dict[str, dict[str, ResultRow]]:
        """The rows by the model's label, in the order of the command, and then by skill."""
        by_label: dict[str, dict[str, ResultRow]] = collections.defaultdict(dict)
        several_recipes = len({comparison.protocol for comparison in self.comparisons}) > 1
        for comparison in self.comparisons:
            for row in comparison.rows:
                label = f"{row.label}, {comparison.protocol}" if several_recipes else row.label
                by_label[label][comparison.dataset] = row
        return by_label

    def scores(self, label: str) -> dict[str, float]:
        """Return a model's scores by skill, rounded as they are shown, so that no 0.90 succeeds."""
        rows = self.rows[label]
        return {name: round(row.mean, 2) for name, row in rows.items() if row.estimate}

    def scores_of_layer(self, layer: str) -> dict[str, float]:
        """Return the scores of the first row of this built-in layer, if it has one."""
        labels = (label for label, _, row in self._cells if row.spec.layer == layer)
        return next(map(self.scores, labels), {})

    def failures(self, label: str, properties: Mapping[str, Any]) -> dict[str, str]:
        """Return the low scores that training could not have caused, each with its cause.

        `properties` are the layer's, as `relate` measures them.
        """
        low = [name for name, score in self.scores(label).items() if score < LOW]
        causes = {name: SKILLS[name].cause_of_failure(properties) for name in low}
        return {name: cause for name, cause in causes.items() if cause}

    def table(self, label: str = "") -> Table:
        lines = []
        for name in self.rows:
            scores = self.scores(name)
            texts = [f"{scores[skill]:.2f}" if skill in scores else ABSENT for skill in self.skills]
            bold = (n for n, skill in enumerate(self.skills, 1) if scores.get(skill, 0) > SUCCEEDS)
            lines.append(Line([name, *texts], bold=frozenset(bold)))
        tests = [f"{name}: can it {SKILLS[name].ability}?" for name in self.skills]
        columns = [MODEL, *map(Column, self.skills)]
        return Table("Skills", columns, lines, [*tests, SCALE, *self.notes()], label)

    def legend(self) -> Table:
        """Return the table that explains each skill."""
        lines = [
            Line([name, SKILLS[name].ability, SKILLS[name].task, SKILLS[name].theory])
            for name in self.skills
        ]
        headings = ("skill", "the layer must", "task", "theory says")
        columns = [Column(heading, text=True) for heading in headings]
        return Table("What each skill tests", columns, lines)

    def notes(self) -> Iterator[str]:
        """Say how the scores were made, and why any cell has none."""
        seeds = max((len({seed for _, seed in row.scores}) for *_, row in self._cells), default=0)
        data = f"Scored on {self.comparisons[0].part} data"
        if seeds > 1:
            yield f"{data}, as the mean of {seeds} seeds."
        elif seeds:
            yield f"{data}, with one seed."
        yield self._changed_settings()
        of_filter = [row for _, skill, row in self._cells if skill == "filter"]
        if any(len({split for split, _ in row.scores}) == 1 for row in of_filter):
            yield "Where filter has one split, its score is of one response alone."
        yield from self._pairs_left()
        yield from self._lost_trials()
        notes = (str(note) for comparison in self.comparisons for note in comparison.notes)
        yield from map(sentence, dict.fromkeys(notes))

    @cached_property
    def _cells(self) -> list[tuple[str, str, ResultRow]]:
        """The model's label, the skill and the row of each cell of the map."""
        return [
            (label, skill, row)
            for label, by_skill in self.rows.items()
            for skill, row in by_skill.items()
        ]

    def _changed_settings(self) -> str:
        """Say which settings are not those of the skills' recipe. A layer's options don't count."""
        labels_by_key = collections.defaultdict(list)
        for label, skill, row in self._cells:
            usual = Recipe().changed(RECIPE | SKILLS[skill].settings).flat()
            for key in usual.keys() - FOR_LAYER.keys():
                if any(record.spec.settings[key] != usual[key] for record in row.records):
                    labels_by_key[key].append(label)
        if not labels_by_key:
            return "Every model has the same network and training."
        changes = [
            f"{key} for {listed(dict.fromkeys(labels))}"
            for key, labels in sorted(labels_by_key.items())
        ]
        return f"These settings are not the skills' own: {'; '.join(changes)}."

    def _pairs_left(self) -> Iterator[str]:
        labels_by_count = collections.defaultdict(list)
        for label, _, row in self._cells:
            if counts := row.values("pairs_left"):
                labels_by_count[round(max(counts))].append(label)
        few = [
            f"{count} by {listed(labels)}"
            for count, labels in sorted(labels_by_count.items())
            if count < FEW_PAIRS
        ]
        if few:
            yield f"Pairs of graphs that are not told apart: {'; '.join(few)}. 1-WL leaves 17."

    def _lost_trials(self) -> Iterator[str]:
        skills_by_loss = collections.defaultdict(list)
        for label, skill, row in self._cells:
            if row.lost:
                skills_by_loss[label, cells.why_lost(row)].append(skill)
        for (label, reason), skills in skills_by_loss.items():
            yield f"{label}, at {listed(skills)}: {sentence(reason)}"
