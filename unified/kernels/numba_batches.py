"""The CPU's kernels for the index of a batch. `torch_backend` defines them."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from unified.kernels.numba_cache import compiled
from unified.kernels.numba_launch import Array, call
from unified.kernels.rows import PIECE, Rows


def indexed(row: Tensor, column: Tensor, rows: int, columns: int) -> tuple[Rows, Rows, Tensor]:
    starts, t_starts = np.zeros(rows + 1, np.int32), np.zeros(columns + 1, np.int32)
    index, order, t_index, t_order, place = (np.zeros(row.shape[0], np.int32) for _ in range(5))
    pieces, t_pieces = np.empty((rows, 3), np.int32), np.empty((columns, 3), np.int32)
    ends = (np.ascontiguousarray(end.numpy(), np.int64) for end in (row, column))
    longest = call(
        _index, *ends, starts, index, order, t_starts, t_index, t_order, place, pieces, t_pieces
    )
    by_row = Rows(*map(torch.from_numpy, (starts, index, pieces, order)))
    by_column = Rows(*map(torch.from_numpy, (t_starts, t_index, t_pieces, t_order)))
    if longest > PIECE:  # the kernel makes each row a single piece
        by_row = Rows.of(by_row.starts, by_row.index, by_row.order)
        by_column = Rows.of(by_column.starts, by_column.index, by_column.order)
    return by_row, by_column, torch.from_numpy(place)


@compiled
def _index(
    row: Array,
    column: Array,
    starts: Array,
    index: Array,
    order: Array,
    t_starts: Array,
    t_index: Array,
    t_order: Array,
    place: Array,
    pieces: Array,
    t_pieces: Array,
) -> int:
    """Fill both indices, and return the length of the longest row or column.

    It makes three counting sorts: by column, by row, and by column again.
    """
    for e in range(len(row)):
        starts[row[e] + 1] += 1
        t_starts[column[e] + 1] += 1
    longest = max(starts.max(), t_starts.max())
    for counts, uncut in ((starts, pieces), (t_starts, t_pieces)):
        for i in range(len(uncut)):
            counts[i + 1] += counts[i]
            uncut[i, 0], uncut[i, 1], uncut[i, 2] = i, counts[i], counts[i + 1]
    next_slot = t_starts.copy()
    for e in range(len(row)):
        t_order[next_slot[column[e]]] = e
        next_slot[column[e]] += 1
    next_slot = starts.copy()
    for e in t_order:
        place[next_slot[row[e]]], index[next_slot[row[e]]] = e, column[e]
        next_slot[row[e]] += 1
    next_slot = t_starts.copy()
    for j in range(len(starts) - 1):
        for e in range(starts[j], starts[j + 1]):
            order[e] = at = next_slot[index[e]]
            t_index[at], t_order[at] = j, e
            next_slot[index[e]] += 1
    return longest


def spans(table: Tensor, chosen: Tensor, total: int) -> tuple[Tensor, ...]:
    which, owner, shift = (np.empty(size, np.int64) for size in (total, total, chosen.shape[0]))
    call(_spans, table.numpy(), np.ascontiguousarray(chosen.numpy(), np.int64), which, owner, shift)
    return tuple(map(torch.from_numpy, (which, owner, shift)))


@compiled
def _spans(table: Array, chosen: Array, which: Array, owner: Array, shift: Array) -> None:
    at = 0
    for place, graph in enumerate(chosen):
        shift[place] = table[0, graph] - at
        for _ in range(table[1, graph]):
            which[at], owner[at] = at + shift[place], place
            at += 1


def blocks(all_starts: Tensor, all_ends: Tensor, *taken: Tensor) -> tuple[Tensor, ...]:
    vertices, entries = taken[0].shape[0], taken[3].shape[0]
    starts = np.empty((2, vertices + 1), np.int32)
    pieces = np.empty((2, vertices, 3), np.int32)
    ends = np.empty((4, entries), np.int32)
    inputs = (tensor.numpy() for tensor in (all_starts, all_ends, *taken))
    call(_blocks, *inputs, starts, pieces, ends)
    arrays = starts[0], ends[0], pieces[0], ends[2], starts[1], ends[1], pieces[1], ends[3]
    return tuple(map(torch.from_numpy, arrays))


@compiled
def _blocks(
    all_starts: Array,
    all_ends: Array,
    vertex: Array,
    vertex_owner: Array,
    vertex_shift: Array,
    entry: Array,
    entry_owner: Array,
    entry_shift: Array,
    starts: Array,
    pieces: Array,
    ends: Array,
) -> None:
    for k in range(2):
        for e in range(len(entry)):
            ends[k, e] = all_ends[entry[e], k] - vertex_shift[entry_owner[e]]
            ends[2 + k, e] = all_ends[entry[e], 2 + k] - entry_shift[entry_owner[e]]
        starts[k, -1] = len(entry)
        for j in range(len(vertex) - 1, -1, -1):
            starts[k, j] = all_starts[vertex[j], k] - entry_shift[vertex_owner[j]]
            pieces[k, j, 0], pieces[k, j, 1], pieces[k, j, 2] = j, starts[k, j], starts[k, j + 1]
