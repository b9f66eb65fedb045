"""Users' names in pictures, in any script."""

import sys
from contextlib import suppress
from functools import cache

from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.text import Text


def make_legible(artist: Artist) -> None:
    """Gives each text the installed fonts that its letters need. A letter that none has becomes an escape."""
    for text in artist.findobj(Text):
        words = text.get_text()
        if words.isascii() and words.replace("\n", "").isprintable():
            continue
        own = font_manager.get_font(font_manager.findfont(text.get_fontproperties())).get_charmap()
        families = {letter: _family_with(letter) for letter in words if letter != "\n" and ord(letter) not in own}
        text.set_fontfamily([*dict.fromkeys([*text.get_fontfamily(), *filter(None, families.values())])])
        if absent := [letter for letter, family in families.items() if not family]:
            # Empty boxes would make two names look alike.
            text.set_text(words.translate({ord(letter): ascii(letter)[1:-1] for letter in absent}))
            if any(letter.isprintable() for letter in absent):
                _note_once()


@cache
def _family_with(letter: str) -> str | None:
    # matplotlib's own list of fonts is as old as its cache, so it lacks one that was installed since.
    for path in _system_fonts() if letter.isprintable() else ():
        with suppress(OSError, RuntimeError):  # it cannot read some, such as those of colour bitmaps
            font = font_manager.get_font(path)
            if font.get_char_index(ord(letter)):
                font_manager.fontManager.addfont(path)
                return font.family_name
    return None


@cache
def _system_fonts() -> list[str]:
    return sorted(font_manager.findSystemFonts())


@cache
def _note_once() -> None:
    print(
        "note: no installed font has a name's letters, so pictures show escapes. For Chinese, install Noto Sans CJK",
        file=sys.stderr,
    )
