"""Gives meaningless names to all that a program defines. Comments and layout are lost too."""

import ast
from pathlib import PurePosixPath

# Attributes that the frameworks, or Python, also own. A variable of such a name is still renamed.
FIXED_ATTRIBUTES = {
    "backward", "bias", "data", "forward", "grad", "requires_grad", "step", "stop_gradient",
    "weight", "zero_grad",
}  # fmt: skip


def _root(node):
    while isinstance(node, ast.Attribute):
        node = node.value
    return getattr(node, "id", None)


def _last_name(node):
    return getattr(node, "attr", getattr(node, "id", None))


def _is_buffer(node):
    return isinstance(node, ast.Call) and _last_name(node.func) == "register_buffer"


class Renamer(ast.NodeTransformer):
    def __init__(self, program):
        nodes = [node for text in program.values() for node in ast.walk(ast.parse(text))]
        parts = {part for name in program for part in PurePosixPath(name).with_suffix("").parts}
        self.modules = parts - {"main"}
        self.foreign = set()  # imported from outside the program
        self.attributes = set()
        self.parameters = {}  # by the name that a call goes through
        self.fixed = set(FIXED_ATTRIBUTES)
        defined = set(self.modules)
        for node in nodes:
            defined |= self._learn(node)
        self.attributes -= self.fixed
        names = sorted(name for name in defined | self.attributes if not name.startswith("__"))
        # Backwards, so that nothing can lean on the order of names either.
        self.names = {name: f"n{len(names) - index:03}" for index, name in enumerate(names)}

    def _learn(self, node):
        """The plain names that a node defines. Notes its attributes and parameters on the way."""
        match node:
            case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name):
                return {name}
            case ast.FunctionDef(name=name):
                self.parameters.setdefault(name, set()).update(_parameters(node))
                return {name}
            case ast.ClassDef(name=name):
                self.parameters[name] = set()
                for member in node.body:
                    self._learn_member(name, member)
                return {name}
            case ast.Attribute(attr=name, ctx=ast.Store()):
                self.attributes.add(name)
            case ast.Call(args=[ast.Constant(value=str(name)), *_]) if _is_buffer(node):
                self.attributes.add(name)
            case ast.Constant(value=str(flag)) if flag.startswith("--"):
                self.fixed.add(flag[2:].replace("-", "_"))  # argparse makes this attribute
            case ast.Import() | ast.ImportFrom():
                bound = [(alias, alias.asname or alias.name.split(".")[0]) for alias in node.names]
                self.foreign |= {name for alias, name in bound if not self._is_own(node, alias)}
                return {alias.asname for alias in node.names if alias.asname}
        return set()

    def _learn_member(self, owner, member):
        match member:
            case ast.FunctionDef(name="__init__"):
                self.parameters[owner] |= _parameters(member)
            case ast.FunctionDef(name=name) | ast.Assign(targets=[ast.Name(id=name)]):
                self.attributes.add(name)
            case ast.AnnAssign(target=ast.Name(id=name)):
                self.attributes.add(name)
                self.parameters[owner].add(name)

    def _is_own(self, statement, alias):
        module = getattr(statement, "module", alias.name) or ""
        return getattr(statement, "level", 0) > 0 or module.split(".")[0] in self.modules

    def new(self, name):
        return name and ".".join(self.names.get(part, part) for part in name.split("."))

    def _new_attribute(self, name):
        return self.new(name) if name in self.attributes else name

    def rename(self, program):
        return {
            self._new_path(PurePosixPath(name)): ast.unparse(self.visit(ast.parse(text))) + "\n"
            for name, text in program.items()
        }

    def _new_path(self, path):
        parts = path.with_suffix("").parts
        return "/".join(self.new(part) if part in self.modules else part for part in parts) + ".py"

    def visit_Name(self, node):
        return ast.Name(self.new(node.id), node.ctx)

    def visit_arg(self, node):
        node.arg = self.new(node.arg)
        return self.generic_visit(node)

    def visit_Global(self, node):
        return type(node)([self.new(name) for name in node.names])

    visit_Nonlocal = visit_Global

    def visit_FunctionDef(self, node):
        node.name = self.new(node.name)
        return self.generic_visit(node)

    def visit_ClassDef(self, node):
        methods = {each: each.name for each in node.body if isinstance(each, ast.FunctionDef)}
        self.visit_FunctionDef(node)
        for method, name in methods.items():
            method.name = self._new_attribute(name)
        return node

    def visit_Attribute(self, node):
        if getattr(node.value, "id", None) in self.modules and node.attr in self.parameters:
            node.attr = self.new(node.attr)
        elif _root(node) not in self.foreign:
            node.attr = self._new_attribute(node.attr)
        return self.generic_visit(node)

    def visit_Call(self, node):
        if _is_buffer(node):
            node.args[0] = ast.Constant(self._new_attribute(node.args[0].value))
        callee = _last_name(node.func)
        is_layer = callee in (self.attributes if hasattr(node.func, "attr") else self.names)
        own = self.parameters.get(callee, self.parameters.get("forward", ()) if is_layer else ())
        for keyword in node.keywords:
            if keyword.arg in own and _root(node.func) not in self.foreign:
                keyword.arg = self.new(keyword.arg)
        return self.generic_visit(node)

    def visit_Import(self, node):
        own = [alias for alias in node.names if self._is_own(node, alias)]
        for alias in node.names:
            alias.asname = self.new(alias.asname)
        for alias in own:
            alias.name = self.new(alias.name)
        if own and isinstance(node, ast.ImportFrom):
            node.module = self.new(node.module)
        return node

    visit_ImportFrom = visit_Import


def _parameters(function):
    return {each.arg for each in ast.walk(function.args) if isinstance(each, ast.arg)}
