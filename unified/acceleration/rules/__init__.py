"""What each of torch's operations makes of a promise.

A rule is called with the operation and its arguments, of which at least one is an open promise. It
returns the result, or None if the promises must be built. A result with only a few numbers for
each arc, such as a score, is an ordinary tensor.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from unified.acceleration import lazy
from unified.acceleration.promises import Promise
from unified.acceleration.rules import arithmetic, linear, nonlinear, scores, shapes  # noqa: F401
from unified.acceleration.rules.operands import RULES
from unified.kernels import modes

# torch's other names for the rules' parameters.
KEYWORDS = {"axis": "dim", "keepdims": "keepdim"}


def apply(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Return the result of the first rule that takes these arguments, or None."""
    if function not in RULES:
        return None
    promises: list[Promise] = []
    args = _up_to_date(args, promises)
    kwargs = {KEYWORDS.get(key, key): _up_to_date(value, promises) for key, value in kwargs.items()}
    conditions = modes.Conditions.now()
    if not promises or any(promise.propagation.conditions != conditions for promise in promises):
        return None
    is_only_weighted = len(promises) == 1 and arithmetic.multiply in RULES[function]
    for promise in () if is_only_weighted else promises:
        promise.own()
    for rule in RULES[function]:
        if _takes(rule, len(args), tuple(kwargs)) and not any(p.is_built for p in promises):
            result = rule(function, *args, **kwargs)
            if result is not None:
                _mark_used(promises, result)
                return result
    return None


def _mark_used(promises: list[Promise], result: Any) -> None:
    """Mark the promises that a result was computed from. A view of one is still that promise."""
    first = result[0] if isinstance(result, tuple) else result
    for promise in promises:
        is_alias = first is promise or (isinstance(first, Promise) and first.is_view_of(promise))
        if not (is_alias or promise.is_built):
            promise.mark_used()


def _up_to_date(value: Any, promises: list[Promise]) -> Any:
    """Put its value in place of each lazy tensor but an open promise, and list those."""
    if type(value) in (list, tuple):
        return type(value)(_up_to_date(part, promises) for part in value)
    if isinstance(value, Promise) and not value.is_built:
        promises.append(value)
        return value
    return value.built() if isinstance(value, lazy.Lazy) else value


@functools.cache
def _takes(rule: Callable[..., Any], count: int, keywords: tuple[str, ...]) -> bool:
    try:
        inspect.signature(rule).bind(*range(count + 1), **dict.fromkeys(keywords))
    except TypeError:
        return False
    return True
