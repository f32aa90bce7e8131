"""Programs held in memory, as {relative path: text}, and what the engine makes of them."""

import os
import re
import textwrap
import tomllib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from autofix import engine
from autofix.source.filesystem import Overlay

FIXTURES = Path(__file__).parents[2] / "fixtures"
ROOT = Path(os.path.abspath("/project"))
LIBRARY = "site-packages"


@dataclass(frozen=True)
class Outcome:
    findings: tuple  # those repaired, and then those that remain
    repaired: dict  # the whole program
    remaining: tuple

    @property
    def rules(self):
        return {finding.rule for finding in self.findings}


def _arguments(program, select, named="."):
    files = Overlay({str(ROOT / name): text for name, text in program.items()})
    paths = [str(ROOT / name) for name in sorted(program) if not name.startswith(LIBRARY)]
    paths = [path for path in paths if Path(path).is_relative_to(ROOT / named)]
    options = engine.Options(select=frozenset(select), libraries=(str(ROOT / LIBRARY),))
    return files, [path for path in paths if path.endswith(".py")], options


def check(program, select=()):
    report = engine.check(*_arguments(program, select))
    assert report.errors == ()
    return report


def repair(program, select=(), unsafe=True, named="."):
    files, paths, options = _arguments(program, select, named)
    result = engine.repair(files, paths, lambda finding: unsafe or finding.fix.safe, options)
    assert result.remaining.errors == ()
    changed = {Path(path).relative_to(ROOT).as_posix(): text for path, text in result.texts.items()}
    remaining = result.remaining.findings
    return Outcome((*result.applied, *remaining), program | changed, remaining)


def files_in(text):
    """Split a text at lines like `# file: nets.py`. What precedes the first is main.py."""
    main, *rest = re.split(r"^# file: (.+)\n", textwrap.dedent(text).lstrip("\n"), flags=re.M)
    return {"main.py": main} | dict(zip(rest[::2], rest[1::2], strict=True))


def _read(folder):
    paths = sorted(path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {path.relative_to(folder).as_posix(): path.read_text("utf-8") for path in paths}


class Case:
    """A folder in the format of fixtures/cases/README.md."""

    def __init__(self, folder):
        self.folder, self.name = folder, folder.name
        labels = tomllib.loads((folder / "case.toml").read_text("utf-8"))
        self.framework, self.is_faulty = labels["framework"], labels["expect"] == "repair"
        self.is_original = labels.get("original", False)
        self.named = labels.get("check", ".")

    @cached_property
    def program(self):
        return _read(self.folder / "input")

    @cached_property
    def outcome(self):
        return repair(self.program, named=self.named)

    @cached_property
    def safe_outcome(self):
        return repair(self.program, unsafe=False, named=self.named)

    def versions(self, kind):
        """The whole programs of right/, right2/ and so on, or of wrong/."""
        return [self.program | _read(folder) for folder in sorted(self.folder.glob(f"{kind}*"))]


def cases_in(collection):
    labels = sorted((FIXTURES / collection).glob("*/case.toml"))
    return {path.parent.name: Case(path.parent) for path in labels}


CASES, TRAPS = cases_in("cases"), cases_in("traps")
ORIGINAL = {name: case for name, case in CASES.items() if case.is_original}
