"""Make links, and remove folders without following any. Windows has junctions as well."""

from __future__ import annotations

import contextlib
import os
import stat
import sys
import time
from collections.abc import Callable

_JUNCTION = 0xA0000003


def is_link(found: os.stat_result) -> bool:
    return stat.S_ISLNK(found.st_mode) or getattr(found, "st_reparse_tag", 0) == _JUNCTION


def is_folder(found: os.stat_result) -> bool:
    return stat.S_ISDIR(found.st_mode) and not is_link(found)


def link(target: str, path: str) -> None:
    if sys.platform == "win32" and os.path.isdir(target):
        import _winapi

        with contextlib.suppress(OSError):  # unlike a symbolic link, it needs no privilege
            return _winapi.CreateJunction(target, path)
    os.symlink(target, path, os.path.isdir(target))


def remove(path: str) -> None:
    """Remove whatever is there, even if it is read-only."""
    try:
        found = os.lstat(path)
    except FileNotFoundError:
        return
    if is_folder(found):
        os.chmod(path, stat.S_IRWXU)
        for name in os.listdir(path):
            remove(os.path.join(path, name))
        _patiently(os.rmdir, path)
        return
    if sys.platform == "win32" and not is_link(found):
        os.chmod(path, stat.S_IWRITE)
    _patiently(os.unlink, path)


def _patiently(removal: Callable[[str], None], path: str) -> None:
    """Try again on Windows, where a virus scanner or an ending process may hold the file."""
    for _ in range(20 if sys.platform == "win32" else 0):
        with contextlib.suppress(OSError):
            return removal(path)
        time.sleep(0.1)
    removal(path)
