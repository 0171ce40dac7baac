"""Compile for sm_90, in place of each launch, and print the names of the kernels that did."""

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from unified import Sparse
from unified.kernels import triton_backend as kernels

POINTERS = {torch.float32: "*fp32", torch.float64: "*fp64", torch.int32: "*i32"}


def compile_instead(kernel, *arguments, grid, warmup, num_warps, **constants):
    signature = dict.fromkeys(kernel.arg_names, "constexpr")
    for name, value in zip(kernel.arg_names, arguments, strict=False):
        if torch.is_tensor(value):
            signature[name] = POINTERS[value.dtype]
        elif value == 1:  # as a launch does
            constants[name] = 1
        else:
            signature[name] = "i32"
    source, target = ASTSource(kernel, signature, constants), GPUTarget("cuda", 90, 32)
    assert triton.compile(source, target, {"num_warps": num_warps}).asm["cubin"]
    print(kernel.__name__)


def main():
    triton.JITFunction.run = compile_instead
    rows = Sparse.from_tensor(torch.ones(2, 2)).rows
    for dtype, heads, channels in [(torch.float32, 8, 7), (torch.float64, 1, 1)]:
        values, x = torch.ones(4, heads, dtype=dtype), torch.ones(2, heads, channels, dtype=dtype)
        scores = values[:2]
        kernels.product(rows, values, x, x if heads > 1 else None, 2.0, -1.0)
        kernels.sampled(rows, x, x)
        kernels.attention(rows, scores, scores, 0.2)
        kernels.score_gradient_(rows, values, values, scores, scores, scores, 0.2)


if __name__ == "__main__":
    main()
