"""Drawing names in a script that Matplotlib's own font lacks, such as Chinese.

A browser finds a font for an SVG by itself. A PDF must bring its own.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from unittest import mock

from matplotlib import font_manager, patheffects
from matplotlib.figure import Figure
from matplotlib.text import Text

OWN = "DejaVu Sans"


@contextlib.contextmanager
def for_every_letter(figure: Figure) -> Iterator[None]:
    """Within the block, such letters come from an installed font, or are written as U+4E2D."""
    texts = [text for text in figure.findobj(Text) if not text.get_text().isascii()]
    spelled: dict[int, str] = {}
    for text in texts:
        families = {letter: _family_with(letter) for letter in text.get_text()}
        spelled |= {ord(each): f"U+{ord(each):X} " for each in families if not families[each]}
        if others := sorted(set(families.values()) - {OWN, ""}):
            text.set_fontfamily([OWN, *others])
            # As outlines, since a PDF can't embed every kind of font as TrueType.
            text.set_path_effects([patheffects.Normal()])
    # Setting the text would not last: an axis writes its labels again whenever it is drawn.
    get_text = Text.get_text
    with mock.patch.object(Text, "get_text", lambda text: get_text(text).translate(spelled)):
        yield
    for text in texts:
        text.set_path_effects([])


@functools.cache
def _family_with(letter: str) -> str:
    """Name the first font that has this letter, or return "" if none has."""
    if letter.isascii() or font_manager.get_font(font_manager.findfont(OWN)).get_char_index(
        ord(letter)
    ):
        return OWN
    for path in _installed():
        with contextlib.suppress(RuntimeError, OSError):  # FreeType can't read or scale it
            font = font_manager.get_font(path)
            if font.get_char_index(ord(letter)):
                font_manager.fontManager.addfont(path)
                return str(font.family_name)
    return ""


@functools.cache
def _installed() -> list[str]:
    """Return the system's font files, with the regular sans-serif ones first."""
    paths = font_manager.findSystemFonts()
    return sorted(paths, key=lambda path: ("Sans" not in path, "Regular" not in path, path))
