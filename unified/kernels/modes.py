"""What torch is doing around a call, which a kernel that works on raw memory can't see.

torch has no public way to ask most of this, so every private call is kept in this file.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar, cast

import torch
from torch import Tensor, overrides
from torch._C import _functorch
from torch._functorch.pyfunctorch import retrieve_current_functorch_interpreter
from torch.autograd import forward_ad
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack

from unified.kernels.precision import without_autocast

T = TypeVar("T", bound=Tensor | tuple[Tensor, ...])


def transformed(*gradients: Tensor) -> bool:
    """Say whether `torch.func` or forward mode is active, or a gradient is a hidden batch."""
    return (
        torch._C._are_functorch_transforms_active()
        or forward_ad._current_level >= 0
        or any(map(_functorch.is_legacy_batchedtensor, gradients))
    )


def traced() -> bool:
    """Say whether operators are being recorded, so that none may bypass the dispatcher.

    A dispatch mode that must not change which kernels run says so with `only_observes = True`.
    """
    if torch.compiler.is_compiling() or torch._C._is_tracing():
        return True
    return torch._C._len_torch_dispatch_stack() > 0 and not all(
        getattr(mode, "only_observes", False) for mode in _get_current_dispatch_mode_stack()
    )


def tracked(tensor: Tensor) -> bool:
    """Say whether a transform follows this tensor, which then holds more than its values."""
    return _functorch.is_functorch_wrapped_tensor(tensor) or (
        tensor.layout == torch.strided and forward_ad.unpack_dual(tensor).tangent is not None
    )


def readable(tensor: Tensor) -> bool:
    """Say whether the tensor may be read as a constant, without a wait or a lost gradient."""
    is_followed = transformed() and tracked(tensor)
    return tensor.is_cpu and not (tensor.requires_grad or is_followed or traced())


def wants_gradient(tensor: Tensor) -> bool:
    """Say whether the tensor needs a gradient. Under vmap, `requires_grad` is always false."""
    return tensor.requires_grad or (transformed() and torch.func.debug_unwrap(tensor).requires_grad)


def batched(tensor: Tensor) -> bool:
    """Say whether the tensor has other values for each member of vmap's batch."""
    return _functorch.is_batchedtensor(tensor)


def whole_batch(tensor: Tensor) -> Tensor:
    """Return all the values of a `batched` tensor with vmap's axis first, and another as it is."""
    if not batched(tensor):
        return tensor
    return _batch_first(_functorch.get_unwrapped(tensor), _functorch.maybe_get_bdim(tensor), 0)


def beneath_vmap(rule: Callable[..., T], *tensors: Tensor | None) -> T:
    """Apply `rule` to the whole batch, outside the `torch.vmap` that is running.

    The rule gets each tensor with vmap's axis first, and returns one of that layout, or a tuple of
    them. This does what the `vmap` method of an `autograd.Function` does, without its 0.3 ms for
    each call.
    """
    transform: Any = retrieve_current_functorch_interpreter()
    level, size = transform.level(), transform.batch_size()
    unwrapped = [
        None if tensor is None else _functorch._unwrap_batched(tensor, level) for tensor in tensors
    ]
    with transform.lower(), _without_vmaps_mode():
        y: Any = rule(*(None if pair is None else _batch_first(*pair, size) for pair in unwrapped))
    if isinstance(y, tuple):
        return cast(T, tuple(_functorch._add_batch_dim(part, 0, level) for part in y))
    return cast(T, _functorch._add_batch_dim(y, 0, level))


def _batch_first(tensor: Tensor, axis: int | None, size: int) -> Tensor:
    if axis is None:
        return tensor.expand(size, *tensor.shape)
    return tensor.movedim(axis, 0) if axis else tensor


def _without_vmaps_mode() -> contextlib.AbstractContextManager[Any]:
    """Leave the innermost function mode if it says `only_in_vmap`, since it slows every call."""
    if getattr(overrides._get_current_function_mode(), "only_in_vmap", False):
        return overrides._pop_mode_temporarily()
    return contextlib.nullcontext()


def storage_of(tensor: Tensor) -> int:
    """Return a number that two tensors share if a write to one may change the other."""
    with torch._C.DisableTorchFunction():  # a lazy parameter would refuse the question
        tensor = torch.func.debug_unwrap(tensor)
        return tensor.untyped_storage()._cdata if tensor.layout == torch.strided else id(tensor)


class Conditions(NamedTuple):
    """All that decides how an operation is computed and recorded, besides its arguments.

    `saving` is the pair of hooks through which a checkpoint, say, sees what autograd saves.
    """

    gradients: bool
    inference: bool
    autocast: bool
    transform: int | None
    saving: Any

    @classmethod
    def now(cls) -> Conditions:
        return cls(
            torch.is_grad_enabled(),
            torch.is_inference_mode_enabled(),
            torch._C._is_any_autocast_enabled(),
            _functorch.maybe_current_level(),
            torch._C._autograd._top_saved_tensors_default_hooks(True),
        )

    @contextlib.contextmanager
    def restored(self) -> Iterator[None]:
        """Compute as under these conditions, which had no autocast, within later ones."""
        now = Conditions.now()
        with contextlib.ExitStack() as stack:
            if now != self:
                stack.enter_context(torch.inference_mode(self.inference))
                stack.enter_context(torch.set_grad_enabled(self.gradients))
                stack.enter_context(without_autocast("cpu"))
                stack.enter_context(without_autocast("cuda"))
            if now.transform != self.transform:
                stack.enter_context(outside_transforms())
            elif now.saving != self.saving:
                hooks = self.saving or (Tensor.detach, lambda saved: saved)
                stack.enter_context(torch.autograd.graph.saved_tensors_hooks(*hooks))
            yield


def outside_transforms() -> contextlib.AbstractContextManager[None]:
    return torch._C._DisableFuncTorch()


@contextlib.contextmanager
def outside_modes() -> Iterator[None]:
    """Leave the caller's modes, to build tensors that are kept between calls.

    Inference mode, a transform or autocast would otherwise stick to them for every later caller.
    """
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
