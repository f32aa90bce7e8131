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
