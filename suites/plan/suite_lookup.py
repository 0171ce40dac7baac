"""The suites that an experiment's data belongs to, and all that can be refused without torch."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping

from suites.config import defaults, devices, model_names, requests
from suites.config.experiments import Experiment
from suites.config.suite import Suite
from suites.core.messages import Problems, unknown
from suites.data import catalogue
from suites.plan import skills
from suites.plan.tuned import TUNED

# The suite of a user's own data, and that of a run whose data sets belong to several.
OWN, MIXED = "own", "mixed"
OF_PYG = catalogue.source_of(catalogue.PYG).suite
MAX_TRIALS = 100_000
LIMITS = {"splits": 1_000, "tune": 1_000, "search": 1_000, "threads": 1_024}
TOO_MANY = f"this experiment has over {MAX_TRIALS:,} trials: split it up"


def built_in_data(asked: Experiment) -> tuple[str, list[str]]:
    """Return the name of the run's suite, and the names of its data sets."""
    members = catalogue.suites()
    name, datasets = asked.suite.lower(), list(map(catalogue.spelled, asked.datasets))
    if name == OWN:
        raise ValueError(
            "the suite 'own' needs data: give --edges, --graph or --signals, or pass a Data to "
            "suites.compare"
        )
    if name and name not in members and not (name in (MIXED, OF_PYG) and datasets):
        raise unknown("suite", name, members)
    for dataset in datasets:
        if name in members and dataset not in members[name]:
            error = unknown(f"data set of the {name} suite", dataset, members[name])
            hint = "; leave the suite out to mix several" if catalogue.has(dataset) else ""
            raise ValueError(f"{error}{hint}")
        catalogue.require(dataset, None)
    datasets = list(dict.fromkeys(datasets or members[name or "digits"]))
    suite_names = {catalogue.source_of(dataset).suite for dataset in datasets}
    if len(suite_names) > 1:
        return MIXED, datasets
    return suite_names.pop(), datasets


def suite_of(dataset: str, asked: Experiment) -> Suite | None:
    """Return a data set's suite, or None if it has the default of its task."""
    if asked.task == "link":  # a suite's recipe is for the labels
        return None
    name = catalogue.spelled(asked.like) or dataset
    if name == OWN:
        return None
    return skills.SUITES.get(name) or catalogue.source_of(name).protocol


def check(asked: Experiment, in_memory: bool = False) -> None:
    """Refuse the mistakes that show without loading the data. This takes well under a second."""
    devices.require_name(asked.device)
    if asked.ranges and not asked.search:
        raise ValueError("ranges are for a search: add --search N, or sweep a list with --set")
    suites = {OWN: suite_of(OWN, asked)}
    if asked.like and suites[OWN] is None:
        raise ValueError(f"--like {asked.like} gives nothing: it has no recipe for this task")
    name = OWN
    if not (asked.data or in_memory):
        name, datasets = built_in_data(asked)
        suites = {dataset: suite_of(dataset, asked) for dataset in datasets}
    elif asked.datasets or asked.suite not in ("", OWN):
        raise ValueError("name either your own data, or a suite and its data sets; not both")
    if asked.data:
        requests.checked(asked.data)
    # Where the task is not known yet, each check assumes the most lenient one. Vertices have the
    # most recipes, graphs the fewest models, and signals the most names of models.
    with_most_recipes = {dataset: suite or defaults.VERTICES for dataset, suite in suites.items()}
    require_recipes(asked.recipe, with_most_recipes, name == MIXED)
    require_size(asked, [suite or defaults.GRAPHS for suite in suites.values()])
    _require_models(asked, [suite or defaults.SIGNALS for suite in suites.values()])
    if name != OWN:
        for dataset in suites:
            catalogue.require(dataset, asked.data_dir or None)


def _require_models(asked: Experiment, suites: Iterable[Suite]) -> None:
    of_suites = [model for suite in suites for model in suite.models]
    choices = [*model_names.GROUPS, *of_suites, *model_names.built_in()]
    problems = Problems()
    for entry in model_names.expand(asked.models, ()):
        with problems.collecting(entry):
            model_names.require(model_names.split(entry)[1], choices)
    problems.raise_any()


def require_recipes(recipes: Iterable[str], suites: Mapping[str, Suite], mixed: bool) -> None:
    """Refuse a recipe that one of the suites lacks. `suites` is by data set."""
    for recipe in recipes:
        for dataset, suite in suites.items():
            if recipe == TUNED and not suite.tuned:
                raise ValueError(
                    f"the recipe {TUNED} is for vertices and for molhiv, zinc and peptides-func, "
                    f"and {dataset} has none: --search N finds settings for any data"
                )
            if recipe not in suite.recipes:
                raise unknown(f"recipe for {dataset}" if mixed else "recipe", recipe, suite.recipes)


def require_size(asked: Experiment, suites: Iterable[Suite]) -> None:
    """Refuse an experiment that is too large, by counting its trials and not by listing them."""
    for key, limit in LIMITS.items():
        if getattr(asked, key) > limit:
            raise ValueError(f"--{key} is {getattr(asked, key):,}, and the limit is {limit:,}")
    shared_points, tables = _count_points(asked, ""), asked.model_tables()
    trials = 0
    for suite in suites:
        rows = len(model_names.expand(asked.models, suite.models))
        # It is not known yet which row each table of settings is for, so each counts as one row.
        points = sum(_count_points(asked, model) for model in tables)
        points += max(0, rows - len(tables)) * shared_points
        on_each_split = (asked.seeds or suite.seeds) + asked.tune + asked.search
        trials += points * len(asked.recipe) * (asked.splits or suite.splits) * on_each_split
    if trials > MAX_TRIALS:
        raise ValueError(TOO_MANY)


def _count_points(asked: Experiment, model: str) -> int:
    """Count the points of a model's sweep."""
    return math.prod(map(len, asked.settings_for(model).values()))
