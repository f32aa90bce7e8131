"""Arithmetic on absolute, normalised paths."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator

_ROOT_MARKS = (".git", ".hg", "pyproject.toml", "setup.py", "setup.cfg")


def ancestors(folder: str) -> Iterator[str]:
    """The folder itself, then each folder above it."""
    yield folder
    while (parent := os.path.dirname(folder)) != folder:
        yield (folder := parent)


def is_within(path: str, folder: str) -> bool:
    path, folder = os.path.normcase(path), os.path.normcase(folder)
    return path == folder or path.startswith(os.path.join(folder, ""))


def relative(path: str, folder: str) -> str:
    """The way from the folder to the path, with forward slashes."""
    try:
        path = os.path.relpath(path, folder)
    except ValueError:  # on another drive
        return path
    return path.replace(os.sep, "/")


def as_file_name(written: str) -> str:
    """A path from a text file, as the system lists it. Under an ASCII locale, names are UTF-8."""
    try:
        os.fsencode(written)
    except UnicodeEncodeError:
        return os.fsdecode(written.encode(errors="replace"))
    return written


def common_folder(paths: Iterable[str]) -> str:
    """The deepest folder that holds all the paths, or the current one if there is none."""
    try:
        return os.path.commonpath([p if os.path.isdir(p) else os.path.dirname(p) for p in paths])
    except ValueError:
        return os.getcwd()


def repository_root(folder: str) -> str | None:
    """The top of the git checkout that holds the folder."""
    return next((up for up in ancestors(folder) if os.path.exists(os.path.join(up, ".git"))), None)


def project_root(folder: str) -> str | None:
    """The nearest folder, from this one up, that has version control or packaging files."""
    for candidate in ancestors(folder):
        if any(os.path.exists(os.path.join(candidate, mark)) for mark in _ROOT_MARKS):
            return candidate
    return None
