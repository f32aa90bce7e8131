"""Texts as the editor holds them, and positions in its units.

pygls has its own copies, but it breaks their lines at form feeds and U+2028, as no editor does.
"""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import dataclass, replace
from functools import cached_property

from lsprotocol import types
from pygls.workspace import PositionCodec

from autofix.text.lines import edits_between, line_starts


@dataclass(frozen=True)
class Buffer:
    """One version of a file or of a notebook's cell."""

    uri: str
    version: int | None  # None for a file that is not open
    text: str
    codec: PositionCodec
    language: str = "python"

    @cached_property
    def _starts(self) -> list[int]:
        return line_starts(self.text)

    def _line(self, index: int) -> str:
        start, *rest = self._starts[index : index + 2] or [len(self.text)]
        return self.text[start : rest[0] if rest else None].rstrip("\r\n")

    def position(self, line: int, column: int) -> types.Position:
        """From a line and a column in code points, both counted from 0."""
        return types.Position(line, self.codec.client_num_units(self._line(line)[:column]))

    def changed(self, change: types.TextDocumentContentChangeEvent) -> Buffer:
        text = change.text
        # Cells come as ranges even when a server asks for whole texts.
        if isinstance(change, types.TextDocumentContentChangePartial):
            start, end = self._offset(change.range.start), self._offset(change.range.end)
            text = self.text[:start] + text + self.text[end:]
        return replace(self, text=text)

    def edits_to(self, text: str) -> list[types.TextEdit]:
        return [
            types.TextEdit(types.Range(self._at(edit.start), self._at(edit.end)), edit.text)
            for edit in edits_between(self.uri, self.text, text)
        ]

    def _at(self, offset: int) -> types.Position:
        line = bisect_right(self._starts, offset) - 1
        return self.position(line, offset - self._starts[line])

    def _offset(self, position: types.Position) -> int:
        if position.line >= len(self._starts):
            return len(self.text)
        line = self._line(position.line)
        count = self.codec.client_num_units
        fitting = bisect_right(
            range(len(line) + 1), position.character, key=lambda n: count(line[:n])
        )
        return self._starts[position.line] + fitting - 1
