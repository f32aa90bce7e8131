"""Keeps Python's cycle collector away from syntax trees, which are large and have no cycles."""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# More allocations than most files take to parse.
THRESHOLDS = 700_000, 3, 3
GROWTH_BEFORE_A_SWEEP = 1.5

_blocks_in_use: int | None = None  # at the first check, or after the last sweep


def restrain() -> None:
    gc.set_threshold(*THRESHOLDS)


@contextmanager
def restrained() -> Iterator[None]:
    before = gc.get_threshold()
    restrain()
    _sweep_after_earlier_checks()
    try:
        yield
    finally:
        gc.unfreeze()
        gc.set_threshold(*before)


def _sweep_after_earlier_checks() -> None:
    """Python does not count what was kept, so it would never collect what a check leaves.

    This is not done at the end of a check, where most processes are about to exit.
    """
    global _blocks_in_use
    if _blocks_in_use is None:
        _blocks_in_use = sys.getallocatedblocks()
    elif sys.getallocatedblocks() >= _blocks_in_use * GROWTH_BEFORE_A_SWEEP:
        gc.collect()
        _blocks_in_use = sys.getallocatedblocks()
