"""One of our layers, running on the parameters of the PyG layer that it replaces."""

from __future__ import annotations

import collections
import functools
from typing import Any

import torch
from torch import Tensor, nn

from unified.graph import Graph
from unified.kernels import modes
from unified.layer import Layer
from unified.pyg.reference import reference_of, require_same_parts


class StandIn:
    """One of our layers, called on the parameters of PyG's module.

    `Reference.weights` says which part of our parameters each of PyG's is. Read backwards, it says
    how to assemble ours on each call, so that the gradients reach PyG's.
    """

    def __init__(self, module: nn.Module, layer: Layer) -> None:
        self.module, self.layer = module, layer
        with modes.outside_modes(), torch.enable_grad():
            reference, ours = reference_of(layer), layer.state_dict(keep_vars=True)
        assert reference is not None
        theirs = module.state_dict(keep_vars=True)
        require_same_parts(layer, reference, theirs)
        names = {id(value): name for name, value in ours.items()}
        views: dict[str, dict[str, Tensor]] = collections.defaultdict(dict)
        for name, view in reference.state.items():
            if view.shape != theirs[name].shape:
                raise ValueError(f"its {name} has the shape {list(theirs[name].shape)}")
            owner = names.get(id(view if view._base is None else view._base))
            if owner and view is not theirs[name]:
                views[owner][name] = view
        self._plans = {owner: _Plan(ours[owner].shape, parts) for owner, parts in views.items()}
        for owner in views:  # never read, so it need take no room
            ours[owner].data = ours[owner].new_empty(0)

    def __call__(
        self, x: Tensor, graph: Graph, attributes: dict[str, Any] | None = None, **options: Any
    ) -> Tensor:
        """Run the layer. `attributes` are those of its own that are no part of PyG's parameters."""
        if self.layer.arc_input != "weight" and not graph._has(self.layer.arc_input):
            raise ValueError(f"it was called without the arcs' {self.layer.arc_input}")
        tensors = {name: plan.assembled(self.module) for name, plan in self._plans.items()}
        layer = _with_attributes(self.layer, tensors | (attributes or {}))
        vars(layer)["training"] = self.module.training
        return layer.forward(x, graph, **options)


class _Plan:
    """The place of each number of one of our parameters among PyG's, laid end to end."""

    def __init__(self, shape: torch.Size, views: dict[str, Tensor]) -> None:
        self.shape, self.names, start = shape, list(views), 0
        with modes.outside_modes():
            index = torch.empty(shape.numel(), dtype=torch.long, device="cpu")
            for view in views.values():
                places = torch.arange(start, start + view.numel(), device="cpu")
                start += view.numel()
                part = index.as_strided(view.shape, view.stride(), view.storage_offset())
                part.copy_(places.view(view.shape))
            in_order = torch.equal(index, torch.arange(start, device="cpu"))
        self.index = None if in_order else index

    def assembled(self, module: nn.Module) -> Tensor:
        parts: list[Any] = [functools.reduce(getattr, n.split("."), module) for n in self.names]
        flat = parts[0] if len(parts) == 1 else torch.cat([part.flatten() for part in parts])
        if self.index is not None:
            with modes.outside_modes():
                self.index = self.index.to(flat.device)
            flat = flat.flatten().index_select(0, self.index)
        return flat.reshape(self.shape)


def _with_attributes(module: Any, tensors: dict[str, Any]) -> Any:
    """Return a shallow copy with these attributes. The module is left alone, for other threads."""
    twin = object.__new__(type(module))
    vars(twin).update(vars(module))
    inside: dict[str, dict[str, Any]] = collections.defaultdict(dict)
    for path, value in tensors.items():
        name, dot, rest = path.partition(".")
        (inside[name] if dot else vars(twin))[rest or name] = value
    children = {
        name: _with_attributes(module._modules[name], parts) for name, parts in inside.items()
    }
    vars(twin)["_modules"] = module._modules | children
    return twin
