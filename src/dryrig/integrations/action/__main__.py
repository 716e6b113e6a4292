"""The commands that action.yml calls, one for each step. They are no public interface."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from dryrig.core.errors import DryrigError
from dryrig.integrations.action import checks
from dryrig.integrations.action.checkout import find_base, git_configs_with_credentials, without_headers
from dryrig.integrations.action.job import Job, config_or_default, log, set_output
from dryrig.integrations.action.report import cases_result, publish
from dryrig.reports.annotations import annotation


def prepare() -> None:
    """Read the inputs, fetch the base, and take the token out of the checkout."""
    temp = os.environ["RUNNER_TEMP"]
    job = Job.from_inputs(tempfile.mkdtemp(prefix="dryrig-reports-", dir=temp))
    job.base = find_base(Path(job.plugin), os.environ["INPUT_BASE"].strip())
    job.git_configs = git_configs_with_credentials(Path(job.plugin))
    # Not with the reports, which workflows upload.
    file = os.path.join(tempfile.mkdtemp(prefix="dryrig-job-", dir=temp), "job.json")
    job.save(file)
    set_output("job", file)
    set_output("reports", job.reports)
    for name, text in job.git_configs.items():
        Path(name).write_bytes(without_headers(text))


def check(file: str) -> None:
    """Audit and diff the plugin."""
    job = Job.load(file)
    if job.fetches_deps:
        checks.fetch_dependencies(job)
    job.audit = checks.audit(job)
    verdict, job.diff = checks.diff(job)
    job.has_cases = checks.has_cases(job)
    job.save(file)
    set_output("diff", verdict)
    set_output("cases", "some" if job.has_cases else "none")


def report(file: str) -> None:
    """Publish the results, and decide the job's status."""
    job, config = Job.load(file), config_or_default()
    cases = cases_result(job, config, os.environ["RUN"], os.environ["RUN_STATUS"])
    results = {"Diff": job.diff, "Audit": job.audit, "Cases": cases}
    if job.base.is_error:
        log(f"The base of the diff was not found: {job.base.label}")
    for name, result in results.items():
        log(f"{name}: {result.headline}")
        if result.blocks:
            print(annotation("error", f"{name}: {result.headline}"))
    set_output("status", "1" if any(result.blocks for result in results.values()) else "0")
    if os.environ["PUBLISH"] == "true":
        publish(job, config, results)


def restore(file: str) -> None:
    """Give the checkout its credentials back, for the workflow's later steps."""
    for name, text in Job.load(file).git_configs.items():
        Path(name).write_bytes(text)


if __name__ == "__main__":
    steps: dict[str, Callable[..., None]] = {step.__name__: step for step in (prepare, check, report, restore)}
    try:
        steps[sys.argv[1]](*sys.argv[2:])
    except DryrigError as error:
        print(annotation("error", str(error)))
        sys.exit(2)
