"""Between Write and Edit calls and the text of `apply_patch`, which is all that Codex has for both."""

from __future__ import annotations

import posixpath
import re

from dryrig.llm.script import Call

SECTION = re.compile(r"^[ \t]*\*\*\* (Add|Update|Delete) File: (.*)$", re.MULTILINE)
_MOVE = re.compile(r"^\*\*\* Move to: (.*)$", re.MULTILINE)


def wrapped(section: str) -> str:
    return f"*** Begin Patch\n{section}*** End Patch\n"


def write_patch(path: str, content: str) -> str:
    return wrapped(f"*** Add File: {path}\n{_marked('+', content)}")


def edit_patch(path: str, old: str, new: str, current: str | None, *, everywhere: bool) -> str:
    """A patch replaces whole lines, so `old` is widened to those of `current` that it stands in."""
    if current is not None and old in current:
        first = current.index(old)
        last = (current.rindex(old) if everywhere else first) + len(old)
        start = current.rfind("\n", 0, first) + 1
        # The next line is taken in if the edit joins it to this one.
        joins = old.endswith("\n") and bool(new or first > start) and not new.endswith("\n")
        end = current.find("\n", last if joins else last - 1) + 1 or len(current)
        lines = current[start:end]
        old, new = lines, lines.replace(old, new, -1 if everywhere else 1)
    return wrapped(f"*** Update File: {path}\n@@\n{_marked('-', old)}{_marked('+', new)}")


def refused_patch(path: str, old: str, new: str, reason: str) -> str:
    """A patch that hooks see as the edit, and that fails with `reason`, as the context line which is not found."""
    return wrapped(f"*** Update File: {path}\n@@ {reason}\n{_marked('-', old)}{_marked('+', new)}")


def why_no_edit(old: str, current: str | None, *, everywhere: bool) -> str:
    """Why an Edit is invalid. A patch would take the first place that fits, and overlook spaces and dashes."""
    if current is None:
        return ""
    if not old:
        return "old_string is empty, but the file is not" if current.strip() else ""
    places = current.replace("\r\n", "\n").count(old.replace("\r\n", "\n"))
    if places > 1 and not everywhere:
        return f"old_string is in the file {places} times, and replace_all is not set"
    return "" if places else "old_string is not in the file"


def calls_in(patch: str, cwd: str) -> list[Call]:
    """One Write or Edit for each file that the patch touches."""
    calls = []
    starts = list(SECTION.finditer(patch))
    for found, following in zip(starts, [*starts[1:], None], strict=False):
        section = patch[found.start() : following.start() if following else None].partition("\n*** End Patch")[0]
        lines = section.removesuffix("\n").split("\n")[1:]
        old, new = ("".join(f"{line[1:]}\n" for line in lines if line[:1] in (mark, " ")) for mark in "-+")
        path = posixpath.normpath(posixpath.join(cwd, found[2].strip()))
        if found[1] == "Add":
            calls.append(Call("Write", {"file_path": path, "content": new}))
            continue
        given = {"file_path": path, "old_string": old, "new_string": new, "patch": section.removesuffix("\n") + "\n"}
        if moved := _MOVE.search(section):
            given["move_to"] = posixpath.normpath(posixpath.join(cwd, moved[1].strip()))
        calls.append(Call("Edit", given))
    return calls


def _marked(mark: str, text: str) -> str:
    return "".join(f"{mark}{line}\n" for line in text.removesuffix("\n").split("\n")) if text else ""
