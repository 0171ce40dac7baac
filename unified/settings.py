"""Noticing that a module's settings have changed since something was built from them."""

from __future__ import annotations

from typing import Any

import numpy as np
from torch import Tensor, nn


class Settings:
    """A snapshot of a module's public attributes and buffers, to compare with a later one."""

    def __init__(self, module: nn.Module) -> None:
        public = {k: v for k, v in vars(module).items() if k[0] != "_" and k != "training"}
        self._tensors: list[Tensor] = []  # held, so that no later tensor is given the same id
        self._text = repr(self._exact({**public, **dict(module.named_buffers())}))

    def _exact(self, value: Any) -> Any:
        """A stand-in that prints in full, where arrays and tensors would be rounded and cut."""
        if isinstance(value, Tensor):
            self._tensors.append(value)
            return id(value), None if value.is_inference() else value._version
        if isinstance(value, np.ndarray):
            return value.shape, hash(value.tobytes())
        if isinstance(value, dict):
            return self._exact(list(value.items()))
        return [self._exact(one) for one in value] if isinstance(value, list | tuple) else value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Settings) and self._text == other._text
