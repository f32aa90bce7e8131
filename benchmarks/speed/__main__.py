"""CPU time and peak memory, beside pyflakes, Ruff, TorchFix and a bare `ast.parse`.

    python -m benchmarks.speed CORPUS [--torchfix PROGRAM] [--only PART...] [--repeat 3]

CORPUS holds the libraries that docs/speed.md lists, and is only read. TorchFix pins another libcst,
so it needs an environment of its own. The tools take turns, and a figure is the median of its runs.
"""

import argparse
import re
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.speed import programs
from benchmarks.speed.meter import compare

CHECKOUT = Path(__file__).parents[2]
FOUNDING = (
    "adjacency-argument-mutated",
    "both-losses-then-both-updates",
    "dcgan-reuses-fake-output",
    "detached-fake-but-critic-steps-first",
    "relu-output-added-in-place",
)
FINDING = re.compile(rb"^\S+:\d+:\d+  ", re.MULTILINE)
BARE_PARSE = """
import ast, gc, pathlib, sys, warnings
gc.disable(), warnings.simplefilter("ignore")
root = pathlib.Path(sys.argv[1])
for path in root.rglob("*.py") if root.is_dir() else [root]:
    ast.parse(path.read_bytes())
"""


def module(name, *arguments):
    return [sys.executable, "-m", name, *map(str, arguments)]


def autofix(*arguments):
    return module("autofix", *arguments)


def yardsticks(path, torchfix=None):
    tools = {
        "pyflakes": module("pyflakes", path),
        "ast.parse": [sys.executable, "-c", BARE_PARSE, str(path)],
        "Ruff": module("ruff", "check", "--isolated", "--no-cache", "--exit-zero", path),
    }
    return tools | ({"TorchFix": [torchfix, str(path)]} if torchfix else {})


def show(title, readings, yardstick):
    print(f"\n{title:44}{'CPU s':>8}{'wall s':>8}{'MB':>6}  CPU / {yardstick}", flush=True)
    for name, each in readings.items():
        ratio = each.cpu / readings[yardstick].cpu
        note = ", cut short" * each.cut_short
        memory = f"{each.memory / 1e6:.0f}" if each.wall > 0.5 else "-"  # too brief to sample
        print(f"  {name:42}{each.cpu:8.2f}{each.wall:8.2f}{memory:>6}  {ratio:.2f}{note}")


def libraries(given, scratch):
    for name in ("timm", "transformers"):
        path = given.corpus / name
        ours = {"autofix --jobs 1": autofix("--jobs", 1, path), "autofix": autofix(path)}
        readings = compare(yardsticks(path) | ours, given.repeat)
        show(name, readings, "pyflakes")
        one, every = readings["autofix --jobs 1"], readings["autofix"]
        sameness = "the same" if one.output == every.output else "DIFFERENT"
        print(f"  on every core: {every.wall / one.wall:.2f} of the wall time, {sameness} output")
    if given.torchfix:  # too slow for a whole library
        path = given.corpus / "timm/layers"
        tools = yardsticks(path, given.torchfix) | {"autofix": autofix("--jobs", 1, path)}
        show("timm/layers", compare(tools, 1), "pyflakes")


def corpus(given, scratch):
    path = given.corpus
    tools = {"autofix --jobs 1": autofix("--jobs", 1, path), "autofix": autofix(path)}
    show("the whole corpus", compare({"pyflakes": module("pyflakes", path)} | tools, 1), "pyflakes")


def scripts(given, scratch):
    path = shutil.copy(Path(__file__).with_name("right_script.txt"), scratch / "train.py")
    tools = yardsticks(path, given.torchfix) | {"autofix": autofix(path)}
    show("a right script of 100 lines", compare(tools, 5 * given.repeat), "pyflakes")
    for case in FOUNDING:
        folder = shutil.copytree(CHECKOUT / "fixtures/cases" / case / "input", scratch / case)
        tools = {
            "pyflakes": module("pyflakes", folder),
            "autofix --diff": autofix("--diff", folder),
        }
        tools |= {"TorchFix": [given.torchfix, str(folder)]} if given.torchfix else {}
        show(case, compare(tools, 3 * given.repeat), "TorchFix" if given.torchfix else "pyflakes")


def growth(given, scratch):
    """Start to exit, so start-up is part of both figures."""
    print(f"\n{'growth, with --jobs 1':44}{'size':>8}{'CPU s':>8}{'10x':>8}  ratio  findings")
    for name, (write, size) in programs.GROWING.items():
        tools = {}
        for scale in (1, 10):
            folder = scratch / f"{write.__name__}-{scale}"
            programs.save(folder, write(size * scale))
            tools[scale] = autofix("--jobs", 1, folder)
        small, large = compare(tools, given.repeat).values()
        found = [len(FINDING.findall(each.output)) for each in (small, large)]
        times = f"{small.cpu:8.2f}{large.cpu:8.2f}{large.cpu / small.cpu:7.1f}"
        print(f"  {name:42}{size:8}{times}  {found}{', cut short' * large.cut_short}", flush=True)


PARTS = {part.__name__: part for part in (libraries, corpus, scripts, growth)}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--torchfix", default=shutil.which("torchfix"), metavar="PROGRAM")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS), metavar="PART")
    parser.add_argument("--repeat", type=int, default=3)
    given = parser.parse_args()
    given.corpus = given.corpus.resolve()
    if not given.torchfix:
        print("TorchFix is left out: name it with --torchfix.")
    with tempfile.TemporaryDirectory() as scratch:
        for name in given.only:
            PARTS[name](given, Path(scratch))


main()
