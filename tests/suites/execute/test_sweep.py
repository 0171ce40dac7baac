"""Trials that go wrong, and what the command then says and returns."""

import csv
import errno
import sys
import threading

import pytest

from suites import cli
from suites.core import storage
from suites.execute.sweep import Sweep
from suites.reporting import figures, page
from suites.store.results import Results
from suites.train import checkpoints
from tests.suites.sweeping import layer, plan, result

pytestmark = pytest.mark.usefixtures("untimed")


@pytest.fixture
def results(tmp_path):
    return Results(tmp_path / "out")


@pytest.fixture
def run(tmp_path, results, monkeypatch):
    """Return the command, on a ring of 30 vertices. The page is left out: it has its own tests."""
    monkeypatch.setattr(figures, "write", lambda *_: figures.Figures({}, []))
    monkeypatch.setattr(page, "html", lambda *arguments: "")
    edges, nodes = tmp_path / "edges.csv", tmp_path / "nodes.csv"
    edges.write_text("source,target\n" + "".join(f"{i},{(i + 1) % 30}\n" for i in range(30)))
    nodes.write_text("id,x,kind\n" + "".join(f"{i},{i / 7},{'ab'[i > 14]}\n" for i in range(30)))
    words = ["--edges", edges, "--nodes", nodes, "--label", "kind", "--out", results.folder]
    words += ["--seeds=1", "--epochs=3", "--threads=1", "--device=cpu", "--no-tracking", "--models"]
    return lambda *models, more=(): cli.command("run", [*map(str, words), ",".join(models), *more])


def rows(results):
    with (results.folder / "results.csv").open() as file:
        return [(row["status"], row["reason"]) for row in csv.DictReader(file)]


@pytest.mark.parametrize(
    ("name", "status", "reason"),
    [
        ("Raises", "failed", "RuntimeError: no luck"),
        ("Unchecked", "failed", "KeyError: 'no S'"),
        ("Quits", "failed", "SystemExit: 0 (sweep_layers.py, line"),
        ("Stillborn", "failed", "Stillborn could not be built: ValueError: no (sweep_layers.py, l"),
        ("Greedy", "failed", "out of memory: "),
        ("Diverges", "diverged", "the loss was not finite"),
    ],
)
def test_a_bad_trial_is_recorded_and_the_sweep_goes_on(
    run, results, capsys, request, name, status, reason
):
    if name not in ("Quits", "Stillborn"):  # those two show that a record comes back from a worker
        request.getfixturevalue("no_workers")
    assert run(layer(name), "gcn") == 1
    bad, good = rows(results)
    assert (bad[0], good) == (status, ("ok", ""))
    assert bad[1].startswith(reason)
    assert "test_accuracy" not in results.asked()[0].metrics
    printed = capsys.readouterr()
    assert f"Trials: 1 {status}, 1 ok." in printed.out
    assert (bad[1] in printed.out.partition("Trials:")[2]) == (status == "failed")
    assert "Traceback" not in printed.err
    assert ('sweep_layers.py", line' in results.asked()[0].traceback) == (status == "failed")


@pytest.mark.parametrize(("test", "part"), [(True, "test"), (False, "validation")])
def test_a_trial_that_gives_every_row_one_class_says_so(results, no_workers, test, part):
    asked = plan(models=[layer("Dead"), "fc"], epochs=50, test=test)
    dead, live = Sweep(asked, results).run()
    assert (dead.status, live.status) == ("ok", "ok")
    (note,) = (note for note in dead.notes if note.code == "learned_nothing")
    assert f"{part} row" in note.text
    assert not live.notes


@pytest.mark.system
@pytest.mark.parametrize(
    ("name", "more", "reason"),
    [
        ("Segfaults", [], "its process crashed (Segmentation fault)"),
        ("Exits", [], "it ended its process, with status 0"),
        ("Exits", ["--seeds=2", "--stack=2"], "it ended its process, with status 0"),
        ("Exits", ["--search=2", "--range=depth=1..2"], "it ended its process, with status 0"),
        ("ExitsWhenBuilt", ["--budget=130"], "it ended its process, with status 3"),
        ("Fatal", [], "its process crashed (Killed, perhaps for lack of memory)"),
    ],
)
def test_a_layer_that_ends_its_process_fails_alone(run, results, capsys, name, more, reason):
    # A user's layer needs a new worker after the crash. One case is enough to show that.
    survivor = layer("Plain") if name == "Segfaults" else "linear"
    assert run(layer(name), survivor, more=more) == 1
    assert list(dict.fromkeys(rows(results))) == [("failed", reason), ("ok", "")]
    assert f"sweep_layers.py:{name} on edges: {reason}" in capsys.readouterr().out


def test_a_file_that_ends_its_process_as_it_loads_fails_alone(run, results, tmp_path):
    (tmp_path / "bad.py").write_text("import os\nos.abort()\n")
    assert run(f"{tmp_path}/bad.py:Layer", "gcn") == 1
    assert rows(results) == [("failed", "its process crashed (Aborted)"), ("ok", "")]


def test_a_skipped_trial_is_no_failure(run, capsys):
    assert run("conv", "gcn") == 0
    assert "Trials: 1 skipped, 1 ok." in capsys.readouterr().out


def test_a_rerun_tries_only_the_failed_again(results, monkeypatch):
    asked = plan(models=[layer("Raises"), layer("Diverges"), "gcn"])
    first = Sweep(asked, results).run()
    monkeypatch.setenv("MENDED", "1")
    logged = []
    second = Sweep(asked, results, logged.append).run()
    assert (first[0].status, second[0].status) == ("failed", "ok")
    assert second[1:] == first[1:]
    assert sorted(record.trial_id for record in logged) == results.trial_ids()


def test_a_mismatch_trains_nothing_and_keeps_the_last_results(run, results, capsys):
    assert run("fc") == 0
    before = results.manifest()
    assert run("gcn", layer("Wrong")) == 1
    assert "routes disagree for sweep_layers.py:Wrong" in capsys.readouterr().err
    assert results.manifest() == before
    assert results.trial_ids() == before.trials


def test_ctrl_c_inside_compiled_code_is_not_a_failed_trial(run, results, capsys):
    assert run("gcn", layer("Interrupted")) == cli.INTERRUPTED
    assert [record.status for record in results.asked()] == ["ok"]
    assert "the same command resumes" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform != "linux", reason="the bound is Linux's")
def test_memory_that_linux_would_grant_and_then_kill_for_is_refused(results):
    import resource

    before = resource.getrlimit(resource.RLIMIT_DATA)
    hoarder, other = Sweep(plan(models=[layer("Hoards"), "gcn"]), results).run()
    assert (hoarder.status, other.status) == ("failed", "ok")
    assert hoarder.reason.startswith("out of memory")
    assert resource.getrlimit(resource.RLIMIT_DATA) == before


def test_a_full_disk_under_a_checkpoint_stops_the_sweep(run, results, monkeypatch, capsys):
    def write(path, content, real=storage.write):
        if path.parent.name == "checkpoints":
            raise OSError(errno.ENOSPC, "No space left on device")
        real(path, content)

    monkeypatch.setattr(checkpoints, "SECONDS", 0)
    monkeypatch.setattr(storage, "write", write)
    assert run("gcn") == cli.BAD_INPUT
    assert f"No space left on device: '{results.folder}/checkpoints" in capsys.readouterr().err
    assert not results.trial_ids()


def test_a_damaged_record_is_set_aside_and_made_again(results, capsys):
    first = Sweep(plan(seeds=2), results).run()
    path = results.record_path(first[0].trial_id)
    path.write_text("{")
    second = Sweep(plan(seeds=2), results).run()
    assert (result(second[0]), second[1]) == (result(first[0]), first[1])
    assert path.with_suffix(".damaged").read_text() == "{"
    assert f"{path} was damaged" in capsys.readouterr().err


def test_a_newer_record_stops_the_run_and_is_left_alone(run, results, capsys):
    assert run("gcn") == 0
    (path,) = results.folder.glob("records/*")
    newer = '{"format": 99}'
    path.write_text(newer)
    assert run("gcn") == cli.BAD_INPUT
    assert f"{path} has format 99" in capsys.readouterr().err
    assert path.read_text() == newer


def test_a_trial_that_another_run_holds_is_waited_for_and_not_repeated(
    results, tmp_path, no_workers
):
    asked = plan(models=[layer("Raises"), "gcn"])
    theirs, _ = Sweep(asked, Results(tmp_path / "other")).run()
    holding, passed_over = threading.Event(), threading.Event()

    def other_run():
        with results.lock(theirs.trial_id):
            holding.set()
            passed_over.wait(60)
            results.save(theirs)

    thread = threading.Thread(target=other_run)
    thread.start()
    holding.wait()
    records = Sweep(asked, results, lambda record: passed_over.set()).run()
    thread.join()
    assert records[0] == theirs
    assert records[1].status == "ok"


def test_a_sweep_reports_its_own_trials_though_another_has_used_the_folder(results):
    ours = Sweep(plan(), results)
    records = ours.run()
    Sweep(plan(epochs=2), results).run()
    with ours.reporting():
        assert results.asked() == records


@pytest.mark.parametrize("flags", [["--workers", "2"], ["--ray", "auto"]])
def test_without_ray_the_install_command_is_named(run, monkeypatch, capsys, flags):
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.setattr("os.environ", {})
    assert run("gcn", more=flags) == cli.BAD_INPUT
    assert "pip install 'thetasx[ray]'" in capsys.readouterr().err


def test_ray_takes_no_numbered_gpu(run, capsys):
    assert run("gcn", more=["--workers", "2", "--device", "cuda:1"]) == cli.BAD_INPUT
    assert "CUDA_VISIBLE_DEVICES" in capsys.readouterr().err
