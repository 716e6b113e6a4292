"""Searching a model's text with a user's regular expression, which could take for ever.

Python's engine cannot be stopped from another thread. So a search that might be slow is first tried in a small process
that can be.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import importlib
import marshal
import math
import os
import re
import sys
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from dryrig.core.errors import InvalidInput
from dryrig.core.text import count, shorten

if TYPE_CHECKING:
    import subprocess

MAX_SECONDS = 5.0
# A pattern that has failed once must not cost that much again in each of a thousand trials.
_SECONDS_AFTER_A_FAILURE = 0.05
_SAFE_STEPS = 10**8
_FEW_CHOICES = 1000

# The timer counts CPU time, so a busy machine changes nothing, and its signal ends the process.
_TRY_OUT = """
import marshal, re, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
while size := sys.stdin.buffer.readline():
    source, flags, method, text, seconds = marshal.loads(sys.stdin.buffer.read(int(size)))
    pattern = re.compile(source, flags)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    getattr(pattern, method)(text)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    print(flush=True)
"""


class Limited:
    """A pattern whose methods raise InvalidInput where they would take longer than the limit."""

    def __init__(self, pattern: re.Pattern[str]) -> None:
        self.pattern = pattern.pattern
        self._pattern, self._safe_length = pattern, _safe_length(pattern)

    def search(self, text: str) -> re.Match[str] | None:
        return self._tried("search", text).search(text)

    def fullmatch(self, text: str) -> re.Match[str] | None:
        return self._tried("fullmatch", text).fullmatch(text)

    def finditer(self, text: str) -> Iterator[re.Match[str]]:
        return self._tried("findall", text).finditer(text)

    def _tried(self, method: str, text: str) -> re.Pattern[str]:
        if len(text) > self._safe_length and not _tester(os.getpid()).ends_in_time(self._pattern, method, text):
            raise InvalidInput(
                f"/{shorten(self.pattern, 80)}/ takes too long on {count(len(text), 'character')}; "
                "avoid a repeat inside a repeat, such as (a+)+, and several .* in a row"
            )
        return self._pattern


@functools.lru_cache(maxsize=4096)
def _safe_length(pattern: re.Pattern[str]) -> float:
    """The length of text up to which even the worst case is quick."""
    try:
        choices, repeats = _ways(importlib.import_module("re._parser").parse(pattern.pattern, pattern.flags))
    except (ImportError, AttributeError, TypeError, ValueError, RecursionError, OverflowError):
        return 0  # The parser is private to Python, and may change.
    if math.isinf(repeats) or choices > _SAFE_STEPS:
        return 0
    return math.inf if not repeats and choices < _FEW_CHOICES else float((_SAFE_STEPS / choices) ** (1 / (repeats + 1)))


def _ways(nodes: Any) -> tuple[float, float]:
    """At one place in a text of length n, `nodes` can be tried in at most `choices * n ** repeats` ways."""
    choices, repeats = 1.0, 0.0
    for operation, value in nodes:
        name, more = str(operation), (1.0, 0.0)
        if name.endswith("_REPEAT"):
            least, most, inner = value
            each = _ways(inner)
            if most <= 1:
                more = each[0] + 1, each[1]
            elif each != (1, 0):
                more = 1, math.inf
            else:
                more = (most - least + 1, 0) if most < _FEW_CHOICES else (1, 1)
        elif name in ("BRANCH", "GROUPREF_EXISTS"):
            options = [_ways(one or ()) for one in (value[1] if name == "BRANCH" else value[1:])]
            more = sum(one[0] for one in options), max(one[1] for one in options)
        elif name in ("SUBPATTERN", "ASSERT", "ASSERT_NOT", "ATOMIC_GROUP"):
            more = _ways(value if name == "ATOMIC_GROUP" else value[-1])
        elif name == "GROUPREF":
            more = 1, 1
        choices, repeats = choices * more[0], repeats + more[1]
    return choices, repeats


class _Tester:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._failed: set[re.Pattern[str]] = set()
        atexit.register(self._stop)

    def ends_in_time(self, pattern: re.Pattern[str], method: str, text: str) -> bool:
        import subprocess

        with self._lock:
            seconds = _SECONDS_AFTER_A_FAILURE if pattern in self._failed else MAX_SECONDS
            task, answered = marshal.dumps((pattern.pattern, pattern.flags, method, text, seconds)), False
            if self._process is None or self._process.poll() is not None:
                self._stop()
                self._process = subprocess.Popen(
                    [sys.executable, "-I", "-S", "-c", _TRY_OUT],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    cwd="/",
                )
            assert self._process.stdin
            assert self._process.stdout
            try:
                self._process.stdin.write(b"%d\n%b" % (len(task), task))
                self._process.stdin.flush()
                answered = bool(self._process.stdout.readline())
            finally:
                if not answered:
                    self._stop()
            if not answered:
                self._failed.add(pattern)
            return answered

    def _stop(self) -> None:
        if process := self._process:
            self._process = None
            with contextlib.suppress(OSError), process:
                process.kill()


@functools.cache
def _tester(_process_id: int) -> _Tester:
    """A forked process must not share its parent's pipes."""
    return _Tester()
