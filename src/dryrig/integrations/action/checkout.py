"""The job's git checkout: finding and fetching the base of the change, and the credentials that it holds."""

from __future__ import annotations

import base64
import contextlib
import os
import re
from pathlib import Path
from typing import Any

from dryrig.agents.sources import is_remote
from dryrig.agents.sources.clients import ClientFailed, run_client, without_credentials
from dryrig.core.errors import DryrigError, SetupError
from dryrig.integrations.action.job import Base, config_or_default
from dryrig.integrations.github import GitHubClient, nested, read_event
from dryrig.integrations.publication import environment_token, job_commit

_HASH = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


def find_base(folder: Path, named: str) -> Base:
    """Return the version that the checkout is to be compared with, and fetch it if the checkout lacks it."""
    if is_remote(named):
        return Base(without_credentials(named), named)
    try:
        checkout = _Checkout(folder)
        return Base(named, checkout.commit(named)) if named else _base_of_event(checkout, read_event())
    except DryrigError as error:
        return Base(str(error), is_error=True)


def pushed_pull_request() -> dict[str, Any]:
    """Return the open pull request of the pushed branch, or {}."""
    pull = GitHubClient(config_or_default()).pull_request_of_commit(job_commit())
    is_own = f"refs/heads/{nested(pull, 'head', 'ref')}" == os.environ.get("GITHUB_REF")
    return pull if is_own and pull.get("state") == "open" else {}


def git_configs_with_credentials(folder: Path) -> dict[str, bytes]:
    """Return the files in which actions/checkout, before version 6, leaves the token. A sandbox gets a copy of them."""
    try:
        git_folder = folder / _Checkout(folder).git("rev-parse", "--git-common-dir")
    except SetupError:
        return {}
    files = [git_folder / "config", *git_folder.glob("modules/**/config")]
    texts = {os.path.abspath(file): file.read_bytes() for file in files if file.is_file()}
    return {name: text for name, text in texts.items() if without_headers(text) != text}


def without_headers(git_config: bytes) -> bytes:
    return re.sub(rb"(?im)^[ \t]*extraheader\b.*\n?", b"", git_config)


def _base_of_event(checkout: _Checkout, event: Any) -> Base:
    if pull := nested(event, "pull_request"):
        return _base_of_pull_request(checkout, pull)
    if group := nested(event, "merge_group"):
        return Base(group["base_ref"].removeprefix("refs/heads/"), checkout.commit(group["base_sha"]))
    ref, target = os.environ.get("GITHUB_REF", ""), nested(event, "repository", "default_branch")
    if not target or not ref.startswith("refs/heads/"):
        return Base("this event is about no change; the input `base` names a version to compare with")
    if ref != f"refs/heads/{target}":
        with contextlib.suppress(DryrigError):
            target = nested(pushed_pull_request(), "base", "ref") or target
        return Base(target, checkout.merge_base(f"refs/heads/{target}"))
    # For a new branch, `before` is all zeros.
    if (before := nested(event, "before") or "").strip("0"):
        return Base("the previous push", checkout.commit(before))
    return Base("there is no earlier push; the input `base` names a version to compare with")


def _base_of_pull_request(checkout: _Checkout, pull: dict[str, Any]) -> Base:
    if pull.get("state") == "closed":
        return Base("the pull request is closed")
    branch, head = pull["base"]["ref"], pull["head"]["sha"]
    # By default the checkout is GitHub's trial merge, which may be on a newer commit than the event's base.
    if (parents := checkout.parents())[1:] == [head]:
        return Base(branch, checkout.commit(parents[0]))
    common = checkout.merge_base(pull["base"]["sha"])
    if not checkout.contains(head):
        raise SetupError(f"the checkout does not contain the pull request's last commit, {head[:12]}")
    return Base(branch, common)


class _Checkout:
    """The git repository around a folder."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._env = folder, {**os.environ, "GIT_TERMINAL_PROMPT": "0"}
        if (token := environment_token()) and (server := os.environ.get("GITHUB_SERVER_URL")):
            login = base64.b64encode(f"x-access-token:{token}".encode()).decode()
            # The empty value drops a header that actions/checkout left, which would be sent too.
            key, first = f"http.{server}/.extraheader", int(os.environ.get("GIT_CONFIG_COUNT") or 0)
            for index, value in enumerate(("", f"Authorization: basic {login}"), first):
                self._env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
            self._env["GIT_CONFIG_COUNT"] = str(first + 2)

    def git(self, *arguments: str) -> str:
        return os.fsdecode(run_client(["git", *arguments], self._folder, self._env)).strip()

    def parents(self) -> list[str]:
        """Return the parents of HEAD. In a shallow clone, only the commit's own text has them."""
        header = self.git("cat-file", "commit", "HEAD").partition("\n\n")[0]
        return re.findall(r"(?m)^parent (\w+)$", header)

    def contains(self, commit: str) -> bool:
        with contextlib.suppress(ClientFailed):
            self.git("merge-base", "--is-ancestor", "--end-of-options", commit, "HEAD")
            return True
        return False

    def commit(self, revision: str) -> str:
        """Return the hash of a revision. One that the checkout lacks is fetched from `origin`."""
        if not (_HASH.fullmatch(revision) or re.fullmatch(r"[^~^@]+", revision)):
            self._unshallow()
        try:
            return self._resolve(revision)
        except ClientFailed:
            return self._fetch(revision.removeprefix("origin/"), *(["--depth=1"] if self._is_shallow() else []))

    def merge_base(self, revision: str) -> str:
        """Return the commit at which HEAD left a revision of `origin`."""
        self._unshallow()
        tip = self._fetch(revision)
        try:
            return self.git("merge-base", tip, "HEAD")
        except ClientFailed:
            raise SetupError(f"{revision} has no commit in common with the checkout") from None

    def _is_shallow(self) -> bool:
        return self.git("rev-parse", "--is-shallow-repository") == "true"

    def _unshallow(self) -> None:
        if self._is_shallow():
            self._fetch(self._resolve("HEAD"), "--unshallow")

    def _resolve(self, revision: str) -> str:
        return self.git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")

    def _fetch(self, name: str, *options: str) -> str:
        # Later steps have no token, so they could not fetch the files that a partial clone leaves out.
        always = ("--quiet", "--no-tags", "--no-recurse-submodules", "--no-filter")
        try:
            self.git("fetch", *always, *options, "--", "origin", f"{name}:")
        except ClientFailed as error:
            raise SetupError(f"cannot fetch {name} from origin: {error}") from None
        return self._resolve("FETCH_HEAD")
