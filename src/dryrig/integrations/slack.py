"""A message for a Slack incoming webhook."""

from __future__ import annotations

from typing import Any

from dryrig.config import PublishConfig
from dryrig.core.text import printable, shorten
from dryrig.http.service import JsonClient, ServiceError
from dryrig.integrations.content import Content
from dryrig.reports.comparison import description, headline
from dryrig.runs.results import CaseResult

# Slack rejects a section over 3,000 characters, and does not say how it counts them.
_SECTION_BYTES = 2900
_MOST_LINES, _MOST_NOTES = 10, 2
_HINTS = dict.fromkeys((302, 403, 404, 410), "the webhook is wrong, or was revoked")


def slack_message(content: Content) -> dict[str, Any]:
    origin = [f"`{_escaped(shorten(content.run_name, 60))}`"]
    origin += [f"commit `{content.commit[:12]}`"] if content.commit else []
    origin += [f"<{content.link}|the job>"] if content.link else []
    sections = [f"{content.figures}\nRun {', '.join(origin)}."]
    if comparison := content.comparison:
        since = [f"Since {comparison.before.name}: {description(comparison.before)}", *comparison.notes[:_MOST_NOTES]]
        details = "".join(f"\n`{_escaped(shorten(line, 150))}`" for line in since)
        sections.append(f"*Changes:* {headline(comparison)}{details}")
    sections += [_listing(title, group) for title, group in content.changes.items()]
    if unmet := content.unmet:
        sections.append(_listing("Did not pass", [(case.id, _cause(case, content)) for case in unmet]))
    return {
        "text": content.headline,
        "unfurl_links": False,
        "unfurl_media": False,
        "blocks": [
            {"type": "header", "text": {"type": "plain_text", "text": shorten(content.headline, 150)}},
            # Without `verbatim`, Slack turns @here and bare addresses into mentions and links.
            *({"type": "section", "text": {"type": "mrkdwn", "text": text, "verbatim": True}} for text in sections),
        ],
    }


class Webhook:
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
        try:
            response = self._client.call("POST", self._client.url, message)
        except ServiceError as error:
            # With no answer it may have been posted, and cannot be looked for. A 5xx says that it was not.
            if (error.status or 0) < 500:
                raise
            self._client.pause()
            response = self._client.call("POST", self._client.url, message)
        if response.text.lstrip().startswith("<"):
            raise self._client.unexpected(response, '"ok"')


def _cause(case: CaseResult, content: Content) -> str:
    if not case.unmet:
        return case.outcome
    check, more = content.main_check(case), f" (and {len(case.unmet) - 1} more)" if case.unmet[1:] else ""
    return f"{case.outcome.upper()} {check.name}{more}: {check.observed or check.cause}"


def _listing(title: str, group: list[tuple[str, str]]) -> str:
    """Whole lines are left out to fit, so that no cut splits an entity or leaves the code block open."""
    lines: list[str] = []
    room = _SECTION_BYTES - 100
    for name, what in group[:_MOST_LINES]:
        line = _escaped(f"{shorten(name, 80)}: {shorten(what, 160)}")
        if (room := room - len(line.encode()) - 1) < 0:
            break
        lines.append(line)
    more = [f"and {len(group) - len(lines):,} more"] if len(group) > len(lines) else []
    return "\n".join([f"*{title}: {len(group):,}*", "```", *lines, *more, "```"])


def _escaped(text: str) -> str:
    """Slack has no escape for the backtick that would end the code, so a look-alike stands in."""
    return printable(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace("`", "\u02cb")
