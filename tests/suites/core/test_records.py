"""The files of a results folder: whole or absent, checked when read, and readable later."""

import csv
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
from suites.core import records, storage
from suites.core.records import Damaged, Record, Results
from suites.core.spec import Spec
from suites.planning import experiments

# Made by an earlier run, and never to be remade: a new format gets a folder of its own.
FORMAT_1 = Path(__file__).with_name("results_format_1")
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


@pytest.fixture
def old(tmp_path):
    return Results(shutil.copytree(FORMAT_1, tmp_path / "old"))


@pytest.mark.parametrize("command", ["report", "sync"])
@pytest.mark.parametrize("file", ["manifest.json", "records/*.json"])
def test_a_newer_format_is_refused_by_name(old, capsys, command, file):
    path, newer = min(old.folder.glob(file)), records.FORMAT + 1
    path.write_text(json.dumps({"format": newer, "unheard_of": 1}))
    assert cli.command(command, ["--out", str(old.folder)]) == cli.BAD_INPUT
    assert f"{path} has format {newer}" in capsys.readouterr().err


def test_a_folder_of_format_1_is_read_and_reported(old):
    found = old.asked()
    assert {record.status for record in found} == {"ok", "failed", "diverged", "skipped"}
    assert experiments.read(old.folder / "experiment.toml").suite == old.manifest().suite
    assert cli.command("report", ["--out", str(old.folder)]) == 0
    with (old.folder / "results.csv").open() as file:
        rows = {row["trial_id"]: row["test_accuracy"] for row in csv.DictReader(file)}
    assert rows == {r.trial_id: str(r.metrics.get("test_accuracy", "")) for r in found}


def test_the_trials_of_format_1_keep_their_ids(old):
    """Or a rerun would train them all again."""
    ids = [Spec.from_plain(record.spec).trial_id for record in old.asked()]
    assert ids == old.manifest().trials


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
