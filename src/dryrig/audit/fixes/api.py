"""`audit_and_fix`: audits a source, tries its fixes on a copy, and writes those that a rerun verifies."""

from __future__ import annotations

import contextlib
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from dryrig.agents.dependencies.api import copy_root
from dryrig.agents.sources import is_remote
from dryrig.audit.api import audit
from dryrig.audit.fixes.changes import CannotFix, Change, Conflict, Plan, compose, write_changes
from dryrig.audit.fixes.patches import patch_of
from dryrig.audit.fixes.verdicts import Rerun
from dryrig.audit.progress import AuditEvent, AuditInterrupted, FixesTried
from dryrig.audit.result import Audit, Fixes
from dryrig.audit.trust import distrust_source
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.errors import InvalidInput
from dryrig.core.secrets.redactor import Redactor
from dryrig.files.cache_folder import cache_root
from dryrig.files.documents import display_path
from dryrig.sandbox.source_copies import copy_with_path, top_of

MAX_RERUNS = 20


def audit_and_fix(
    source: str | os.PathLike[str],
    *,
    dry_run: bool = False,
    on_event: Callable[[AuditEvent], None] = lambda event: None,
    on_warning: Callable[[str], None] = lambda text: None,
    **options: Any,
) -> Audit:
    """Return the audit of the source as it is afterwards, with `fixes` set. `options` are those of `audit`."""
    started = time.monotonic()
    is_cached = is_remote(source) or Path(source).resolve().is_relative_to(cache_root().resolve())
    if is_cached and not dry_run:
        raise InvalidInput("--fix changes only a folder of your own; for a fetched source, --dry-run prints the patch")
    result = audit(source, on_event=on_event, on_warning=on_warning, **options)
    if not any(finding.is_fixable for finding in result.findings):
        return replace(result, fixes=Fixes(dry_run=dry_run))

    sandbox = options.get("sandbox", "auto")
    if is_cached and sandbox is not False:
        options["sandbox"] = "strict"
    root = result.root.resolve()
    top = root if is_cached else top_of(root)
    try:
        # A configuration that came with the source would otherwise be trusted for the copy.
        with (
            distrust_source(result.root, result.clis, sandbox, lambda text: None),
            _copy_of(root, top) as (parent, copy),
        ):

            def rerun(fixes: int) -> Audit:
                on_event(FixesTried(fixes))
                return _as_of(result, audit(copy, **options), parent)

            search = _Search(result, copy, rerun)
            search.run()
    except KeyboardInterrupt:
        raise AuditInterrupted(replace(result, is_partial=True)) from None
    try:
        if not dry_run:
            write_changes(root, search.changes)
            result = search.result
    except CannotFix as error:
        search.rejected += [(finding, str(error)) for finding in search.fixed]
        search.fixed, search.changes = [], []
    patch = _masked_patch(search.changes, os.path.relpath(root, top), on_warning) if dry_run else ""
    if patch and not Path.cwd().is_relative_to(top):
        on_warning(f"the patch applies in {'the root of the source' if is_cached else display_path(top)}")
    fixes = Fixes(fixed=search.fixed, rejected=search.rejected, patch=patch, dry_run=dry_run)
    return replace(result, fixes=fixes, duration_ms=(time.monotonic() - started) * 1000)


class _Search:
    """Finds the fixes to keep. The copy always has exactly those that are verified, except during a rerun."""

    def __init__(self, result: Audit, copy: Path, rerun: Callable[[int], Audit]) -> None:
        self.result, self._copy, self._rerun = result, copy, rerun
        self.changes: list[Change] = []
        self.fixed: list[Diagnostic] = []
        self.rejected: list[tuple[Diagnostic, str]] = []
        self._reruns = 0

    def run(self) -> None:
        """Try all the fixes together, and then those that they uncover. A batch that does harm is halved."""
        size = None
        while candidates := self._candidates(self.result.findings)[:size]:
            rerun, changes = self._try(candidates)
            if rerun is None:
                continue
            failed, harm = rerun.still_found(), rerun.harm()
            if not failed and not harm:
                self.result, self.changes, size = rerun.after, compose(self.changes, changes), None
                self.fixed += rerun.tried
                continue
            write_changes(self._copy, [change.reversed() for change in changes])
            batch = [finding for finding in candidates if finding in rerun.tried]
            size = None if failed or len(batch) == 1 else len(batch) // 2
            if size is None:
                self.rejected += [(finding, "the rerun still finds it") for finding in failed] or [(batch[0], harm)]
        remaining = set(map(_fix_of, self.result.findings))
        self.rejected = [(finding, reason) for finding, reason in self.rejected if _fix_of(finding) in remaining]

    def _try(self, candidates: list[Diagnostic]) -> tuple[Rerun | None, list[Change]]:
        """Apply fixes to the copy and audit it. If that uncovers what keeps them from loading, it is fixed too."""
        rerun, changes, tried = None, list[Change](), list[Diagnostic]()
        while (planned := self._plan(candidates))[0]:
            self._reruns += 1
            write_changes(self._copy, planned[1])
            tried, changes = tried + planned[0], compose(changes, planned[1])
            rerun = Rerun(self.result, self._rerun(len(planned[0])), tried, changes)
            candidates = self._candidates(rerun.obstacles())
        return rerun, changes

    def _candidates(self, findings: list[Diagnostic]) -> list[Diagnostic]:
        rejected = {_fix_of(finding) for finding, _ in self.rejected}
        return [finding for finding in findings if finding.is_fixable and _fix_of(finding) not in rejected]

    def _plan(self, candidates: list[Diagnostic]) -> tuple[list[Diagnostic], list[Change]]:
        plan, tried = Plan(self._copy), list[Diagnostic]()
        for finding in candidates:
            try:
                if self._reruns == MAX_RERUNS:
                    raise CannotFix(f"the limit of {MAX_RERUNS} reruns was reached before its turn")
                plan.add(finding.edits)
                tried.append(finding)
            except CannotFix as error:
                if not (isinstance(error, Conflict) and tried):
                    self.rejected.append((finding, Redactor().text(str(error))))
        return tried, plan.changes()


def _fix_of(finding: Diagnostic) -> object:
    return finding.cli, finding.code, finding.edits


@contextlib.contextmanager
def _copy_of(root: Path, top: Path) -> Iterator[tuple[str, Path]]:
    """Yield a folder and the source's copy in it. That has its whole path, and so its dependencies and its trust."""
    with tempfile.TemporaryDirectory(prefix="dryrig-") as parent:
        parent = os.path.realpath(parent)
        copy_with_path(top, [root], parent)
        token = copy_root.set(Path(parent))
        try:
            yield parent, Path(f"{parent}{root}")
        finally:
            copy_root.reset(token)


def _as_of(original: Audit, result: Audit, parent: str) -> Audit:
    """Return the audit of the copy as that of the source."""

    def finding_of(item: Diagnostic) -> Diagnostic:
        texts = {name: getattr(item, name).replace(parent, "") for name in ("message", "evidence", "fix")}
        return item.replace(**texts, data={key: value.replace(parent, "") for key, value in item.data.items()})

    plugins = [
        replace(
            plugin, components=[replace(item, detail=item.detail.replace(parent, "")) for item in plugin.components]
        )
        for plugin in result.plugins
    ]
    return replace(
        result,
        source=original.source,
        root=original.root,
        is_remote=original.is_remote,
        plugins=plugins,
        findings=list(map(finding_of, result.findings)),
    )


def _masked_patch(changes: list[Change], prefix: str, warn: Callable[[str], None]) -> str:
    """Return the patch, with less context if that leaves out a secret, or else with the secret masked."""
    redactor = Redactor().knowing([change.old.content.decode(errors="replace") for change in changes])
    for context in (3, 1):
        patch = patch_of(changes, prefix, context)
        if redactor.text(patch) == patch:
            return patch
    warn("a secret in the patch is masked, so git cannot apply it; run --fix without --dry-run")
    return redactor.text(patch)
