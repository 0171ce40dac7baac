"""The files of a results folder: whole or absent, checked when read, and readable later."""

import dataclasses
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from suites import cli
from suites.config.recipes import Recipe
from suites.config.spec import Spec
from suites.core import storage
from suites.core.notes import Note
from suites.store.manifests import DatasetSummary, Manifest, Origin, Published
from suites.store.records import NetworkFacts, Record
from suites.store.results import FORMAT, Damaged, Results

SPEC = Spec("toy", "0123", "gat", "gat", "paper", Recipe.of(width=8), {"width": 8}, {"eps": 0.1})
NOTE = Note("not_measured", "memory was not measured", "peak_mib")
RECORD = Record(
    "abc",
    SPEC,
    "ok",
    metrics={"loss": 0.1 + 0.2},
    curves={"loss": [1.5, None]},
    notes=[NOTE],
    network=NetworkFacts("two layers", "module", wrapped=True),
)


@pytest.fixture
def results(tmp_path):
    results = Results(tmp_path)
    results.save(RECORD)
    return results


def test_a_record_reads_back_exactly(results):
    assert results.load("abc") == RECORD
    assert results.load("absent") is None


def test_a_manifest_reads_back_exactly(results):
    summary = DatasetSummary(
        trivial={"majority": [{"accuracy": 0.5}]},
        published={"gat": [Published(83.0, "its paper")]},
        origins={"paper": {"gat": Origin("a search of 3 trials", searched=True)}},
    )
    manifest = Manifest("own", "", ["abc"], [NOTE], {"toy": summary})
    results.save_manifest(manifest)
    assert results.manifest() == manifest
    assert results.manifest().datasets["toy"].origins["paper"]["gat"].searched


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: b"",
        lambda text: text[: len(text) // 2],
        lambda text: bytes(len(text)),
        lambda text: b"\xff" + text,
        lambda text: text.replace(b"1.5", b"1.6"),
        lambda text: b"[1]",
        lambda text: b'{"format": Infinity}',
    ],
    ids=["empty", "cut", "zeros", "not text", "one digit", "a list", "no version"],
)
def test_damage_is_noticed(results, damage):
    path = results.record_path("abc")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(Damaged, match=r"abc\.json"):
        results.load("abc")


def test_a_record_under_another_trials_name_is_damaged(results):
    shutil.copy(results.record_path("abc"), results.record_path("other"))
    with pytest.raises(Damaged, match="holds another trial"):
        results.load("other")


@pytest.mark.parametrize("command", ["report", "sync"])
@pytest.mark.parametrize("file", ["manifest.json", "records/abc.json"])
def test_a_newer_format_is_refused_by_name(results, capsys, command, file):
    results.save_manifest(Manifest("own", "", ["abc"]))
    path, newer = results.folder / file, FORMAT + 1
    path.write_text(json.dumps({"format": newer, "unheard_of": 1}))
    assert cli.command(command, ["--out", str(results.folder)]) == cli.BAD_INPUT
    assert f"{path} has format {newer}" in capsys.readouterr().err


def test_a_failed_write_leaves_the_old_file_and_nothing_else(results):
    def write_half():
        with storage.replacing(results.record_path("abc")) as partial:
            partial.write_text("{")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_half()
    with pytest.raises(ValueError, match="JSON"):
        results.save(dataclasses.replace(RECORD, metrics={"loss": float("nan")}))
    assert results.load("abc") == RECORD
    assert list(results.folder.glob("records/*")) == [results.record_path("abc")]


def test_only_abandoned_partial_files_are_tidied(results):
    dies = (
        "import os, pathlib, sys; from suites.core import storage\n"
        "with storage.replacing(pathlib.Path(sys.argv[1])) as path: path.touch(); os._exit(0)"
    )
    root, folder = Path(storage.__file__).parents[2], results.folder / "records"
    subprocess.run([sys.executable, "-c", dies, folder / "dead.json"], check=True, cwd=root)
    recent, stale = (folder / f".partial-otherhost-{n}-0-x.json" for n in (1, 2))
    recent.touch(), stale.touch()
    os.utime(stale, (0, time.time() - storage.ABANDONED_SECONDS - 1))

    with storage.replacing(folder / "live.json") as live:
        live.touch()
        assert len(list(folder.glob(".partial-*"))) == 4
        assert results.trial_ids() == ["abc"]
        results.tidy()
        assert set(folder.glob(".partial-*")) == {live, recent}
