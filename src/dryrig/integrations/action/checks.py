"""Runs `dryrig deps`, `audit` and `diff` for the action. Each is a process, so that no failure stops the next."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from collections import deque
from pathlib import Path
from typing import Any, NamedTuple

from dryrig.cases.discovery import case_files
from dryrig.cases.parser import read_cases
from dryrig.config import find_config
from dryrig.core.errors import InvalidInput, Place
from dryrig.core.text import count, shorten
from dryrig.integrations.action.job import Job, Result, log
from dryrig.reports.annotations import annotation
from dryrig.reports.markdown import block, code

_ERROR_LINES = 5
_MAX_AUDIT_LENGTH = 50_000


class _Finished(NamedTuple):
    status: int
    stdout: str
    last_errors: str

    def failure(self, *, blocks: bool) -> Result:
        return Result("could not run", blocks, block(self.last_errors or f"It exited with {self.status}."))


def fetch_dependencies(job: Job) -> None:
    done = _dryrig("deps", "--", job.plugin)
    log(done.stdout)
    if done.status:
        print(annotation("warning", "Not all that the plugin needs was fetched. The log of the step says why."))


def audit(job: Job) -> Result:
    """Audit the plugin, and print the report and its annotations."""
    if job.audit_mode == "skip":
        return Result("skipped", blocks=False)
    strict = ["--strict"] if job.audit_mode == "strict" else []
    done = _dryrig("audit", "--github", "--cli", job.cli, *strict, "--", job.plugin)
    # No line of the report itself starts with two colons.
    lines = done.stdout.split("\n")
    report = "\n".join(line for line in lines if not line.startswith("::")).strip()
    log(report)
    sys.stdout.writelines(f"{line}\n" for line in lines if line.startswith("::"))
    blocks = done.status != 0 and job.audit_mode != "warn"
    headlines = {0: "no errors", 1: "found faults", 3: "undecided"}
    if not report or done.status not in headlines:
        return done.failure(blocks=blocks)
    Path(job.reports, "audit.txt").write_text(f"{report}\n", encoding="utf-8")
    # The most severe findings and the totals are at the end.
    shown = report if len(report) <= _MAX_AUDIT_LENGTH else f"...\n{report[-_MAX_AUDIT_LENGTH:]}"
    details = f"<details{' open' if done.status else ''}><summary>The audit</summary>\n\n{block(shown)}\n\n</details>"
    return Result(headlines[done.status], blocks, details)


def diff(job: Job) -> tuple[str, Result]:
    """Compare the plugin with its base. Return the verdict and the result. A diff that cannot run always blocks."""
    if job.base.is_error:
        return "error", Result("could not run, since its base was not found", True, block(job.base.label))
    if not job.base.source:
        return "skipped", Result(f"not compared: {job.base.label}", blocks=False)
    done = _dryrig("diff", "--cli", job.cli, "--output", job.reports, "--", job.base.source, job.plugin)
    log(done.stdout)
    try:
        document = json.loads(Path(job.reports, "diff.json").read_bytes())
        details = Path(job.reports, "diff.md").read_text(encoding="utf-8")
    except FileNotFoundError:
        return "error", done.failure(blocks=True)
    if document["partial"]:
        return "error", Result("did not finish", True, details)

    loosening = [change for change in document["changes"] if change["loosens"]]
    for change in loosening:
        print(_loosening_annotation(job, change))
    found = {"changes": len(document["changes"]), "loosening": len(loosening), "undecided": len(document["undecided"])}
    words = {
        "changes": count(found["changes"], "change"),
        "loosening": f"{len(loosening):,} loosening",
        "undecided": f"{found['undecided']:,} undecided",
    }
    headline = ", ".join(words[kind] for kind in found if found[kind]) or "no change in behaviour"
    blocks = any(found[kind] for kind in job.block_on)
    if found["undecided"] and not blocks:
        print(annotation("warning", "The diff could not decide what some of the changed files do."))
    details = f"#{details.strip()}" if any(found.values()) else ""
    return document["verdict"], Result(f"{headline}, against {code(shorten(job.base.label, 100))}", blocks, details)


def has_cases(job: Job) -> bool:
    """Return whether there is anything for `dryrig run` to run, or to reject."""
    try:
        config = find_config()
        files = case_files([], config).values()
        is_named = job.has_paths or bool(config.settings.paths)
        return is_named or any(read_cases(file, may_be_other=may_be_other) for file, may_be_other in files)
    except InvalidInput:
        return True


def _loosening_annotation(job: Job, change: dict[str, Any]) -> str:
    level = "error" if {"changes", "loosening"} & {*job.block_on} else "warning"
    parts = {"": change["component"], "When: ": change["when"], "Was: ": change["old"], "Now: ": change["new"]}
    text = "\n".join(label + shorten(value) for label, value in parts.items() if value)
    place = Place(job.repository_path(change["file"]), change["line"])
    return annotation(level, text, f"dryrig: loosens ({change['kind']})", place)


def _dryrig(*arguments: str) -> _Finished:
    """Run a command, and pass its progress on to the log."""
    print(f"dryrig {arguments[0]}", flush=True)
    command, last = [sys.executable, "-P", "-m", "dryrig", *arguments], deque[str](maxlen=_ERROR_LINES)
    with tempfile.TemporaryFile() as stdout:
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=stdout, stderr=subprocess.PIPE) as process:
            for raw in process.stderr or ():
                log(line := raw.decode(errors="replace").rstrip())
                last.append(shorten(line, 600))
        stdout.seek(0)
        return _Finished(process.returncode, stdout.read().decode(errors="replace").rstrip(), "\n".join(last))
