"""The stored pages and files of registries. A stored page names no address, so it holds no credential either."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple
from urllib.parse import quote

Ecosystem = Literal["python", "npm"]
PAGE = "page.json"
# The key `files` maps each file's name to its entry in the registry's own format. npm also has `tags`.
Page = dict[str, dict[str, Any]]


class Package(NamedTuple):
    ecosystem: Ecosystem
    name: str

    def __str__(self) -> str:
        return f"the {'Python' if self.ecosystem == 'python' else 'npm'} package {self.name}"

    def path(self, downloads: Path, file: str = PAGE) -> Path:
        """Return where one of the package's files is stored, or by default its page."""
        return downloads / self.ecosystem / quote(self.name, safe="@") / quote(file, safe="+")


def python_package(name: str) -> Package:
    return Package("python", re.sub(r"[-_.]+", "-", name).lower())


def stored_page(package: Package, folders: Sequence[Path]) -> Page | None:
    """Return a package's page, with the files that any of `folders` lists. None if none of them has it."""
    merged: Page = {}
    for downloads in reversed(folders):
        with contextlib.suppress(OSError, ValueError):
            for key, values in json.loads(package.path(downloads).read_bytes()).items():
                merged.setdefault(key, {}).update(values)
    return merged or None


def has_version(package: Package, page: Page, version: str) -> bool:
    """Return whether a page lists a version. For npm, `2` is any 2.x.y, and for Python it is 2.0."""
    if package.ecosystem == "npm":
        return any(f"{entry['version']}.".startswith(f"{version}.") for entry in page["files"].values())
    shortest = re.escape(re.sub(r"(\.0)+$", "", version))
    return any(re.search(rf"-{shortest}(\.0)*([-+]|\.tar|\.zip)", name) for name in page["files"])


def trim_pages(downloads: Path) -> None:
    """Remove from each page the files that were not downloaded, so that an offline run cannot choose one."""
    for path in downloads.glob(f"*/*/{PAGE}"):
        page = json.loads(path.read_bytes())
        stored = {file.name for file in path.parent.iterdir()}
        # A package for another platform has no file, and its page is what tells npm so.
        if files := {name: entry for name, entry in page["files"].items() if quote(name, safe="+") in stored}:
            path.unlink()  # An earlier version of the entry may share the file.
            path.write_text(json.dumps(page | {"files": files}))
