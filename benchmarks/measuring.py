"""What the benchmarks share: measuring a call or a process, taking turns, and a row of the table."""

import os
import random
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class Row:
    """`must` and `goal` limit the ratio to the baseline, or with no baseline the figure itself."""

    work: str
    unit: str
    figure: float
    against: str = ""
    baseline: float | None = None
    must: float | None = None
    goal: float | None = None
    # The median of each round's own ratio, for a difference that is smaller than the machine's drift between rounds.
    paired_ratio: float | None = None

    @property
    def judged(self):
        return self.paired_ratio or (self.figure / self.baseline if self.baseline else self.figure)

    def misses(self, limit):
        return limit is not None and not self.judged <= limit

    def cells(self):
        if not self.baseline:
            return [self.work, self._amount(self.figure), "", "", self._verdict(self.must), self._verdict(self.goal)]
        baseline, ratio = f"{self.against}: {self._amount(self.baseline)}", f"{self.judged:.2f}x"
        return [self.work, self._amount(self.figure), baseline, ratio, *map(self._verdict, (self.must, self.goal))]

    def _amount(self, value):
        return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f} {self.unit}"

    def _verdict(self, limit):
        if limit is None:
            return ""
        return f"{limit:g}{'x' if self.baseline else ' ' + self.unit} {'**missed**' if self.misses(limit) else 'met'}"


class Process(NamedTuple):
    """`cpu` is user and system seconds. It leaves out what ends inside a sandbox, so compare those by `seconds`."""

    seconds: float
    cpu: float
    peak_mb: float
    stdout: bytes


def run_python(arguments, folder, *, python=sys.executable, statuses=(0,), env=None):
    """A whole process. Its bytecode is cached under `folder`, as that of an installed package would be."""
    env = {"PATH": os.environ["PATH"], "PYTHONPYCACHEPREFIX": str(folder / ".bytecode"), **(env or {})}
    argv, stdout, stderr = [python, *map(str, arguments)], folder / ".stdout", folder / ".stderr"
    with stdout.open("wb") as out, stderr.open("wb") as err:
        started = time.perf_counter()
        process = subprocess.Popen(argv, cwd=folder, env=env, stdout=out, stderr=err)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - started, os.waitstatus_to_exitcode(status)
    printed = stdout.read_bytes()
    last_words = (printed + stderr.read_bytes())[-2000:].decode(errors="replace")
    require(
        process.returncode in statuses, f"{' '.join(map(str, argv))} exited with {process.returncode}:\n{last_words}"
    )
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Process(seconds, usage.ru_utime + usage.ru_stime, peak_bytes / 1e6, printed)


def tool_python(name):
    """The interpreter of an environment that the Makefile sets up."""
    python = ROOT / ".tools" / name / "bin/python"
    require(python.exists(), f"{python} is missing; `make bench` installs it")
    return python


def milliseconds(call):
    started = time.perf_counter()
    call()
    return (time.perf_counter() - started) * 1000


def in_turns(variants, rounds):
    """The samples of each variant. A round runs each once, in shuffled order, and the first only fills the caches."""
    samples, order = [[] for _ in variants], random.Random(0)
    for _ in range(rounds + 1):
        for index in order.sample(range(len(variants)), len(variants)):
            samples[index].append(variants[index]())
    return [one[1:] for one in samples]


def medians(variants, rounds):
    return list(map(statistics.median, in_turns(variants, rounds)))


def require(condition, problem):
    """A figure counts only if the work was done."""
    if not condition:
        sys.exit(f"error: {problem}")
