"""Helpers that several test folders share."""

import contextlib
import http.server
import json
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

DATA = Path(__file__).parents[1] / "data"
REPOSITORY = Path(__file__).parents[2]


def write(folder, files):
    """A mapping or list is written as JSON, and text that starts with #! is made executable."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str) else json.dumps(content, indent=2)
        path.write_text(text)
        if text.startswith("#!"):
            path.chmod(0o755)
    return folder


def hooks(matcher=None, **commands):
    """Settings with one hook for each event: a command line, or a whole entry."""
    group = {"matcher": matcher} if matcher else {}
    entries = {
        event: {"type": "command", "command": one} if isinstance(one, str) else one for event, one in commands.items()
    }
    return {"hooks": {event: [{**group, "hooks": [entry]}] for event, entry in entries.items()}}


def bash(command):
    return {"tool": "Bash", "input": {"command": command}}


def start_agent(name, prompt="do it"):
    return {"tool": "Agent", "input": {"subagent_type": name, "description": "task", "prompt": prompt}}


def dryrig_command(*args):
    return [sys.executable, "-m", "dryrig", *map(str, args)]


def dryrig(*args, cwd, env=None):
    """Run the real command. No input may make it print a traceback."""
    done = subprocess.run(
        dryrig_command(*args), cwd=cwd, env={**os.environ, **(env or {})}, capture_output=True, text=True, timeout=180
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


@contextlib.contextmanager
def serving(respond):
    """A loopback server with a `.url`. `respond(request, body)` gives (status, headers, body), or None to hang up."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def answer(self):
            if reply := respond(self, self.rfile.read(int(self.headers.get("content-length", 0)))):
                status, headers, body = reply
                named = {name.lower(): value for name, value in headers.items()}
                with contextlib.suppress(OSError):
                    self.send_response(status)
                    for name, value in {"content-length": len(body), **named}.items():
                        self.send_header(name, str(value))
                    self.end_headers()
                    self.wfile.write(body)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def wait_until(condition, seconds=30):
    give_up = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < give_up, "the condition never came true"
        time.sleep(0.02)


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")
