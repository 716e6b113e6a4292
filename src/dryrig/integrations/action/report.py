"""The action's report on a plugin: one text for the diff, the audit and the cases, as a summary and as a comment."""

from __future__ import annotations

import hashlib
import os

from dryrig.config import Config
from dryrig.core.errors import DryrigError
from dryrig.core.text import shorten
from dryrig.integrations import github
from dryrig.integrations.action.checkout import pushed_pull_request
from dryrig.integrations.action.job import Job, Result, log
from dryrig.integrations.publication import Publication, environment_token, job_commit, job_url, publishing_redactor
from dryrig.reports import phrases
from dryrig.reports.annotations import annotation
from dryrig.reports.markdown import block, code
from dryrig.runs.reader import open_run

_MAX_SUMMARY_BYTES = 900_000
_MAX_CASES_BYTES = 20_000
_BYTES_FOR_THE_FOOTER = 1000


def cases_result(job: Job, config: Config, run_name: str, status: str) -> Result:
    """Return the result of the step that ran the cases, from its outputs."""
    if not job.has_cases:
        return Result("none; `dryrig audit --write-cases` writes some", blocks=False)
    if not run_name:
        return Result("could not run; the job's log says why", blocks=True)
    try:
        publication = Publication(config, open_run(run_name, config.root), None, "cases", dry_run=False)
    except DryrigError as error:
        return Result("their run cannot be read", True, block(shorten(str(error), 600)))
    publication.commit = publication.job_url = ""  # The report's own footer has them.
    details = "" if publication.passed else github.brief_report(publication, _MAX_CASES_BYTES).strip()
    headline = phrases.tally(publication.run) or "none ran"
    if publication.passed and status != "0":
        headline += ", but the command failed, as it does under `--fail-under`; the job's log says why"
    return Result(headline, status != "0", details)


def publish(job: Job, config: Config, results: dict[str, Result]) -> None:
    """Write the summary, and add or update the comment. A failure here is a warning."""
    mask = publishing_redactor(config).text
    # Each job of a matrix keeps a comment of its own, also without a name.
    identity = hashlib.sha256(os.fsencode("\0".join((job.repository_path(), job.cli, job.name)))).hexdigest()[:16]
    marker = f"<!-- dryrig-plugin:{identity} -->"
    try:
        github.append_to_summary(mask(_markdown(job, results, _MAX_SUMMARY_BYTES)))
        if environment_token() and (pull := _pull_request()):
            text = f"{marker}\n{mask(_markdown(job, results, github.MAX_COMMENT_BYTES))}"
            log(f"#{pull}: {github.GitHubClient(config).put_comment(pull, marker, text)}")
    except DryrigError as error:
        if getattr(error, "status", None) == 403 and _is_from_fork():
            print(annotation("notice", "A fork's pull request gets no comment. The report is in the job's summary."))
        else:
            print(annotation("warning", mask(f"The report was not published everywhere: {error}")))


def _markdown(job: Job, results: dict[str, Result], max_bytes: int) -> str:
    """Return the report. Whole sections are left out to fit, so that no code block is cut."""
    labels = [code(shorten(label, 100)) for label in (job.repository_path(), job.name) if label not in ("", ".")]
    outcome = "blocks" if any(result.blocks for result in results.values()) else "does not block"
    rows = [
        f"- **{name}:** {result.headline}{' (**blocks**)' if result.blocks else ''}" for name, result in results.items()
    ]
    parts = [f"# {' '.join(['dryrig', *labels])}: {outcome}", "\n".join(rows)]
    room = max_bytes - _BYTES_FOR_THE_FOOTER - len("\n\n".join(parts).encode())
    for name, result in results.items():
        if (size := len(result.details.encode()) + 2) <= room:
            parts.append(result.details)
            room -= size
        elif result.details:
            parts.append(f"{name}: the details are too long for a comment, and are in the job's summary.")
    commit = github.nested(github.read_event(), "pull_request", "head", "sha") or job_commit()
    link = f", in [this job]({job_url()})" if job_url() else ""
    parts.append(f"Commit {code(commit[:12] or 'unknown')}, with {job.cli}{link}.\n")
    return "\n\n".join(filter(None, parts))


def _pull_request() -> int | None:
    if os.environ.get("GITHUB_EVENT_NAME") == "push":
        return pushed_pull_request().get("number")
    return github.pull_request_of_event()


def _is_from_fork() -> bool:
    head = github.nested(github.read_event(), "pull_request", "head", "repo", "full_name")
    return head not in (None, os.environ.get("GITHUB_REPOSITORY"))
