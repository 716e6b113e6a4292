"""Changes to a folder: worked out in memory from edits, and written all together or not at all."""

from __future__ import annotations

import contextlib
import os
import stat
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from dryrig.audit.fixes.repairs import key_removal, repaired
from dryrig.audit.fixes.replacements import Span, repeated_keys, spans_for
from dryrig.core.edits import Edit, MakeExecutable, Move, RemoveKey, Repair
from dryrig.files.documents import MAX_BYTES
from dryrig.files.storage import writing
from dryrig.sandbox import trees

_MAX_MOVED = 1000


class CannotFix(Exception):
    """Raised when edits cannot be made. The message completes "not fixed, because"."""


class Conflict(CannotFix):
    """Raised when edits can only be made once others have been, with the lines that a rerun then gives."""


class File(NamedTuple):
    content: bytes
    mode: int


class Change(NamedTuple):
    """One file before and after. Paths are relative to the folder, and lead through no link."""

    old_path: str
    old: File
    path: str
    new: File

    def reversed(self) -> Change:
        return Change(self.path, self.new, self.old_path, self.old)


def compose(first: Sequence[Change], second: Sequence[Change]) -> list[Change]:
    """Return the changes that have the effect of `first` and then `second`."""
    by_path = {change.path: change for change in first}
    for change in second:
        by_path[change.path] = by_path.pop(change.old_path, change)._replace(path=change.path, new=change.new)
    return [change for change in by_path.values() if (change.old_path, change.old) != (change.path, change.new)]


class Plan:
    """Edits to the files of a folder. Each refers to the files as they are, whatever the others change."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._spans: dict[str, set[Span]] = {}
        self._executable: set[str] = set()
        self._moves: dict[str, str] = {}

    def add(self, edits: Sequence[Edit]) -> None:
        """Add all the edits of one fix, or none. Raises CannotFix."""
        spans, executable, moves = dict(self._spans), set(self._executable), dict(self._moves)
        for edit in edits:
            path = real_path(self._root, edit.file)
            if isinstance(edit, Move):
                for old, new in self._moved_files(path, edit).items():
                    if moves.setdefault(old, new) != new or list(moves.values()).count(new) > 1:
                        raise Conflict(f"another fix also moves {old}, or moves a file to {new}")
                continue
            content = read_file(self._root, path).content
            if isinstance(edit, MakeExecutable):
                executable.add(path)
                continue
            text = _decode(content)
            if isinstance(edit, Repair):
                added = [Span(0, len(text), _decode(repaired(edit, content)))]
            elif isinstance(edit, RemoveKey):
                added = key_removal(text, edit.key)
            else:
                added = spans_for(edit, text)
            if applied(text, set(added)) == text:
                raise CannotFix(f"{path} is not written in a form that can be corrected mechanically")
            spans[path] = spans.get(path, set()) | set(added)
            if repeated_keys(path, applied(text, spans[path])) > repeated_keys(path, text):
                raise CannotFix(f"{path} already has the right key too, and one of the two values would be lost")
        self._spans, self._executable, self._moves = spans, executable, moves

    def changes(self) -> list[Change]:
        changes = []
        for path in sorted({*self._spans, *self._executable, *self._moves}):
            old = read_file(self._root, path)
            content = applied(_decode(old.content), self._spans.get(path, set())).encode(errors="surrogateescape")
            # Whoever may read a script may run it.
            mode = old.mode | (old.mode & 0o444) >> 2 if path in self._executable else old.mode
            changes.append(Change(path, old, self._moves.get(path, path), File(content, mode)))
        return changes

    def _moved_files(self, path: str, move: Move) -> dict[str, str]:
        to, source = real_path(self._root, move.to), self._root / path
        if os.path.islink(self._root / move.file):
            raise CannotFix(f"{move.file} is a link")
        if os.path.lexists(self._root / move.to):
            raise CannotFix(f"{move.to} is in the way")
        names = [""]
        if source.is_dir():
            try:
                listed = trees.walk(str(source), _MAX_MOVED)
                names = [f"/{name}" for name, entry in listed if not entry.is_dir(follow_symlinks=False)]
            except trees.TooManyEntries:
                raise CannotFix(f"{path} holds more than {_MAX_MOVED:,} files") from None
        for name in names:
            real_path(self._root, path + name)
            read_file(self._root, path + name)
        return {path + name: to + name for name in names}


def real_path(root: Path, file: str) -> str:
    """Return a file's path after any links, from `root`. Raises CannotFix if it is not one of the source's own."""
    real, top = Path(os.path.realpath(root / file)), os.path.realpath(root)
    if not real.is_relative_to(top) or ".git" in real.relative_to(top).parts:
        raise CannotFix(f"{file} leads out of the source")
    return str(real.relative_to(top))


def read_file(root: Path, path: str) -> File:
    """Return a regular file. Raises CannotFix."""
    try:
        status = os.lstat(root / path)
        if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_BYTES:
            raise CannotFix(f"{path} is not a regular file within the size limit")
        return File((root / path).read_bytes(), stat.S_IMODE(status.st_mode))
    except OSError as error:
        raise CannotFix(f"{path} cannot be read: {error.strerror}") from None


def write_changes(root: Path, changes: Sequence[Change]) -> None:
    """Make changes in a folder. Raises CannotFix, before it changes any file, if one is no longer as they expect."""
    staged = []
    try:
        # The slow part comes first, so that the files are compared right before they are replaced.
        for change in changes:
            if real_path(root, change.path) != change.path or real_path(root, change.old_path) != change.old_path:
                raise CannotFix(f"{change.old_path} changed while the audit ran")
            read_file(root, change.old_path)
            with writing(root / change.old_path):
                descriptor, name = tempfile.mkstemp(prefix=".dryrig-", dir=(root / change.old_path).parent)
                staged.append(name)
                _fill(descriptor, change.new, os.stat(root / change.old_path))
        leaving = {change.old_path for change in changes if change.old_path != change.path}
        for change in changes:
            is_taken = change.path not in (change.old_path, *leaving) and os.path.lexists(root / change.path)
            if is_taken or read_file(root, change.old_path) != change.old:
                raise CannotFix(f"{change.path if is_taken else change.old_path} changed while the audit ran")
        for change in changes:
            with writing(root / change.path):
                (root / change.path).parent.mkdir(parents=True, exist_ok=True)
        for change, name in zip(changes, staged, strict=True):
            with writing(root / change.path):
                os.replace(name, root / change.path)
        for path in leaving - {change.path for change in changes}:
            with writing(root / path):
                trees.remove_below(root, path)
    finally:
        for name in staged:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(name)


def _fill(descriptor: int, file: File, like: os.stat_result) -> None:
    with open(descriptor, "wb") as stream:
        stream.write(file.content)
        with contextlib.suppress(PermissionError):
            os.fchown(descriptor, like.st_uid, like.st_gid)
        os.fchmod(descriptor, file.mode)
        stream.flush()
        os.fsync(descriptor)


def _decode(content: bytes) -> str:
    return content.decode(errors="surrogateescape")


def applied(text: str, spans: set[Span]) -> str:
    pieces, done, previous = [], 0, -1
    for span in sorted(spans):
        if span.start < done or span.start == previous:
            raise Conflict("another fix changes the same text")
        pieces += [text[done : span.start], span.text]
        done, previous = span.end, span.start
    return "".join([*pieces, text[done:]])
