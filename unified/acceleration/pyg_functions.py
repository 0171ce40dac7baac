"""Letting a deferral see a layer's calls of PyG's `scatter`, `softmax` and functions of the graph.

They are plain Python, which torch's modes don't see as one operation. Replacing them in PyG's
modules would change every model in the process. So a view runs its methods' own code with other
globals, in which only these names differ.
"""

from __future__ import annotations

import builtins
import dis
import functools
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

from unified.acceleration import lazy
from unified.acceleration.deferral import current
from unified.acceleration.steps import Steps


@functools.cache
def _replacements() -> dict[int, Callable[..., Any]]:
    """Return what stands for each of PyG's functions, by that function's id."""
    from torch_geometric import utils
    from torch_geometric.nn.conv.gcn_conv import gcn_norm

    methods: dict[Any, Any] = {utils.scatter: Steps.scatter, utils.softmax: Steps.softmax}
    loops = utils.add_self_loops, utils.add_remaining_self_loops, utils.remove_self_loops
    for function in (gcn_norm, utils.get_laplacian, *loops):
        methods[function] = functools.partial(_remembered, function)
    return {id(function): _seen(function, method) for function, method in methods.items()}


def _remembered(function: Any, steps: Steps, *arguments: Any, **options: Any) -> Any:
    return steps.remembered(function, *arguments, **options)


def _seen(function: Callable[..., Any], method: Callable[..., Any]) -> Callable[..., Any]:
    """Return a function that offers each call to this step of the active deferral first."""

    def offered(steps: Steps, *arguments: Any, **options: Any) -> Any:
        result = method(steps, *arguments, **options)
        return lazy.call_on_values(function, arguments, options) if result is None else result

    @functools.wraps(function)
    def replacement(*arguments: Any, **options: Any) -> Any:
        deferral = current.get()
        if deferral is None:
            return function(*arguments, **options)
        return deferral.unwatched(offered, deferral.steps, *arguments, **options)

    return replacement


class _Globals(dict[str, Any]):
    """A module's globals as they are at each moment, but for the functions that are replaced."""

    def __init__(self, module_globals: dict[str, Any]) -> None:
        super().__init__({name: value for name, value in module_globals.items() if "__" in name})
        self._module_globals = module_globals

    def __missing__(self, name: str) -> Any:
        if name not in self._module_globals:
            return vars(builtins)[name]
        value = self._module_globals[name]
        return _replacements().get(id(value), value)


def calls_any(function: Any) -> bool:
    """Say whether a method names one of the functions, and can run with other globals."""
    if not isinstance(function, FunctionType):
        return False
    named = (function.__globals__.get(name) for name in function.__code__.co_names)
    return any(id(value) in _replacements() for value in named) and _only_reads(function.__code__)


def _only_reads(code: CodeType) -> bool:
    """Say whether the code leaves its module's globals alone."""
    steps = {instruction.opname for instruction in dis.get_instructions(code)}
    if steps & {"STORE_GLOBAL", "DELETE_GLOBAL"} or {"globals", "eval", "exec"} & {*code.co_names}:
        return False
    return all(_only_reads(inner) for inner in code.co_consts if isinstance(inner, CodeType))


@functools.lru_cache(1024)
def with_replacements(function: Any) -> Any:
    """Return the same method, whose calls of those functions the active deferral sees."""
    if not calls_any(function):
        return function
    namespace = _Globals(function.__globals__)
    twin = FunctionType(
        function.__code__, namespace, None, function.__defaults__, function.__closure__
    )
    twin.__kwdefaults__ = function.__kwdefaults__
    return functools.update_wrapper(twin, function)
