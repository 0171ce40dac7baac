"""Files as UTF-8 text, whichever encoding they were saved in."""

from __future__ import annotations

import gzip
import re
import zlib
from pathlib import Path
from typing import IO, Any

import charset_normalizer

from suites.data import limits

ENCODINGS = ["utf_8", "utf_16", "cp1252"]
# So much of a gzip file is unpacked to tell the size of the whole.
SAMPLE_BYTES = 2**26


def suffix(source: Any) -> str:
    """Return the suffix that tells the format: `.csv` for `a.CSV` and for `a.csv.gz`."""
    return Path(source.name.lower().removesuffix(".gz")).suffix if isinstance(source, Path) else ""


def name_of(source: Any) -> str:
    """Return the name of the data set in a file. A DataFrame has none, and is called data."""
    if not isinstance(source, Path):
        return "data"
    return (source.with_suffix("") if source.suffix.lower() == ".gz" else source).stem


def read(path: Path, limit: str = "bytes of text") -> bytes:
    with path.open("rb") as stream:
        return of_stream(stream, str(path), path.stat().st_size, limit)


def of_stream(stream: IO[bytes], name: str, size: int, limit: str = "bytes of text") -> bytes:
    """Return the text of a stream of `size` bytes. Every line ends in a line feed."""
    limits.check(name, size, limit)
    content = (
        _unpacked(stream, name, size, limit) if name.lower().endswith(".gz") else stream.read()
    )
    if not content.isascii():
        content = _as_utf8(content, name)
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if b"\0" in content:
        row = content.count(b"\n", 0, content.index(b"\0")) + 1
        raise ValueError(f"{name}, row {row}: a NUL character; save the file as plain UTF-8 text")
    return content if content.endswith(b"\n") else content + b"\n"


def _as_utf8(content: bytes, name: str) -> bytes:
    # By its own measure of noise, the library may refuse a table or prefer garbled letters.
    matches = charset_normalizer.from_bytes(
        content, cp_isolation=ENCODINGS, threshold=float("inf"), preemptive_behaviour=False
    )
    match = min(matches, key=lambda match: ENCODINGS.index(match.encoding), default=None)
    if match is None:
        raise ValueError(f"{name} is not text in UTF-8, UTF-16 or Windows-1252: save it as UTF-8")
    return str(match).encode()


def _unpacked(stream: IO[bytes], name: str, size: int, limit: str) -> bytes:
    try:
        with gzip.open(stream) as unpacked:
            content = unpacked.read(SAMPLE_BYTES)
            # Half of the estimate, since the rest of the file may be packed less tightly.
            limits.check(name, len(content) * size // max(2 * stream.tell(), 1), limit)
            while len(content) <= limits.LIMITS[limit]:
                more = unpacked.read(len(content))
                if not more:
                    break
                content += more
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{name} is not a whole gzip file: {error}") from error
    limits.check(name, len(content), limit)
    return content


def blank(text: bytes, start: bytes) -> tuple[bytes, int]:
    """Empty each line whose start matches, which keeps the numbers of the others. Count them."""
    # A pattern that begins with a line end is found several times faster than one with ^.
    text, count = re.subn(rb"(?m)\n[ \t]*(?:%b).*" % start, b"\n", text)
    first = re.match(rb"(?m)[ \t]*(?:%b).*" % start, text)
    return (text[first.end() :], count + 1) if first else (text, count)
