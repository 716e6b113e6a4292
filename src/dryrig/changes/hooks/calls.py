"""Which lines call the function around a changed line. It goes by their names and by indentation."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Iterator, Sequence

from dryrig.explore.observation import Line
from dryrig.explore.script import Script

_DEFINITION = re.compile(
    r"\s*(?:export )?(?:async )?(?:(?:def|function) +([\w-]+)|([\w-]+) *\(\) *\{|const (\w+) *=.*(?:=>|\bfunction\b))"
)
# With one of these, code can call a function without naming it.
_BY_COMPUTED_NAME = re.compile(r"\b(?:(?:getattr|globals|locals|vars)\(|eval\b|compgen|declare -F|import \* as)")
_NAME_START = re.compile(r"\b\w+[_-](?=\"?\$)")
_MAX_CALLERS = 40


class Calls:
    """The calls among the scripts of one hook."""

    def __init__(self, scripts: Sequence[Script]) -> None:
        self.is_never_called = functools.cache(self._is_never_called)
        self._is_dynamic = any(_BY_COMPUTED_NAME.search(script.text) for script in scripts)
        self._starts = tuple({start for script in scripts for start in _NAME_START.findall(script.text)})
        self._lines = {script.path: script.text.split("\n") for script in scripts}

    def leading_to(self, lines: Iterable[Line]) -> set[Line]:
        """Return the lines that call the functions around these lines, directly or through others."""
        pending, names, found = sorted(lines), set(), set[Line]()
        for line in pending:
            definition = self._function_around(line)
            if definition and definition[0] not in names and len(found) < _MAX_CALLERS:
                names.add(definition[0])
                callers = list(self._mentions(*definition))
                found.update(callers)
                pending += callers
        return found

    def _is_never_called(self, line: Line) -> bool:
        """Return whether a line is in a plain function whose name is nowhere else in the hook's code."""
        if not (definition := self._function_around(line)):
            return False
        name, at = definition
        before, header = ["", *self._lines[at.file]][at.number - 1 : at.number + 1]
        is_plain = (
            not header[:1].isspace()
            and not before.startswith(("@", ")"))
            and not name.startswith(("__", *self._starts))
        )
        return is_plain and not self._is_dynamic and not any(self._mentions(name, at))

    def _function_around(self, line: Line) -> tuple[str, Line] | None:
        lines = self._lines.get(line.file, [])[: line.number]
        depth = _indent(lines[-1]) if lines else 0
        for number in range(len(lines) - 1, 0, -1):
            text = lines[number - 1]
            if text.strip() and _indent(text) < depth and not text.lstrip().startswith(("#", "//", ")")):
                depth = _indent(text)
                if found := _DEFINITION.match(text):
                    return found[found.lastindex or 0], Line(line.file, number)
        return None

    def _mentions(self, name: str, definition: Line) -> Iterator[Line]:
        word = re.compile(rf"(?<!\w){re.escape(name)}(?!\w)")
        for path, lines in self._lines.items():
            for number, text in enumerate(lines, start=1):
                is_code = name in text and not text.lstrip().startswith(("#", "//"))
                if is_code and word.search(text) and Line(path, number) != definition:
                    yield Line(path, number)


def _indent(text: str) -> int:
    return len(text) - len(text.lstrip())
