"""The charts of what layers can do: the map of skills, and a frequency response."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from suites.reporting import plotting
from suites.reporting.plotting import MAX_ROWS, WIDTH, Chart
from suites.reporting.skills import ABSENT, SCALE, SkillMap


def heat_map(skill_map: SkillMap) -> Chart:
    """Draw each model's score at each skill."""
    names, skills = list(skill_map.rows)[:MAX_ROWS], skill_map.skills
    by_model = [skill_map.scores(name) for name in names]
    scores = np.array([[by_skill.get(skill, np.nan) for skill in skills] for by_skill in by_model])
    figure = Figure((WIDTH, 0.6 + 0.21 * max(len(names), 3)), layout="constrained")
    ax, colours = figure.add_subplot(), colormaps["Blues"].with_extremes(bad="#eeeeee")
    edges = np.arange(len(skills) + 1) - 0.5, np.arange(len(names) + 1) - 0.5
    ax.pcolormesh(*edges, scores, cmap=colours, vmin=0, vmax=1, ec="white", lw=0.6)
    for (y, x), score in np.ndenumerate(scores):
        text = ABSENT if np.isnan(score) else f"{score:.2f}"
        ink = "white" if score > 0.6 else "0.1"
        ax.text(x, y, text, ha="center", va="center", color=ink, in_layout=False)
    ax.set_xticks(range(len(skills)), skills, rotation=35, ha="left", rotation_mode="anchor")
    ax.set_yticks(range(len(names)), list(map(plotting.short, names)))
    ax.tick_params(length=0, labeltop=True, labelbottom=False)
    ax.grid(False)
    ax.invert_yaxis()
    ax.spines[:].set_visible(False)
    return Chart("map", figure, SCALE + plotting.left_out(len(names), len(skill_map.rows)))


def response(measured: dict[str, Any]) -> Chart:
    """Draw the frequency response that `assess` measured."""
    figure = Figure((WIDTH, 2.0), layout="constrained")
    ax = figure.add_subplot(xlabel="eigenvalue λ of the normalised Laplacian", ylabel="gain")
    ax.axhline(0, color="0.6", linewidth=0.8)
    ax.plot(measured["frequencies"], np.transpose(measured["gains"]))
    caption = "Its response on a ring"
    if measured["dimension"] != 1:
        caption += f" under {len(measured['gains'])} draws of its weights"
    return Chart("response", figure, f"{caption}, scaled to a largest of 1.")
