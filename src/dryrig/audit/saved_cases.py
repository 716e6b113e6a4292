"""Runs each drafted case, so that it keeps only the checks that pass on the audited files, and writes case files."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from dryrig.agents.generated_cases import body_checks, with_repository
from dryrig.agents.plugin import Plugin
from dryrig.agents.registry import DEFAULT_CLI
from dryrig.audit.observations import CaseDraft
from dryrig.audit.result import Audit
from dryrig.cases.parser import cases_from_mappings
from dryrig.cases.starter import starter_text
from dryrig.checks.framework.base import parse_check
from dryrig.config import Config
from dryrig.core.errors import DryrigError, InvalidInput
from dryrig.core.secrets.redactor import Redactor
from dryrig.core.text import shorten
from dryrig.core.trace import Trace
from dryrig.files.storage import write_atomically, writing
from dryrig.sandbox.policy import SandboxMode

_SUFFIX = ".dryrig.yaml"
_HEADER = """\
# Saved by `dryrig audit`. Each case pins what a component did and said, and passed when it was saved. Only a case for
# an error that the audit reported fails, until that is fixed. `files` gives a hook a throwaway folder to run in.
# Edit them freely: a later audit writes a new file beside this one.
"""


def validate_draft(draft: CaseDraft, plugin: Plugin, sandbox: SandboxMode) -> CaseDraft:
    """Return the draft with its passing pins as checks, or with the reason why the case itself fails."""
    draft = _with_body_pinned(draft, plugin)
    if draft.shows_error:
        return draft
    section = {draft.source_key: plugin.root, "cli": plugin.cli, "sandbox": sandbox, **draft.arguments}
    mapping = {"id": "probe", draft.target: section, "checks": draft.checks}
    try:
        [case] = cases_from_mappings([mapping], Config(plugin.root))
        traces = [case.as_scripted().run() for _ in range(draft.tries)]
    except DryrigError as error:
        return replace(draft, failure=str(error))
    for result in (named.check.evaluate(trace) for named in case.checks for trace in traces):
        if result.outcome != "pass":
            return replace(draft, failure=f"expected {result.expected}, but {result.observed}")
    pinned = [check for pin in draft.pins for check in _passing_checks(pin, traces)]
    return replace(draft, checks=[*draft.checks, *pinned], pins=[])


def _with_body_pinned(draft: CaseDraft, plugin: Plugin) -> CaseDraft:
    """Add pins for the text of the skill, command or agent that the draft is about, if any."""
    kinds = {"skill": plugin.skills, "command": plugin.commands, "agent": plugin.agents}
    kind, _, name = draft.id.partition("-")
    component = next((component for component in kinds.get(kind, ()) if component.name == name), None)
    if component is None:
        return draft
    offered = {"skill_offered": {"name": name, "description": component.description.partition("\n")[0]}}
    pins = body_checks(component) if kind == "agent" else [offered, *body_checks(component)]
    return replace(draft, arguments=with_repository(draft.arguments, component), pins=pins)


def _passing_checks(pin: dict[str, Any], traces: list[Trace]) -> list[Any]:
    """Return the pin itself, or else checks for the pieces of its text that neither vary nor are secret."""
    redactor = traces[0].redactor()
    if _passes(pin, traces) and not redactor.holds_secret_in(pin):
        return [pin]
    pieces = re.split(r"\n|\*{4,}", redactor.text(pin.get("request_contains", "")))
    checks = [{"request_contains": piece.strip()} for piece in pieces] if len(pieces) > 1 else []
    return [check for check in checks if _passes(check, traces)]


def _passes(check: Any, traces: list[Trace]) -> bool:
    try:
        parsed = parse_check(check)
        return all(parsed.evaluate(trace).outcome == "pass" for trace in traces)
    except InvalidInput:
        return False


def write_cases(audit: Audit, folder: Path, warn: Callable[[str], None]) -> list[tuple[Path, int]]:
    """Write one new file for each plugin that has cases. Return each path with its number of cases."""
    written = []
    for plugin in audit.plugins:
        has_error = any(finding.severity == "error" and finding.plugin == plugin.name for finding in audit.findings)
        drafts = []
        for draft in plugin.drafts:
            if draft.failure:
                reason = shorten(Redactor().text(draft.failure), 300)
                warn(f"no case for {draft.description or draft.id}, since it does not pass by itself: {reason}")
            elif has_error or not draft.shows_error:
                drafts.append(draft)
        if not drafts or not plugin.source:
            continue
        name = re.sub(r"[^A-Za-z0-9_-]+", "-", plugin.name).strip("-")[:60] or "plugin"
        stem = next(stem for stem in _numbered(f"audit-{name}") if not os.path.lexists(folder / f"{stem}{_SUFFIX}"))
        with writing(path := folder / f"{stem}{_SUFFIX}"):
            folder.mkdir(parents=True, exist_ok=True)
            path.touch(exist_ok=False)
        source = os.path.relpath(plugin.source, folder) if isinstance(plugin.source, Path) else plugin.source
        cases = _as_cases(drafts, stem, source, audit.clis[0])
        try:
            write_atomically(path, starter_text(cases, _HEADER).encode())
        except BaseException:
            path.unlink(missing_ok=True)  # An empty file would stop every later `dryrig run`.
            raise
        written.append((path, len(cases)))
    return written


def _numbered(name: str) -> Iterator[str]:
    yield name
    yield from (f"{name}-{number}" for number in itertools.count(2))


def _as_cases(drafts: Sequence[CaseDraft], stem: str, source: str, audit_cli: str) -> list[dict[str, Any]]:
    """Ids start with the file's name, since they must be unique across all the files of a run."""
    cases: dict[str, dict[str, Any]] = {}
    for draft in drafts:
        label = "/".join(filter(None, (stem, draft.cli, draft.id[:110])))
        case_id = next(name for name in _numbered(label) if name not in cases)
        section: dict[str, Any] = {draft.source_key: source}
        if (cli := draft.cli or audit_cli) != DEFAULT_CLI:
            section |= {"cli": cli}
        description = {"description": draft.description} if draft.description else {}
        cases[case_id] = {"id": case_id, **description, draft.target: section | draft.arguments, "checks": draft.checks}
    return list(cases.values())
