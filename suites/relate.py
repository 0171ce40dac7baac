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
    settings = _checked_settings(options)
    jobs.start_server_for(options.models)
    from suites.plan import rows
    from suites.relations import inspections

    profiles: dict[str, dict[str, Any]] = {}
    status = 0
    for name, subject in rows.subjects(options.models, settings).items():
        try:
            if subject.whole:
                raise ValueError("it is a whole network, and relate looks at one layer")
            inspection = inspections.inspect(subject.code, subject.options, checked=False)
        except (inspections.Failed, ValueError) as error:
            print(f"thetasx relate: {name} failed: {error}", file=sys.stderr)
            status = max(status, cli.BAD_INPUT if isinstance(error, ValueError) else FAILED)
            continue
        if not options.json:
            if profiles:
                print()
            print(_page(name, inspection["portrait"]), flush=True)
        profiles[name] = inspection["portrait"]
    if options.json:
        print(json.dumps(profiles))
    elif profiles:
        methods = dict.fromkeys(profile["method"] for profile in profiles.values())
        print("\n" + "\n".join(map(_wrapped, methods)))
    return status


def _checked_settings(options: argparse.Namespace) -> dict[str, Any]:
    """Return what `--set` gave. Refuse an unknown model or a network's setting, without torch."""
    for _, target in map(model_names.split, model_names.expand(options.models, ())):
        model_names.require(target, model_names.built_in())
    settings = flags.with_settings(experiments.Experiment(), options).settings
    for key, value in settings.items():
        is_for_one_model = isinstance(value, dict)
        if not is_for_one_model and key not in FOR_LAYER:
            raise ValueError(f"{key} is no option of a layer, and relate builds no network")
    return settings


def _wrapped(text: str, indent: str = "") -> str:
    from suites.reporting.formats import wrapped

    return wrapped(text, indent)


def _page(name: str, profile: dict[str, Any]) -> str:
    """Return the verdict on one layer, above the table of its properties."""
    verdict = [_wrapped(f"  {sentence}", "    ") for sentence in profile["verdict"]]
    width = max(map(len, profile["words"]))
    properties = [
        _wrapped(f"  {title:{width}}  {words}", " " * (width + 4))
        for title, words in profile["words"].items()
    ]
    return "\n".join([_wrapped(name), *verdict, "", *properties])


if __name__ == "__main__":
    sys.exit(cli.command("relate"))
