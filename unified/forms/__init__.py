"""The structured ways of applying an S without building it."""

from unified.forms.base import Form
from unified.forms.blended import Blended
from unified.forms.dense import Dense
from unified.forms.gated import Gated
from unified.forms.indexed import Indexed
from unified.forms.rectified import Rectified
from unified.forms.recurrence import Recurrence
from unified.forms.spectral import Spectral
from unified.forms.sum import Sum
from unified.forms.typed import Typed
from unified.forms.weighted import Weighted
from unified.forms.within import Within

__all__ = [
    "Blended",
    "Dense",
    "Form",
    "Gated",
    "Indexed",
    "Rectified",
    "Recurrence",
    "Spectral",
    "Sum",
    "Typed",
    "Weighted",
    "Within",
]
