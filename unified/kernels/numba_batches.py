"""The CPU's kernels for the index of a batch. `torch_backend` defines them."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from unified.kernels.numba_cache import compiled
from unified.kernels.numba_launch import Array, call
from unified.kernels.rows import PIECE, Rows


def indexed(row: Tensor, column: Tensor, rows: int, columns: int) -> tuple[Rows, Rows, Tensor]:
    count = row.shape[0]
    parts = [
        np.zeros(size, np.int32) for size in (rows + 1, count, count, columns + 1, *[count] * 3)
    ]
    pieces = np.empty((rows, 3), np.int32), np.empty((columns, 3), np.int32)
    ends = (np.ascontiguousarray(end.numpy(), np.int64) for end in (row, column))
    longest = call(_index, *ends, *parts, *pieces)
    starts, index, order, t_starts, t_index, t_order, place = map(torch.from_numpy, parts)
    if longest > PIECE:
        return Rows.of(starts, index, order), Rows.of(t_starts, t_index, t_order), place
    own, transposed = map(torch.from_numpy, pieces)
    return Rows(starts, index, own, order), Rows(t_starts, t_index, transposed, t_order), place


@compiled
def _index(
    row: Array, column: Array, starts: Array, index: Array, order: Array,
    t_starts: Array, t_index: Array, t_order: Array, place: Array, pieces: Array, t_pieces: Array,
) -> int:  # fmt: skip
    """Counting sorts: by column, by row, and by column again. It gives the longest row's length."""
    for e in range(len(row)):
        starts[row[e] + 1] += 1
        t_starts[column[e] + 1] += 1
    longest = max(starts.max(), t_starts.max())
    for counts, whole in ((starts, pieces), (t_starts, t_pieces)):
        for i in range(len(whole)):
            counts[i + 1] += counts[i]
            whole[i, 0], whole[i, 1], whole[i, 2] = i, counts[i], counts[i + 1]
    free = t_starts.copy()
    for e in range(len(row)):
        t_order[free[column[e]]] = e
        free[column[e]] += 1
    free = starts.copy()
    for e in t_order:
        place[free[row[e]]], index[free[row[e]]] = e, column[e]
        free[row[e]] += 1
    free = t_starts.copy()
    for j in range(len(starts) - 1):
        for e in range(starts[j], starts[j + 1]):
            order[e] = at = free[index[e]]
            t_index[at], t_order[at] = j, e
            free[index[e]] += 1
    return longest


def spans(table: Tensor, chosen: Tensor, total: int) -> tuple[Tensor, ...]:
    found = [np.empty(size, np.int64) for size in (total, total, chosen.shape[0])]
    call(_spans, table.numpy(), np.ascontiguousarray(chosen.numpy(), np.int64), *found)
    return tuple(map(torch.from_numpy, found))


@compiled
def _spans(table: Array, chosen: Array, which: Array, owner: Array, shift: Array) -> None:
    at = 0
    for place, graph in enumerate(chosen):
        shift[place] = table[0, graph] - at
        for _ in range(table[1, graph]):
            which[at], owner[at] = at + shift[place], place
            at += 1


def blocks(starts: Tensor, ends: Tensor, *taken: Tensor) -> tuple[Tensor, ...]:
    vertices, entries = taken[0].shape[0], taken[3].shape[0]
    found = [
        np.empty(shape, np.int32) for shape in ((2, vertices + 1), (2, vertices, 3), (4, entries))
    ]
    call(_blocks, starts.numpy(), ends.numpy(), *(one.numpy() for one in taken), *found)
    (starts_, pieces, ends_) = found
    return tuple(
        torch.from_numpy(a) for k in (0, 1) for a in (starts_[k], ends_[k], pieces[k], ends_[2 + k])
    )


@compiled
def _blocks(
    all_starts: Array, all_ends: Array, vertex: Array, vertex_owner: Array, vertex_shift: Array,
    entry: Array, entry_owner: Array, entry_shift: Array, starts: Array, pieces: Array, ends: Array,
) -> None:  # fmt: skip
    for k in range(2):
        for e in range(len(entry)):
            ends[k, e] = all_ends[entry[e], k] - vertex_shift[entry_owner[e]]
            ends[2 + k, e] = all_ends[entry[e], 2 + k] - entry_shift[entry_owner[e]]
        starts[k, -1] = len(entry)
        for j in range(len(vertex) - 1, -1, -1):
            starts[k, j] = all_starts[vertex[j], k] - entry_shift[vertex_owner[j]]
            pieces[k, j, 0], pieces[k, j, 1], pieces[k, j, 2] = j, starts[k, j], starts[k, j + 1]
