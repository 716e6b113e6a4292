"""What a hook is written to do, and whether a run shows that. A log is no evidence for a hook that should block."""

from __future__ import annotations

import bisect
import re
from typing import NamedTuple

from dryrig.explore.observation import Compared, Line
from dryrig.explore.run import Run
from dryrig.explore.scenario import SESSION_ID
from dryrig.explore.script import Script
from dryrig.explore.search import Search

_DECISIONS = re.compile(r"""(?:^|["'])(?:deny|block|ask)(?:$|\\?["'])""")
# In JavaScript a key is no string, so these are looked for in the code itself, outside comments.
_IN_CODE = r"(?m)^(?![ \t]*(?:#|//|/?\*)).*?(?:%s)\\?[\"']?\]?\s*[:=,}]"
_CONTEXT = re.compile(_IN_CODE % "additionalContext|updatedInput")
_MESSAGE = re.compile(_IN_CODE % "systemMessage")
_TELLS_USER = "tells the user"
_TESTS_AN_OPTION = re.compile(r"\bargs\.\w|\bargv\b")


class Purpose(NamedTuple):
    """A statement that decides, or tells the model something."""

    verb: str
    at: Line


class Purposes:
    """The purposes of one hook. `shared` are its scripts that hooks on other events use too."""

    def __init__(self, search: Search, shared: frozenset[str] = frozenset()) -> None:
        self._search, self._events, self._shared = search, search.events, shared
        self._by_file: dict[str, list[Purpose]] = {}

    @property
    def own(self) -> list[Purpose]:
        return [purpose for purpose in self._all() if purpose.at.file not in self._shared]

    @property
    def unreached(self) -> Purpose | None:
        """A purpose of the hook's own, if no run has shown any."""
        runs = [run for run in self._search.runs if run.has_effect]
        if any(run.blocked or (run.acted and (run.told_model or run.effect.updated_input)) for run in runs):
            return None
        own = self.own
        if any(run.outcome.decisions for run in runs):
            own = [purpose for purpose in own if purpose.verb != _TELLS_USER]
        if own and any(_records_event(run) and self._tests_an_option(run) for run in runs):
            return None  # Its command line asks only for the log.
        return min(own, key=lambda purpose: purpose.at in self._search.reached, default=None)

    def is_shown_by(self, run: Run) -> bool:
        """Return whether a run shows the hook at its work, as opposed to setting itself up."""
        if not run.has_effect or run.outcome.decisions or run.exit_code:
            return run.has_effect and bool(run.outcome.decisions)
        # A script that also serves other events may decide on this one too, and keep a debug log before that.
        if self._all():
            return _records_event(run) or (bool(run.programs) and not self._events.is_briefing)
        return bool(run.programs or run.side_effects) or not self._events.is_briefing

    def _tests_an_option(self, run: Run) -> bool:
        tests = (test for test in run.observation.of(Compared) if test.operator == "truthy" and not test.matched)
        return any(_TESTS_AN_OPTION.search(self._search.runner.code_at(test.at)) for test in tests)

    def _all(self) -> list[Purpose]:
        files = {line.file for line in self._search.reached}
        scripts = (script for script in self._search.runner.scripts if script.path in files)
        return [purpose for script in scripts for purpose in self._of(script)]

    def _of(self, script: Script) -> list[Purpose]:
        if script.path not in self._by_file:
            named = [(item.line, item.text) for item in script.constants if not item.is_tested]
            lines = []
            if self._events.can_object:
                lines += [("blocks", number) for number, status in script.exits.items() if status == 2]
                lines += [("blocks", number) for number, text in named if _DECISIONS.search(text)]
            if self._events.reaches_model:
                lines += [("adds context", number) for number in _lines_with(_CONTEXT, script)]
            lines += [(_TELLS_USER, number) for number in _lines_with(_MESSAGE, script)]
            statements = sorted(script.statements)
            starts = ((verb, bisect.bisect_right(statements, number)) for verb, number in lines)
            found = [Purpose(verb, Line(script.path, statements[index - 1])) for verb, index in starts if index]
            self._by_file[script.path] = found
        return self._by_file[script.path]


def _lines_with(pattern: re.Pattern[str], script: Script) -> list[int]:
    has_key = "additionalContext" in script.text or "updatedInput" in script.text or "systemMessage" in script.text
    return [1 + script.text.count("\n", 0, match.end()) for match in pattern.finditer(script.text if has_key else "")]


def _records_event(run: Run) -> bool:
    """Return whether a run saved a part of its event as data."""
    parts = [SESSION_ID, *(f'"{part}"' for part in (run.text, run.tool) if part)]
    records = (text for text in run.written.values() if text.startswith(("{", "[")))
    return any(part in text for text in records for part in parts)
