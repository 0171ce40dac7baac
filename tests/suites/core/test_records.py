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
from suites.core import storage
from suites.store import records
from suites.store.results import Damaged
from suites.store.records import Record
from suites.store.results import Results

RECORD = Record("abc", {"seed": 0}, "ok", "", {"loss": 0.1 + 0.2}, {"loss": [1.5, None]})


@pytest.fixture
def results(tmp_path):
    (results := Results(tmp_path)).save(RECORD)
    return results


def test_a_record_reads_back_exactly(results):
    assert results.load("abc") == RECORD
    assert results.load("absent") is None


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
    results.save_manifest(records.Manifest("own", "", ["abc"]))
    path, newer = results.folder / file, records.FORMAT + 1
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
    root, folder = Path(storage.__file__).parents[1], results.folder / "records"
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
