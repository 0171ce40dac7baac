"""Putting large results on the CPU on huge pages.

The first write to a fresh tensor costs one fault per page, and a gather from it one address
look-up per page. On 4 KiB pages the two can take longer than a sparse product itself.
"""

from __future__ import annotations

import ctypes
import mmap
import os

from torch import Tensor

HUGE_PAGE = 2 << 20
LARGE = 4 * HUGE_PAGE
# Whether torch puts every large tensor on them. The commands ask it to.
BY_DEFAULT = os.environ.get("THP_MEM_ALLOC_ENABLE") == "1"


def empty(like: Tensor, *shape: int) -> Tensor:
    """Return `like.new_empty(shape)`. For a large one, ask Linux for huge pages, as a hint."""
    out = like.new_empty(shape)
    if out.nbytes >= LARGE and out.is_cpu and hasattr(mmap, "MADV_HUGEPAGE"):
        skip = -out.data_ptr() % HUGE_PAGE
        ctypes.CDLL(None).madvise(
            ctypes.c_void_p(out.data_ptr() + skip),
            ctypes.c_size_t((out.nbytes - skip) // HUGE_PAGE * HUGE_PAGE),
            mmap.MADV_HUGEPAGE,
        )
    return out
