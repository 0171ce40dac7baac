"""A trial's record, which is the source of truth. docs/sweeps.md gives the format of its file."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from suites.config.spec import Spec
from suites.core.identity import digest
from suites.core.notes import Note

Status = Literal["ok", "failed", "diverged", "skipped"]


@dataclass(frozen=True)
class NetworkFacts:
    """What a report must know of the network that a trial trained.

    | `kind` | The model is |
    | "layer" | a `unified.Layer` in a network of ours |
    | "outside" | a built-in layer that has no S, in a network of ours |
    | "module" | a user's module or one of PyG's, in a network of ours |
    | "whole" | a network as its authors wrote it |
    | "estimator" | no network: it is fitted at once |

    A `wrapped` module is no `MessagePassing`, so its name may be that of a published network. An
    `edgeless` network would score the same on any graph. One that `blurs` has no path that keeps a
    vertex apart from its neighbours. A `seeded` estimator draws at random, as every network does.
    """

    description: str = ""
    kind: Literal["layer", "outside", "module", "whole", "estimator"] = "layer"
    wrapped: bool = False
    edgeless: bool = False
    blurs: bool = False
    seeded: bool = False

    @property
    def runs_own_code(self) -> bool:
        """Whether its step is that of PyG or of the user's code, and not of our kernels."""
        return self.kind in ("outside", "module", "whole")


@dataclass(frozen=True)
class Record:
    """What one trial did. A metric that was not measured is absent, and a curve's NaN is None.

    `energies` has the Dirichlet energy after each layer, as `train.smoothing` measures it.
    `settings` are those of the spec that took effect, with the model's own defaults. `captured`
    says whether `step_ms` is that of a CUDA graph, and `stack` how many trials trained as one
    network. `files` names what was stored with it: "weights" and "predictions". `dependencies` are
    what a user's code loaded and read, as `dependencies.observed` gives them.
    """

    trial_id: str
    spec: Spec
    status: Status
    reason: str = ""
    metrics: dict[str, float] = field(default_factory=dict)
    curves: dict[str, list[float | None]] = field(default_factory=dict)
    energies: list[float] = field(default_factory=list)
    equivalence: list[dict[str, Any]] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    network: NetworkFacts = NetworkFacts()
    settings: dict[str, Any] = field(default_factory=dict)
    environment: dict[str, str] = field(default_factory=dict)
    captured: bool = False
    stack: int = 1
    shared_hardware: bool = False
    started: float = 0.0
    ended: float = 0.0
    traceback: str = ""
    files: list[str] = field(default_factory=list)
    dependencies: dict[str, Any] = field(default_factory=dict)
    # `migrate` sets this, and it is never stored.
    migrated_checksum: str = ""

    @property
    def checksum(self) -> str:
        """MLflow's run of this trial is replaced when this changes."""
        return self.migrated_checksum or digest(self.plain())

    def has_note(self, code: str) -> bool:
        return any(note.code == code for note in self.notes)

    def plain(self) -> dict[str, Any]:
        values = {key: value for key, value in vars(self).items() if key != "migrated_checksum"}
        notes = list(map(asdict, self.notes))
        return values | {"spec": self.spec.plain(), "notes": notes, "network": asdict(self.network)}

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> Record:
        typed = {
            "spec": Spec.from_plain(plain["spec"]),
            "notes": [Note(**note) for note in plain["notes"]],
            "network": NetworkFacts(**plain["network"]),
        }
        return cls(**{**plain, **typed})
