"""Bringing an SQLite store that an older MLflow wrote up to the installed one's schema."""

from __future__ import annotations

import contextlib
import functools
import sqlite3
import sys
import tempfile
from pathlib import Path
from typing import Any

from suites.core import storage


def upgrade(store: Path) -> None:
    """Upgrade the store if it is out of date, and keep a copy of it as it was.

    MLflow's migrations are not transactional. So they run on a copy, which is then written back
    in one transaction: if they fail, or the process is killed, the store is unchanged.
    """
    revision = _revision(store)
    if revision is None or revision == _revisions()[0]:
        return
    if revision not in _revisions():
        raise ValueError(
            "a newer MLflow wrote it: upgrade MLflow, or name another store with --tracking-uri"
        )
    with tempfile.TemporaryDirectory(prefix="thetasx-") as folder:
        upgraded = Path(folder, "mlflow.db")
        _copy(store, upgraded)
        _migrate(upgraded)
        backup = _unused_backup_path(store, revision)
        with storage.replacing(backup) as partial:
            _copy(store, partial)
        _copy(upgraded, store)
    print(
        f"Upgraded {store} for this MLflow. {backup.name} is a copy from before.", file=sys.stderr
    )


def _revision(store: Path) -> str | None:
    """Return the store's revision, or None for a file that MLflow has not set up."""
    with contextlib.closing(sqlite3.connect(store, timeout=60)) as database:
        tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
        if not {"alembic_version", "experiments", "runs"} <= tables:
            return None
        row = database.execute("SELECT version_num FROM alembic_version").fetchone()
    return str(row[0]) if row else None


@functools.cache
def _revisions() -> list[str]:
    """Return every revision that the installed MLflow knows, the newest first."""
    from alembic.script import ScriptDirectory
    from mlflow.store.db.utils import _get_alembic_config

    scripts = ScriptDirectory.from_config(_get_alembic_config(db_url=""))
    return [script.revision for script in scripts.walk_revisions()]


def _migrate(store: Path) -> None:
    """Do what `mlflow db upgrade` does, and leave the file closed."""
    import sqlalchemy
    from mlflow.store.db.utils import _upgrade_db

    engine: Any = sqlalchemy.create_engine(sqlalchemy.URL.create("sqlite", database=str(store)))
    try:
        _upgrade_db(engine)
    finally:
        engine.dispose()


def _copy(source: Path, target: Path) -> None:
    """Copy through SQLite, which takes the locks and includes what is in a write-ahead log."""
    with (
        contextlib.closing(sqlite3.connect(source, timeout=60)) as reader,
        contextlib.closing(sqlite3.connect(target, timeout=60)) as writer,
    ):
        reader.backup(writer)


def _unused_backup_path(store: Path, revision: str) -> Path:
    backup, number = store.with_name(f"{store.name}.{revision}.backup"), 1
    while backup.exists():
        number += 1
        backup = store.with_name(f"{store.name}.{revision}.{number}.backup")
    return backup
