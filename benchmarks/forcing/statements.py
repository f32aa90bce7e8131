"""Where each codemod that works on whole lines could apply, and what it is meant to do there."""

import ast
from functools import partial

from benchmarks.forcing.oracle import Intent, Lines, comments
from codemods import clone, imports, reorder
from codemods.snippets import dotted

SCOPES = ast.Module | ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
BRANCHING = ast.If | ast.For | ast.While | ast.With | ast.Try


def places(file, node):
    """As `expressions.places`."""
    if not isinstance(node, ast.stmt):
        return
    block, parent = file.block(node), file.parent[node]
    if node is file.tree.body[0]:
        yield "imports.name_of", len(_preamble(file, block)), add_import
    if node in _preamble(file, block):
        if node is _preamble(file, block)[-1]:
            yield "reorder.insert_after", "preamble", partial(insert, True)
            yield "reorder.insert_before", "preamble", partial(insert, False)
        return
    yield "reorder.insert_before", "", partial(insert, False)
    yield "reorder.insert_after", "", partial(insert, True)
    if isinstance(node, ast.Assign | ast.AugAssign):
        target = node.targets[0] if isinstance(node, ast.Assign) else node.target
        target = target.value if isinstance(target, ast.Subscript) else target
        yield "clone.before", type(target).__name__, partial(rebind, False, target)
        yield "clone.after", type(target).__name__, partial(rebind, True, target)
    if isinstance(node, ast.With):
        yield "reorder.unwrap", type(node.body[-1]).__name__, unwrap
    rest = block[block.index(node) :]
    yield "reorder.wrap", "", partial(wrap, rest[:2])
    if b"nonlocal " in file.data or b"global " in file.data:
        return  # with such a declaration, another order may be no program at all
    yield "reorder.delete", "", delete
    if len(rest) > 1:
        yield "reorder.move", "down", partial(move, [node], rest[1], True)
        yield "reorder.move", "up", partial(move, rest[1:][-2:], node, False)
        if isinstance(rest[1], BRANCHING):
            yield "reorder.move", "in", partial(move, [node], rest[1].body[-1], True)
    if isinstance(parent, BRANCHING) and b"break" not in file.data and b"continue" not in file.data:
        yield "reorder.move", "out, after", partial(move, rest, parent, True)
        yield "reorder.move", "out, before", partial(move, [node], parent, False)
        yield "reorder.lines_of", "", partial(repeat, parent)


def _preamble(file, block):
    """A docstring and `__future__` imports, which work only at the top."""
    first, owner = block[0], file.parent[block[0]]
    is_documented = isinstance(owner, SCOPES) and ast.get_docstring(owner, False) is not None
    futures = [each for each in block if getattr(each, "module", "") == "__future__"]
    return [first] * is_documented + futures


def _rows(statement):
    top = min(each.lineno for each in [statement, *getattr(statement, "decorator_list", [])])
    return set(range(top, statement.end_lineno + 1))


def _comment_rows(file, statement):
    rows, row = set(), min(_rows(statement)) - 1
    while row and file.lines[row - 1].lstrip().startswith(b"#"):
        rows.add(row)
        row -= 1
    return rows


def _beside(anchor, new, after):
    return {anchor: lambda old: [old, *new] if after else [*new, old]}


def insert(after, file, document, anchor):
    force = partial(reorder.insert_after if after else reorder.insert_before, document, anchor)
    after = after or anchor in _preamble(file, file.block(anchor))
    intent = Intent(_beside(anchor, ast.parse("new()").body, after), Lines([b"new()"]))
    return partial(force, "new()"), [intent]


def rebind(after, target, file, document, anchor):
    force = partial(clone.after if after else clone.before, document, anchor, target)
    name = file.data[file.start(target) : file.end(target)]
    name = name if target.lineno == target.end_lineno else ast.unparse(target).encode()
    new = ast.Assign([target], ast.Call(ast.Attribute(target, "clone"), [], []))
    return force, [
        Intent(_beside(anchor, [new], after), Lines([b"%s = %s.clone()" % (name, name)]))
    ]


def add_import(file, document, first):
    """It must come before any code that could use it."""
    preamble = _preamble(file, file.tree.body)
    swaps = _beside((preamble or [first])[-1], ast.parse("import new").body, bool(preamble))
    return lambda: imports.name_of(document, "new")[1], [Intent(swaps, Lines([b"import new"]))]


def _filler(file, statements):
    return [b"pass"] if statements == file.block(statements[0]) else []


def delete(file, document, statement):
    lines = Lines(_filler(file, [statement]), gone=_rows(statement))
    return partial(reorder.delete, document, statement), [Intent({statement: lambda _: []}, lines)]


def move(statements, anchor, after, file, document, _):
    swaps = dict.fromkeys(statements, lambda _: []) | _beside(anchor, statements, after)
    rows = {row for each in statements for row in _rows(each) | _comment_rows(file, each)}
    intent = Intent(swaps, Lines(_filler(file, statements), shifted=rows))
    return partial(reorder.move, document, statements, anchor, after), [intent]


def repeat(anchor, file, document, statement):
    """The copy has no comment at its end."""

    def force():
        lines = reorder.lines_of(document, statement, reorder.indentation(document, anchor))
        return reorder.put_before(document, anchor, lines)

    code = file.data[file.offsets[min(_rows(statement)) - 1] : file.end(statement)]
    lines = Lines(code.splitlines())
    return force, [Intent(_beside(anchor, [statement], after=False), lines)]


def wrap(statements, file, document, first):
    block = ast.With([ast.withitem(ast.Name("guard"))], statements)
    swaps = dict.fromkeys(statements, lambda _: []) | {first: lambda _: block}
    rows = set(range(min(_rows(first)), statements[-1].end_lineno + 1))
    intent = Intent(swaps, Lines([b"with guard:"], shifted=rows))
    return partial(reorder.wrap, document, statements, dotted("guard")), [intent]


def unwrap(file, document, block):
    """The header's comments stay, on lines of their own."""
    end = min(_rows(block.body[0])) - 1
    while end > block.lineno and file.lines[end - 1].strip()[:1] in (b"", b"#"):
        end -= 1
    header = b"".join(file.lines[block.lineno - 1 : end]).lstrip()
    kept = [each.strip().encode() for each in comments(header).elements()] if b"#" in header else []
    gone = set(range(block.lineno, end + 1))
    intent = Intent({block: lambda old: old.body}, Lines(kept, _rows(block) - gone, gone))
    return partial(reorder.unwrap, document, block), [intent]
