"""What a program or a stored result may rely on, as plain data."""

import argparse
import dataclasses
import importlib
import inspect
import itertools
import pkgutil
import re
from unittest import mock

import torch

import suites
import unified
from suites import cli
from suites.core import recipes
from suites.core.records import Record
from suites.core.spec import Spec
from suites.data import catalogue, requests
from suites.execution import tuning
from suites.planning import experiments, planner
from suites.planning.definitions import SUITES
from suites.reporting import trials
from suites.trials.setup import Setup
from tests.suites import toys

PACKAGES = ("unified", "unified.layers", "unified.forms", "unified.figures", "suites")
# What the manual's examples import or are handed, beyond each package's __all__.
OTHERS = (
    "unified.analysis.Relation", "unified.coarsening.Levels", "unified.layer.TooLarge",
    "unified.layer.check_sizes", "unified.layers.definitions", "unified.operators",
    "unified.pyg.Reference", "unified.pyg.require", "unified.spectra.Fourier",
    "unified.verification.Comparison", "unified.verification.Report",
)  # fmt: skip


def parameters(function):
    """Each as "name kind" or "name kind default"."""
    spelled = [
        f"{p.name} {p.kind.name.lower()}" + ("" if p.default is p.empty else f" {p.default!r}")
        for p in inspect.signature(function).parameters.values()
    ]
    return [re.sub(" at 0x[0-9a-f]+", "", text) for text in spelled]


def _described(name, value):
    """The parameters of a function or a class, None for anything else; then its members'."""
    refusal = inspect.isclass(value) and issubclass(value, Exception)
    yield name, parameters(value) if callable(value) and not refusal else None
    if inspect.isclass(value):
        ours = [base for base in value.__mro__ if base.__module__.startswith("unified")]
        members = {key for base in ours for key in vars(base) if key[0] != "_"}
        for key in sorted(members):
            member = getattr(value, key)
            yield f"{name}.{key}", parameters(member) if inspect.isroutine(member) else None
    elif inspect.ismodule(value) and not hasattr(value, "__all__"):
        for key, member in vars(value).items():
            if key[0] != "_" and getattr(member, "__module__", None) == value.__name__:
                yield from _described(f"{name}.{key}", member)


def names():
    listed = [f"{p}.{key}" for p in PACKAGES for key in importlib.import_module(p).__all__]
    found = (_described(name, pkgutil.resolve_name(name)) for name in [*listed, *OTHERS])
    return dict(itertools.chain(*found))


def command_flags():
    """For each flag, how many words it takes, its default, and any choices."""
    found = {}
    for command in cli.COMMANDS:
        importlib.import_module(f"suites.{command}").arguments(parser := argparse.ArgumentParser())
        for action in parser._actions:
            for flag in action.option_strings or [action.metavar]:
                found[f"{command} {flag}"] = f"{action.nargs} {action.default} {action.required}"
                found |= {f"{command} {flag} {choice}": "" for choice in action.choices or ()}
    return found


def experiment_keys():
    defaults = dataclasses.asdict(experiments.Experiment()) | dataclasses.asdict(recipes.Recipe())
    own = {
        f"data.{field.name}": repr(field.default) for field in dataclasses.fields(requests.Request)
    }
    return {key: repr(value) for key, value in defaults.items()} | own


def columns():
    spec = Spec("", "", "", "", "", recipes.Recipe())
    return list(trials.frame([Record("", spec.plain(), "ok")]))


def _shapes(module):
    return " ".join(f"{key}{list(value.shape)}" for key, value in module.state_dict().items())


def layer_states():
    """Under the name that a pickle holds."""
    graph, found = unified.Graph.grid(2, 3), {}
    for name, cls in unified.layers.REGISTRY.items():
        takes = inspect.signature(cls).parameters
        given = {key: v for key, v in {"graph": graph, "shape": 6}.items() if key in takes}
        found[name] = f"{cls.__module__}.{cls.__qualname__} {_shapes(cls(3, 2, **given))}"
    return found


def suite_trials():
    """The id of each row under each recipe, and its network's state, on data of one small shape."""
    ids, states = {}, {}
    for name, suite in SUITES.items():
        toy = toys.images() if name in ("digits", "mnist", "20news") else toys.communities()
        for dataset in suite.datasets[:2]:
            data = dataclasses.replace(toy, name=dataset)
            asked = {"datasets": [dataset], "recipe": ["paper", "matched", *suite.variants]}
            asked |= {"seeds": 1, "splits": 1, "threads": 1, "device": "cpu"}
            with mock.patch.object(catalogue, "load", return_value=data):
                specs = planner.plan(experiments.Experiment().changed(asked)).specs
            for spec in specs:
                ids[f"{dataset} {spec.model} {spec.recipe}"] = spec.trial_id
                plain = spec.recipe == "paper" and dataset == suite.datasets[0] and not spec.skip
                if plain and spec.layer in unified.layers.REGISTRY:
                    states[f"{name} {spec.model}"] = _shapes(Setup(spec, data).network())
    return ids, states


def surface():
    with torch.random.fork_rng([]):
        ids, network_states = suite_trials()
        return {
            "version": suites.VERSION,
            "names": names(),
            "flags": command_flags(),
            "experiment keys": experiment_keys(),
            "columns": columns(),
            "layer states": layer_states(),
            "network states": network_states,
            "trial ids": ids,
            "repeats": {name: [suite.seeds, suite.splits] for name, suite in SUITES.items()},
            "rows": {name: list(suite.rows) for name, suite in SUITES.items()},
            "tuned": {
                key: list(ends)
                for key, ends in tuning._space(Spec("", "", "", "", "", recipes.Recipe())).items()
            },
        }
