"""Running a stack's trials to their records."""

from __future__ import annotations

import contextlib
import time
import warnings
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from suites.config.spec import Spec
from suites.core.notes import Note
from suites.data.dataset import Dataset
from suites.runtime import faults, machine, memory
from suites.tasks import Task
from suites.train import checkpoints, costs, trial
from suites.train.setup import Setup, seeded
from suites.train.stacked import admission
from suites.train.stacked.members import Member
from suites.train.stacked.trainer import StackedTrainer, rate_and_decay
from suites.train.training import Progress
from unified.kernels import backends


class Smaller(NamedTuple):
    """A request to run the trial again in a stack of at most `size`, with a note for its record."""

    size: int
    note: Note

    @classmethod
    def singly(cls, reason: str) -> Smaller:
        return cls(
            1, Note("trained_singly", f"it can't be stacked, so it trained singly: {reason}")
        )

    @classmethod
    def halved(cls, size: int) -> Smaller:
        return cls((size + 1) // 2, Note("stack_halved", "its stack was split to fit in memory"))


Answer = trial.Outcome | Smaller


def run_stack(
    specs: Sequence[Spec],
    data: Dataset,
    files: Sequence[checkpoints.Checkpoint],
    progress: Progress = lambda done: None,
    timings: costs.Timings | None = None,
) -> Iterator[tuple[Spec, Answer]]:
    """Train specs of one `architecture` together, and yield each with its answer as it ends."""
    waiting = dict.fromkeys(specs)
    try:
        for spec, answer in _StackRun(specs, data, progress, timings).answers(files):
            del waiting[spec]
            yield spec, answer
        return
    except checkpoints.Unsaved:
        raise
    except faults.ANY as error:
        reason = faults.reason(error)
        smaller = Smaller.halved(len(specs)) if memory.ran_out(error) else Smaller.singly(reason)
    yield from ((spec, smaller) for spec in waiting)


class _StackRun:
    """The training of one stack, which shrinks as its members finish."""

    def __init__(
        self,
        specs: Sequence[Spec],
        data: Dataset,
        progress: Progress,
        timings: costs.Timings | None,
    ) -> None:
        self.specs, self.setup, self.progress = specs, Setup(specs[0], data), progress
        self.timings = {} if timings is None else timings
        self.started, self.neighbours = time.time(), machine.OtherLoad(specs[0].device)
        self.use = backends.Use()
        self.notes: dict[Note, None] = {}
        self.finished = 0

    @contextlib.contextmanager
    def _working(self) -> Iterator[None]:
        """Apply the trial's seed, threads and limit on memory.

        No answer may be yielded inside this block, or the caller would run under them too.
        """
        spec = self.specs[0]
        with seeded(spec), memory.bounded(spec.device), warnings.catch_warnings():
            # vmap's notice that it runs an operator member by member.
            warnings.filterwarnings("ignore", "There is a performance drop")
            yield

    def answers(self, files: Sequence[checkpoints.Checkpoint]) -> Iterator[tuple[Spec, Answer]]:
        with self._working():
            if reason := admission.obstacle(self.setup):
                raise faults.Unsuited(reason)
            task, pairs = self.setup.task(), zip(self.specs, files, strict=True)
            members = [Member(self.setup.beside(spec), task, file) for spec, file in pairs]
            if reason := admission.disagreement(members, task):
                raise faults.Unsuited(reason)
        # A kill between two members' checkpoints leaves them at different epochs.
        for epoch in sorted({member.trainer.state.epoch for member in members}, reverse=True):
            at_epoch = [member for member in members if member.trainer.state.epoch == epoch]
            members = [member for member in members if member not in at_epoch]
            yield from self._train(sorted(at_epoch, key=rate_and_decay), task)

    def _train(self, members: list[Member], task: Task) -> Iterator[tuple[Spec, Answer]]:
        """Train members that are at one epoch. When some finish, the rest are stacked anew."""
        size, seconds, trainer = len(members), members[0].checkpoint.seconds, None
        save_at = time.monotonic() + seconds

        def progress(done: float) -> None:
            self.progress((self.finished + done * len(members)) / len(self.specs))

        try:
            while members:
                with self._working(), backends.watched(self.use):
                    trainer = trainer or StackedTrainer(members, task)
                    trainer.train_until(save_at, progress)
                self.notes |= dict.fromkeys(trainer.step.notes)
                ended = [member for member in members if member.trainer.finished]
                if ended:
                    trainer.close()
                    members, trainer = [member for member in members if member not in ended], None
                if time.monotonic() >= save_at:
                    for member in members:
                        member.save()
                    save_at = time.monotonic() + seconds
                shared = self.neighbours.busy()
                for member in ended:
                    self.finished += 1
                    yield member.spec, self._outcome(member, size, shared)
        finally:
            if trainer:
                trainer.close()

    def _outcome(self, member: Member, size: int, shared: bool) -> trial.Outcome:
        try:
            with self._working():
                member.trainer.restore_kept_weights()
                result = trial.concluded(
                    member.setup, member.network, member.trainer, self.use, self.timings, stack=size
                )
        except faults.ANY as error:
            return trial.Outcome(trial.raised(member.spec, error))
        result.notes += self.notes
        return result.outcome(self.started, shared)
