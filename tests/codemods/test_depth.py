"""Code that could exhaust libcst's stack never reaches it."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

from codemods import arguments, clone, detach, out_of_place, reconnect, reorder
from codemods.document import CannotRewriteError
from codemods.guards import MAX_DEPTH
from codemods.snippets import dotted
from tests.codemods.rewriting import Page, rewritten

NESTS = {
    "sums": lambda n: " + ".join("a" * n),
    "alternatives": lambda n: " or ".join("a" * n),
    "calls": lambda n: "a" + ".f()" * (n // 2),
    "lists": lambda n: "[" * n + "a" + "]" * n,
    "conditions": lambda n: "a if b else " * n + "c",
    "loops": lambda n: "[a" + " for a in b" * n + "]",
    "strings": lambda n: "(" + "r'a'  # it's\n" * n + ")",
}
CODEMODS = {
    "expand": lambda page: out_of_place.expand_operator(page, page.stmt("x")),
    "assign": lambda page: arguments.assign(page, page.call("g"), "keep", True),
    "switch off": lambda page: arguments.switch_off(page, page.call("g"), "inplace"),
    "clone": lambda page: clone.at_use(page, page.stmt("x").value),
    "detach": lambda page: detach.at_use(page, page.stmt("x").value),
    "unwrap": lambda page: reconnect.unwrap(page, page.call("g")),
}


def statement(nest):
    return f"x %= -g({nest}, inplace=True,)\n"


def in_a_new_process(script):
    """Whether it loaded libcst."""
    script += "\nimport sys; print('libcst' in sys.modules)"
    root = Path(__file__).parents[2]
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=root, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return ast.literal_eval(done.stdout)


@pytest.mark.parametrize("codemod", CODEMODS)
@pytest.mark.parametrize("nest", NESTS)
def test_the_limit(nest, codemod):
    within = statement(NESTS[nest](MAX_DEPTH - 8))
    assert ast.dump(ast.parse(rewritten(within, CODEMODS[codemod]))) != ast.dump(ast.parse(within))
    with pytest.raises(CannotRewriteError, match=f"more than {MAX_DEPTH} levels"):
        CODEMODS[codemod](Page(statement(NESTS[nest](MAX_DEPTH + 2))))


def test_a_wide_statement_is_not_a_deep_one():
    wide = "[" + "'a', " * 4 * MAX_DEPTH + "]"
    assert rewritten(f"x += {wide}", CODEMODS["expand"]) == f"x = x + {wide}"


def test_a_long_elif_chain_is_edited_since_libcst_sees_one_statement():
    chain = "if c:\n    pass\n" + "elif c:\n    pass\n" * 400 + "else:\n"
    assert rewritten(chain + "    x += 1\n", CODEMODS["expand"]) == chain + "    x = x + 1\n"
    wrapped = rewritten(chain + "    pass\n", lambda p: reorder.wrap(p, p.tree.body, dotted("w")))
    assert wrapped.count("\n    elif c:\n") == 400


@pytest.mark.parametrize("sign", ["+", "or"])
def test_what_would_kill_the_process_is_refused_before_libcst_loads(sign):
    assert not in_a_new_process(f"""
import sys
from codemods import document, out_of_place
sys.setrecursionlimit(4000)  # as during a check; it lets the standard parser take more
page = document.Document("x += " + " {sign} ".join("a" * 8000))
try:
    out_of_place.expand_operator(page, page.tree.body[0])
except document.CannotRewriteError as refusal:
    assert "{MAX_DEPTH} levels" in str(refusal)
""")
