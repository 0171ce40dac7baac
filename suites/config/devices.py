"""The names of devices. `machine` knows which of them there are, and needs torch for that."""

from __future__ import annotations

from suites.core.messages import unknown


def require_name(name: str) -> None:
    if name not in ("auto", "cpu") and not name.startswith("cuda"):
        raise unknown("device", name, ["auto", "cpu", "cuda", "cuda:N"])
