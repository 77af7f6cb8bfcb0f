"""Split server-sent events, however their bytes are cut into chunks."""

from collections.abc import Iterator


class EventSplitter:
    """Works on bytes: as text, U+2028 and its like would pass for line ends."""

    def __init__(self) -> None:
        self._line = bytearray()
        self._data: list[bytes] = []
        self._after_return = False

    def feed(self, chunk: bytes) -> Iterator[bytes]:
        """Yield the data of each event that this chunk completes."""
        for piece in chunk.splitlines(keepends=True):
            ends_a_cut_crlf = self._after_return and piece == b"\n"
            self._after_return = piece.endswith(b"\r")
            if ends_a_cut_crlf:
                continue
            self._line += piece
            if not piece.endswith((b"\r", b"\n")):
                continue
            line, self._line = bytes(self._line).rstrip(b"\r\n"), bytearray()
            if line.startswith(b"data:"):
                self._data.append(line.removeprefix(b"data:").removeprefix(b" "))
            elif not line and self._data:
                data, self._data = self._data, []
                yield b"\n".join(data)
