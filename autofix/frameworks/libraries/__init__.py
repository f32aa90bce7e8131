"""Small models of libraries that are often not installed where autofix runs."""

from autofix.frameworks.libraries import mmcv, munch

__all__ = ["mmcv", "munch"]
