"""The built-in layers: one file each, with its equation, its dense S and its form.

`registry.toml` lists them. Each class is an attribute of this package, as in `layers.GCN`.
"""

import pkgutil
import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from unified.layer import Layer

_CLASS_NAMES = tomllib.loads(Path(__file__).with_name("registry.toml").read_text("utf-8"))

REGISTRY: dict[str, type[Layer]] = {
    name: pkgutil.resolve_name(f"{__name__}.{name}:{class_name}")
    for name, class_name in _CLASS_NAMES.items()
}

__all__ = sorted(_CLASS_NAMES.values())
globals().update({cls.__name__: cls for cls in REGISTRY.values()})

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...
