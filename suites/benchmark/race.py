"""Timing the contenders of one case against each other."""

from __future__ import annotations

import time
from typing import Literal

import psutil
import torch
from torch import Tensor

from suites.benchmark import batches, modules, seeds, single_layers, steps
from suites.benchmark.cases import OURS, Case
from suites.benchmark.contenders import Contender, Lineup
from suites.benchmark.results import Conditions, Entry, Result, cause, quartiles
from suites.config import model_names
from suites.runtime import isolation, machine, measure
from suites.runtime.faults import UNSUITED
from unified.kernels import backends
from unified.kernels.precision import true_float32
from unified.kernels.torch_backend import quiet_sparse

# Outputs may differ by so much of their size. In float32, a hub of the large graph sums 10⁴ terms.
TOLERANCE = 1e-4
FEWEST_ROUNDS = 5
# In the atlas a peer's call takes seconds. So there are fewer rounds, and a peer that takes this
# many times as long as the best in the first sits the others out.
ATLAS_ROUNDS, OUTRUN = 3, 1.5
# A turn repeats a quick call for about this long, so that it is timed with its caches warm.
TURN_MS, MOST_IN_A_TURN = 20.0, 20
# A case with this many pairs runs in a process of its own, which may die for want of memory.
ISOLATED_FROM = 1_000_000


def run(case: Case, conditions: Conditions) -> Result:
    """Time a case, in a worker if it is large, is of a user's layer, or needs a fresh GPU."""
    risky = case.pairs >= ISOLATED_FROM or model_names.is_file(case.model)
    if not (risky or machine.lost(conditions.device)):
        return race(case, conditions)
    try:
        with isolation.Worker() as worker:
            return worker.call(case.name, race, case, conditions)
    except isolation.Crashed as crash:
        return Result(case, [Entry(OURS, "failed", str(crash))])


@true_float32()
@quiet_sparse()
def race(case: Case, conditions: Conditions) -> Result:
    """Time a case in this process."""
    torch.set_num_threads(conditions.threads)
    machine.use_gpu(conditions.gpu)
    if case.group == "seeds":
        return seeds.race(case, conditions)
    try:
        torch.manual_seed(0)
        lineup = _lineup(case, conditions)
    except (ValueError, OSError) as error:  # no data, or a model that doesn't suit the graph
        return Result(case, [Entry(OURS, "skipped", cause(error))])

    entries = {name: Entry(name) for name in lineup.builders}
    ready = _prepare(case, lineup, entries, conditions.device)
    neighbours = machine.OtherLoad(conditions.device)
    is_brief = case.group in ("atlas", "modules")
    for name, times in _rounds(ready, entries, "train", conditions, is_brief).items():
        entries[name].train_ms, entries[name].calls = quartiles(times), len(times)
    if case.group in ("large", "small", "dense"):
        for name, times in _rounds(ready, entries, "forward", conditions).items():
            entries[name].forward_ms = quartiles(times)
    return Result(case, list(entries.values()), lineup.facts, neighbours.busy())


def _lineup(case: Case, conditions: Conditions) -> Lineup:
    if case.group == "folds":
        return batches.lineup_of_folds(case, conditions.device, conditions.data_dir)
    if case.group == "loops":
        return batches.lineup_of_loops(case, conditions.device, conditions.data_dir)
    if case.group == "epochs":
        return batches.lineup(case, conditions.device, conditions.data_dir)
    if case.group == "modules":
        return modules.lineup(case, conditions.device)
    if case.dataset:
        return steps.lineup(case, conditions.device, conditions.data_dir)
    return single_layers.lineup(case, conditions.device)


def _prepare(
    case: Case, lineup: Lineup, entries: dict[str, Entry], device: str
) -> dict[str, Contender]:
    """Build and warm up the contenders, and return those whose output matches the first one's.

    The entry of each other contender says why it can't be timed.
    """
    ready: dict[str, Contender] = {}
    expected: Tensor | None = None
    for name, entry in entries.items():
        if reason := _reason_to_skip(lineup.bytes_needed(name), device):
            entry.status, entry.reason = "skipped", reason
            continue
        try:
            start = time.perf_counter()
            contender = lineup.builders[name]()
            output = contender.forward()
            float(output.sum())  # waits for a GPU
            entry.setup_ms = 1e3 * (time.perf_counter() - start)
            expected = output if expected is None else expected
            entry.error = float((output - expected).abs().max() / expected.abs().max())
            del output
            if not entry.error <= TOLERANCE:
                entry.status, entry.reason = "mismatch", f"its output is off by {entry.error:.1e}"
                continue
            _warm_up(contender, entry, device)
            ready[name] = contender
        except Exception as error:
            refusal = ValueError if name in case.peers else UNSUITED
            entry.status = "skipped" if isinstance(error, refusal) else "failed"
            entry.reason = cause(error)
    return ready


def _reason_to_skip(bytes_needed: float, device: str) -> str:
    if machine.lost(device):
        return "an earlier contender's error cost it the GPU"
    free = _free_bytes(device)
    if bytes_needed > free:
        return f"it would need about {bytes_needed / 1e9:.0f} GB, and {free / 1e9:.0f} is free"
    return ""


def _warm_up(contender: Contender, entry: Entry, device: str) -> None:
    """Make the untimed calls, and note their costs and how they ran in the entry."""
    # Memory is measured first, while no CUDA graph holds a pool.
    eager = contender.eager or contender.train
    with backends.watched() as use:
        entry.first_ms = measure.once_ms(eager, device)
    entry.peak_mib = measure.peak_mib(eager, device, contender.release)
    if device == "cuda":  # a step is captured in these calls
        for _ in range(measure.WARM_UP):
            entry.first_ms += measure.once_ms(contender.train, device)
    step = contender.step
    entry.backend, entry.captured = use.name, bool(step and step.captured)
    step_notes = [str(note) for note in step.notes] if step else []
    entry.reason = "; ".join([*sorted(use.notes), *step_notes])


def _rounds(
    ready: dict[str, Contender],
    entries: dict[str, Entry],
    call: Literal["train", "forward"],
    conditions: Conditions,
    is_brief: bool = False,
) -> dict[str, list[float]]:
    """Return each contender's times for this call. One that fails is taken out of `ready`.

    The contenders take turns, so that a drift in the machine's speed falls on all alike.
    """
    times: dict[str, list[float]] = {name: [] for name in ready}
    fewest_rounds = ATLAS_ROUNDS if is_brief else FEWEST_ROUNDS
    end = time.perf_counter() + conditions.seconds
    for rounds_done in range(conditions.most_rounds):
        if rounds_done >= fewest_rounds and time.perf_counter() > end:
            break
        for name, contender in list(ready.items()):
            if is_brief and rounds_done and _is_outrun(name, times):
                continue
            turn: list[float] = []
            try:
                while sum(turn) < TURN_MS and len(turn) < MOST_IN_A_TURN:
                    turn.append(measure.once_ms(getattr(contender, call), conditions.device))
                times[name] += [milliseconds / contender.trials for milliseconds in turn]
            except Exception as error:
                entries[name].status, entries[name].reason = "failed", cause(error)
                entries[name].train_ms = []
                del ready[name], times[name]
    return times


def _is_outrun(name: str, times: dict[str, list[float]]) -> bool:
    """Say whether this is a peer whose first call was far slower than the best peer's."""
    first_calls = {peer: calls[0] for peer, calls in times.items() if peer != OURS}
    return name != OURS and first_calls[name] > OUTRUN * min(first_calls.values())


def _free_bytes(device: str) -> int:
    if device == "cpu":
        return psutil.virtual_memory().available
    torch.cuda.empty_cache()
    return torch.cuda.mem_get_info()[0]
