"""Give this process a view of Linux's files in which every change goes to a scratch folder.

All mounts become read-only first, so a folder that no overlay will cover is safe too.
"""

from __future__ import annotations

import contextlib
import os
import re
import stat
import struct
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from autofix.tracer.shelter.libc import call
from autofix.workspace.paths import ancestors, is_within

assert sys.platform == "linux"

_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_BIND, _PRIVATE = 0x1000, 0x40000
_MOUNT_SETATTR, _FROM_CURRENT_FOLDER, _RECURSIVE, _READ_ONLY = 442, -100, 0x8000, 1
_KERNEL_FOLDERS = ("/proc", "/sys", "/dev")
_SHARED_MEMORY = "/dev/shm"


def enter(scratch: str, busy: Iterable[str]) -> None:
    """Only `scratch` stays really writable. `busy` are folders that are sure to be written."""
    points = _mount_points()
    places = {*_without_mounts("/", points), *_without_mounts(_SHARED_MEMORY, points)}
    # An overlay cannot copy a folder whose owner the namespace lacks, but it can start at one.
    on_the_way = {folder for path in busy for folder in ancestors(path) if _is_foreign(folder)}
    places |= {each for each in on_the_way if any(is_within(each, top) for top in places)}
    _unshare()
    _set_attributes("/", _RECURSIVE, on=_READ_ONLY, propagation=_PRIVATE)
    _set_attributes("/proc", off=_READ_ONLY)  # CUDA names its threads there
    call("mount", scratch, scratch, None, _BIND, None)
    _set_attributes(scratch, off=_READ_ONLY)
    os.chdir(scratch)  # an overlay is about to hide its path
    os.mkdir("disk")
    os.mkdir("memory")
    call("mount", "tmpfs", "memory", "tmpfs", 0, None)
    sockets, originals = _handles(_sockets()), _handles(sorted(places))
    for number, (place, original) in enumerate(originals.items()):
        with contextlib.suppress(OSError):
            store = "memory" if is_within(place, _SHARED_MEMORY) else "disk"
            _cover(place, original, f"{store}/{number}")
    for place, original in sockets.items():  # nobody can connect through an overlay
        with contextlib.suppress(OSError):
            call("mount", original, place, None, _BIND, None)
    call("mount", ".", scratch, None, _BIND, None)


def _unshare() -> None:
    user, group = os.geteuid(), os.getegid()
    try:
        call("unshare", _NEW_MOUNTS)  # root needs no more, and so keeps its rights to others' files
    except PermissionError:
        call("unshare", _NEW_MOUNTS | _NEW_USERS)
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")


def _set_attributes(
    path: str, flags: int = 0, on: int = 0, off: int = 0, propagation: int = 0
) -> None:
    change = struct.pack("=4Q", on, off, propagation, 0)
    call("syscall", _MOUNT_SETATTR, _FROM_CURRENT_FOLDER, path, flags, change, len(change))


def _cover(place: str, original: str, store: str) -> None:
    os.makedirs(f"{store}/changes")
    os.makedirs(f"{store}/work")
    layers = f"lowerdir={original},upperdir={store}/changes,workdir={store}/work"
    call("mount", "overlay", place, "overlay", 0, f"{layers},userxattr")


def _mount_points() -> set[str]:
    lines = Path("/proc/self/mountinfo").read_bytes().split(b"\n")[:-1]
    escaped = (line.split(b" ")[4] for line in lines)
    octal = re.compile(rb"\\([0-7]{3})")
    return {os.fsdecode(octal.sub(lambda m: bytes([int(m[1], 8)]), each)) for each in escaped}


def _without_mounts(folder: str, points: set[str]) -> Iterator[str]:
    """The largest folders that have no mount inside, which an overlay would hide."""
    inside = {point for point in points if point != folder and is_within(point, folder)}
    if not inside:
        yield folder
        return
    try:
        below = {each.path for each in os.scandir(folder) if each.is_dir(follow_symlinks=False)}
    except OSError:  # it may be entered, though not listed
        below = {each for p in inside for each in ancestors(p) if os.path.dirname(each) == folder}
    for each in below.difference(_KERNEL_FOLDERS, [folder]):
        yield from _without_mounts(each, inside)


def _is_foreign(folder: str) -> bool:
    try:
        found = os.stat(folder)
    except OSError:
        return False
    return (found.st_uid, found.st_gid) != (os.geteuid(), os.getegid())


def _sockets() -> Iterator[str]:
    """Those that the machine's services listen on, such as its directory of users."""
    for name in set(re.findall(rb" (/.*)", Path("/proc/net/unix").read_bytes())):
        with contextlib.suppress(OSError):
            if stat.S_ISSOCK(os.stat(name).st_mode):
                yield os.fsdecode(name)


def _handles(paths: Iterable[str]) -> dict[str, str]:
    """For each path, one that leads to the same file after mounts have hidden it."""
    handles = {}
    for path in paths:
        with contextlib.suppress(OSError):
            handles[path] = f"/proc/self/fd/{os.open(path, os.O_PATH)}"
    return handles
