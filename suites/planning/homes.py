"""The suites that an experiment's data belongs to, and what can be refused without torch."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from suites.core import devices
from suites.core.messages import unknown
from suites.data import catalogue, requests
from suites.models import names
from suites.planning.definitions import OWN, SUITES, Suite
from suites.planning.experiments import Experiment
from suites.planning.tuned import TUNED

# The suite of a run whose data sets belong to several.
MIXED = "mixed"
MAX_SEARCH = 1_000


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
    if asked.search > MAX_SEARCH:
        raise ValueError(f"--search is {asked.search:,} trials, and the limit is {MAX_SEARCH:,}")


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
    rows = [row for suite in homes.values() for row in suite.rows]
    for entry in names.expand(asked.models, ()):
        names.require(names.split(entry)[1], [*names.GROUPS, *rows, *names.built_in()])
    for dataset in () if asked.data else homes:
        catalogue.require(dataset, asked.data_dir or None)
