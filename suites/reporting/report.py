"""One command's records, compared once for the tables, the figures, the page and MLflow."""

from __future__ import annotations

import dataclasses
from functools import cached_property

from suites.core.messages import unknown
from suites.reporting import answers, findings, ranks
from suites.reporting.comparison import Comparison, compare
from suites.reporting.skills import SkillMap
from suites.store.results import Results


class Report:
    """The report of a folder's last command. `against` replaces the manifest's.

    Of the `comparisons`, those of the skills make one map, and the others are `on_data`.
    """

    def __init__(self, results: Results, against: str | None = None) -> None:
        self.results, self.manifest, self.records = results, results.manifest(), results.asked()
        if against is not None:
            self.manifest = dataclasses.replace(self.manifest, against=against)
        self.comparisons = compare(self.records, self.manifest, results)
        if against and not any(comparison.reference for comparison in self.comparisons):
            keys = (row.key for comparison in self.comparisons for row in comparison.scored)
            raise unknown("row for --against", against, dict.fromkeys(keys))
        of_skills = list(filter(_is_of_a_skill, self.comparisons))
        self.skills = SkillMap(of_skills) if of_skills else None
        self.on_data = [one for one in self.comparisons if not _is_of_a_skill(one)]

    @cached_property
    def rankings(self) -> list[ranks.Ranking]:
        return list(ranks.rankings(self.on_data))

    @cached_property
    def answers(self) -> list[answers.Answer]:
        """The answers of `assess`, if it is of that command."""
        assessed = self.manifest.assessed
        return answers.answers(assessed, self.skills, self.on_data) if assessed else []

    @property
    def warning(self) -> str:
        return findings.unfinished(self.records, self.manifest)


def _is_of_a_skill(comparison: Comparison) -> bool:
    return comparison.metric.name == "skill"
