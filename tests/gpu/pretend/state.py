"""What the pretend GPU is doing at the moment."""

import contextlib
import dataclasses
import warnings


@dataclasses.dataclass(slots=True)
class State:
    # Where the tensors that are now being made belong, if the caller has said.
    destination: str | None = None
    non_blocking: bool = False
    # What a wait does: nothing (0), "warn" or "error".
    on_wait: int | str = 0
    # The graph that is being captured.
    capture: object = None
    # What a capture that could not be ended has left inside it: "allocator" and "generator".
    stuck: set = dataclasses.field(default_factory=set)
    stream: object = None
    initialised: bool = False
    # The error that every use of the device now raises.
    fault: str = ""

    @contextlib.contextmanager
    def changed(self, **values):
        before = {name: getattr(self, name) for name in values}
        self._update(values)
        try:
            yield
        finally:
            self._update(before)

    def _update(self, values):
        for name, value in values.items():
            setattr(self, name, value)

    def __reduce__(self):
        """Pickle by name. With the slots, this keeps a layer from taking it for its own setting."""
        return "state"

    def use_device(self):
        if self.fault:
            raise RuntimeError(self.fault)
        self.initialised = True

    def wait(self):
        """The host waits for the device, in a way that `set_sync_debug_mode` sees."""
        if self.on_wait == "error":
            raise RuntimeError("called a synchronizing CUDA operation")
        if self.on_wait == "warn":
            warnings.warn("called a synchronizing CUDA operation", stacklevel=2)
        self.synchronize()

    def synchronize(self, device=None):
        self.use_device()
        if self.capture is not None:
            self.capture.invalidated = True
            raise RuntimeError("CUDA error: operation not permitted when stream is capturing")


state = State()
