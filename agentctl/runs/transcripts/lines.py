"""Lines of JSON in bounded memory, however long they are."""

from collections.abc import Iterator
from typing import BinaryIO

LINE_BYTES = 1 << 20
_STRING_BYTES = 2000


def read_lines(file: BinaryIO) -> Iterator[tuple[bytes | None, bool]]:
    """Each line (None if too long even with its strings cut), and whether it has its newline."""
    while piece := file.readline(LINE_BYTES):
        if piece.endswith(b"\n") or len(piece) < LINE_BYTES:
            yield piece, piece.endswith(b"\n")
            continue
        line = _Abridged()
        line.add(piece)
        while piece and not piece.endswith(b"\n"):
            piece = file.readline(LINE_BYTES)
            line.add(piece)
        yield line.text(), bool(piece)


class _Abridged:
    """JSON with only the start of each string. Streaming parsers hold a string whole."""

    def __init__(self) -> None:
        self._kept = bytearray()
        self._room: int | None = None
        """How much more of the open string is kept; None between strings."""
        self._carried = b""

    def add(self, piece: bytes) -> None:
        if len(self._kept) > LINE_BYTES:
            return
        piece = (self._carried + piece).replace(b"\\\\", b"")
        self._carried = b"\\" if piece.endswith(b"\\") else b""
        # With the escapes gone, every quote opens or closes a string, and one can be cut anywhere.
        for number, part in enumerate(piece.replace(b'\\"', b"").replace(b"\\", b"").split(b'"')):
            if number:
                self._kept += b'"'
                self._room = _STRING_BYTES if self._room is None else None
            self._kept += part[: self._room]
            if self._room is not None:
                self._room = max(self._room - len(part), 0)

    def text(self) -> bytes | None:
        return bytes(self._kept) if len(self._kept) <= LINE_BYTES else None
