"""Paddle's operations cannot be traced, so its errors go to the log reader.

They hold a traceback of the forward pass, which the launcher turns on.
"""

from __future__ import annotations

import importlib
from typing import Any

from . import errors, stacks
from .channel import Channel
from .gradients import FREQUENCIES, Optimizers, Sketch
from .patching import wrap


def install(paddle: Any, channel: Channel) -> None:
    if not hasattr(paddle, "optimizer"):
        return  # the user's own module of that name
    stacks.add_library(paddle)
    channel.send("framework", name="paddle", version=paddle.__version__, traced=False)
    optimizers = Optimizers(channel, _sketches)

    def note_optimizer(init: Any, optimizer: Any, *args: Any, **kwargs: Any) -> None:
        init(optimizer, *args, **kwargs)
        for method in ("step", "minimize"):
            optimizers.watch(optimizer, method, lambda optimizer, closure, step: step())

    def backward(run: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            result = run(*args, **kwargs)
        except Exception as error:
            log = f"PaddlePaddle {paddle.__version__}\n{errors.as_log(error)}"
            channel.send_fault("error", log=log)
            raise
        optimizers.after_backward(list)
        return result

    for kind in (paddle.optimizer.Optimizer, paddle.optimizer.AdamW):  # AdamW skips its base's
        wrap(kind, "__init__", note_optimizer)
    wrap(paddle.Tensor, "backward", backward)


def _sketches(optimizer: Any) -> list[Sketch]:
    entries = optimizer._parameter_list or []
    groups = (entry["params"] if isinstance(entry, dict) else [entry] for entry in entries)
    return [_sketch(weight.grad) for group in groups for weight in group]


def _sketch(gradient: Any) -> Sketch:
    numpy = importlib.import_module("numpy")
    flat = numpy.zeros(1) if gradient is None else numpy.array(gradient, dtype="float64").ravel()
    positions = numpy.arange(flat.size)
    projections = (flat @ numpy.cos(positions * frequency) for frequency in FREQUENCIES)
    return [float(number) for number in (numpy.linalg.norm(flat), *projections)]
