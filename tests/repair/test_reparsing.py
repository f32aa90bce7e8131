"""Parsing part of an edited file gives the tree that parsing all of it does."""

import ast
import random

import pytest

from autofix.findings import Edit, apply_edits
from autofix.repair.reparsing import edited
from autofix.source.parsing import Source

TEXT = '''\
"""Text."""
import torch; import os

@decorated
def first(x):
    x += 1  # 注释
    return x

# between
class Second:
    def forward(self, x): return x
value = 1
def third(x):
    return (x,
            x)
def last(x): pass'''
INSERTED = ["", "y", " ", "\n", "\n    y = 1\n", "\nz = 2\n", "(", "@other\n", "    ", "\\"]


@pytest.mark.filterwarnings("ignore:.*invalid escape")
def test_any_edit_gives_the_whole_file_s_tree():
    draw, sound, partial = random.Random(0), 0, 0
    for newline in ("\n", "\r\n"):
        old = Source("/a.py", TEXT.replace("\n", newline))
        places = [at for at in range(len(old.text) + 1) if old.text[at - 1 : at] != "\r"]
        for _ in range(1500):
            at = draw.randrange(len(places))
            end = places[min(at + draw.choice([0, 0, 1, 5]), len(places) - 1)]
            edits = [Edit(old.path, places[at], end, draw.choice(INSERTED).replace("\n", newline))]
            if new := edited(old, edits):
                whole = ast.parse(apply_edits(old.text, edits))
                assert ast.dump(new.tree, True, True) == ast.dump(whole, True, True), edits
                sound += 1
                partial += new.tree.body[0] is old.tree.body[0]
    assert sound > 500
    assert partial > 200


def test_an_edit_that_only_the_compiler_refuses_is_refused():
    old = Source("/a.py", TEXT)
    at = TEXT.index("x += 1")
    assert edited(old, [Edit(old.path, at, at + 6, "break")]) is None


def test_edits_that_move_the_same_definitions_alike_share_their_trees():
    text = "".join(f"def f{n}(x):\n    x += {n}\n\n" for n in range(6))
    old, last_trees = Source("/a.py", text), set()
    for n in (1, 2, 0, 3):
        at = text.index(f"{n}\n") + 2
        new = edited(old, [Edit(old.path, at, at, "    return x\n")])
        assert ast.dump(new.tree, True, True) == ast.dump(ast.parse(new.text), True, True)
        last_trees.add(new.tree.body[-1])
    assert len(last_trees) == 2  # the third edit moves more than the first did


def test_an_edit_of_an_edited_file_does_not_bring_back_older_code():
    text = "".join(f"def f{n}(x):\n    x += {n}\n\n" for n in range(4))
    draw, sources = random.Random(0), [Source("/a.py", text)]
    for _ in range(300):
        old = draw.choice(sources)
        at = old.start(draw.choice(old.tree.body).body[-1])
        new = edited(old, [Edit(old.path, at, at, draw.choice(["y = 1; ", "z = 2\n    "]))])
        assert ast.dump(new.tree, True, True) == ast.dump(ast.parse(new.text), True, True)
        sources.append(new)
