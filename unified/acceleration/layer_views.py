"""What the view of a `MessagePassing` layer does differently: it runs in a deferral."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from unified.acceleration.context import Context, is_edge_index
from unified.acceleration.deferral import Deferral, current
from unified.acceleration.pyg_functions import with_replacements
from unified.kernels import modes, stacks

# A hook here is given the messages, and may differentiate with respect to them.
MESSAGE_HOOKS = (
    "_message_forward_pre_hooks",
    "_message_forward_hooks",
    "_aggregate_forward_pre_hooks",
)


class LayerView:
    """The two of PyG's methods that every call of `propagate` and `edge_updater` goes through."""

    __slots__ = ()
    _original: Any

    def _check_input(self, edge_index: Any, size: Any) -> Any:
        sizes = self._original._check_input(edge_index, size)
        if deferral := current.get():
            deferral.unwatched(deferral.steps.begin, edge_index, self._original.flow)
        return sizes

    def _index_select(self, src: Tensor, index: Tensor) -> Tensor:
        layer, deferral = self._original, current.get()
        if deferral:
            promise = deferral.unwatched(deferral.steps.gather, src, index, layer.node_dim)
            if promise is not None:
                return promise
        return layer._index_select(src, index)


def call(view: Any, forward: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    """Run a layer's `forward` in a deferral, or on the layer itself where that would not serve."""
    layer: Any = view._original
    context: Context = view._family.context
    if id(layer) not in context.reasons:
        context.reasons |= {id(part): context.reasons.get(id(part), "") for part in layer.modules()}
    graphs = [value for value in (*arguments, *options.values()) if is_edge_index(value)]
    if graphs and all(map(context.is_small, graphs)):
        return forward(layer, *arguments, **options)
    reason = _obstacle(layer)
    if reason:
        result = forward(layer, *arguments, **options)
    else:
        deferral = Deferral(context)
        result = deferral.run(with_replacements(forward), view, *arguments, **options)
        reason = deferral.steps.reason
    if reason:
        context.reasons[id(layer)] = reason
    return result


def _obstacle(layer: Any) -> str:
    """Say why this call must be PyG's own from the start, if it must."""
    if any(getattr(layer, hooks) for hooks in MESSAGE_HOOKS):
        return "a hook reads its messages"
    if modes.Conditions.now().autocast:
        return "it was called under autocast"
    if modes.transformed() and not stacks.running():
        return "it was called under torch.func or in forward mode"
    is_captured = torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()
    if modes.traced() or is_captured:
        return "it was being traced or captured, which would fix its graph for good"
    return ""
