"""The index that every kernel walks: CSR, with long rows cut into pieces."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

# One worker handles one piece, so a hub is shared between workers.
PIECE = 256


class Rows(NamedTuple):
    """A sparsity pattern by rows. All four tensors are int32.

    Piece r is the first piece of row r. The further pieces of long rows follow, and are called
    spare pieces.
    """

    starts: Tensor  # [rows + 1]
    index: Tensor  # type: ignore[assignment]  # [entries]: the column of each
    pieces: Tensor  # [pieces, 3]: the row, the first entry and the end of each
    order: Tensor  # [entries]: where each entry lies in the transposed pattern

    @classmethod
    def of(cls, starts: Tensor, index: Tensor, order: Tensor) -> Rows:
        """Build a pattern from its CSR index, and cut its long rows into pieces."""
        pieces = torch.from_numpy(_cut(starts.numpy(force=True)))
        return cls(starts, index, pieces.to(starts.device, non_blocking=True), order)

    @property
    def count(self) -> int:  # type: ignore[override]
        return self.starts.shape[0] - 1

    @property
    def whole(self) -> bool:
        """Whether no row is cut into pieces."""
        return self.pieces.shape[0] < self.starts.shape[0]

    def to(self, device: torch.device) -> Rows:
        return Rows(*(part.to(device) for part in self))

    def owners(self) -> Tensor:
        """Return the row of each entry."""
        return torch.repeat_interleave(self.starts.diff(), output_size=self.index.shape[0])

    def repeated(self, copies: int, columns: int) -> Rows:
        """Return the block-diagonal pattern of `copies` copies, each with so many `columns`.

        Tensors that have a further first axis give each block a pattern of its own.
        """
        copy = torch.arange(copies, dtype=torch.int32, device=self.index.device)[:, None]
        count, entries = self.starts.shape[-1] - 1, self.index.shape[-1] * copy
        pieces = self.pieces + torch.stack([count * copy, entries, entries], 2)
        return Rows(
            torch.cat([self.starts.new_zeros(1), (self.starts[..., 1:] + entries).flatten()]),
            (self.index + columns * copy).flatten(),
            torch.cat([group.flatten(0, 1) for group in pieces.tensor_split([count], 1)]),
            (self.order + entries).flatten(),
        )

    def gather_spare(self, out: Tensor, spare: Tensor) -> Tensor:
        """Add the sums of the spare pieces to their rows, in place."""
        return out if self.whole else out.index_add_(0, self.pieces[self.count :, 0], spare)

    def gather_pieces(self, sums: Tensor) -> Tensor:
        """Turn a sum for each piece into a sum for each row, in the same memory."""
        self.gather_spare(sums[: self.count], sums[self.count :])
        return sums.resize_(self.count, *sums.shape[1:])

    def softmax_factors(self, top: Tensor, total: Tensor) -> Tensor:
        """Return, for each piece, the factor that turns exp(score − top) into its row's softmax.

        `top` is each piece's largest score, and `total` its sum of exp(score − top).
        """
        if len(top) == self.count:
            return total.reciprocal()
        row = self.pieces[:, 0].long()
        highest = top[: self.count].scatter_reduce(0, row[:, None].expand_as(top), top, "amax")
        shift = (top - highest[row]).exp_()
        return shift / torch.zeros_like(highest).index_add_(0, row, shift * total)[row]


def both_ways(
    starts: np.ndarray, index: np.ndarray, shape: tuple[int, ...], device: torch.device
) -> tuple[Rows, Rows]:
    """Index a CSR pattern and its transpose."""
    position = np.arange(len(index))
    transpose = sp.csr_array((position, index, starts), shape=shape).tocsc()
    order = np.empty_like(position)
    order[transpose.data] = position

    def rows(*arrays: np.ndarray) -> Rows:
        tensors = (torch.tensor(array, dtype=torch.int32, device="cpu") for array in arrays)
        return Rows.of(*tensors).to(device)

    return rows(starts, index, order), rows(transpose.indptr, transpose.indices, transpose.data)


def _cut(starts: np.ndarray) -> np.ndarray:
    """Return the `pieces` of a pattern whose rows have these starts."""
    lengths = starts[1:] - starts[:-1]
    pieces = np.empty((len(lengths), 3), np.int32)
    pieces[:, 0], pieces[:, 1], pieces[:, 2] = np.arange(len(lengths)), starts[:-1], starts[1:]
    long_rows = np.flatnonzero(lengths > PIECE)
    if not len(long_rows):
        return pieces
    pieces[long_rows, 2] = pieces[long_rows, 1] + PIECE
    spare_counts = (lengths[long_rows] - 1) // PIECE
    row = np.repeat(long_rows, spare_counts)
    earlier_spares = np.repeat(spare_counts.cumsum() - spare_counts, spare_counts)
    rank_in_row = np.arange(len(row)) - earlier_spares + 1
    first = starts[row] + PIECE * rank_in_row
    spare = np.stack([row, first, np.minimum(first + PIECE, starts[row + 1])], axis=1)
    return np.concatenate([pieces, spare], dtype=np.int32, casting="same_kind")
