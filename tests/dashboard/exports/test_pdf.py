import pytest
from fpdf import FPDF
from pypdfium2 import PdfDocument

from dashboard.exports import gathering
from dashboard.exports.sections import SECTIONS, Column, Section
from dashboard.exports.spooled_pdf import SpooledPDF
from dashboard.exports.typesetting import Typesetter
from tests.dashboard.exports.support import a_session, made

pytestmark = pytest.mark.any_database

SCRIPTS = ["Zażółć", "Привет", "Ελληνικά", "简体繁體", "ひらがなカナ", "한국어", "مرحبا", "שלום", "हिन्दी", "สวัสดี"]


def text_of(report):
    return "\n".join(page.get_textpage().get_text_range() for page in PdfDocument(report.path))


def left_to_right(report, wanted):
    """These characters of the report, in the order in which they stand on their line."""
    pages = [page.get_textpage() for page in PdfDocument(report.path)]
    found = [(page.get_charbox(n)[0], page.get_text_range(n, 1)) for page in pages for n in range(page.count_chars())]
    return "".join(character for _, character in sorted(found) if character and character in wanted)


def test_it_has_every_section_and_its_checkpoint(project):
    a_session(project)
    report = made(project, "pdf")
    text = text_of(report)
    for expected in (*(each.title for each in SECTIONS), "Refund the order", report.checkpoint.splitlines()[2]):
        assert expected in text
    assert bytes(PdfDocument(report.path).get_attachment(0).get_data()).decode() == report.checkpoint


def test_the_fonts_have_every_promised_script(tmp_path):
    typesetter = Typesetter(FPDF(), tmp_path)
    assert typesetter.wrap("\n".join(SCRIPTS), 200, 8) == SCRIPTS


def test_text_can_be_read_back_and_a_character_with_no_font_is_shown_as_its_code(project):
    a_session(project, asked="Привет 简体 한국어 {nb} 𓀀")
    assert "Привет简体한국어{nb}[U+13000]" in text_of(made(project, "pdf")).replace(" ", "")


def test_hebrew_runs_right_to_left_around_a_number(project):
    a_session(project, asked="אב 12 גד")
    assert left_to_right(made(project, "pdf"), "אבגד") == "דגבא"


def test_a_row_taller_than_a_page_is_continued_whole(project, ask):
    ask(arguments={"lines": [f"line-{number}-end" for number in range(200)], "word": "§" * 3000})
    text = text_of(made(project, "pdf"))
    assert all(f"line-{number}-end" in text for number in range(200))
    assert text.count("§") == 3000
    assert "(continued)" in text


def test_finished_pages_leave_memory_and_come_back_in_order(tmp_path):
    with (tmp_path / "spool").open("w+b") as spool:
        pdf = SpooledPDF(spool)
        pdf.set_font("helvetica")
        for number in range(30):
            pdf.turn_page()
            pdf.text(20, 20, f"Page {number}")
        assert [bool(page.contents) for page in pdf.pages.values()] == [False] * 29 + [True]
        pdf.save(tmp_path / "long.pdf")
    written = (tmp_path / "long.pdf").read_bytes()
    assert written[int(written.split()[-2]) :].startswith(b"xref")  # A reader would quietly repair a wrong offset.
    assert [page.get_textpage().get_text_range() for page in PdfDocument(written)] == [f"Page {n}" for n in range(30)]


def test_a_pdf_has_more_than_twenty_thousand_rows(project, monkeypatch):
    rows = Section("rows", "Rows", "", (Column("Row", 100),), of_whole=lambda *_: ((f"r{n}",) for n in range(20_001)))
    monkeypatch.setattr(gathering, "SECTIONS", (*SECTIONS, rows))
    pages = PdfDocument(made(project, "pdf").path)
    assert "r20000" in "".join(pages[len(pages) - back].get_textpage().get_text_range() for back in (1, 2))
