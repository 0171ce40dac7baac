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
    """The trial is yet to run, in a stack of at most this `size`. The `note` is for its record."""

    size: int
    note: Note

    @classmethod
    def singly(cls, why: str) -> Smaller:
        return cls(1, Note("trained_singly", f"it can't be stacked, so it trained singly: {why}"))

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
    """Each spec with its answer, as soon as there is one. The specs have one `architecture`."""
    waiting = dict.fromkeys(specs)
    try:
        for spec, answer in _Run(specs, data, progress, timings).answers(files):
            del waiting[spec]
            yield spec, answer
        return
    except checkpoints.Unsaved:
        raise
    except faults.ANY as error:
        why = faults.reason(error)
        smaller = Smaller.halved(len(specs)) if memory.ran_out(error) else Smaller.singly(why)
    yield from ((spec, smaller) for spec in waiting)


class _Run:
    def __init__(
        self,
        specs: Sequence[Spec],
        data: Dataset,
        progress: Progress,
        timings: costs.Timings | None,
    ) -> None:
        self.specs, self.setup, self.progress = specs, Setup(specs[0], data), progress
        self.timings = {} if timings is None else timings
        self.started, self.neighbours = time.time(), machine.Neighbours(specs[0].device)
        self.use, self.notes = backends.Use(), dict[Note, None]()
        self.finished = 0

    @contextlib.contextmanager
    def _working(self) -> Iterator[None]:
        """Nothing is yielded inside this, or the caller would run under it too."""
        spec = self.specs[0]
        with seeded(spec), memory.bounded(spec.device), warnings.catch_warnings():
            # vmap's notice that it runs an operator member by member.
            warnings.filterwarnings("ignore", "There is a performance drop")
            yield

    def answers(self, files: Sequence[checkpoints.Checkpoint]) -> Iterator[tuple[Spec, Answer]]:
        with self._working():
            if why := admission.obstacle(self.setup):
                raise faults.Unsuited(why)
            task, pairs = self.setup.task(), zip(self.specs, files, strict=True)
            members = [Member(self.setup.beside(spec), task, file) for spec, file in pairs]
            if why := admission.disagreement(members, task):
                raise faults.Unsuited(why)
        # A kill between two members' checkpoints leaves them at different epochs.
        for epoch in sorted({member.trainer.state.epoch for member in members}, reverse=True):
            level = [member for member in members if member.trainer.state.epoch == epoch]
            members = [member for member in members if member not in level]
            yield from self._trained(sorted(level, key=rate_and_decay), task)

    def _trained(self, members: list[Member], task: Task) -> Iterator[tuple[Spec, Answer]]:
        size, seconds, trainer = len(members), members[0].checkpoint.seconds, None
        due = time.monotonic() + seconds

        def progress(done: float) -> None:
            self.progress((self.finished + done * len(members)) / len(self.specs))

        try:
            while members:
                with self._working(), backends.watched(self.use):
                    trainer = trainer or StackedTrainer(members, task)
                    trainer.train_until(due, progress)
                self.notes |= dict.fromkeys(trainer.step.notes)
                if ended := [member for member in members if member.trainer.finished]:
                    trainer.close()
                    members, trainer = [member for member in members if member not in ended], None
                if time.monotonic() >= due:
                    for member in members:
                        member.save()
                    due = time.monotonic() + seconds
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
                given = member.setup, member.network, member.trainer, self.use, self.timings
                result = trial.concluded(*given, stack=size)
        except faults.ANY as error:
            return trial.Outcome(trial.raised(member.spec, error))
        result.notes += self.notes
        return result.outcome(self.started, shared)
