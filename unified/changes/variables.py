"""Finding the global, enclosed and class variables that a user's code can read."""

from __future__ import annotations

import dis
import functools
import inspect
import logging
import os
import sys
import weakref
from collections.abc import Collection, Iterable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

CONTAINERS = (list, tuple, set, frozenset)
SCALARS = (str, bytes, int, float, complex, type(None))
DEFAULTS = ("__defaults__", "__kwdefaults__")


class Variable(NamedTuple):
    """A name as a function sees it, or an attribute of a module or a class.

    The owner is held weakly, because a function may enclose the layer that it belongs to.
    """

    owner: weakref.ref[Any]
    name: str

    def value(self) -> Any:
        """Return its current value, or None if it has none. No code of the user's is run."""
        owner = self.owner()
        if isinstance(owner, type):
            bases = (base for base in owner.__mro__ if self.name in vars(base))
            return next((vars(base)[self.name] for base in bases), None)
        if not isinstance(owner, FunctionType):
            return getattr(owner, "__dict__", {}).get(self.name)
        if self.name in DEFAULTS:
            return getattr(owner, self.name)
        if self.name not in owner.__code__.co_freevars:
            return owner.__globals__.get(self.name)
        assert owner.__closure__ is not None
        cell = owner.__closure__[owner.__code__.co_freevars.index(self.name)]
        try:
            return cell.cell_contents
        except ValueError:  # the enclosing function has not yet assigned it
            return None


class Names(NamedTuple):
    """The names that a function's code, and the code nested in it, mentions."""

    variables: frozenset[str]
    attributes: frozenset[str]
    imports: frozenset[str]


@functools.lru_cache(maxsize=1024)
def _names_in(code: CodeType) -> Names:
    variables, attributes, imports = set(), set(code.co_names), set()
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            variables.add(instruction.argval)
        elif instruction.opname == "IMPORT_NAME":
            imports.add(instruction.argval)
    for constant in code.co_consts:
        if isinstance(constant, str):  # it may be given to `getattr`
            attributes.add(constant)
            if "globals" in code.co_names:
                variables.add(constant)
        elif isinstance(constant, CodeType):
            nested = _names_in(constant)
            variables |= nested.variables
            attributes |= nested.attributes
            imports |= nested.imports
    return Names(frozenset(variables), frozenset(attributes), frozenset(imports))


class Finder:
    """A search from a value to the user's functions behind it, and on to the variables they name.

    A user's code is any outside the standard library and the installed packages, and any in the
    packages that define the classes or functions in `roots`. This library's own code never is.
    The `excluded` objects are not entered.
    """

    def __init__(self, roots: Iterable[Any], excluded: Collection[Any] = ()) -> None:
        self._packages = {_package(getattr(root, "__module__", "")) for root in roots}
        self._packages -= {"builtins", "functools", "torch", "torch_geometric"}
        self._excluded = {id(value) for value in excluded}
        self._excluded_classes = {base for value in excluded for base in type(value).__mro__}
        # The attributes that any of the functions found so far mention.
        self.mentioned: set[str] = set()
        # It holds the values, so that no later object is given one of these ids.
        self._visited: dict[tuple[int, frozenset[str]], Any] = {}

    def behind(self, value: Any) -> Iterator[Variable]:
        """Yield the variables that using `value` may read, apart from those already found."""
        # Each value goes with the attributes that are named by the code which reached it.
        pending: list[tuple[Any, frozenset[str]]] = [(value, frozenset())]
        while pending:
            value, attributes = pending.pop()
            if not self._is_new(value, attributes):
                continue
            variables: list[Variable] = []
            if isinstance(value, ModuleType | type):
                variables = self._in_namespace(value, attributes)
            elif value is os.getenv:
                variables = [Variable(weakref.ref(os), "environ")]
            elif inspect.isfunction(value) and self._is_users(value.__globals__.get("__name__")):
                names = _names_in(value.__code__)
                attributes = names.attributes
                self.mentioned |= attributes
                named = [*names.variables, *value.__code__.co_freevars, *DEFAULTS]
                variables = [Variable(weakref.ref(value), name) for name in named]
                pending += [(sys.modules.get(name), attributes) for name in names.imports]
            elif self._is_users(type(value).__module__):
                pending.append((type(value), frozenset()))
            yield from variables
            pending += [(variable.value(), attributes) for variable in variables]
            pending += [(child, attributes) for child in _children(value)]

    def _is_new(self, value: Any, attributes: frozenset[str]) -> bool:
        if isinstance(value, (*SCALARS, logging.Logger)) or id(value) in self._excluded:
            return False
        key = (id(value), attributes if isinstance(value, ModuleType | type) else frozenset())
        if key in self._visited:
            return False
        self._visited[key] = value
        return True

    def _in_namespace(self, owner: Any, attributes: frozenset[str]) -> list[Variable]:
        """List those of the attributes that a Python module or a class has."""
        if not isinstance(owner, type):
            return [Variable(weakref.ref(owner), name) for name in attributes & vars(owner).keys()]
        # Any method may be called on an object of the class, unless it is an excluded one.
        if self._is_users(owner.__module__) and owner not in self._excluded_classes:
            attributes |= self._class_attributes(owner)
        # Each base gets a variable too, since `super()` reaches an attribute that is overridden.
        return [
            Variable(weakref.ref(holder), name)
            for base in owner.__mro__
            for name in attributes & vars(base).keys()
            for holder in {owner, base}
        ]

    def _class_attributes(self, cls: type) -> frozenset[str]:
        """Name the methods and constants that the user's code gives an object of this class."""
        return frozenset(
            name
            for base in cls.__mro__
            if self._is_users(base.__module__)
            for name, value in vars(base).items()
            if not name.startswith("__") or inspect.isfunction(value)
        )

    def _is_users(self, module_name: str | None) -> bool:
        """Say whether the Python module of this name is a user's code."""
        package = _package(module_name)
        if package == _package(__name__):
            return False
        if package in self._packages:
            return True
        file = getattr(sys.modules.get(package), "__file__", None) or ""
        installed = "site-packages" in file or "dist-packages" in file
        return not installed and package not in sys.stdlib_module_names


def _package(module_name: str | None) -> str:
    return str(module_name).partition(".")[0]


def _children(value: Any) -> Iterable[Any]:
    """Return what a container or an object holds, or the function that a wrapper calls."""
    if isinstance(value, ModuleType | type):
        return ()
    if isinstance(value, dict):
        return [*value.values(), *attributes_of(value).values()]
    if isinstance(value, CONTAINERS):
        return value
    if inspect.ismethod(value):
        return value.__func__, value.__self__
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    return list(attributes_of(value).values())


def attributes_of(value: Any) -> dict[str, Any]:
    """Return an object's `__dict__` without asking it, since some make up any attribute."""
    try:
        return dict(object.__getattribute__(value, "__dict__"))
    except AttributeError:
        return {}
