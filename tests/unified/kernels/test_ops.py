"""Each kernel on each back end, against dense algebra."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from torch.nn.functional import leaky_relu

from tests.unified.cases import KINDS, assert_passes, assert_same, build, every_backend
from unified import Sparse, verify
from unified.kernels import backends, messages, ops, pairs, plain, torch_backend
from unified.kernels.rows import PIECE
from unified.kernels.stacks import Stack

both_types = pytest.mark.parametrize("dtype", [torch.float64, torch.float32], ids=str)
SHORT_PIECE = 32  # two of Triton's tiles


@pytest.fixture
def short_pieces(monkeypatch):
    """Cut rows sooner. No kernel knows a piece's length, and Triton's interpreter is slow."""
    monkeypatch.setattr("unified.kernels.rows.PIECE", SHORT_PIECE)


def pattern(lengths, columns, dtype=torch.float64, device="cpu"):
    """Return a matrix whose rows have these numbers of entries."""
    rng = np.random.default_rng(0)
    mask = np.stack([rng.permutation(columns) < length for length in lengths])
    return Sparse.from_scipy(sp.csr_array(mask.astype(float)), dtype, torch.device(device))


def randn(matrix, *shape):
    return torch.randn(*shape, dtype=matrix.dtype).to(matrix.device).requires_grad_()


def scatter(matrix, values):
    return values.new_zeros(*matrix.shape, values.shape[1]).index_put(matrix.ends(), values)


def assert_same_function(actual, expected, inputs):
    assert_same(actual, expected)
    direction = torch.randn_like(expected)
    gradients = (torch.autograd.grad(y, inputs, direction) for y in (actual, expected))
    for ours, theirs in zip(*gradients, strict=True):
        assert_same(ours, theirs)


def dense_attention(matrix, source, target, slope):
    scores = leaky_relu(source[None] + target[:, None], slope)
    # A row with no entries keeps its scores: a softmax of nothing would be NaN.
    absent = (matrix.to_dense() == 0) & matrix.to_dense().any(1, keepdim=True)
    return scores.masked_fill(absent[:, :, None], -torch.inf).softmax(1)[matrix.ends()]


@every_backend
@both_types
@pytest.mark.parametrize(
    ("heads", "channels", "add_rows"),
    # 95 = 64 + 16 + 8 + 4 + 2 + 1 takes every vector width; 131 is more than one Triton block.
    [(1, 1, 3), (1, 95, 1), (1, 131, 3), (95, 1, 1), (3, 7, 3)],
)
def test_product(backend, device, dtype, heads, channels, add_rows):
    matrix = pattern([3, 0, 2], 4, dtype, device)
    values, x = randn(matrix, 5, heads), randn(matrix, 4, heads, channels)
    add = randn(matrix, add_rows, heads, channels)
    y = matrix.with_values(values).times(x, backend, scale=1 / 3, add=add, add_scale=-0.7)
    expected = torch.einsum("jih,ihc->jhc", scatter(matrix, values), x) / 3 - 0.7 * add
    assert_same_function(y, expected, [values, x, add])


@every_backend
@both_types
@pytest.mark.parametrize(
    ("members", "heads", "channels", "add_rows", "shared"),
    # Four members or heads are summed at once, and 27 = 16 + 8 + 3 takes every width.
    [(5, 1, 27, 1, "values"), (2, 6, 7, 3, "x"), (4, 2, 1, 3, "add"), (1, 1, 8, 1, "")],
)
def test_a_stacks_products(backend, device, dtype, members, heads, channels, add_rows, shared):
    matrix = pattern([3, 0, 2], 4, dtype, device)
    shapes = {"values": (5, heads), "x": (4, heads, channels), "add": (add_rows, heads, channels)}
    inputs = {
        name: randn(matrix, *shape) if name == shared else randn(matrix, members, *shape)
        for name, shape in shapes.items()
    }

    def ours(member):
        values, x, add = (inputs | member).values()
        return matrix.with_values(values).times(x, backend, scale=1 / 3, add=add, add_scale=-0.7)

    def dense(member):
        values, x, add = (inputs | member).values()
        return torch.einsum("jih,ihc->jhc", scatter(matrix, values), x) / 3 - 0.7 * add

    stacked = {name: tensor for name, tensor in inputs.items() if name != shared}
    y = Stack([torch.Generator()] * members).map(ours, stacked)
    expected = [
        dense({name: tensor[m] for name, tensor in stacked.items()}) for m in range(members)
    ]
    assert_same_function(y, torch.stack(expected), list(inputs.values()))


def test_the_copies_of_a_pattern_keep_its_long_rows_in_pieces():
    matrix = pattern([2, 2 * PIECE + 1, 0, PIECE + 1], 3 * PIECE)
    copies = Sparse.from_scipy(sp.block_diag([matrix.to_scipy()] * 3), torch.float64, matrix.device)
    repeated = Stack([torch.Generator()] * 3).repeated(matrix.rows, matrix.columns)
    torch.testing.assert_close(repeated, (copies.rows, copies.columns))


@every_backend
@both_types
@pytest.mark.parametrize(("heads", "slope"), [(1, 0.2), (3, 0.0), (35, -1.5)])
def test_attention(backend, device, dtype, heads, slope):
    matrix = pattern([3, 0, 1, 4], 4, dtype, device)
    source, target = randn(matrix, 4, heads), randn(matrix, 4, heads)
    alpha = matrix.attention(source, target, slope, backend)
    assert_same_function(alpha, dense_attention(matrix, source, target, slope), [source, target])


@every_backend
@pytest.mark.usefixtures("short_pieces")
def test_rows_cut_into_pieces_give_the_whole_row(backend, device):
    """It calls the kernels alone: a backward pass has too many rows for the interpreter."""
    lengths = [2 * SHORT_PIECE + 1, 0, SHORT_PIECE, SHORT_PIECE + 1, 1]
    matrix = pattern(lengths, 2 * SHORT_PIECE + 5, device=device)
    assert len(matrix.rows.pieces) == len(lengths) + 3
    kernels, rows = backends.load(backend, device), matrix.rows
    (j, i), (row, column) = matrix.shape, matrix.ends()
    with torch.no_grad():
        values, x, add = randn(matrix, len(row), 2), randn(matrix, i, 2, 3), randn(matrix, j, 2, 3)
        expected = 2 * torch.einsum("jih,ihc->jhc", scatter(matrix, values), x) - add
        assert_same(kernels.product(rows, values, x, add, 2.0, -1.0), expected)
        assert_same(kernels.sampled(rows, add, x), (add[row] * x[column]).sum(2))
        for name, arguments in [
            ("rectified", (add, x, add[0], 0.2)),
            ("slopes", (values, add, x, 0.2)),
            ("gated", (add, x, x.cos())),
        ]:
            expected = getattr(plain, name)(rows, *arguments)
            assert_same(getattr(kernels, name)(rows, *arguments), expected)
        # Scores this large overflow unless the pieces agree on their row's maximum.
        source, target = 400 * randn(matrix, i, 2), randn(matrix, j, 2)
        alpha = kernels.attention(rows, source, target, 0.2)
        assert_same(alpha, dense_attention(matrix, source, target, 0.2))
        slope = torch.where(source[column] + target[row] > 0, 1, target.new_tensor(0.2))
        expected = slope * (values - alpha * target[row])
        kernels.score_gradient_(rows, values, alpha, target, source, target, 0.2)
        assert_same(values, expected)


@every_backend
def test_a_matrix_with_no_entries_gives_zeros(backend, device):
    matrix = pattern([0, 0], 3, device=device)
    values, x = randn(matrix, 0, 1), randn(matrix, 3, 1, 2)
    y = matrix.with_values(values).times(x, backend)
    assert_same_function(y, torch.einsum("jih,ihc->jhc", scatter(matrix, values), x), [values, x])


@every_backend
def test_a_nan_score_spoils_its_own_rows_and_no_other(backend, device):
    matrix = Sparse.from_tensor(torch.tensor([[1.0, 1, 0], [0, 1, 1]], device=device))
    source = torch.tensor([[torch.nan], [0], [0]], device=device)
    alpha = matrix.attention(source, torch.zeros(2, 1, device=device), 0.2, backend)
    assert alpha[:2].isnan().all()
    assert alpha[2:].tolist() == [[0.5], [0.5]]


def test_the_torch_back_end_gives_the_same_in_chunks(monkeypatch):
    monkeypatch.setattr(torch_backend, "CHUNK", 13)
    matrix = pattern([3, 4, 2], 4)
    values, x = randn(matrix, 9, 2), randn(matrix, 4, 2, 3)
    expected = torch.einsum("jih,ihc->jhc", scatter(matrix, values), x)
    assert_same_function(matrix.with_values(values).times(x, "torch"), expected, [values, x])


@pytest.mark.parametrize("heads", [1, 4])
def test_under_no_grad_the_product_is_the_same_and_skips_autograd(heads, monkeypatch):
    matrix = pattern([3, 0, 2], 4)
    matrix, x = matrix.with_values(randn(matrix, 5, heads)), randn(matrix, 4, heads, 3)
    expected = matrix.times(x, scale=2.0, add=x[:1])
    monkeypatch.setattr(ops, "_Product", None)
    with torch.no_grad():
        y = matrix.times(x, scale=2.0, add=x[:1])
    assert torch.equal(y, expected)
    assert not y.requires_grad


def test_the_product_has_second_derivatives():
    matrix = pattern([2, 1], 3)
    inputs = randn(matrix, 3, 2), randn(matrix, 3, 2, 2)
    assert torch.autograd.gradgradcheck(lambda v, x: matrix.with_values(v).times(x), inputs)


@every_backend
def test_softmax_of_given_scores(backend, device):
    matrix = pattern([3, 1, 0, 4], 4, device=device)
    scores, filled = randn(matrix, 8, 2), matrix.to_dense() != 0
    absent = (~filled & filled.any(1, keepdim=True))[:, :, None]
    expected = scatter(matrix, scores).masked_fill(absent, -torch.inf).softmax(1)[matrix.ends()]
    assert_same_function(matrix.softmax(scores + 1000, backend), expected, [scores])


@every_backend
@both_types
@pytest.mark.usefixtures("short_pieces")
@pytest.mark.parametrize("masked", [16, SHORT_PIECE], ids=["a tile", "a piece"])
def test_a_row_that_begins_with_scores_of_minus_infinity_has_its_softmax(
    backend, device, dtype, masked
):
    matrix = pattern([masked + 3], masked + 3, dtype, device)
    scores = torch.randn(masked + 3, 2, dtype=dtype).to(device)
    scores[:masked, 0] = -torch.inf
    scores.requires_grad_()
    assert_same_function(matrix.softmax(scores, backend), scores.softmax(0), [scores])


@pytest.mark.parametrize(("name", "options"), [("agnn", {}), ("gatv2", {"heads": 1})])
def test_the_torch_back_end_makes_only_valid_csr_matrices(name, options, monkeypatch):
    def checked(*parts, check_invariants, make=torch.sparse_csr_tensor):
        return make(*parts, check_invariants=True)

    monkeypatch.setattr(torch, "sparse_csr_tensor", checked)
    layer, x = build(name, KINDS["weighted"], **options)
    layer.backend = "torch"
    assert_passes(verify(layer, x, KINDS["weighted"]))


@every_backend
@both_types
# 93 = 64 + 16 + 8 + 4 + 1 takes every vector width; 131 is more than one Triton block.
@pytest.mark.parametrize(("heads", "channels"), [(1, 1), (1, 93), (1, 131), (3, 7)])
def test_scores_and_gates_from_the_two_ends(backend, device, dtype, heads, channels):
    matrix = pattern([3, 0, 2], 4, dtype, device)
    target, source, x = (randn(matrix, rows, heads, channels) for rows in (3, 4, 4))
    probe, (j, i) = randn(matrix, heads, channels), matrix.ends()
    expected = (leaky_relu(target[j] + source[i], 0.3) * probe).sum(2)
    scores = matrix.rectified(target, source, probe, 0.3, backend)
    assert_same_function(scores, expected, [target, source, probe])
    gates = matrix.to_dense()[:, :, None, None] * (target[:, None] + source).sigmoid()
    assert_same_function(
        matrix.gated(target, source, x, backend), (gates * x).sum(1), [target, source, x]
    )


def dense_rectified_sums(matrix, x, features, projection=None):
    terms = scatter(matrix, features if projection is None else features @ projection)
    return (matrix.to_dense()[:, :, None] * (x + terms).relu()).sum(1)


@every_backend
@both_types
# 85 = 64 + 16 + 4 + 1 takes every vector width; 131 is more than one Triton block.
@pytest.mark.parametrize(
    ("channels", "size"), [(1, 2), (85, 3), (5, messages.FEW_FEATURES + 1), (131, None), (85, None)]
)
def test_rectified_sums(backend, device, dtype, channels, size):
    matrix = pattern([3, 0, 2], 4, dtype, device)
    inputs = [randn(matrix, 4, channels), randn(matrix, 5, size or channels)]
    if size:
        inputs.append(randn(matrix, size, channels))
    y = matrix.rectified_sums(*inputs, backend=backend)
    assert_same_function(y, dense_rectified_sums(matrix, *inputs), inputs)


@every_backend
@pytest.mark.parametrize("shared", ["", "x", "features", "projection"])
@pytest.mark.parametrize("has_projection", [False, True])
def test_a_stacks_rectified_sums_run_on_the_kernel(backend, device, shared, has_projection):
    matrix = pattern([3, 0, 2], 4, device=device)
    shapes = {"x": (4, 6), "features": (5, 6)}
    if has_projection:
        shapes |= {"features": (5, 2), "projection": (2, 6)}
    inputs = {
        name: randn(matrix, *shape) if name == shared else randn(matrix, 3, *shape)
        for name, shape in shapes.items()
    }
    stacked = {name: tensor for name, tensor in inputs.items() if name != shared}
    with backends.watched() as use:
        y = Stack([torch.Generator()] * 3).map(
            lambda member: matrix.rectified_sums(**inputs | member, backend=backend), stacked
        )
    assert use.names == {backend}
    members = [{name: tensor[m] for name, tensor in stacked.items()} for m in range(3)]
    expected = [dense_rectified_sums(matrix, **inputs | member) for member in members]
    assert_same_function(y, torch.stack(expected), list(inputs.values()))


@every_backend
@pytest.mark.usefixtures("short_pieces")
def test_rectified_sums_over_long_rows_and_long_columns(backend, device):
    size = SHORT_PIECE + 3
    cross = torch.zeros(size, size, dtype=torch.float64)
    cross[1], cross[:, 2] = 1, 1
    matrix = Sparse.from_tensor(cross.to(device))
    assert (matrix.rows.whole, matrix.columns.whole) == (False, False)
    inputs = [randn(matrix, size, 3), randn(matrix, 2 * size - 1, 3)]
    y = matrix.rectified_sums(*inputs, backend=backend)
    assert_same_function(y, dense_rectified_sums(matrix, *inputs), inputs)


@pytest.mark.usefixtures("short_pieces")
@pytest.mark.parametrize("members", [1, 3, 70])
@pytest.mark.parametrize("channels", [1, 85])
def test_constant_features_are_projected_in_the_kernel(members, channels):
    """Rows and columns are cut into pieces, and the projection's gradient is summed in parts."""
    size = SHORT_PIECE + 3
    matrix = pattern([size, 0, *[size - 1] * (size - 2)], size)
    x, projection = randn(matrix, members, size, channels), randn(matrix, members, 3, channels)
    features, kernels = randn(matrix, members, len(matrix.values), 3).detach(), []
    with backends.watched(backends.Use(told=lambda kernel, *_: kernels.append(kernel))):
        y = Stack([torch.Generator()] * members).map(
            lambda *member: matrix.rectified_sums(*member, "numba"), x, features, projection
        )
        members = zip(x, features, projection, strict=True)
        expected = torch.stack([dense_rectified_sums(matrix, *member) for member in members])
        assert_same_function(y, expected, [x, projection])
    assert kernels == ["projected_sums", "projected_gradients"]
    # torch's stand in for these if they can't be compiled.
    tensors = x[0].detach(), features[0], projection[:1].detach()
    results = [
        (
            backend.projected_sums(matrix.rows, *tensors),
            *backend.projected_gradients(matrix.columns, tensors[0].cos(), *tensors),
        )
        for backend in (torch_backend, backends.load("numba", "cpu"))
    ]
    torch.testing.assert_close(*results)


@every_backend
def test_rectified_sums_treat_zero_and_nan_as_torchs_relu_does(backend, device):
    matrix = pattern([1], 1, device=device)
    x = torch.tensor([[0, torch.nan, -torch.inf, torch.inf, 1]]).to(matrix.values).requires_grad_()
    results = [
        (y, *torch.autograd.grad(y.sum(), x))
        for y in (matrix.rectified_sums(x, torch.zeros_like(x), backend=backend), x.relu())
    ]
    torch.testing.assert_close(*results, equal_nan=True)


@every_backend
@both_types
def test_a_gate_is_a_sigmoid_from_end_to_end_of_the_range(backend, device, dtype):
    z = torch.tensor([-1e30, -800, -100, -60, -1e-9, 0, 17, 100, 1e30, torch.inf, torch.nan])
    z = torch.cat([z, torch.linspace(-20, 20, 201)]).to(device, dtype).view(1, 1, -1)
    gates = pattern([1], 1, dtype, device).gated(
        z, torch.zeros_like(z), torch.ones_like(z), backend
    )
    limit = 32 * torch.finfo(dtype).eps
    torch.testing.assert_close(gates, z.sigmoid(), rtol=limit, atol=1e-37, equal_nan=True)


@every_backend
@pytest.mark.parametrize(
    "operator",
    [
        ops.product,
        ops.sampled,
        ops.attention,
        ops.attention_gradient,
        pairs.softmax,
        pairs.rectified,
        pairs.gated,
        messages.sums,
        messages.gradients,
    ],
    ids=lambda operator: operator._name,
)
def test_opcheck(operator, backend, device):
    matrix = pattern([2, 1], 3, device=device)
    rows, columns = list(matrix.rows), list(matrix.columns)
    target, source, probe = randn(matrix, 2, 2, 4), randn(matrix, 3, 2, 4), randn(matrix, 2, 4)
    values, alpha, source_scores, target_scores = (randn(matrix, size, 2) for size in (3, 3, 3, 2))
    constants = [tensor.detach() for tensor in (values, alpha, source_scores, target_scores)]
    sent = [randn(matrix, *shape).detach() for shape in [(3, 4), (3, 2), (1, 2, 4)]]
    arguments = {
        messages.sums: (*sent, rows),
        messages.gradients: (probe.detach(), *sent, columns),
        ops.product: (values, source, randn(matrix, 1, 2, 4), None, *rows, *columns, 2.0, 0.5),
        ops.sampled: (target, source, *rows, *columns),
        ops.attention: (source_scores, target_scores, *rows, *columns, 0.2),
        ops.attention_gradient: (*constants, *rows, *columns, 0.2),
        pairs.softmax: (values, rows),
        pairs.rectified: (target, source, probe, rows, columns, 0.2),
        pairs.gated: (target.detach(), source.detach(), source.detach(), rows, columns),
    }
    checks = ["test_schema", "test_autograd_registration", "test_faketensor"]
    if backend == backends.FASTEST[device]:  # tracing is slow, and sees no back end
        checks.append("test_aot_dispatch_dynamic")
    torch.library.opcheck(operator, (*arguments[operator], backend), test_utils=checks)


def test_the_cpu_kernels_do_not_depend_on_the_number_of_threads():
    matrix = pattern([600, *range(200)], 600, torch.float32)
    source, target, x = randn(matrix, 600, 2), randn(matrix, 201, 2), randn(matrix, 600, 2, 9)
    results, before = [], torch.get_num_threads()
    try:
        for threads in (1, 2):
            torch.set_num_threads(threads)
            alpha = matrix.attention(source, target, 0.2, "numba")
            y = matrix.with_values(alpha).times(x, "numba")
            z = matrix.rectified_sums(x[:, 0], alpha.detach(), x[:2, 1], "numba")
            loss = y.square().sum() + z.square().sum()
            results.append([y, z, *torch.autograd.grad(loss, [source, target, x])])
            assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(before)
    assert all(map(torch.equal, *results))
