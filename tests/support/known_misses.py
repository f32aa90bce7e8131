import pytest


def expecting(names, failures):
    """Test parameters in which each of `failures`, {name: reason}, is a strict xfail."""
    return [
        pytest.param(name, marks=pytest.mark.xfail(reason=failures[name], strict=True))
        if name in failures
        else name
        for name in names
    ]
