"""A pretend GPU, on which the code that is written for CUDA runs with real values on the CPU.

A tensor on it is an ordinary one whose memory is labelled as the device's. It says that it is on
`cuda:0`, and is held to CUDA's rules:

- `memory` keeps the labels, and `tensors` makes and moves labelled tensors;
- `rules` refuses mixed devices, reports each wait, and loses the device after a bad index;
- `generators` gives the device random numbers of its own;
- `graphs` records a CUDA graph, and replays it without the Python around its operators;
- `runtime` is the rest of `torch.cuda`.

It shows whether our logic is right, and says nothing of CUDA's own kernels, of Triton or of speed.
Its clock and its memory gauge give constants, so there is no figure to mistake for a GPU's.

It patches torch for good, so it takes a whole process. With THETASX_TEST_PRETEND_GPU=1,
`tests/system/site/sitecustomize.py` installs it in each process that imports torch, workers too.
"""

from tests.gpu.pretend import rules, runtime, tensors


def install():
    """Give this process the pretend GPU. Call it as soon as torch has been imported."""
    tensors.install()
    runtime.install()
    rules.Rules().__enter__()
