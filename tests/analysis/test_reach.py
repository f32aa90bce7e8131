"""The analysis reaches a write through imports, wrappers and awkward control flow.

Each program has `shift` write into the result of ACTIVATION. After `exp`, which keeps its result
for backward, that is a fault. After `neg` it is right. `shift` alone shows neither.
"""

import pytest

from tests.support.programs import LIBRARY, check, files_in, repair

SHIFT = "def shift(x):\n    x += 1\n    return x\n"
REPAIRED_SHIFT = "def shift(x):\n    x = x + 1\n    return x\n"
START = "import torch\nweight = torch.ones(3, requires_grad=True)\n"
TRAIN = START + "shift(weight.ACTIVATION()).sum().backward()\n"
NET = f"""\
import torch
{SHIFT}
class Net(torch.nn.Module):
    def __init__(self, activation):
        super().__init__()
        self.layer, self.activation = torch.nn.Linear(2, 2), activation
    def forward(self, x):
        return shift(self.activation(self.layer(x))).sum()
net, x = Net(torch.ACTIVATION), torch.ones(1, 2, requires_grad=True)
"""

PROGRAMS = {
    "src layout": """
        # file: pyproject.toml
        # file: scripts/train.py
        from kit.ops import shift
        TRAIN
        # file: src/kit/__init__.py
        # file: src/kit/ops.py
        SHIFT
    """,
    "sys.path by os.path": """
        import os, sys
        sys.path.insert(0, os.path.join(os.path.dirname(__file__), "third", "party"))
        from ops import shift
        TRAIN
        # file: third/party/ops.py
        SHIFT
    """,
    "sys.path by pathlib": """
        import sys
        from pathlib import Path
        sys.path.append(str(Path(__file__).resolve().parent / "extra"))
        from ops import shift
        TRAIN
        # file: extra/ops.py
        SHIFT
    """,
    "relative imports and re-exports": """
        from kit import shift
        TRAIN
        # file: kit/__init__.py
        from .inner import *
        # file: kit/inner/__init__.py
        from ..ops import shift as moved
        shift = moved
        # file: kit/ops.py
        SHIFT
    """,
    "import cycle": """
        from first import shift
        TRAIN
        # file: first.py
        import second
        def shift(x):
            return second.shift(x)
        # file: second.py
        import first
        SHIFT
    """,
    "registry filled by a decorator": """
        import ops
        from registry import TABLE
        shift = TABLE["shift"]
        TRAIN
        # file: registry.py
        TABLE = {}
        def register(function):
            TABLE[function.__name__] = function
            return function
        # file: ops.py
        from registry import register
        @register
        SHIFT
    """,
    "registry of classes": """
        class Registry:
            def __init__(self):
                self.kinds = {}
            def register(self, name):
                def add(kind):
                    self.kinds[name] = kind
                    return kind
                return add
            def build(self, settings):
                return self.kinds[settings.pop("type")](**settings)
        LAYERS = Registry()
        SHIFT
        @LAYERS.register("shifter")
        class Shifter:
            def __call__(self, x):
                return shift(x)
        START
        LAYERS.build({"type": "shifter"})(weight.ACTIVATION()).sum().backward()
    """,
    "recursion": """
        SHIFT
        def descend(x, depth):
            return shift(x) if depth == 0 else descend(x, depth - 1)
        START
        descend(weight.ACTIVATION(), 2).sum().backward()
    """,
    "after recursion of unknown depth": """
        def walk(node):
            return 1 + sum(walk(child) for child in node.children) + walk(node.next) if node else 0
        import trees
        print(walk(trees.load()))
        SHIFT
        TRAIN
    """,
    "after thirty ifs": "import flags\nSHIFT\nSTART\nhidden = weight * 2\n"
    + "".join(f"if flags.use_{n}:\n    hidden = hidden * {n + 2}\n" for n in range(30))
    + "shift(hidden.ACTIVATION()).sum().backward()\n",
    "DistributedDataParallel": """
        NET
        from torch.nn.parallel import DistributedDataParallel as DDP
        DDP(net.to(0), device_ids=[0])(x).backward()
    """,
    "torch.compile": "NET\ntorch.compile(net, backend='eager')(x).backward()\n",
    "checkpoint": """
        NET
        from torch.utils.checkpoint import checkpoint
        checkpoint(net, x, use_reentrant=True).backward()
    """,
    "Accelerate": """
        NET
        from accelerate import Accelerator
        accelerator = Accelerator()
        net, optimizer = accelerator.prepare(net, torch.optim.SGD(net.parameters(), lr=0.1))
        accelerator.backward(net(x))
        optimizer.step()
    """,
    "Lightning": """
        NET
        import lightning
        class Task(lightning.LightningModule):
            def __init__(self, net):
                super().__init__()
                self.net = net
            def training_step(self, batch, index):
                return {"loss": self.net(batch)}
            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), lr=0.1)
        lightning.Trainer().fit(Task(net))
    """,
}
USES_A_LIBRARY = f"""
    from zoo.layers import shift
    TRAIN
    # file: {LIBRARY}/zoo/__init__.py
    # file: {LIBRARY}/zoo/layers.py
    SHIFT
"""


def filled(template, activation, shift=SHIFT):
    program = files_in(template)
    pieces = {"NET": NET.replace(SHIFT, shift), "TRAIN": TRAIN, "START": START, "SHIFT": shift}
    for word, piece in (pieces | {"ACTIVATION": activation}).items():
        program = {name: text.replace(word, piece) for name, text in program.items()}
    return program


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_fault_is_repaired_where_it_is_written(name):
    outcome = repair(filled(PROGRAMS[name], "exp"))
    assert outcome.rules == {"saved-tensor-overwritten"}
    assert outcome.repaired == filled(PROGRAMS[name], "exp", REPAIRED_SHIFT)
    assert outcome.remaining == ()


@pytest.mark.parametrize(
    "template", [*PROGRAMS.values(), USES_A_LIBRARY], ids=[*PROGRAMS, "library"]
)
def test_its_near_miss_has_no_finding(template):
    report = check(filled(template, "neg"))
    assert report.findings == ()
    assert report.coverage.entries_out_of_budget == 0


def test_a_library_is_read_and_never_edited():
    program = filled(USES_A_LIBRARY, "exp")
    outcome = repair(program)
    assert outcome.rules == {"saved-tensor-overwritten"}
    assert all(finding.span.path.endswith("main.py") for finding in outcome.findings)
    cloned = program["main.py"].replace("weight.exp()", "weight.exp().clone()")
    assert outcome.repaired == program | {"main.py": cloned}


def test_a_setting_read_through_an_unseen_network_has_no_graph():
    program = """\
import torch
from elsewhere import build

model = build()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
scale = 0.5 * model.options.get("scale", 1.0)
for batch in torch.rand(3, 2):
    optimizer.zero_grad()
    (model(batch).sum() * scale).backward()
    optimizer.step()
"""
    assert repair({"main.py": program}).findings == ()
    misplaced = program.replace('model.options.get("scale", 1.0)', "model(torch.rand(2))")
    assert [each.rule for each in repair({"main.py": misplaced}).findings] == ["graph-freed"]
