"""Runs a tensor program under real torch, as written or as if it were written out of place."""

import re
from dataclasses import dataclass

import torch
from torch.overrides import TorchFunctionMode

FAULTS = (
    "modified by an inplace operation",
    "backward through the graph a second time",
    "leaf Variable that requires grad is being used in an in-place operation",
    "is a view and is being modified inplace",
    "is a view and its base or another view of its base has been modified inplace",
    "refers to a single memory location",
)
SPLITS = {"chunk", "split", "split_with_sizes", "unbind"}
# These read other elements than the one they write, so `x.addmm_(x, x)` has no defined value.
NOT_ELEMENTWISE = re.compile(r"(.*mm|addmv|addr|.*scatter.*|index_.*|put)_")


@dataclass
class Run:
    names: dict
    error: Exception | None
    leaves: list
    printed: list

    @property
    def is_fault(self):
        return any(message in str(self.error) for message in FAULTS)

    def results(self):
        """The loss, what was printed, and the gradient of each leaf and layer, or zero."""
        layers = [value for value in self.names.values() if isinstance(value, torch.nn.Module)]
        leaves = self.leaves + [p for layer in layers for p in layer.parameters()]
        gradients = [torch.zeros_like(leaf) if leaf.grad is None else leaf.grad for leaf in leaves]
        return [self.names["loss"].detach(), *map(torch.as_tensor, self.printed), *gradients]


class AsWritten(TorchFunctionMode):
    """Notes each leaf where it is made, since a repair may bind its name to something else."""

    def __init__(self):
        super().__init__()
        self.leaves = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if NOT_ELEMENTWISE.fullmatch(function.__name__):
            target, *others = (a.untyped_storage().data_ptr() for a in args if torch.is_tensor(a))
            if target in others:
                raise ValueError("the kernel would read what it is writing")
        result = function(*args, **(kwargs or {}))
        if function is torch.rand and result.requires_grad:
            self.leaves.append(result)
        return result


class OutOfPlace(AsWritten):
    """Lifts autograd's limits on writes, and leaves every write visible to its aliases."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is torch.Tensor.backward:
            kwargs = {**kwargs, "retain_graph": True}
        result = super().__torch_function__(function, types, args, kwargs)
        if function is torch.rand and result.requires_grad:
            return result.clone()
        if function.__name__ in SPLITS:
            base = args[0]
            return tuple(base.as_strided(p.shape, p.stride(), p.storage_offset()) for p in result)
        return result


def run(source, mode=AsWritten):
    printed = []
    names = {"__name__": "__main__", "print": lambda *values: printed.extend(values)}
    torch.default_generator.manual_seed(0)
    with mode() as watcher:
        try:
            exec(compile(source, "program.py", "exec"), names)
        except Exception as error:
            return Run(names, error, watcher.leaves, printed)
    return Run(names, None, watcher.leaves, printed)


def run_out_of_place(source):
    """The reference for a repair: clone on save.

    Backward reads each saved tensor as it was when it was saved, which is what a purely functional
    program would give it, while later reads through any alias still see the write. Leaves are
    cloned where they are made, pieces are plain views, and graphs are kept. Only a write to an
    expanded tensor has no meaning, and still raises.
    """

    def pack(tensor):
        return tensor.detach(), tensor._version, tensor.detach().clone()

    def unpack(saved):
        live, version, copy = saved
        # Some kernels save a buffer before they fill it, so prefer the tensor itself.
        return live if live._version == version else copy

    with torch.autograd.graph.saved_tensors_hooks(pack, unpack):
        return run(source, OutOfPlace)


def agree(first, second):
    # Half precision rounds a sum differently when its terms come in another order.
    is_half = any(getattr(each, "dtype", None) == torch.half for each in first.names.values())
    tolerance = 1e-2 if is_half else 1e-4
    return all(
        (a.shape, a.dtype) == (b.shape, b.dtype)
        and torch.allclose(a, b, rtol=10 * tolerance, atol=tolerance, equal_nan=True)
        for a, b in zip(first.results(), second.results(), strict=True)
    )
