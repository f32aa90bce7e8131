"""The kinds of file that hold Python, each with its way from bytes to source and back."""

from __future__ import annotations

from typing import Protocol

from autofix.notebooks.ipynb import Notebook
from autofix.text.encoding import decode
from autofix.text.limits import MAX_NOTEBOOK_BYTES, MAX_SOURCE_BYTES

SUFFIXES = (".py", ".pyw", ".ipynb")  # what is checked in a folder


class Document(Protocol):
    """A file as it was read."""

    @property
    def data(self) -> bytes: ...

    @property
    def text(self) -> str:
        """The Python source that the core sees."""

    def encode(self, text: str) -> bytes:
        """The file's bytes with this source. Raises UnicodeEncodeError and UnwritableError."""

    def changes(self, text: str) -> list[tuple[int | None, str, str]]:
        """Each cell that this source changes, or else the file: its number, old and new source."""

    def locate(self, line: int) -> tuple[int | None, int]:
        """A line of `text` as the user knows it: its cell, if the file has cells, and its line."""

    def as_written(self, code: str) -> str:
        """A piece of `text` as the user wrote it."""


class Script:
    """A plain file of Python source."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self._decoded = decode(data)
        self.text = self._decoded.text

    def encode(self, text: str) -> bytes:
        return self._decoded.encode(text)

    def changes(self, text: str) -> list[tuple[int | None, str, str]]:
        return [(None, self.text, text)]

    def locate(self, line: int) -> tuple[int | None, int]:
        return None, line

    def as_written(self, code: str) -> str:
        return code


def is_notebook(path: str) -> bool:
    return path.lower().endswith(".ipynb")


def size_limit(path: str) -> int:
    return MAX_NOTEBOOK_BYTES if is_notebook(path) else MAX_SOURCE_BYTES


def open_document(path: str, data: bytes) -> Document:
    """Raises UnreadableError."""
    return Notebook(data) if is_notebook(path) else Script(data)
