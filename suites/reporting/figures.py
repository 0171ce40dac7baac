"""The folder `figures`: each figure as SVG and as PDF."""

from __future__ import annotations

import importlib.util
import io
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from unittest import mock

from suites import VERSION
from suites.config.spec import Spec
from suites.core.identity import digest
from suites.reporting.comparison import Comparison, distinct, slug, slugs
from suites.reporting.ranks import Ranking
from suites.reporting.report import Report
from suites.reporting.rows import ResultRow
from suites.runtime import isolation
from suites.store import ownership

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from suites.reporting.plotting import Chart

CREATOR = "thetasx report"
UNTRUSTED = "{} is left out: --trust-layers runs its code, from the records."


class Saved(NamedTuple):
    """`stem` names the files. Where there is no figure, it is empty and `caption` says why."""

    stem: str
    svg: bytes
    caption: str


class Figures(NamedTuple):
    """`charts` are by comparison or ranking, or under "abilities", and then by name. Each layer has
    an allocation."""

    charts: dict[Comparison | Ranking | str, dict[str, Saved]]
    allocations: list[Saved]


def write(report: Report, trusted: bool) -> Figures:
    """Draw every figure. Unless `trusted`, the text of a user's layer in the records is not run."""
    folder, assessed = report.results.folder / "figures", report.manifest.assessed
    skills, comparisons, rankings = report.skills, report.on_data, report.rankings
    if importlib.util.find_spec("matplotlib") is None:
        missing = Saved("", b"", "No figures: pip install matplotlib, and rebuild the report.")
        found = Figures({one: {"scores": missing} for one in comparisons}, [])
    else:
        from suites.reporting import abilities, charts, critical, plotting

        with plotting.styled():
            response = assessed.get("portrait", {}).get("response")
            drawn = [abilities.heat_map(skills)] if skills else []
            drawn += [abilities.response(response)] if response else []
            found = Figures({"abilities": _saved(folder, "skills", drawn)}, [])
            for one, stem in slugs(comparisons).items():
                found.charts[one] = _saved(folder, stem, charts.charts(one))
            for ranking in rankings:
                found.charts[ranking] = _saved(
                    folder, slug(ranking.recipe), [critical.chart(ranking)]
                )
        rows = [row for one in comparisons for row in one.ordered if row.values("slices")]
        if assessed:  # the layer, and then its nearest relative
            pair = assessed["model"], assessed["relative"]
            rows = [row for name in pair for row in rows if row.model == name]
        found.allocations.extend(_allocations(folder, rows, trusted))
    every = [*found.allocations, *(one for some in found.charts.values() for one in some.values())]
    current = {one.stem for one in every}
    for path in ours(folder):
        if path.stem not in current:
            path.unlink(missing_ok=True)  # it is of an earlier command
    return found


def ours(folder: Path) -> list[Path]:
    """The files that `write` made, and none that a user put beside them."""
    paths = sorted([*folder.glob("[!.]*.svg"), *folder.glob("[!.]*.pdf")])
    return [path for path in paths if ownership.is_ours(folder.parent, path)]


def _saved(folder: Path, stem: str, drawn: Iterable[Chart]) -> dict[str, Saved]:
    return {
        name: Saved(f"{stem}-{name}", _save(folder, f"{stem}-{name}", _rendered(figure)), caption)
        for name, figure, caption in drawn
    }


def _without_layout_tables() -> AbstractContextManager[object]:
    """A PDF has its glyphs placed already. To cut these tables down is half of writing one."""
    from fontTools.subset import Options

    dropped = [*Options().drop_tables, "GDEF", "GPOS", "GSUB", "MATH"]
    return mock.patch.object(Options, "_drop_tables_default", dropped, create=True)


def _save(folder: Path, stem: str, files: dict[str, bytes]) -> bytes:
    for suffix, content in files.items():
        ownership.write(folder.parent, folder / f"{stem}.{suffix}", content)
    return files["svg"]


def _rendered(figure: Figure, key: str | None = None) -> dict[str, bytes]:
    """Return the figure's files by their suffix. The SVG carries the key."""
    files = {}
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
        files[kind] = buffer.getvalue()
    return files


def _label(spec: Spec) -> str:
    """Rows that share a built-in layer share its picture."""
    options = [f"{key}={value}" for key, value in spec.options.items()]
    return " ".join([spec.model if spec.source or options else spec.layer, *options])


def _allocations(folder: Path, rows: Sequence[ResultRow], trusted: bool) -> Iterator[Saved]:
    records = {_label(row.spec): row.records[0] for row in rows}
    stems = distinct([f"allocation-{slug(name)}" for name in records])
    for (name, record), stem in zip(records.items(), stems, strict=True):
        # This figure needs torch and takes the longest, and it depends on the layer alone.
        spec, path = record.spec, folder / f"{stem}.svg"
        key = digest([VERSION, name, *spec.code, record.dependencies.get("files")])
        svg = path.read_bytes() if path.exists() else b""
        if key.encode() in svg and path.with_suffix(".pdf").exists():
            yield Saved(stem, svg, f"The S of {name}.")
        elif drawn := _allocation(path, name, spec, key, trusted):
            yield drawn


def _allocation(path: Path, name: str, spec: Spec, key: str, trusted: bool) -> Saved | None:
    from suites.models import pickled_code
    from suites.runtime import faults

    if pickled_code.is_users(spec) and not trusted:
        return Saved("", b"", UNTRUSTED.format(name))
    pickled_code.recall(path.parents[1] / "code")
    given = name, spec, key, pickled_code.pickles(spec)
    try:
        if pickled_code.needs_worker(spec):
            with isolation.Worker() as worker:
                files = worker.call(name, _card, *given)
        else:
            files = _card(*given)
    except (faults.Broken, isolation.Crashed) as error:
        return Saved("", b"", f"{name}: S could not be drawn: {error}")
    if files is None:
        return None
    return Saved(path.stem, _save(path.parent, path.stem, files), f"The S of {name}.")


def _card(name: str, spec: Spec, key: str, pickles: dict[str, bytes]) -> dict[str, bytes] | None:
    from suites.inspection import pictures
    from suites.models import pickled_code, registry
    from suites.reporting import plotting
    from suites.runtime import faults

    pickled_code.receive(pickles)
    try:
        with plotting.styled(plain=True):
            kind = registry.model_of(spec).layer
            if kind is None or (figure := pictures.card(name, kind)) is None:
                return None
            for image in (image for ax in figure.axes for image in ax.images):
                image.set_interpolation("none")  # one square for each entry, at any zoom
            return _rendered(figure, key)
    except faults.ANY as error:  # a user's layer may raise anything on a graph it wasn't made for
        raise faults.Broken(faults.reason(error)) from None
