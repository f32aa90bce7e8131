"""Bytes to text and back, so that what a repair leaves alone keeps its bytes."""

from __future__ import annotations

import codecs
import re
from collections import defaultdict, deque
from typing import NamedTuple

from autofix.source.filesystem import UnreadableError

_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_CODING_LINE = re.compile(rb"[ \t\f]*#.*?coding[:=][ \t]*([-\w.]+)")
# Coding lines are often missing or wrong. GB18030 contains GBK, and Latin-1 takes any bytes.
_GUESSES = ("utf-8", "gb18030", "cp1252", "latin-1")


class Decoded(NamedTuple):
    """A text, and how it was stored."""

    text: str
    encoding: str
    mark: bytes
    body: bytes

    def encode(self, text: str) -> bytes:
        """Another text, stored the same way. Raises UnicodeEncodeError."""
        if self.text.encode(self.encoding) == self.body:
            return self.mark + text.encode(self.encoding)
        # Some encodings, such as cp932, have two spellings of one character.
        spellings: defaultdict[str, deque[bytes]] = defaultdict(deque)
        for stored in self.body.split(b"\n"):
            spellings[stored.decode(self.encoding, "replace")].append(stored)
        lines = (
            spellings[line].popleft() if spellings[line] else line.encode(self.encoding)
            for line in text.split("\n")
        )
        return self.mark + b"\n".join(lines)


def decode(data: bytes, is_source: bool = True) -> Decoded:
    """Decode by the BOM, else by a source's coding line, else by the first guess that fits.

    Raises UnreadableError.
    """
    mark = next((mark for mark in _MARKS if data.startswith(mark)), b"")
    body = data[len(mark) :]
    declared = _declared(body) if is_source and not mark else []
    for encoding in [_MARKS[mark]] if mark else [*declared, *_GUESSES]:
        try:
            text = body.decode(encoding)
        except UnicodeError:
            continue
        if "\0" in text:
            raise UnreadableError("not a text file: it holds null bytes")
        return Decoded(text, encoding, mark, body)
    raise UnreadableError(f"starts with the BOM of {_MARKS[mark]}, but is not in that encoding")


def plain_text(data: bytes) -> str:
    """The text of a file that is only read, with LF for each line end. Raises UnreadableError."""
    return decode(data, is_source=False).text.replace("\r\n", "\n").replace("\r", "\n")


def _declared(body: bytes) -> list[str]:
    for line in body[:1024].splitlines()[:2]:
        if match := _CODING_LINE.match(line):
            # Emacs adds the kind of line end, as in `utf-8-unix`.
            name = re.sub(r"-(unix|dos|mac|sig)$", "", match[1].decode().lower())
            try:
                # A file whose coding line could be read as ASCII is not in UTF-16 or the like.
                return [name] if "#".encode(name) == b"#" else []
            except (LookupError, UnicodeError):
                raise UnreadableError(f"unknown encoding `{name}` in its coding line") from None
        if line.strip() and not line.lstrip().startswith(b"#"):
            break
    return []
