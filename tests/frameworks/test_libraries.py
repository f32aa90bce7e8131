"""Libraries that are not installed."""

import pytest

from tests.support.programs import check

NECK = """\
from mmcv.cnn import ConvModule
from mmcv.runner import BaseModule, ModuleList

class Neck(BaseModule):
    def __init__(self, **options):
        super().__init__(init_cfg=None)
        self.convs = ModuleList([ConvModule(4, 4, 1{options})])

    def forward(self, x):
        h = self.convs[0](x{switch})
        h += x
        return h
"""


@pytest.mark.parametrize(
    ("options", "switch", "is_faulty"),
    [
        ("", "", True),
        (", act_cfg=dict(type='Sigmoid')", "", True),
        (", act_cfg=None, norm_cfg=dict(type='BN')", "", False),
        (", act_cfg=dict(type='GELU')", "", False),
        (", order=('act', 'conv', 'norm'), inplace=False", "", False),
        (", act_cfg=options['act']", "", False),
        ("", ", activate=False", False),
    ],
)
def test_a_conv_module_ends_in_the_activation_that_it_is_given(options, switch, is_faulty):
    text = NECK.format(options=options, switch=switch)
    assert [each.span.line for each in check({"main.py": text}).findings] == [11] * is_faulty


def test_networks_in_a_munch_are_followed():
    text = """\
import torch
from munch import Munch
nets = Munch(a=torch.nn.Linear(2, 2))
nets.b = torch.nn.Tanh()
h = nets["b"](nets.a(torch.ones(2)))
h += 1
h.sum().backward()
"""
    assert [each.span.line for each in check({"main.py": text}).findings] == [6]


CONVOLUTION = """\
import torch
from torch_geometric.nn import MessagePassing

class Convolution(MessagePassing):
    def forward(self, x, edges):
        return self.propagate(edges, x=x, scale=2)

    def message(self, x_i, x_j, scale):
        {message}
        return h

x = torch.nn.Linear(2, 2)(torch.ones(3, 2)).relu()
Convolution()(x, torch.tensor([[0], [1]])).sum().backward()
"""


@pytest.mark.parametrize(
    ("message", "lines"),
    [("h = (x_i - x_j).exp(); h *= scale", [9]), ("h = x_j; h *= scale", [])],
)
def test_messages_are_made_from_copies_of_the_features(message, lines):
    findings = check({"main.py": CONVOLUTION.format(message=message)}).findings
    assert [each.span.line for each in findings] == lines
