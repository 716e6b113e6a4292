"""What Claude Code's debug log says about mods: which loaded, and why one did not or a hook failed."""

from __future__ import annotations

import re
from collections.abc import Iterable

from msgspec import Struct

from dryrig.agents.clis.claude.driver.debug_log import parse_time

# Each pattern must match from the start of a message, where Claude Code puts no text that a run printed.
_LOADED = re.compile(r"hooks module (\S+)@(\S+) loaded \([^()]*\); events: (\S+)")
_NOT_LOADED = re.compile(r"hooks module (\S+)@(\S+) failed to load: (?:\1: )?(.*)", re.DOTALL)
_FAILED = re.compile(r"hook failed( closed)?: (\S+): errorKind=(\S+) errorChars=(\d+) \(([\w.]+); .*")
_EXPLAINED = re.compile(r"(\S+): ([\w.]+) hook skipped: (.*)", re.DOTALL)
_UNLOADED = re.compile(r"(\S+): \1 was unloaded: (.*)", re.DOTALL)
_UNAWAITED = re.compile(r"hooks worker: a promise a plugin did not await rejected: (.*)", re.DOTALL)
_TIMER_FAILED = re.compile(r"(\S+): (\$\.[\w.]+): the callback threw: (.*)", re.DOTALL)
# The error of a hook that did not throw, but ran too long or returned what the event does not take.
_OWN_ERROR = "HooksError"


class Failure(Struct):
    """One hook that failed. `at` is when, by `time.time`."""

    at: float
    plugin: str
    event: str
    cause: str


class ModLog:
    """Reads the log's `lines`, each a timestamp and a message."""

    def __init__(self, lines: Iterable[tuple[str, str]]) -> None:
        # By plugin: the patterns of the events that it hooks, or why it did not load or was unloaded.
        self.loaded: dict[str, list[str]] = {}
        self.load_errors: dict[str, str] = {}
        self.unloaded: dict[str, str] = {}
        self.failures: list[Failure] = []
        # Errors outside any hook, so with no event. The log does not say whose promise was rejected.
        self.background_errors: list[Failure] = []
        # An error's text is logged only the first time. Later ones are known by their type and length.
        self._causes: dict[tuple[str, ...], str] = {}
        self._last_error: tuple[str, ...] = ()
        for timestamp, message in lines:
            self._read_line(timestamp, message)

    def _read_line(self, timestamp: str, message: str) -> None:
        if (match := _LOADED.fullmatch(message)) and match[2] != "builtin":
            self.loaded[match[1]] = [] if match[3] == "none" else match[3].split(",")
        elif (match := _NOT_LOADED.fullmatch(message)) and match[2] != "builtin":
            self.load_errors[match[1]] = match[3]
        elif match := _FAILED.fullmatch(message):
            self._read_failure(parse_time(timestamp), match)
        elif (match := _EXPLAINED.fullmatch(message)) and self._last_error[:2] == match.group(1, 2):
            self.failures[-1].cause = self._causes[self._last_error] = f"it {match[3]}"
        elif match := _UNLOADED.fullmatch(message):
            self.unloaded[match[1]] = match[2]
        elif match := _UNAWAITED.fullmatch(message):
            cause = f"a promise that it did not await was rejected: {match[1]}"
            self.background_errors.append(Failure(parse_time(timestamp), "", "", cause))
        elif match := _TIMER_FAILED.fullmatch(message):
            cause = f"its {match[2]} callback threw: {match[3]}"
            self.background_errors.append(Failure(parse_time(timestamp), match[1], "", cause))

    def _read_failure(self, at: float, match: re.Match[str]) -> None:
        was_caught, plugins, error, length, event = match.groups()
        # When the worker that runs them is lost, every mod in the chain is named.
        for plugin in plugins.split("+"):
            self._last_error = (plugin, event, error, length)
            cause = "it timed out or returned the wrong shape" if error == _OWN_ERROR else f"it threw {error}"
            cause = self.unloaded.get(plugin) or self._causes.get(self._last_error, cause)
            self.failures.append(
                Failure(at, plugin, event, cause + (", and its .catch answered" if was_caught else ""))
            )
