"""Runs commands in turn, and reads what each process and its children cost. For POSIX."""

import os
import resource
import statistics
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from typing import NamedTuple

import psutil

SAMPLING_SECONDS = 0.25


class Reading(NamedTuple):
    cpu: float  # user and system
    wall: float
    memory: int  # the most that all its processes held at once
    output: bytes


def compare(commands, repeat):
    runs = [{name: measure(command) for name, command in commands.items()} for _ in range(repeat)]
    return {name: _typical([each[name] for each in runs]) for name in commands}


def _typical(readings):
    cpu, wall, memory, output = zip(*readings, strict=True)
    return Reading(statistics.median(cpu), statistics.median(wall), max(memory), output[0])


def measure(command, exit_codes=(0, 1)):
    # An installed program has its bytecode.
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        began = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=errors, env=environment)
        totals, ended = [0], threading.Event()
        threading.Thread(target=_watch, args=(process.pid, totals, ended), daemon=True).start()
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - began
        ended.set()
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0), errors.seek(0)
        if process.returncode not in exit_codes:
            raise SystemExit(f"{command} ended with {process.returncode}: {errors.read()[-500:]}")
        # A child's peak starts at that of the process it was forked from.
        is_own = usage.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        memory = max(*totals, usage.ru_maxrss * 1024 if is_own else 0)
        return Reading(usage.ru_utime + usage.ru_stime, wall, memory, output.read())


def _watch(pid, totals, ended):
    while not ended.wait(SAMPLING_SECONDS):
        with suppress(psutil.Error):
            first = psutil.Process(pid)
            totals.append(
                sum(p.memory_info().rss for p in (first, *first.children(recursive=True)))
            )
