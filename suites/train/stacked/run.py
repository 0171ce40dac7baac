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
from suites.train import checkpoints, costs, trial
from suites.train.setup import Setup, seeded
from suites.train.stacked import admission, saves
from suites.train.stacked.members import Member
from suites.train.stacked.trainer import StackedTrainer, place_in_stack
from suites.train.training import Progress
from unified.kernels import backends

# On a CPU, the members that are left of a stack go on together while there are so many.
FEWEST_LEFT = 3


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
    """Train specs of one `architecture` together, and yield each with its answer.

    Their splits may differ if those are alike, and begin with batches of one size.
    """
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
        self.specs, self.progress = specs, progress
        self.setups = {spec.split: Setup(spec, data) for spec in reversed(specs)}
        self.timings = {} if timings is None else timings
        self.started, self.neighbours = time.time(), machine.OtherLoad(specs[0].device)
        self.use = backends.Use()
        self.notes: dict[Note, None] = {}
        self.answered = 0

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
            if reason := admission.obstacle(self.setups[self.specs[0].split]):
                raise faults.Unsuited(reason)
            members = self._members(files)
            ended = [member for member in members if member.trainer.finished]
            if ended:  # its record names the back end, and nothing may be left to train on it
                with backends.watched(self.use):
                    ended[0].task.predict(ended[0].network, ended[0].task.first_rows())
        yield from self._outcomes(ended)
        running = [member for member in members if not member.trainer.finished]
        # Members that come from other stacks, or from single runs, may be at different epochs.
        for epoch in sorted({member.trainer.state.epoch for member in running}, reverse=True):
            at_epoch = [member for member in running if member.trainer.state.epoch == epoch]
            running = [member for member in running if member not in at_epoch]
            yield from self._train(sorted(at_epoch, key=place_in_stack))

    def _members(self, files: Sequence[checkpoints.Checkpoint]) -> list[Member]:
        """Build the members at their checkpoints. Those of one split share its task."""
        tasks = {split: setup.task() for split, setup in self.setups.items()}
        states = saves.read(files, self.specs[0].device)
        return [
            Member(self.setups[spec.split].beside(spec), tasks[spec.split], file, saved)
            for spec, file, saved in zip(self.specs, files, states, strict=True)
        ]

    def _train(self, members: list[Member]) -> Iterator[tuple[Spec, Answer]]:
        """Train members that are at one epoch. When some finish, the rest are stacked anew.

        A member's rounding depends on its company. So none is answered before all have saved a
        state from which they would go on without it.
        """
        if len(members) == 1 and not members[0].stack_size:
            # No stack has admitted it, so it may do what a member can't, such as draw from NumPy.
            yield members[0].spec, Smaller.singly("no other trial was at its epoch")
            return
        for member in members:
            member.stack_size = member.stack_size or len(members)
        with self._working(), backends.watched(self.use):
            if not _go_on_alone(members) and (reason := admission.disagreement(members)):
                raise faults.Unsuited(reason)
        with contextlib.closing(_Company(members)) as company:
            while company.members:
                unanswered = company.members
                save_at = time.monotonic() + members[0].checkpoint.seconds
                with self._working(), backends.watched(self.use):
                    self._train_until(company, save_at)
                for member in unanswered:
                    member.save()
                ended = [member for member in unanswered if member not in company.members]
                yield from self._outcomes(ended)

    def _train_until(self, company: _Company, deadline: float) -> None:
        """Train for at least an epoch, and until the deadline or the end of the last member."""
        others = self.answered + len(company.members)

        def progress(done: float) -> None:
            self.progress((others - (1 - done) * len(company.members)) / len(self.specs))

        while company.members:
            self.notes |= dict.fromkeys(company.train_until(deadline, progress))
            if time.monotonic() >= deadline:
                return

    def _outcomes(self, members: Sequence[Member]) -> Iterator[tuple[Spec, Answer]]:
        shared = bool(members) and self.neighbours.busy()
        for member in members:
            self.answered += 1
            yield member.spec, self._outcome(member, shared)

    def _outcome(self, member: Member, shared: bool) -> trial.Outcome:
        try:
            with self._working():
                member.trainer.restore_kept_weights()
                result = trial.concluded(
                    member.setup,
                    member.network,
                    member.trainer,
                    self.use,
                    self.timings,
                    stack=member.stack_size,
                )
        except faults.ANY as error:
            return trial.Outcome(trial.raised(member.spec, error))
        result.notes += self.notes
        return result.outcome(self.started, shared)


def _go_on_alone(members: Sequence[Member]) -> bool:
    """Say whether so few are left of a stack on a CPU that their own networks are the faster."""
    first = members[0]
    are_few = len(members) == 1 or len(members) < min(FEWEST_LEFT, first.stack_size)
    return are_few and first.spec.device == "cpu"


class _Company:
    """The members that are still training, and their trainer for as long as none of them leaves."""

    def __init__(self, members: list[Member]) -> None:
        self.members = members
        self._trainer: StackedTrainer | None = None

    def train_until(self, deadline: float, progress: Progress) -> list[Note]:
        """Train until the deadline or until some members leave, and return the step's notes."""
        if _go_on_alone(self.members):
            for member in self.members:
                with member.drawing():
                    member.trainer.train_until(deadline, progress)
        else:
            self._trainer = self._trainer or StackedTrainer(self.members)
            self._trainer.train_until(deadline, progress)
        notes = self._trainer.notes if self._trainer else []
        running = [member for member in self.members if not member.trainer.finished]
        if running != self.members:
            self.close()
            self.members = running
        return notes

    def close(self) -> None:
        if self._trainer:
            self._trainer.close()
        self._trainer = None
