"""`Publisher`, which sends a run to each destination. A failure at one does not stop the others."""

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
from dryrig.core.secrets.redactor import Redactor
from dryrig.core.text import count
from dryrig.files.storage import writing
from dryrig.http.urls import SecretUrl, origin_of
from dryrig.integrations import github
from dryrig.integrations.publication import Publication
from dryrig.integrations.slack import SlackWebhook, slack_message
from dryrig.integrations.xano import XanoTable
from dryrig.integrations.xano_results import put_results, result_rows

Status = Literal["sent", "dry run", "skipped", "failed"]

# GitHub allows 65,536 characters without saying how it counts them. Counting bytes is always safe.
_MAX_COMMENT_BYTES = 65_000
_MAX_SUMMARY_BYTES = 2**20
_MIN_SUMMARY_BYTES = 4000


class Delivery(msgspec.Struct, frozen=True):
    """The result of publishing to one destination. In a dry run, `preview` is what would be sent."""

    to: str
    status: Status
    detail: str
    preview: str | None = None


# The status, detail and preview of a delivery.
_Result = tuple[Status, str, str | None]


@dataclass
class Publisher:
    """Sends one publication, with secrets masked. The run's folder is only read."""

    config: Config
    publication: Publication
    pull_request: int | None = None
    dry_run: bool = False

    def __post_init__(self) -> None:
        self._settings = self.config.settings.publish
        # These are not passed as credentials, because masking a short dummy token as a word could damage a report.
        self._redactor = Redactor(self._secrets())
        # The run was masked when it was saved, but perhaps in a job that did not know these secrets.
        run, comparison, gate = self._redactor.clean(
            (self.publication.run, self.publication.comparison, self.publication.gate)
        )
        self.publication = replace(self.publication, run=run, comparison=comparison, gate=gate)

    def available(self) -> list[str]:
        """Return the names of the destinations that are set up."""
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
        """Publish to each named destination in turn, and yield the results."""
        senders: dict[str, Callable[[], _Result]] = {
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

    def _summary(self) -> _Result:
        report = self.publication.markdown()
        if not (name := os.environ.get("GITHUB_STEP_SUMMARY")):
            if self.dry_run:
                return "dry run", "would add this to the summary", self._redactor.text(report.full(_MAX_SUMMARY_BYTES))
            raise InvalidInput("GITHUB_STEP_SUMMARY is not set")
        file = Path(name)
        with writing(file):
            # GitHub silently drops a summary that is too large.
            used = file.stat().st_size if file.exists() else 0
            if (room := _MAX_SUMMARY_BYTES - used - 2) < _MIN_SUMMARY_BYTES:
                raise SetupError("this step's summary is already at GitHub's limit of 1 MiB; publish from another step")
            text = self._redactor.text(report.full(room))
            if self.dry_run:
                return "dry run", "would add this to the summary", text
            with file.open("a", encoding="utf-8") as stream:
                stream.write(f"\n{text}" if used else text)
        return "sent", "added to the step summary", None

    def _comment(self) -> _Result:
        mark = github.marker(self.publication.name)
        report = self.publication.markdown().brief(_MAX_COMMENT_BYTES - len(mark) - 1)
        # The run's ids and file names are not masked yet. Masking never makes the text longer.
        text = f"{mark}\n{self._redactor.text(report)}"
        pull = self.pull_request or github.pull_request_of_event()
        if not pull and os.environ.get("GITHUB_EVENT_NAME") == "schedule":
            return "skipped", "a scheduled run belongs to no pull request", None
        if self.dry_run:
            where = f"#{pull}" if pull else "the pull request of the commit"
            return "dry run", f"would comment on {where}", text
        token = self.config.expand(self._settings.github_token or "").strip() or _github_token()
        if not token:
            raise InvalidInput("GITHUB_TOKEN is not set")
        client = github.GitHubClient(token, self._settings)
        if not pull:
            if not self.publication.commit:
                raise InvalidInput("neither GITHUB_EVENT_PATH nor GITHUB_SHA leads to a pull request; give --pr")
            if not (pull := client.pull_request_of_commit(self.publication.commit)):
                return "skipped", f"commit {self.publication.commit[:12]} is in no pull request", None
        return "sent", f"#{pull}: {client.put_comment(pull, mark, text)}", None

    def _slack(self) -> _Result:
        publication, when = self.publication, self._settings.slack_when
        if when == "problems" and publication.passed:
            return "skipped", 'every case passed, and slack_when is "problems"', None
        # Without a baseline, any problem counts as a change. An interrupted run always does.
        changed = (
            (publication.changes or publication.run.interrupted) if publication.comparison else not publication.passed
        )
        if when == "changes" and not changed:
            return "skipped", 'nothing changed beyond noise, and slack_when is "changes"', None
        message = self._redactor.clean(slack_message(publication))
        if self.dry_run:
            return "dry run", "would post this message", json.dumps(message, indent=2, ensure_ascii=False)
        url = self.config.expand(self._settings.slack_webhook or "") or os.environ.get("SLACK_WEBHOOK_URL")
        if not url:
            raise InvalidInput("there is no webhook; set SLACK_WEBHOOK_URL, or slack_webhook under [publish]")
        SlackWebhook(url, self._settings).send(message)
        return "sent", "posted a message", None

    def _xano(self) -> _Result:
        settings = self.config.settings.xano
        if not settings or not settings.results_table:
            raise InvalidInput("set url, workspace and results_table under [xano] in dryrig.toml")
        rows = self._redactor.clean(result_rows(self.publication))
        if self.dry_run:
            preview = "\n".join(json.dumps(row, ensure_ascii=False) for row in rows)
            return "dry run", f"would put {count(len(rows), 'row')} in table {settings.results_table}", preview
        table = XanoTable(self.config, settings.results_table)
        return "sent", f"{table.name}: {put_results(table, self.publication.run_name, rows)}", None

    def _secrets(self) -> list[str]:
        """Return the tokens and webhooks of every destination, whether or not it is used."""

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
