"""The Slack message for a run, and the client of an incoming webhook."""

from __future__ import annotations

from typing import Any

from dryrig.config import PublishConfig
from dryrig.core.text import printable, shorten
from dryrig.http.service import JsonClient, ServiceError
from dryrig.integrations.publication import Publication
from dryrig.reports.comparison import description, headline
from dryrig.reports.markdown import totals_line
from dryrig.runs.results import CaseResult

# Slack rejects a section over 3,000 characters, and does not say how it counts them.
_SECTION_BYTES = 2900
_MAX_LINES, _MAX_NOTES = 10, 2
_HINTS = dict.fromkeys((302, 403, 404, 410), "the webhook is wrong, or was revoked")


def slack_message(publication: Publication) -> dict[str, Any]:
    """Return the Block Kit message for a run."""
    origin = [f"`{_escaped(shorten(publication.run_name, 60))}`"]
    if publication.commit:
        origin.append(f"commit `{publication.commit[:12]}`")
    if publication.link:
        origin.append(f"<{publication.link}|the job>")
    sections = [f"{totals_line(publication.run)}\nRun {', '.join(origin)}."]
    if comparison := publication.comparison:
        since = [f"Since {comparison.before.name}: {description(comparison.before)}", *comparison.notes[:_MAX_NOTES]]
        details = "".join(f"\n`{_escaped(shorten(line, 150))}`" for line in since)
        sections.append(f"*Changes:* {headline(comparison)}{details}")
    sections += [_listing(title, group) for title, group in publication.changes.items()]
    if unmet := publication.unmet:
        sections.append(_listing("Did not pass", [(case.id, _cause(case, publication)) for case in unmet]))
    return {
        "text": publication.headline,
        "unfurl_links": False,
        "unfurl_media": False,
        "blocks": [
            {"type": "header", "text": {"type": "plain_text", "text": shorten(publication.headline, 150)}},
            # Without `verbatim`, Slack turns @here and bare addresses into mentions and links.
            *({"type": "section", "text": {"type": "mrkdwn", "text": text, "verbatim": True}} for text in sections),
        ],
    }


class SlackWebhook:
    """A Slack incoming webhook. Its URL is a secret."""

    def __init__(self, url: str, settings: PublishConfig) -> None:
        self._client = JsonClient(
            "Slack",
            url,
            timeout=settings.timeout,
            max_retry_wait=settings.max_retry_wait,
            hints=_HINTS,
            is_webhook=True,
        )

    def send(self, message: dict[str, Any]) -> None:
        """Post a message. Raises ServiceError if that fails."""
        try:
            response = self._client.call("POST", self._client.url, message)
        except ServiceError as error:
            # Only a 5xx shows that nothing was posted. Without a response, a retry could post the message twice.
            if (error.status or 0) < 500:
                raise
            self._client.pause()
            response = self._client.call("POST", self._client.url, message)
        if response.text.lstrip().startswith("<"):
            raise self._client.unexpected(response, '"ok"')


def _cause(case: CaseResult, publication: Publication) -> str:
    if not case.unmet:
        return case.outcome
    check = publication.main_check(case)
    more = f" (and {len(case.unmet) - 1} more)" if len(case.unmet) > 1 else ""
    return f"{case.outcome.upper()} {check.name}{more}: {check.observed or check.cause}"


def _listing(title: str, group: list[tuple[str, str]]) -> str:
    """Return a section that lists cases. Whole lines are dropped to fit, so that no entity or code block is cut."""
    lines: list[str] = []
    room = _SECTION_BYTES - 100
    for name, what in group[:_MAX_LINES]:
        line = _escaped(f"{shorten(name, 80)}: {shorten(what, 160)}")
        if (room := room - len(line.encode()) - 1) < 0:
            break
        lines.append(line)
    more = [f"and {len(group) - len(lines):,} more"] if len(group) > len(lines) else []
    return "\n".join([f"*{title}: {len(group):,}*", "```", *lines, *more, "```"])


def _escaped(text: str) -> str:
    """Escape text for Slack's code. A backtick has no escape, so a look-alike replaces it."""
    return printable(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace("`", "\u02cb")
