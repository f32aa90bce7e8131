"""The TorchFunctionMode through which every tensor operation passes."""

from __future__ import annotations

import contextlib
from typing import Any, Callable, Iterator

from .tape import MAKER, Call, note_origin, note_write, torch, value_of

Tensor = torch.Tensor
_grad_enabled = torch.is_grad_enabled
compiling: Callable[[], bool] = getattr(
    getattr(torch, "compiler", None), "is_dynamo_compiling", lambda: False
)
_CUTS = {"detach", "detach_", "item", "numpy", "tolist", "tensor", "__float__", "__array__"}
_INERT = {"__set__", "backward", "grad", "dim", "size", "numel", "__len__", "__hash__", "__repr__"}
_DATA = torch.Tensor.data
_MOST_CUTS = 3
_MOST_USES = 8
_LONG = 32


class Tracer(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, on_error: Callable[[Exception, Call, list[Any]], None]) -> None:
        super().__init__()
        self.on_error = on_error
        self.cuts: list[Call] = []  # the last places since a backward where a graph was dropped
        self.stepping = False

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if compiling():
            return func(*args, **kwargs)
        name = getattr(func, "__name__", "")
        if name == "__get__":
            if getattr(func, "__self__", None) is _DATA and args[0].requires_grad:
                self._note_cut(Call("data"))
            return func(*args, **kwargs)
        if name in _INERT:
            return func(*args, **kwargs)
        return self.run(name, func, args, kwargs)

    def run(self, name: str, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        try:
            operands = _operands(enumerate(args))
            if kwargs:
                operands += _operands(kwargs.items())
        except Exception:  # inference tensors and lazy parameters have no version
            operands = []
        try:
            result = func(*args, **kwargs)
        except RuntimeError as error:
            with contextlib.suppress(Exception):  # the program must get its own error
                self.on_error(error, Call(name), [tensor for _, tensor, _ in operands])
            raise
        makes_leaf = name == "requires_grad_" or kwargs.get("requires_grad") is True
        # `swap_tensors`, which moves parameters, refuses a tensor with a weak reference.
        if makes_leaf and type(result) is Tensor:
            note_origin(result, Call(name).stack)
        if operands:
            try:  # noqa: SIM105 (`suppress` is slow for this path)
                self._record(name, operands, result)
            except Exception:  # an exotic tensor must not stop the program
                pass
        return result

    def _record(self, name: str, operands: list[tuple[Any, Any, int]], result: Any) -> None:
        written = [(tensor, old) for _, tensor, old in operands if tensor._version != old]
        made = []
        if _grad_enabled():
            # Reading `grad_fn` of an old view would rebuild its node, and reorder the backward.
            for tensor in result if isinstance(result, (tuple, list)) else (result,):
                if isinstance(tensor, Tensor) and tensor.requires_grad:
                    for _, operand, _ in operands:
                        if operand is tensor:
                            break
                    else:
                        made.append(tensor)
            made += [tensor for tensor, _ in written if tensor.requires_grad]
        if not made and not written:
            drops = name in _CUTS or (isinstance(result, Tensor) and not _grad_enabled())
            if drops and any(tensor.requires_grad for _, tensor, _ in operands):
                self._note_cut(Call(name))
            return
        call = Call("step" if self.stepping and not _grad_enabled() else name)
        if made:
            call.inputs = [(role, value_of(tensor, old)) for role, tensor, old in operands]
        bare = call.bare()
        for role, value in call.inputs:
            if value.uses is not None and len(value.uses) < _MOST_USES:
                value.uses.append((bare, role))
        for tensor, old in written:
            note_write(tensor, old, bare)
            if tensor._base is not None and made and tensor._base.grad_fn is not None:
                tensor._base.grad_fn.metadata.setdefault(MAKER, call)
        for tensor in made:
            value = value_of(tensor, tensor._version)
            value.uses = value.uses or []
            call.outputs.append(value)
            node = tensor.grad_fn
            if node is not None:
                node.metadata.setdefault(MAKER, call)

    def _note_cut(self, call: Call) -> None:
        others = [cut for cut in self.cuts if cut.stack[:1] != call.stack[:1]]
        self.cuts = [call, *others][:_MOST_CUTS]

    @property
    def on_top(self) -> bool:
        depth = torch._C._len_torch_function_stack()
        return bool(depth) and torch._C._get_function_stack_at(depth - 1) is self

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        was_on = self.on_top
        if was_on:
            self.__exit__(None, None, None)
        try:
            yield
        finally:
            if was_on:
                self.__enter__()


def _operands(arguments: Any) -> list[tuple[Any, Any, int]]:
    """The role, tensor and version of each tensor among the arguments."""
    found = []
    for role, argument in arguments:
        if isinstance(argument, Tensor):
            found.append((role, argument, argument._version))
        elif isinstance(argument, (tuple, list)):
            long_and_plain = len(argument) > _LONG and not isinstance(argument[0], Tensor)
            items = argument[:1] if long_and_plain else argument  # such as a data set
            found += _operands([(role, item) for item in items if not isinstance(item, int)])
    return found
