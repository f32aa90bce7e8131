"""Value numbering: values that are computed alike get the same number, in every run."""

from __future__ import annotations

import zlib
from functools import lru_cache


def mix(*numbers: int) -> int:
    """Number a value by what it is made from. Equal in every process, unlike a string's hash."""
    return hash(numbers)


@lru_cache(maxsize=1 << 16)
def word(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))
