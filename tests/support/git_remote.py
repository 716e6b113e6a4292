"""A private repository on a loopback port, and the checkouts that actions/checkout makes of it."""

import base64
import contextlib
import os
import subprocess

from support import serving, write
from support.fake_services import GITHUB_TOKEN

LOGIN = base64.b64encode(f"x-access-token:{GITHUB_TOKEN}".encode()).decode()
_ENV = {"PATH": os.defpath, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


def git(folder, *arguments):
    command = ["git", "-c", "user.name=test", "-c", "user.email=test@dryrig.test", *arguments]
    return subprocess.run(command, cwd=folder, env=_ENV, check=True, capture_output=True, text=True).stdout.strip()


class Remote:
    """The repository acme/app, whose default branch is main. `server` stands for GITHUB_SERVER_URL."""

    def __init__(self, folder):
        self.root, self.folder = folder, folder / "acme/app"
        self.folder.mkdir(parents=True)
        git(self.folder, "init", "-q", "-b", "main")
        git(self.folder, "config", "uploadpack.allowAnySHA1InWant", "true")

    def __enter__(self):
        self._stack = contextlib.ExitStack()
        self.server = self._stack.enter_context(serving(self._respond)).url
        return self

    def __exit__(self, *_):
        self._stack.close()

    def commit(self, branch, files, start=None):
        if start:
            git(self.folder, "checkout", "-q", "-B", branch, start)
        elif git(self.folder, "branch", "--show-current") != branch:
            git(self.folder, "checkout", "-q", branch)
        git(write(self.folder, files), "add", "-A")
        git(self.folder, "commit", "-q", "-m", "Change\n\nparent 0000")
        return git(self.folder, "rev-parse", "HEAD")

    def pull_request(self, branch, target="main"):
        """Return the event of pull request 7, and its trial merge."""
        head, base = (git(self.folder, "rev-parse", name) for name in (branch, target))
        git(self.folder, "checkout", "-q", "--detach", base)
        git(self.folder, "merge", "-q", "--no-ff", "-m", "Merge", head)
        git(self.folder, "update-ref", "refs/pull/7/merge", "HEAD")
        pull = {
            "number": 7,
            "state": "open",
            "head": {"ref": branch, "sha": head, "repo": {"full_name": "acme/app"}},
            "base": {"ref": target, "sha": base},
        }
        return {"pull_request": pull}, git(self.folder, "rev-parse", "HEAD")

    def check_out(self, folder, commit, *, persist=False):
        """With `persist`, the token stays in .git/config, as before version 6 of actions/checkout."""
        folder.mkdir(exist_ok=True)
        key, header = f"http.{self.server}/.extraheader", f"AUTHORIZATION: basic {LOGIN}"
        git(folder, "init", "-q")
        git(folder, "config", "remote.origin.url", f"{self.server}/acme/app")
        git(folder, "config", key, header)
        git(folder, "fetch", "-q", "--depth=1", "origin", commit)
        git(folder, "checkout", "-q", "--force", commit)
        if not persist:
            git(folder, "config", "--unset", key)
        return folder

    def _respond(self, request, body):
        # GitHub rejects a request that has two of them.
        if request.headers.get_all("Authorization") != [f"basic {LOGIN}"]:
            return 401, {"WWW-Authenticate": 'Basic realm="GitHub"'}, b""
        path, _, query = request.path.partition("?")
        env = {
            "GIT_PROJECT_ROOT": str(self.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
            "REQUEST_METHOD": request.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": request.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": request.headers.get("Content-Encoding", ""),
        }
        answer = subprocess.run(["git", "http-backend"], input=body, env=_ENV | env, capture_output=True).stdout
        head, _, content = answer.partition(b"\r\n\r\n")
        return 200, dict(line.split(": ", 1) for line in head.decode().splitlines()), content
