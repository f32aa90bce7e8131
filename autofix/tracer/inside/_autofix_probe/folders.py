"""Report the folders that the user's own run makes, so that a rerun can be spared them."""

from __future__ import annotations

import functools
import os
from typing import Any

from .channel import Channel


def install(channel: Channel) -> None:
    original = os.mkdir

    def mkdir(path: Any, *args: Any, **kwargs: Any) -> None:
        original(path, *args, **kwargs)
        if kwargs.get("dir_fd") is None:
            channel.send("new folder", path=os.path.realpath(os.fsdecode(path)))

    # Before 3.11 pathlib keeps it in a class, where a plain function would become a method.
    os.mkdir = functools.partial(mkdir)
