"""The programs that the editor and notebook tests work on."""

import ast
import json
import shutil
from pathlib import Path

from tests.support.programs import ORIGINAL

CHECKOUT = Path(__file__).parents[2]
CASES = CHECKOUT / "fixtures/cases"
FOUNDING = (
    "adjacency-argument-mutated",
    "both-losses-then-both-updates",
    "dcgan-reuses-fake-output",
    "detached-fake-but-critic-steps-first",
    "relu-output-added-in-place",
)
FAULTY = [name for name, case in ORIGINAL.items() if case.is_faulty]

MODEL = """\
import torch
from torch import nn


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.dense = nn.Linear(4, 4)
        self.act = nn.ReLU()

    def forward(self, x):
        h = self.act(self.dense(x))
        h += x
        return h
"""
LOOP = """\
net = Block()
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for step in range(3):
    loss = net(torch.ones(2, 4)).sum()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""
TRAIN = f"import torch\nfrom model import Block\n\n{LOOP}"
# It runs and trains wrongly, so its repair is unsafe.
UNCLEARED = MODEL.replace("h += x", "h = h + x") + LOOP.replace("    optimizer.zero_grad()\n", "")

_MAGICS = ("%load_ext autoreload", "!echo 'x += 1'", "names = %who_ls\n%config Completer")


def repaired(text):
    return text.replace("h += x", "h = h + x")


def copy_case(name, folder):
    return Path(shutil.copytree(CASES / name / "input", folder))


def contents(folder):
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*.py")}


def cells_of(name, version="input"):
    """A case's modules as one notebook: a cell for each definition or loop, and magics between."""
    files = {f.stem: f for each in ("input", version) for f in (CASES / name / each).glob("*.py")}
    cells = ["import torch\n%time torch.manual_seed(0)"]
    for stem in sorted(files, key=lambda stem: (stem != "settings", stem == "main", stem)):
        text = files[stem].read_text("utf-8").replace("settings.opts", "opts")
        lines, done, is_open = text.splitlines(keepends=True), 0, False
        for statement in ast.parse(text).body:
            code, done = "".join(lines[done : statement.end_lineno]), statement.end_lineno
            if getattr(statement, "module", None) in files or code.strip() == "import settings":
                continue
            if is_open and not hasattr(statement, "body"):
                cells[-1] += f"\n{code.rstrip()}"
                continue
            timed = "%%time\n" if isinstance(statement, ast.For) and len(cells) % 4 == 1 else ""
            cells += [_MAGICS[len(cells) % 3], timed + code.strip()]
            is_open = not hasattr(statement, "body")
    return cells


def notebook(cells):
    """As Jupyter saves it. A source that starts with `Prose` makes a Markdown cell."""
    records = [
        {"cell_type": "markdown"}
        if source.startswith("Prose")
        else {"cell_type": "code", "execution_count": None, "outputs": []}
        for source in cells
    ]
    for number, (record, source) in enumerate(zip(records, cells, strict=True)):
        record |= {"id": f"c{number}", "metadata": {}, "source": source.splitlines(keepends=True)}
    return {"cells": records, "metadata": {}, "nbformat": 4, "nbformat_minor": 5}


def save_notebook(file, cells):
    file.write_bytes(json.dumps(notebook(cells), indent=1, ensure_ascii=False).encode() + b"\n")
    return file


def sources(file):
    return ["".join(cell["source"]) for cell in json.loads(file.read_bytes())["cells"]]
