"""The frameworks' error messages, and what each one means."""

from __future__ import annotations

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Message:
    cause: str  # picks the advice
    kind: str  # the coarser class that `explain --format json` reports
    framework: str  # empty if the message does not tell
    wording: str  # a pattern; its spaces stand for any white space, or none

    @property
    def pattern(self) -> re.Pattern[str]:
        """Matches text without white space, so it does not matter where lines were broken."""
        return re.compile(squeezed(self.wording))


def squeezed(text: str) -> str:
    return "".join(text.split())


# The first that occurs in a log wins, so an autograd fault beats the errors that it sets off.
MESSAGES = (
    Message("overwritten", "inplace", "torch", "needed for gradient computation has been modified"),
    Message("overwritten", "inplace", "torch", r"is at version \d+; expected version \d+"),
    Message("overwritten", "inplace", "paddle", "in gradient computation (in.{0,60})?has been mod"),
    Message("overwritten", "inplace", "paddle", "tensor_version == wrapper_version_snapshot"),
    Message("freed", "second-backward", "torch", "backward through the graph a second time"),
    Message("freed", "second-backward", "paddle", r"The TensorWrappers of \w{1,100} do not exist"),
    Message("freed", "second-backward", "paddle", "backward twice for the same subgraph"),
    Message("freed", "second-backward", "paddle", "same subgraph a second time"),
    Message("leaf", "leaf-inplace", "torch", "leaf Variable that requires grad (is|has) be"),
    Message("leaf", "leaf-inplace", "torch", "leaf variable has been moved into the graph"),
    Message("leaf", "leaf-inplace", "paddle", "stop gradient can't use inplace strategy"),
    Message("view", "view-inplace", "torch", "is a view and (is being|its base or another view)"),
    Message("view", "view-inplace", "torch", "A view was created in no_grad mode and"),
    Message("inference", "inference", "torch", "Inference tensors cannot be saved for backward"),
    Message("inference", "inference", "torch", "Inplace update to inference tensor outside"),
    Message("cut", "no-grad", "torch", "does not require grad and does not have a grad_fn"),
    Message("paddle-slices", "framework-bug", "paddle", "Cannot find gradient of variable"),
    Message("nan-in-max", "other", "torch", r"select\(\): index 0 out of range"),
    Message("nan-in-max", "other", "torch", r"at::Tensor::select\(.{0,600}MaxBackward1::apply"),
    Message("nan", "other", "torch", r"Function '\w+' returned nan values"),
    Message("memory", "other", "", "[Oo]ut of memory|OutOfMemoryError|can't allocate memory"),
    Message(
        "shape",
        "other",
        "",
        "shapes cannot be multiplied|size mismatch|must match the size of tensor"
        "|is invalid for input of size|Sizes of tensors must match|channels, but got"
        "|match the broadcast shape|to match target batch_size|Broadcast dimension mismatch"
        r"|stack expects each tensor to be equal size|Input\(Y\) has error dim",
    ),
    Message("no-gradient", "other", "", r"type\(s\) for \*: '(float|int|Tensor)' and 'NoneType'"),
)
