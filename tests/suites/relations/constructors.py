"""The layers that the tests of `relate` and `assess` look at, by name."""

from pathlib import Path

from suites.models import registry

FILE = Path(__file__).parents[1] / "related_layers.py"


def target_of(name):
    """A name that begins with a capital is that of a class in related_layers.py."""
    return f"{FILE}:{name}" if name[0].isupper() else name


def constructor_of(name, **options):
    return registry.resolve(registry.code_of(target_of(name)), options).layer
