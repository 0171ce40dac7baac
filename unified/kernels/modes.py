"""What torch is doing around a call, which a kernel that works on raw memory can't see.

torch has no public way to ask most of this, so every private call is kept in this file.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch._C import _functorch
from torch._functorch.pyfunctorch import retrieve_current_functorch_interpreter
from torch.autograd import forward_ad
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack

from unified.kernels.precision import without_autocast


def transformed(*gradients: Tensor) -> bool:
    """Whether `torch.func` or forward mode is at work, or a gradient is a hidden batch."""
    return (
        torch._C._are_functorch_transforms_active()
        or forward_ad._current_level >= 0
        or any(map(_functorch.is_legacy_batchedtensor, gradients))
    )


def traced() -> bool:
    """Whether operators are being recorded. What goes past the dispatcher would be left out.

    A dispatch mode that must not change which kernels run says so with `only_observes = True`.
    """
    if torch.compiler.is_compiling() or torch._C._is_tracing():
        return True
    return torch._C._len_torch_dispatch_stack() > 0 and not all(
        getattr(mode, "only_observes", False) for mode in _get_current_dispatch_mode_stack()
    )


def tracked(tensor: Tensor) -> bool:
    """Whether a transform follows this tensor, which then holds more than its values."""
    return _functorch.is_functorch_wrapped_tensor(tensor) or (
        tensor.layout == torch.strided and forward_ad.unpack_dual(tensor).tangent is not None
    )


def readable(tensor: Tensor) -> bool:
    """Whether its value may be taken as a constant, without a wait or a lost gradient."""
    return tensor.is_cpu and not (tensor.requires_grad or transformed() or traced())


def wants_gradient(tensor: Tensor) -> bool:
    """`requires_grad`, which a tensor under vmap never says of itself."""
    return tensor.requires_grad or (transformed() and torch.func.debug_unwrap(tensor).requires_grad)


def beneath_vmap(rule: Callable[..., Tensor], *tensors: Tensor | None) -> Tensor:
    """`rule` gets each tensor with vmap's axis first, and gives one such, outside the transform.

    It is an `autograd.Function`'s `vmap`, without that one's 0.3 ms for each call.
    """
    transform: Any = retrieve_current_functorch_interpreter()
    level, size = transform.level(), transform.batch_size()
    found = [one if one is None else _functorch._unwrap_batched(one, level) for one in tensors]
    with transform.lower():
        y = rule(*(one if one is None else _leading(*one, size) for one in found))
    return _functorch._add_batch_dim(y, 0, level)


def _leading(tensor: Tensor, axis: int | None, size: int) -> Tensor:
    return tensor.expand(size, *tensor.shape) if axis is None else tensor.movedim(axis, 0)


def outside_transforms() -> contextlib.AbstractContextManager[None]:
    return torch._C._DisableFuncTorch()


@contextlib.contextmanager
def lasting() -> Iterator[None]:
    """For making what is kept between calls: no mode of the first caller may stick to it."""
    if not (
        torch.is_inference_mode_enabled() or transformed() or torch._C._is_any_autocast_enabled()
    ):
        with torch.enable_grad():  # as leaving inference mode does
            yield
        return
    with (
        torch.inference_mode(False),
        outside_transforms(),
        without_autocast("cpu"),
        without_autocast("cuda"),
    ):
        yield
