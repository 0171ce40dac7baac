"""CUDA's rules, applied to every operator that torch dispatches."""

import functools
import re

import torch
from torch._library.custom_ops import OPDEFS
from torch.utils._python_dispatch import TorchDispatchMode

from tests.gpu.pretend import generators, memory
from tests.gpu.pretend.memory import DEVICE, HOST, UNKNOWN
from tests.gpu.pretend.state import state

aten = torch.ops.aten
COPIES = {aten._to_copy, aten.copy_}
# These take their indices from the host too.
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
# The host needs a value, or the size of the result.
WAITING = {
    aten._coalesce,
    aten._linalg_check_errors,
    aten._linalg_eigh,
    aten._local_scalar_dense,
    aten._to_sparse,
    aten._to_sparse_csr,
    aten._unique2,
    aten.allclose,
    aten.bincount,
    aten.equal,
    aten.masked_select,
    aten.nonzero,
    aten.unique_consecutive,
    aten.unique_dim,
}
BAD_INDEX = re.compile("index .*out of (bounds|range)", re.IGNORECASE)


class Rules(TorchDispatchMode):
    """Runs each operator on the CPU, if a GPU would have run it, and labels its results."""

    only_observes = True

    @classmethod
    def _should_skip_dynamo(cls):
        """Nothing is compiled here, and torch's guard against that would slow every operator."""
        return False

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        role = _role(operator)
        if role == "alias" or types:
            return operator(*args, **kwargs)
        if role == "ours":
            with self:  # Our own operators are Python, which the rules should see too.
                return OPDEFS[operator._schema.name]._init_fn(*args, **kwargs)
        if role == "composite":
            with self:  # Autograd takes these apart, but it is off in our operators.
                return operator.decompose(*args, **kwargs)

        inputs = memory.tensors_in((*args, *kwargs.values()))
        sides = [memory.side(tensor) for tensor in inputs]
        side = _side_of_result(operator, inputs, sides)
        if side == DEVICE or DEVICE in sides:
            state.use_device()
            _check(operator, args, kwargs, inputs, sides, side)
        generator = _generator_of(operator, kwargs, side)
        capture = state.capture if side != HOST else None
        if capture is not None:
            capture.before(inputs, generator)
        result = _run(operator, args, kwargs, generator, side)
        _label(result, inputs, sides, side)
        if capture is not None:
            capture.record(operator, args, kwargs, generator, result)
        return result


@functools.cache
def _role(operator):
    """Say whether an operator is ours, is made of others, only gives an alias, or is a kernel."""
    if operator.namespace == "thetasx":
        return "ours"
    composite = torch._C.DispatchKey.CompositeImplicitAutograd
    dispatched = torch._C._dispatch_has_kernel(operator.name())
    if dispatched and operator.has_kernel_for_dispatch_key(composite):
        return "composite"
    return "alias" if operator.is_view or operator.overloadpacket is aten.set_ else "kernel"


def _side_of_result(operator, inputs, sides):
    if operator.overloadpacket is aten.copy_ and sides[0] != UNKNOWN:
        return sides[0]
    if state.destination:
        return state.destination
    if DEVICE in sides:
        return DEVICE
    # Either side takes a tensor of the host that has no axes, as a number.
    pairs = zip(inputs, sides, strict=True)
    if any(side == HOST and tensor.dim() for tensor, side in pairs):
        return HOST
    return HOST if sides and UNKNOWN not in sides else UNKNOWN


def _check(operator, args, kwargs, inputs, sides, side):
    """Raise or wait as CUDA would, for an operator that has something to do with the device."""
    family = operator.overloadpacket
    if family in COPIES:
        source = sides[-1]
        if source not in (side, UNKNOWN):
            transfer(state.non_blocking)
        return
    pairs = zip(inputs, sides, strict=True)
    on_host = [tensor for tensor, where in pairs if where == HOST and tensor.dim()]
    if family in INDEXING and sides[0] != HOST:
        indices = memory.tensors_in(args[1])
        fills = len(args) > 2 and args[2].numel() == 1
        masked = any(index.dtype == torch.bool for index in indices)
        if on_host or (masked and not fills):
            state.wait()
        on_host = [tensor for tensor in on_host if not any(tensor is one for one in indices)]
    if family is aten.cat:
        on_host = [tensor for tensor in on_host if tensor.numel()]
    writes_to_host = operator._schema.is_mutable and sides[0] == HOST
    if DEVICE in sides and (on_host or writes_to_host):
        raise RuntimeError(
            "Expected all tensors to be on the same device, but found at least two devices, "
            f"cuda:0 and cpu! (in {operator})"
        )
    unsized = operator is aten.repeat_interleave.Tensor and kwargs.get("output_size") is None
    if family in WAITING or unsized:
        state.wait()
    for tensor in inputs:
        if tensor.layout == torch.sparse_csr and tensor._nnz() > tensor.numel():
            raise RuntimeError("CUDA error: cuSPARSE refuses more entries than cells")


def transfer(non_blocking=False):
    """Account for a copy between the host and the device."""
    if not non_blocking:
        state.wait()
    elif state.capture is not None:
        raise RuntimeError("Cannot copy between CPU and CUDA tensors during CUDA graph capture")


def _generator_of(operator, kwargs, side):
    """Return the device's generator from which the operator draws, or None."""
    if torch.Tag.nondeterministic_seeded not in operator.tags:
        return None
    given = generators.original(kwargs.get("generator"))
    if given is not None and side not in (UNKNOWN, given.device.type):
        raise RuntimeError(
            f"Expected a {side!r} device type for generator but found {given.device.type!r}"
        )
    if side != DEVICE:
        return None
    if "generator" in state.stuck and state.capture is None:
        raise RuntimeError("Offset increment outside graph capture encountered unexpectedly.")
    return (given or generators.DEFAULT).graphsafe_get_state()


def _run(operator, args, kwargs, generator, side):
    try:
        return generators.call(operator, args, kwargs, generator)
    except (IndexError, RuntimeError) as error:
        if side == DEVICE and BAD_INDEX.search(str(error)):
            state.fault = "CUDA error: device-side assert triggered"
            raise RuntimeError(state.fault) from error
        raise


def _label(result, inputs, sides, side):
    """Label new memory. What was written in place keeps its label, unless that was unknown."""
    for output in memory.tensors_in([result]):
        given = [where for tensor, where in zip(inputs, sides, strict=True) if tensor is output]
        if not given or given[0] == UNKNOWN or output.layout != torch.strided:
            memory.label(output, side)
