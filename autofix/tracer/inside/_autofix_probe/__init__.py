"""The part of the tracer that lives inside the traced process."""

from __future__ import annotations

import os
from typing import Any

from . import errors
from .channel import FOLDER_VARIABLE, Channel
from .patching import after_import


def start() -> None:
    folder = os.environ.get(FOLDER_VARIABLE, "")
    if not os.path.isdir(folder):
        return  # a process that outlived the run
    channel = Channel(folder)
    errors.install(channel)
    if channel.rerun:
        from . import overlay, seeds, twins

        twins.install(channel.rerun["twins"])
        seeds.install()
        overlay.install(channel.rerun["texts"])
    elif channel.repairing:
        from . import folders

        folders.install(channel)

    def trace_torch(_: Any) -> None:
        from . import in_torch

        in_torch.install(channel)

    def trace_paddle(paddle: Any) -> None:
        from . import in_paddle

        in_paddle.install(paddle, channel)

    after_import("torch", trace_torch, essential=bool(channel.rerun))
    after_import("paddle", trace_paddle, essential=bool(channel.rerun))
