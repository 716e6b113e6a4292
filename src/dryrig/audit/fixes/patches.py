"""Changes as a patch in git's format."""

from __future__ import annotations

import base64
import difflib
import hashlib
import os
import re
import string
import zlib
from collections.abc import Iterator, Sequence

from dryrig.audit.fixes.changes import Change, File

_BINARY_LINE = 52


def patch_of(changes: Sequence[Change], prefix: str = "", context: int = 3) -> str:
    """Return a patch that `git apply` accepts. `prefix` is the folder's path in its repository."""
    return "".join(line for change in changes for line in _lines(change, prefix, context))


def _lines(change: Change, prefix: str, context: int) -> Iterator[str]:
    old, new = (os.path.normpath(os.path.join(prefix, path)) for path in (change.old_path, change.path))
    yield f"diff --git {_quoted(f'a/{old}')} {_quoted(f'b/{new}')}\n"
    if _mode(change.old) != _mode(change.new):
        yield f"old mode {_mode(change.old)}\nnew mode {_mode(change.new)}\n"
    if old != new:
        yield f"rename from {_quoted(old)}\nrename to {_quoted(new)}\n"
    if change.old.content == change.new.content:
        return
    before, after = _text_lines(change.old), _text_lines(change.new)
    if before is None or after is None:
        yield f"index {_blob_id(change.old)}..{_blob_id(change.new)}\n"
        yield from _binary(change.new.content)
        return
    for line in difflib.unified_diff(before, after, _quoted(f"a/{old}"), _quoted(f"b/{new}"), n=context):
        yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"


def _text_lines(file: File) -> list[str] | None:
    """Return a file's lines, or None if it is not text that is safe to print."""
    text = file.content.decode(errors="surrogateescape")
    is_binary = re.search("[\x00-\x08\x0b\x0e-\x1f\x7f-\x9f\ud800-\udfff]", text)
    return None if is_binary else re.findall(r"[^\n]*\n|[^\n]+", text)


def _binary(content: bytes) -> Iterator[str]:
    yield f"GIT binary patch\nliteral {len(content)}\n"
    packed = zlib.compress(content)
    for start in range(0, len(packed), _BINARY_LINE):
        chunk = packed[start : start + _BINARY_LINE]
        length = (string.ascii_uppercase + string.ascii_lowercase)[len(chunk) - 1]
        yield f"{length}{base64.b85encode(chunk, pad=True).decode()}\n"
    yield "\n"


def _blob_id(file: File) -> str:
    return hashlib.sha1(b"blob %d\0%s" % (len(file.content), file.content), usedforsecurity=False).hexdigest()


def _mode(file: File) -> str:
    return "100755" if file.mode & 0o100 else "100644"


def _quoted(path: str) -> str:
    if re.fullmatch(r"[\w./@+=,-]+", path, re.ASCII):
        return path
    is_plain = re.compile(rb"[ !#-\[\]-~]").match
    return '"{}"'.format(
        "".join(chr(byte) if is_plain(bytes([byte])) else f"\\{byte:03o}" for byte in os.fsencode(path))
    )
