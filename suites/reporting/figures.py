"""The folder `figures`: each figure as SVG and as PDF."""

from __future__ import annotations

import importlib.util
import io
import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from unittest import mock

from suites import VERSION
from suites.core import storage
from suites.core.identity import digest
from suites.core.spec import Spec
from suites.reporting.comparison import Comparison, slugs

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CREATOR = "thetasx report"
ALLOCATIONS = (
    "The allocation tensor S of each layer, untrained and on a 4 × 4 grid. Options that are not "
    "named have their defaults. The table's K can differ, since it follows the recipe and the data."
)


class Saved(NamedTuple):
    """`stem` names the files. Where there is no figure, it is empty and `caption` says why."""

    stem: str
    svg: bytes
    caption: str


class Figures(NamedTuple):
    """`charts` are by comparison, and then by name."""

    charts: dict[Comparison, dict[str, Saved]]
    allocations: Saved | None


def write(folder: Path, comparisons: Sequence[Comparison], trusted: bool) -> Figures:
    """Unless `trusted`, the text of a user's layer in the records is not run."""
    if importlib.util.find_spec("matplotlib") is None:
        missing = Saved("", b"", "No figures: pip install matplotlib, and rebuild the report.")
        found = Figures({one: {"scores": missing} for one in comparisons}, missing)
    else:
        drawn = {one: _charts(folder, stem, one) for one, stem in slugs(comparisons).items()}
        found = Figures(drawn, _allocations(folder, comparisons, trusted))
    every = [found.allocations, *(one for some in found.charts.values() for one in some.values())]
    current = {one.stem for one in every if one}
    for path in ours(folder):
        if path.stem not in current:
            path.unlink(missing_ok=True)  # it is of an earlier command
    return found


def ours(folder: Path) -> list[Path]:
    """The files that `write` made, and none that a user put beside them."""
    paths = sorted([*folder.glob("[!.]*.svg"), *folder.glob("[!.]*.pdf")])
    return [path for path in paths if CREATOR.encode() in path.read_bytes()]


def _charts(folder: Path, stem: str, comparison: Comparison) -> dict[str, Saved]:
    from suites.reporting import charts

    with charts.styled():
        return {
            name: Saved(f"{stem}-{name}", _save(folder, f"{stem}-{name}", figure), caption)
            for name, figure, caption in charts.charts(comparison)
        }


def _without_layout_tables() -> AbstractContextManager[object]:
    """A PDF has its glyphs placed already. To cut these tables down is half of writing one."""
    from fontTools.subset import Options

    dropped = [*Options().drop_tables, "GDEF", "GPOS", "GSUB", "MATH"]
    return mock.patch.object(Options, "_drop_tables_default", dropped, create=True)


def _save(folder: Path, stem: str, figure: Figure, key: str | None = None) -> bytes:
    kinds: dict[str, dict[str, str | None]] = {
        "pdf": {"CreationDate": None},
        "svg": {"Date": None, "Identifier": key},
    }
    for kind, metadata in kinds.items():
        with warnings.catch_warnings(), _without_layout_tables():
            # A browser finds a font for any script in the SVG.
            warnings.filterwarnings("ignore", "Glyph .* missing from")
            figure.savefig(
                buffer := io.BytesIO(), format=kind, metadata={"Creator": CREATOR, **metadata}
            )
        figure.set_layout_engine("none")  # laying out costs more than drawing
        storage.write(folder / f"{stem}.{kind}", buffer.getvalue())
    return buffer.getvalue()


def _label(spec: Spec) -> str:
    """Rows that share a built-in layer share its picture."""
    options = [f"{key}={value}" for key, value in spec.options.items()]
    return " ".join([spec.model if spec.source or options else spec.layer, *options])


def _allocations(folder: Path, comparisons: Sequence[Comparison], trusted: bool) -> Saved | None:
    specs = {
        _label(spec := Spec.from_plain(row.spec)): spec
        for comparison in comparisons
        for row in comparison.rows
        if row.values("slices")
    }
    if not specs:
        return None
    # This figure needs torch and takes the longest, and it depends on the layers alone.
    key = digest([VERSION, *([name, *spec.code] for name, spec in specs.items())])
    path = folder / "allocations.svg"
    kept = path.read_bytes() if path.exists() else b""
    if key.encode() in kept and path.with_suffix(".pdf").exists():
        return Saved(path.stem, kept, ALLOCATIONS)

    from suites.core import faults
    from suites.inspection import pictures
    from suites.models import held, registry
    from suites.reporting import charts

    allowed = {name: spec for name, spec in specs.items() if trusted or not held.is_users(spec)}
    whole, kinds = allowed == specs, {}
    note = "Your own layers are left out: --trust-layers runs their code, from the records."
    try:
        held.recall(folder.parent / "code")
        for name, spec in allowed.items():
            if kind := registry.resolve(spec.code, spec.options).kind:
                kinds[name] = kind
        with charts.styled(plain=True):
            if (figure := pictures.side_by_side(kinds)) is None:
                return None if whole else Saved("", b"", note)
            for image in (image for ax in figure.axes for image in ax.images):
                image.set_interpolation("none")  # one square for each entry, at any zoom
            svg = _save(folder, path.stem, figure, key if whole else None)
    except OSError:
        raise
    except faults.ANY as error:  # a user's layer may raise anything on a graph it wasn't made for
        return Saved("", b"", f"S could not be drawn: {faults.reason(error)}")
    return Saved(path.stem, svg, ALLOCATIONS if whole else f"{ALLOCATIONS} {note}")
