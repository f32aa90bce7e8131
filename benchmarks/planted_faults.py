"""Plant faults in the models of timm and transformers, and count those that autofix finds.

    python -m benchmarks.planted_faults plant FOLDER LIST [--count 100] [--seed 0]
    python -m benchmarks.planted_faults score FOLDER LIST [--only NUMBER...] [--possible]

FOLDER holds both libraries and is only read. `plant` needs torch and what the libraries import;
it writes to LIST the faults that make a training step raise. `score` needs neither.
"""

import argparse
import ast
import json
import os
import sys
from collections import Counter
from dataclasses import asdict
from itertools import islice
from pathlib import Path

from benchmarks.planting.sites import Fault

FORMAT_VERSION = 1


def plant(folder, listing, count, seed):
    os.environ["HF_HUB_OFFLINE"] = "1"
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(folder))
    from benchmarks.planting import trials

    kept = []
    for fault, error in islice(trials.faults(folder, seed), count):
        kept.append(asdict(fault) | {"error": error})
        print(len(kept), describe(fault), flush=True)
        stored = {"version": FORMAT_VERSION, "seed": seed, "faults": kept}
        listing.write_text(json.dumps(stored, indent=1), encoding="utf-8")
    if len(kept) < count:
        sys.exit(f"only {len(kept)} faults made torch raise: can both libraries be imported?")


def score(folder, listing, only, possible):
    from autofix import engine
    from autofix.source.filesystem import Overlay
    from autofix.workspace.disk import Disk

    stored = json.loads(listing.read_text(encoding="utf-8"))
    if stored["version"] != FORMAT_VERSION:
        sys.exit(f"{listing}: version {stored['version']} is not supported; plant again")
    disk, planted, found = Disk(), Counter(), Counter()
    entries = out_of_budget = 0
    for number, record in enumerate(stored["faults"], 1):
        if only and number not in only:
            continue
        fault = Fault(**{key: value for key, value in record.items() if key != "error"})
        path = str(folder / fault.file)
        text = fault.planted_in(disk.read(path))
        options = engine.Options(fixes=False, possible=possible)
        report = engine.check(Overlay({path: text}, disk), [path], options)
        entries += report.coverage.entries
        out_of_budget += report.coverage.entries_out_of_budget
        group = f"{fault.file.partition('/')[0]}, {fault.kind}"
        planted[group] += 1
        if names_a_line(report.findings, path, lines_of(fault, text)):
            found[group] += 1
            print(f"found {number}: {fault.file} [{fault.kind}]", flush=True)
        else:
            print(f"missed {number}: {describe(fault)}")
            print(f"    {len(report.findings)} findings elsewhere; {report.coverage}", flush=True)
            for error in report.errors:
                print(f"    {error.path}: {error.message}")
    for group in sorted(planted):
        print(f"{group}: {found[group]} of {planted[group]}")
    print(f"found {found.total()} of {planted.total()}")
    print(f"out of budget: {out_of_budget} of {entries} ({out_of_budget / max(entries, 1):.1%})")


def lines_of(fault, text):
    """The planted line and, for a layer made in place, the lines of its class that call it."""
    line = fault.position[0]
    if fault.kind != "inplace":
        return {line}
    owner = next(node for node in ast.parse(text).body if node.lineno <= line <= node.end_lineno)
    layers = {
        ast.unparse(target)
        for node in ast.walk(owner)
        if isinstance(node, ast.Assign) and node.lineno <= line <= node.end_lineno
        for target in node.targets
        if isinstance(target, ast.Attribute)
    }
    calls = (node for node in ast.walk(owner) if isinstance(node, ast.Call))
    return {line} | {call.lineno for call in calls if ast.unparse(call.func) in layers}


def names_a_line(findings, path, lines):
    spans = [place.span for finding in findings for place in (finding, *finding.related)]
    return any(s.path == path and s.line <= line <= s.end_line for s in spans for line in lines)


def describe(fault):
    return f"{fault.file}:{fault.position[0]} {fault.function} [{fault.kind}] {fault.replacement}"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("step", choices=("plant", "score"))
    parser.add_argument("folder", type=Path)
    parser.add_argument("list", type=Path)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", type=int, nargs="+", metavar="NUMBER")
    parser.add_argument("--possible", action="store_true")
    given = parser.parse_args()
    if given.step == "plant":
        plant(given.folder.resolve(), given.list, given.count, given.seed)
    else:
        score(given.folder.resolve(), given.list, given.only, given.possible)


if __name__ == "__main__":
    main()
