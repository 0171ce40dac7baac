"""A class or function that makes a module: which keywords it takes, and how it is called."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar
from unittest import mock

import torch

from suites.config.experiments import KEYS
from suites.config.recipes import OPTION
from suites.runtime import faults

REQUIRED = inspect.Parameter.empty
POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
NAMED = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


@dataclass(frozen=True)
class Maker:
    """The class or function `make` that makes a module, with the `options` that the user set."""

    make: Any
    options: Mapping[str, Any] = field(default_factory=dict)

    # The arguments that it is always given, and how the error begins if it can't take them.
    arguments: ClassVar[tuple[str, ...]]
    expected: ClassVar[str]

    @property
    def name(self) -> str:
        return getattr(self.make, "__name__", type(self.make).__name__)

    @property
    def built_in(self) -> bool:
        return False

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.make)

    @cached_property
    def receivers(self) -> list[str]:
        """The names of the parameters that get the `arguments`."""
        first = list(self.signature.parameters.values())[: len(self.arguments)]
        return [parameter.name for parameter in first if parameter.kind in POSITIONAL]

    @cached_property
    def keywords(self) -> dict[str, Any]:
        """Its other parameters, with their defaults."""
        return {
            name: parameter.default
            for name, parameter in self.signature.parameters.items()
            if parameter.kind in NAMED and name not in self.receivers
        }

    @property
    def open_ended(self) -> bool:
        """Whether it takes `**kwargs`."""
        parameters = self.signature.parameters.values()
        return any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)

    @property
    def choices(self) -> list[str] | None:
        """The options that can be set, or None where `**kwargs` leaves that open."""
        return None if self.open_ended else list(self.keywords)

    @property
    def search_ranges(self) -> dict[str, Sequence[Any]]:
        """The ranges that it declares for its own keywords, if it has them."""
        declared = getattr(self.make, "search_ranges", {})
        return {key: span for key, span in declared.items() if self.takes(key) or self.open_ended}

    @property
    def has_heads(self) -> bool:
        return self.takes("heads") or "heads" in self.options

    @property
    def heads(self) -> int:
        """The number of its heads, unless a recipe gives another."""
        heads = self.options.get("heads", self.keywords.get("heads"))
        return heads if isinstance(heads, int) and heads > 0 else 1

    def takes(self, keyword: str) -> bool:
        return keyword in self.keywords

    def requires(self, keyword: str) -> bool:
        return self.keywords.get(keyword) is REQUIRED

    def given(self, offered: Mapping[str, Any]) -> dict[str, Any]:
        """Return the offered keywords that it takes, with the user's options overriding them."""
        taken = {key: value for key, value in offered.items() if self.takes(key)}
        with_values = {key: value for key, value in taken.items() if value is not None}
        return with_values | dict(self.options)

    def plain_settings(self, keywords: Mapping[str, Any]) -> dict[str, Any]:
        """Return its defaults that a table can show, with these keywords overriding them."""
        defaults = {
            keyword: default
            for keyword, default in self.keywords.items()
            if isinstance(default, bool | int | float | str)
        }
        return defaults | dict(keywords)

    def call(self, values: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        """Call `make` with these values for its `arguments`. An error says how it was called."""
        by_name = dict(zip(self.receivers, values, strict=False))
        positional = list(values)
        if self.receivers and self.receivers != list(self.signature.parameters)[: len(by_name)]:
            # Other parameters stand before the last receiver, so it gets its value by name.
            last = self.receivers[-1]
            positional = positional[:-1]
            keywords = {**keywords, last: by_name[last]}
        try:
            self.signature.bind(*positional, **keywords)
        except TypeError as error:
            raise ValueError(self._why_call_fails(keywords, error)) from error
        # An option may be a module, which two layers or two trials must not share.
        keywords = {**keywords, **copy.deepcopy({key: keywords[key] for key in self.options})}
        if self.built_in:
            return self.make(*positional, **keywords)
        failure = f"{self.name} could not be built"
        with faults.blamed(failure), faults.hinted(self.misuse_hint), _offsetting_manual_seed():
            return self.make(*positional, **keywords)

    @property
    def misuse_hint(self) -> str:
        """A hint for its errors, if the names of its parameters suggest that it was misread."""
        return ""

    @property
    def how_called(self) -> str:
        """The call as a message shows it, such as "Net(nfeat=in_channels, out_channels)"."""
        pairs = zip(self.receivers, self.arguments, strict=False)
        shown = [value if name == value else f"{name}={value}" for name, value in pairs]
        return f"{self.name}({', '.join(shown or self.arguments)})"

    @property
    def suggested_wrapper(self) -> str:
        """What a message tells the user to write, if it can't be called as expected."""
        return f"a function: def model({', '.join(self.arguments)}): return {self.name}(…)"

    def _why_call_fails(self, keywords: Mapping[str, Any], error: TypeError) -> str:
        missing = [key for key in self.keywords if self.requires(key) and key not in keywords]
        remedies = [f"give in its place {self.suggested_wrapper}"]
        if missing and not self.misuse_hint:
            option = OPTION + missing[0] if missing[0] in KEYS else missing[0]
            remedies.insert(0, f"--set NAME.{option}=… gives it")
        return (
            f"{self.expected}, and the call {self.how_called} fails: {error}; "
            f"{', or '.join(remedies)}"
        )


def _offsetting_manual_seed() -> AbstractContextManager[object]:
    """Make `torch.manual_seed` add the trial's seed to its argument, within a `with` block.

    A constructor that sets its own seed would otherwise give every trial the same weights.
    """
    offset = torch.initial_seed()
    return mock.patch(
        "torch.manual_seed", lambda seed: torch.random.manual_seed((seed + offset) % 2**63)
    )
