"""The checkpoints of a stack, which its members write one after another.

A kill may fall between two of those writes. So each checkpoint also holds the one before it, and a
stack goes on from the last states that all of its members have.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence

from suites.train import checkpoints
from suites.train.checkpoints import Checkpoint, State


def write(file: Checkpoint, state: State, stack_size: int, earlier: State | None) -> State:
    """Save a member's state with its `earlier` one. Return a copy, to be the next `earlier`."""
    state = copy.deepcopy(state) | {"stack": stack_size}
    file.save(checkpoints.serialised(state | {"earlier": earlier}))
    return state


def read(files: Sequence[Checkpoint], device: str) -> list[State | None]:
    """Return the state from which each member goes on, or None for one that starts anew."""
    latest = [_load(file, device) for file in files]
    running_at = {_epoch(state) for state in latest if not (state and "ended" in state)}
    chosen = []
    for state in latest:
        if state and "earlier" in state:
            earlier = state.pop("earlier")
            is_ahead = _epoch(earlier) in running_at
            chosen.append(earlier if is_ahead else state)
        else:
            chosen.append(state)
    return chosen


def stack_size(state: State | None) -> int:
    """Return the size of the stack that saved this state, or 0 if none did."""
    return state.get("stack", 0) if state else 0


def is_from_stack(file: Checkpoint) -> bool:
    """Say whether a stack wrote the checkpoint. One that can't be read is its trial's to report."""
    try:
        return stack_size(_load(file, "cpu")) > 0
    except Exception:
        return False


def _load(file: Checkpoint, device: str) -> State | None:
    content = file.load()
    return checkpoints.restored(content, device) if content else None


def _epoch(state: State | None) -> int:
    return state["epoch"] if state else 0
