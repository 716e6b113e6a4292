"""The cache's entries. Each holds the dependencies of one plugin or project, or of one folder's inline hooks."""

from __future__ import annotations

import hashlib
import json
import os
import re
from pathlib import Path
from typing import Literal

import msgspec

from dryrig.files.cache_folder import cache_root
from dryrig.sandbox.trees import read_regular_file

FORMAT = 1
RECORD = "record.json"
# The link to an entry's complete version. It is replaced atomically.
CURRENT = "current"
MAX_MANIFEST_BYTES = 32 * 2**20
NPM_LOCKS = ("package-lock.json", "npm-shrinkwrap.json")

Kind = Literal["source", "inline"]

_NOT_CODE = ("node_modules", "venv", "build", "tests")
_DEPENDENCY_KEYS = re.compile(r"\w*[dD]ependencies|overrides|workspaces")
_INCLUDED = re.compile(r"^\s*(?:-[rc]|--requirement|--constraint)[\s=]*(\S+)", re.MULTILINE)
_LOCAL_PACKAGE = re.compile(r"^[ \t]*(?:(?:-e|--editable)[ =]*|[\w.-]+ *@ *)?(?:file:)?(\.[^\s\[;#]*)", re.MULTILINE)


class Install(msgspec.Struct, frozen=True):
    """The packages that were installed from one package.json or requirements.txt.

    Attributes:
        manifest: Its path, relative to the entry's folder.
        digest: Its `manifest_digest` at that time, which is also the name of the packages' folder.
    """

    manifest: str
    digest: str

    @property
    def is_npm(self) -> bool:
        return self.manifest.endswith(".json")


class Record(msgspec.Struct, frozen=True, kw_only=True):
    """What an entry holds besides downloads.

    Attributes:
        fingerprint: A hash of all that the fetch depended on, or "" if it left something missing.
        tools: The names of the cached programs to put on PATH.
        installs: The installed manifests.
        uv_projects: The relative paths of the folders that uv runs as projects.
    """

    format: int = FORMAT
    fingerprint: str = ""
    tools: tuple[str, ...] = ()
    installs: tuple[Install, ...] = ()
    uv_projects: tuple[str, ...] = ()


class Entry(msgspec.Struct, frozen=True):
    """One version of the dependencies of the real path `folder`, kept in `location`."""

    folder: Path
    location: Path
    record: Record

    @property
    def downloads(self) -> Path:
        """The registries' pages and files. Only dryrig itself writes them."""
        return self.location / "downloads"

    @property
    def installs(self) -> Path:
        """One folder of packages for each `Install`."""
        return self.location / "installs"

    @property
    def caches(self) -> Path:
        """The package managers' own caches, which only save time. The code under test may have written them."""
        return self.location / "caches"

    def valid_installs(self) -> list[Install]:
        """Return the installs whose manifests still ask for the same packages."""
        return [one for one in self.record.installs if manifest_digest(self.folder, one.manifest) == one.digest]


def tool_folder(name: str) -> Path:
    """Return the folder of a fetched program, which all entries share. Its commands are in `bin`."""
    return cache_root() / "deps" / "tools" / name


def entry_folder(kind: Kind, folder: Path) -> Path:
    """Return the folder for all versions of an entry.

    The key is the path and never the content, since a plugin could copy another's manifests to get its entry.
    """
    root = cache_root()
    # A remote source is itself in the cache, which may be moved as a whole.
    identity = os.fsencode(folder).removeprefix(os.fsencode(os.path.realpath(root)) + b"/")
    return root / "deps" / kind / f"{_label(folder.name)}-{hashlib.sha256(identity).hexdigest()[:32]}"


def _label(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9._-]", "_", name)[:60]


def candidates(kind: Kind, path: str) -> list[Path]:
    """Return `path` and its parents, nearest first, except those whose names show that they have no entry."""
    try:
        labels = {name.rpartition("-")[0] for name in os.listdir(f"{cache_root()}/deps/{kind}")}
    except OSError:
        return []
    steps = path.split("/")
    ends = range(len(steps), 1, -1)
    return [Path("/".join(steps[:end])) for end in ends if _label(steps[end - 1]) in labels]


def find_entry(kind: Kind, folder: Path) -> Entry | None:
    """Return the current entry for a real path, or None if there is none that this release can read."""
    versions = entry_folder(kind, folder)
    try:
        location = Path(os.path.realpath(versions), os.readlink(versions / CURRENT))
        record = msgspec.json.decode((location / RECORD).read_bytes(), type=Record)
    except (OSError, msgspec.DecodeError):
        return None
    return Entry(folder, location, record) if record.format == FORMAT else None


def read_manifest(path: Path) -> str:
    """Return the text of a manifest or lock file, or "" if it is not a regular file."""
    return read_regular_file(path, MAX_MANIFEST_BYTES) or ""


def read_package_json(path: Path) -> dict[str, object]:
    try:
        data = json.loads(read_manifest(path).removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        return {}
    return data if isinstance(data, dict) else {}


def manifest_digest(folder: Path, manifest: str) -> str:
    """Return a hash of the packages that a manifest asks for. Its other keys and its comments do not count."""
    path = folder / manifest
    parts: list[object] = [manifest]
    if manifest.endswith(".json"):
        parts.append({key: value for key, value in read_package_json(path).items() if _DEPENDENCY_KEYS.fullmatch(key)})
        for lock in NPM_LOCKS:
            locked = read_package_json(path.parent / lock)
            packages = locked.get("packages") or locked.get("dependencies")
            # The lock's entry for the root repeats the plugin's own version.
            parts.append(packages | {"": None} if isinstance(packages, dict) else None)
        parts.append(read_manifest(path.with_name("bun.lock")))
    else:
        text = read_manifest(path)
        texts = [text, *(read_manifest(path.parent / name) for name in _INCLUDED.findall(text))]
        parts += [re.sub(r"(?m)(^|\s)#.*", "", text).split() for text in texts]
        local = (Path(os.path.realpath(path.parent / name)) for text in texts for name in _LOCAL_PACKAGE.findall(text))
        # An install sees nothing outside the source.
        roots = (os.path.realpath(folder), os.path.realpath(path.parent))
        parts += [_code_digest(package) for package in local if any(map(package.is_relative_to, roots))]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def _code_digest(package: Path) -> str:
    """Return a hash of a package that is installed from a path, since the cache has a copy of it that can go stale."""
    digest = hashlib.sha256()
    files = [str(package)]
    for folder, folders, names in os.walk(package):
        folders[:] = [name for name in folders if not name.startswith(".") and name not in _NOT_CODE]
        files += (f"{folder}/{name}" for name in names if name.endswith((".py", ".toml", ".cfg")))
    for file in filter(os.path.isfile, sorted(files)):
        digest.update(ascii((os.path.relpath(file, package), read_manifest(Path(file)))).encode())
    return digest.hexdigest()
