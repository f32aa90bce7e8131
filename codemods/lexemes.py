"""What the syntax tree does not hold: comments, adjoining strings, and the names in a fragment.

Each function takes a stretch of valid code that begins outside any string or comment.
"""

from __future__ import annotations

import io
import re
import tokenize
from collections.abc import Iterator
from contextlib import suppress

from codemods.document import LINE_END

SPACE = re.compile(r"\s*")
LAYOUT = (tokenize.COMMENT, tokenize.NL, tokenize.NEWLINE)


def comments(code: str) -> list[str]:
    """The comments in the code, each with the line end and the indentation that follow it."""
    line_ends = [*(end.start() for end in LINE_END.finditer(code)), len(code)]
    found = []
    for token in _tokens(code):
        if token.type == tokenize.COMMENT:
            space = SPACE.match(code, line_ends[token.start[0] - 1])
            assert space
            found.append(token.string + space[0])
    return found


def names(code: str) -> list[str]:
    """The names and keywords in the code, less those of attributes."""
    found, previous = [], ""
    for token in _tokens(code):
        if token.type == tokenize.NAME and previous != ".":
            found.append(token.string)
        previous = previous if token.type in LAYOUT else token.string
    return found


def has_line_end_in_a_string(code: str) -> bool:
    return any(t.type == tokenize.STRING and t.start[0] != t.end[0] for t in _tokens(code))


def most_adjacent_strings(code: str) -> int:
    most = run = 0
    for token in _tokens(code):
        if token.type not in LAYOUT:
            run = run + 1 if token.type == tokenize.STRING else 0
            most = max(most, run)
    return most


def _tokens(code: str) -> Iterator[tokenize.TokenInfo]:
    """The code's tokens. An f-string is one, though Python 3.12 and later take it apart."""
    # A stretch may begin at any depth, so its indentation need not be consistent.
    lines = "".join(line.lstrip(" \t\f") + "\n" for line in LINE_END.split(code))
    opened = []
    with suppress(tokenize.TokenError):  # it may also end inside brackets
        for token in tokenize.generate_tokens(io.StringIO(lines).readline):
            kind = tokenize.tok_name[token.type]
            if kind in ("FSTRING_START", "TSTRING_START"):
                opened.append(token)
            elif kind in ("FSTRING_END", "TSTRING_END"):
                token = opened.pop()._replace(type=tokenize.STRING, end=token.end)
            if not opened:
                yield token
