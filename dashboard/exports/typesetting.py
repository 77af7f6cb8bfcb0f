"""Lines of text in any script, on a PDF page. fpdf2's own wrapping is too slow for thousands of rows."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import pymupdf_fonts
from fpdf import FPDF
from fpdf.bidi import BidiParagraph
from fpdf.enums import TextDirection
from noto_cjk_sans_jp_regular import FONT_PATH as CJK_FONT

from sessions.domain.invisible import nothing_hidden

REGULAR, BOLD, CJK = "regular", "bold", "cjk"
_WORD = re.compile(r" *[^ ]+| +")
_BEYOND_ASCII = re.compile(r"[^\n -~]")


class Typesetter:
    """FiraGO has Latin, Cyrillic, Greek, Arabic, Hebrew, Devanagari, Thai and Georgian, and Noto Sans CJK the rest."""

    def __init__(self, pdf: FPDF, folder: Path) -> None:
        self.pdf = pdf
        self.widths: dict[str, dict[int, int]] = {}
        """For each face, the characters that it has, in thousandths of the size."""
        for face, name in ((REGULAR, "figo"), (BOLD, "figbo")):
            (folder / f"{face}.ttf").write_bytes(pymupdf_fonts.myfont(name))
            self._load(face, folder / f"{face}.ttf")

    def wrap(self, text: str, width: float, size: float, face: str = REGULAR) -> list[str]:
        """Break at spaces where it can, and never between a letter and its marks. Widths are in points."""
        shown = _BEYOND_ASCII.sub(lambda found: self._or_code(found[0], face), nothing_hidden(text))
        room = width * 1000 / size
        return [line for paragraph in shown.rstrip("\n").split("\n") for line in self._lines(paragraph, room, face)]

    def measure(self, line: str, size: float, face: str = REGULAR) -> float:
        return self._width(line, face) * size / 1000

    def draw(self, line: str, x: float, baseline: float, size: float, face: str = REGULAR) -> None:
        pdf = self.pdf
        if line.isascii():
            pdf.set_font(face, size=size)
            pdf.text(x, baseline, line)
            return
        pdf.set_xy(x, baseline - 0.8 * size)
        for run, run_face, backwards in self._runs(line, face):
            pdf.set_font(run_face, size=size)
            pdf.set_text_shaping(True, direction="rtl" if backwards else "ltr")
            pdf.cell(h=size, text=run)
        pdf.set_text_shaping(False)

    def _runs(self, line: str, face: str) -> Iterator[tuple[str, str, bool]]:
        """Split a line into runs of one face and direction, from left to right.

        A line itself always reads that way, so that JSON keeps its names before its values.
        """
        ordered = BidiParagraph(line, TextDirection.LTR).get_reordered_characters()
        for (level, run_face), run in groupby(ordered, lambda c: (c.embedding_level, self._face(c.character, face))):
            text, backwards = "".join(each.character for each in run), bool(level % 2)
            yield text[::-1] if backwards else text, run_face, backwards

    def _lines(self, paragraph: str, room: float, face: str) -> Iterator[str]:
        line, used = "", 0
        for word in _WORD.findall(paragraph):
            width = self._width(word, face)
            if used + width <= room:
                line, used = line + word, used + width
            elif width <= room:
                yield line
                line = word.removeprefix(" ")
                used = self._width(line, face)
            else:
                for character in word:
                    step = self._width(character, face)
                    if used + step > room and step and (used > room or unicodedata.category(character)[0] != "M"):
                        yield line
                        line, used = "", 0
                    line, used = line + character, used + step
        yield line

    def _width(self, text: str, face: str) -> int:
        if text.isascii():
            return sum(map(self.widths[face].__getitem__, text.encode()))
        return sum(self.widths[self._face(character, face)][ord(character)] for character in text)

    def _face(self, character: str, face: str) -> str:
        return face if ord(character) in self.widths[face] else CJK

    def _or_code(self, character: str, face: str) -> str:
        if self._face(character, face) == CJK and CJK not in self.widths:
            self._load(CJK, Path(str(CJK_FONT)))  # Only now, because it is large.
        return character if ord(character) in self.widths[self._face(character, face)] else f"[U+{ord(character):04X}]"

    def _load(self, face: str, path: Path) -> None:
        self.pdf.add_font(face, fname=path)
        self.widths[face] = dict(self.pdf.fonts[face].cw)  # type: ignore[arg-type]
