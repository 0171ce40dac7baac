import dataclasses
import io
from xml.etree import ElementTree

import matplotlib
import pytest

from suites.config.recipes import Recipe
from suites.reporting import charts, costs, critical, curves, fonts, panels, plotting, sweeps
from suites.reporting.ranks import Ranking
from suites.store.manifests import Published
from tests.suites.reporting.made_up import (
    AWKWARD,
    at,
    awkward,
    compared,
    every,
    seeds,
    sweep,
    trial,
    widths,
)


def drawn(draw, records, **fields):
    with plotting.styled():
        return draw(compared(records, **fields))


def across(draw, records):
    comparisons = every(records)
    with plotting.styled():
        return list(draw(comparisons, panels.model_styles(comparisons)))


def names_of_charts(records):
    return drawn(lambda comparison: [chart.name for chart in charts.charts(comparison)], records)


def points(ax, marker):
    return [xy for line in ax.lines if line.get_marker() == marker for xy in line.get_xydata()]


def test_scores_are_ranked_with_each_control_under_its_model():
    (ax,) = drawn(charts.scores, sweep(), published={"gcn": [Published(81.5, "Kipf")]}).figure.axes
    labels = [label.get_text() for label in ax.get_yticklabels()]
    assert labels == ["gat", "gcn", "gcn, no-edges", "fc (per-vertex MLP)"]
    assert [x for x, _ in points(ax, "o")] == pytest.approx([81.8, 81.1, 54.833, 55.1], abs=1e-3)
    assert [tuple(xy) for xy in points(ax, "D")] == [(81.5, 1)]


def test_costs_have_our_time_and_pygs_on_a_labelled_axis():
    records = [trial("gcn", 80, device="cuda", shared=True)]
    size, time = across(costs.against_score, records)
    assert [tuple(xy) for xy in points(size.figure.axes[0], "o")] == [(1100, 80)]
    assert [tuple(xy) for xy in points(time.figure.axes[0], "o")] == [(2, 80), (6, 80)]
    assert time.figure.axes[0].get_xlabel() == "step (GPU ms)"
    assert "Other work ran" in time.caption


def test_a_mean_curve_ends_with_its_shortest_trial_and_leaves_out_the_diverged():
    records = [*seeds("gcn", [80, 81]), trial("gcn", seed=2, status="diverged")]
    losses = [[4.0, 2.0, 1.0], [2.0, 1.0], [None]]
    records = [
        dataclasses.replace(record, curves={"train_loss": loss})
        for record, loss in zip(records, losses, strict=True)
    ]
    (ax,) = drawn(curves.chart, records).figure.axes
    assert ax.lines[0].get_xydata().tolist() == [[1, 3], [2, 1.5]]


def test_only_charts_with_data_are_drawn():
    classical = dataclasses.replace(trial("svm", metrics={"step_ms": None}), curves={})
    assert names_of_charts([classical]) == ["scores", "models"]
    assert not names_of_charts([trial("gcn", status="failed")])


def test_names_stay_text_whatever_the_users_style():
    with matplotlib.rc_context({"text.usetex": True}), plotting.styled():
        for chart in charts.charts(compared(awkward())):
            chart.figure.savefig(buffer := io.BytesIO(), format="svg")
            text = "\n".join(ElementTree.fromstring(buffer.getvalue()).itertext())
            assert [name for name in AWKWARD if name not in text] == [], chart.name


def test_a_large_sweep_says_what_is_left_out():
    records = [trial(f"m{n}", 50 + n) for n in range(plotting.MAX_LINES + 2)]
    assert "first 20 of 22" in drawn(curves.chart, records).caption


def test_a_sweep_is_drawn_against_its_value_with_a_ring_on_the_chosen_point():
    (ax,) = across(sweeps.charts, widths())[0].figure.axes
    test, ring = (line.get_xydata().round(6).tolist() for line in ax.lines)
    assert (ax.get_xlabel(), test) == ("width", [[8, 70], [16, 78], [128, 85]])
    assert ring == [[16, 78]]


def test_a_curve_joins_the_tables_of_a_condition_in_a_band_of_their_intervals():
    records = seeds("gcn", [80, 81, 82])
    condition = {"condition": {"label_rate": 0.5}, "settings": Recipe.of(label_rate=0.5)}
    records += seeds("gcn", [60, 61, 62], **condition)
    (ax,) = across(sweeps.charts, records)[0].figure.axes
    assert ax.lines[0].get_xydata().round(6).tolist() == [[0.5, 61], [1, 81]]
    ends = {end for each in every(records) for end in each.interval(each.ranked[0].estimate)}
    assert set(ax.collections[0].get_paths()[0].vertices[:, 1]) == ends


@pytest.mark.filterwarnings("error:Glyph")
@pytest.mark.parametrize("installed", [True, False])
def test_no_letter_of_a_name_becomes_a_box_in_a_pdf(installed, monkeypatch):
    if not installed:
        monkeypatch.setattr(fonts, "_installed", list)
    fonts._family_with.cache_clear()
    figure = drawn(charts.scores, seeds("图卷积", [80, 81])).figure
    with plotting.styled(), fonts.for_every_letter(figure):
        figure.savefig(io.BytesIO(), format="pdf")
        label = figure.axes[0].get_yticklabels()[0].get_text()
    assert label.startswith("图卷积" if fonts._family_with("图") else "U+56FE")
    fonts._family_with.cache_clear()


def test_bars_have_names_and_no_two_curves_share_a_colour():
    records = [trial(f"m{n}", 50 + n) for n in range(17)]
    ax = drawn(costs.bars, records).figure.axes[0]
    bars = zip(ax.get_yticklabels(), ax.patches, strict=True)
    assert [(name.get_text(), round(bar.get_width())) for name, bar in bars] == [
        (f"m{n}", 50 + n) for n in reversed(range(17))
    ]
    lines = drawn(curves.chart, records).figure.axes[0].lines
    assert len({line.get_color() for line in lines}) == 17


def test_the_critical_difference_diagram_joins_those_that_do_not_differ():
    ranking = Ranking("paper", 9, {"a": 1.2, "b": 2.0, "c": 2.9, "d": 3.95}, 1.0, [])
    (ax,) = critical.chart(ranking).figure.axes
    bars = [tuple(line.get_xdata()) for line in ax.lines if line.get_color() == "black"]
    assert bars == [(1.2, 2.0), (2.0, 2.9)]
    assert ax.get_yticklabels()[0].get_text() == "a (1.20)"


def test_a_sweep_of_words_has_a_tick_for_each():
    records = [trial("gcn", 70 + skip, **at(skip=skip)) for skip in (False, True)]
    (ax,) = across(sweeps.charts, records)[0].figure.axes
    assert [label.get_text() for label in ax.get_xticklabels()] == ["False", "True"]
