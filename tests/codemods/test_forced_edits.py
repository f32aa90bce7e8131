"""The oracle of benchmarks/forced_edits.py passes every codemod here, and fails faulty ones."""

import ast
import re
from functools import partial
from pathlib import Path

import pytest

from benchmarks.forcing import expressions, statements
from benchmarks.forcing.oracle import Original
from benchmarks.forcing.resaving import FORMS
from benchmarks.forcing.trials import judged, trials
from codemods.document import Change, Document
from codemods.guards import MAX_DEPTH

PROGRAM = '''\
"""A little of everything."""
import numpy as np


@traced
def step(self, x):
    with quiet():  # for now
        x.mul_(2).add_(
            np.maximum(x, 0),  # a floor
        )
    y = x.data
    y[0][1] *= x - 1
    if y:
        # alone
        return tensor([x.item(), 0], grad=True)
    for row in y:
        self.log(f"{row.a=}")
        self.n += 1
    else:
        x.zero_()
'''
PAGE = Path(__file__).parents[2] / "docs" / "codemods.md"


def forced(text):
    return list(trials(Original(text), lambda *place: True))


@pytest.mark.parametrize("form", ["as it is", *FORMS])
def test_no_edit_is_wrong_at_any_place(form):
    text = FORMS.get(form, str)(PROGRAM)
    assert (text == PROGRAM) == (form == "as it is")
    assert [trial for trial in forced(text) if trial.outcome == "wrong"] == []


def test_the_page_lists_the_codemods_that_are_forced_and_the_limit():
    page = PAGE.read_text(encoding="utf-8")
    right = {trial.codemod for trial in forced(PROGRAM) if trial.outcome == "right"}
    rewrites = page.split("## The rewrites")[1].split("\n## ")[0]
    rows = (line.split("|")[1] for line in rewrites.splitlines() if line.startswith("| `"))
    assert {name for row in rows for name in re.findall(r"`(\w+\.\w+)`", row)} == right
    assert f"{MAX_DEPTH} levels" in page


EXPAND = expressions.expand_operator
INSERT = partial(statements.insert, True)


@pytest.mark.parametrize(
    ("prepare", "before", "after", "fault"),
    [
        (EXPAND, "x *= a + b\n", "x = x * (a + b)\n", ""),
        (EXPAND, "x *= a + b\n", "x = x * (a + b\n", "does not compile"),
        (EXPAND, "x *= a + b\n", "x = x * a + b\n", "the tree is not the one meant"),
        (EXPAND, "x *= 1\n", "x = x * 1.0\n", "the tree is not the one meant"),
        (EXPAND, "x *= a + b\n", "x *= a + b\n", "the tree is not the one meant"),
        (EXPAND, "x *= a+b\n", "x = x * (a + b)\n", "bytes of an operand changed"),
        (EXPAND, "x *= a\ny  = 1\n", "x = x * a\ny = 1\n", "bytes outside the target changed"),
        (EXPAND, "x *= (  # c\n a)\n", "x = x * a\n", "a comment was lost or repeated"),
        (INSERT, "a()\r\n", "a()\r\nnew()\r\n", ""),
        (INSERT, "a()\r\n", "a()\r\nnew()\n", "a line end of another kind"),
        (INSERT, "a()\n", "a()\nnew()", "the final newline was lost"),
        (INSERT, "a()  # c\n", "a()\nnew()  # c\n", "a line outside the target changed"),
        (INSERT, "a()\n", "a()\n\nnew()\n", "a line was lost, altered or added"),
        (INSERT, "\fa()\n", "\fa()\n\fnew()\n", "a form feed was repeated"),
        (statements.delete, "a()\nb()\n", "a()\n", "the tree is not the one meant"),
    ],
)
def test_the_oracle_names_what_is_wrong(prepare, before, after, fault):
    file = Original(before)
    _, intents = prepare(file, Document(before, ast.parse(before)), file.tree.body[0])
    verdict = judged(file, lambda: [Change(0, len(before), after)], intents)
    assert verdict == ("wrong" if fault else "right", fault)
