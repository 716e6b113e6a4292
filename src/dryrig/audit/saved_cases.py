"""The end of `audit --write-cases` and `init`: it writes the cases that an audit drafted."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path

from dryrig.audit.pool import thread_pool
from dryrig.audit.result import Audit
from dryrig.audit.trust import distrust_source
from dryrig.core.secrets.redactor import Redactor
from dryrig.core.text import shorten
from dryrig.pins.api import PinResult, file_for, write_cases
from dryrig.pins.drafts import CaseDraft
from dryrig.sandbox.policy import SandboxMode


def save_cases(audit: Audit, folder: Path, warn: Callable[[str], None], name: str = "") -> Iterator[PinResult]:
    """Write or update one file for each plugin that has cases. With a `name`, that is the file of a single plugin."""
    for plugin in audit.plugins:
        has_error = any(finding.severity == "error" and finding.plugin == plugin.name for finding in audit.findings)
        drafts = [draft for draft in usable(plugin.drafts, warn) if has_error or not draft.shows_error]
        if plugin.source:
            path = file_for(plugin.name, plugin.source, folder, is_project=plugin.is_project)
            path = folder / name if name and len(audit.plugins) == 1 and not path.exists() else path
            if drafts or path.exists():
                sandbox: SandboxMode = "auto" if plugin.sandboxed else False
                with distrust_source(audit.root, audit.clis, sandbox, lambda _: None), thread_pool(None) as pool:
                    result = write_cases(drafts, plugin.source, path, plugin.sandboxed, pool.map)
                yield result


def usable(drafts: list[CaseDraft], warn: Callable[[str], None]) -> Iterator[CaseDraft]:
    for draft in drafts:
        if draft.failure:
            warn(f"no case for {draft.description or draft.subject}: {shorten(Redactor().text(draft.failure), 300)}")
        else:
            yield draft
