"""Time layers and whole training steps beside every form of PyG.

The cases are steps (training steps on Cora and MNIST), large (one layer on a large graph, with peak
memory), small (a graph that the dense einsum can take), dense (FC and Conv beside torch's), arcs
and terms (how the costs grow), planner (each order of contraction), seeds (tables of 100 on Cora),
folds (stacks of ten on NCI1 and molesol), epochs and loops (NCI1 beside PyG's DataLoader, and after
accelerate), modules (six layers that the catalogue lacks, after accelerate) and atlas (with
--models all, the other layers on the large graph; about an hour). The first seven take half an
hour on 2 cores. Keep the machine otherwise idle.

It writes README.md, results.csv and the plots. A later command with other cases or models adds to
them. A missed target is marked; only a fault of our own layer gives exit status 1. PyG on
torch-sparse is timed if that is installed, which `make torch-sparse` does.
"""

from __future__ import annotations

import argparse
import math
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from suites import cli
from suites.benchmark.cases import GROUPS, LABELS, OURS, Case, every_case
from suites.config import devices, fields
from suites.config.model_names import expand, is_file, require_layers
from suites.core.messages import unknown

if TYPE_CHECKING:
    from suites.benchmark.results import Result

FAULT = 1


def _positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"expected a number above 0, got {text!r}")
    return float(text)


def arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--models",
        type=fields.names,
        default=["core"],
        metavar="NAME,…",
        help="core (the default), all, names such as gcn, or FILE.py:CLASS",
    )
    add(
        "--cases",
        type=fields.names,
        default=list(GROUPS),
        metavar="NAME,…",
        help=f"some of {', '.join(GROUPS)} (default: all)",
    )
    add("--skip", type=fields.names, default=[], metavar="PEER,…", help="leave out, as in compiled")
    add("--scale", type=_positive, default=1.0, help="of the random graphs and the tables of seeds")
    add("--seconds", type=_positive, default=2.0, help="to time each case for, at least")
    add("--device", default="auto", help="auto (the default), cpu or cuda")
    add("--threads", type=fields.count, metavar="N", help="CPU threads")
    add("--data-dir", default="", metavar="DIR", help="read Cora, MNIST, NCI1 and molesol here")
    add("--out", type=Path, default=Path("runs/speed"), metavar="DIR", help="for the results")
    add("--tracking-uri", metavar="URI", help="the MLflow store (default: OUT/mlflow.db)")
    cli.add_experiment(add, "thetasx/speed")
    add("--no-tracking", action="store_true", help="don't import MLflow")


def execute(options: argparse.Namespace) -> int:
    _require_names(options)  # before the slow imports, so that a typo is refused at once
    import torch

    from suites.benchmark import page, race, store, tables
    from suites.benchmark.results import Conditions
    from suites.models import registry
    from suites.runtime import machine
    from suites.store import ownership
    from suites.tracking import stores
    from unified.layers import REGISTRY

    models = expand(options.models, REGISTRY)
    registry.layers_named(models)
    device = machine.choose_device(options.device)
    threads, folder = options.threads or torch.get_num_threads(), options.out
    conditions = Conditions(device, threads, options.seconds, options.data_dir)
    setting: dict[str, Any] = {**machine.environment(device), "device": device, "threads": threads}
    setting["scale"] = options.scale

    def cases_of(names: list[str]) -> list[Case]:
        return every_case(names, options.scale, options.skip, gpu=device == "cuda")

    cases = [case for case in cases_of(models) if case.group in options.cases]
    if not cases:
        raise ValueError(f"no case of {', '.join(options.cases)} times {', '.join(models)}")
    # The page also holds what earlier commands timed, so that a long run can be made in parts.
    # Of a user's layer it holds only this command's timings, since the code may have changed.
    on_page = [
        case
        for case in cases_of(list(dict.fromkeys([*REGISTRY, *models])))
        if case in cases or (not is_file(case.model) and store.load(folder, case, setting))
    ]
    files = page.files(folder, {case.group for case in on_page})
    if (folder / "records").is_dir():
        raise ValueError(
            f"{folder} holds a run, whose results.csv would be lost: name another --out"
        )
    ownership.require(folder, files)
    folder.mkdir(parents=True, exist_ok=True)

    results = []
    for number, case in enumerate(cases, 1):
        result = race.run(case, conditions)
        results.append(result)
        store.save(folder, result, setting)
        print(f"[{number}/{len(cases)}] {page.line(result)}", flush=True)

    stored = [store.load(folder, case, setting) for case in on_page]
    shown = [result for result in stored if result is not None]
    command = shlex.join(["python", "-m", "suites.speed", *map(stores.shareable, options.words)])
    page.write(folder, shown, setting, command)
    print(f"\n{tables.of_targets(results, device, options.scale)}")
    print(f"\nResults: {folder / 'README.md'}")
    if not options.no_tracking:
        _log_to_mlflow(options, results, setting, files)
    return FAULT if any(map(_is_our_fault, results)) else 0


def _require_names(options: argparse.Namespace) -> None:
    """Refuse an unknown case, peer, model or device."""
    peers = [name for name in LABELS if name != OURS]
    for noun, names, choices in (("case", options.cases, GROUPS), ("peer", options.skip, peers)):
        for name in names:
            if name not in choices:
                raise unknown(noun, name, choices)
    require_layers(options.models)
    devices.require_name(options.device)


def _log_to_mlflow(
    options: argparse.Namespace, results: list[Result], setting: dict[str, Any], files: list[Path]
) -> None:
    from suites.benchmark import store
    from suites.tracking import stores, timings

    uri = stores.chosen_uri(options.tracking_uri)
    runs = [
        timings.Timing(
            f"{result.case.name} · {entry.contender}",
            entry.status,
            entry.reason,
            store.described(result, entry) | setting,
            store.figures(entry),
        )
        for result in results
        for entry in result.entries
    ]
    try:
        timings.log(uri, options.out, runs, files, options.experiment)
    except Exception as error:
        raise stores.refusal(uri or str(options.out / "mlflow.db"), error) from error


def _is_our_fault(result: Result) -> bool:
    """Say whether our layer failed, or its output differed from another contender's."""
    return any(
        entry.status == "mismatch"
        or (entry.status == "failed" and entry.contender not in result.case.peers)
        for entry in result.entries
    )


if __name__ == "__main__":
    sys.exit(cli.command("speed"))
