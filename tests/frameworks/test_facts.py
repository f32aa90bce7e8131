"""The programs in facts.md: autofix reports just those that the real framework fails on."""

import re
from pathlib import Path

import pytest

from tests.support.frameworks import require
from tests.support.programs import repair

pytestmark = pytest.mark.filterwarnings("ignore")

PRELUDES = {
    "torch": """\
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint
weight, data = torch.rand(4, 4, requires_grad=True), torch.rand(4, 4)
layer = nn.Linear(4, 4)
""",
    "paddle": """\
import paddle
import paddle.nn.functional as F
weight, data = paddle.rand([4, 4]), paddle.rand([4, 4])
weight.stop_gradient = False
""",
}
TABLE = Path(__file__).with_name("facts.md").read_text("utf-8")
PROGRAMS = [
    re.fullmatch(r"(\w+), (\S+): (.+?)\n```diff\n(.*)```\s*", section, re.DOTALL).groups()
    for section in TABLE.split("\n## ")[1:]
]
AUTOGRAD_ERRORS = (
    r"in-?place|second time|TensorWrappers|written-to|Inference tensors|wrong gradient"
)


def side(diff, sign):
    return "".join(line[1:] for line in diff.splitlines(keepends=True) if line[0] in (" ", sign))


@pytest.mark.parametrize(
    ("framework", "rule", "diff"),
    [pytest.param(framework, rule, diff, id=title) for framework, rule, title, diff in PROGRAMS],
)
def test_program(framework, rule, diff):
    require(framework)
    before, after = (PRELUDES[framework] + side(diff, sign) for sign in "-+")
    if rule != "right":
        with pytest.raises(Exception, match=f"(?i){AUTOGRAD_ERRORS}"):
            exec(before, {})
    if rule == "right" or before != after:
        exec(after, {})
    outcome = repair({"main.py": before})
    assert outcome.rules == {rule} - {"right"}
    assert outcome.repaired == {"main.py": after}
