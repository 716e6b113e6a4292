"""`FetchingMirror`: a mirror that fills itself from the user's registries.

The code under test can only name a package. Every address comes from the user's configuration or from a registry.
"""

from __future__ import annotations

import base64
import contextlib
import functools
import hashlib
import json
import os
import re
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from html.parser import HTMLParser
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

from dryrig.agents.dependencies.downloads import Package, Page, python_package
from dryrig.agents.dependencies.mirror import Mirror
from dryrig.core.errors import SetupError
from dryrig.deps.client import NotFound, RegistryClient
from dryrig.deps.needs import OwnRegistry
from dryrig.deps.registries import NpmRegistries, PythonIndexes, npm_registries, python_indexes

MAX_PAGE_BYTES = 256 * 2**20
MAX_DOWNLOAD_BYTES = 4 * 2**30

_PYTHON_FORMATS = "application/vnd.pypi.simple.v1+json, text/html;q=0.1"
_NPM_FORMATS = "application/vnd.npm.install-v1+json, application/json;q=0.8"
_PYTHON_KEYS = ("hashes", "requires-python", "yanked", "upload-time")
# All that installing needs. The other keys may hold the registry's addresses.
_NPM_KEYS = re.compile(
    r"name|\w*[dD]ependencies(Meta)?|bin|directories|engines|os|cpu|libc|hasInstallScript|_hasShrinkwrap|scripts"
)
_DISTRIBUTION = re.compile(r"(?P<name>.+?)-\d[\w.!+-]*\.(?:whl|tar\.gz|zip)")
# A file's name, its entry in a page, and its address.
_Listed = tuple[str, dict[str, Any], str]


class Registries:
    """The user's registries. Each ecosystem's configuration is read when its first package is asked for."""

    def __init__(self) -> None:
        self._lock = threading.Lock()

    @functools.cached_property
    def _python(self) -> tuple[PythonIndexes, RegistryClient]:
        return (indexes := python_indexes()), RegistryClient(indexes.access)

    @functools.cached_property
    def _npm(self) -> tuple[NpmRegistries, RegistryClient]:
        return (registries := npm_registries()), RegistryClient(registries.access)

    def client(self, package: Package) -> RegistryClient:
        with self._lock:
            return (self._python if package.ecosystem == "python" else self._npm)[1]

    def read(self, package: Package, own: Sequence[OwnRegistry] = ()) -> tuple[list[_Listed], dict[str, Any]]:
        """Return a package's files and its tags, for code that names the registries `own`. Raises SetupError."""
        client, scope = self.client(package), package.name.rpartition("/")[0]
        named = {one.host for one in own if one.ecosystem == package.ecosystem and one.scope in ("", scope)}
        try:
            if package.ecosystem == "python":
                return self._python_files(package, client, named), {}
            return self._npm_files(package, client, named)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise SetupError("the registry's page for it is not valid") from None

    def _python_files(self, package: Package, client: RegistryClient, named: set[str]) -> list[_Listed]:
        indexes = self._python[0]
        if indexes.fallback:
            _reject_substitute(named, (index for group in indexes.groups for index in group))
        pages = ([f"{index.rstrip('/')}/{package.name}/" for index in group] for group in indexes.groups)
        groups = ([file for page in group for file in _python_page(client, page)] for group in pages)
        files = next(filter(None, groups), [])
        for link in indexes.links:
            listed = ((file, _DISTRIBUTION.fullmatch(file[0])) for file in _python_page(client, link))
            files += [file for file, found in listed if found and python_package(found["name"]) == package]
        if not files:
            is_configured = any(indexes.groups) or indexes.links
            raise NotFound("none of your indexes has it" if is_configured else "no index is known; set PIP_INDEX_URL")
        return files

    def _npm_files(
        self, package: Package, client: RegistryClient, named: set[str]
    ) -> tuple[list[_Listed], dict[str, Any]]:
        by_scope = self._npm[0].by_scope
        scope, _, name = package.name.rpartition("/")
        if not (registry := by_scope.get(scope) or by_scope.get("")):
            raise NotFound("no npm registry is known; install npm, or set npm_config_registry")
        if registry == self._npm[0].fallback:
            _reject_substitute(named, [registry])
        with client.get(f"{registry}/{package.name.replace('/', '%2f')}", _NPM_FORMATS) as response:
            document, files = json.loads(response.read(MAX_PAGE_BYTES)), []
        for version, fields in document.get("versions", {}).items():
            dist = {key: value for key, value in fields["dist"].items() if key in ("integrity", "shasum")}
            entry = {key: value for key, value in fields.items() if _NPM_KEYS.fullmatch(key)}
            address = urljoin(f"{registry}/", fields["dist"]["tarball"])
            if _may_link(registry, address):
                files.append((f"{name}-{version}.tgz", entry | {"version": version, "dist": dist}, address))
        return files, dict(document.get("dist-tags", {}))


class FetchingMirror(Mirror):
    """Downloads what is asked for into `downloads`. What is already there is still served if a registry is down.

    Attributes:
        problems: Why each package could not be served.
        has_errors: Whether a registry failed, other than by not having a package.
        size: The bytes that were downloaded.
    """

    def __init__(self, downloads: Path, registries: Registries, own: Sequence[OwnRegistry] = ()) -> None:
        super().__init__([downloads])
        self.problems: dict[Package, str] = {}
        self.has_errors, self.size = False, 0
        self._downloads, self._registries, self._own = downloads, registries, own
        self._addresses: dict[Package, dict[str, tuple[dict[str, Any], str]]] = {}
        self._errors: dict[Package, str] = {}
        self._locks: dict[object, threading.Lock] = defaultdict(threading.Lock)
        self._writing = threading.Lock()
        self._is_finished = False

    def page(self, package: Package) -> Page | None:
        self._refresh(package)
        page = super().page(package)
        if page is None:
            self.problems[package] = self._errors.get(package, "")
        return page

    def file(self, package: Package, name: str) -> Path | None:
        self._refresh(package)
        with self._locks[package, name]:
            try:
                if not super().file(package, name):
                    self._download(package, name)
            except (SetupError, OSError) as error:
                self.problems[package] = str(error)
                self.has_errors |= not isinstance(error, NotFound)
        return super().file(package, name)

    def finish(self) -> None:
        """Store nothing more. A download may still be running for a command that has ended."""
        with self._writing:
            self._is_finished = True

    def _refresh(self, package: Package) -> None:
        with self._locks[package]:
            if package in self._addresses:
                return
            self._addresses[package] = {}
            try:
                files, tags = self._registries.read(package, self._own)
                self._addresses[package] = {name: (entry, address) for name, entry, address in reversed(files)}
                entries = {name: entry for name, (entry, _) in reversed(self._addresses[package].items())}
                with self._new_file(package.path(self._downloads)) as file:
                    file.write(json.dumps({"files": entries, "tags": tags}).encode())
            except (SetupError, OSError) as error:
                self._errors[package] = str(error)
                self.has_errors |= not isinstance(error, NotFound)

    def _download(self, package: Package, name: str) -> None:
        if name not in self._addresses[package]:
            raise NotFound(self._errors.get(package) or f"the registry does not list {name}")
        entry, address = self._addresses[package][name]
        algorithm, expected = _checksum(entry)
        digest = hashlib.new(algorithm)
        target = package.path(self._downloads, name)
        with self._new_file(target) as file, self._registries.client(package).get(address) as response:
            while chunk := response.read(2**18):
                self.size += len(chunk)
                if self.size > MAX_DOWNLOAD_BYTES:
                    raise SetupError(f"the downloads are over the limit of {MAX_DOWNLOAD_BYTES // 2**30} GiB")
                digest.update(chunk)
                file.write(chunk)
            if getattr(response, "length", None):
                raise SetupError(f"the download of {name} ended early")
            if expected and digest.hexdigest() != expected:
                raise SetupError(f"{name} does not have the checksum that the registry lists")

    @contextlib.contextmanager
    def _new_file(self, target: Path) -> Iterator[Any]:
        """Yield a file that becomes `target` only if it is written in full."""
        partial = self._downloads.parent.with_name(f"{self._downloads.parent.name}.{threading.get_ident()}")
        try:
            with open(partial, "wb") as file:
                yield file
            with self._writing:
                if not self._is_finished:
                    target.parent.mkdir(parents=True, exist_ok=True)
                    partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


class _Anchors(HTMLParser):
    """The files of an HTML index, in the form of a JSON one."""

    def __init__(self, text: str) -> None:
        super().__init__()
        self.files: list[dict[str, Any]] = []
        self.feed(text)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        fields = dict(attrs)
        if tag == "a" and (link := fields.get("href")):
            checksum = re.search(r"#(sha256|sha512|sha1|md5)=(\w+)$", link)
            entry: dict[str, Any] = {"url": link, "hashes": {checksum[1]: checksum[2]} if checksum else {}}
            entry |= {"requires-python": fields.get("data-requires-python"), "yanked": "data-yanked" in fields}
            self.files.append(entry)


def _python_page(client: RegistryClient, address: str) -> list[_Listed]:
    """Return the files on an index's page, or in a local folder. A page that does not exist has none."""
    folder = Path(unquote(urlsplit(address).path))
    if address.startswith("file:") and os.path.isdir(folder):
        if not os.path.isfile(folder / "index.html"):
            return [(path.name, {"hashes": {}}, path.as_uri()) for path in sorted(folder.iterdir())]
        address = (folder / "index.html").as_uri()
    try:
        with client.get(address, _PYTHON_FORMATS) as response:
            text, base = response.read(MAX_PAGE_BYTES).decode(errors="replace"), response.url
    except NotFound:
        return []
    files: list[_Listed] = []
    for fields in json.loads(text)["files"] if text.lstrip().startswith("{") else _Anchors(text).files:
        link = urljoin(base, fields["url"])
        name = fields.get("filename") or unquote(urlsplit(link).path.rpartition("/")[2])
        if _may_link(address, link):
            files.append((name, {"hashes": {}} | {key: fields[key] for key in _PYTHON_KEYS if fields.get(key)}, link))
    return files


def _reject_substitute(named: set[str], registries: Iterable[str]) -> None:
    """Keep a public default from standing in for the code's own registry, where anyone could have taken the name."""
    if unknown := named - {urlsplit(address).netloc for address in registries}:
        raise NotFound(f"the code takes it from {min(unknown)}; configure that registry, or another, as your own")


def _may_link(page: str, link: str) -> bool:
    """Return whether a registry may send dryrig there. Only a local index may name a local file."""
    return link.startswith(("https:", "http:")) or (link.startswith("file:") and page.startswith("file:"))


def _checksum(entry: dict[str, Any]) -> tuple[str, str]:
    """Return the algorithm and the hexadecimal digest that a page lists for a file. The digest may be ""."""
    dist = entry.get("dist", {})
    if integrity := re.search(r"sha512-([A-Za-z0-9+/]{86}==)", str(dist.get("integrity"))):
        return "sha512", base64.b64decode(integrity[1]).hex()
    if shasum := dist.get("shasum"):
        return "sha1", str(shasum).lower()
    return "sha256", str(entry.get("hashes", {}).get("sha256", "")).lower()
