"""Running a PyG model's layers on their forms."""

from unified.acceleration.views import accelerate, left_to_pyg

__all__ = ["accelerate", "left_to_pyg"]
