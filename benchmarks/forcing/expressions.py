"""Where each codemod that works inside a statement could apply, and what it is meant to do there.

A function here is named for its codemod. It takes a file, a document of it and a node, and returns
the call to make and the intents, any one of which the result may meet.
"""

import ast
from functools import partial

from benchmarks.forcing.oracle import Intent, Stretches
from codemods import arguments, clone, detach, out_of_place, reconnect

TWINS = {"mean": "mean", "sum": "sum", "exp": "exp", "sqrt": "sqrt", "abs": "abs", "clip": "clip",
         "stack": "stack", "concatenate": "concat", "dot": "matmul", "max": "amax"}  # fmt: skip
BOUNDS = {"maximum": "min", "minimum": "max"}


def places(file, node):
    """Yields the codemod's name, the variant, and the function that forces it."""
    parent = file.parent[node]
    if isinstance(node, ast.AugAssign):
        yield "out_of_place.expand_operator", type(node.op).__name__, expand_operator
    if not isinstance(node, ast.expr) or isinstance(parent, ast.JoinedStr | ast.pattern):
        return
    if isinstance(node, ast.Subscript) and isinstance(node.value, ast.Subscript):
        indices = type(node.value.slice).__name__, type(node.slice).__name__
        yield "reconnect.join_subscripts", indices, join_subscripts
    is_read = not isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)
    is_docstring = isinstance(node, ast.Constant) and isinstance(parent, ast.Expr)
    if not is_read or is_docstring or file.role[node] == "format_spec":
        return
    yield "clone.at_use", "", partial(at_use, clone, "clone")
    yield "detach.at_use", "", partial(at_use, detach, "detach")
    if isinstance(node, ast.Attribute):
        yield "reconnect.drop_suffix", "", drop_suffix
    if isinstance(node, ast.Call):
        yield from _at_a_call(node)


def _at_a_call(call):
    name = getattr(call.func, "attr", "")
    every = sorted([*call.args, *call.keywords], key=lambda each: (each.lineno, each.col_offset))
    yield "arguments.assign", type(every[-1]).__name__ if every else "", add_argument
    for argument in every:
        if not isinstance(argument, ast.Starred) and getattr(argument, "arg", True):
            variant = type(argument).__name__, argument is every[0], argument is every[-1]
            if isinstance(_value(argument), ast.Constant):
                yield "arguments.switch_off", variant, partial(switch_off, argument)
            elif argument is every[-1]:
                yield "arguments.assign", variant, partial(set_argument, argument)
    if name and not call.args:
        yield "reconnect.drop_suffix", "", drop_suffix
    if _is_in_place(name):
        yield "out_of_place.drop_underscore", type(call.func.value).__name__, drop_underscore
    if call.args:
        first = type(call.args[0]).__name__
        yield "reconnect.unwrap", first, unwrap
        if first in ("List", "Tuple", "ListComp", "GeneratorExp", "Name"):
            yield "reconnect.stack", first, stack
        if name in ("tensor", "Tensor", "to_tensor", "array"):
            yield "reconnect.stack", (first, "scalars"), stack_scalars
        if name in TWINS | BOUNDS and getattr(call.func.value, "id", "") in ("np", "math", "torch"):
            yield "reconnect.translate", name, translate


def _is_in_place(name):
    return name.endswith("_") and not name.endswith("__")


def _value(argument):
    return argument.value if isinstance(argument, ast.keyword) else argument


def _method(owner, name, *args, **keywords):
    given = [ast.keyword(key, value) for key, value in keywords.items()]
    return ast.Call(ast.Attribute(owner, name), list(args), given)


def _becomes(node, new, *spans):
    return Intent({node: lambda _: new}, Stretches(list(spans)))


def _outside(file, outer, inner):
    return (file.start(outer), file.start(inner)), (file.end(inner), file.end(outer))


def at_use(module, name, file, document, node):
    intent = _becomes(node, _method(node, name), *_outside(file, node, node))
    return partial(module.at_use, document, node), [intent]


def expand_operator(file, document, node):
    new = ast.Assign([node.target], ast.BinOp(node.target, node.op, node.value))
    sign = file.end(node.target), file.start(node.value)
    intent = _becomes(node, new, sign, (file.end(node.value), file.end(node)))
    return partial(out_of_place.expand_operator, document, node), [intent]


def drop_underscore(file, document, call):
    """A statement that is a chain of writes binds its result to the tensor that heads the chain."""

    def is_write(node):
        return isinstance(node, ast.Call) and _is_in_place(getattr(node.func, "attr", ""))

    end = file.end(call.func)
    swaps = {call.func: lambda old: ast.Attribute(old.value, old.attr[:-1])}
    spans = [(end - 1, end)]
    statement = next(each for each in file.around(call) if isinstance(each, ast.stmt))
    chain = [statement.value] if isinstance(statement, ast.Expr) else [None]
    while is_write(chain[-1]):
        chain.append(chain[-1].func.value)
    if call in chain:
        swaps[statement] = lambda old: ast.Assign([chain[-1]], old.value)
        spans.append((file.start(statement), file.start(statement)))
    force = partial(out_of_place.drop_underscore, document, call, call.func.value)
    return force, [Intent(swaps, Stretches(spans))]


def add_argument(file, document, call):
    new = ast.Call(call.func, call.args, [*call.keywords, ast.keyword("kept", ast.Constant(True))])
    last = max(map(file.end, [call.func, *call.args, *call.keywords]))
    intent = _becomes(call, new, (last, file.end(call)))
    return partial(arguments.assign, document, call, "kept", True), [intent]


def _naming(call, argument):
    if isinstance(argument, ast.keyword):
        return {"name": argument.arg}
    return {"name": "kept", "position": call.args.index(argument)}


def _set_to(file, argument, constant):
    old = _value(argument)
    return _becomes(old, ast.Constant(constant), (file.start(old), file.end(old)))


def set_argument(argument, file, document, call):
    force = partial(arguments.assign, document, call, value=True, **_naming(call, argument))
    return force, [_set_to(file, argument, True)]


def switch_off(argument, file, document, call):
    intents = [_set_to(file, argument, False)]
    if argument not in call.args[:-1]:
        others = [call.func, *call.args, *call.keywords]
        start = max(at for at in map(file.end, others) if at <= file.start(argument))
        later = [at for at in map(file.start, others) if at >= file.end(argument)]
        span = start, min(later, default=file.end(call))
        intents.append(_becomes(argument, [], span))
    return partial(arguments.switch_off, document, call, **_naming(call, argument)), intents


def drop_suffix(file, document, node):
    owner = (node.func if isinstance(node, ast.Call) else node).value
    intent = _becomes(node, owner, (file.end(owner), file.end(node)))
    return partial(reconnect.drop_suffix, document, node), [intent]


def unwrap(file, document, call):
    intent = _becomes(call, call.args[0], *_outside(file, call, call.args[0]))
    return partial(reconnect.unwrap, document, call), [intent]


def stack(file, document, call):
    new = _method(ast.Name("torch"), "stack", call.args[0])
    intent = _becomes(call, new, *_outside(file, call, call.args[0]))
    return partial(reconnect.stack, document, call, "torch", False), [intent]


def stack_scalars(file, document, call):
    force, items = partial(reconnect.stack, document, call, "torch", True), call.args[0]
    shape, spans = [-1], _outside(file, call, items)
    if isinstance(items, ast.List | ast.Tuple):
        shape, cells = _grid(items)
        cells = [_WithoutItem().visit(ast.parse(ast.unparse([cell])).body[0]) for cell in cells]
        cells = [statement.value for statement in cells]
        tensors = [cell for cell in cells if not _is_literal(cell)]
        if shape is None or not tensors:
            return force, []
        fill = partial(_method, ast.Name("torch"), "full_like", tensors[0])
        items = ast.List([cell if cell in tensors else fill(cell) for cell in cells])
        spans = [(file.start(call), file.end(call))]
    sizes = ast.parse(str(shape), mode="eval").body
    new = _method(_method(ast.Name("torch"), "stack", items), "reshape", sizes)
    return force, [_becomes(call, new, *spans)]


def _grid(node):
    """The shape, which is None if the rows are ragged, and the cells."""
    if not isinstance(node, ast.List | ast.Tuple):
        return [], [node]
    rows = [_grid(row) for row in node.elts]
    shapes = [shape for shape, _ in rows]
    is_even = shapes and shapes[0] is not None and shapes.count(shapes[0]) == len(shapes)
    return [len(rows), *shapes[0]] if is_even else None, [c for _, cells in rows for c in cells]


def _is_literal(node):
    return isinstance(getattr(node, "operand", node), ast.Constant)


class _WithoutItem(ast.NodeTransformer):
    def visit_Call(self, call):
        self.generic_visit(call)
        is_item = getattr(call.func, "attr", "") == "item" and not call.args
        return call.func.value if is_item else call


def join_subscripts(file, document, node):
    row, rest = node.value.slice, node.slice
    force = partial(reconnect.join_subscripts, document, node)
    if isinstance(row, ast.Constant) and type(row.value) is not int:
        return force, []  # `b[None][j]` is not `b[None, j]`
    indices = ast.Tuple([row, *(rest.elts if isinstance(rest, ast.Tuple) else [rest])])
    new = ast.Subscript(node.value.value, indices)
    return force, [_becomes(node, new, (file.end(row), file.start(rest)))]


def translate(file, document, call):
    force, name = partial(reconnect.translate, document, call, "paddle"), call.func.attr
    if name in TWINS:
        span = file.start(call.func), file.end(call.func)
        return force, [_becomes(call.func, ast.Attribute(ast.Name("paddle"), TWINS[name]), span)]
    if len(call.args) != 2 or call.keywords:
        return force, []
    new = _method(ast.Name("paddle"), "clip", call.args[0], **{BOUNDS[name]: call.args[1]})
    return force, [_becomes(call, new, *_outside(file, call, call.args[0]))]
