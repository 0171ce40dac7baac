"""The suites that an experiment's data belongs to, and what can be refused without torch."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping

from suites.config import devices, model_names, requests
from suites.config.experiments import Experiment
from suites.core.messages import unknown
from suites.data import catalogue
from suites.plan.definitions import OWN, SUITES, Suite
from suites.plan.tuned import TUNED

# The suite of a run whose data sets belong to several.
MIXED = "mixed"
MAX_TRIALS = 100_000
LIMITS = {"splits": 1_000, "tune": 1_000, "search": 1_000, "threads": 1_024}


def homes_of(asked: Experiment) -> tuple[str, dict[str, Suite]]:
    """The run's suite, and that of each of its data sets."""
    homes = {data: name for name, suite in SUITES.items() for data in suite.datasets}
    name, wanted = asked.suite.lower(), [data.lower() for data in asked.datasets]
    if name == "own":
        raise ValueError(
            "the suite 'own' needs data: give --edges, --graph or --signals, or pass a Data to "
            "suites.compare"
        )
    if name and name not in SUITES and not (name == MIXED and wanted):
        raise unknown("suite", name, SUITES)
    for data in wanted:
        if name in SUITES and homes.get(data) != name:
            error = unknown(f"data set of the {name} suite", data, SUITES[name].datasets)
            raise ValueError(f"{error}{'; leave the suite out to mix several' * (data in homes)}")
        if data not in homes:
            raise unknown("data set", data, homes)
    found = {data: homes[data] for data in wanted or SUITES[name or "digits"].datasets}
    first, *others = dict.fromkeys(found.values())
    suites = {data: SUITES[home].apart.get(data, SUITES[home]) for data, home in found.items()}
    suites = dict.fromkeys(found, OWN["link"]) if asked.task == "link" else suites
    return MIXED if others else first, suites


def require_recipes(asked: Iterable[str], homes: Mapping[str, Suite], mixed: bool) -> None:
    for recipe in asked:
        for dataset, suite in homes.items():
            choices = ["paper", "matched", *suite.variants, *[TUNED] * bool(suite.tuned_like)]
            if recipe == TUNED and not suite.tuned_like:
                raise ValueError(
                    f"the recipe {TUNED} is for vertices, and {dataset} has another task: "
                    "--search N finds settings for any"
                )
            if recipe not in choices:
                raise unknown("recipe" + f" for {dataset}" * mixed, recipe, choices)


def require_one_source(asked: Experiment) -> None:
    """Of an experiment that has data of its own."""
    if asked.datasets or asked.suite not in ("", "own"):
        raise ValueError("name either your own data, or a suite and its data sets; not both")


def require_search(asked: Experiment) -> None:
    if asked.ranges and not asked.search:
        raise ValueError("ranges are for a search: add --search N, or sweep a list with --set")


def require_size(asked: Experiment, suites: Iterable[Suite]) -> None:
    """Refuse an experiment that is too large, by counting its trials and not by listing them."""
    for key, limit in LIMITS.items():
        if (value := getattr(asked, key)) > limit:
            raise ValueError(f"--{key} is {value:,}, and the limit is {limit:,}")
    shared_points = _points(asked, "")
    tables = [model for model, value in asked.settings.items() if isinstance(value, dict)]
    trials = 0
    for suite in suites:
        rows = len(model_names.expand(asked.models, suite.rows))
        # The planner works out which row a table is for. Each is for one, if for any.
        points = sum(_points(asked, model) for model in tables)
        points += max(0, rows - len(tables)) * shared_points
        on_each_split = (asked.seeds or suite.seeds) + asked.tune + asked.search
        trials += points * len(asked.recipe) * (asked.splits or suite.splits) * on_each_split
    if trials > MAX_TRIALS:
        raise ValueError(f"this experiment has over {MAX_TRIALS:,} trials: split it up")


def _points(asked: Experiment, model: str) -> int:
    return math.prod(map(len, asked.settings_for(model).values()))


def check(asked: Experiment) -> None:
    """The planner refuses the same, and more, but takes seconds to import."""
    devices.require_name(asked.device)
    require_search(asked)
    if asked.data:
        require_one_source(asked)
        requests.checked(asked.data)
    name, homes = ("own", OWN) if asked.data else homes_of(asked)
    # The task of a user's data is not known yet, and that of vertices has the most recipes.
    require_recipes(asked.recipe, {name: OWN["vertex"]} if asked.data else homes, name == MIXED)
    require_size(asked, [OWN["graph"]] if asked.data else homes.values())  # it has the fewest rows
    rows = [row for suite in homes.values() for row in suite.rows]
    for entry in model_names.expand(asked.models, ()):
        model_names.require(
            model_names.split(entry)[1], [*model_names.GROUPS, *rows, *model_names.built_in()]
        )
    for dataset in () if asked.data else homes:
        catalogue.require(dataset, asked.data_dir or None)
