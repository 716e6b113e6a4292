"""Converting between Write and Edit calls and the text of `apply_patch`, Codex's only tool for changing files."""

from __future__ import annotations

import posixpath
import re

from dryrig.llm.script import Call

SECTION = re.compile(r"^[ \t]*\*\*\* (Add|Update|Delete) File: (.*)$", re.MULTILINE)
_MOVE = re.compile(r"^\*\*\* Move to: (.*)$", re.MULTILINE)


def wrap_patch(section: str) -> str:
    return f"*** Begin Patch\n{section}*** End Patch\n"


def write_patch(path: str, content: str) -> str:
    return wrap_patch(f"*** Add File: {path}\n{_prefix_lines('+', content)}")


def edit_patch(path: str, old: str, new: str, current: str | None, *, everywhere: bool) -> str:
    """Return the patch for an Edit. A patch replaces whole lines, so `old` is widened to its lines in `current`."""
    if current is not None and old in current:
        first = current.index(old)
        last = (current.rindex(old) if everywhere else first) + len(old)
        start = current.rfind("\n", 0, first) + 1
        # The next line is included if the edit joins it to this one.
        joins = old.endswith("\n") and bool(new or first > start) and not new.endswith("\n")
        end = current.find("\n", last if joins else last - 1) + 1 or len(current)
        lines = current[start:end]
        old, new = lines, lines.replace(old, new, -1 if everywhere else 1)
    return wrap_patch(f"*** Update File: {path}\n@@\n{_prefix_lines('-', old)}{_prefix_lines('+', new)}")


def failing_patch(path: str, old: str, new: str, reason: str) -> str:
    """Return a patch that hooks see as the edit, but that fails. Codex quotes `reason` as the missing context line."""
    return wrap_patch(f"*** Update File: {path}\n@@ {reason}\n{_prefix_lines('-', old)}{_prefix_lines('+', new)}")


def why_invalid_edit(old: str, current: str | None, *, everywhere: bool) -> str:
    """Return why an Edit is invalid, or "" if it is valid. A patch would take the first loose match and succeed."""
    if current is None:
        return ""
    if not old:
        return "old_string is empty, but the file is not" if current.strip() else ""
    occurrences = current.replace("\r\n", "\n").count(old.replace("\r\n", "\n"))
    if occurrences > 1 and not everywhere:
        return f"old_string is in the file {occurrences} times, and replace_all is not set"
    return "" if occurrences else "old_string is not in the file"


def calls_in(patch: str, cwd: str) -> list[Call]:
    """Return one Write or Edit call for each file that the patch touches."""
    calls = []
    starts = list(SECTION.finditer(patch))
    for found, following in zip(starts, [*starts[1:], None], strict=False):
        section = patch[found.start() : following.start() if following else None]
        section = section.partition("\n*** End Patch")[0].removesuffix("\n")
        lines = section.split("\n")[1:]
        old = "".join(f"{line[1:]}\n" for line in lines if line.startswith(("-", " ")))
        new = "".join(f"{line[1:]}\n" for line in lines if line.startswith(("+", " ")))
        path = posixpath.normpath(posixpath.join(cwd, found[2].strip()))
        if found[1] == "Add":
            calls.append(Call("Write", {"file_path": path, "content": new}))
            continue
        tool_input = {"file_path": path, "old_string": old, "new_string": new, "patch": f"{section}\n"}
        if moved := _MOVE.search(section):
            tool_input["move_to"] = posixpath.normpath(posixpath.join(cwd, moved[1].strip()))
        calls.append(Call("Edit", tool_input))
    return calls


def _prefix_lines(prefix: str, text: str) -> str:
    return "".join(f"{prefix}{line}\n" for line in text.removesuffix("\n").split("\n")) if text else ""
