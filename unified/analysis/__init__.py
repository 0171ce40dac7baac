"""Reading S out of any linear layer, and comparing the operators that two layers span."""

from unified.analysis.recovery import recover
from unified.analysis.relations import Relation, relate

__all__ = ["Relation", "recover", "relate"]
