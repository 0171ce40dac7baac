"""Stores of other versions of MLflow, made by its own migrations."""

import contextlib
import shutil
import sqlite3

import pytest

from suites import cli
from suites.tracking import schema, stores
from tests.suites.reporting import made_up

pytestmark = pytest.mark.needs("mlflow")

RUN = "0" * 32


def execute(store, statement):
    with contextlib.closing(sqlite3.connect(store)) as database, database:
        return database.execute(statement).fetchall()


def dump(store):
    with contextlib.closing(sqlite3.connect(store)) as database:
        return list(database.iterdump())


@pytest.fixture(scope="module")
def older_stores(tmp_path_factory):
    """Return stores by how many revisions each is behind. Each has an experiment with one run."""
    import sqlalchemy
    from alembic import command
    from mlflow.store.db.utils import _get_alembic_config
    from mlflow.store.tracking.dbmodels.initial_models import Base

    folder = tmp_path_factory.mktemp("older")
    uri = f"sqlite:///{folder / 'mlflow.db'}"
    engine = sqlalchemy.create_engine(uri)
    Base.metadata.create_all(engine)
    engine.dispose()
    execute(
        folder / "mlflow.db",
        "INSERT INTO experiments VALUES (1, 'mine', 'file:///mine', 'active')",
    )
    execute(
        folder / "mlflow.db",
        "INSERT INTO runs (run_uuid, name, user_id, source_type, status, start_time, "
        f"lifecycle_stage, experiment_id, artifact_uri) VALUES ('{RUN}', 'my run', 'ada', 'LOCAL', "
        "'FINISHED', 1, 'active', 1, 'file:///mine/run')",
    )
    copies = {}
    for behind in (40, 1):
        command.upgrade(_get_alembic_config(uri), schema._revisions()[behind])
        copies[behind] = shutil.copy(folder / "mlflow.db", folder / f"{behind}.db")
    return copies


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    made_up.saved(tmp_path / "a?b", [made_up.trial("gcn", status="skipped")])
    return tmp_path / "a?b"


@pytest.mark.parametrize("behind", [1, 40])
def test_an_older_store_is_upgraded_with_its_runs_and_a_copy(older_stores, behind, folder, capsys):
    store = shutil.copy(older_stores[behind], folder / "mlflow.db")
    taken = folder / f"mlflow.db.{schema._revisions()[behind]}.backup"
    taken.write_text("the user's")
    for _ in range(2):
        assert cli.main(["sync", str(folder)]) == 0
    (backup,) = set(folder.glob("*.backup")) - {taken}
    assert capsys.readouterr().err.count(f"{backup.name} is a copy from before") == 1
    assert dump(backup) == dump(older_stores[behind]) != dump(store)
    assert taken.read_text() == "the user's"
    tracker = stores.Tracker("", folder, "citation")
    assert tracker.client.get_run(RUN).info.run_name == "my run"
    assert len(list(tracker.runs("tags.kind = 'trial'"))) == 1


def test_an_upgrade_that_fails_leaves_the_store_as_it_was(older_stores, folder, monkeypatch):
    def fail_halfway(store):
        execute(store, "DROP TABLE runs")
        raise RuntimeError("the migration failed")

    store = shutil.copy(older_stores[1], folder / "mlflow.db")
    monkeypatch.setattr(schema, "_migrate", fail_halfway)
    with pytest.raises(RuntimeError, match="the migration failed"):
        stores.Tracker("", folder, "citation")
    assert dump(store) == dump(older_stores[1])


def test_a_newer_store_is_refused_and_left_alone(older_stores, folder, capsys):
    store = shutil.copy(older_stores[1], folder / "mlflow.db")
    execute(store, "UPDATE alembic_version SET version_num = 'from_tomorrow'")
    before = store.read_bytes()
    assert cli.main(["sync", str(folder)]) == 2
    assert "a newer MLflow wrote it: upgrade MLflow" in capsys.readouterr().err
    assert store.read_bytes() == before
