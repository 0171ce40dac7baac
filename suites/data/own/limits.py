"""How much own data may hold. Each limit is checked before the memory for it is taken."""

from __future__ import annotations

LIMITS = {
    "bytes of text": 2**30,
    "bytes of GraphML, GEXF, GML, Pajek or JSON": 2**28,
    "bytes of arrays": 2**32,
    "graphs": 1_000_000,
    "vertices": 10_000_000,
    "edges": 50_000_000,
    "cells": 150_000_000,
    "columns": 50_000,
    "classes": 10_000,
    "characters in a SMILES": 2_000,
}
MARKUP = "bytes of GraphML, GEXF, GML, Pajek or JSON"


def check(holder: object, count: int, what: str, advice: str = "") -> None:
    if count > LIMITS[what]:
        raise ValueError(f"{holder} has over {LIMITS[what]:,} {what}, which is the limit{advice}")
