"""`Mirror`: a read-only Python index and npm registry on loopback, which is the only one that a run is given."""

from __future__ import annotations

import contextlib
import json
import os
import re
import socket
import threading
import time
from collections.abc import Sequence
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from dryrig.agents.dependencies.downloads import Package, Page, python_package, stored_page

# No npm package can have this name, so the npm registry can be at the root, where lock files expect it.
PYTHON_PATH = "/-/python"
# Where the stand-in for a missing program reports that it was started.
PROGRAM_PATH = "/-/program"

_PYTHON_ROUTE = re.compile(rf"{PYTHON_PATH}/(?P<name>\w[\w.-]{{0,200}})/(?P<file>\w[\w.+!-]{{0,220}})?", re.ASCII)
_PROGRAM_ROUTE = re.compile(rf"{PROGRAM_PATH}/(?P<name>[a-z]{{1,20}})")
_NPM_ROUTE = re.compile(
    r"/(?P<name>(?:@[\w][\w.-]{0,100}/)?\w[\w.-]{0,120})(?:/-/(?P<file>\w[\w.+-]{0,220}\.tgz))?", re.ASCII
)
_PYTHON_TYPE = "application/vnd.pypi.simple.v1+json"
_MAX_CONNECTIONS = 256
MAX_MISSES = 10_000


class Miss(NamedTuple):
    """A request that was not served. `at` is by `time.monotonic`."""

    name: str
    description: str
    at: float


class Mirror:
    """Serves the packages in some folders of downloads, until it is closed.

    Attributes:
        misses: The packages and programs that were asked for and not served.
        served: The packages whose list of versions was served.
    """

    def __init__(self, folders: Sequence[Path]) -> None:
        self.folders = folders
        self.misses: list[Miss] = []
        self.served: set[Package] = set()
        self._listener: socket.socket | None = None
        self._slots = threading.Semaphore(_MAX_CONNECTIONS)

    def page(self, package: Package) -> Page | None:
        return stored_page(package, self.folders)

    def file(self, package: Package, name: str) -> Path | None:
        return next(filter(os.path.isfile, (package.path(folder, name) for folder in self.folders)), None)

    def serve(self, listener: socket.socket) -> None:
        """Take over a listening socket. A workspace runs one command at a time, so the previous one is closed."""
        self.close()
        self._listener = listener
        listener.setblocking(True)
        threading.Thread(target=self._accept, args=(listener,), name="dryrig-mirror", daemon=True).start()

    def close(self) -> None:
        if self._listener:
            with contextlib.suppress(OSError):
                self._listener.shutdown(socket.SHUT_RDWR)
            self._listener.close()
            self._listener = None

    def add_miss(self, name: str, description: str) -> None:
        if len(self.misses) < MAX_MISSES:
            self.misses.append(Miss(name, description, time.monotonic()))

    def _accept(self, listener: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while self._slots.acquire():
                try:
                    connection, address = listener.accept()
                except OSError:
                    self._slots.release()
                    raise
                threading.Thread(target=self._answer, args=(connection, address), daemon=True).start()

    def _answer(self, connection: socket.socket, address: Any) -> None:
        with connection, contextlib.suppress(OSError):
            _Handler(connection, address, self)  # type: ignore[arg-type]
        self._slots.release()


class _Handler(BaseHTTPRequestHandler):
    """Answers GET and HEAD for a package's page or file. Any other request gets an error, and goes nowhere."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Any

    def do_GET(self) -> None:
        path = unquote(self.path.partition("?")[0])
        mirror: Mirror = self.server
        if route := _PYTHON_ROUTE.fullmatch(path):
            package = python_package(route["name"])
        elif route := _NPM_ROUTE.fullmatch(path):
            package = Package("npm", route["name"])
        else:
            if route := _PROGRAM_ROUTE.fullmatch(path):
                mirror.add_miss(route["name"], f"the program {route['name']}")
            self._send_page(404, "application/json", {"error": "only packages are served"})
            return
        if route["file"] and (file := mirror.file(package, route["file"])):
            self._send_file(file)
        elif not route["file"] and (page := mirror.page(package)):
            mirror.served.add(package)
            origin = f"http://127.0.0.1:{self.connection.getsockname()[1]}"
            if package.ecosystem == "python":
                self._send_page(200, _PYTHON_TYPE, _python_page(package.name, page))
            else:
                self._send_page(200, "application/json", _npm_page(package.name, page, origin))
        else:
            mirror.add_miss(package.name, str(package))
            if package.ecosystem == "python" and not route["file"]:
                # After a 404, uv would go on to the next index, which a trusted run can reach.
                self._send_page(200, _PYTHON_TYPE, _python_page(package.name, {"files": {}}))
            else:
                self._send_page(404, "application/json", {"error": "not in dryrig's cache"})

    do_HEAD = do_GET

    def log_message(self, *_: Any) -> None:
        pass

    def _send_page(self, status: int, kind: str, document: object) -> None:
        body = json.dumps(document).encode()
        # A page that a package manager kept from the fetch would list files that were not downloaded.
        if self._send_head(status, kind, len(body), "no-store"):
            self.wfile.write(body)

    def _send_file(self, path: Path) -> None:
        with open(path, "rb") as file:
            if self._send_head(200, "application/octet-stream", path.stat().st_size, "max-age=365000000, immutable"):
                self.connection.sendfile(file)

    def _send_head(self, status: int, kind: str, size: int, caching: str) -> bool:
        """Send the headers, and return whether a body must follow."""
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(size))
        self.send_header("Cache-Control", caching)
        self.end_headers()
        return self.command == "GET"


def _python_page(name: str, page: Page) -> dict[str, Any]:
    files = [{**entry, "filename": file, "url": quote(file)} for file, entry in page["files"].items()]
    return {"meta": {"api-version": "1.0"}, "name": name, "files": files}


def _npm_page(name: str, page: Page, origin: str) -> dict[str, Any]:
    versions = {
        entry["version"]: {**entry, "dist": {**entry["dist"], "tarball": f"{origin}/{name}/-/{file}"}}
        for file, entry in page["files"].items()
    }
    tags = {tag: version for tag, version in page["tags"].items() if version in versions}
    return {"name": name, "dist-tags": tags, "versions": versions}
