"""The label on each block of memory, which all the tensors that view it share."""

import torch
from torch import Tensor
from torch._C import _functorch

HOST, DEVICE = "cpu", "cuda"
# torch's C++ makes some tensors from another's options, which here always name the CPU. Such a
# tensor goes with either side, until an operator on the device writes to it.
UNKNOWN = "unknown"


def tensors_in(values):
    """List the tensors among an operator's arguments or results."""
    tensors = []
    for value in values:
        if isinstance(value, Tensor):
            tensors.append(value)
        elif isinstance(value, list | tuple):
            tensors += tensors_in(value)
    return tensors


def parts(tensor):
    """List the dense tensors that hold this one's numbers. A sparse one's values come first."""
    while _functorch.is_functorch_wrapped_tensor(tensor):
        tensor = _functorch.get_unwrapped(tensor)
    if tensor.layout == torch.strided:
        return [tensor] if torch._C._has_storage(tensor) else []
    with torch._C._DisableTorchDispatch(), torch._C._DisableFuncTorch(), torch.no_grad():
        if tensor.layout == torch.sparse_coo:
            return [tensor._values(), tensor._indices()]
        if tensor.layout == torch.sparse_csr:
            return [tensor.values(), tensor.crow_indices(), tensor.col_indices()]
        return [tensor.values(), tensor.ccol_indices(), tensor.row_indices()]


def storage(dense):
    # A lazy parameter refuses most methods, and a subclass may override this one.
    with torch._C.DisableTorchFunction():
        return dense.untyped_storage()


def side_of_storage(block):
    return getattr(block, "pretend_side", HOST)


def side(tensor):
    """Return HOST, DEVICE or UNKNOWN."""
    with torch._C.DisableTorchFunction():
        dense = parts(tensor)
        return side_of_storage(dense[0].untyped_storage()) if dense else UNKNOWN


def label(tensor, new_side):
    for part in parts(tensor):
        storage(part).pretend_side = new_side
    return tensor
