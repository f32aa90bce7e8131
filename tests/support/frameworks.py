"""torch and Paddle come late to a new Python. A test that runs one is skipped without it."""

from importlib.util import find_spec

import pytest


def require(framework):
    """Unlike `pytest.importorskip`, this spares the import, and a broken install still fails."""
    if find_spec(framework) is None:
        pytest.skip(f"needs {framework}, which is not installed", allow_module_level=True)
