"""The inner loops of the CPU kernels, as explicit vector code for Numba.

Numba's own vectoriser keeps a row's sum in memory, and leaves rows of 7 or 16 channels scalar.
Here a row is cut into strips, widest first, and each strip is summed in registers. LLVM maps
the strips onto whatever vectors the processor has. All arrays are flat, and offsets count items.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

# How many entries ahead the gathered rows are fetched into the cache.
AHEAD = 16
CACHE_LINE = 64
FUSE = ("contract",)
I32, I64 = ir.IntType(32), ir.IntType(64)


class _Code:
    """A builder for vectors of one float type, and the intrinsic's arguments as LLVM values."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.builder = builder
        self.item = context.get_value_type(signature.args[0].dtype)
        self.bytes = context.get_abi_sizeof(self.item)
        self.arguments = [
            context.make_array(kind)(context, builder, value).data
            if isinstance(kind, types.Array)
            else value
            for kind, value in zip(signature.args, values, strict=True)
        ]

    def strips(self, width: Any, sizes: tuple[int, ...]) -> Iterator[tuple[Any, int]]:
        """Emit loops that cover `width`; the body of the caller's `for` is emitted inside each."""
        b, start = self.builder, I64(0)
        for lanes in sizes:
            stop = b.and_(width, I64(-lanes))
            with cgutils.for_range_slice(b, start, stop, I64(lanes)) as (at, _):
                yield at, lanes
            start = stop

    def pointer(self, array: Any, offset: Any, lanes: int) -> Any:
        vector = ir.VectorType(self.item, lanes)
        return self.builder.bitcast(self.builder.gep(array, [offset]), vector.as_pointer())

    def load(self, array: Any, offset: Any, lanes: int) -> Any:
        return self.builder.load(self.pointer(array, offset, lanes), align=self.bytes)

    def splat(self, value: Any, lanes: int) -> Any:
        empty = ir.Constant(ir.VectorType(self.item, lanes), None)
        first = self.builder.insert_element(empty, value, I32(0))
        return self.builder.shuffle_vector(
            first, empty, ir.Constant(ir.VectorType(I32, lanes), None)
        )

    def total(self, lanes: int) -> Any:
        """A vector variable, set to zero here."""
        zero = ir.Constant(ir.VectorType(self.item, lanes), None)
        return cgutils.alloca_once_value(self.builder, zero)

    def add_product(self, total: Any, left: Any, right: Any) -> None:
        b = self.builder
        b.store(b.fadd(b.load(total), b.fmul(left, right, flags=FUSE), flags=FUSE), total)

    def prefetch(self, array: Any, offset: Any, lanes: int) -> None:
        b = self.builder
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, I32, I32, I32])
        function = cgutils.get_or_insert_function(b.module, kind, "llvm.prefetch.p0")
        for line in range(0, lanes, CACHE_LINE // self.bytes):
            address = b.bitcast(b.gep(array, [b.add(offset, I64(line))]), cgutils.voidptr_t)
            b.call(function, [address, I32(0), I32(3), I32(1)])


def _row_sum(shared: bool) -> Callable[..., Any]:
    def emit(context: Any, b: Any, signature: Any, arguments: Any) -> None:
        code = _Code(context, b, signature, arguments)
        out, out_at, x, x_at, x_step, values, head, heads, index, first, end, last, width, scale = (
            code.arguments
        )

        def source(entry: Any, at: Any) -> Any:
            row = b.sext(b.load(b.gep(index, [entry])), I64)
            return b.add(b.mul(row, x_step), b.add(x_at, at))

        for at, lanes in code.strips(width, (64, 16, 8, 4, 2, 1)):
            total = code.total(lanes)
            with cgutils.for_range_slice(b, first, end, I64(1)) as (entry, _):
                if lanes >= 8:
                    later = b.add(entry, I64(AHEAD))
                    later = b.select(b.icmp_signed("<", later, last), later, last)
                    code.prefetch(x, source(later, at), lanes)
                value_at = b.add(b.mul(entry, heads), head)
                if shared:
                    weight = code.splat(b.load(b.gep(values, [value_at])), lanes)
                else:
                    weight = code.load(values, b.add(value_at, at), lanes)
                code.add_product(total, weight, code.load(x, source(entry, at), lanes))
            result = b.fmul(b.load(total), code.splat(scale, lanes))
            b.store(result, code.pointer(out, b.add(out_at, at), lanes), align=code.bytes)

    # fmt: off
    def row_sum(
        typing: Any, out: Any, out_at: Any, x: Any, x_at: Any, x_step: Any, values: Any, head: Any,
        heads: Any, index: Any, first: Any, end: Any, last: Any, width: Any, scale: Any,
    ) -> Any:
        i = types.int64
        return types.void(out, i, x, i, i, values, i, i, index, i, i, i, i, out.dtype), emit
    # fmt: on

    return intrinsic(row_sum)


# out[out_at + c] = scale · Σ_e w · x[index[e] · x_step + x_at + c], for c < width, first ≤ e < end.
# w is values[e · heads + head] for all channels alike, or values[e · heads + head + c].
sum_channels = _row_sum(shared=True)
sum_heads = _row_sum(shared=False)


@intrinsic
def dot(typing: Any, left: Any, left_at: Any, right: Any, right_at: Any, width: Any) -> Any:
    """Σ left[left_at + c] · right[right_at + c], for c < width."""

    def emit(context: Any, b: Any, signature: Any, arguments: Any) -> Any:
        code = _Code(context, b, signature, arguments)
        left, left_at, right, right_at, width = code.arguments
        totals = {lanes: code.total(lanes) for lanes in (8, 1)}
        for at, lanes in code.strips(width, (8, 1)):
            one = code.load(left, b.add(left_at, at), lanes)
            code.add_product(totals[lanes], one, code.load(right, b.add(right_at, at), lanes))
        vector = b.load(totals[8])
        for lanes in (4, 2, 1):
            low, high = (
                b.shuffle_vector(vector, vector, ir.VectorType(I32, lanes)([*range(s, s + lanes)]))
                for s in (0, lanes)
            )
            vector = b.fadd(low, high)
        return b.extract_element(b.fadd(vector, b.load(totals[1])), I32(0))

    return left.dtype(left, types.int64, right, types.int64, types.int64), emit


@intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, b: Any, signature: Any, arguments: Any) -> None:
        code = _Code(context, b, signature, arguments)
        code.prefetch(code.arguments[0], code.arguments[1], 1)

    return types.void(array, types.int64), emit
