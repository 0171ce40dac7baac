"""Generators that belong to the device, whose draws leave the host's generator alone."""

import weakref

import torch

HostGenerator = torch.Generator
# By the address of torch's own object: an operator is handed a new wrapper of that.
_by_address = weakref.WeakValueDictionary()


class _AnyGenerator(type(HostGenerator)):
    def __instancecheck__(cls, instance):
        return type.__instancecheck__(HostGenerator, instance)


class Generator(HostGenerator, metaclass=_AnyGenerator):
    """It takes the place of `torch.Generator`, and remembers the device that it was made for."""

    def __new__(cls, device="cpu"):
        return super().__new__(cls)

    def __init__(self, device="cpu"):
        self._device, self._shared = torch.device(device), None
        _by_address[self._cdata] = self

    @property
    def device(self):
        return self._device

    def graphsafe_get_state(self):
        return self._shared or self

    def graphsafe_set_state(self, other):
        self._shared = other


DEFAULT = Generator("cuda")


def original(generator):
    """Return the generator as its maker has it, with its device."""
    return generator and _by_address.get(generator._cdata, generator)


def call(operator, args, kwargs, generator):
    """Run an operator. With a generator, it draws from that one and not from the host's."""
    if generator is None or kwargs.get("generator") is not None:
        return operator(*args, **kwargs)
    host = torch.default_generator
    host_state = host.get_state()
    host.set_state(generator.get_state())
    try:
        return operator(*args, **kwargs)
    finally:
        generator.set_state(host.get_state())
        host.set_state(host_state)
