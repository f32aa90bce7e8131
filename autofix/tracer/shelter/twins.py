"""Translate paths between the project and its scratch copy."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from typing import Any

from autofix.workspace.environment import is_environment
from autofix.workspace.paths import ancestors, is_within


class Twins:
    def __init__(self, parts: Iterable[str], top: str, spellings: Iterable[str]) -> None:
        """`spellings` are paths as the user's own run had them, maybe through a link or drive."""
        self.top = top
        self.of_part: dict[str, str] = {}
        for part in sorted(parts):
            if not self.of(part):
                drive, rest = os.path.splitdrive(part)
                # The whole path is kept, so that `..` leads from one part to another.
                twin = os.path.join(top, re.sub(r"\W", "", drive), rest.lstrip(os.sep))
                self.of_part[part] = os.path.normpath(twin)
        pairs = {path: twin for path in spellings if (twin := self.moved(path)) != path}
        # The longest first, since one path may begin with another.
        self._pairs = sorted((pairs | self.of_part).items(), key=lambda pair: -len(pair[1]))
        written = (re.escape(path).replace(re.escape(os.sep), r"[/\\]+") for path, _ in self._pairs)
        self._mention = re.compile(
            rf"(?<![\w.~}}/\\-])(?:{'|'.join(f'({each})' for each in written)})(?![\w.-])",
            re.IGNORECASE if os.name == "nt" else 0,
        )

    def of(self, real: str) -> str | None:
        for part, twin in self.of_part.items():
            if is_within(real, part) and not is_within(real, self.top):
                return os.path.normpath(os.path.join(twin, os.path.relpath(real, part)))
        return None

    def moved(self, path: str) -> str:
        """An absolute path into the project, as one into the copy. Any other text stays."""
        if not os.path.isabs(path) or not (twin := self.of(real := os.path.realpath(path))):
            return path
        if any(map(self.is_left_out, filter(self.of, ancestors(real)))):
            return path
        return os.path.join(twin, "") if path.endswith(("/", os.sep)) else twin

    def is_left_out(self, folder: str) -> bool:
        """Python environments are not copied: they are large, and do not work elsewhere."""
        return folder not in self.of_part and is_environment(folder)

    def moved_argument(self, word: str) -> str:
        option, equals, value = word.partition("=")
        if equals and not os.path.isabs(word):
            return option + equals + self.moved(value)
        return self.moved(word)

    def moved_text(self, text: str) -> str:
        """Code or settings that name the copy wherever they named the project."""

        def twin(found: re.Match[str]) -> str:
            assert found.lastindex
            # Forward slashes need no escaping in any kind of quotes.
            return self._pairs[found.lastindex - 1][1].replace(os.sep, "/")

        return self._mention.sub(twin, text)

    def moved_back(self, data: Any) -> Any:
        """JSON data, with the project's paths for those of the copy."""
        if isinstance(data, dict):
            return {key: self.moved_back(value) for key, value in data.items()}
        if isinstance(data, list):
            return list(map(self.moved_back, data))
        for path, twin in self._pairs if isinstance(data, str) else ():
            data = data.replace(twin, path)
        return data
