"""`SessionFiles`: the files that a session found in its folder, as far as its reads and edits show them."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from dryrig.agents.recorded_session import Exchange, RecordedCall, RecordedFile, calls_in
from dryrig.core.placeholders import fill_placeholder

MAX_FILE_CHARACTERS = 512 * 1024
_MAX_LINES = 200_000
_FILE_TOOLS = ("Read", "Edit", "Write")


@dataclass
class _File:
    """One file. `before` and `now` are None while it does not exist."""

    before: str | None = None
    now: str | None = None
    lines: dict[int, str] = field(default_factory=dict)
    is_whole: bool = False
    is_changed: bool = False
    was_read: bool = False
    # False once the replay may differ from the session.
    is_certain: bool = True

    def learn(self, seen: RecordedFile) -> None:
        if self.is_changed or self.is_whole:
            self.is_certain &= not (self.is_whole and seen.is_whole) or seen.text == self.now
        elif seen.is_whole or seen.text is None:
            self.before = self.now = seen.text
            self.is_whole = True
        elif seen.first_line < _MAX_LINES:
            # Lines that the session never saw are blank, so that the others keep their numbers.
            self.lines.update(enumerate(seen.text.split("\n"), start=seen.first_line))
            self.before = self.now = "\n".join(self.lines.get(line, "") for line in range(1, max(self.lines) + 1))

    def require(self, text: str) -> None:
        """Add text that an edit expects, if it is in a part of the file that the session never read."""
        if not self.is_whole and text not in (self.now or ""):
            self.before, self.now = (f"{old}\n{text}" if old else text for old in (self.before, self.now))


class SessionFiles:
    """Follows the file tools through a session.

    Args:
        exchanges: The session, with `{cwd}` in its paths.
        is_left_out: Whether a file, by its relative path, must not be written into the workspace.
    """

    def __init__(self, exchanges: Sequence[Exchange], is_left_out: Callable[[str], bool]) -> None:
        self._is_left_out = is_left_out
        self._files: dict[str, _File] = {}
        self._repeatable: set[int] = set()
        self._commands: list[str] = []
        for exchange in exchanges:
            for seen in exchange.files:
                if file := self._file_at(seen.path):
                    file.learn(seen)
            for call in calls_in(exchange.replies):
                if call.name == "Bash":
                    self._commands.append(str(call.input.get("command")))
                elif call.name in _FILE_TOOLS and (file := self._file_at(str(call.input.get("file_path") or ""))):
                    self._follow(call, file)

    def before(self) -> dict[str, str]:
        """Return the text of each file that was there at the start, by its relative path."""
        texts = {name: file.before for name, file in self._files.items() if file.before is not None}
        # A command may have replaced a file by a folder.
        folders = {name[:end] for name in self._files for end, letter in enumerate(name) if letter == "/"}
        return {name: text for name, text in texts.items() if len(text) <= MAX_FILE_CHARACTERS and name not in folders}

    def repeats(self, call: RecordedCall) -> bool:
        """Return whether a call of a file tool succeeded, and will succeed again on these files."""
        return id(call) in self._repeatable

    def _file_at(self, path: str) -> _File | None:
        name = relative_path(path)
        return self._files.setdefault(name, _File()) if name and not self._is_left_out(name) else None

    def _follow(self, call: RecordedCall, file: _File) -> None:
        if call.file:
            file.learn(call.file)
        old, new, content = (_text(call, key) for key in ("old_string", "new_string", "content"))
        if call.name == "Edit" and old and call.status not in ("rejected", "failed"):
            file.require(old)
        if call.name == "Read" and call.status in ("blocked", "denied") and not file.is_whole and file.before is None:
            file.before = file.now = ""
        if call.status != "ok":
            # Without the hook that blocked it, the call changes the file.
            file.is_certain &= call.name == "Read" or call.status in ("rejected", "failed")
            return
        name = posixpath.basename(str(call.input["file_path"]))
        file.is_certain &= not any(name in command for command in self._commands)
        if call.name == "Read":
            works = file.was_read = call.file is not None and file.now is not None
        elif call.name == "Write":
            works = file.was_read or file.now is None
            file.now, file.is_whole = content, True
        else:
            matches = (file.now or "").count(old) if old else 0
            works = (
                file.was_read and old != new and (matches == 1 or (matches > 1 and bool(call.input.get("replace_all"))))
            )
            file.now = (file.now or "").replace(old, new) if old else new
        if call.name != "Read":
            file.is_changed = file.was_read = True
        file.is_certain &= works and len(file.before or "") <= MAX_FILE_CHARACTERS
        if file.is_certain:
            self._repeatable.add(id(call))


def relative_path(path: str) -> str:
    """Return a path relative to the session's folder, or "" if it is not below that."""
    name = posixpath.normpath(path.removeprefix("{cwd}/"))
    is_outside = f"{name}/".startswith(("/", "~", "../", "./")) or any(mark in name for mark in (":/", "{", "\0"))
    return "" if is_outside else name


def _text(call: RecordedCall, key: str) -> str:
    return fill_placeholder(str(call.input.get(key) or ""), "cwd", ".")
