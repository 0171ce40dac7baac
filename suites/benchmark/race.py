"""Timing the contenders of one case against each other."""

from __future__ import annotations

import time

import psutil
import torch

from suites.benchmark import batches, contenders, seeds
from suites.benchmark.cases import OURS, Case
from suites.benchmark.contenders import Contender
from suites.benchmark.results import Conditions, Entry, Result, cause, quartiles
from suites.config import model_names
from suites.runtime import isolation, machine, measure
from suites.runtime.faults import UNSUITED
from unified.kernels import backends
from unified.kernels.precision import true_float32
from unified.kernels.torch_backend import quiet_sparse

# Of float32 outputs, relative to their size. A hub of the large graph sums 10⁴ terms.
TOLERANCE = 1e-4
FEWEST_ROUNDS, MOST_ROUNDS = 5, 200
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
    device = conditions.device
    torch.set_num_threads(conditions.threads)
    machine.use_gpu(conditions.gpu)
    if case.group == "seeds":
        return seeds.race(case, conditions)
    try:
        torch.manual_seed(0)
        runners = (batches if case.group in ("epochs", "loops") else contenders).field(
            case, device, conditions.data_dir
        )
    except (ValueError, OSError) as error:  # no data, or a model that doesn't suit the graph
        return Result(case, [Entry(OURS, "skipped", cause(error))])

    entries, ready, expected = {name: Entry(name) for name in runners.builders}, {}, None
    for name, entry in entries.items():
        if machine.lost(device):
            entry.status, entry.reason = "skipped", "an earlier contender's error cost it the GPU"
            continue
        if (needed := runners.bytes_needed(name)) > (free := _free_bytes(device)):
            entry.status = "skipped"
            entry.reason = (
                f"it would need about {needed / 1e9:.0f} GB, and {free / 1e9:.0f} is free"
            )
            continue
        try:
            start = time.perf_counter()
            contender = runners.builders[name]()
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
    del expected

    neighbours = machine.Neighbours(device)
    for name, times in _rounds(ready, entries, "train", conditions, case.group == "atlas").items():
        entries[name].train_ms, entries[name].calls = quartiles(times), len(times)
    if case.group in ("large", "small", "dense"):
        for name, times in _rounds(ready, entries, "forward", conditions).items():
            entries[name].forward_ms = quartiles(times)
    return Result(case, list(entries.values()), runners.facts, neighbours.busy())


def _warm_up(contender: Contender, entry: Entry, device: str) -> None:
    # Memory first, while no CUDA graph holds a pool.
    eager = contender.eager or contender.train
    with backends.watched() as use:
        entry.first_ms = measure.once_ms(eager, device)
    entry.peak_mib = measure.peak_mib(eager, device, contender.release)
    if device == "cuda":  # a step is captured in these calls
        for _ in range(measure.WARM_UP):
            entry.first_ms += measure.once_ms(contender.train, device)
    step = contender.step
    entry.backend, entry.captured = use.name, bool(step and step.captured)
    entry.reason = "; ".join([*sorted(use.notes), *map(str, step.notes if step else ())])


def _rounds(
    ready: dict[str, Contender],
    entries: dict[str, Entry],
    work: str,
    given: Conditions,
    brief: bool = False,
) -> dict[str, list[float]]:
    """The contenders take turns, so that a drift in the machine's speed falls on all alike."""
    times: dict[str, list[float]] = {name: [] for name in ready}
    end = time.perf_counter() + given.seconds
    for done in range(MOST_ROUNDS):
        if done >= (ATLAS_ROUNDS if brief else FEWEST_ROUNDS) and time.perf_counter() > end:
            break
        for name, contender in list(ready.items()):
            peers = [one[0] for other, one in times.items() if one and other != OURS]
            if brief and done and name != OURS and times[name][0] > OUTRUN * min(peers):
                continue
            turn: list[float] = []
            try:
                while sum(turn) < TURN_MS and len(turn) < MOST_IN_A_TURN:
                    turn.append(measure.once_ms(getattr(contender, work), given.device))
                times[name] += turn
            except Exception as error:
                entries[name].status, entries[name].reason = "failed", cause(error)
                entries[name].train_ms = []
                del ready[name], times[name]
    return times


def _free_bytes(device: str) -> int:
    if device == "cpu":
        return psutil.virtual_memory().available
    torch.cuda.empty_cache()
    return torch.cuda.mem_get_info()[0]
