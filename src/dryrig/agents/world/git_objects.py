"""Git's own file formats: objects, a pack and the index. Writing them needs no process, and runs no configuration."""

from __future__ import annotations

import functools
import hashlib
import itertools
import os
import struct
import zlib
from collections import Counter
from collections.abc import Collection, Mapping
from typing import NamedTuple

FILE, EXECUTABLE, LINK, FOLDER = 0o100644, 0o100755, 0o120000, 0o40000
NAME, EMAIL = "Test User", "test@example.com"

# 2024-01-01T00:00:00Z. Each commit is a minute later than the one before.
_FIRST_DATE = 1_704_067_200
_TYPE_CODES = {b"commit": 1, b"tree": 2, b"blob": 3}
_LOW_32_BITS = 0xFFFFFFFF


class Blob(NamedTuple):
    """A file's mode and its content's id."""

    mode: int
    id: bytes


class ObjectStore:
    """Git objects in memory, by their binary ids. Those of `shared`, which git finds elsewhere, are left out."""

    def __init__(self, shared: ObjectStore | None = None) -> None:
        self._packed: dict[bytes, bytes] = {}
        self._shared: Collection[bytes] = shared._packed if shared else ()
        self._commits = 0
        # The files of the latest tree, and the entries of each of its folders. They are replaced, and never changed.
        self._files: Mapping[str, Blob] = shared._files if shared else {}
        self._folders: Mapping[str, Mapping[str, tuple[int, bytes]]] = shared._folders if shared else {}

    def add_blob(self, content: bytes, mode: int) -> Blob:
        return Blob(mode, self._add(b"blob", content))

    def add_tree(self, files: Mapping[str, Blob]) -> bytes:
        """Add the trees that hold these relative paths, and return the id of the top one."""
        # Only the folders that differ from the latest tree are written.
        changed = {"": dict(self._folders.get("", {}))}
        differing = [path for path, blob in files.items() if self._files.get(path) is not blob]
        for path in (*differing, *(self._files.keys() - files)):
            folder, _, name = path.rpartition("/")
            above = folder
            while above not in changed:
                changed[above] = dict(self._folders.get(above, {}))
                above = above.rpartition("/")[0]
            if path in files:
                changed[folder][name] = files[path]
            else:
                del changed[folder][name]
        for folder in sorted(changed.keys() - {""}, key=len, reverse=True):
            parent, _, name = folder.rpartition("/")
            # Git sorts a folder as if its name ended in a slash.
            if changed[folder]:
                changed[parent][f"{name}/"] = FOLDER, self._add_folder(changed[folder])
            else:
                del changed[parent][f"{name}/"]
        self._files, self._folders = dict(files), {**self._folders, **changed}
        return self._add_folder(changed[""])

    def _add_folder(self, entries: Mapping[str, tuple[int, bytes]]) -> bytes:
        rows = sorted((os.fsencode(name), *entry) for name, entry in entries.items())
        return self._add(b"tree", b"".join(b"%o %b\0%b" % (mode, name.rstrip(b"/"), id) for name, mode, id in rows))

    def add_commit(self, tree: bytes, parent: bytes | None, message: str) -> bytes:
        signature = f"{NAME} <{EMAIL}> {_FIRST_DATE + 60 * self._commits} +0000"
        self._commits += 1
        parents = f"parent {parent.hex()}\n" if parent else ""
        text = f"tree {tree.hex()}\n{parents}author {signature}\ncommitter {signature}\n\n{message.rstrip()}\n"
        return self._add(b"commit", text.encode(errors="replace"))

    def pack_files(self) -> dict[str, bytes]:
        """Return a pack of every object and its index, each by its path in a repository."""
        header = struct.pack(">4sII", b"PACK", 2, len(self._packed))
        pack = _with_checksum(b"".join([header, *self._packed.values()]))
        starts = itertools.accumulate(map(len, self._packed.values()), initial=len(header))
        offsets, ids = dict(zip(self._packed, starts, strict=False)), sorted(self._packed)
        first_bytes = Counter(id[0] for id in ids)
        fan_out = itertools.accumulate(first_bytes[byte] for byte in range(256))
        index = [
            struct.pack(">4sI256I", b"\xfftOc", 2, *fan_out),
            *ids,
            *(zlib.crc32(self._packed[id]).to_bytes(4) for id in ids),
            *(offsets[id].to_bytes(4) for id in ids),
            pack[-20:],
        ]
        name = f"objects/pack/pack-{pack[-20:].hex()}"
        return {f"{name}.pack": pack, f"{name}.idx": _with_checksum(b"".join(index))}

    def drop_contents(self) -> None:
        """Free the memory of objects that are saved. The store is then of use only as another's `shared`."""
        self._packed = dict.fromkeys(self._packed, b"")

    def _add(self, kind: bytes, content: bytes) -> bytes:
        id = _sha1(b"%b %d\0%b" % (kind, len(content), content))
        if id not in self._packed and id not in self._shared:
            # The type and the size, seven bits to a byte. The top bit says that another byte follows.
            header, rest = bytearray([_TYPE_CODES[kind] << 4 | len(content) & 0xF]), len(content) >> 4
            while rest:
                header[-1] |= 0x80
                header.append(rest & 0x7F)
                rest >>= 7
            self._packed[id] = bytes(header) + zlib.compress(content, level=0)
        return id


def index_file(files: Mapping[str, Blob], statuses: Mapping[str, os.stat_result]) -> bytes:
    """Return an index. It has only times and sizes, which a sandbox keeps. A file without a status looks changed."""
    entries = []
    for path, blob in files.items():
        status = statuses.get(path)
        entries.append(_index_entry(path, blob, *((status.st_mtime_ns, status.st_size) if status else (0, 0))))
    header = struct.pack(">4sII", b"DIRC", 2, len(files))
    return _with_checksum(b"".join([header, *(entry for _, entry in sorted(entries))]))


@functools.lru_cache(maxsize=2**14)
def _index_entry(path: str, blob: Blob, modified_ns: int, size: int) -> tuple[bytes, bytes]:
    """Return the name by which an entry is sorted, and the entry."""
    name, seconds = os.fsencode(path), modified_ns // 10**9 & _LOW_32_BITS
    entry = struct.pack(">8xI12xI8xI20sH", seconds, blob.mode, size, blob.id, min(len(name), 0xFFF)) + name
    return name, entry + b"\0" * (8 - len(entry) % 8)


def _with_checksum(data: bytes) -> bytes:
    return data + _sha1(data)


def _sha1(data: bytes) -> bytes:
    return hashlib.sha1(data, usedforsecurity=False).digest()
