"""Each script keeps one section of a page up to date, and leaves the others as they are."""

from __future__ import annotations

import argparse
import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FOLDER = ROOT / "reports"


def parser(description: str | None, page: str) -> argparse.ArgumentParser:
    """Return a script's parser. By default, its `--out` is this page of the reports."""
    with_out = argparse.ArgumentParser(description=description)
    with_out.add_argument("--out", type=Path, default=FOLDER / page)
    return with_out


def write(page: Path, section: str) -> None:
    """Replace the page's section that has this one's `## ` heading, or else add it at the end."""
    heading = section.partition("\n")[0]
    old = re.split(r"(?m)^(?=## )", page.read_text("utf-8")) if page.exists() else []
    by_heading = {text.partition("\n")[0]: text for text in old} | {heading: section}
    page.write_text("\n\n".join(text.strip() for text in by_heading.values()) + "\n", "utf-8")
