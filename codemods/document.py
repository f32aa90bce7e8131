"""A source text with its syntax tree: where nodes lie, and what surrounds them."""

from __future__ import annotations

import ast
import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

# Python breaks lines here alone; str.splitlines also breaks at form feed and U+2028.
LINE_END = re.compile(r"\r\n|\r|\n")

Located = ast.expr | ast.stmt
Scope = ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef


class Change(NamedTuple):
    """Replace `text[start:end]`."""

    start: int
    end: int
    text: str


class CannotRewriteError(Exception):
    """The code has a form that this codemod would not keep intact."""


class TooDeepError(CannotRewriteError):
    """libcst could overflow its stack on the code."""


class Parents:
    """Each node's parent. A top-level statement is walked only when a lookup needs it."""

    def __init__(self, tree: ast.Module) -> None:
        self._known: dict[ast.AST, ast.AST | None] = {tree: None} | dict.fromkeys(tree.body, tree)
        self._unread = list(tree.body)

    def get(self, node: ast.AST) -> ast.AST | None:
        while node not in self._known and self._unread:
            line = getattr(node, "lineno", 0)
            at = bisect_left(self._unread, line, key=lambda each: each.end_lineno or 0)
            for parent in ast.walk(self._unread.pop(at % len(self._unread))):
                self._known.update(dict.fromkeys(ast.iter_child_nodes(parent), parent))
        return self._known.get(node)

    def __getitem__(self, node: ast.AST) -> ast.AST:
        if (parent := self.get(node)) is None:
            raise KeyError(node)
        return parent


class Document:
    def __init__(self, text: str, tree: ast.Module | None = None) -> None:
        self.text = text
        self.tree = tree or ast.parse(text)

    @cached_property
    def line_starts(self) -> list[int]:
        if "\r" in self.text:
            return [0, *(end.end() for end in LINE_END.finditer(self.text)), len(self.text)]
        starts = list(accumulate([len(line) + 1 for line in self.text.split("\n")], initial=0))
        starts[-1] = len(self.text)
        return starts

    @cached_property
    def parents(self) -> Parents:
        return Parents(self.tree)

    def line(self, number: int) -> str:
        """A line, counted from 1, with its line end."""
        return self.text[self.line_starts[number - 1] : self.line_starts[number]]

    def newline_at(self, number: int) -> str:
        found = LINE_END.search(self.line(number)) or LINE_END.search(self.text)
        return found.group() if found else "\n"

    def column(self, line: int, utf8_column: int) -> int:
        """Turn a column of the syntax tree, which counts bytes, into code points."""
        if self.text.isascii():
            return utf8_column
        return len(self.line(line).encode()[:utf8_column].decode())

    def start(self, node: Located) -> int:
        return self.line_starts[node.lineno - 1] + self.column(node.lineno, node.col_offset)

    def end(self, node: Located) -> int:
        line = node.end_lineno or node.lineno
        return self.line_starts[line - 1] + self.column(line, node.end_col_offset or 0)

    def code(self, node: Located) -> str:
        return self.text[self.start(node) : self.end(node)]

    def code_on_one_line(self, node: ast.expr) -> str:
        """The node's code without line breaks, for use outside the brackets that allowed them."""
        return self.code(node) if node.lineno == node.end_lineno else ast.unparse(node)

    def replace(self, node: Located, text: str) -> Change:
        return Change(self.start(node), self.end(node), text)

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        """The node, and then each node around it."""
        current: ast.AST | None = node
        while current is not None:
            yield current
            current = self.parents.get(current)

    def statement(self, node: ast.AST) -> ast.stmt:
        return next(around for around in self.ancestors(node) if isinstance(around, ast.stmt))

    def block(self, statement: ast.stmt) -> list[ast.stmt]:
        """The statement and its siblings."""
        fields = (value for _, value in ast.iter_fields(self.parents[statement]))
        return next(body for body in fields if isinstance(body, list) and statement in body)

    def preamble(self, owner: ast.AST) -> list[ast.stmt]:
        """The docstring and the `__future__` imports, which work only at the top."""
        if not isinstance(owner, Scope):
            return []
        length = int(ast.get_docstring(owner, clean=False) is not None)
        for statement in owner.body[length:]:
            if not isinstance(statement, ast.ImportFrom) or statement.module != "__future__":
                break
            length += 1
        return owner.body[:length]

    def contains(self, outer: ast.AST, inner: ast.AST) -> bool:
        return any(around is outer for around in self.ancestors(inner))

    def edited(self, node: Located, changes: list[Change]) -> str:
        """The node's code after those of the changes that fall inside it."""
        done, end = self.start(node), self.end(node)
        pieces = []
        for change in sorted(c for c in changes if done <= c.start and c.end <= end):
            pieces += [self.text[done : change.start], change.text]
            done = change.end
        return "".join([*pieces, self.text[done:end]])
