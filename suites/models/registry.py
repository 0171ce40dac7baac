"""From a model's name to the model: ours, a user's, PyG's or scikit-learn's."""

from __future__ import annotations

import inspect
import pkgutil
from collections.abc import Iterable, Mapping
from typing import Any

from torch import nn

from suites.config import model_names
from suites.config.model_names import ESTIMATORS, OUTSIDE, PYG, PYTHON, SKLEARN
from suites.config.spec import Code, Spec
from suites.core.messages import unknown
from suites.models import pickled_code, user_files
from suites.models.layer_models import LayerModel
from suites.models.model import Model
from suites.models.whole_models import DataMaker, SizesMaker, WholeModel, takes_data
from suites.networks.constructors import Constructor
from suites.networks.pyg_layers import ModuleConstructor
from unified import Layer, layers


def code_of(target: str) -> Code:
    """Return all that a trial needs in order to find the model again, on any machine."""
    if target.startswith(PYTHON):
        layer, _, mark = target.partition("#")
        return Code(layer, f"# {mark}")
    return user_files.read(target) if model_names.is_file(target) else Code(target)


def model_of(spec: Spec) -> Model:
    network = spec.settings.network
    return resolve(spec.code, spec.options, network.whole, network.width_option)


def resolve(
    code: Code,
    options: Mapping[str, Any] | None = None,
    whole: bool = False,
    width_option: str = "",
) -> Model:
    """Return the model that this code stands for. A user's file is run in order to find it.

    An option with the text "None" becomes None, which TOML lacks. `whole` makes a whole network of
    a module that is not built in and could be a layer.
    """
    keywords = {
        keyword: None if value == "None" else pickled_code.get(value)
        for keyword, value in (options or {}).items()
    }
    if code.layer in ESTIMATORS:
        estimator: Model = pkgutil.resolve_name(ESTIMATORS[code.layer])(keywords)
        return estimator
    make = _class_or_function(code)
    if is_estimator(make):
        return _any_estimator(make, keywords)
    if isinstance(make, type) and issubclass(make, Layer):
        return LayerModel(Constructor(make, keywords))
    if takes_data(make):
        return WholeModel(DataMaker(make, keywords), width_option)
    constructor = ModuleConstructor(make, keywords)
    if whole and not constructor.built_in:
        return WholeModel(SizesMaker(make, keywords), width_option)
    return LayerModel(constructor)


def is_estimator(value: Any) -> bool:
    """Say whether this has scikit-learn's interface, as a class or as an instance."""
    return all(callable(getattr(value, method, None)) for method in ("fit", "get_params"))


def _any_estimator(estimator: Any, keywords: dict[str, Any]) -> Model:
    from suites.models.estimators.any_estimator import AnyEstimator

    if isinstance(estimator, type):
        try:
            estimator = estimator()
        except TypeError as error:
            raise ValueError(f"{error}: give an instance, from a file or to compare") from error
    return AnyEstimator(keywords, estimator)


def _class_or_function(code: Code) -> Any:
    if code.layer in layers.REGISTRY:
        return layers.REGISTRY[code.layer]
    if code.layer in OUTSIDE:
        return pkgutil.resolve_name(OUTSIDE[code.layer])
    if code.layer.startswith(PYTHON):
        return pickled_code.get(pickled_code.token(code.layer, code.source))
    file, _, name = code.layer.rpartition(":")
    if code.layer.startswith(PYG):
        return _of_pyg(name)
    if code.layer.startswith(SKLEARN):
        return _of_sklearn(name)
    if not file:
        raise unknown("model", code.layer, [*model_names.built_in(), *model_names.FORMS])
    return _in_file(code, file, name)


def _of_pyg(name: str) -> Any:
    import torch_geometric.nn as pyg

    if not _is_module(getattr(pyg, name, None)):
        raise unknown("layer of PyG", name, pyg.conv.__all__)
    return getattr(pyg, name)


def _of_sklearn(name: str) -> Any:
    from sklearn.utils import all_estimators

    classes = dict(all_estimators(["classifier", "regressor"]))
    if name not in classes:
        raise unknown("estimator of scikit-learn", name, classes)
    return classes[name]


def _in_file(code: Code, file: str, name: str) -> Any:
    module = user_files.run(code)
    make = getattr(module, name, None)
    if is_estimator(make) or (callable(make) and make is not Layer):
        return make
    defined_there = [
        other
        for other, value in vars(module).items()
        if (_is_module(value) or inspect.isfunction(value))
        and value.__module__.startswith(module.__name__)
    ]
    if not defined_there:
        raise ValueError(f"{file} defines no subclass of unified.Layer or of torch.nn.Module")
    raise unknown(f"layer in {file}", name, defined_there)


def _is_module(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, nn.Module)


def target_of(model: Any) -> str:
    """Return the text that stands for a class or a function in a list of models."""
    import torch_geometric.nn as pyg

    if not is_estimator(model) and (isinstance(model, nn.Module) or not callable(model)):
        raise ValueError(
            "a model is a name, a subclass of unified.Layer or of torch.nn.Module, a function of "
            "(in_channels, out_channels) or of data that returns a module, or an estimator of "
            f"scikit-learn's; got {model!r}"
        )
    for name, cls in layers.REGISTRY.items():
        if model is cls:
            return name
    name = getattr(model, "__name__", "")
    if _is_module(model) and getattr(pyg, name, None) is model:
        return PYG + name
    return pickled_code.hold(model)


def layers_named(entries: Iterable[str], with_modules: bool = False) -> dict[str, Constructor]:
    """Return layers that have an S, each by its row's name or else by its target.

    `with_modules`, any module that is called as a layer serves too, since its S can be traced.
    """
    expanded = model_names.expand(entries, layers.REGISTRY)
    model_names.require_layers(expanded, with_modules)
    constructors = {}
    for name, target in map(model_names.split, expanded):
        layer = resolve(code_of(target)).layer
        if isinstance(layer, ModuleConstructor) and layer.built_in:
            why = f"it is outside the formalism ({layer.why_outside})"
            raise ValueError(f"{target} has no S: {why}, and only `run` takes it")
        if layer is None or not (layer.verified or with_modules):
            raise ValueError(
                f"{target} is no subclass of unified.Layer, so it has no S: only `run` takes it"
            )
        constructors[name or target] = layer
    return constructors
