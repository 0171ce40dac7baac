"""One data set's part of a plan: its rows' trials, and what a report will say of them."""

from __future__ import annotations

import collections
import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

from suites.config import recipes
from suites.config.experiments import Experiment
from suites.config.recipes import DataSettings, Recipe
from suites.config.spaces import Range
from suites.config.spec import Spec
from suites.config.suite import Suite
from suites.core.messages import listed
from suites.core.notes import Note
from suites.data import catalogue, statistics
from suites.data.dataset import Dataset
from suites.networks.pyg_layers import NETWORK_SIZES, passes_messages
from suites.plan import budgets, candidates, specs, trivial_scores, tuned, unused_settings
from suites.plan.dry_run import DryRun, DryRunResult
from suites.plan.rows import Entry
from suites.plan.skills import SKILLS
from suites.plan.specs import Point
from suites.plan.suite_lookup import MIXED, OWN
from suites.runtime import isolation
from suites.store.manifests import DatasetSummary, Origin, Published
from suites.tasks import TASKS


class Selection(NamedTuple):
    """The candidates of a spec's search, and what each key of `--tune` sets after that."""

    candidates: list[Spec]
    tuned_keys: dict[str, str]


class DatasetPlan:
    """The trials on one data set, to which rows are added one by one.

    It stops listing trials once it has more than `room`. One that `is_one_of_several` of different
    kinds uses the splits that it has, where more were asked for.
    """

    def __init__(
        self,
        experiment: Experiment,
        suite: Suite,
        data: Dataset,
        worker: isolation.Worker,
        room: int,
        is_one_of_several: bool,
    ) -> None:
        self.experiment, self.suite, self.data, self._room = experiment, suite, data, room
        self.specs: list[Spec] = []
        self.selections: dict[Spec, Selection] = {}
        self.searched: list[str] = []
        self.unbuilt: list[Spec] = []
        self._dry_run = DryRun(data, experiment.budget, worker)
        self._notes = list(data.notes)
        self._seeds = experiment.seeds or suite.seeds
        self._splits = experiment.splits or suite.splits
        if experiment.suite == MIXED:
            self._notes += tuned.suite_notes(experiment, suite)
        if is_one_of_several and self._splits > len(data.stored_splits) > 0:
            self._splits = len(data.stored_splits)
            text = f"it comes with {self._splits} split(s), all used"
            self._notes.append(Note("fewer_splits", text))
        self._dataset = catalogue.spelled(experiment.like) or data.name
        self._notes += tuned.borrowing_notes(experiment, suite, self._dataset)
        # By `Spec.problem`, since a condition changes what the trivial rows score.
        self._surveys: dict[str, trivial_scores.Survey] = {}
        self._published: dict[str, list[Published]] = {}
        self._origins: dict[str, dict[str, Origin]] = {}
        self._row_settings: dict[str, dict[str, list[Any]]] = {}
        self._ranges: dict[str, dict[str, Range]] = {}
        # Each row's name and, for each of its points, the user's keys that do nothing there.
        self._set_in_vain: list[tuple[str, list[dict[str, str]]]] = []
        self._width_finders: list[budgets.WidthFinder] = []
        # A fault of the data is refused here, once, and not for each row.
        self._surveyed(Spec(data.name, "", "", "", "", Recipe()))

    def add(self, entry: Entry) -> None:
        """Plan a row's trials, or raise a ValueError if it was asked for wrongly."""
        self._set_in_vain.append((entry.name, []))
        self._row_settings[entry.name] = self.experiment.row_settings(entry.key)
        for point in self._points(entry):
            if len(self.specs) <= self._room:
                self._add_point(entry, point)
        if figures := self._figures(entry):
            self._published[entry.name] = figures

    def _points(self, entry: Entry) -> Iterator[Point]:
        for point in specs.points(self.experiment, self.suite, entry, self.data):
            metric = self._surveyed(point.spec).metrics[0]
            yield point._replace(spec=dataclasses.replace(point.spec, metric=metric))

    def _surveyed(self, spec: Spec) -> trivial_scores.Survey:
        if spec.problem not in self._surveys:
            experiment, settings = self.experiment, DataSettings(**spec.condition)
            metric = experiment.metric or self.suite.metric
            survey = trivial_scores.survey(
                self.data, self._splits, experiment.test, metric, settings
            )
            self._surveys[spec.problem] = survey
            self._notes += survey.warnings
        return self._surveys[spec.problem]

    def _add_point(self, entry: Entry, point: Point) -> None:
        experiment = self.experiment
        _require_choice_of_whole(entry, point, None)
        own = self._dry_run(point.spec)
        _require_choice_of_whole(entry, point, own)
        search = candidates.for_search(experiment, self.suite, entry, point, own, self._dry_run)
        if own.spec.skip_reason and search.candidates:  # they meet the budget that it misses
            own = search.candidates[0]
        tuned_keys = candidates.tuned_keys(experiment, point, own)

        controlled = experiment.controls and own.uses_edges
        repeats = specs.repeats(point, own.spec, self._seeds, self._splits, controlled)
        trials = list(itertools.islice(repeats, self._room + 1))
        self.specs += trials
        selection = Selection([tried.spec for tried in search.candidates], tuned_keys)
        if selection.candidates or tuned_keys:
            self.selections |= dict.fromkeys(trials, selection)
        self.searched += map(recipes.shown, [*search.ranges, *tuned_keys.values()])
        # A search may change the rate around which tuning draws, so its own range comes first.
        ranges = candidates.tuning_ranges(own.spec, tuned_keys) | search.ranges
        if ranges:
            self._ranges[entry.name] = {recipes.shown(key): span for key, span in ranges.items()}

        origins = self._origins.setdefault(own.spec.recipe_label, {})
        origins[entry.name] = _origin(point.origin, selection, experiment)
        if (experiment.search or experiment.tune) and not (search.candidates or tuned_keys):
            self._notes += unused_settings.nothing_to_search(entry, own.spec)
        if own.finder:
            self._width_finders.append(own.finder)
        self._note_unused_settings(entry, point, own, list(search.ranges))

    def _note_unused_settings(
        self, entry: Entry, point: Point, own: DryRunResult, searched: list[str]
    ) -> None:
        """Note what the user set in vain at this point, or else that its network wasn't built."""
        experiment = self.experiment
        if own.unused is None:
            self.unbuilt.append(own.spec)
        else:
            in_vain = unused_settings.at_point(experiment, point, own.unused, searched)
            self._set_in_vain[-1][1].append(in_vain)
            own_settings = experiment.model_tables().get(entry.key, {})
            self._notes += unused_settings.overlaps(own.spec, own_settings)
        if searched:
            self._notes += unused_settings.unsearched(experiment, entry, point, searched)

    def _figures(self, entry: Entry) -> list[Published]:
        """Return the published scores of the recipes that were asked for."""
        if self.experiment.suite == OWN:  # it may share a name with a public set, and no more
            return []
        name, asked_recipes = self.data.name, self.experiment.recipe
        sources = entry.definition.published.items()
        figures = [Published(scores[name], source) for source, scores in sources if name in scores]
        tuned_row = tuned.own_row(self.suite, entry.definition.layer, name)
        if tuned.TUNED not in asked_recipes or not (tuned_row and tuned_row.figure):
            return figures
        tuned_figure = Published(tuned_row.figure, tuned_row.source)
        if len(asked_recipes) == 1:
            return [tuned_figure]
        return [tuned_figure, *figures]

    def notes(self) -> list[Note]:
        with torch.random.fork_rng([]):
            advice = budgets.advice(self.experiment.budget, self._width_finders)
        notes = [*self._notes, *unused_settings.set_in_vain(self._set_in_vain), *advice]
        notes += _unequal_inputs(self.experiment, self.specs)
        return [dataclasses.replace(note, dataset=self.data.name) for note in dict.fromkeys(notes)]

    def summaries(self) -> dict[str, DatasetSummary]:
        """Return a summary for each problem. No published figure is of one with a condition."""
        problems = dict.fromkeys(spec.problem for spec in self.specs) or self._surveys
        sizes = statistics.for_a_paper(self.data, self.experiment.test)
        sizes["is_own"] = self.experiment.suite == OWN
        return {
            problem: DatasetSummary(
                qualifier=TASKS[self.data.task].qualifier,
                about=self._about(),
                metrics=self._surveys[problem].metrics,
                trivial=dict(self._surveys[problem].scores),
                constant_row=self._surveys[problem].constant_row,
                published=self._published if problem == self.data.name else {},
                origins=self._origins,
                fingerprint=self.data.fingerprint,
                shared_settings=self.experiment.shared_settings(),
                row_settings=self._row_settings,
                ranges=self._ranges,
                statistics=sizes,
            )
            for problem in problems
        }

    def _about(self) -> str:
        """Describe the data and the task, for a report."""
        data, task = self.data, TASKS[self.data.task]
        sentence = f"The task is to {task.describe(data)}."
        if self.experiment.suite == OWN:
            return sentence
        if data.name in SKILLS and not task.qualifier:
            return SKILLS[data.name].task
        return f"The data are {catalogue.source_of(data.name).contents}. {sentence}"


def _unequal_inputs(experiment: Experiment, trials: list[Spec]) -> Iterator[Note]:
    """Note where a setting for one model has given it other inputs than the rest of its table."""
    own_keys = {key for table in experiment.model_tables().values() for key in table}
    for key in own_keys.intersection(recipes.ADDED_INPUTS):
        values = collections.defaultdict(set)
        for spec in trials:
            values[spec.model].add(spec.settings[key])
        if len(set(map(frozenset, values.values()))) > 1:
            text = f"the rows differ in {key}, so a gap between them may be due to their inputs"
            yield Note("unequal_inputs", text, key, warning=True)


def _require_choice_of_whole(entry: Entry, point: Point, tried: DryRunResult | None) -> None:
    """Refuse a module that could be a whole network or a layer, until the user sets `whole`.

    A class can be judged before it is built. A function can only be judged by what it returned in
    the dry run, which is `tried`.
    """
    layer = point.model.layer if point.model else None
    if layer is None or layer.verified or layer.built_in or "whole" in point.keys:
        return
    sizes = [name for name in NETWORK_SIZES if layer.takes(name)]
    if isinstance(layer.make, type):
        is_no_layer = not passes_messages(layer.make)
    else:
        is_no_layer = tried is not None and tried.wrapped
    if sizes and is_no_layer:
        name = entry.name.rpartition(":")[2]
        raise ValueError(
            f"it takes {listed(sizes)}, so it may be a whole network: --set {name}.whole=true "
            f"trains it as it is written, and --set {name}.whole=false as one layer in a network "
            "of ours"
        )


def _origin(recipe: str, selection: Selection, experiment: Experiment) -> Origin:
    """Say where a row's settings come from, for its table."""
    count, text = len(selection.candidates), recipe
    if count:
        text = (
            f"a search of {count} trials" if experiment.search else f"{recipe} or the paper recipe"
        )
    if selection.tuned_keys:
        text += f", then {experiment.tune} trials of tuning"
    return Origin(text, searched=bool(count or selection.tuned_keys))
