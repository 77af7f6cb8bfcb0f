"""A report as a PDF. Import this only when one is wanted: its libraries are slow to load."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from dashboard.exports.cover import ABOUT_CHECKPOINT, PURPOSE, Cover
from dashboard.exports.gathering import Gathered, Progress, tracked
from dashboard.exports.sections import Column, Row
from dashboard.exports.spooled_pdf import SpooledPDF
from dashboard.exports.typesetting import BOLD, REGULAR, Typesetter

# In points, on A4 turned sideways.
MARGIN, WIDTH, BOTTOM = 36, 770, 550
SIZE, LEADING, PADDING = 8, 11.5, 4
INK, MUTED, RULE, SHADE = 25, 90, 205, 238
LINES_KEPT_TOGETHER = 20
_FACTS = (Column("", 16), Column("", 84))
_CONTENTS = (Column("Section", 30), Column("Rows", 8, figure=True))


def write_pdf(cover: Cover, found: Gathered, path: Path, progress: Progress) -> None:
    with path.with_name("pages").open("w+b") as spool:
        pdf = SpooledPDF(spool, "landscape", "pt", "A4")
        _lay_out(cover, found, _Pages(pdf, cover.title, path.parent), progress)
        pdf.save(path)


def _lay_out(cover: Cover, found: Gathered, pages: "_Pages", progress: Progress) -> None:
    pages.text(cover.title, 20, BOLD)
    pages.text(PURPOSE, 9, grey=MUTED)
    pages.heading("Summary")
    pages.table(_FACTS, cover.summary)
    pages.heading("Contents")
    numbered = [(f"{n}. {section.title}", section, rows) for n, (section, rows) in enumerate(found.sections.items(), 1)]
    pages.table(_CONTENTS, [(title, f"{len(rows):,}") for title, _, rows in numbered])
    for title, section, rows in numbered:
        pages.heading(title)
        pages.text(f"{section.about} Rows: {len(rows):,}.", 9, grey=MUTED)
        if rows:
            pages.table(section.columns, tracked(rows, f"Writing {section.title.lower()}", progress, every=200))
    pages.heading("Checkpoint")
    pages.text(ABOUT_CHECKPOINT.replace("`", ""), 9, grey=MUTED)
    pages.table(_FACTS, cover.checkpoint)
    # Copied from the page, its wrapped lines would not verify.
    pages.pdf.embed_file(bytes=cover.note.encode(), basename="checkpoint.txt")
    pages.text("The signed note is attached to this PDF as checkpoint.txt.", 9, grey=MUTED)
    pages.text("End of report.", 9, BOLD)


class _Pages:
    def __init__(self, pdf: SpooledPDF, title: str, folder: Path) -> None:
        self.pdf = pdf
        pdf.set_auto_page_break(False)
        pdf.alias_nb_pages("")  # Otherwise "{nb}" in an agent's text would become the number of pages.
        pdf.c_margin = 0
        pdf.set_title(title)
        pdf.set_creator("Watchbill")
        pdf.set_lang("en")
        pdf.set_draw_color(RULE)
        pdf.set_line_width(0.5)
        self.type = Typesetter(pdf, folder)
        self.footer = self.type.wrap(title, WIDTH - 100, SIZE)[0]
        self.y = 0.0
        self._new_page()

    def heading(self, title: str) -> None:
        self.y += 12
        if self.y > BOTTOM - 110:
            self._new_page()
        self.pdf.set_y(self.y)
        self.pdf.start_section(title)
        self.text(title, 13, BOLD)

    def text(self, text: str, size: float, face: str = REGULAR, grey: int = INK) -> None:
        for line in self.type.wrap(text, WIDTH, size, face):
            if self.y + size > BOTTOM:
                self._new_page()
            self._colour(grey)
            self.type.draw(line, MARGIN, self.y + 1.2 * size, size, face)
            self.y += 1.4 * size
        self.y += 5

    def table(self, columns: Sequence[Column], rows: Iterable[Row]) -> None:
        self._headings(columns)
        for row in rows:
            cells = self._wrapped(columns, row, REGULAR)
            height, done = max(map(len, cells)), 0
            if self._lines_left() < min(height, LINES_KEPT_TOGETHER):
                self._new_page()
                self._headings(columns)
            while True:
                end = done + self._lines_left()
                self._band(columns, [lines[done:end] for lines in cells], REGULAR)
                if (done := end) >= height:
                    break
                self._new_page()
                self._headings(columns, continued=True)

    def _headings(self, columns: Sequence[Column], *, continued: bool = False) -> None:
        self._colour(INK)
        if columns[0].heading:
            first, *rest = (column.heading for column in columns)
            cells = self._wrapped(columns, (first + " (continued)" * continued, *rest), BOLD)
            self.pdf.set_fill_color(SHADE)
            self.pdf.rect(MARGIN, self.y, _span(columns), max(map(len, cells)) * LEADING + 2 * PADDING, "F")
            self._colour(INK)
            self._band(columns, cells, BOLD)

    def _wrapped(self, columns: Sequence[Column], row: Row, face: str) -> list[list[str]]:
        pairs = zip(columns, row, strict=True)
        return [self.type.wrap(text, _span([column]) - 2 * PADDING, SIZE, face) for column, text in pairs]

    def _band(self, columns: Sequence[Column], cells: list[list[str]], face: str) -> None:
        left: float = MARGIN
        for column, lines in zip(columns, cells, strict=True):
            right = left + _span([column])
            for number, line in enumerate(lines):
                x = right - PADDING - self.type.measure(line, SIZE, face) if column.figure else left + PADDING
                self.type.draw(line, x, self.y + PADDING + SIZE + number * LEADING, SIZE, face)
            left = right
        self.y += max(map(len, cells)) * LEADING + 2 * PADDING
        self.pdf.line(MARGIN, self.y, left, self.y)

    def _lines_left(self) -> int:
        return int((BOTTOM - self.y - 2 * PADDING) // LEADING)

    def _colour(self, grey: int) -> None:
        # Text takes the fill colour, and fpdf2 restates its own on every line while the two differ.
        self.pdf.set_fill_color(grey)
        self.pdf.set_text_color(grey)

    def _new_page(self) -> None:
        self.pdf.turn_page()
        self._colour(MUTED)
        number = f"Page {self.pdf.page}"
        self.type.draw(self.footer, MARGIN, BOTTOM + 22, SIZE)
        self.type.draw(number, MARGIN + WIDTH - self.type.measure(number, SIZE), BOTTOM + 22, SIZE)
        self._colour(INK)
        self.y = MARGIN


def _span(columns: Sequence[Column]) -> float:
    return WIDTH * sum(column.percent for column in columns) / 100
