"""Making any label fit in a figure, and stay distinct from the others there."""

import logging
import os
import textwrap
import unicodedata
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text
from rich.cells import cell_len

LETTER, _LINE = 0.072, 0.17  # inches across and down, at 9 points
LONGEST_NAME = 100  # letters
_MOST_LINES, _FEWEST_LETTERS = 6, 12
_CONTEXT = 8  # letters shown before the place where two long names part


def fitted(names: Sequence[str], letters: int) -> list[str]:
    """The names as figures can draw them, cut to about that length. Names that differ still do."""
    whole = [" ".join(drawable(name).split()) for name in names]
    short = [_without_middle(name, letters) for name in whole]
    for places in _clashes(short):
        start = len(os.path.commonprefix([whole[each] for each in places])) - _CONTEXT  # noqa: RUF071
        for each in places:
            if start > 0 and len(whole[each]) > letters:
                short[each] = _without_middle(f"…{whole[each][start:]}", letters)
    for places in _clashes(short):
        for each in places:
            short[each] += f" #{each + 1}"
    return short


def _clashes(names: Sequence[str]) -> list[list[int]]:
    repeated = [name for name, count in Counter(names).items() if name and count > 1]
    return [[place for place, each in enumerate(names) if each == name] for name in repeated]


def _without_middle(text: str, letters: int) -> str:
    if len(text) <= letters:
        return text
    return f"{text[: letters - letters // 3 - 1]}…{text[-(letters // 3) :]}"


def width_of(text: str) -> int:
    """Of its longest line, in Latin letters. A Chinese character is as wide as two."""
    return max(map(cell_len, text.splitlines()), default=0)


def height_of(text: str) -> float:
    return _LINE * len(text.splitlines())


def letter_of(setting: Any) -> float:
    """The inches that a letter takes, at the size of a setting such as `axes.labelsize`."""
    return LETTER * font_manager.FontProperties(size=matplotlib.rcParams[setting]).get_size_in_points() / 9


def inches_of(axes: Axes) -> tuple[float, float]:
    width, height = axes.bbox.size
    dots = axes.figure.dpi  # type: ignore[union-attr]
    return width / dots, height / dots


def keep_literal(*texts: Text) -> None:
    """Keep matplotlib from reading these as mathematics or TeX, and give them the fonts that they need."""
    for text in texts:
        text.set_usetex(False)
        # Only where it is needed, since the user may go on to put mathematics in the same place.
        if "$" in text.get_text():
            text.set_parse_math(False)
        if not text.get_text().isascii():
            text.set_fontfamily(
                list(dict.fromkeys(text.get_fontfamily() + matplotlib.rcParams["font.family"]))
            )


def wrapped(text: str, inches: float, letter: float = LETTER) -> str:
    """The text as figures can draw it, in lines of about that width."""

    def lines(line: str) -> list[str]:
        letters = int(inches / letter * max(1, len(line)) / max(1, len(line), width_of(line)))
        found = textwrap.wrap(line, max(_FEWEST_LETTERS, letters))
        # Labels tend to differ at their ends.
        return found if len(found) <= _MOST_LINES else [*found[: _MOST_LINES - 2], "…", found[-1]]

    return "\n".join(each for line in drawable(text).splitlines() for each in lines(line))


def drawable(text: str) -> str:
    """The text, with a code such as `\\u5b66` for each character that no installed font has.

    Call it within `placed` or `styled`, since it adds the fonts that the text needs to the style.
    """
    return "".join(each if _can_draw(each) else each.encode("unicode_escape").decode() for each in text)


def _can_draw(character: str) -> bool:
    if character == "\n" or " " <= character <= "~":
        return True
    if unicodedata.category(character) == "Cc":
        return False
    families = matplotlib.rcParams["font.family"]
    files = (font_manager.findfont(font_manager.FontProperties(family=[each])) for each in families)
    if any(_has(file, character) for file in files):
        return True
    family = _family_with(character)
    if family is None:
        _advise()
        return False
    logging.getLogger(font_manager.__name__).addFilter(_is_not_about_weight)
    matplotlib.rcParams["font.family"] = [*families, family]
    return True


def _is_not_about_weight(record: logging.LogRecord) -> bool:
    """Many fonts have no bold, and their one weight will do for a title."""
    return "Failed to find font weight" not in record.getMessage()


def _has(file: str, character: str) -> bool:
    try:
        return FT2Font(file).get_char_index(ord(character)) != 0
    except (OSError, RuntimeError):  # it was removed after matplotlib listed it
        return False


@cache
def _family_with(character: str) -> str | None:
    return next((font.name for font in _installed_fonts() if _has(font.fname, character)), None)


@cache
def _installed_fonts() -> list[font_manager.FontEntry]:
    """The upright ones, with those like our own first."""
    manager = font_manager.fontManager
    # matplotlib lists the fonts once, and would never see one that was installed on our advice.
    for file in set(font_manager.findSystemFonts()) - {font.fname for font in manager.ttflist}:
        with suppress(OSError, RuntimeError):  # it cannot use them all, such as bitmaps
            manager.addfont(file)
    # Last Resort has a box for every character.
    fonts = [font for font in manager.ttflist if font.style == "normal" and "Last Resort" not in font.name]
    return sorted(fonts, key=lambda font: ("Sans" not in font.name, "Mono" in font.name, font.name))


@cache  # so that it is said once
def _advise() -> None:
    logging.getLogger(__name__).warning(
        "No installed font has some characters of your labels, so figures show their codes; "
        "install one that does, such as a Noto font, and draw them again."
    )
