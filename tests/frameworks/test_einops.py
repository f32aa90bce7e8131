import pytest

from tests.support.programs import check


@pytest.mark.parametrize(
    ("source", "pattern", "is_view"),
    [
        ("hidden", "a b c -> c a b", True),
        ("hidden", "a b c -> (a b) c", True),
        ("hidden", "... c -> ... c ()", True),
        ("hidden", "a b c -> (b a) c", False),
        ("hidden", "a b c -> b (a c)", False),
        ("hidden.transpose(0, 1)", "a b c -> (a b) c", False),
    ],
)
def test_a_write_reaches_the_source_only_through_a_view(source, pattern, is_view):
    program = f"""\
import torch
from einops import rearrange
hidden = torch.rand(2, 3, 4, requires_grad=True).exp()
result = rearrange({source}, "{pattern}")
result *= 2
result.sum().backward()
"""
    assert bool(check({"main.py": program}).findings) == is_view
