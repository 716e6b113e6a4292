"""The GitHub client that maintains a pull request's comment, and readers of the GitHub Actions environment."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dryrig.config import PublishConfig
from dryrig.core.errors import InvalidInput
from dryrig.files.documents import parse_json, read_text
from dryrig.http.service import JsonClient, ServiceError, resolve_link

_ACTIONS_LOGIN = "github-actions[bot]"
_MAX_PAGES = 200
_NEXT_LINK = re.compile(r'<([^<>]*)>[^<]*?\brel="?next\b')
_REPOSITORY = re.compile(r"[\w-][\w.-]*/(?!\.+$)[\w.-]+", re.ASCII)
_HINTS = {
    401: "the token is wrong or has expired",
    403: "the job needs `permissions: pull-requests: write`, which a pull request from a fork never gets",
    404: "check GITHUB_REPOSITORY, and that the token may see it",
}


def marker(name: str) -> str:
    """Return the hidden first line by which a job finds its own comment."""
    return f"<!-- dryrig:{name or 'report'} -->"


def commit() -> str:
    """Return the job's commit, or "" if it is not known."""
    sha = os.environ.get("GITHUB_SHA", "")
    return sha if re.fullmatch("[0-9A-Za-z]{1,64}", sha) else ""


def job_url() -> str:
    """Return the URL of the workflow run, or "" if it is not known."""
    server, repository, run = (os.environ.get(f"GITHUB_{name}", "") for name in ("SERVER_URL", "REPOSITORY", "RUN_ID"))
    url = f"{server}/{repository}/actions/runs/{run}"
    return url if re.fullmatch(r"https?://[\w.:-]+/[\w./-]+/[0-9]+", url, re.ASCII) else ""


def pull_request_of_event() -> int | None:
    """Return the number of the pull request that triggered the job, if any."""
    if path := os.environ.get("GITHUB_EVENT_PATH"):
        event = parse_json(read_text(Path(path)), path, forgiving=False).data
        issue = _nested(event, "issue", "pull_request") is not None and _nested(event, "issue", "number")
        for number in (_nested(event, "pull_request", "number"), issue):
            if type(number) is int:
                return number
    found = re.fullmatch(r"refs/pull/([0-9]{1,12})/(?:merge|head)", os.environ.get("GITHUB_REF", ""))
    return int(found[1]) if found else None


class GitHubClient:
    """A client for the repository that `GITHUB_REPOSITORY` names."""

    def __init__(self, token: str, settings: PublishConfig) -> None:
        self.repository = os.environ.get("GITHUB_REPOSITORY", "")
        if not _REPOSITORY.fullmatch(self.repository):
            raise InvalidInput("GITHUB_REPOSITORY must be set, as OWNER/NAME")
        # No default, so that the token of a company's own server never goes to github.com.
        if not (api := os.environ.get("GITHUB_API_URL", "").strip().rstrip("/")):
            raise InvalidInput("GITHUB_API_URL is not set; for github.com it is https://api.github.com")
        self._client = JsonClient(
            "GitHub",
            api,
            timeout=settings.timeout,
            max_retry_wait=settings.max_retry_wait,
            headers={
                "Authorization": f"Bearer {token}",
                "Accept": "application/vnd.github+json",
                "X-GitHub-Api-Version": "2022-11-28",
            },
            secrets=[token],
            hints=_HINTS,
        )
        self._base = f"{api}/repos/{self.repository}"
        self._author = settings.github_author

    def pull_request_of_commit(self, sha: str) -> int | None:
        """Return the pull request of a commit, if any.

        With stacked branches there are several. Open ones are preferred to merged ones, and then the pushed branch.
        """
        branch = os.environ.get("GITHUB_REF", "").removeprefix("refs/heads/")
        pulls = [
            pull
            for pull in self._paginate(f"{self._base}/commits/{sha}/pulls", "number")
            if pull.get("state") != "closed" or pull.get("merged_at")
        ]
        best = min(
            pulls,
            key=lambda pull: (
                pull.get("state") == "closed",
                _nested(pull, "head", "ref") != branch,
                _nested(pull, "head", "sha") != sha,
            ),
            default=None,
        )
        return int(best["number"]) if best else None

    def put_comment(self, pull: int, mark: str, text: str, *, tries: int = 3) -> str:
        """Update the comment that starts with `mark`, or add one. Return what was done, for the user."""
        comments = f"{self._base}/issues/{pull}/comments"
        # In a quotation the marker is not at the start, and a copy has another author.
        marked = [item for item in self._paginate(comments, "id") if str(item.get("body")).startswith(mark)]
        own = _first_by(self._login(), marked) if marked else None
        try:
            if not own:
                return self._add(comments, {"body": text}, marked)
            self._write("PATCH", self._comment_url(own), {"body": text})
            return "updated the comment"
        except ServiceError as error:
            # A comment may be deleted after it was listed, and a POST whose response was lost may have arrived.
            if tries == 1 or not (error.status == 404 if own else error.may_have_happened):
                raise
        self._client.pause()
        return self.put_comment(pull, mark, text, tries=tries - 1)

    def _add(self, comments: str, body: dict[str, str], marked: list[dict[str, Any]]) -> str:
        added = self._write("POST", comments, body)
        # An app's login is known only from a comment that it wrote.
        if own := _first_by(login := _nested(added, "user", "login"), marked):
            self._write("PATCH", self._comment_url(own), body)
            self._client.call("DELETE", self._comment_url(added))
            return f'updated the comment (to avoid an extra notification, set github_author = "{login}")'
        return "added a comment"

    def _comment_url(self, comment: dict[str, Any]) -> str:
        return f"{self._base}/issues/comments/{comment['id']}"

    def _write(self, method: str, url: str, body: dict[str, str]) -> dict[str, Any]:
        response = self._client.call(method, url, body)
        comment: dict[str, Any] = response.json()
        if type(_nested(comment, "id")) is not int:
            raise self._client.unexpected(response, "a comment")
        return comment

    def _login(self) -> object:
        if self._author:
            return self._author
        try:
            return _nested(self._client.call("GET", f"{self._client.url}/user").json(), "login")
        except ServiceError as error:
            # The token of an Actions job is not allowed to look up its user.
            if error.status not in (403, 404):
                raise
            return _ACTIONS_LOGIN

    def _paginate(self, url: str, key: str) -> Iterator[dict[str, Any]]:
        """Yield the items of a paginated list. Each must have an integer under `key`."""
        url = f"{url}?per_page=100"
        for _ in range(_MAX_PAGES):
            response = self._client.call("GET", url)
            items = response.json()
            if not isinstance(items, list) or not all(type(_nested(item, key)) is int for item in items):
                raise self._client.unexpected(response, "a list")
            yield from items
            if not (link := _NEXT_LINK.search(response.headers.get("link", ""))):
                return
            url = resolve_link(url, link[1])
        raise self._client.error(f"GitHub's list is longer than the limit of {_MAX_PAGES} pages", 400)


def _first_by(login: object, comments: list[dict[str, Any]]) -> dict[str, Any] | None:
    if not isinstance(login, str):
        return None
    return next((item for item in comments if str(_nested(item, "user", "login")).lower() == login.lower()), None)


def _nested(data: Any, *keys: str) -> Any:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data
