"""Write the reference pages beside this file, from the code. A test holds the pages to it."""

from __future__ import annotations

import argparse
import ast
import importlib
import inspect
import itertools
import re
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import suites
import unified
from docs import make_catalogue
from suites import cli
from suites.cli import flags
from suites.config import experiments, model_names, spaces
from suites.config.recipes import GROUPS, SETTINGS
from suites.config.spec import Code
from suites.data import catalogue
from suites.data.limits import LIMITS
from suites.models import registry
from suites.plan import suite_lookup
from suites.plan.skills import SKILLS
from suites.tasks import TASKS
from suites.trained.predictions import Trained
from unified import figures
from unified.analysis import Relation
from unified.graph.coarsening import Levels
from unified.graph.pattern import Arcs
from unified.verification.comparisons import Report

FOLDER = Path(__file__).parent
MARK = "`python -m docs.make_reference` writes this page from the code."
OWN_DATA = "Flags for your own data"
# The classes that a user is handed, and doesn't make.
RESULTS = {"unified": [Arcs, Levels, Relation, Report], "suites": [Trained]}
# Of each class, the members that are public.
MEMBERS: dict[type, str] = {
    unified.Graph: "from_pyg from_scipy from_sparse from_networkx grid knn dense adjacency arcs "
    "operator subgraph",
    unified.Layer: "allocation form reference forward materialize explain",
    unified.Block: "compose",
    unified.Sparse: "from_tensor",
    Arcs: "at_sources at_targets sums ordered matrix",
    Levels: "arrange pool unpadded children",
    Trained: "predict predictions",
}


def table(headings: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    cells = [list(headings), *([cell.replace("|", "\\|") for cell in row] for row in rows)]
    lines = [f"| {' | '.join(row)} |" for row in cells]
    return "\n".join([lines[0], "|---" * len(cells[0]) + "|", *lines[1:]])


def coded(names: Iterable[object]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def flag_table(actions: Iterable[argparse.Action]) -> str:
    rows = []
    for action in actions:
        value = action.metavar or (
            "|".join(action.choices) if action.choices else action.dest.upper()
        )
        name = " ".join([*action.option_strings[:1], *[str(value)] * (action.nargs != 0)])
        rows.append([f"`{name}`", (action.help or "").replace("%%", "%")])
    return table(["Flag", "Means"], rows)


def commands() -> Iterator[str]:
    yield "# Commands"
    yield (
        f"Each runs as `thetasx NAME` or as `python -m suites.NAME`. {MARK} Prefer `thetasx` in a "
        "folder that has its own `suites/`, `baselines/` or `unified/`, which `python -m` would "
        "import."
    )
    yield table(["Command", "Does"], ([f"[`{n}`](#{n})", job] for n, job in cli.COMMANDS.items()))
    flags.add_own_data(shared := argparse.ArgumentParser(add_help=False))
    own = {action.dest for action in shared._actions}
    for name in cli.COMMANDS:
        module = importlib.import_module(f"suites.{name}")
        module.arguments(parser := argparse.ArgumentParser(add_help=False))
        yield from (f"## {name}", str(inspect.getdoc(module)))
        yield flag_table(action for action in parser._actions if action.dest not in own)
        if own <= {action.dest for action in parser._actions}:
            yield f"It also takes the [{OWN_DATA.lower()}](#{OWN_DATA.lower().replace(' ', '-')})."
    yield from (f"## {OWN_DATA}", str(shared._action_groups[-1].description))
    yield flag_table(shared._actions)
    yield "Data past these limits is refused. Sizes are those unpacked, and of all graphs together."
    yield table(["Of", "At most"], ([what, f"{most:,}"] for what, most in LIMITS.items()))


def described(cls: type) -> dict[str, str]:
    """The docstring under each field."""
    (definition,) = ast.parse(inspect.getsource(cls)).body
    return {
        field.target.id: " ".join(text.value.value.split())
        for field, text in itertools.pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr)
    }


def own_ranges(model: str) -> dict[str, spaces.Range]:
    ranges = registry.resolve(Code(model)).search_ranges({})
    return {key: span for key, span in ranges.items() if key != "block"}


def suite_row(name: str, datasets: list[str]) -> list[str]:
    """Describe a suite by its first data set."""
    suite = suite_lookup.suite_of(datasets[0], experiments.Experiment())
    suite = suite or TASKS[catalogue.load(datasets[0]).task].suite
    contents = {dataset: catalogue.DATASETS[dataset].contents for dataset in datasets}
    sets = [
        f"`{dataset}`" if words == "generated" else f"`{dataset}` ({words})"
        for dataset, words in contents.items()
    ]
    repeats = f"{suite.seeds} × {suite.splits}"
    return [f"`{name}`", "; ".join(sets), repeats, coded(suite.models), coded(suite.variants)]


def settings() -> Iterator[str]:
    yield from ("# Settings, suites and skills", MARK, "## Settings")
    yield "`--set KEY=VALUE` or an experiment file gives these. Their defaults are the suite's."
    words = {group: described(cls) for group, cls in GROUPS.items()}
    rows = [
        [f"`{key}`", coded(setting.choices), words[setting.group][setting.attribute]]
        for key, setting in SETTINGS.items()
    ]
    yield table(["Key", "Choices", "Sets"], rows)
    yield "## The other keys of an experiment file"
    special = described(experiments.Experiment)
    plain = [key for key in experiments.KEYS if key not in special]
    rows = [[coded(plain), "The flag of that name."], *([f"`{k}`", v] for k, v in special.items())]
    yield table(["Key", "Is"], rows)
    yield "## What `--search` covers"
    ranges = {"any task": spaces.USUAL}
    ranges |= {name: task.search_ranges for name, task in TASKS.items()}
    protocols = {source.suite: source.protocol for source in catalogue.DATASETS.values()}
    ranges |= {f"the suite {name}": suite.ranges for name, suite in protocols.items() if suite}
    ranges |= {f"`{name}`": own_ranges(name) for name in model_names.built_in()}
    rows = [[name, coded(f"{k}={v}" for k, v in by.items())] for name, by in ranges.items() if by]
    yield table(["For", "Ranges, over those above"], rows)
    yield "## Suites"
    rows = [suite_row(name, datasets) for name, datasets in catalogue.suites().items()]
    yield table(["Suite", "Data sets", "Seeds × splits", "`--models all`", "Own recipes"], rows)
    untried = [name for name, source in catalogue.DATASETS.items() if not source.tried]
    yield (
        f"**These have not been run on the real files:** {coded(untried)}. Their readers are "
        "tested on small files in the publishers' layout, and warn if the counts are not the "
        "published ones."
    )
    yield "## Skills"
    rows = [[f"`{name}`", one.ability, one.task, one.theory] for name, one in SKILLS.items()]
    yield table(["Skill", "The layer must", "Task", "Theory says"], rows)


def call(thing: Any) -> str:
    options = inspect.signature(thing).parameters.values()
    bare = [one.replace(annotation=one.empty) for one in options if one.name != "self"]
    return f"`{thing.__name__}{inspect.Signature(bare)}`".replace("'", '"')


def told(thing: Any) -> str:
    """Its docstring, up to any example."""
    return re.split(r"\n*>>> ", inspect.cleandoc(thing.__doc__ or ""))[0]


def entry(thing: Any) -> Iterator[str]:
    yield f"### {thing.__name__}"
    if thing not in (unified.Sparse, *itertools.chain(*RESULTS.values())):
        yield call(thing)
    yield told(thing)
    for member in (getattr(thing, name) for name in MEMBERS.get(thing, "").split()):
        yield "- " + textwrap.indent(f"{call(member)} {told(member)}", "  ").strip()


def api() -> Iterator[str]:
    yield from ("# Functions and classes", f"{MARK} [The catalogue](catalogue.md) has the layers.")
    for module in (unified, figures, suites):
        yield from (f"## {module.__name__}", str(inspect.getdoc(module)))
        public = [getattr(module, name) for name in module.__all__]
        for thing in filter(callable, public + RESULTS.get(module.__name__, [])):
            yield from entry(thing)


def pages() -> dict[Path, str]:
    found = {
        FOLDER / f"{page.__name__}.md": "\n\n".join(page()) + "\n"
        for page in (commands, settings, api)
    }
    return found | {make_catalogue.PAGE: make_catalogue.page()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8")
