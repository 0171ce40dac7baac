"""Scoring a trial's kept weights on its held-out rows, and storing them."""

from __future__ import annotations

import io
import math
from typing import Any, NamedTuple

import numpy as np
import torch

from suites.core import metrics
from suites.core.notes import Note
from suites.networks.parts import Trainable
from suites.tasks import Task
from suites.train import checkpoints
from suites.train.setup import Setup


class NotFinite(Exception):
    """A held-out row has no usable prediction, so the trial has diverged and gets no score."""


class Scored(NamedTuple):
    """A network's scores, remarks on them, and the contents of its file of predictions."""

    metrics: dict[str, float]
    notes: list[Note]
    predictions: bytes


def held_out(setup: Setup, network: Trainable, task: Task) -> Scored:
    """Score the validation rows and, if the spec allows it, the test rows."""
    spec = setup.spec
    scored_parts = ["test", "validation"] if spec.test else ["validation"]
    scores: dict[str, float] = {}
    arrays: dict[str, Any] = {}
    notes = []
    for part in scored_parts:
        if not len(task.rows[part]):
            continue
        outputs, rows = task.predict(network, task.rows[part]), task.rows[part].cpu().numpy()
        target = torch.tensor(setup.data.labels[rows], device=spec.device)
        if not metrics.usable(outputs, target):
            raise NotFinite(f"its outputs on {part} rows were not finite")
        for name, score in task.scores(outputs, target, final=True).items():
            scores[f"{part}_{name}"] = float(score)
        compact = {"rows": rows.astype(np.uint32), **task.target.compact(outputs, target)}
        arrays |= {f"{part}_{name}": values for name, values in compact.items()}
        constant = task.target.fault(outputs, target) if part == scored_parts[0] else ""
        if constant:
            under = f" under the {spec.control} control" if spec.control else ""
            text = f"at least one trial{under} gave every {part} row {constant}"
            notes.append(Note("learned_nothing", text))
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    return Scored(scores, notes, buffer.getvalue())


def stored_weights(setup: Setup, network: Trainable) -> bytes:
    """Return the file of weights, with all that builds the network again without its data."""
    return checkpoints.serialised(
        {
            "network": network.state_dict(),
            "layout": setup.layout._asdict() | {"graph": setup.inputs.graph.num_vertices},
            "names": setup.target.names,
            "fitted": setup.fitted.to_json(),
        }
    )


def is_same_loss(loss: float, recorded: float) -> bool:
    """Say whether two losses of one network differ by no more than another device's rounding."""
    return math.isclose(loss, recorded, rel_tol=1e-3, abs_tol=1e-5)
