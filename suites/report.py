"""Rebuild the tables, the figures and the report from a folder's records."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from suites import cli, records


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="the results (default: the latest under runs/)"
    )


def execute(options: argparse.Namespace) -> int:
    results = records.Results(options.out or records.latest())
    results.manifest()  # a wrong folder is refused before the slow imports
    from suites.reporting import output

    print(output.write(results))
    return 0


if __name__ == "__main__":
    sys.exit(cli.command("report"))
