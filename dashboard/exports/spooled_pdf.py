"""A PDF of any length. fpdf2 would hold every page in memory, and then the whole file.

It has no public way to do otherwise, so this uses the insides of its `OutputProducer`, and its version is capped.
"""

import secrets
import zlib
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, Self

from fpdf import FPDF
from fpdf.output import OutputProducer, PDFPage
from fpdf.syntax import Name


class SpooledPDF(FPDF):
    """Only the current page can be drawn on. The earlier ones wait in `spool`, compressed."""

    def __init__(self, spool: BinaryIO, *options: Any) -> None:
        super().__init__(*options)
        self.spool = spool
        self.spans: list[tuple[int, int]] = []
        """Where each finished page starts in the spool, and its length."""

    def turn_page(self) -> None:
        self._spool_page()
        self.add_page()

    def save(self, path: Path) -> None:
        self._spool_page()
        with path.open("wb") as file:
            self.output(output_producer_class=partial(_Producer, file=file))  # type: ignore[call-overload]

    def file_id(self) -> str:
        return f"<{secrets.token_hex(16)}>" * 2  # The default is a digest of the whole file, taken in memory.

    def read_page(self, start: int, length: int) -> bytes:
        self.spool.seek(start)
        return self.spool.read(length)

    def _spool_page(self) -> None:
        if self.page:
            page: Any = self.pages[self.page]
            self.spans.append((self.spool.tell(), self.spool.write(zlib.compress(page.contents))))
            page.contents = bytearray()


class _Producer(OutputProducer):
    fpdf: SpooledPDF

    def __init__(self, pdf: SpooledPDF, file: BinaryIO) -> None:
        super().__init__(pdf)
        self.buffer = _FileAsBuffer(file)  # type: ignore[assignment]

    def _add_pages(self, _slice: slice = slice(0, None)) -> list[PDFPage]:
        pages = super()._add_pages(_slice)
        for page, (start, length) in zip(pages, self.fpdf.spans, strict=True):
            stream: Any = page.contents
            stream.filter, stream.length = Name("FlateDecode"), length
            stream.content_stream = partial(self.fpdf.read_page, start, length)
        return pages


class _FileAsBuffer:
    def __init__(self, file: BinaryIO) -> None:
        self.file = file

    def __iadd__(self, data: bytes) -> Self:
        self.file.write(data)
        return self

    def __len__(self) -> int:
        return self.file.tell()
