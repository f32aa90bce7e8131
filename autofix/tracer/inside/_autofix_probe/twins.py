"""In a scratch copy, import the copy's modules, so that paths built on `__file__` stay in it.

An editable install, or an absolute path on `sys.path`, would lead back to the project.
"""

from __future__ import annotations

import importlib.util
import os
import sys
from typing import Any

from .stacks import user_files


def install(twins: dict[str, str]) -> None:
    if twins:
        sys.meta_path.insert(0, _Finder(twins))


class _Finder:
    def __init__(self, twins: dict[str, str]) -> None:
        self.twins = twins
        self.copies = list(twins.values())  # TMPDIR may be in the project

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (each.find_spec(name, path, target) for each in later if hasattr(each, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec and spec.origin and user_files[spec.origin]:
            real = os.path.realpath(spec.origin)
            for part, twin in self.twins.items():
                if _is_inside(real, part) and not any(_is_inside(real, t) for t in self.copies):
                    return importlib.util.spec_from_file_location(name, twin + real[len(part) :])
        return spec


def _is_inside(path: str, folder: str) -> bool:
    return os.path.normcase(path).startswith(os.path.normcase(folder) + os.sep)
