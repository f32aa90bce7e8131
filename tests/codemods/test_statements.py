"""Codemods that add, move and remove whole lines. None stands for a refusal."""

import pytest

from codemods import clone, imports, reorder
from codemods.document import CannotRewriteError
from codemods.snippets import dotted
from tests.codemods.rewriting import expect, rewritten, table


@table(
    ("a()", "a()\nnew()"),
    (
        "if c:\n    a(\n        é,\n    )  # why\nb()",
        "if c:\n    a(\n        é,\n    )  # why\n    new()\nb()",
    ),
    ("a(); b()", None),
    ("b(); a()", None),
    ("if c: a()", None),
    ("if c: \\\n    a()", None),
    ("b(); \\\na()", None),
)
def test_insert_after(before, after):
    expect(before, lambda page: reorder.insert_after(page, page.stmt("a"), "new()"), after)


@table(
    ("if c:\n    # why\n    a()", "if c:\n    # why\n    new()\n    a()"),
    ("@wrapped\ndef a(): ...", "new()\n@wrapped\ndef a(): ..."),
    ("if c:\n    pass\nelif a():\n    pass", None),
)
def test_insert_before(before, after):
    def codemod(page):
        anchor = page.stmt("elif" if "elif" in before else "def" if "def" in before else "a")
        return reorder.insert_before(page, anchor, "new()")

    expect(before, codemod, after)


@table(
    ("self.x[0] = 1", "self.x = self.x.clone()\nself.x[0] = 1"),
    ("(self\n    .x)[0] = 1", "self.x = self.x.clone()\n(self\n    .x)[0] = 1"),
    ("f()[0] = 1", None),
)
def test_clone_before(before, after):
    def codemod(page):
        statement = page.tree.body[-1]
        return clone.before(page, statement, statement.targets[0].value)

    expect(before, codemod, after)


@table(
    ("a()  # why\nb()", "b()"),
    ("b()\n# why\na()\nc()", "b()\nc()"),
    ("if c:\n    a()", "if c:\n    pass"),
    ("if c:\n    # why\n    a()  # too", "if c:\n    pass"),
    ("a(); b()", None),
)
def test_delete(before, after):
    expect(before, lambda page: reorder.delete(page, page.stmt("a"), comments=True), after)


@table(
    ("a()  # 更新\nb()", "b()\na()  # 更新"),
    ("x()\n# about a\na()\n\nb()", "x()\n\nb()\n# about a\na()"),
    ("x()\n# about both\na()\nb()", "x()\n# about both\nb()\na()"),
    ("b()\nx()\na()\ny()", "b()\na()\nx()\ny()"),
    ("if c:\n    x()\n    a(\n        1,\n    )\nb()", "if c:\n    x()\nb()\na(\n    1,\n)"),
    ("a()\nif c:\n    b()", "if c:\n    b()\n    a()"),
    ("a('''\n''')\nif c:\n    b()", None),
    ("a(); x()\nb()", None),
    ("a()\nb(); x()", None),
    ("b()\nif c:\n    # why\n    a()  # too", "b()\n# why\na()  # too\nif c:\n    pass"),
    ("a('x'\n'y')\nif c:\n    b()", "if c:\n    b()\n    a('x'\n    'y')"),
)
def test_move_one_statement(before, after):
    expect(before, lambda p: reorder.move(p, [p.stmt("a")], p.stmt("b"), after=True), after)


@table(
    (
        "x()\n# on b\nb()\n# on a\na1()\na2()  # too\ny()",
        "x()\n# on a\na1()\na2()  # too\n# on b\nb()\ny()",
    ),
    ("b()\nif c:\n    a1()\n    a2()", "a1()\na2()\nb()\nif c:\n    pass"),
    ("b()\nif c:\n    a1()\nelse:\n    a2()", "a1()\na2()\nb()\nif c:\n    pass\nelse:\n    pass"),
)
def test_move_several_statements(before, after):
    expect(before, lambda p: reorder.move(p, [p.stmt("a1"), p.stmt("a2")], p.stmt("b")), after)


@table(
    ("for i in r:\n    x()\n    a()", "for i in r:\n    x()\na()"),
    ("for i in r:\n    a()", "for i in r:\n    pass\na()"),
)
def test_move_the_last_line_out_of_its_loop(before, after):
    expect(before, lambda p: reorder.move(p, [p.stmt("a")], p.stmt("for"), after=True), after)


def test_a_deleted_definition_takes_its_decorators_along():
    before = "if c:\n    @wrapped\n    def a(): ..."
    expect(before, lambda page: reorder.delete(page, page.stmt("def")), "if c:\n    pass")


@table(
    ("def f():\n    'Doc.'\n    a()", "def f():\n    'Doc.'\n    new()\n    a()"),
    ("if c:\n    'Doc.'", "if c:\n    new()\n    'Doc.'"),
)
def test_a_docstring_stays_on_top(before, after):
    expect(before, lambda page: reorder.insert_before(page, page.stmt("'Doc"), "new()"), after)


def test_nothing_comes_before_a_future_import():
    text = "'Doc.'\nfrom __future__ import annotations\n"
    assert rewritten(text, lambda p: reorder.insert_before(p, p.stmt("'"), "a()")) == text + "a()\n"


@table(
    ("if c:\n\f    a()\n    b()", "if c:\n    with w:\n\f        a()\n        b()"),
    ("if c:\n    a()\n\f    b()", "if c:\n    with w:\n        a()\n\f        b()"),
    ("def f(\n    x): pass\na()\nb()", "def f(\n    x): pass\nwith w:\n    a()\n    b()"),
)
def test_only_indentation_is_taken_for_indentation(before, after):
    assert (
        rewritten(before, lambda p: reorder.wrap(p, [p.stmt("a"), p.stmt("b")], dotted("w")))
        == after
    )


def test_tabs_under_spaces_are_not_indented_further():
    with pytest.raises(CannotRewriteError, match="tabs and spaces"):
        rewritten(
            "if c:\n  if a:\n\t\t\tb()", lambda p: reorder.wrap(p, [p.stmt("if a")], dotted("w"))
        )


def test_a_last_line_without_a_line_end_gets_one_when_it_moves():
    moved = rewritten("b()\r\na()  # why", lambda p: reorder.move(p, [p.stmt("a")], p.stmt("b")))
    assert moved == "a()  # why\r\nb()\r\n"


def test_the_comment_that_heads_a_file_stays():
    moved = rewritten(
        "#!/usr/bin/env python\na()\n\nb()\n",
        lambda page: reorder.move(page, [page.stmt("a")], page.stmt("b"), after=True),
    )
    assert moved == "#!/usr/bin/env python\n\nb()\na()\n"


@table(
    (
        "if c:\n    a()\n\n    # why\n    b()",
        "if c:\n    with w:\n        a()\n\n        # why\n        b()",
    ),
    (
        "f = lambda: 0\nif c:\n    a()\n    b()",
        "f = lambda: 0\nif c:\n    with w:\n        a()\n        b()",
    ),
    ("if c:\n    a('''\n    ''')\n    b()", None),
    ("a(); b()", None),
)
def test_wrap(before, after):
    expect(
        before,
        lambda page: reorder.wrap(page, [page.stmt("a"), page.stmt("b")], dotted("w")),
        after,
    )


@table(
    ("with w:\n    # why\n    a()\n    if c:\n        b()", "# why\na()\nif c:\n    b()"),
    ("with w:  # why\n    a()", "# why\na()"),
    ("with w:\n    # why\n\n    a()", "# why\n\na()"),
    ("with (\n    w,\n):\n    a()", "a()"),
    ("with w: a()", None),
    ("with (  # why\n    w\n):  # too\n    a()", "# why\n# too\na()"),
    ("with w:\n    a('''\n    ''')", None),
)
def test_unwrap(before, after):
    expect(before, lambda page: reorder.unwrap(page, page.stmt("with")), after)


@pytest.mark.parametrize(
    ("before", "name", "after"),
    [
        ("import torch as t\n", "t", "import torch as t\n"),
        ("import torch.nn\n", "torch", "import torch.nn\n"),
        ("f()\nimport os\n", "torch", "import torch\nf()\nimport os\n"),
        ("import torch.nn as nn\n", "torch", "import torch\nimport torch.nn as nn\n"),
        ('"""Doc."""\r\nx = 1', "torch", '"""Doc."""\r\nimport torch\r\nx = 1'),
        (
            "from __future__ import annotations",
            "torch",
            "from __future__ import annotations\nimport torch",
        ),
    ],
)
def test_the_name_of_a_package(before, name, after):
    def codemod(page):
        found, changes = imports.name_of(page, "torch")
        assert found == name
        return changes

    assert rewritten(before, codemod) == after
