"""`Publication`, which is what every destination is told about a run."""

from __future__ import annotations

import contextlib
import os
import re
from typing import Literal, NamedTuple

import msgspec

from dryrig.config import Config
from dryrig.core.errors import InvalidInput
from dryrig.core.secrets.redactor import Redactor
from dryrig.files.storage import NewerFormat, read_stored
from dryrig.history.gate import GATE_FORMAT, GateDecision
from dryrig.http.urls import SecretUrl
from dryrig.reports import phrases
from dryrig.runs.comparison.changes import RunComparison
from dryrig.runs.reader import SavedRun

_WORST_FIRST = ("fail", "error", "inconclusive", "skipped")


class Delivery(NamedTuple):
    """The result of publishing to one destination. In a dry run, `preview` is what would be sent."""

    status: Literal["sent", "dry run", "skipped"]
    detail: str
    preview: str | None = None


class Publication:
    """A saved run with its secrets masked, and its context in CI. `name` distinguishes the jobs of one workflow."""

    def __init__(
        self, config: Config, saved: SavedRun, comparison: RunComparison | None, name: str, *, dry_run: bool
    ) -> None:
        self.config, self.settings, self.name, self.dry_run = config, config.settings.publish, name, dry_run
        self.redactor = publishing_redactor(config)
        # The run was masked when it was saved, but perhaps in a job that did not know these secrets.
        self.run, self.comparison, self.gate = self.redactor.clean((saved.result, comparison, _gate_decision(saved)))
        self.run_name = os.path.basename(self.run.run_dir)
        self.passed = self.run.outcome == "pass" and not self.run.interrupted

        title = f"dryrig {name}" if name else "dryrig"
        self.headline = f"{title}: {phrases.tally(self.run) or 'no cases'}"
        if self.run.interrupted:
            self.headline += " (the run did not finish)"
        partial = comparison.after.partial if comparison else saved.scope.partial
        if partial:
            self.headline += " (a partial run)"
        took, latency = phrases.duration(self.run.duration_ms), phrases.ranks(self.run.latency_ms)
        self.totals = f"Took {took}. Latency: {latency}. Cost: {phrases.cost(self.run)}."

        # New failures come first, because a long list is truncated.
        new = {change.id for change in self.comparison.regressions} if self.comparison else set()
        self.unmet = phrases.unmet_cases(self.run)
        self.unmet.sort(key=lambda case: (case.id not in new, _WORST_FIRST.index(case.outcome)))

        self.commit, self.job_url = job_commit(), job_url()

    def destinations(self, pull_request: int | None) -> list[str]:
        """Return the names of the destinations that are set up."""
        xano = self.config.settings.xano
        has_github = self.settings.github_token or (environment_token() and os.environ.get("GITHUB_REPOSITORY"))
        found = {
            "summary": os.environ.get("GITHUB_STEP_SUMMARY"),
            "comment": has_github or pull_request,
            "slack": self.settings.slack_webhook or os.environ.get("SLACK_WEBHOOK_URL"),
            "xano": xano and xano.results_table,
        }
        return [name for name, is_set_up in found.items() if is_set_up]


def environment_token() -> str:
    """Return the GitHub token in the environment, or "" if there is none."""
    return (os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN") or "").strip()


def job_commit() -> str:
    """Return the job's commit. Reports hold it without escaping, so an unusual one is dropped."""
    sha = os.environ.get("GITHUB_SHA", "")
    return sha if re.fullmatch("[0-9A-Za-z]{1,64}", sha) else ""


def job_url() -> str:
    """Return the address of the job's page. Reports hold it without escaping, so an unusual one is dropped."""
    server, repository, job = (os.environ.get(f"GITHUB_{key}", "") for key in ("SERVER_URL", "REPOSITORY", "RUN_ID"))
    url = f"{server}/{repository}/actions/runs/{job}"
    return url if re.fullmatch(r"https?://[\w.:-]+/[\w./-]+/[0-9]+", url, re.ASCII) else ""


def publishing_redactor(config: Config) -> Redactor:
    """Return a redactor for the tokens and webhooks of every destination, whether or not it is used."""

    def expanded(text: str | None) -> str:
        with contextlib.suppress(InvalidInput):
            return config.expand(text or "").strip()
        return ""

    settings, xano = config.settings.publish, config.settings.xano
    webhooks = [expanded(settings.slack_webhook), os.environ.get("SLACK_WEBHOOK_URL", "")]
    secrets = [environment_token(), expanded(settings.github_token), expanded(xano.token if xano else None), *webhooks]
    for url in webhooks:
        with contextlib.suppress(ValueError):
            secrets += SecretUrl(url).webhook_secrets
    # These are not passed as credentials, because masking a short dummy token as a word could damage a report.
    return Redactor(secrets)


def _gate_decision(run: SavedRun) -> str:
    """Return the gate's saved decision, or "" if there is none. A damaged file must not prevent publishing."""
    try:
        text = read_stored(run.path / "gate.json", GATE_FORMAT)
        return str(msgspec.json.decode(text, type=GateDecision)) if text else ""
    except NewerFormat:
        raise
    except (InvalidInput, msgspec.MsgspecError):
        return ""
