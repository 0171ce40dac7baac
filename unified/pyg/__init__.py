"""A layer's reference in PyG or torch, and the conversion of weights to and from it."""

from unified.pyg.reference import Reference, require

__all__ = ["Reference", "require"]
