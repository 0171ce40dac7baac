"""Rebuild the tables, the figures and the report from a folder's records."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from suites import cli
from suites.store import records


def arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", nargs="?", type=Path, metavar="DIR", help="the same as --out")
    add("--out", type=Path, metavar="DIR", help="the results (default: the latest under runs/)")
    add(
        "--trust-layers",
        action="store_true",
        help="to draw a user's layer afresh, run its code from the records",
    )
    add(
        "--manifest",
        type=Path,
        metavar="FILE",
        help="go back to an earlier command in the folder, by its file in manifests/",
    )
    add("--against", metavar="NAME", help="test every row against this one; '' for the best")


def execute(options: argparse.Namespace) -> int:
    folder = options.folder or options.out
    if options.manifest and not folder:
        folder = options.manifest.absolute().parent
        folder = folder.parent if folder.name == "manifests" else folder
    results = records.Results(folder or records.latest())
    if options.manifest:
        results.require_some()
        results.require_writable()
        results.declare(results.read_manifest(options.manifest))
    results.manifest()  # a wrong folder is refused before the slow imports
    from suites.reporting import output

    print(output.write(results, trusted=options.trust_layers, against=options.against))
    print(f"\nReport: {results.folder / 'report.html'}")
    return 0


if __name__ == "__main__":
    sys.exit(cli.command("report"))
