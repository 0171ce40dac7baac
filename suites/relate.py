"""Say which known layers a layer equals, lies within or contains, and measure what it sees."""

from __future__ import annotations

import argparse
import json
import sys
from typing import Any

from suites import cli
from suites.cli import flags, jobs
from suites.config import experiments, fields, model_names
from suites.config.recipes import FOR_LAYER

FAILED = 1


def arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--models",
        type=fields.names,
        required=True,
        metavar="NAME,…",
        help="names such as gcn, FILE.py:CLASS or pyg:CLASS; or core, or all",
    )
    flags.add_options(add)
    add("--json", action="store_true", help="print one JSON object, with a key for each model")


def execute(options: argparse.Namespace) -> int:
    for _, target in map(model_names.split, model_names.expand(options.models, ())):
        model_names.require(target, model_names.built_in())
    asked = flags.with_settings(experiments.Experiment(), options)
    if idle := [k for k, v in asked.settings.items() if type(v) is not dict and k not in FOR_LAYER]:
        raise ValueError(f"{idle[0]} is no option of a layer, and relate builds no network")
    jobs.start_server_for(options.models)
    from suites.plan import rows
    from suites.relations import inspections

    portraits, status = {}, 0
    for name, (code, given, whole) in rows.subjects(options.models, asked.settings).items():
        try:
            if whole:
                raise ValueError("it is a whole network, and relate looks at one layer")
            portraits[name] = inspections.inspect(code, given, checked=False)["portrait"]
        except (inspections.Failed, ValueError) as error:
            print(f"thetasx relate: {name} failed: {error}", file=sys.stderr)
            status = max(status, cli.BAD_INPUT if isinstance(error, ValueError) else FAILED)
            continue
        if not options.json:
            print("\n" * (len(portraits) > 1) + _page(name, portraits[name]), flush=True)
    if options.json:
        print(json.dumps(portraits))
    elif portraits:
        methods = dict.fromkeys(one["method"] for one in portraits.values())
        print("\n" + "\n".join(map(_wrapped, methods)))
    return status


def _wrapped(text: str, indent: str = "") -> str:
    from suites.reporting.formats import wrapped

    return wrapped(text, indent)


def _page(name: str, found: dict[str, Any]) -> str:
    width = max(map(len, found["words"]))
    verdict = [_wrapped(f"  {sentence}", "    ") for sentence in found["verdict"]]
    words = [_wrapped(f"  {k:{width}}  {v}", " " * (width + 4)) for k, v in found["words"].items()]
    return "\n".join([_wrapped(name), *verdict, "", *words])


if __name__ == "__main__":
    sys.exit(cli.command("relate"))
