"""Comments, prose and the spelling of a name decide nothing."""

import pytest

from autofix.execution.entry_points import may_train, takes_input, takes_tensor
from autofix.source.parsing import Source
from tests.support.programs import check

NETWORK = """\
import torch
from torch import nn
class Net(nn.Module):
    def forward(self, x):
        h = nn.Linear(2, 2)(x).exp()
        h += 1
        return h
"""
MOVED = """\
import torch
from options import target
weight = torch.ones(3, requires_grad=True).to(target)
optimizer = torch.optim.SGD([weight])
for _ in range(9):
    optimizer.zero_grad()
    (weight * 2).sum().backward()
    optimizer.step()
"""


def rules(text, **others):
    files = {"main.py": text} | {f"{name}.py": each for name, each in others.items()}
    return [finding.rule for finding in check(files).findings]


@pytest.mark.parametrize(
    "words", ["# ported from paddle", "'import paddle'", "# no cuda here", "# loss.backward()"]
)
@pytest.mark.parametrize(("text", "found"), [(NETWORK, 1), (MOVED, 0)], ids=["network", "moved"])
def test_prose_changes_no_finding(text, found, words):
    assert len(rules(f"{text}{words}\n")) == found


@pytest.mark.parametrize(
    ("text", "framework"),
    [
        ("import paddle.nn as nn", "paddle"),
        ("import os, paddle", "paddle"),
        ("def f():\n    from  paddle import nn", "paddle"),
        ("import paddleocr", "torch"),
        ("from .paddle import convert", "torch"),
        ("import paddle, torch\ntorch.save(torch.ones(1), paddle.a)", "torch"),
        ("import paddle as p, torch\np.save(p.ones(1), torch.a)", "paddle"),
    ],
)
def test_the_framework_is_the_one_that_is_imported_and_used(text, framework):
    assert Source("main.py", text).framework == framework


@pytest.mark.parametrize(
    ("text", "uses_gpu"),
    [
        ("x.cuda()", True),
        ("device = 'cuda' if fast else 'cpu'", True),
        ("x.to(f'cuda:{rank}')", True),
        ("x.to('cuda:%d' % rank)", True),
        ("torch.cuda.set_device(rank)", True),
        ("@on('cuda:0')\ndef f(): ...", True),
        ("print('cuda is not needed')", False),
        ("barracuda = 1  # x.cuda()", False),
        ("torch.cuda.manual_seed(0)", False),
    ],
)
def test_a_gpu_is_used_where_code_asks_for_one(text, uses_gpu):
    assert Source("main.py", text).uses_gpu == uses_gpu


@pytest.mark.parametrize(
    "text",
    [
        "main ()",
        "jobs[0].run()",
        "(main)()",
        "fast and main()",
        "import a; a.main()",
        "if __name__ == NAME:\n    main()",
        "def f():\n    loss.backward ()",
    ],
)
def test_no_spelling_hides_a_program(text):
    assert may_train(text)


def test_a_network_is_found_whatever_words_its_file_holds():
    base = "from torch import nn\nfrom torch.nn import Module as Base\n"
    text = "from base import Base, nn\n" + NETWORK.partition("nn\n")[2].replace("nn.Module", "Base")
    assert rules(text.replace("forward", "__call__"), base=base) == ["saved-tensor-overwritten"]


@pytest.mark.parametrize(
    ("annotation", "is_input", "is_tensor"),
    [
        ("torch.Tensor", True, True),
        ("'torch.FloatTensor'", True, True),
        ("TensorDict", True, False),
        ("list[Tensor]", True, False),
        ("LongformerOutput", True, False),
        ("Optional[torch.LongTensor]", False, False),
    ],
)
def test_an_annotation_is_read_by_whole_names(annotation, is_input, is_tensor):
    (parameter,) = Source("main.py", f"def f(x: {annotation}): ...").tree.body[0].args.args
    assert (takes_input(parameter), takes_tensor(parameter)) == (is_input, is_tensor)


@pytest.mark.parametrize(("function", "found"), [("isqrt", ["gradient-cut"]), ("isnan", [])])
def test_a_function_is_not_known_by_the_start_of_its_name(function, found):
    text = f"""\
import math, torch
weight = torch.ones(1, requires_grad=True)
torch.tensor(math.{function}(weight * 2), requires_grad=True).backward()
torch.optim.SGD([weight]).step()
"""
    assert rules(text) == found
