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
    *members, graphs = chosen.shape
    results = [np.empty((*members, size), np.int64) for size in (total, total, graphs + 1)]
    numbers = np.ascontiguousarray(chosen.numpy(), np.int64)
    call(_spans, table.numpy(), *map(np.atleast_2d, (numbers, *results)))
    return tuple(map(torch.from_numpy, results))


@compiled
def _spans(table: Array, chosen: Array, which: Array, owner: Array, shift: Array) -> None:
    graphs = chosen.shape[1]
    for m in range(len(chosen)):
        at = 0
        for place, graph in enumerate(chosen[m]):
            shift[m, place] = table[0, graph] - at
            for _ in range(table[1, graph]):
                which[m, at], owner[m, at] = at + shift[m, place], place
                at += 1
        which[m, at:], owner[m, at:], shift[m, graphs] = 0, graphs, shift[m, 0]


def blocks(all_starts: Tensor, all_ends: Tensor, *taken: Tensor) -> tuple[Tensor, ...]:
    arrays = [np.atleast_2d(tensor.numpy()) for tensor in taken]
    (members, vertices), entries = arrays[0].shape, arrays[3].shape[1]
    starts = np.empty((2, members, vertices + 1), np.int32)
    pieces = np.empty((2, members, vertices, 3), np.int32)
    ends = np.empty((4, members, entries), np.int32)
    call(_blocks, all_starts.numpy(), all_ends.numpy(), *arrays, starts, pieces, ends)
    results = starts[0], ends[0], pieces[0], ends[2], starts[1], ends[1], pieces[1], ends[3]
    return tuple(torch.from_numpy(array if taken[0].dim() == 2 else array[0]) for array in results)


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
    vertices, entries, graphs = vertex.shape[1], entry.shape[1], vertex_shift.shape[1] - 1
    for m in range(len(vertex)):
        real_vertices, real_entries = vertices, entries
        while real_vertices and vertex_owner[m, real_vertices - 1] == graphs:
            real_vertices -= 1
        while real_entries and entry_owner[m, real_entries - 1] == graphs:
            real_entries -= 1
        loops_per_vertex = (entries - real_entries) // max(vertices - real_vertices, 1) + 1
        for k in range(2):
            index, order, start = ends[k, m], ends[2 + k, m], starts[k, m]
            for e in range(real_entries):
                index[e] = all_ends[entry[m, e], k] - vertex_shift[m, entry_owner[m, e]]
                order[e] = all_ends[entry[m, e], 2 + k] - entry_shift[m, entry_owner[m, e]]
            for e in range(real_entries, entries):
                index[e], order[e] = real_vertices + (e - real_entries) // loops_per_vertex, e
            for j in range(real_vertices):
                start[j] = all_starts[vertex[m, j], k] - entry_shift[m, vertex_owner[m, j]]
            for j in range(real_vertices, vertices):
                start[j] = min(real_entries + (j - real_vertices) * loops_per_vertex, entries)
            start[vertices] = entries
            piece = pieces[k, m]
            for j in range(vertices):
                piece[j, 0], piece[j, 1], piece[j, 2] = j, start[j], start[j + 1]
