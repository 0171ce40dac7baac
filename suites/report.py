"""Rebuild the tables, the figures and the report from a folder's records."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from suites import cli
from suites.store.results import Results, latest


def arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", nargs="?", type=Path, metavar="DIR", help="the same as --out")
    add("--out", type=Path, metavar="DIR", help="the results (default: the latest under runs/)")
    add(
        "--trust-layers",
        action="store_true",
        help="to draw a user's layer afresh, run its code from the records",
    )
    add("--all", action="store_true", help="join every command that was run in the folder")
    add(
        "--manifest",
        type=Path,
        metavar="FILE",
        help="go back to an earlier command in the folder, by its file in manifests/",
    )
    add("--against", metavar="NAME", help="test every row against this one; '' for the best")


def execute(options: argparse.Namespace) -> int:
    if options.all and options.manifest:
        raise ValueError("--all joins every command, and --manifest names one: give either")
    folder = options.folder or options.out
    if options.manifest and not folder:
        folder = options.manifest.absolute().parent
        folder = folder.parent if folder.name == "manifests" else folder
    results = Results(folder or latest())
    if options.manifest:
        results.require_trials()
        results.require_writable()
        results.declare(results.read_manifest(options.manifest))
    results.manifest()  # a wrong folder is refused before the slow imports
    from suites.reporting import output
    from suites.reporting.report import Report

    report = Report(results, options.against, joins_all=options.all)
    print(output.write(report, trusted=options.trust_layers))
    print(f"\nReport: {results.folder / 'report.html'}")
    return 0


if __name__ == "__main__":
    sys.exit(cli.command("report"))
