"""Code hosts know a file by its path from the top of the repository, wherever the check ran."""

from __future__ import annotations

from autofix.workspace.paths import repository_root
from autofix.workspace.places import Places


def from_the_top(places: Places) -> Places:
    return Places(places.disk, repository_root(places.folder) or places.folder)
