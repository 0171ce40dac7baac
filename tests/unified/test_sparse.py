import pytest
import torch

from unified import Sparse

MATRIX = Sparse.from_tensor(torch.tensor([[0.0, 1, 2], [0, 0, 0]]))


def test_entries_are_in_row_major_order_with_repeats_summed():
    where = torch.tensor([[1, 0, 1], [0, 2, 0]])
    entries = torch.sparse_coo_tensor(where, [1.0, 2, 3], (3, 3), check_invariants=True)
    matrix = Sparse.from_tensor(entries)
    assert matrix.values.tolist() == [[2], [4]]
    assert torch.equal(matrix.to_dense(), entries.to_dense())


def test_a_tensor_that_is_sparse_in_its_rows_only():
    dense = torch.tensor([[0.0, 0], [3, 4]])
    assert torch.equal(Sparse.from_tensor(dense.to_sparse(1)).to_dense(), dense)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MATRIX.times(torch.ones(2, 1, 4)), "can't multiply"),
        (lambda: MATRIX.times(torch.ones(3, 2, 4)), "can't multiply"),
        (lambda: MATRIX.times(torch.ones(3, 1, 4), add=torch.ones(3, 1, 4)), "can't add"),
        (lambda: MATRIX.times(torch.ones(3, 1, 4), add=torch.ones(2, 1, 3)), "can't add"),
        (lambda: MATRIX.times(torch.ones(3, 1, 4).double()), "float64"),
        (lambda: MATRIX.with_values(torch.ones(3, 1)), r"\[2, H\]"),
        (lambda: MATRIX.attention(torch.ones(2, 1), torch.ones(2, 1), 0.2), "don't fit"),
        (lambda: MATRIX.attention(torch.ones(3, 1), torch.ones(2, 2), 0.2), "don't fit"),
        (lambda: MATRIX.attention(torch.ones(3, 1, 0), torch.ones(2, 1, 0), 0.2), "don't fit"),
        (lambda: MATRIX.rectified_sums(torch.ones(2, 4), torch.ones(2, 4)), "don't fit"),
        (lambda: MATRIX.rectified_sums(torch.ones(3, 4), torch.ones(3, 4)), "don't fit"),
        (lambda: MATRIX.rectified_sums(torch.ones(3, 4), torch.ones(2, 1)), "don't fit"),
        (lambda: MATRIX.rectified_sums(torch.ones(3, 4), torch.ones(2, 4).double()), "don't fit"),
        (lambda: MATRIX.rectified_sums(*map(torch.ones, [(3, 4), (2, 5), (5, 3)])), "don't fit"),
        (lambda: Sparse.from_tensor(torch.ones(2, 2, 2).to_sparse()), r"\[vertices, channels\]"),
    ],
)
def test_shapes_are_checked_before_a_kernel_sees_them(call, message):
    with pytest.raises(ValueError, match=message):
        call()
