"""The direction of imports that docs/architecture.md states."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
ROWS = [
    {"codemods"},
    {"findings", "source"},
    {"tape"},
    {"analysis"},
    {"frameworks"},
    {"execution", "screen", "sketches"},
    {"faults", "safety", "repair"},
    {"rules"},
    {"driver", "engine"},
]
SHELLS = len(ROWS)


def row_of(module):
    parts = module.split(".")
    part = parts[0] if parts[0] == "codemods" else parts[1]
    return next((index for index, row in enumerate(ROWS) if part in row), SHELLS)


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def module_of(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts)


CORE = [
    path
    for package in ("autofix", "codemods")
    for path in sorted((ROOT / package).rglob("*.py"))
    if row_of(module_of(path)) < SHELLS
]


@pytest.mark.parametrize("path", CORE, ids=module_of)
def test_a_part_imports_only_from_the_rows_above_it(path):
    ours = [name for name in imports_of(path) if name.startswith(("autofix.", "codemods."))]
    assert [name for name in ours if row_of(name) > row_of(module_of(path))] == []


def test_the_page_lists_the_same_rows():
    page = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    cells = [line.split("|")[1] for line in page.splitlines() if line.startswith("| `")]
    assert [{name.strip("`/ ") for name in cell.split(",")} for cell in cells[:-1]] == ROWS
