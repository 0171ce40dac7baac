"""The manifests of formats 1 and 2, which had a table of its own for each fact of a data set."""

from __future__ import annotations

import contextlib
import io
from pathlib import Path
from typing import Any

Plain = dict[str, Any]

CORRECTIONS = (
    "These results are from thetasx 0.1, some of whose scores and intervals have been corrected "
    "since. Run the same command again: it trains only the trials that were wrong."
)

UNCHANGED = ("suite", "command", "trials", "against", "tracking_uri", "experiment")
# How a stored answer of `assess` may begin, and how that begins today.
OPENINGS = {
    "Not verified, though": "Not shown, though",
    "No fault was found,": "Not shown: no fault was found,",
    "In doubt:": "Not shown:",
    "Not tested:": "Not shown:",
    "Hardly:": "No:",
    "At most in": "Not shown: it differs at most in",
    "As far as tested, yes:": "Yes, as far as tested:",
}


def manifest(body: Plain, format_: int, folder: Path) -> Plain:
    """Return the fields of a manifest. Its experiment was kept in a file beside it."""
    from suites.data.catalogue import DATASETS

    if format_ >= 3:
        return body
    path = folder / "experiment.toml"
    can_rerun = path.exists() and not body.get("assessed")
    with_figures = [key.rpartition("/")[0] for key in body.get("published", {})]
    names = dict.fromkeys([*body.get("tasks", {}), *body.get("trivial", {}), *with_figures])
    notes = [_note(text, [*names, *DATASETS]) for text in body.get("notes", [])]
    config = path.read_text("utf-8", "replace") if can_rerun else ""
    asked = _asked(config, path)
    return {key: body[key] for key in UNCHANGED if key in body} | {
        "config": config,
        "assessed": _assessed(body.get("assessed", {})),
        "notes": [*notes, {"code": "corrected_since", "text": CORRECTIONS}],
        "datasets": {name: _summary(body, name) | asked for name in names},
        "searched": body.get("tuned", []),
    }


def _assessed(assessed: Plain) -> Plain:
    for part, key in (("soundness", "short"), ("portrait", "new")):
        answer = assessed.get(part, {}).get(key, "")
        for old, new in OPENINGS.items():
            if answer.startswith(old):
                assessed = assessed | {part: assessed[part] | {key: answer.replace(old, new, 1)}}
    return assessed


def _asked(config: str, path: Path) -> Plain:
    """Return what the command set, if its experiment file says so."""
    from suites.store import experiment_files

    try:
        # A remark on the file is for whoever runs it.
        with contextlib.redirect_stderr(io.StringIO()):
            (asked,) = experiment_files.from_toml(config, path)
    except ValueError:
        return {}
    rows = {Path(key).name: asked.row_settings(key) for key in asked.model_tables()}
    return {"shared_settings": asked.shared_settings(), "row_settings": rows} if config else {}


def _note(text: str, datasets: list[str]) -> Plain:
    dataset = next((name for name in datasets if text.startswith(f"{name}: ")), "")
    remark = text.removeprefix(f"{dataset}: ")
    return {
        "code": "earlier",
        "text": remark.removeprefix("warning: "),
        "warning": remark.startswith("warning: "),
        "dataset": dataset,
    }


def _summary(body: Plain, name: str) -> Plain:
    def fact(table: str, default: Any) -> Any:
        return body.get(table, {}).get(name, default)

    of_links, trivial = fact("tasks", "") == "link", fact("trivial", {})
    return {
        "qualifier": "links" if of_links else "",
        "about": fact("about", ""),
        "metrics": fact("shown", ["accuracy"]),
        "trivial": trivial,
        "constant_row": "" if of_links else next(iter(trivial), ""),
        "published": {
            key.removeprefix(f"{name}/"): figures
            for key, figures in body.get("published", {}).items()
            if key.startswith(f"{name}/")
        },
        "origins": {
            recipe: {model: (text, " trials" in text) for model, text in by_model.items()}
            for recipe, by_model in fact("origins", {}).items()
        },
    }
