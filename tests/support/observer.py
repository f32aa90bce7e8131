"""`python observer.py FRAMEWORK RECORD` runs ./main.py with fixed seeds.

It writes to RECORD, for each optimizer, the weights and gradients that it held after each step.
"""

import functools
import importlib
import json
import os
import random
import runpy
import sys
from collections import defaultdict

import numpy

histories = defaultdict(list)


def note(optimizer, parameters):
    for parameter in parameters:
        weights = parameter.reshape([-1]).tolist()
        if parameter.grad is None:
            gradients = [0.0] * len(weights)
        else:
            dense = parameter.grad.to_dense() if framework == "torch" else parameter.grad
            gradients = dense.reshape([-1]).tolist()
        histories[optimizer] += weights + gradients


def watch_torch(torch):
    from torch.optim.optimizer import register_optimizer_step_post_hook

    def stepped(optimizer, args, kwargs):
        note(optimizer, (each for group in optimizer.param_groups for each in group["params"]))

    torch.manual_seed(0)
    register_optimizer_step_post_hook(stepped)


def watch_paddle(paddle):
    def watched(update):
        @functools.wraps(update)
        def wrapper(optimizer, *args, **kwargs):
            result = update(optimizer, *args, **kwargs)
            for each in optimizer._parameter_list:
                note(optimizer, each["params"] if isinstance(each, dict) else [each])
            return result

        return wrapper

    paddle.seed(0)
    for kind in {each for each in vars(paddle.optimizer).values() if isinstance(each, type)}:
        for name in vars(kind).keys() & {"step", "minimize"}:
            setattr(kind, name, watched(getattr(kind, name)))


if __name__ == "__main__":
    framework, record = sys.argv[1:]
    random.seed(0)
    numpy.random.seed(0)
    {"torch": watch_torch, "paddle": watch_paddle}[framework](importlib.import_module(framework))
    sys.argv, sys.path[0] = ["main.py"], os.getcwd()
    runpy.run_path("main.py", run_name="__main__")
    with open(record, "w", encoding="utf-8") as file:
        json.dump(list(histories.values()), file)
