"""Linux calls that Python has no function for."""

from __future__ import annotations

import ctypes
import os


def call(name: str, *arguments: int | str | bytes | None) -> int:
    """Raises OSError as the functions of `os` do."""
    function = getattr(ctypes.CDLL(None, use_errno=True), name)
    result: int = function(*map(_for_c, arguments))
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{name}: {os.strerror(number)}")
    return result


def _for_c(argument: int | str | bytes | None) -> ctypes.c_long | bytes | None:
    if isinstance(argument, int):
        return ctypes.c_long(argument)  # `syscall` and `prctl` read whole registers
    return os.fsencode(argument) if isinstance(argument, str) else argument
