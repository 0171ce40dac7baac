"""Making tensors on the pretend GPU, moving them, and asking where they are.

A build of torch for the CPU refuses the device "cuda" before any operator is dispatched. So each
function that takes a device is wrapped: it runs on the CPU, and tells `rules` where the result
goes.
"""

import functools

import torch
from torch import Tensor
from torch.overrides import handle_torch_function

from tests.gpu.pretend import memory, rules
from tests.gpu.pretend.memory import DEVICE, HOST, UNKNOWN
from tests.gpu.pretend.state import state

GPU = torch.device("cuda", 0)
Original = torch._C.TensorBase
parse_to, deep_copy = torch._C._nn._parse_to, Tensor.__deepcopy__
group_tensors = torch._C._group_tensors_by_device_and_dtype

FROM_SIZES = (
    "arange empty empty_strided eye full linspace logspace ones rand randint randn randperm "
    "scalar_tensor tril_indices triu_indices zeros"
)
LIKE_ANOTHER = "empty_like full_like ones_like rand_like randint_like randn_like zeros_like"
NEW_LIKE_SELF = "new_empty new_empty_strided new_full new_ones new_zeros"


def _side_named(device):
    return DEVICE if isinstance(device, int) else torch.device(device).type


def _in_place_of(function):
    """Like `functools.wraps`. Function modes, such as a default device, also see the wrapper."""

    def decorate(wrapper):
        @functools.wraps(function)
        def call(*args, **kwargs):
            if torch._C._is_torch_function_mode_enabled():
                return handle_torch_function(call, (), *args, **kwargs)
            return wrapper(*args, **kwargs)

        return call

    return decorate


def _factory(function, follows_argument):
    """Wrap a function that makes a tensor on `device`, or else beside its first argument."""

    @_in_place_of(function)
    def make(*args, device=None, **kwargs):
        if device is None and follows_argument:
            return function(*args, **kwargs)
        side = _side_named(HOST if device is None else device)
        if side not in (HOST, DEVICE):
            return function(*args, device=side, **kwargs)
        with state.changed(destination=side):
            return function(*args, device="cpu", **kwargs)

    return make


def _from_data(function):
    """Wrap a function that makes a tensor of given numbers, which it then has to move."""

    @_in_place_of(function)
    def make(data, *args, device=None, **kwargs):
        if device is None:
            device = getattr(data, "device", HOST)
        if _side_named(device) not in (HOST, DEVICE):
            return function(data, *args, device=device, **kwargs)
        requires_grad = kwargs.pop("requires_grad", False)
        tensor = to(function(data, *args, device="cpu", **kwargs), device)
        return tensor.requires_grad_() if requires_grad else tensor

    return make


def _sparse(function):
    """Wrap a function that makes a sparse tensor of indices and values."""

    @_in_place_of(function)
    def make(*args, device=None, **kwargs):
        tensor = function(*args, **kwargs)
        return tensor if device is None else to(tensor, device)

    return make


def _parse_to(*args, **kwargs):
    device, *rest = parse_to(*args, **kwargs)
    return args[0].device if args and isinstance(args[0], Tensor) else device, *rest


def to(tensor, *args, copy=False, **kwargs):
    device, dtype, non_blocking, memory_format = _parse_to(*args, **kwargs)
    options = {"dtype": dtype or tensor.dtype, "memory_format": memory_format}
    source = memory.side(tensor)
    like_unknown = args and isinstance(args[0], Tensor) and memory.side(args[0]) == UNKNOWN
    side = source if device is None or like_unknown else _side_named(device)
    if side == "meta" or tensor.is_meta:
        return Original.to(tensor, *args, copy=copy, **kwargs)
    if side == source:
        return Original.to(tensor, copy=copy, **options)
    with state.changed(destination=side, non_blocking=non_blocking):
        return Original.to(tensor, copy=True, **options)


def _new_tensor(tensor, data, *, dtype=None, device=None, **kwargs):
    return torch.tensor(data, dtype=dtype or tensor.dtype, device=device or tensor.device, **kwargs)


def _wrapper_subclass(make):
    """Wrap the function that makes a tensor without values."""

    def made(cls, *args, device, **kwargs):
        return memory.label(make(cls, *args, device="cpu", **kwargs), _side_named(device))

    return staticmethod(made)


def _is_cuda(tensor):
    return memory.side(tensor) == DEVICE


def _numpy(tensor, *, force=False):
    if _is_cuda(tensor):
        if not force:
            raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu()")
        tensor = tensor.detach().cpu()
    with torch._C._DisableTorchDispatch():
        return Original.numpy(tensor, force=force)


def _tolist(tensor):
    if _is_cuda(tensor):
        rules.transfer()
    with torch._C._DisableTorchDispatch():
        return Original.tolist(tensor)


def _deepcopy(tensor, memo):
    with torch._C._DisableTorchDispatch():
        return memory.label(deep_copy(tensor, memo), memory.side(tensor))


def _grouped_by_device(lists, with_indices=False):
    """An optimiser groups its tensors in C++, and then moves its rate to each group's device."""
    groups = group_tensors(lists, with_indices)
    return {(group[0][0][0].device, dtype): group for (_, dtype), group in groups.items()}


def _saved_location(block):
    return str(GPU) if memory.side_of_storage(block) == DEVICE else None


def _loaded(block, location):
    if not location.startswith(DEVICE):
        return None
    block.pretend_side = DEVICE
    return block


def install():
    for name in FROM_SIZES.split():
        setattr(torch, name, _factory(getattr(torch, name), follows_argument=False))
    for name in LIKE_ANOTHER.split():
        setattr(torch, name, _factory(getattr(torch, name), follows_argument=True))
    for name in NEW_LIKE_SELF.split():
        setattr(Tensor, name, _factory(getattr(Original, name), follows_argument=True))
    torch.tensor, torch.as_tensor = _from_data(torch.tensor), _from_data(torch.as_tensor)
    torch.sparse_coo_tensor = _sparse(torch.sparse_coo_tensor)
    torch.sparse_csr_tensor = _sparse(torch.sparse_csr_tensor)
    torch._C._nn._parse_to = _parse_to
    torch._C._group_tensors_by_device_and_dtype = _grouped_by_device
    torch.serialization.register_package(0, _saved_location, _loaded)

    Tensor.to = Tensor.type_as = to
    Tensor.cpu = lambda tensor: to(tensor, HOST)
    Tensor.cuda = lambda tensor, device=None, **kwargs: to(tensor, GPU, **kwargs)
    Tensor.new_tensor, Tensor.__deepcopy__ = _new_tensor, _deepcopy
    Tensor._make_wrapper_subclass = _wrapper_subclass(Tensor._make_wrapper_subclass)
    Tensor.numpy, Tensor.tolist = _numpy, _tolist
    Tensor.is_cuda = property(_is_cuda)
    Tensor.is_cpu = property(lambda tensor: tensor.device.type == HOST)
    Tensor.device = property(
        lambda tensor: GPU if _is_cuda(tensor) else Original.device.__get__(tensor)
    )
