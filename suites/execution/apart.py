"""Going on in another process, once this one has lost its GPU.

After a device-side assert, every CUDA call of that process fails, and only a new one can work.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from suites.core import machine
from suites.core.spec import Spec
from suites.data.dataset import Dataset
from suites.models import held
from suites.trials import trial

# A worker whose driver was killed ends after this many idle seconds.
IDLE_SECONDS = 30


class Apart:
    """Calls `work(spec, data, …)` in a worker, which is replaced when it loses the GPU in turn."""

    def __init__(self, gpu: int | None) -> None:
        self._gpu = gpu
        self._pool: Any = None

    def call(self, work: Callable[..., Any], spec: Spec, data: Dataset, *rest: Any) -> Any:
        """Its answer or, if the worker died, the record that says so."""
        # Unlike multiprocessing, loky doesn't run the user's script again.
        from joblib.externals import loky

        self._pool = self._pool or loky.ProcessPoolExecutor(1, timeout=IDLE_SECONDS)
        lost = True
        try:
            task = self._pool.submit(
                _called, self._gpu, held.pickles(spec), work, spec, data, *rest
            )
            answer, lost = task.result()
        except loky.BrokenProcessPool:
            answer = trial.unfinished(spec, "its process died")
        finally:
            if lost:
                self.close()
        return answer

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(kill_workers=True)
        self._pool = None


def _called(
    gpu: int | None, code: dict[str, bytes], work: Callable[..., Any], spec: Spec, *rest: Any
) -> tuple[Any, bool]:
    machine.use_gpu(gpu)
    held.receive(code)
    return work(spec, *rest), machine.lost(spec.device)
