"""`Probe`, whose methods the rewritten code calls."""

from __future__ import annotations

import _operator
import os
import sys

from . import calls, comparisons, documents, log, system
from .log import last, record, safely

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .log import At

# A line in a loop is watched this many times, and then runs at nearly full speed.
_MAX_VISITS = 1_000
_OPERATORS = {"Eq": _operator.eq, "NotEq": _operator.ne, "Lt": _operator.lt, "LtE": _operator.le, "Gt": _operator.gt}
_OPERATORS.update(GtE=_operator.ge, Is=_operator.is_, IsNot=_operator.is_not)


class Probe:
    """Watches one file. Each method that is given a value returns what the original expression would."""

    def __init__(self, file: str) -> None:
        self.file = file
        self.lines: dict[int, At] = {}
        self.visits: dict[int, int] = {}

    def _visit(self, line: int) -> bool:
        visits = self.visits[line] = self.visits.get(line, 0) + 1
        return visits <= _MAX_VISITS

    def reached(self, line: int, decides: bool) -> None:
        if line not in self.lines:
            self.lines[line] = self.file, line
            if self.file:
                record("reached", (self.file, line))
        last[0] = last[decides] = self.lines[line]

    def call(self, line: int, function: Any, has_literal: bool) -> Any:
        return calls.watch(function, (self.file, line), has_literal) if self._visit(line) else function

    def compare(self, line: int, left: Any, right: Any, name: str, lean: int) -> Any:
        result = _OPERATORS[name](left, right)
        if self._visit(line):
            safely(comparisons.operator, (self.file, line), name, left, right, lean, result)
        return result

    def contains(self, line: int, item: Any, holder: Any, lean: int) -> bool:
        result = item in holder
        if self._visit(line):
            if (type(holder) is dict and id(holder) in documents.followed) or holder is os.environ:
                safely(documents.look_up, (self.file, line), holder, item, lean < 0)
            else:
                safely(comparisons.membership, (self.file, line), item, holder, lean, result)
        return result

    def intersect(self, line: int, left: Any, right: Any) -> Any:
        if self._visit(line):
            safely(comparisons.overlap, (self.file, line), left, right)
        return left & right

    def truth(self, line: int, value: Any, may_be_flag: bool) -> Any:
        """Watch a value that is tested. A boolean from a call only repeats a test that was recorded inside it."""
        if (may_be_flag or (value is not None and type(value) is not bool)) and self._visit(line):
            safely(comparisons.truthy, (self.file, line), value)
        return value

    def item(self, line: int, holder: Any, key: Any, is_constant: bool) -> Any:
        if type(key) is str and self._visit(line):
            safely(documents.look_up, (self.file, line), holder, key, is_constant)
        return holder[key]

    def holder(self, line: int, value: Any, key: str) -> Any:
        """Watch the object of `.get`, which fails before any call if a document has a string or a list there."""
        if type(value) is not dict and id(value) in documents.followed:
            safely(documents.look_up, (self.file, line), value, key, True)
        return value

    def default(self, line: int, value: Any) -> Any:
        documents.stands_in((self.file, line), value)
        return value

    def match(self, line: int, subject: Any, cases: Any) -> Any:
        if self._visit(line):
            for case_line, tests in cases:
                safely(documents.case, (self.file, case_line), subject, tests)
        return subject

    def iterate(self, line: int, value: Any) -> Any:
        if value is sys.stdin:
            safely(system.read, (self.file, line), 0, True, False)
        return value

    def imported(self, line: int, name: str) -> None:
        spec = getattr(sys.modules.get(name), "__spec__", None)
        if "-packages/" in str(getattr(spec, "origin", "")):
            record("moduleloaded", (self.file, line), name=name, found=True)

    def caught(self, is_handler: bool) -> None:
        """Start an `except` or `finally` block. An exit is only of interest if it is caught."""
        error = sys.exc_info()[1]
        if error is not None and (is_handler or isinstance(error, Exception)):
            safely(log.raised, error)

    # It is also the innermost manager of each `with`, which sees an exception before another can suppress it.
    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        if isinstance(error, Exception):
            safely(log.raised, error)
