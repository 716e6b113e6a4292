"""Sending one run to each destination. None can stop another, and the run's folder is only read."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import msgspec

from dryrig.config import Config
from dryrig.core.errors import DryrigError, InvalidInput, SetupError
from dryrig.core.redaction import Redactor
from dryrig.core.text import count
from dryrig.files.storage import writing
from dryrig.http.urls import SecretUrl, origin_of
from dryrig.integrations import github
from dryrig.integrations.content import Content
from dryrig.integrations.markdown import MAX_COMMENT_BYTES, MAX_SUMMARY_BYTES, brief_report, full_report, size
from dryrig.integrations.slack import Webhook, slack_message
from dryrig.integrations.xano import XanoTable
from dryrig.integrations.xano_results import put_results, result_rows

Status = Literal["sent", "dry run", "skipped", "failed"]

_LEAST_SUMMARY_BYTES = 4000


class Delivery(msgspec.Struct, frozen=True):
    """In a dry run, `preview` is what would be sent."""

    to: str
    status: Status
    detail: str
    preview: str | None = None


_Sent = tuple[Status, str, str | None]


@dataclass
class Publisher:
    config: Config
    content: Content
    pull_request: int | None = None
    dry_run: bool = False

    def __post_init__(self) -> None:
        self._settings = self.config.settings.publish
        # Not as credentials: masking a short dummy token as a word could spoil a report. Errors mask those too.
        self._redactor = Redactor(self._secrets())
        # The run was masked when it was saved, but perhaps in a job that did not know these secrets.
        run, comparison, gate = self._redactor.clean((self.content.run, self.content.comparison, self.content.gate))
        self.content = replace(self.content, run=run, comparison=comparison, gate=gate)

    def available(self) -> list[str]:
        xano = self.config.settings.xano
        has_github = self._settings.github_token or (_github_token() and os.environ.get("GITHUB_REPOSITORY"))
        found = {
            "summary": os.environ.get("GITHUB_STEP_SUMMARY"),
            "comment": has_github or self.pull_request,
            "slack": self._settings.slack_webhook or os.environ.get("SLACK_WEBHOOK_URL"),
            "xano": xano and xano.results_table,
        }
        return [name for name, present in found.items() if present]

    def send(self, names: Sequence[str]) -> Iterator[Delivery]:
        senders: dict[str, Callable[[], _Sent]] = {
            "summary": self._summary,
            "comment": self._comment,
            "slack": self._slack,
            "xano": self._xano,
        }
        for name in dict.fromkeys(names):
            try:
                delivery = Delivery(name, *senders[name]())
            except DryrigError as error:
                delivery = Delivery(name, "failed", str(error))
            yield self._redactor.clean(delivery)

    def _summary(self) -> _Sent:
        if not (name := os.environ.get("GITHUB_STEP_SUMMARY")):
            if self.dry_run:
                return "dry run", "would add this to the summary", self._masked(full_report, MAX_SUMMARY_BYTES)
            raise InvalidInput("GITHUB_STEP_SUMMARY is not set")
        file = Path(name)
        with writing(file):
            # GitHub drops the whole of a summary that is too large, and says nothing.
            used = file.stat().st_size if file.exists() else 0
            if (room := MAX_SUMMARY_BYTES - used - 2) < _LEAST_SUMMARY_BYTES:
                raise SetupError("this step's summary is already at GitHub's limit of 1 MiB; publish from another step")
            text = self._masked(full_report, room)
            if self.dry_run:
                return "dry run", "would add this to the summary", text
            with file.open("a", encoding="utf-8") as stream:
                stream.write(f"\n{text}" if used else text)
        return "sent", "added to the step summary", None

    def _comment(self) -> _Sent:
        mark = github.marker(self.content.name)
        text = f"{mark}\n{self._masked(brief_report, MAX_COMMENT_BYTES - size(mark) - 1)}"
        pull = self.pull_request or github.pull_request_of_event()
        if not pull and os.environ.get("GITHUB_EVENT_NAME") == "schedule":
            return "skipped", "a scheduled run belongs to no pull request", None
        if self.dry_run:
            return "dry run", f"would comment on {f'#{pull}' if pull else 'the pull request of the commit'}", text
        token = self.config.expand(self._settings.github_token or "").strip() or _github_token()
        if not token:
            raise InvalidInput("GITHUB_TOKEN is not set")
        client = github.GitHub(token, self._settings)
        if not pull:
            if not self.content.commit:
                raise InvalidInput("neither GITHUB_EVENT_PATH nor GITHUB_SHA leads to a pull request; give --pr")
            if not (pull := client.pull_request_of_commit(self.content.commit)):
                return "skipped", f"commit {self.content.commit[:12]} is in no pull request", None
        return "sent", f"#{pull}: {client.put_comment(pull, mark, text)}", None

    def _slack(self) -> _Sent:
        content, when = self.content, self._settings.slack_when
        if when == "problems" and content.passed:
            return "skipped", 'every case passed, and slack_when is "problems"', None
        # With nothing to compare with, a problem counts as a change. So does a run that broke off.
        changed = (content.changes or content.run.interrupted) if content.comparison else not content.passed
        if when == "changes" and not changed:
            return "skipped", 'nothing changed beyond noise, and slack_when is "changes"', None
        message = self._redactor.clean(slack_message(content))
        if self.dry_run:
            return "dry run", "would post this message", json.dumps(message, indent=2, ensure_ascii=False)
        url = self.config.expand(self._settings.slack_webhook or "") or os.environ.get("SLACK_WEBHOOK_URL")
        if not url:
            raise InvalidInput("there is no webhook; set SLACK_WEBHOOK_URL, or slack_webhook under [publish]")
        Webhook(url, self._settings).send(message)
        return "sent", "posted a message", None

    def _xano(self) -> _Sent:
        settings = self.config.settings.xano
        if not settings or not settings.results_table:
            raise InvalidInput("set url, workspace and results_table under [xano] in dryrig.toml")
        rows = self._redactor.clean(result_rows(self.content))
        if self.dry_run:
            preview = "\n".join(json.dumps(row, ensure_ascii=False) for row in rows)
            return "dry run", f"would put {count(len(rows), 'row')} in table {settings.results_table}", preview
        table = XanoTable(self.config, settings.results_table)
        return "sent", f"{table.name}: {put_results(table, self.content.run_name, rows)}", None

    def _masked(self, report: Callable[[Content, int], str], limit: int) -> str:
        """The run keeps its ids and file names unmasked. A mask is no longer than what it hides."""
        return self._redactor.text(report(self.content, limit))

    def _secrets(self) -> list[str]:
        def expanded(text: str | None) -> str:
            with contextlib.suppress(InvalidInput):
                return self.config.expand(text or "").strip()
            return ""

        xano = self.config.settings.xano
        webhooks = (expanded(self._settings.slack_webhook), os.environ.get("SLACK_WEBHOOK_URL", ""))
        secrets = [_github_token(), expanded(self._settings.github_token), expanded(xano.token if xano else None)]
        return [
            *secrets,
            *webhooks,
            *(part for url in webhooks if origin_of(url) for part in SecretUrl(url).webhook_secrets),
        ]


def _github_token() -> str:
    return (os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN") or "").strip()
