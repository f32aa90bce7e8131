"""CPU time of a check with repairs, beside pyflakes, for each checkout in a folder.

    python -m benchmarks.repositories FOLDER

Each folder inside FOLDER is one repository, and is only read.
"""

import argparse
import statistics
import sys
from pathlib import Path

from benchmarks.speed.meter import measure


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    ours, theirs, cut_short = [], [], 0
    for checkout in sorted(each for each in parser.parse_args().folder.iterdir() if each.is_dir()):
        command = [sys.executable, "-m", "autofix", "--jobs", "1", checkout]
        reading = measure(command)
        ours.append(reading.cpu)
        theirs.append(measure([sys.executable, "-m", "pyflakes", checkout]).cpu)
        cut_short += reading.cut_short
        print(f"{checkout.name:60}{ours[-1]:7.1f} s{ours[-1] / theirs[-1]:7.1f} times", flush=True)
    ratios = [one / other for one, other in zip(ours, theirs, strict=True)]
    print(
        f"{len(ours)} repositories, {cut_short} cut short. Median {statistics.median(ours):.1f} s."
        f" Of pyflakes: median {statistics.median(ratios):.1f},"
        f" total {sum(ours) / sum(theirs):.1f}, worst {max(ratios):.0f}."
    )


if __name__ == "__main__":
    main()
