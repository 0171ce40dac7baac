"""A small study, as a user would have stored it. `make` is run once, by the release itself:

    cd CHECKOUT_OF_THE_RELEASE && python -m tests.release.study /study tests/release/COMMIT

The first folder is new, and its path ends up in the stored files.
"""

import contextlib
import json
import shutil
import sys
import tarfile
from pathlib import Path
from unittest import mock

import torch

from suites import cli
from suites.core.records import Results
from suites.execution import progress
from suites.trials import checkpoints
from tests.release.surface import surface
from tests.suites import toys
from tests.unified.cases import KINDS, NAMES, build
from unified import Sparse

USUAL = "--epochs 8 --threads 1 --device cpu --out out"
OWN = f"{' '.join(toys.OWN)} --set width=4 --tune 2 {USUAL}"
SIGNALS = f"--models chebnet,conv --set network=GC2-P4-FC4 --seeds 1 {USUAL}"
FINISHED = f"--models gcn,gat,my_layers.py:Heat --controls --seeds 1 {OWN}"
# Its first seed is one of FINISHED. Ctrl-C comes in its second, after this many epochs.
STOPPED, EPOCHS_DONE = f"--models gat --seeds 2 {OWN}", 5


def run(line):
    return cli.main(["run", *line.split()])


def _stop(done):
    if done > EPOCHS_DONE / 8:
        raise KeyboardInterrupt


def _results(folder):
    toys.write_tables(folder)
    (folder / "my_layers.py").write_text(toys.HEAT, encoding="utf-8")
    assert run(SIGNALS) == run(FINISHED) == 0
    shutil.copy("out/experiment.toml", "finished.toml")
    with (
        mock.patch.object(checkpoints, "SECONDS", 0),
        mock.patch.object(progress, "follow", return_value=_stop),
    ):
        assert run(STOPPED) == cli.INTERRUPTED
    assert run(f"{STOPPED} --no-tracking --out unbroken") == 0
    unbroken = Results(Path("unbroken"))
    shutil.copy(unbroken.record_path(unbroken.manifest().trials[1]), "unbroken.json")
    shutil.rmtree("unbroken")


def _pickles():
    torch.manual_seed(0)
    graph, saved = KINDS["weighted"], {}
    for name in NAMES:
        layer, x = build(name, graph)
        saved[name] = layer, graph, x, Sparse.from_tensor(x), layer(x, graph).detach()
    torch.save(saved, "layers.pt")


def make(folder, into):
    folder.mkdir()
    with contextlib.chdir(folder):
        _results(folder)
        _pickles()
    into.mkdir()
    with tarfile.open(into / "study.tar.xz", "w:xz") as archive:
        archive.add(folder, ".")
    (into / "surface.json").write_text(json.dumps(surface(), indent=1) + "\n")


if __name__ == "__main__":
    make(*map(Path, sys.argv[1:]))
