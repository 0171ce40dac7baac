"""The folder `figures`, which has each figure as SVG and as PDF."""

from __future__ import annotations

import contextlib
import importlib.util
import io
import warnings
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from unittest import mock

from suites import VERSION
from suites.config.spec import Spec
from suites.core.identity import digest
from suites.reporting.comparison import Comparison
from suites.reporting.naming import distinct, slug
from suites.reporting.ranks import Ranking
from suites.reporting.report import Report
from suites.runtime import isolation
from suites.store import ownership

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from suites.reporting.plotting import Chart

CREATOR = "thetasx report"
UNTRUSTED = "{} is left out: --trust-layers runs its code, from the records."


class Saved(NamedTuple):
    """A figure whose files are named `stem`. If that is empty, `caption` says why there is none.

    `subject` says in a few words what it shows.
    """

    stem: str
    svg: bytes
    caption: str
    subject: str = ""
    is_wide: bool = True


class Figures(NamedTuple):
    """A report's figures: its charts, and a picture of each layer's S.

    `charts` are by comparison or ranking, or under "abilities" or "paper", and then by name.
    """

    charts: dict[Comparison | Ranking | str, dict[str, Saved]]
    allocations: list[Saved]


def write(report: Report, trusted: bool) -> Figures:
    """Draw every figure. Unless `trusted`, the text of a user's layer in the records is not run."""
    folder = report.results.folder / "figures"
    if importlib.util.find_spec("matplotlib") is None:
        missing = Saved("", b"", "No figures: pip install matplotlib, and rebuild the report.")
        figures = Figures({comparison: {"scores": missing} for comparison in report.on_data}, [])
    else:
        figures = Figures(_charts(folder, report), list(_allocations(folder, report, trusted)))
    stems = {saved.stem for saved in figures.allocations}
    stems |= {saved.stem for by_name in figures.charts.values() for saved in by_name.values()}
    for path in ours(folder):
        if path.stem not in stems:
            path.unlink(missing_ok=True)  # it is of an earlier command
    return figures


def ours(folder: Path) -> list[Path]:
    """Return the files that `write` made, and none that a user put beside them."""
    paths = sorted([*folder.glob("[!.]*.svg"), *folder.glob("[!.]*.pdf")])
    return [path for path in paths if ownership.is_ours(folder.parent, path)]


def _charts(folder: Path, report: Report) -> dict[Comparison | Ranking | str, dict[str, Saved]]:
    from suites.reporting import abilities, charts, critical, plotting

    saved: dict[Comparison | Ranking | str, dict[str, Saved]] = {}
    with plotting.styled():
        of_abilities = [abilities.heat_map(report.skills)] if report.skills else []
        if response := report.manifest.assessed.get("portrait", {}).get("response"):
            of_abilities.append(abilities.response(response))
        saved["abilities"] = _save_charts(folder, "skills", of_abilities)
        saved["paper"] = _save_charts(folder, "all", charts.across(report.for_paper))
        for section in report.sections:
            comparison = section.comparison
            saved[comparison] = _save_charts(folder, section.stem, charts.charts(comparison))
        for ranking in (ranks.ranking for ranks in report.rank_sections):
            saved[ranking] = _save_charts(folder, slug(ranking.recipe), [critical.chart(ranking)])
    return saved


def _save_charts(folder: Path, prefix: str, charts: Iterable[Chart]) -> dict[str, Saved]:
    from suites.reporting.plotting import COLUMN_WIDTH

    return {
        name: _save(folder, f"{prefix}-{name}", _rendered(figure), caption, subject)._replace(
            is_wide=figure.get_figwidth() > COLUMN_WIDTH
        )
        for name, figure, caption, subject in charts
    }


def _without_layout_tables() -> AbstractContextManager[object]:
    """Leave a font's layout tables out of a PDF, whose glyphs are placed already.

    Cutting those tables down would take half of the time of writing the file.
    """
    from fontTools.subset import Options

    dropped = [*Options().drop_tables, "GDEF", "GPOS", "GSUB", "MATH"]
    return mock.patch.object(Options, "_drop_tables_default", dropped, create=True)


def _save(folder: Path, stem: str, files: dict[str, bytes], caption: str, subject: str) -> Saved:
    for suffix, content in files.items():
        ownership.write(folder.parent, folder / f"{stem}.{suffix}", content)
    return Saved(stem, files["svg"], caption, subject)


def _rendered(figure: Figure, key: str | None = None) -> dict[str, bytes]:
    """Return the figure's files by their suffix. The SVG carries the key."""
    from suites.reporting import fonts

    files = {}
    metadata_by_suffix: dict[str, dict[str, str | None]] = {
        "pdf": {"CreationDate": None},
        "svg": {"Date": None, "Identifier": key},
    }
    for suffix, metadata in metadata_by_suffix.items():
        buffer = io.BytesIO()
        letters = fonts.for_every_letter(figure) if suffix == "pdf" else contextlib.nullcontext()
        with warnings.catch_warnings(), _without_layout_tables(), letters:
            # A browser finds a font for any script in the SVG.
            warnings.filterwarnings("ignore", "Glyph .* missing from")
            figure.savefig(buffer, format=suffix, metadata={"Creator": CREATOR, **metadata})
        figure.set_layout_engine("none")  # laying out costs more than drawing
        files[suffix] = buffer.getvalue()
    return files


def _layer_name(spec: Spec) -> str:
    """Name the layer in a picture. Rows that share a built-in layer share its picture."""
    options = [f"{key}={value}" for key, value in spec.options.items()]
    return " ".join([spec.model if spec.source or options else spec.layer, *options])


def _allocations(folder: Path, report: Report, trusted: bool) -> Iterator[Saved]:
    """Yield a picture of each layer's S, and draw those that the folder lacks."""
    ordered = [row for comparison in report.on_data for row in comparison.ordered]
    rows = [row for row in ordered if row.values("slices")]
    if assessed := report.manifest.assessed:
        pair = assessed["model"], assessed["relative"]
        rows += [row for row in ordered if row.finished and row.network.kind == "module"]
        rows = [row for name in pair for row in rows if row.model == name]
    records = {_layer_name(row.spec): row.records[0] for row in rows}
    stems = distinct([f"allocation-{slug(name)}" for name in records])
    for (name, record), stem in zip(records.items(), stems, strict=True):
        # This figure needs torch and takes the longest, and it depends on the layer alone.
        spec, path = record.spec, folder / f"{stem}.svg"
        key = digest([VERSION, name, *spec.code, record.dependencies.get("files")])
        svg = path.read_bytes() if path.exists() else b""
        if key.encode() in svg and path.with_suffix(".pdf").exists():
            yield Saved(stem, svg, f"The S of {name}.", name)
        elif drawn := _draw_allocation(path, name, spec, key, trusted):
            yield drawn


def _draw_allocation(path: Path, name: str, spec: Spec, key: str, trusted: bool) -> Saved | None:
    """Draw and save a layer's S, in another process if its code needs one."""
    from suites.models import pickled_code
    from suites.runtime import faults

    if pickled_code.is_users(spec) and not trusted:
        return Saved("", b"", UNTRUSTED.format(name))
    pickled_code.recall(path.parents[1] / "code")
    arguments = name, spec, key, pickled_code.pickles(spec)
    try:
        if pickled_code.needs_worker(spec):
            with isolation.Worker() as worker:
                files = worker.call(name, _render_allocation, *arguments)
        else:
            files = _render_allocation(*arguments)
    except (faults.Broken, isolation.Crashed) as error:
        return Saved("", b"", f"{name}: S could not be drawn: {error}")
    if files is None:
        return None
    return _save(path.parent, path.stem, files, f"The S of {name}.", name)


def _render_allocation(
    name: str, spec: Spec, key: str, pickles: dict[str, bytes]
) -> dict[str, bytes] | None:
    from suites.inspection import pictures
    from suites.models import pickled_code, registry
    from suites.reporting import plotting
    from suites.runtime import faults

    pickled_code.receive(pickles)
    try:
        with plotting.styled(plain=True):
            layer = registry.model_of(spec).layer
            figure = None if layer is None else pictures.card(name, layer)
            if figure is None:
                return None
            for image in (image for ax in figure.axes for image in ax.images):
                image.set_interpolation("none")  # one square for each entry, at any zoom
            return _rendered(figure, key)
    except faults.ANY as error:  # a user's layer may raise anything on a graph it wasn't made for
        raise faults.Broken(faults.reason(error)) from None
