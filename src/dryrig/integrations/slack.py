"""Publishing a run to a Slack incoming webhook."""

from __future__ import annotations

import json
import os
from typing import Any

from dryrig.core.errors import InvalidInput
from dryrig.core.text import shorten
from dryrig.http.service import JsonClient, ServiceError
from dryrig.integrations.publication import Delivery, Publication
from dryrig.reports.comparison import cells, change_groups, description, headline
from dryrig.reports.phrases import escape_markup
from dryrig.runs.comparison.changes import Change, LatencyDrift, RunComparison
from dryrig.runs.results import CaseResult

# Slack rejects a section over 3,000 characters, and does not say how it counts them.
_MAX_LISTING_BYTES = 2800
_MAX_LINES, _MAX_NOTES = 10, 2
_HINTS = dict.fromkeys((302, 403, 404, 410), "the webhook is wrong, or was revoked")


def publish_to_slack(publication: Publication) -> Delivery:
    """Post a message, unless `slack_when` rules it out."""
    settings = publication.settings
    changes = _change_sections(publication.comparison) if publication.comparison else []
    if settings.slack_when == "problems" and publication.passed:
        return Delivery("skipped", 'every case passed, and slack_when is "problems"')
    # Without a baseline, any problem counts as a change. An interrupted run always does.
    has_changed = (changes or publication.run.interrupted) if publication.comparison else not publication.passed
    if settings.slack_when == "changes" and not has_changed:
        return Delivery("skipped", 'nothing changed beyond noise, and slack_when is "changes"')
    message = publication.redactor.clean(_message(publication, changes))
    if publication.dry_run:
        return Delivery("dry run", "would post this message", json.dumps(message, indent=2, ensure_ascii=False))

    url = publication.config.expand(settings.slack_webhook or "") or os.environ.get("SLACK_WEBHOOK_URL")
    if not url:
        raise InvalidInput("there is no webhook; set SLACK_WEBHOOK_URL, or slack_webhook under [publish]")
    client = JsonClient(
        "Slack", url, timeout=settings.timeout, max_retry_wait=settings.max_retry_wait, hints=_HINTS, is_webhook=True
    )
    try:
        response = client.call("POST", client.url, message)
    except ServiceError as error:
        # Only a 5xx shows that nothing was posted. Without a response, a retry could post the message twice.
        if (error.status or 0) < 500:
            raise
        client.pause()
        response = client.call("POST", client.url, message)
    if response.text.lstrip().startswith("<"):
        raise client.unexpected(response, '"ok"')
    return Delivery("sent", "posted a message")


def _message(publication: Publication, changes: list[str]) -> dict[str, Any]:
    origin = f"Run `{_escaped(shorten(publication.run_name, 60))}`"
    if publication.commit:
        origin += f", commit `{publication.commit[:12]}`"
    if publication.job_url:
        origin += f", <{publication.job_url}|the job>"
    sections = [f"{publication.totals}\n{origin}."]
    new_failures = {}
    if comparison := publication.comparison:
        since = [f"Since {comparison.before.name}: {description(comparison.before)}", *comparison.notes[:_MAX_NOTES]]
        details = "".join(f"\n`{_escaped(shorten(line, 150))}`" for line in since)
        sections += [f"*Changes:* {headline(comparison)}{details}", *changes]
        new_failures = {change.id: change for change in comparison.new_failures}
    if causes := [(case.id, _cause(case, new_failures.get(case.id))) for case in publication.unmet]:
        sections.append(_listing("Did not pass", causes))
    header = {"type": "header", "text": {"type": "plain_text", "text": shorten(publication.headline, 150)}}
    # Without `verbatim`, Slack turns @here and bare addresses into mentions and links.
    blocks = [{"type": "section", "text": {"type": "mrkdwn", "text": text, "verbatim": True}} for text in sections]
    return {"text": publication.headline, "unfurl_links": False, "unfurl_media": False, "blocks": [header, *blocks]}


def _change_sections(comparison: RunComparison) -> list[str]:
    """Return a section for each kind of change, leaving out the changes that are within noise."""
    sections = []
    for group in change_groups(comparison):
        if rows := [_describe(change) for change in group.changes if change.verdict != "noise"]:
            sections.append(_listing(group.plural.capitalize(), rows))
    return sections


def _describe(change: Change | LatencyDrift) -> tuple[str, str]:
    name, before, after, _ = cells(change)
    return name, f"{before} to {after}" + (" (unconfirmed)" if change.verdict == "unconfirmed" else "")


def _cause(case: CaseResult, change: Change | None) -> str:
    """Describe the check that has just started to fail, or else the first one that did not pass."""
    if not case.unmet:
        return case.outcome
    # Checks may share a name, so the change identifies its check by the whole result.
    check = next((check for check in case.unmet if change and check.message == change.message), case.unmet[0])
    more = f" (and {len(case.unmet) - 1} more)" if len(case.unmet) > 1 else ""
    return f"{case.outcome.upper()} {check.name}{more}: {check.observed or check.cause}"


def _listing(title: str, rows: list[tuple[str, str]]) -> str:
    """Return a section that lists cases. Whole lines are dropped to fit, so that no entity or code block is cut."""
    lines = [_escaped(f"{shorten(name, 80)}: {shorten(text, 160)}") for name, text in rows[:_MAX_LINES]]
    while len("\n".join(lines).encode()) >= _MAX_LISTING_BYTES:
        lines.pop()
    if len(rows) > len(lines):
        lines.append(f"and {len(rows) - len(lines):,} more")
    return "\n".join([f"*{title}: {len(rows):,}*", "```", *lines, "```"])


def _escaped(text: str) -> str:
    """Escape text for Slack's code. A backtick has no escape, so a look-alike replaces it."""
    return escape_markup(text).replace("`", "\u02cb")
