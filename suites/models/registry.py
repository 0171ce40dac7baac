"""From a model's name to the model: ours, a user's, PyG's or a classical one."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Mapping
from typing import Any

from torch import nn

from suites.config import model_names
from suites.config.model_names import PYG, PYTHON
from suites.config.spec import Code
from suites.core.messages import unknown
from suites.models import estimators, pickled_code, user_files
from suites.models.model import Model, Neural
from suites.networks import outside
from suites.networks.constructors import Constructor
from suites.networks.pyg_layers import ModuleConstructor
from unified import Layer, layers

BUILT_IN: dict[str, Model] = {
    **{name: Neural(Constructor(cls)) for name, cls in layers.REGISTRY.items()},
    **{name: Neural(ModuleConstructor(make)) for name, make in outside.READY.items()},
    **estimators.MODELS,
}


def code_of(target: str) -> Code:
    """All that a trial needs in order to find the model again, on any machine."""
    if target.startswith(PYTHON):
        layer, _, mark = target.partition("#")
        return Code(layer, f"# {mark}")
    return user_files.read(target) if model_names.is_file(target) else Code(target)


def resolve(code: Code, options: Mapping[str, Any] | None = None) -> Model:
    """This runs a user's code. In the options, "None" is Python's, which TOML lacks."""
    model = BUILT_IN.get(code.layer)
    if model and not model.kind:
        return model
    make = model.kind.make if model and model.kind else _maker(code)
    kind = Constructor if isinstance(make, type) and issubclass(make, Layer) else ModuleConstructor
    given = {
        key: None if v == "None" else pickled_code.get(v) for key, v in (options or {}).items()
    }
    return Neural(kind(make, given))


def stepped(layer: str) -> bool:
    """`Model.stepped`, without running a user's code."""
    return layer not in BUILT_IN or BUILT_IN[layer].stepped


def _maker(code: Code) -> Any:
    where, _, wanted = code.layer.rpartition(":")
    if code.layer.startswith(PYTHON):
        return pickled_code.get(pickled_code.token(code.layer, code.source))
    if code.layer.startswith(PYG):
        import torch_geometric.nn as pyg

        if not _is_module(found := getattr(pyg, wanted, None)):
            raise unknown("layer of PyG", wanted, pyg.conv.__all__)
        return found
    if not where:
        raise unknown("model", code.layer, [*BUILT_IN, *model_names.FORMS])
    module = user_files.run(code)
    if callable(found := getattr(module, wanted, None)) and found is not Layer:
        return found
    own = [
        name
        for name, value in vars(module).items()
        if (_is_module(value) or inspect.isfunction(value))
        and value.__module__.startswith(module.__name__)
    ]
    if not own:
        raise ValueError(f"{where} defines no subclass of unified.Layer or of torch.nn.Module")
    raise unknown(f"layer in {where}", wanted, own)


def _is_module(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, nn.Module)


def target_of(model: Any) -> str:
    """The target that stands for a class or a function."""
    import torch_geometric.nn as pyg

    if isinstance(model, nn.Module) or not callable(model):
        raise ValueError(
            "a model is a name, a subclass of unified.Layer or of torch.nn.Module, or a function "
            f"of (in_channels, out_channels) that returns a module; got {model!r}"
        )
    for name, cls in layers.REGISTRY.items():
        if model is cls:
            return name
    if _is_module(model) and getattr(pyg, name := model.__name__, None) is model:
        return PYG + name
    return pickled_code.hold(model)


def layers_named(entries: Iterable[str]) -> dict[str, Constructor]:
    """For the commands that look at S, by each row's name or else its target."""
    found, every = {}, model_names.expand(entries, layers.REGISTRY)
    model_names.require_layers(every)
    for name, target in map(model_names.split, every):
        if target in outside.WHY:
            why = f"it is outside the formalism ({outside.WHY[target]})"
            raise ValueError(f"{target} has no S: {why}, and only `run` takes it")
        if (kind := resolve(code_of(target)).kind) is None or not kind.verified:
            raise ValueError(
                f"{target} is no subclass of unified.Layer, so it has no S: only `run` takes it"
            )
        found[name or target] = kind
    return found
