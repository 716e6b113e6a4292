"""Compares the files of two trees, and writes copies of them."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from dryrig.changes.trees import EXECUTABLE, LINK, PLAIN, SUBMODULE, File, Files, Tree
from dryrig.core.errors import InvalidInput, SetupError
from dryrig.files import git
from dryrig.sandbox import trees

_BLOBS_AT_ONCE = 2000
_CHUNK = 2**18
_MAX_CONVERTED = 32 * 2**20


def changed_files(old: Files, new: Files) -> set[str]:
    """Return the files that are on one side only, or differ in content or mode."""
    both = old.keys() & new.keys()
    return (old.keys() ^ new.keys()) | {name for name in both if not _is_same(old[name], new[name])}


def compare_trees(old: Tree, new: Tree) -> set[str]:
    """Return the changed files. Where a commit has the same file as a folder, it takes that one, which is quicker."""
    changed = changed_files(old.files, new.files)
    for commit, working in ((old, new), (new, old)):
        if commit.is_commit and not working.is_commit:
            changed -= _only_converted(commit, working, changed)
            commit.files.update({name: file for name, file in working.files.items() if name not in changed})
    return changed


def _is_same(old: File, new: File) -> bool:
    if old == new or old.mode != new.mode:
        return old == new
    if old.blob and new.blob:
        return old.blob == new.blob
    if old.blob or new.blob:
        stored, working = (old, new) if old.blob else (new, old)
        return working.indexed == stored.blob or _blob_id(working, len(stored.blob)) == stored.blob
    if old.mode == LINK:
        return old.link_target() == new.link_target()
    return os.path.getsize(old.location) == os.path.getsize(new.location) and _blob_id(old) == _blob_id(new)


def _blob_id(file: File, digits: int = 64, content: bytes | None = None) -> str:
    """Return the name that git gives a file on disk, or its converted `content`, among names of that many digits."""
    digest = hashlib.sha1(usedforsecurity=False) if digits == 40 else hashlib.sha256()
    if content is not None or file.mode == LINK:
        content = os.fsencode(file.link_target()) if content is None else content
        digest.update(b"blob %d\0%b" % (len(content), content))
        return digest.hexdigest()
    descriptor = os.open(file.location, os.O_RDONLY)
    try:
        digest.update(b"blob %d\0" % os.fstat(descriptor).st_size)
        while chunk := os.read(descriptor, _CHUNK):
            digest.update(chunk)
    finally:
        os.close(descriptor)
    return digest.hexdigest()


def _only_converted(commit: Tree, working: Tree, changed: set[str]) -> set[str]:
    """Return the files that differ only as a checkout makes them: by their line ends, or by Git LFS."""
    top, pairs = working.checkout, {}
    for name in changed & commit.files.keys() & working.files.keys():
        stored, file = commit.files[name], working.files[name]
        if top and stored.blob and file.location and LINK not in (stored.mode, file.mode) and stored.mode != SUBMODULE:
            pairs[os.path.relpath(file.location, top)] = name, stored, file
    if not (top and pairs):
        return set()
    attributes, same = git.attributes(top, pairs, ("filter", "text", "eol")), set()
    autocrlf = git.is_enabled(top, "core.autocrlf", default=False)
    for path, (name, stored, file) in pairs.items():
        filter_name, text, eol = (attributes.get((path, key)) for key in ("filter", "text", "eol"))
        size, converted = os.path.getsize(file.location), None
        if filter_name == "lfs":
            with open(file.location, "rb") as stream:
                oid = hashlib.file_digest(stream, "sha256").hexdigest()
            converted = f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {size}\n".encode()
        elif text != "unset" and (autocrlf or text != "unspecified" or eol == "crlf") and size < _MAX_CONVERTED:
            content = Path(file.location).read_bytes()
            if b"\r\n" in content and b"\0" not in content:
                converted = content.replace(b"\r\n", b"\n")
                commit.files[name] = stored._replace(crlf=True)
        if converted and stored.mode == file.mode and _blob_id(file, len(stored.blob), converted) == stored.blob:
            same.add(name)
    return same


class Copier:
    """Writes trees. A file that it has written before becomes a hard link to that copy, never to the original."""

    def __init__(self) -> None:
        self._written: dict[File, str] = {}
        self._bytes = 0

    def write(self, files: Files, root: Path) -> None:
        """Add files to the real folder `root`. Nothing is replaced, and nothing is written through a link."""
        root.mkdir(parents=True, exist_ok=True)
        folders = {"": True}

        def has_folder(folder: str) -> bool:
            if folder not in folders:
                path = f"{root}/{folder}"
                folders[folder] = has_folder(folder.rpartition("/")[0])
                if folders[folder]:
                    try:
                        os.mkdir(path)
                    except FileExistsError:
                        folders[folder] = os.path.isdir(path) and not os.path.islink(path)
            return folders[folder]

        for name, file, content in self._with_contents(files):
            if has_folder(name.rpartition("/")[0]) and not os.path.lexists(target := f"{root}/{name}"):
                self._write(file, content, target)

    def _write(self, file: File, content: bytes, target: str) -> None:
        if file.mode == SUBMODULE:
            os.mkdir(target)
        elif file.mode == LINK:
            leads_to = os.readlink(file.location) if file.location else os.fsdecode(content).partition("\0")[0]
            os.symlink(leads_to or ".missing", target)
        elif file in self._written:
            os.link(self._written[file], target)
        else:
            self._bytes += os.path.getsize(file.location) if file.location else len(content)
            if self._bytes > trees.MAX_COPY_BYTES:
                raise InvalidInput(f"the two versions hold more than the limit of {trees.MAX_COPY_BYTES // 2**30} GiB")
            if file.location:
                shutil.copyfile(file.location, target)
            else:
                Path(target).write_bytes(re.sub(rb"\r?\n", b"\r\n", content) if file.crlf else content)
            os.chmod(target, 0o755 if file.mode == EXECUTABLE else 0o644)
            # Git names equal files alike, and a file system limits the links to one file.
            if file.location or len(content) > 2**10:
                self._written[file] = target

    def _with_contents(self, files: Files) -> Iterator[tuple[str, File, bytes]]:
        stored: dict[Path, list[tuple[str, File]]] = {}
        for name, file in files.items():
            if file.location or file.mode == SUBMODULE or file in self._written:
                yield name, file, b""
            else:
                stored.setdefault(file.repository, []).append((name, file))
        for repository, own in stored.items():
            for start in range(0, len(own), _BLOBS_AT_ONCE):
                batch = own[start : start + _BLOBS_AT_ONCE]
                try:
                    blobs = git.blobs(repository, {file.blob for _, file in batch})
                except SetupError as error:
                    advice = "a partial clone has only the files that were checked out, so clone without --filter"
                    raise InvalidInput(f"{error}; {advice}") from None
                yield from ((name, file, blobs[file.blob]) for name, file in batch)


EMPTY_FILE = File(PLAIN, os.devnull)
