"""Replace functions, and wait for the program itself to import their modules."""

from __future__ import annotations

import functools
import importlib.util
import sys
from typing import Any, Callable


def wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Calls of `owner.name` go to `wrapper`, which gets the original as its first argument."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    setattr(owner, name, wrapped)


def after_import(name: str, then: Callable[[Any], object], essential: bool = True) -> None:
    """Call `then` once the program has imported the module.

    Importing it now would ignore what the program sets first, such as CUDA_VISIBLE_DEVICES.
    """
    if name in sys.modules:
        then(sys.modules[name])
    else:
        sys.meta_path.insert(0, _Waiter(name, then, essential))


class _Waiter:
    def __init__(self, name: str, then: Callable[[Any], object], essential: bool) -> None:
        self.name = name
        self.essential = essential
        self.then = then
        self.searching = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != self.name or self.searching:
            return None
        self.searching = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self.searching = False
        if spec and spec.origin and hasattr(spec.loader, "exec_module"):
            wrap(spec.loader, "exec_module", self.execute)
        return spec

    def execute(self, execute: Callable[[Any], None], module: Any) -> None:
        execute(module)
        if module.__name__ == self.name and self in sys.meta_path:
            sys.meta_path.remove(self)
            try:
                self.then(module)
            except (AttributeError, TypeError, ImportError) as error:
                if self.essential:
                    raise
                # The tracer relies on private names, which a new release may have changed.
                print(f"autofix: cannot trace this {self.name}: {error!r}", file=sys.stderr)
