"""The inner loops of the CPU kernels, as explicit vector code for Numba.

Numba's own vectoriser keeps a row's sum in memory, and leaves rows of 7 or 16 channels scalar.
Here a row is cut into strips, widest first, and each strip is summed in registers. LLVM maps
the strips onto whatever vectors the processor has. All arrays are flat, and offsets count items.

Each intrinsic returns its signature, and a function `emit` that writes its LLVM code with the
builder `b`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

# How many entries ahead the gathered rows are fetched into the cache.
AHEAD = 16
CACHE_LINE = 64
# log 2 in two parts, of which the first has few enough digits to multiply exactly.
LOG_2 = 0.693359375, -2.1219444005469058e-4
FUSE = ("contract",)
I32, I64 = ir.IntType(32), ir.IntType(64)


class _VectorCode:
    """A builder for vectors of one float type, and the intrinsic's arguments as LLVM values."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.builder = builder
        self.item = context.get_value_type(signature.args[0].dtype)
        self.bytes = context.get_abi_sizeof(self.item)
        self.arguments = [
            context.make_array(numba_type)(context, builder, value).data
            if isinstance(numba_type, types.Array)
            else value
            for numba_type, value in zip(signature.args, values, strict=True)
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
        """Return a vector with this value in every lane."""
        empty = ir.Constant(ir.VectorType(self.item, lanes), None)
        first = self.builder.insert_element(empty, value, I32(0))
        return self.builder.shuffle_vector(
            first, empty, ir.Constant(ir.VectorType(I32, lanes), None)
        )

    def total(self, lanes: int) -> Any:
        """Return a vector variable, which is set to zero at this point of the code."""
        zero = ir.Constant(ir.VectorType(self.item, lanes), None)
        return cgutils.alloca_once_value(self.builder, zero)

    def add_product(self, total: Any, left: Any, right: Any) -> None:
        b = self.builder
        b.store(b.fadd(b.load(total), b.fmul(left, right, flags=FUSE), flags=FUSE), total)

    def constant(self, value: float, lanes: int) -> Any:
        return ir.Constant(ir.VectorType(self.item, lanes), [value] * lanes)

    def store(self, vector: Any, array: Any, offset: Any) -> None:
        pointer = self.pointer(array, offset, vector.type.count)
        self.builder.store(vector, pointer, align=self.bytes)

    def row(self, index: Any, entry: Any, step: Any, at: Any) -> Any:
        """Return the offset of item `at` in the row that an entry points to."""
        b = self.builder
        return b.add(b.mul(b.sext(b.load(b.gep(index, [entry])), I64), step), at)

    def ahead(self, entry: Any, last: Any) -> Any:
        """Return the entry whose row is to be prefetched: AHEAD further on, or the last."""
        later = self.builder.add(entry, I64(AHEAD))
        return self.builder.select(self.builder.icmp_signed("<", later, last), later, last)

    def leaky(self, sums: Any, values: Any, slope: Any) -> Any:
        """Return the values where the sums are positive, and else the values times the slope."""
        b, lanes = self.builder, sums.type.count
        positive = b.fcmp_ordered(">", sums, self.constant(0.0, lanes))
        return b.select(positive, values, b.fmul(values, self.splat(slope, lanes)))

    def passed(self, sums: Any, values: Any) -> Any:
        """Return the values, with 0 wherever a ReLU stops the sums. As in torch, NaN passes."""
        zero = self.constant(0.0, sums.type.count)
        return self.builder.select(self.builder.fcmp_ordered("<=", sums, zero), zero, values)

    def sigmoid(self, z: Any) -> Any:
        """Return 1 / (1 + e^−z).

        LLVM would call libm for each lane, so the exponential is computed as 2^n times a series.
        """
        b, lanes = self.builder, z.type.count
        bits, bias, terms, largest = (
            (23, 127, 8, 87.0) if self.bytes == 4 else (52, 1023, 14, 708.0)
        )

        def number(value: float) -> Any:
            return self.constant(value, lanes)

        t = b.fneg(z)
        for side, limit in ((">", largest), ("<", -largest)):
            t = b.select(b.fcmp_ordered(side, t, number(limit)), number(limit), t)
        # Adding this much rounds to an integer, and leaves it in the lowest bits.
        rounder = 1.5 * 2**bits + bias
        rounded = b.fadd(b.fmul(t, number(1 / math.log(2))), number(rounder))
        n = b.fsub(rounded, number(rounder))
        for part in LOG_2:
            t = b.fsub(t, b.fmul(n, number(part), flags=FUSE), flags=FUSE)
        series = number(1 / math.factorial(terms - 1))
        for k in range(terms - 2, -1, -1):
            series = b.fmul(series, t, flags=FUSE)
            series = b.fadd(series, number(1 / math.factorial(k)), flags=FUSE)
        integers = ir.VectorType(ir.IntType(8 * self.bytes), lanes)
        power = b.bitcast(b.shl(b.bitcast(rounded, integers), integers([bits] * lanes)), z.type)
        return b.fdiv(number(1.0), b.fadd(b.fmul(series, power), number(1.0)))

    def prefetch(self, array: Any, offset: Any, lanes: int) -> None:
        b = self.builder
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, I32, I32, I32])
        function = cgutils.get_or_insert_function(b.module, function_type, "llvm.prefetch.p0")
        for line in range(0, lanes, CACHE_LINE // self.bytes):
            address = b.bitcast(b.gep(array, [b.add(offset, I64(line))]), cgutils.voidptr_t)
            b.call(function, [address, I32(0), I32(3), I32(1)])


def _row_sum(shared: bool) -> Callable[..., Any]:
    """Make the intrinsic that sums a row, with one weight for all channels if it is `shared`."""

    def emit(context: Any, b: Any, signature: Any, arguments: Any) -> None:
        code = _VectorCode(context, b, signature, arguments)
        out, out_at, x, x_at, x_step, values, head, heads, index, first, end, last, width, scale = (
            code.arguments
        )

        def source(entry: Any, at: Any) -> Any:
            return code.row(index, entry, x_step, b.add(x_at, at))

        for at, lanes in code.strips(width, (64, 16, 8, 4, 2, 1)):
            total = code.total(lanes)
            with cgutils.for_range_slice(b, first, end, I64(1)) as (entry, _):
                if lanes >= 8:
                    code.prefetch(x, source(code.ahead(entry, last), at), lanes)
                value_at = b.add(b.mul(entry, heads), head)
                if shared:
                    weight = code.splat(b.load(b.gep(values, [value_at])), lanes)
                else:
                    weight = code.load(values, b.add(value_at, at), lanes)
                code.add_product(total, weight, code.load(x, source(entry, at), lanes))
            code.store(b.fmul(b.load(total), code.splat(scale, lanes)), out, b.add(out_at, at))

    def row_sum(
        typing: Any,
        out: Any,
        out_at: Any,
        x: Any,
        x_at: Any,
        x_step: Any,
        values: Any,
        head: Any,
        heads: Any,
        index: Any,
        first: Any,
        end: Any,
        last: Any,
        width: Any,
        scale: Any,
    ) -> Any:
        i = types.int64
        return types.void(out, i, x, i, i, values, i, i, index, i, i, i, i, out.dtype), emit

    return intrinsic(row_sum)


# out[out_at + c] = scale · Σ_e w · x[index[e] · x_step + x_at + c], for c < width, first ≤ e < end.
# w is values[e · heads + head] for all channels alike, or values[e · heads + head + c].
sum_channels = _row_sum(shared=True)
sum_heads = _row_sum(shared=False)


# How many sums `sum_group` makes in one walk along a row.
GROUP = 4


def _masked(code: _VectorCode, operation: str, pointer: Any, mask: Any, vector: Any) -> Any:
    """Emit LLVM's masked "load", with `vector` in the other lanes, or its "store" of `vector`."""
    if operation == "load":
        operands, result = [pointer, I32(code.bytes), mask, vector], vector.type
    else:
        operands, result = [vector, pointer, I32(code.bytes), mask], ir.VoidType()
    function_type = ir.FunctionType(result, [operand.type for operand in operands])
    name = f"llvm.masked.{operation}.v{vector.type.count}f{8 * code.bytes}.p0"
    function = cgutils.get_or_insert_function(code.builder.module, function_type, name)
    return code.builder.call(function, operands)


@intrinsic
def sum_group(
    typing: Any,
    out: Any,
    x: Any,
    values: Any,
    add: Any,
    at: Any,
    gaps: Any,
    count: Any,
    steps: Any,
    index: Any,
    order: Any,
    first: Any,
    end: Any,
    width: Any,
    scales: Any,
) -> Any:
    """Do `sum_channels` for `count` ≤ GROUP members or heads at once, and add scales[1] · add.

    A short row costs little more than its last, mispredicted branch, and the group shares that.
    `at` holds the first one's offsets in out, x, values and add, and `gaps` the distance from one
    to the next in each. `steps` are the sizes of a row of x and of an entry's values. With an
    `order`, entry e has the values of entry order[e].
    """

    def emit(context: Any, b: Any, signature: Any, arguments: Any) -> None:
        code = _VectorCode(context, b, signature, arguments)
        out, x, values, add, at, gaps, count, steps, index, order, first, end, width, scales = (
            code.arguments
        )
        at, gaps, (x_step, value_step), scales = (
            cgutils.unpack_tuple(b, packed) for packed in (at, gaps, steps, scales)
        )
        # Those past `count` do the last one's work again.
        ranks = [
            b.select(b.icmp_signed("<", I64(k), count), I64(k), b.sub(count, I64(1)))
            for k in range(GROUP)
        ]
        out_offsets, x_offsets, value_offsets, add_offsets = (
            [b.add(start, b.mul(rank, gap)) for rank in ranks]
            for start, gap in zip(at, gaps, strict=True)
        )

        def strip(c: Any, lanes: int, mask: Any = None) -> None:
            def load(array: Any, offset: Any) -> Any:
                if mask is None:
                    return code.load(array, b.add(offset, c), lanes)
                pointer = code.pointer(array, b.add(offset, c), lanes)
                return _masked(code, "load", pointer, mask, code.constant(0.0, lanes))

            totals = [code.total(lanes) for _ in ranks]
            with cgutils.for_range_slice(b, first, end, I64(1)) as (entry, _):
                row, place = code.row(index, entry, x_step, I64(0)), b.mul(entry, value_step)
                if isinstance(signature.args[9], types.Array):
                    place = code.row(order, entry, value_step, I64(0))
                for total, x_at, value_at in zip(totals, x_offsets, value_offsets, strict=True):
                    value = code.splat(b.load(b.gep(values, [b.add(place, value_at)])), lanes)
                    code.add_product(total, value, load(x, b.add(row, x_at)))
            for total, out_at, add_at in zip(totals, out_offsets, add_offsets, strict=True):
                y = b.fmul(b.load(total), code.splat(scales[0], lanes))
                if isinstance(signature.args[3], types.Array):
                    y = b.fadd(y, b.fmul(code.splat(scales[1], lanes), load(add, add_at)))
                if mask is None:
                    code.store(y, out, b.add(out_at, c))
                else:
                    _masked(code, "store", code.pointer(out, b.add(out_at, c), lanes), mask, y)

        for c, lanes in code.strips(width, (16, 8)):
            strip(c, lanes)
        remainder = b.and_(width, I64(7))
        with b.if_then(b.icmp_signed(">", remainder, I64(0))):
            ones = b.sub(b.shl(I64(1), remainder), I64(1))
            mask = b.bitcast(b.trunc(ones, ir.IntType(8)), ir.VectorType(ir.IntType(1), 8))
            strip(b.sub(width, remainder), 8, mask)

    n, four, two = types.int64, types.UniTuple(types.int64, 4), types.UniTuple(types.int64, 2)
    return types.void(out, x, values, add, four, four, n, two, index, order, n, n, n, scales), emit


def _summed(code: _VectorCode, width: Any, factors: Callable[[Any, int], tuple[Any, Any]]) -> Any:
    """Emit the sum, over `width` items, of the products of `factors(offset, lanes)`."""
    b, totals = code.builder, {lanes: code.total(lanes) for lanes in (8, 1)}
    for at, lanes in code.strips(width, (8, 1)):
        code.add_product(totals[lanes], *factors(at, lanes))
    vector = b.load(totals[8])
    for lanes in (4, 2, 1):
        low, high = (
            b.shuffle_vector(vector, vector, ir.VectorType(I32, lanes)([*range(s, s + lanes)]))
            for s in (0, lanes)
        )
        vector = b.fadd(low, high)
    return b.extract_element(b.fadd(vector, b.load(totals[1])), I32(0))


@intrinsic
def dot(typing: Any, left: Any, left_at: Any, right: Any, right_at: Any, width: Any) -> Any:
    """Return Σ left[left_at + c] · right[right_at + c], for c < width."""

    def emit(context: Any, b: Any, signature: Any, arguments: Any) -> Any:
        code = _VectorCode(context, b, signature, arguments)
        left, left_at, right, right_at, width = code.arguments

        def factors(at: Any, lanes: int) -> tuple[Any, Any]:
            left_strip = code.load(left, b.add(left_at, at), lanes)
            return left_strip, code.load(right, b.add(right_at, at), lanes)

        return _summed(code, width, factors)

    return left.dtype(left, types.int64, right, types.int64, types.int64), emit


@intrinsic
def rectified_dot(
    typing: Any,
    probe: Any,
    at: Any,
    target: Any,
    j: Any,
    source: Any,
    i: Any,
    width: Any,
    slope: Any,
) -> Any:
    """Return Σ probe[c] · LeakyReLU(target[j + c] + source[i + c]), for at ≤ c < at + width."""

    def emit(context: Any, b: Any, signature: Any, arguments: Any) -> Any:
        code = _VectorCode(context, b, signature, arguments)
        probe, start, target, j, source, i, width, slope = code.arguments

        def factors(at: Any, lanes: int) -> tuple[Any, Any]:
            c = b.add(start, at)
            sums = b.fadd(
                code.load(target, b.add(j, c), lanes), code.load(source, b.add(i, c), lanes)
            )
            return code.load(probe, c, lanes), code.leaky(sums, sums, slope)

        return _summed(code, width, factors)

    n = types.int64
    return target.dtype(probe, n, target, n, source, n, n, target.dtype), emit


@intrinsic
def sum_slopes(
    typing: Any,
    out: Any,
    out_at: Any,
    target: Any,
    j: Any,
    source: Any,
    step: Any,
    values: Any,
    head: Any,
    heads: Any,
    index: Any,
    first: Any,
    end: Any,
    last: Any,
    width: Any,
    slope: Any,
) -> Any:
    """Write one head of a row of `pairs.slopes`. A row holds `step` items, and a head `width`."""

    def emit(context: Any, b: Any, signature: Any, arguments: Any) -> None:
        code = _VectorCode(context, b, signature, arguments)
        out, out_at, target, j, source, step, values, head, heads = code.arguments[:9]
        index, first, end, last, width, slope = code.arguments[9:]
        for at, lanes in code.strips(width, (64, 16, 8, 4, 1)):
            c, total = b.add(b.mul(head, width), at), code.total(lanes)
            target_strip = code.load(target, b.add(j, c), lanes)
            with cgutils.for_range_slice(b, first, end, I64(1)) as (entry, _):
                code.prefetch(source, code.row(index, code.ahead(entry, last), step, c), lanes)
                sums = b.fadd(
                    target_strip, code.load(source, code.row(index, entry, step, c), lanes)
                )
                value = b.load(b.gep(values, [b.add(b.mul(entry, heads), head)]))
                term = code.leaky(sums, code.splat(value, lanes), slope)
                b.store(b.fadd(b.load(total), term), total)
            code.store(b.load(total), out, b.add(out_at, c))

    n = types.int64
    return types.void(
        out, n, target, n, source, n, values, n, n, index, n, n, n, n, out.dtype
    ), emit


@intrinsic
def sum_gates(
    typing: Any,
    out: Any,
    out_at: Any,
    target: Any,
    j: Any,
    source: Any,
    x: Any,
    index: Any,
    first: Any,
    end: Any,
    last: Any,
    width: Any,
) -> Any:
    """Write a row of `pairs.gated`, which is two runs of `width` items."""

    def emit(context: Any, b: Any, signature: Any, arguments: Any) -> None:
        code = _VectorCode(context, b, signature, arguments)
        out, out_at, target, j, source, x, index, first, end, last, width = code.arguments
        for at, lanes in code.strips(width, (32, 8, 1)):
            total, slope = code.total(lanes), code.total(lanes)
            target_strip = code.load(target, b.add(j, at), lanes)
            with cgutils.for_range_slice(b, first, end, I64(1)) as (entry, _):
                i, ahead = (code.row(index, e, width, at) for e in (entry, code.ahead(entry, last)))
                code.prefetch(source, ahead, lanes)
                code.prefetch(x, ahead, lanes)
                gate = code.sigmoid(b.fadd(target_strip, code.load(source, i, lanes)))
                term = b.fmul(gate, code.load(x, i, lanes))
                b.store(b.fadd(b.load(total), term), total)
                code.add_product(slope, term, b.fsub(code.constant(1.0, lanes), gate))
            code.store(b.load(total), out, b.add(out_at, at))
            code.store(b.load(slope), out, b.add(b.add(out_at, width), at))

    n = types.int64
    return types.void(out, n, target, n, source, x, index, n, n, n, n), emit


@intrinsic
def sum_rectified(
    typing: Any,
    out: Any,
    out_at: Any,
    x: Any,
    terms: Any,
    index: Any,
    first: Any,
    end: Any,
    last: Any,
    width: Any,
) -> Any:
    """Write a row of `messages.rectified_sums`."""

    def emit(context: Any, b: Any, signature: Any, arguments: Any) -> None:
        code = _VectorCode(context, b, signature, arguments)
        out, out_at, x, terms, index, first, end, last, width = code.arguments
        for at, lanes in code.strips(width, (64, 16, 4, 1)):
            total = code.total(lanes)
            with cgutils.for_range_slice(b, first, end, I64(1)) as (entry, _):
                code.prefetch(x, code.row(index, code.ahead(entry, last), width, at), lanes)
                source = code.load(x, code.row(index, entry, width, at), lanes)
                sums = b.fadd(source, code.load(terms, b.add(b.mul(entry, width), at), lanes))
                b.store(b.fadd(b.load(total), code.passed(sums, sums)), total)
            code.store(b.load(total), out, b.add(out_at, at))

    n = types.int64
    return types.void(out, n, x, terms, index, n, n, n, n), emit


@intrinsic
def sum_passed(
    typing: Any,
    out: Any,
    out_at: Any,
    x: Any,
    i: Any,
    gradient: Any,
    terms: Any,
    index: Any,
    order: Any,
    first: Any,
    end: Any,
    last: Any,
    width: Any,
) -> Any:
    """Sum the gradients that pass the ReLUs of one column, and write each over its entry's term."""

    def emit(context: Any, b: Any, signature: Any, arguments: Any) -> None:
        code = _VectorCode(context, b, signature, arguments)
        out, out_at, x, i, gradient, terms, index, order, first, end, last, width = code.arguments
        for at, lanes in code.strips(width, (64, 16, 4, 1)):
            total, source = code.total(lanes), code.load(x, b.add(i, at), lanes)
            with cgutils.for_range_slice(b, first, end, I64(1)) as (entry, _):
                ahead = code.ahead(entry, last)
                code.prefetch(gradient, code.row(index, ahead, width, at), lanes)
                code.prefetch(terms, code.row(order, ahead, width, at), lanes)
                place = code.row(order, entry, width, at)
                arriving = code.load(gradient, code.row(index, entry, width, at), lanes)
                passed = code.passed(b.fadd(source, code.load(terms, place, lanes)), arriving)
                code.store(passed, terms, place)
                b.store(b.fadd(b.load(total), passed), total)
            code.store(b.load(total), out, b.add(out_at, at))

    n = types.int64
    return types.void(out, n, x, n, gradient, terms, index, order, n, n, n, n), emit


def _each_feature(
    code: _VectorCode, features: Any, first: Any, size: Any, width: Any, lanes: int
) -> Iterator[tuple[Any, Any]]:
    """Emit a loop over an entry's features. Yield each as a vector, with its row in a matrix."""
    b = code.builder
    with cgutils.for_range_slice(b, I64(0), size, I64(1)) as (d, _):
        yield code.splat(b.load(b.gep(features, [b.add(first, d)])), lanes), b.mul(d, width)


@intrinsic
def sum_projected(
    typing: Any,
    out: Any,
    out_at: Any,
    x: Any,
    features: Any,
    projection: Any,
    matrix: Any,
    index: Any,
    entries: Any,
    size: Any,
    width: Any,
) -> Any:
    """Do `sum_rectified`, with each term made of `size` features and the matrix at `matrix`.

    `entries` holds the row's first entry, its end, and the pattern's last entry.
    """

    def emit(context: Any, b: Any, signature: Any, arguments: Any) -> None:
        code = _VectorCode(context, b, signature, arguments)
        out, out_at, x, features, projection, matrix, index, entries, size, width = code.arguments
        first, end, last = cgutils.unpack_tuple(b, entries)
        for at, lanes in code.strips(width, (64, 16, 4, 1)):
            total, strip = code.total(lanes), b.add(matrix, at)
            with cgutils.for_range_slice(b, first, end, I64(1)) as (entry, _):
                code.prefetch(x, code.row(index, code.ahead(entry, last), width, at), lanes)
                term, place = code.total(lanes), b.mul(entry, size)
                for feature, row in _each_feature(code, features, place, size, width, lanes):
                    code.add_product(term, feature, code.load(projection, b.add(strip, row), lanes))
                sums = b.fadd(code.load(x, code.row(index, entry, width, at), lanes), b.load(term))
                b.store(b.fadd(b.load(total), code.passed(sums, sums)), total)
            code.store(b.load(total), out, b.add(out_at, at))

    n = types.int64
    return types.void(out, n, x, features, projection, n, index, entries, n, n), emit


@intrinsic
def sum_projected_gradients(
    typing: Any,
    out: Any,
    sums: Any,
    x: Any,
    gradient: Any,
    features: Any,
    projection: Any,
    offsets: Any,
    index: Any,
    order: Any,
    entries: Any,
    size: Any,
    width: Any,
) -> Any:
    """Do `sum_passed` for the terms of `sum_projected`, and add to the matrix's gradient, `sums`.

    `offsets` are those into out, sums, x and the projection.
    """

    def emit(context: Any, b: Any, signature: Any, arguments: Any) -> None:
        code = _VectorCode(context, b, signature, arguments)
        out, sums, x, gradient, features, projection, offsets = code.arguments[:7]
        index, order, entries, size, width = code.arguments[7:]
        first, end, last = cgutils.unpack_tuple(b, entries)
        for at, lanes in code.strips(width, (64, 16, 4, 1)):
            out_at, sums_at, x_at, strip = (b.add(n, at) for n in cgutils.unpack_tuple(b, offsets))
            total, source = code.total(lanes), code.load(x, x_at, lanes)
            with cgutils.for_range_slice(b, first, end, I64(1)) as (entry, _):
                ahead = code.ahead(entry, last)
                code.prefetch(gradient, code.row(index, ahead, width, at), lanes)
                code.prefetch(features, code.row(order, ahead, size, I64(0)), 1)
                term, place = code.total(lanes), code.row(order, entry, size, I64(0))
                for feature, row in _each_feature(code, features, place, size, width, lanes):
                    code.add_product(term, feature, code.load(projection, b.add(strip, row), lanes))
                arriving = code.load(gradient, code.row(index, entry, width, at), lanes)
                passed = code.passed(b.fadd(source, b.load(term)), arriving)
                b.store(b.fadd(b.load(total), passed), total)
                for feature, row in _each_feature(code, features, place, size, width, lanes):
                    where, added = b.add(sums_at, row), b.fmul(feature, passed, flags=FUSE)
                    code.store(
                        b.fadd(code.load(sums, where, lanes), added, flags=FUSE), sums, where
                    )
            code.store(b.load(total), out, out_at)

    n, four = types.int64, types.UniTuple(types.int64, 4)
    arrays = out, sums, x, gradient, features, projection
    return types.void(*arrays, four, index, order, entries, n, n), emit


@intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, b: Any, signature: Any, arguments: Any) -> None:
        code = _VectorCode(context, b, signature, arguments)
        code.prefetch(code.arguments[0], code.arguments[1], 1)

    return types.void(array, types.int64), emit
