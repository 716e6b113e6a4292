"""What the tests of the process layer share. They touch only files and loopback servers that they made."""

import contextlib
import http.server
import sys
import threading
import time
from pathlib import Path

import pytest

from dryrig import run_hook

PYTHON = sys.executable
# The second value is the control: it shows that the test's probe works, by succeeding where nothing stops it.
both_ways = pytest.mark.parametrize(
    "sandboxed", [pytest.param(True, marks=pytest.mark.sandbox, id="sandboxed"), pytest.param(False, id="unsandboxed")]
)


def shell(script, sandboxed=True, **options):
    """Run `script` as a hook in a throwaway workspace."""
    options.setdefault("files", {"seed": ""})
    return run_hook(script, "Stop", sandbox="strict" if sandboxed else False, **options)


def write(path, text="canary", mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    return path


def program(path, body):
    return write(path, f"#!/bin/sh\n{body}\n", 0o755)


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never came to pass"
        time.sleep(0.01)


def processes_named(token):
    """The ids of the live processes that run `sleep TOKEN`."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (folder / "cmdline").read_bytes() == f"sleep\0{token}\0".encode():
                found.append(int(folder.name))
    return found


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.received.append(self.rfile.read(int(self.headers.get("content-length", 0))))
        self.send_response(200)
        self.send_header("content-length", str(len(self.server.answer)))
        self.end_headers()
        with contextlib.suppress(OSError):
            self.wfile.write(self.server.answer)

    do_POST = do_GET

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def web_server(answer=b"reached", address="127.0.0.1", port=0):
    with http.server.ThreadingHTTPServer((address, port), _Handler) as server:
        server.received, server.answer, server.port = [], answer, server.server_address[1]
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
