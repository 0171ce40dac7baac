"""What a report says, worked out once for the terminal, the files, the page and MLflow."""

from __future__ import annotations

import re
from functools import cached_property
from typing import NamedTuple

from suites.core.messages import unknown
from suites.plan.suite_lookup import MIXED
from suites.reporting import answers, appendix, findings, methods, overview, ranks, study, tables
from suites.reporting.comparison import Comparison, slugs
from suites.reporting.grid import Table
from suites.reporting.paper.section import PaperSection
from suites.reporting.skills import SkillMap
from suites.reporting.wording import short_list
from suites.store.results import Results


class Section(NamedTuple):
    """One comparison's findings and tables.

    The names of its figures begin with `stem`, and `anchor` is its place on the page. The findings
    of one that `is_main`, and not a point of a curve, open the page.
    """

    comparison: Comparison
    stem: str
    anchor: str
    is_main: bool
    task: str
    points: list[str]
    results: Table
    settings: Table | None


class RankSection(NamedTuple):
    """One recipe's mean ranks across data sets, as a sentence and as a table."""

    ranking: ranks.Ranking
    finding: str
    table: Table


class Report:
    """The report of a folder's last command or, with `joins_all`, of all its `commands`.

    `against` replaces the manifest's. Of the `comparisons`, those of the skills make one map, and
    the others are `on_data`.
    """

    def __init__(
        self, results: Results, against: str | None = None, joins_all: bool = False
    ) -> None:
        self.results, self.joins_all = results, joins_all
        commands = results.commands() if joins_all else results.last_command()
        self.commands, self.manifest, self.comparisons = study.joined(commands, results, against)
        by_id = {record.trial_id: record for each in self.comparisons for record in each.records}
        self.records = [by_id[trial] for trial in self.manifest.trials if trial in by_id]
        if against and not any(comparison.reference for comparison in self.comparisons):
            keys = (row.key for comparison in self.comparisons for row in comparison.scored)
            raise unknown("row for --against", against, dict.fromkeys(keys))
        of_skills = [
            comparison for comparison in self.comparisons if comparison.metric.name == "skill"
        ]
        self.skills = SkillMap(of_skills) if of_skills else None
        self.on_data = [
            comparison for comparison in self.comparisons if comparison not in of_skills
        ]

    @property
    def title(self) -> str:
        """The suite's name, or the data sets' names if they are of several suites."""
        datasets = dict.fromkeys(comparison.dataset for comparison in self.comparisons)
        return short_list(datasets) if self.manifest.suite == MIXED else self.manifest.suite

    @cached_property
    def warning(self) -> str:
        """Sentences on the trials that have no record yet, or that an edit has outdated."""
        asked = set(self.manifest.trials)
        sentences = [
            f"{note.text[0].upper()}{note.text[1:]}."
            for note in self.manifest.notes
            if note.code == "edited_since"
        ]
        if missing := len(asked - {record.trial_id for record in self.records}):
            sentences.append(
                f"The sweep is unfinished: no record yet for {missing:,} of its {len(asked):,} "
                "trials."
            )
        if self.parts_to_come:
            sentences.append(
                f"The study is unfinished: {self.parts_to_come} part(s) have not begun."
            )
        return " ".join(sentences)

    @cached_property
    def parts_to_come(self) -> int:
        """The number of the last command's parts that have not begun."""
        last = self.results.manifest()
        return last.parts - 1 - max(part.part for part in self.results.last_command())

    @cached_property
    def sections(self) -> list[Section]:
        return [
            Section(
                comparison,
                stem,
                f"comparison-{number}",
                comparison in self.for_paper.headline,
                methods.task(comparison),
                findings.points(comparison),
                tables.results(comparison),
                appendix.settings(comparison),
            )
            for number, (comparison, stem) in enumerate(slugs(self.on_data).items(), 1)
        ]

    @cached_property
    def rank_sections(self) -> list[RankSection]:
        return [
            RankSection(ranking, overview.rank_finding(ranking), overview.ranks(ranking))
            for ranking in ranks.rankings(self.for_paper.headline)
        ]

    @cached_property
    def paper_table(self) -> Table | None:
        words = re.findall(r"[a-z0-9]+", f"thetasx {self.manifest.suite}".lower())
        return overview.paper(self.on_data, "tab:" + "-".join(words))

    @cached_property
    def for_paper(self) -> PaperSection:
        return PaperSection(self.on_data, self.skills, self.warning)

    @cached_property
    def recipe_tables(self) -> list[Table]:
        return list(overview.recipes(self.on_data))

    @cached_property
    def equivalence(self) -> Table | None:
        return appendix.equivalence(self.comparisons)

    @cached_property
    def answers(self) -> list[answers.Answer]:
        """The answers of `assess`, if it is of that command."""
        assessed = self.manifest.assessed
        return answers.answers(assessed, self.skills, self.on_data) if assessed else []
