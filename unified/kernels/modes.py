"""What torch is doing around a call, which a kernel that works on raw memory can't see.

torch has no public way to ask most of this, so every private call is kept in this file.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import torch
from torch import Tensor
from torch._C import _functorch
from torch.autograd import forward_ad

from unified.kernels.precision import without_autocast


def transformed(*gradients: Tensor) -> bool:
    """Whether `torch.func` or forward mode is at work, or a gradient is a hidden batch."""
    return (
        torch._C._are_functorch_transforms_active()
        or forward_ad._current_level >= 0
        or any(_functorch.is_legacy_batchedtensor(one) for one in gradients)
    )


def traced() -> bool:
    """Whether operators are being recorded. What goes past the dispatcher would be left out."""
    return (
        torch.compiler.is_compiling()
        or torch._C._is_tracing()
        or torch._C._len_torch_dispatch_stack() > 0
    )


def tracked(tensor: Tensor) -> bool:
    """Whether a transform follows this tensor, which then holds more than its values."""
    return _functorch.is_functorch_wrapped_tensor(tensor) or (
        tensor.layout == torch.strided and forward_ad.unpack_dual(tensor).tangent is not None
    )


def outside_transforms() -> contextlib.AbstractContextManager[None]:
    return torch._C._DisableFuncTorch()


@contextlib.contextmanager
def lasting() -> Iterator[None]:
    """For making what is kept between calls: no mode of the first caller may stick to it."""
    with (
        torch.inference_mode(False),
        outside_transforms(),
        without_autocast("cpu"),
        without_autocast("cuda"),
    ):
        yield
