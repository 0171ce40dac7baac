"""Files that are whole or absent, whenever the process dies."""

from __future__ import annotations

import contextlib
import os
import platform
import re
import time
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

HOST = f"{zlib.crc32(platform.node().encode()):08x}"
# Another host's writer can't be asked whether it lives. No write takes this long.
ABANDONED_SECONDS = 24 * 3600


def cache() -> Path:
    """Return the folder for downloads and for what is prepared from them."""
    if chosen := os.environ.get("THETASX_CACHE"):
        return Path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("thetasx")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a name to write to, which becomes `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{HOST}-{os.getpid()}-{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        if error.errno is not None and error.filename in (None, str(partial)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        partial.unlink(missing_ok=True)


def write(path: Path, content: str | bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)


def tidy(folder: Path) -> None:
    """Remove the partial files that killed processes left in the folder."""
    import psutil

    for path in folder.glob(".partial-*-*-*-*"):
        writer = re.match(rf"\.partial-{HOST}-(\d+)-", path.name)
        with contextlib.suppress(FileNotFoundError):
            is_old = time.time() - path.stat().st_mtime > ABANDONED_SECONDS
            if is_old or (writer and not psutil.pid_exists(int(writer[1]))):
                path.unlink()


def sound_zip(path: Path) -> bool:
    """Say whether a `.npz` or `.pt` file exists and every part matches its checksum."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except Exception:  # damaged headers raise half a dozen kinds
        return False
