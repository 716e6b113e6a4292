"""Measure dryrig beside its baselines, and print a Markdown table. docs/contributing/benchmarks.md has the method.

Exits with 1 if a Must is missed.
"""

import argparse
import contextlib
import os
import platform
import re
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import agent
import audit
import diff
import hook
import replay
import startup

# Each takes an empty folder and a number of rounds, and gives rows.
BENCHMARKS = {
    "replay": (replay.against_bare_client, 15),
    "peer": (replay.against_peer, 5),
    "scale": (replay.at_scale, 3),
    "p95": (replay.reported_p95, 3),
    "agent": (agent.one_turn, 40),
    "hook": (hook.trivial, 100),
    "cases": (hook.many_cases, 5),
    "coverage": (hook.with_coverage, 5),
    "pytest": (startup.unused_plugin, 150),
    "small-audit": (audit.small_plugin, 5),
    "audit": (audit.large_plugin, 3),
    "small-diff": (diff.small_plugin, 3),
    "diff": (diff.large_plugin, 3),
}
COLUMNS = ["Work", "dryrig", "Baseline", "Ratio", "Must", "Goal"]


def processor():
    with contextlib.suppress(OSError):
        if found := re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return found[1]
    return platform.processor() or platform.machine()


def machine():
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return (
        f"{os.cpu_count()} cores of {processor()}, {memory:.0f} GiB, {platform.system()} {platform.machine()}, "
        f"Python {platform.python_version()}, aiohttp {version('aiohttp')}. "
        f"The load before the run was {os.getloadavg()[0]:.1f}."
    )


def print_row(cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(BENCHMARKS)}; by default all")
    parser.add_argument("--rounds", type=int, help="in place of each benchmark's own number")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in BENCHMARKS]:
        parser.error(f"there is no benchmark {unknown[0]}; choose from {', '.join(BENCHMARKS)}")
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be at least 1")
    print(machine(), end="\n\n")
    print_row(COLUMNS)
    print("|---" * len(COLUMNS) + "|")
    missed = False
    for name in options.names or BENCHMARKS:
        measure, rounds = BENCHMARKS[name]
        with tempfile.TemporaryDirectory(prefix="bench-") as folder:
            for row in measure(Path(folder), options.rounds or rounds):
                print_row(row.cells())
                missed |= row.misses(row.must)
    return missed


if __name__ == "__main__":
    sys.exit(main())
