"""The names under which people reach the frameworks."""

from __future__ import annotations

import re

FRAMEWORKS = ("torch", "paddle")
MODELLED = frozenset(
    {*FRAMEWORKS, "numpy", "einops", "accelerate", "apex"}
    | {"lightning", "pytorch_lightning", "lightning_fabric"}
)
# The private paths by which people also import public names.
DETOURS = re.compile(
    r"(?<=\.nn\.)(modules|layer)\.(\w+\.)?(?=[A-Z])|(?<=^torch\.)functional\.(?=[a-z])"
)


def public_name(name: str) -> str | None:
    """As the tables spell it, if it is a name inside a framework."""
    framework, _, inside = name.partition(".")
    if framework not in FRAMEWORKS or not inside:
        return None
    return DETOURS.sub("", name).replace("torch.functional.F.", "torch.nn.functional.")
