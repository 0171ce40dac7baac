"""The figures are checked by the numbers and colours that they draw."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from matplotlib import colormaps
from matplotlib.text import Text

import unified
from unified import Graph, Layer, figures, fourier, layers
from unified.figures import matrices
from unified.figures.reading import Reader

GRID = Graph.grid(3, 3)
DIRECTED = Graph([[0, 1, 1, 2, 3, 4, 2], [1, 0, 2, 2, 1, 0, 4]], 6, [1, 2, 0.5, 3, 1, 2, 4])


class Ramp(Layer):
    """No form, and a full S that is not symmetric."""

    def allocation(self, x, graph):
        n = graph.num_vertices
        return torch.arange(1.0, n * n + 1).view(1, n, n)


def coloured(ax):
    return (np.asarray(ax.images[0].get_array())[..., :3] != 1).any(-1)


def curves(figure):
    return {line.get_label(): line.get_xydata() for line in figure.axes[0].lines[1:]}


@pytest.mark.parametrize(
    ("layer", "graph"),
    [
        (layers.FC(6, 4), DIRECTED),
        (layers.Conv(2, 2, shape=(3, 3), padding=1, stride=2), GRID),
        (layers.TAGCN(2, 3), DIRECTED),
        (layers.GPR(2, 3), DIRECTED),
        (layers.GAT(2, 3, heads=2, dropout=0.5), DIRECTED),
        (layers.GATv2(2, 3, heads=2, concat=False), DIRECTED),
        (layers.Spline(2, 3), GRID),
        (layers.NonParametric(2, 3, graph=GRID), GRID),
        (Ramp(2, 3), DIRECTED),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_is_read_through_the_form_is_the_dense_s(layer, graph):
    x = torch.randn(graph.num_vertices, layer.in_channels).double()
    reader, s = Reader(layer, graph, x), layer.double().materialize(x, graph).detach().numpy()
    slices = list(range(layer.slices))[::-2]
    targets, sources = np.array([2, 0]), np.array([1, 2, 4])
    expected = s[np.ix_(slices, targets, sources)]
    np.testing.assert_allclose(reader.block(slices, targets, sources), expected, atol=1e-11)


def test_slices_have_targets_in_rows_and_the_sign_in_the_hue():
    figure = figures.slices(layers.ChebNet(1, 1, terms=2), Graph([[0, 1], [1, 2]], 3))
    assert np.array_equal(coloured(figure.axes[0]), np.eye(3))
    assert np.argwhere(coloured(figure.axes[1])).tolist() == [[1, 0]]
    positive, negative = (figure.axes[k].images[0].get_array()[k, 0] for k in (0, 1))
    assert positive[0] > positive[2]
    assert negative[0] < negative[2]


@pytest.mark.parametrize(
    ("layer", "colours"),
    [(layers.FC(9, 9), 81), (layers.Conv(1, 1, shape=(3, 3), padding=1), 9), (layers.GCN(1, 1), 1)],
)
def test_sharing_has_a_colour_for_each_weight(layer, colours):
    ax = figures.sharing(layer, GRID).axes[0]
    assert len(np.unique(ax.images[0].get_array()[coloured(ax)], axis=0)) == colours


def test_receives_colours_the_sources_of_the_vertex():
    places = np.arange(12.0).reshape(6, 2)
    figure = figures.receives(layers.SAGE(1, 1), DIRECTED, vertex=1, slices=[1], positions=places)
    dots = figure.axes[0].collections[1]
    assert np.flatnonzero((dots.get_facecolor() != 1).any(1)).tolist() == [0, 3]
    assert np.array_equal(dots.get_offsets(), places)


def test_attention_is_drawn_against_an_even_split_beside_its_target():
    layer = layers.GAT(1, 1).requires_grad_(False)
    layer.weight.fill_(1)
    layer.att_src.fill_(1)
    layer.att_dst.zero_()
    x = torch.tensor([[np.log(3)], [0]])  # vertex 1 takes 3/4 from vertex 0, and 1/4 from itself
    figure = figures.attention(layer, Graph([[0], [1]], 2), x, positions=[[0, 0], [2, 0]])
    halves, dots = figure.axes[0].collections
    assert halves.get_segments()[0].tolist() == [[2, 0], [1, 0]]
    coolwarm = figure.axes[1]._colorbar.cmap
    np.testing.assert_allclose(halves.get_color()[0], coolwarm((np.log2(1.5) + 1) / 2))
    np.testing.assert_allclose(dots.get_facecolor(), coolwarm([0.5, 0.0]))


@pytest.mark.parametrize(("normalization", "bound"), [("sym", 2), (None, 8)])
def test_chebnets_response_is_the_chebyshev_polynomials(normalization, bound):
    drawn = curves(figures.response(layers.ChebNet(1, 1, normalization=normalization), GRID))
    eigenvalues, gains = drawn["S₂"].T
    np.testing.assert_allclose(gains, 2 * (2 * eigenvalues / bound - 1) ** 2 - 1, atol=1e-12)


def test_the_response_is_averaged_over_equal_eigenvalues():
    spectrum = fourier(GRID).frequencies.numpy()
    k = int(np.flatnonzero(np.isclose(spectrum, 1))[0])
    figure = figures.response(layers.NonParametric(1, 1, graph=GRID), GRID, slices=[k])
    (curve,) = curves(figure).values()
    assert len(curve) == len(np.unique(spectrum.round(9)))
    np.testing.assert_allclose(curve[:, 1], np.isclose(curve[:, 0], 1) / 3, atol=1e-12)


def test_curves_that_coincide_share_a_label():
    figure = figures.response(layers.Conv(1, 1, shape=5, padding=1), Graph.grid(1, 5))
    assert list(curves(figure)) == ["S₀, S₂", "S₁"]


def test_filters_are_those_of_the_largest_weights():
    layer = layers.TAGCN(4, 3, hops=1)
    layer.weight.data[2, 1] = torch.tensor([5.0, -2.0])
    drawn = curves(figures.filters(layer, GRID))
    eigenvalues, gains = drawn["in 1 → out 2"].T
    assert len(drawn) == 10
    np.testing.assert_allclose(gains, 5 - 2 * (1 - eigenvalues))


def test_a_large_graph_is_shown_around_a_vertex_without_its_dense_s():
    path, layer = Graph.grid(1, 20_000), layers.SGC(1, 1)  # a dense S would take 3.2 GB
    figure = figures.receives(layer, path, vertex=7000)
    ax = figure.axes[0]
    lit = (ax.collections[1].get_facecolor() != 1).any(1)
    sources = [int(text.get_text()) for text, is_lit in zip(ax.texts, lit, strict=True) if is_lit]
    assert sources == list(range(6998, 7003))
    assert "of 20,000 vertices" in figure.get_supxlabel().replace("\n", " ")
    with pytest.raises(ValueError, match="past 4,096 vertices"):
        figures.response(layer, path)


@pytest.mark.parametrize(
    "layer", [layers.FC(100, 100), layers.Conv(1, 1, shape=(10, 10), stride=2)]
)
def test_the_slices_drawn_by_default_are_in_view(layer):
    figure = figures.allocations({"one": layer}, Graph.grid(10, 10), vertex=88)
    assert all(coloured(ax).any() for ax in figure.axes[:-1])


def test_names_are_literal_text_and_a_notebook_can_show_the_figure():
    names = ["$a$", "a_b", r"$\nosuchcommand$", "_c", 5, "a very long name of a vertex"]
    for figure in (
        figures.sharing(layers.GCN(1, 1), DIRECTED, names=names),
        figures.receives(layers.GCN(1, 1), DIRECTED, names=names, vertex=2),
        figures.allocations({name: layers.GCN(1, 1) for name in names[:3]}, DIRECTED),
    ):
        assert figure._repr_png_().startswith(b"\x89PNG")
        assert any(text.get_text().startswith("$a$") for text in figure.findobj(Text))


@pytest.mark.parametrize(
    "draw", [figures.slices, figures.sharing, figures.receives, figures.attention, figures.response]
)
def test_a_lone_vertex_is_drawn_and_nothing_is_disturbed(draw):
    layer, generator = layers.GAT(2, 2), torch.get_rng_state()
    with torch.inference_mode():
        assert draw(layer, Graph([[], []], 1)).get_suptitle().startswith("GAT")
    assert layer.training
    assert layer.weight.dtype == torch.float32
    assert layer.weight.requires_grad
    assert torch.equal(torch.get_rng_state(), generator)


GCN = layers.GCN(1, 1)


@pytest.mark.parametrize(
    ("draw", "cause"),
    [
        (lambda: figures.slices(torch.nn.Linear(1, 1), GRID), "from_pyg"),
        (lambda: figures.slices(GCN, GRID.edge_index), "unified.Graph"),
        (lambda: figures.slices(GCN, GRID, slices=[1]), "0 to 0"),
        (lambda: figures.slices(GCN, GRID, torch.ones(2, 9, 1)), "one x"),
        (
            lambda: figures.slices(layers.GAT(1, 1), GRID, torch.full((9, 1), torch.nan)),
            "not finite",
        ),
        (lambda: figures.sharing(GCN, GRID, names="ab"), "9 names"),
        (lambda: figures.receives(GCN, GRID, vertex=9), "0 to 8"),
        (lambda: figures.receives(GCN, GRID, positions=[[0, 0]]), "positions"),
        (lambda: figures.receives(layers.FC(9, 2), GRID), "9 vertices to 2"),
        (lambda: figures.response(GCN, DIRECTED), "undirected"),
        (lambda: figures.allocations({}, GRID), "mapping"),
    ],
)
def test_refusals_name_their_cause(draw, cause):
    with pytest.raises(ValueError, match=cause):
        draw()


@pytest.mark.system
def test_matplotlib_is_imported_on_first_use_and_pyplot_never():
    script = (
        "import sys, unified; assert 'matplotlib' not in sys.modules;"
        "unified.figures.sharing(unified.layers.FC(2, 2), unified.Graph.grid(1, 2))._repr_png_();"
        "assert 'matplotlib.pyplot' not in sys.modules"
    )
    subprocess.run(
        [sys.executable, "-c", script], check=True, cwd=Path(unified.__file__).parents[1]
    )


@pytest.mark.parametrize("count", [1, 9, 10, 300])
def test_no_sharing_colour_is_one_of_the_scales(count):
    scale = colormaps["RdBu_r"](np.r_[0:0.3:30j, 0.7:1:30j])[:, :3]
    colours = matrices._palette(count)
    assert len(np.unique(colours, axis=0)) == count
    assert np.linalg.norm(colours[:, None] - scale, axis=2).min() > 0.15


def test_a_card_has_axes_and_a_key_for_each_colour():
    figure = matrices.card(layers.ChebNet(1, 1, terms=2), Graph.grid(4, 4), "$mine")
    panels = figure.axes[:-1]
    assert [ax.get_title() for ax in panels] == ["sharing", "S₀", "S₁"]
    assert {(ax.get_xlabel(), ax.get_ylabel()) for ax in panels} == {("source i", "target j")}
    drawn = np.unique(panels[0].images[0].get_array().reshape(-1, 3), axis=0)
    keyed = {tuple(handle.get_facecolor()[:3]) for handle in figure.legends[0].legend_handles}
    assert set(map(tuple, drawn.tolist())) == keyed | {(1, 1, 1)}


@pytest.mark.parametrize(
    "draw",
    [
        figures.slices,
        lambda layer, graph: figures.allocations({"gat": layer}, graph),
        lambda layer, graph: matrices.card(layer, graph, "gat"),
    ],
)
def test_a_colour_read_off_the_key_with_a_ruler_gives_the_entry(draw):
    layer = layers.GAT(4, 4)
    s = Reader(layer, GRID, None).block([0], np.arange(9), np.arange(9))[0]
    *_, panel, key = draw(layer, GRID).axes
    bar = key._colorbar
    along = int(bar.orientation == "vertical")
    low, high = bar.mappable.get_clim()
    # Where each band of colour lies on the page, as a share of the key's length.
    corners = bar.solids.get_coordinates()[:, 0]
    edges = (key.transData + key.transAxes.inverted()).transform(corners)[:, along]
    middles = (edges[1:] + edges[:-1]) / 2
    bands = bar.solids.to_rgba(bar.solids.get_array().ravel())
    for colour, entry in zip(panel.images[0].get_array()[s > 0], s[s > 0], strict=True):
        place = middles[np.abs(bands - colour).sum(1) < 1e-6].mean()
        assert low + place * (high - low) == pytest.approx(entry, abs=0.01)


def words(figure):
    return " ".join(" ".join(text.get_text() for text in figure.texts).split())


def test_captions_say_which_heads_and_which_input_are_drawn():
    gat, x = layers.GAT(2, 2, heads=4), torch.randn(9, 2)
    noise = "is drawn for random normal features"
    for draw in (figures.slices, figures.receives, figures.attention, figures.response):
        assert "Heads 1 and 3 of 4 are drawn" in words(draw(gat, GRID, slices=[1, 3]))
        assert noise in words(draw(gat, GRID, slices=[0]))
        assert "is drawn for the given features" in words(draw(gat, GRID, x, slices=[0]))
    for figure in (figures.allocations({"gat": gat}, GRID), matrices.card(gat, GRID, "gat")):
        assert "Heads 0, 2 and 3 of 4 are drawn" in words(figure)
        assert noise in words(figure)
    lesson = words(figures.side_by_side({"GAT": gat}, GRID))
    assert "GAT: All 4 heads are drawn" in lesson
    assert "draws of random normal features" in lesson
    # Its S is learned, and is the same for every input.
    assert "input" not in words(figures.slices(layers.GPR(2, 2), GRID))


def test_the_figure_for_a_class_has_the_numbers_of_s_on_one_scale():
    graph, inputs = Graph.grid(4, 4, neighbours=8), torch.randn(2, 16, 3)
    gat, conv = layers.GAT(3, 3), layers.Conv(3, 3, shape=(4, 4), padding="same")
    named = {"GCN": layers.GCN(3, 3), "GAT": gat, "Conv": conv}
    *panels, bar = figures.side_by_side(named, graph, list(inputs), vertex=5).axes
    titles = [ax.get_title().partition("\n")[0] for ax in panels]
    assert titles == ["GCN", "GAT, first input", "GAT, second input", "Conv"]
    assert bar.get_ylim() == (0, 1)

    def numbers(ax):
        return [text.get_text().split("\n")[-1] for text in ax.texts if "Θ" in text.get_text()]

    # 1 / √(9 · 4) from the corner, and 1 / 9 from itself.
    assert numbers(panels[0])[::4] == ["0.17 Θ", "0.11 Θ", "0.11 Θ"]
    for ax, x in zip(panels[1:3], inputs, strict=True):
        row = gat.materialize(x, graph)[0, 5].detach()
        shown = [float(text.split()[0]) for text in numbers(ax)]
        assert shown == pytest.approx(row[row > 0].tolist(), abs=0.0051)
    assert numbers(panels[3]) == [f"1 Θ{k}" for k in "₀₁₂₃₄₅₆₇₈"]
    with pytest.raises(ValueError, match="two signals"):
        figures.side_by_side(named, graph, [inputs[0]])
