"""Running the user's modules in a network through `unified.accelerate`."""

from __future__ import annotations

from typing import Any

from torch import nn

from unified import accelerate


class HoldsModule(nn.Module):
    """A part that calls a user's `module`. It starts plain, and so does each copy of it."""

    module: nn.Module
    _view: nn.Module | None = None

    @property
    def is_accelerated(self) -> bool:
        return self._view is not None

    @property
    def called_module(self) -> nn.Module:
        return self.module if self._view is None else self._view

    def call_through(self, view: nn.Module | None) -> None:
        """Call this view of the module from now on or, with None, the module itself."""
        vars(self)["_view"] = view  # it is no further child, whose weights would be stored twice

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_view": None}


def holders(network: nn.Module) -> list[HoldsModule]:
    return [part for part in network.modules() if isinstance(part, HoldsModule)]


def switch_on(network: nn.Module) -> nn.ModuleList:
    """Accelerate the network's modules, which then share each graph's index. Return their views."""
    parts = holders(network)
    views = accelerate(nn.ModuleList(part.module for part in parts))
    for part, view in zip(parts, views, strict=True):
        part.call_through(view)
    return views


def switch_off(network: nn.Module) -> None:
    for part in holders(network):
        part.call_through(None)


def is_on(network: nn.Module) -> bool:
    return any(part.is_accelerated for part in holders(network))
