"""Recognising the tables, pages and pictures that formats 1 and 2 wrote."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

# How each file began that formats 1 and 2 wrote beside their records.
OUTPUTS = {
    "results.csv": (b"trial_id,dataset,", b"\n"),
    "summary.csv": (b"dataset,model,recipe,control,", b"\n"),
    "paper.tex": (b"% Needs \\usepackage{booktabs,graphicx}.",),
    "tables.tex": (b"% Needs \\usepackage{booktabs,graphicx}.",),
    "tables.md": (b"## ", b"The sweep is unfinished", b"\n"),
    "experiment.toml": (b"format = 1\nsuite = ",),
    "report.html": (b'<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',),
    "predictions-*.csv": (b"id,split,", b"source,target,split,"),
}
# How the files of `speed` began, and each of its stored cases.
SPEED_OUTPUTS = {
    "README.md": b"# Speed\n\n```text\npython -m suites.speed",
    "results.csv": b"case,",
}
SPEED_CASE = b'{\n "format": 1,\n "setting": {'
EDITABLE = (".tex", ".md", ".toml", ".csv")


def outputs(folder: Path) -> list[Path]:
    """Return the files that an earlier release wrote in this folder, which kept no list of them.

    Nothing says whether the user has edited one since, so the tables are copied to `earlier/`.
    """
    if folder.absolute().parts[-2:] == ("runs", "show"):
        return [path for path in folder.glob("*.png") if _is_picture_of_show(path.read_bytes())]
    paths = [*_outputs_of_run(folder), *_outputs_of_speed(folder)]
    for path in paths:
        if path.suffix in EDITABLE and os.access(folder, os.W_OK):
            (folder / "earlier").mkdir(exist_ok=True)
            shutil.copy2(path, folder / "earlier")
    return paths


def _is_picture_of_show(png: bytes) -> bool:
    """Say whether the header lacks Matplotlib's name, which `show` told it to leave out."""
    return (png[12:16], png[37:41], png[58:62]) == (b"IHDR", b"pHYs", b"IDAT")


def _outputs_of_run(folder: Path) -> list[Path]:
    if not _has_earlier_results(folder):
        return []
    paths = [
        path
        for pattern, beginnings in OUTPUTS.items()
        for path in folder.glob(pattern)
        if path.is_file() and path.read_bytes().startswith(beginnings)
    ]
    figures = [*folder.glob("figures/*.svg"), *folder.glob("figures/*.pdf")]
    return paths + [path for path in figures if b"thetasx report" in path.read_bytes()]


def _outputs_of_speed(folder: Path) -> list[Path]:
    cases = folder.glob("cases/[!.]*.json")
    if not any(path.read_bytes().startswith(SPEED_CASE) for path in cases):
        return []
    paths = [folder / name for name in SPEED_OUTPUTS if (folder / name).is_file()]
    paths = [path for path in paths if path.read_bytes().startswith(SPEED_OUTPUTS[path.name])]
    page = (folder / "README.md").read_bytes() if folder / "README.md" in paths else b""
    plots = [folder / name for name in ("arcs.png", "terms.png") if f"]({name})".encode() in page]
    return paths + [path for path in plots if path.is_file()]


def _has_earlier_results(folder: Path) -> bool:
    for path in folder.glob("records/[!.]*.json"):
        with path.open("rb") as file:
            if file.read(12) in (b'{"format": 1', b'{"format": 2'):
                return True
    return False
