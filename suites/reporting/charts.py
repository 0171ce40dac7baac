"""A report's charts, and among them those of a comparison's scores and gaps."""

from __future__ import annotations

from collections.abc import Iterator

from matplotlib.axes import Axes

from suites.reporting import costs, curves, methods, panels, plotting, smoothing, sweeps
from suites.reporting.comparison import Comparison
from suites.reporting.paper.section import PaperSection
from suites.reporting.plotting import ACCENT, GREY, INK, MAX_ROWS, Chart, Style
from suites.reporting.wording import UNDETECTED

TRIAL: Style = {"marker": "|", "linestyle": "", "color": "#aaaaaa", "markersize": 3.5}
PUBLISHED: Style = {"marker": "D", "linestyle": "", "color": ACCENT, "markerfacecolor": "none"}
DETECTED_GAP: Style = {"marker": "o", "color": ACCENT}
UNDETECTED_GAP: Style = {"marker": "o", "color": INK, "markerfacecolor": "white"}


def charts(comparison: Comparison) -> Iterator[Chart]:
    """Draw each chart that this comparison has the data for."""
    for draw in (differences, scores, costs.bars, curves.chart):
        if chart := draw(comparison):
            yield chart


def across(section: PaperSection) -> Iterator[Chart]:
    """Draw the charts of all the comparisons together, which are those for a paper."""
    styles = panels.model_styles([*section.main, *section.on_data])
    yield from sweeps.charts(section.on_data, styles)
    yield from filter(None, [smoothing.chart(section.main, section.on_data, styles)])
    yield from costs.against_score(section.main, styles)


def scores(comparison: Comparison) -> Chart | None:
    """Draw each row's mean with its interval, its trials and its published scores."""
    scored = [row for row in comparison.ordered if row.estimate]
    rows = scored[:MAX_ROWS]
    if not rows:
        return None
    title = plotting.score_label(comparison.part, comparison.metric)
    figure, ax = plotting.forest([plotting.row_label(row) for row in rows], title)
    for y, (row, label) in enumerate(zip(rows, ax.get_yticklabels(), strict=True)):
        colour = GREY if row.control else INK
        ends = comparison.interval(row.estimate)
        published = [score for score, _ in comparison.published(row)]
        label.set_color(GREY if row.control else "black")
        ax.plot(list(row.scores.values()), [y + 0.3] * len(row.scores), **TRIAL)
        ax.plot(ends, [y] * len(ends), color=colour, linewidth=1.8)
        ax.plot(row.mean, y, "o", color=colour)
        ax.plot(published, [y] * len(published), **PUBLISHED)

    has_intervals = any(comparison.interval(row.estimate) for row in rows)
    mean = f"mean and {methods.CONFIDENCE} interval" if has_intervals else "mean"
    keys: list[tuple[str, Style]] = [(mean, {"marker": "o", "color": INK}), ("one trial", TRIAL)]
    if any(row.control for row in rows):
        keys.append(("control", {"marker": "o", "color": GREY}))
    if any(map(comparison.published, rows)):
        keys.append(("published", PUBLISHED))
    keys += _draw_trivial_scores(ax, comparison)
    plotting.legend(figure, keys)

    caption = f"Mean {comparison.score_name}, best first. {methods.interval(comparison)}"
    caption = " ".join([caption, *methods.lost_trials(rows)])
    if has_intervals:
        caption += " The models share their rows, so two intervals can overlap where a gap is sure."
    return Chart("scores", figure, caption + plotting.left_out(len(rows), len(scored)))


def _draw_trivial_scores(ax: Axes, comparison: Comparison) -> list[tuple[str, Style]]:
    """Draw a line at each of the best two trivial scores, and return their keys for the legend."""
    left, right = ax.get_xlim()
    keys = []
    for (name, score), dashes in zip(comparison.trivial_scores.items(), ("--", ":"), strict=False):
        if 2 * left - right <= score.mean <= 2 * right - left:  # or it would squash the others
            style: Style = {"color": "black", "linewidth": 0.8, "linestyle": dashes}
            ax.axvline(score.mean, **style)
            keys.append((f"trivial: {name}", style))
    return keys


def differences(comparison: Comparison) -> Chart | None:
    """Draw the table's gaps with their intervals."""
    gaps, reference = comparison.gaps, comparison.reference
    tested = [row for row in comparison.ordered if row in gaps and gaps[row].tested]
    rows = tested[:MAX_ROWS]
    if not rows:
        return None
    against = plotting.short(reference.label) if reference else "the best of the others"
    title = f"gap in {comparison.metric.gap_unit} from {against}"
    from_own_model = [
        row for row in rows if row not in comparison.ranked and gaps[row].against is not reference
    ]
    if from_own_model:
        title += "; grey names from their own model"
    figure, ax = plotting.forest([plotting.row_label(row) for row in rows], title)
    ax.axvline(0, color="black", linewidth=0.8)
    for y, (row, label) in enumerate(zip(rows, ax.get_yticklabels(), strict=True)):
        gap = gaps[row]
        style = DETECTED_GAP if gap.detected else UNDETECTED_GAP
        ax.plot([gap.low, gap.mean, gap.high], [y] * 3, markevery=[1], **style)
        label.set_color(GREY if row in from_own_model else "black")
    plotting.legend(figure, [("detectable", DETECTED_GAP), (UNDETECTED, UNDETECTED_GAP)])
    caption = (
        f"The table's gaps in {comparison.score_name}, with their {methods.CONFIDENCE} intervals. "
        "A gap is detectable where its interval leaves out 0."
    )
    return Chart("differences", figure, caption + plotting.left_out(len(rows), len(tested)))
