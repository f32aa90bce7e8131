"""Codemods that work inside a statement. None stands for a refusal."""

import ast
import itertools
import sys

import pytest

from codemods import arguments, clone, detach, out_of_place, reconnect
from tests.codemods.rewriting import expect, rewritten, table

OPERATORS = ["+", "-", "*", "/", "//", "%", "@", "**", "&", "|", "^", "<<", ">>"]
T_STRING = pytest.param(
    "t'{x.a}'", marks=pytest.mark.skipif(sys.version_info < (3, 14), reason="needs Python 3.14")
)


def expand(page):
    return out_of_place.expand_operator(page, page.find("", ast.AugAssign))


def test_an_expanded_operator_keeps_its_operand_whole():
    others = ["-a", "not a", "a < b", "a or b", "a if b else c", "a, b", "(a := b)", "lambda: a"]
    for sign, operand in itertools.product(OPERATORS, [*(f"a {s} b" for s in OPERATORS), *others]):
        result = rewritten(f"x {sign}= {operand}", expand)
        assert ast.dump(ast.parse(result)) == ast.dump(ast.parse(f"x = x {sign} ({operand})"))


@table(
    ("x += a * b", "x = x + a * b"),
    ("x -= a - b", "x = x - (a - b)"),
    ("x *= (a + b)", "x = x * (a + b)"),
    ("x+=1  # why", "x=x+1  # why"),
    ("self.h[i] /= n", "self.h[i] = self.h[i] / n"),
    ("if a:\n    x += f(\n        b,  # c\n    )", "if a:\n    x = x + f(\n        b,  # c\n    )"),
    ("x += \\\n    a", "x = x + \\\n    a"),
    ("x *= a + \\\n    b", "x = x * (a + \\\n    b)"),
    ("s = '损失😀'; é += 1; t = 2", "s = '损失😀'; é = é + 1; t = 2"),
    ("x[next(i)] += 1", None),
    ("f().x += 1", None),
    ("x[  # c\n    i] += 1", "x[  # c\n    i] = x[i] + 1"),
    ("x += a,", "x = x + (a,)"),
)
def test_expand_operator(before, after):
    expect(before, expand, after)


@table(
    ("x.add_(y)", "x = x.add(y)"),
    ("z = x.add_(y)", "z = x.add(y)"),
    ("x.add_(y).relu_()", "x = x.add(y).relu_()"),
    ("x.mul_(2).add_(y)", "x = x.mul_(2).add(y)"),
    ("x.add_(\n    y,  # c\n)", "x = x.add(\n    y,  # c\n)"),
    ("(x\n    .add_(y))", "x = (x\n    .add(y))"),
    ("(a\n    .x\n    .add_(y))", "a.x = (a\n    .x\n    .add(y))"),
    ("print('é'); x.add_(y)", "print('é'); x = x.add(y)"),
    ("f().add_(y)", None),
    ("f(x.add_(y).coef_)", "f(x.add(y).coef_)"),
    ("x.add_(y).__len__()", "x.add(y).__len__()"),
)
def test_drop_underscore(before, after):
    def codemod(page):
        calls = (node for node in ast.walk(page.tree) if isinstance(node, ast.Call))
        call = next(call for call in calls if getattr(call.func, "attr", "") == "add_")
        return out_of_place.drop_underscore(page, call, call.func.value)

    expect(before, codemod, after)


@pytest.mark.parametrize(("codemod", "method"), [(clone, "clone"), (detach, "detach")])
@table(
    ("f(x)", "f(x.M())"),
    ("f(x[0].y(1))", "f(x[0].y(1).M())"),
    ("f(a + b)", "f((a + b).M())"),
    ("f(-a)", "f((-a).M())"),
    ("f(a if b else c)", "f((a if b else c).M())"),
    ("f(a  # c\n    + b)", "f((a  # c\n    + b).M())"),
    ("f('生成😀', x)", "f('生成😀', x.M())"),
    ("f(*xs)", None),
    ("f(x for x in xs)", None),
    ("f((a, b))", None),
)
def test_a_method_at_a_use(codemod, method, before, after):
    after = after and after.replace("M", method)
    expect(before, lambda page: codemod.at_use(page, page.call("f").args[-1]), after)


@table(
    ("f()", "f(keep=True)"),
    ("f(a)", "f(a, keep=True)"),
    ("f('é', keep = False)", "f('é', keep = True)"),
    ("f(a, False)", "f(a, True)"),
    ("f(\n    a,\n)", "f(\n    a, keep=True,\n)"),
    ("f(\n    a  # c\n)", "f(\n    a, keep=True  # c\n)"),
    ("f(**options)", None),
    ("f(*rest)", None),
    ("f(a for a in b)", None),
    ("f(keep=a  # c\n    or b)", None),
)
def test_assign_an_argument(before, after):
    expect(before, lambda page: arguments.assign(page, page.call("f"), "keep", True, 1), after)


@table(
    ("f(inplace=True)", "f()"),
    ("f(x, True)", "f(x)"),
    ("f('é', inplace=True, p=1)", "f('é', p=1)"),
    ("f(x, True, 2)", "f(x, False, 2)"),
    ("f(x, inplace=flag)", "f(x, inplace=False)"),
    ("f('#', inplace=True)", "f('#')"),
    ("f(\n    x,\n    inplace=True,\n)", "f(\n    x,\n)"),
    ("f(\n    x,\n    inplace=True\n)", "f(\n    x\n)"),
    ("f(\n    x,\n    inplace=True,  # c\n)", "f(\n    x,\n    inplace=False,  # c\n)"),
)
def test_switch_off_an_argument(before, after):
    expect(before, lambda page: arguments.switch_off(page, page.call("f"), "inplace", 1), after)


@table(
    ("y = x.data", "y = x"),
    ("y = (a + b).item()", "y = (a + b)"),
    ("é = x.cpu().numpy()", "é = x"),
    ("y = (x  # as in fig. 2\n    .detach())", "y = (x  # as in fig. 2\n    )"),
    ("y = x.to(a.b).detach(  # e.g. this\n)", None),
    ("y = x \\\n    .data\nz = 1", "y = x\nz = 1"),
    ("y = (x\n    .data)", "y = (x)"),
    ("y = (x.detach)()", None),
)
def test_drop_suffix(before, after):
    def codemod(page):
        return reconnect.drop_suffix(page, page.find("", ast.Assign).value, cpu=True)

    expect(before, codemod, after)


@table(
    ("y = tensor(a + b, dtype=t)", "y = a + b"),
    ("y = 2 * tensor(a + b)", "y = 2 * (a + b)"),
    ("y = tensor(x).T", "y = x.T"),
    ("y = tensor(a\n    + b)", "y = (a\n    + b)"),
    ("y = tensor(x\n    .sum())", "y = (x\n    .sum())"),
    ("y = tensor(z := x)", "y = (z := x)"),
    ("y = tensor(*xs)", None),
    ("y = tensor(data=x)", None),
    ("y = tensor(  # c\n    x, '#',  # d\n)", "y = (  # c\n    x  # d\n)"),
    ("y = tensor(x)if c else z", "y = (x)if c else z"),
    ("y = tensor((yield))", "y = (yield)"),
)
def test_unwrap_a_call(before, after):
    expect(before, lambda page: reconnect.unwrap(page, page.call("tensor")), after)


@table(
    ("tensor(parts)", "torch.stack(parts).reshape([-1])"),
    ("tensor([a.item(), b])", "torch.stack([a, b]).reshape([2])"),
    ("tensor([[a], [-1]])", "torch.stack([a, torch.full_like(a, -1)]).reshape([2, 1])"),
    ("tensor([1, 2])", None),
    ("tensor([*parts])", None),
    ("tensor([[a, b], [c]])", None),
    ("tensor([[a], b])", None),
    ("tensor([a.item(0)])", "torch.stack([a.item(0)]).reshape([1])"),
    ("tensor([a,  # c\n    b])", "torch.stack(  # c\n    [a, b]).reshape([2])"),
    ("tensor(parts,  # c\n    dtype=t)", "torch.stack(parts  # c\n    ).reshape([-1])"),
    ("tensor([f(  # c\n), 0])", None),
)
def test_stack_scalars(before, after):
    expect(before, lambda page: reconnect.stack(page, page.call("tensor"), "torch", True), after)


@table(
    ("np.power(x, 2)", "torch.pow(x, 2)"),
    ("np.maximum(x, -1)", "torch.clip(x, min=-1)"),
    ("np.std(x)", None),
    ("np.maximum(x, 0, out=x)", None),
    ("np.sum(x, where=mask)", None),
)
def test_translate_numpy(before, after):
    expect(before, lambda page: reconnect.translate(page, page.call("np"), "torch"), after)


@table(
    ("b[i][j] = 1", "b[i, j] = 1"),
    ("b[i + 1][:2] = 1", "b[i + 1, :2] = 1"),
    ("b[0][j, k] = 1", "b[0, j, k] = 1"),
    ("b[1:][j] = 1", None),
    ("b[None][j] = 1", None),
    ("b['key'][j] = 1", None),
    ("b[i][(j, k)] = 1", None),
)
def test_join_subscripts(before, after):
    expect(before, lambda page: reconnect.join_subscripts(page, page.stmt("b").targets[0]), after)


@pytest.mark.parametrize(
    "code", ["f'{x.a=}'", "f'{x.a}'", "f'{y:{x.a}}'", "match y:\n    case x.a: pass", T_STRING]
)
def test_code_in_an_f_string_or_a_pattern_is_left_alone(code):
    def target(page):
        return next(node for node in ast.walk(page.tree) if isinstance(node, ast.Attribute))

    expect(code, lambda page: detach.at_use(page, target(page)), None)
    expect(code, lambda page: reconnect.drop_suffix(page, target(page)), None)


def test_a_word_after_a_dropped_suffix_stays_apart():
    expect("x.f()if c else y", lambda p: reconnect.drop_suffix(p, p.call("x")), "x if c else y")
