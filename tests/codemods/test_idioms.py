"""The fixed pieces of code that repairs add, and the statements that detach a state."""

import ast

import pytest

from codemods import arguments, detach, idioms, reconnect, reorder
from codemods.detach import Shape
from codemods.document import CannotRewriteError
from tests.codemods.rewriting import expect

TENSOR, NONE = Shape("tensor"), Shape("none")
SHAPES = {
    "h.detach()": TENSOR,
    "tuple(part.detach() for part in h) if isinstance(h, tuple) else h.detach()": Shape("either"),
    "[[inner.detach() for inner in part] for part in h]": Shape(
        "list", each=Shape("list", each=TENSOR)
    ),
    "{key: part.detach() for key, part in h.items()}": Shape("dict", each=TENSOR),
    '{**h, "a": h["a"].detach(), None: h[None].detach()}': Shape(
        "dict", (("a", TENSOR), (None, TENSOR))
    ),
    "(h[0].detach(), h[1])": Shape("tuple", ((0, TENSOR), (1, NONE))),
    "type(h)(a=h.a.detach(), b=h.b)": Shape("record", (("a", TENSOR), ("b", NONE))),
}


@pytest.mark.parametrize("code", SHAPES)
def test_a_state_is_detached_in_its_own_shape(code):
    assert detach.rebinding("h", SHAPES[code]) == f"h = {code}"
    assert detach.rebinding("h", SHAPES[code], True) == f"h = None if h is None else {code}"


def test_a_place_is_spelled_as_it_was_given():
    assert idioms.path("a", "b", ('é"',), (-1,)) == 'a.b["é\\""][-1]'
    assert idioms.set_to_none("a[\r\n  'k']") == "a[\r\n  'k'] = None"
    assert idioms.called("a or b", "clear") == "(a or b).clear()"


@pytest.mark.parametrize("code", ["*a", "a.class", "a" + ".b" * 200])
def test_what_is_no_value_or_too_deep_is_refused(code):
    with pytest.raises(CannotRewriteError):
        idioms.called(code, "clear")


def test_expressions_are_replaced():
    def parameters(page):
        return idioms.named_parameters(page, page.call("n"), page.find("n", ast.Name))

    expect("n.state_dict()", parameters, "dict(n.named_parameters())")
    expect("f(x)", lambda p: [idioms.rename(p, p.call("f").func, "t", "g")], "t.g(x)")
    expect(
        "f(x)",
        lambda p: idioms.rows_by_index(p, p.find("x", ast.Name)),
        "f([x[row] for row in range(x.shape[0])])",
    )
    expect(
        "np.mean(xs)",
        lambda p: reconnect.reduce_stack(p, p.call("np"), "torch", "mean"),
        "torch.stack(xs).reshape([-1]).mean()",
    )


def test_other_codemods_take_the_new_code():
    expect(
        "f()",
        lambda p: arguments.assign(p, p.call("f"), "inputs", idioms.trained_parameters("o")),
        'f(inputs=[p for group in o.param_groups for p in group["params"] if p.requires_grad])',
    )
    expect(
        "if c:\n    f()",
        lambda p: reorder.wrap(p, [p.stmt("f")], idioms.no_grad("t")),
        "if c:\n    with t.no_grad():\n        f()",
    )
    expect(
        "a = (  # why\n    0)",
        lambda p: reorder.insert_after(p, p.stmt("a"), idioms.restated(p, p.stmt("a"))),
        "a = (  # why\n    0)\na = 0",
    )
