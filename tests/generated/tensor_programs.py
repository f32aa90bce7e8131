"""Small torch programs of operations, views, holders, writes, helpers and backward.

Each statement is tried under real torch as it is drawn, and dropped if it fails for a reason that
is not an autograd fault, such as a wrong shape.
"""

import ast
import textwrap

import torch
from hypothesis import assume
from hypothesis import strategies as st

from tests.generated.catalogue import Template, catalogue, operands
from tests.generated.running import run, run_out_of_place
from tools.tables.samples import CONSTANTS

PRELUDE = """\
from collections import namedtuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

Pair = namedtuple("Pair", "first second")

class Box:
    def __init__(self, tensor):
        self.inner = tensor

    @property
    def tensor(self):
        return self.inner

weight = torch.rand(4, 4, requires_grad=True)
data = torch.rand(4, 4)
h = weight + data
"""
# In these, `a` is any tensor, and `b` any of the same shape.
VIEWS = ["a[0]", "a[1:3]", "a[..., :2]", "a.view(-1)", "a.transpose(0, -1)", "a.unsqueeze(0)"]
VIEWS += ["a.detach()", "a.view_as(a)", "a.chunk(2)", "a.reshape(-1)"]
EVERYDAY = ["a * b", "a / (b + 2)", "a.exp()", "a.relu()", "a**2", "a.softmax(-1)", "a + b"]
ALIASES = ["a", "[a, b][0]", "{'key': a}['key']"]
WRITES = [
    *["a += b", "a -= b", "a *= b", "a /= b + 2", "a += 1", "a *= 2", "a /= 2", "a **= 2"],
    *["a.add_(b)", "a.mul_(0.5)", "a.clamp_(min=0.3)", "a.sigmoid_()", "F.relu(a, inplace=True)"],
    *["a[0] = 0", "a[0] = b[1]", "a[1:] += 1", "a[..., 0] *= 2", "a[a > 0.5] = 0.25"],
    "a.copy_(b)",
]
UNTRACKED_WRITES = [f"with torch.no_grad():\n    {write}" for write in ("a += 1", "a.mul_(0.5)")]
OTHER_DTYPES = ["a.double()", "a.detach().double()", "torch.from_numpy(np.full(a.shape, 0.7))"]
OTHER_DTYPES += ["a.half().exp()", "(a > 0.5).float()", "a.double().sigmoid()"]
# What holds a tensor, and the ways to get at it again.
HOLDERS = {
    "[{}]": ["{}[0]"],
    "({},)": ["{}[0]"],
    "dict(key={})": ["{}['key']"],
    "Pair({}, None)": ["{}.first"],
    "Box({})": ["{}.tensor", "{}.inner"],
    "{}.detach().numpy()": ["{}"],
}
# Functions that keep a running value in their argument, and what each is called for.
STATEFUL = [
    "out = x * state\nstate.mul_(0.5).add_(x.detach())\nreturn out",
    "out = x / (state + 2)\nstate[0] = x.detach()[0]\nreturn out",
    "state *= 0.9\nreturn x * state",
    "out = x * state\nstate += 1\nreturn out + state",
]
FACTORIES = {"rand": "torch.rand", "tensor": "torch.tensor"}
MENUS = {"everyday": EVERYDAY, "view": VIEWS, "alias": ALIASES, "write": WRITES}
MENUS["untracked"] = UNTRACKED_WRITES
MENUS["dtype"] = OTHER_DTYPES
STEPS = ["table"] * 8 + ["write"] * 8 + ["everyday", "view", "dtype", "holder"] * 2
STEPS += ["alias", "untracked", "backward", "state", "second caller"]


@st.composite
def tensor_programs(draw):
    writer = Writer(draw)
    for _ in range(writer.pick(range(6, 13))):
        if not writer.has_fault:
            writer.step()
    source = writer.source + writer.backward("loss") + "\n" + writer.show()
    # Out of place too, since a fault may hide an operation that has no derivative.
    assume(all(not o.error or o.is_fault for o in (run(source), run_out_of_place(source))))
    return source


class Writer:
    def __init__(self, draw):
        self.draw = draw
        self.source = PRELUDE
        self.values = run(PRELUDE).names
        self.has_fault = False  # a write that raises at once: nothing after it would run
        self.count = 0
        self.places = []  # expressions that reach into a holder
        self.helpers = []  # each with the arguments of its first call
        self.passed_twice = []

    def pick(self, options):
        return self.draw(st.sampled_from(options))

    def one_in(self, chances):
        return self.pick(range(chances)) == chances - 1

    def fresh(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def tensors(self, suits=lambda tensor: True):
        return [n for n, value in self.values.items() if torch.is_tensor(value) and suits(value)]

    def recent(self, names):
        """Later names more often, so that statements build on each other."""
        return self.pick([name for at, name in enumerate(names) for _ in range(1 + at)][::-1])

    def add(self, code):
        outcome = run(f"{self.source}{code}\n")
        tensors = [value for value in outcome.names.values() if torch.is_tensor(value)]
        # Faults that raise at once are the easy ones, so most of them are turned down.
        if self.one_in(5) if outcome.is_fault else not outcome.error and all(map(is_tame, tensors)):
            self.source += f"{code}\n"
            self.values = outcome.names | {each: eval(each, outcome.names) for each in self.places}
            self.has_fault |= outcome.is_fault
            return True
        return False

    def step(self):
        kind = self.pick(STEPS)
        if kind == "backward":
            self.add(self.backward(self.fresh("loss"), self.pick(["", "retain_graph=True"])))
            return
        if own := {"holder": self.hold, "state": self.carry, "second caller": self.call}.get(kind):
            own()
            return
        if kind == "table":
            template = self.pick(catalogue()[self.pick(list(catalogue()))])
        else:
            template = Template(self.pick(MENUS[kind]))
        before = self.source, self.values, self.has_fault
        tree, used = self.bind_operands(template)
        is_expression = isinstance(tree.body[0], ast.Expr)
        has_result = is_expression and (kind != "write" or self.one_in(3))
        code = ast.unparse(tree)
        if used and all(map(str.isidentifier, used)) and self.one_in(5):
            code, has_result = self.through_helper(code, used, is_expression)
        if not self.add(self.assignment(code) if has_result else code):
            self.source, self.values, self.has_fault = before

    def hold(self):
        holder, name = self.pick(list(HOLDERS)), self.fresh("holder")
        if self.add(f"{name} = {holder.format(self.recent(self.tensors()))}"):
            self.places.append(place := self.pick(HOLDERS[holder]).format(name))
            self.values[place] = eval(place, self.values)

    def carry(self):
        """A function that updates its argument, called for one pass after another."""
        helper, state, x = self.fresh("helper"), self.fresh("state"), self.fresh("x")
        body = textwrap.indent(self.pick(STATEFUL), "    ")
        self.add(f"def {helper}(x, state):\n{body}\n{state} = torch.rand(4, 4)")
        call = f"{helper}(weight + {x}, {state})"
        if self.add(f"for {x} in range(2):\n    {self.fresh('h')} = {call}.sum()"):
            self.add(f"for {x} in range(2):\n    {call}.sum().backward()")
            self.passed_twice.append(state)

    def call(self):
        """A helper's second caller, which may want its write alone."""
        if self.helpers:
            helper, first = self.pick(self.helpers)
            given = [self.operand("b", {"a": each}) for each in first]
            call = f"{helper}({', '.join(given)})"
            if self.add(self.assignment(call) if self.one_in(2) else call):
                self.passed_twice += given

    def show(self):
        """Values that a repair has to keep. A write that only the next call sees may be hidden."""
        chosen = [each for each in (*self.tensors(), *self.places) if self.one_in(4)]
        shown = ", ".join(dict.fromkeys(chosen + self.passed_twice))
        return f"print({shown})\n"

    def bind_operands(self, template):
        """The template over this program's variables, and the variables that it uses."""
        bound = {}
        if template.layer:
            bound["layer"] = self.fresh("layer")
            self.add(f"{bound['layer']} = {template.layer}{'.eval()' if self.one_in(6) else ''}")
        tree = ast.parse(template.code)
        for node in ast.walk(tree):
            if not isinstance(node, ast.Name):
                continue
            if node.id not in bound and (variable := self.operand(node.id, bound)):
                bound[node.id] = variable
            node.id = (FACTORIES | bound).get(node.id, node.id)
        return tree, list(dict.fromkeys(bound.values()))

    def operand(self, name, bound):
        if name in ("a", "b"):
            other = self.values.get(bound.get("a") or bound.get("b"))
            return self.recent(self.tensors(lambda t: other is None or t.shape == other.shape))
        model = operands().get(name)
        if not torch.is_tensor(model):
            return None
        if name in CONSTANTS:
            if name not in self.values:
                self.add(f"{name} = torch.tensor({CONSTANTS[name]})")
            return name
        if alike := self.tensors(lambda t: (t.shape, t.dtype) == (model.shape, model.dtype)):
            return self.recent(alike)
        origin = self.recent(self.tensors(lambda t: t.dtype == torch.float32))
        variable = self.fresh("h")
        self.add(f"{variable} = torch.rand({tuple(model.shape)}) * {origin}.mean()")
        return variable

    def through_helper(self, code, used, is_expression):
        """Defines a function that does `code`. Gives its call, and whether that has a result."""
        helper, parameters = self.fresh("helper"), ", ".join(used)
        has_result = is_expression or self.one_in(2)
        if has_result:
            code = f"return {code}" if is_expression else f"{code}\nreturn {used[0]}"
        if self.add(f"def {helper}({parameters}):\n{textwrap.indent(code, '    ')}"):
            self.helpers += [(helper, used)] if set(used) <= set(self.tensors()) else []
        return f"{helper}({parameters})", has_result

    def assignment(self, expression):
        """Binds the result: a tuple is unpacked, or one of its items is taken."""
        value = run(f"{self.source}result = {expression}\n").names.get("result")
        if not isinstance(value, tuple | list) or not value:
            return f"{self.fresh('h')} = {expression}"
        if 1 < len(value) <= 4 and self.one_in(2):
            return f"{', '.join(self.fresh('h') for _ in value)} = {expression}"
        return f"{self.fresh('h')} = {expression}[{self.pick(range(len(value)))}]"

    def backward(self, loss, options=""):
        names = self.tensors(lambda t: t.requires_grad and t.is_floating_point() and t.numel())
        terms = dict.fromkeys(self.recent(names) for _ in range(self.pick([4, 3, 6, 8, 1])))
        first, *others = (f"{term}.{self.pick(['sum', 'mean'])}()" for term in terms)
        lines = [f"{loss} = {first}", *(f"{loss} = {loss} + {term}" for term in others)]
        return "\n".join([*lines, f"{loss}.backward({options})"])


def is_tame(tensor):
    """Infinities and NaNs would make any two gradients agree."""
    return tensor.layout == torch.strided and bool(
        (tensor.detach().to(torch.cdouble).abs() < 1e4).all()
    )
