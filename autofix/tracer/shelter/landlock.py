"""Have Linux refuse this process and its children every write outside a few folders."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterable

from autofix.tracer.shelter.libc import call

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1
_NO_NEW_PRIVILEGES = 38
# By Landlock's version: to write, make and remove; to move between folders; to truncate.
_RIGHTS = (0x1FF2, 0x2000, 0x4000)


def allow_only(folders: Iterable[str]) -> None:
    rights = sum(_RIGHTS[: call("syscall", _CREATE_RULESET, None, 0, _ASK_VERSION)])
    rules = call("syscall", _CREATE_RULESET, struct.pack("=Q", rights), 8, 0)
    for folder in filter(os.path.isdir, folders):
        rule = struct.pack("=Qi", rights, os.open(folder, os.O_RDONLY))
        call("syscall", _ADD_RULE, rules, _PATH_BENEATH, rule, 0)
    call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    call("syscall", _RESTRICT_SELF, rules, 0)
