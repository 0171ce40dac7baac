"""The limits on a user's data. Each is checked before the memory for it is taken."""

from __future__ import annotations

MARKUP = "bytes of GraphML, GEXF, GML, Pajek, JSON or Excel"
LIMITS = {
    "bytes of text": 3 * 2**30,
    MARKUP: 2**28,
    "bytes of arrays": 2**32,
    "graphs": 1_000_000,
    "vertices": 10_000_000,
    "edges": 130_000_000,
    "cells": 400_000_000,
    "columns": 50_000,
    "classes": 10_000,
    "types of edge": 256,
    "characters in a SMILES": 2_000,
}


def check(holder: object, count: int, what: str) -> None:
    """Refuse a `count` over the limit on `what`. The message names the `holder`, such as a file."""
    if count > LIMITS[what]:
        raise ValueError(f"{holder} has over {LIMITS[what]:,} {what}, which is the limit")
