"""The structured ways of applying an S without building it."""

from unified.forms.base import Form
from unified.forms.dense import Dense
from unified.forms.indexed import Indexed
from unified.forms.recurrence import Recurrence
from unified.forms.spectral import Spectral
from unified.forms.weighted import Weighted

__all__ = ["Dense", "Form", "Indexed", "Recurrence", "Spectral", "Weighted"]
