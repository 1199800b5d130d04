"""Text on a picture, in the font that Pillow bundles."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Literal

from PIL import ImageDraw, ImageFont

Colour = tuple[int, int, int]

# The font has little beyond ASCII. It lacks superscripts too, which are drawn as raised digits.
_SUPERSCRIPTS = {"²": "2", "³": "3"}
_SUBSTITUTES = str.maketrans({"\u2013": "-", "\u2014": "-", "\u2212": "-", "\xd7": "x", "≥": ">="})
_BEYOND_ASCII = "²³·±°…\u2019"


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def _drawable(text: str) -> str:
    def nearest(char: str) -> str:
        if " " <= char <= "~" or char in _BEYOND_ASCII:
            return char
        base = unicodedata.normalize("NFKD", char)[0]
        return base if " " <= base <= "~" else "?"

    return "".join(map(nearest, " ".join(text.translate(_SUBSTITUTES).split())))


@dataclass(frozen=True)
class Style:
    size: int
    colour: Colour

    @property
    def line_height(self) -> int:
        return round(self.size * 1.4)

    def _runs(self, text: str) -> list[tuple[str, int, int]]:
        """Each stretch of text, with its font size and how far it is raised."""
        return [
            (_SUPERSCRIPTS[run], round(self.size * 0.68), round(self.size * 0.3))
            if run in _SUPERSCRIPTS
            else (run, self.size, 0)
            for run in re.split("([ ²³])", _drawable(text))
        ]

    def width(self, text: str) -> float:
        return sum(_advance(run, size) for run, size, _ in self._runs(text))

    def write(
        self,
        draw: ImageDraw.ImageDraw,
        x: float,
        top: float,
        text: str,
        align: Literal["left", "right"] = "left",
    ) -> None:
        """Draw one line."""
        if align == "right":
            x -= self.width(text)
        for run, size, rise in self._runs(text):
            position = (round(x), round(top) + self.size - rise)
            draw.text(position, run, self.colour, _font(size), anchor="ls")
            x += _advance(run, size)

    def wrap(self, text: str, width: float, max_lines: int = 6) -> list[str]:
        """Lines no wider than `width`. Text that is cut short ends in an ellipsis."""
        rest = _drawable(text)
        lines: list[str] = []
        while rest and len(lines) < max_lines:
            end = self._fit(rest, width)
            if end < len(rest) and len(lines) == max_lines - 1:
                return [*lines, rest[: max(end - 2, 0)].rstrip() + "…"]
            if end < len(rest) and " " in rest[: end + 1]:
                end = rest.rindex(" ", 0, end + 1)
            lines.append(rest[:end])
            rest = rest[end:].lstrip()
        return lines

    def _fit(self, text: str, width: float) -> int:
        """How many of the first characters fit, and at least one."""
        used = 0.0
        for count, char in enumerate(text):
            used += _advance(_SUPERSCRIPTS.get(char, char), self.size)
            if used > width:
                return max(count, 1)
        return len(text)


@lru_cache(maxsize=4096)
def _advance(run: str, size: int) -> float:
    """The font's own space is so narrow that words run together."""
    return round(size * 0.3) if run == " " else _font(size).getlength(run)
