"""Publishing a run to GitHub, as a step summary and as a pull request's comment."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dryrig.config import Config
from dryrig.core.errors import InvalidInput, SetupError
from dryrig.core.text import shorten
from dryrig.files.documents import parse_json, read_text
from dryrig.files.storage import writing
from dryrig.http.service import JsonClient, ServiceError, resolve_link
from dryrig.integrations.publication import Delivery, Publication, environment_token
from dryrig.reports import phrases
from dryrig.reports.comparison import comparison_markdown, headline
from dryrig.reports.markdown import MAX_CASES, block, code, paragraphs
from dryrig.runs.results import CaseResult

# GitHub allows 65,536 characters without saying how it counts them. Counting bytes is always safe.
MAX_COMMENT_BYTES = 65_000
_MAX_SUMMARY_BYTES = 2**20
_MIN_SUMMARY_BYTES = 4000
_BYTES_FOR_THE_FOOTER = 1000
_MAX_EXPANDED_CASES = 3
_MAX_EXPLANATION_LENGTH = 3000
_MAX_PAGES = 200
_HINTS = {
    401: "the token is wrong or has expired",
    403: "the job needs `permissions: pull-requests: write`, which a pull request from a fork never gets",
    404: "check GITHUB_REPOSITORY, and that the token may see it",
}


def publish_summary(publication: Publication) -> Delivery:
    """Append the full report to the step summary, or the brief one if that does not fit."""
    # GitHub silently drops a summary that is too large.
    if (room := _MAX_SUMMARY_BYTES - _summary_size() - 2) < _MIN_SUMMARY_BYTES:
        raise SetupError("this step's summary is already at GitHub's limit of 1 MiB; publish from another step")
    top = [f"# {publication.headline}", _gate(publication), _changes(publication, room)]
    text = _report(publication, [*top, *paragraphs(publication.run)])
    if _size(text) > room:
        text = brief_report(publication, room)
    if publication.dry_run:
        return Delivery("dry run", "would add this to the summary", text)
    append_to_summary(text)
    return Delivery("sent", "added to the step summary")


def append_to_summary(text: str) -> None:
    """Add Markdown to the step summary."""
    if not (name := os.environ.get("GITHUB_STEP_SUMMARY", "")):
        raise InvalidInput("GITHUB_STEP_SUMMARY is not set")
    with writing(Path(name)), open(name, "a", encoding="utf-8") as stream:
        stream.write(f"\n{text}" if _summary_size() else text)


def _summary_size() -> int:
    name = os.environ.get("GITHUB_STEP_SUMMARY", "")
    return os.path.getsize(name) if os.path.exists(name) else 0


def publish_comment(publication: Publication, pull: int | None) -> Delivery:
    """Add or update this job's comment on a pull request, which by default is the job's own."""
    # A job finds its own comment by this hidden first line.
    marker = f"<!-- dryrig:{publication.name or 'report'} -->"
    text = f"{marker}\n{brief_report(publication, MAX_COMMENT_BYTES - len(marker) - 1)}"
    pull = pull or pull_request_of_event()
    if not pull and os.environ.get("GITHUB_EVENT_NAME") == "schedule":
        return Delivery("skipped", "a scheduled run belongs to no pull request")
    if publication.dry_run:
        where = f"#{pull}" if pull else "the pull request of the commit"
        return Delivery("dry run", f"would comment on {where}", text)
    client = GitHubClient(publication.config)
    if not pull and not publication.commit:
        raise InvalidInput("neither GITHUB_EVENT_PATH nor GITHUB_SHA leads to a pull request; give --pr")
    pull = pull or client.pull_request_of_commit(publication.commit).get("number")
    if not pull:
        return Delivery("skipped", f"commit {publication.commit[:12]} is in no pull request")
    return Delivery("sent", f"#{pull}: {client.put_comment(pull, marker, text)}")


def brief_report(publication: Publication, max_bytes: int) -> str:
    """Return the totals, changes and failures. Whole paragraphs are dropped to fit, so that no code block is cut."""
    parts = [f"## {publication.headline}", publication.totals, _gate(publication)]
    room = max_bytes - _BYTES_FOR_THE_FOOTER - _size("\n\n".join(parts))

    def add(paragraph: str) -> bool:
        nonlocal room
        if fits := _size(paragraph) + 2 <= room:
            parts.append(paragraph)
            room -= _size(paragraph) + 2
        return fits

    add(_changes(publication, room // 2))
    unmet, shown = publication.unmet, 0
    if unmet and add("### Cases that did not pass"):
        while shown < min(len(unmet), MAX_CASES) and add(_failure(unmet[shown], expanded=shown < _MAX_EXPANDED_CASES)):
            shown += 1
    if shown < len(unmet):
        parts.append(f"{len(unmet) - shown:,} more did not pass. The run's folder has them all.")
    for note in phrases.run_notes(publication.run):
        add(f"Note: {code(shorten(note, 400))}")
    return _report(publication, parts)


def _report(publication: Publication, parts: list[str]) -> str:
    """Join the paragraphs and a footer, and mask the run's ids and file names. Masking never makes the text longer."""
    commit = f" of commit {code(publication.commit[:12])}" if publication.commit else ""
    link = f", in [this job]({publication.job_url})" if publication.job_url else ""
    footer = f"Run {code(shorten(publication.run_name, 60))}{commit}{link}.\n"
    return publication.redactor.text("\n\n".join(filter(None, [*parts, footer])))


def _gate(publication: Publication) -> str:
    """Return the paragraph that explains why the job may be green although its run did not pass."""
    return code(shorten(publication.gate, 250)) if publication.gate and not publication.passed else ""


def _changes(publication: Publication, max_bytes: int) -> str:
    if not publication.comparison:
        return ""
    # The explanations follow among the cases that did not pass.
    text = comparison_markdown(publication.comparison, heading="###", explain=False).strip()
    return text if _size(text) <= max_bytes else f"### Changes: {headline(publication.comparison)}"


def _failure(case: CaseResult, *, expanded: bool) -> str:
    text = phrases.explanation(case)
    if len(text) > _MAX_EXPLANATION_LENGTH:
        text = f"{text[: _MAX_EXPLANATION_LENGTH - 500]}\n...\n{text[-500:]}"
    why = block(text) if expanded else f"<details><summary>Why</summary>\n\n{block(text)}\n\n</details>"
    return f"**{case.outcome}** {code(shorten(case.id))} at {code(shorten(case.place))}\n\n{why}"


def _size(text: str) -> int:
    return len(text.encode())


def read_event() -> Any:
    """Return the payload of the event that started the job, or None outside GitHub Actions."""
    path = os.environ.get("GITHUB_EVENT_PATH")
    return parse_json(read_text(Path(path)), path, forgiving=False).data if path else None


def pull_request_of_event() -> int | None:
    """Return the number of the pull request that the job's event is about."""
    event = read_event()
    issue = nested(event, "issue", "pull_request") is not None and nested(event, "issue", "number")
    for number in (nested(event, "pull_request", "number"), issue):
        if type(number) is int:
            return number
    found = re.fullmatch(r"refs/pull/([0-9]{1,12})/(?:merge|head)", os.environ.get("GITHUB_REF", ""))
    return int(found[1]) if found else None


class GitHubClient:
    """A client for the repository that `GITHUB_REPOSITORY` names."""

    def __init__(self, config: Config) -> None:
        settings = config.settings.publish
        if not (token := config.expand(settings.github_token or "").strip() or environment_token()):
            raise InvalidInput("GITHUB_TOKEN is not set")
        repository = os.environ.get("GITHUB_REPOSITORY", "")
        if not re.fullmatch(r"[\w-][\w.-]*/(?!\.+$)[\w.-]+", repository, re.ASCII):
            raise InvalidInput("GITHUB_REPOSITORY must be set, as OWNER/NAME")
        # No default, so that the token of a company's own server never goes to github.com.
        if not (api := os.environ.get("GITHUB_API_URL", "").strip().rstrip("/")):
            raise InvalidInput("GITHUB_API_URL is not set; for github.com it is https://api.github.com")
        headers = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
        self._client = JsonClient(
            "GitHub",
            api,
            timeout=settings.timeout,
            max_retry_wait=settings.max_retry_wait,
            headers={"Authorization": f"Bearer {token}", **headers},
            secrets=[token],
            hints=_HINTS,
        )
        self._base, self._author = f"{api}/repos/{repository}", settings.github_author

    def pull_request_of_commit(self, sha: str) -> dict[str, Any]:
        """Return a commit's pull request, or {}. Of several, prefer an open one, and then that of the pushed branch."""
        branch = os.environ.get("GITHUB_REF", "").removeprefix("refs/heads/")

        def rank(pull: dict[str, Any]) -> tuple[bool, ...]:
            is_merged = pull.get("state") == "closed"
            return is_merged, nested(pull, "head", "ref") != branch, nested(pull, "head", "sha") != sha

        listed = self._paginate(f"{self._base}/commits/{sha}/pulls", "number")
        pulls = [pull for pull in listed if pull.get("state") != "closed" or pull.get("merged_at")]
        return min(pulls, key=rank, default={})

    def put_comment(self, pull: int, marker: str, text: str, *, tries: int = 3) -> str:
        """Update the comment that starts with `marker`, or add one. Return what was done, for the user."""
        comments = f"{self._base}/issues/{pull}/comments"
        # In a quotation the marker is not at the start, and a copy has another author.
        marked = [item for item in self._paginate(comments, "id") if str(item.get("body")).startswith(marker)]
        own = self._first_by(self._author or self._login(), marked) if marked else None
        try:
            if own:
                self._write("PATCH", own, text)
                return "updated the comment"
            added = self._write("POST", comments, text)
            # An app's login is known only from a comment that it wrote.
            login = nested(added, "user", "login")
            if not (earlier := self._first_by(login, marked)):
                return "added a comment"
            self._write("PATCH", earlier, text)
            self._client.call("DELETE", f"{self._base}/issues/comments/{added['id']}")
            return f'updated the comment (to avoid an extra notification, set github_author = "{login}")'
        except ServiceError as error:
            # A comment may be deleted after it was listed, and a POST whose response was lost may have arrived.
            if tries == 1 or not (error.status == 404 if own else error.may_have_happened):
                raise
        self._client.pause()
        return self.put_comment(pull, marker, text, tries=tries - 1)

    def _first_by(self, login: object, comments: list[dict[str, Any]]) -> str | None:
        """Return the URL of the first comment by this user."""
        for comment in comments:
            if isinstance(login, str) and str(nested(comment, "user", "login")).lower() == login.lower():
                return f"{self._base}/issues/comments/{comment['id']}"
        return None

    def _write(self, method: str, url: str, text: str) -> Any:
        response = self._client.call(method, url, {"body": text})
        if type(nested(response.json(), "id")) is not int:
            raise self._client.unexpected(response, "a comment")
        return response.json()

    def _login(self) -> object:
        try:
            return nested(self._client.call("GET", f"{self._client.url}/user").json(), "login")
        except ServiceError as error:
            # The token of an Actions job is not allowed to look up its user.
            if error.status not in (403, 404):
                raise
            return "github-actions[bot]"

    def _paginate(self, url: str, key: str) -> Iterator[dict[str, Any]]:
        """Yield the items of a paginated list. Each must have an integer under `key`."""
        url = f"{url}?per_page=100"
        for _ in range(_MAX_PAGES):
            response = self._client.call("GET", url)
            items = response.json()
            if not isinstance(items, list) or not all(type(nested(item, key)) is int for item in items):
                raise self._client.unexpected(response, "a list")
            yield from items
            if not (link := re.search(r'<([^<>]*)>[^<]*?\brel="?next\b', response.headers.get("link", ""))):
                return
            url = resolve_link(url, link[1])
        raise self._client.error(f"GitHub's list is longer than the limit of {_MAX_PAGES} pages", 400)


def nested(data: Any, *keys: str) -> Any:
    """Return the value under a path of keys in GitHub's JSON, or None."""
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data
