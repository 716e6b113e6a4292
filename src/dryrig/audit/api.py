"""`audit`, the entry point: audits one plugin or project, or all the plugins of a marketplace, under each CLI."""

from __future__ import annotations

import contextlib
import math
import os
import re
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from dryrig.agents.plugin import Plugin
from dryrig.agents.registry import DEFAULT_CLI, is_sandboxed
from dryrig.agents.sources import is_remote, resolve_source
from dryrig.audit.components import MarketplaceEntry, copy_with_entry, read_marketplace
from dryrig.audit.observations import AuditPart, incomplete
from dryrig.audit.plugin import AuditOptions, audit_plugin, with_quoted_line
from dryrig.audit.portability import join_clis
from dryrig.audit.result import Audit, PluginAudit
from dryrig.audit.trust import distrust_source
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.errors import DryrigError, InvalidInput, Place, SetupError
from dryrig.core.secrets.redactor import Redactor, secrets_in
from dryrig.core.typos import unknown
from dryrig.rules import audit_codes, notes, plugins
from dryrig.sandbox.bubblewrap import SandboxUnavailable
from dryrig.sandbox.policy import SandboxMode
from dryrig.sandbox.probe import probe_sandbox
from dryrig.sandbox.process import cancellation


def audit(
    source: str | os.PathLike[str],
    *,
    static: bool = False,
    ignore: Sequence[str] = (),
    only: Sequence[str] = (),
    fetch: bool = False,
    for_cases: bool = False,
    sandbox: SandboxMode = "auto",
    cli: str = DEFAULT_CLI,
    concurrency: int | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    on_warning: Callable[[str], None] = lambda text: None,
) -> Audit:
    """Audit a folder or a pinned remote source, with the options of `dryrig audit`.

    `only` is its --plugin, and `for_cases` drafts the cases for --write-cases. `on_progress` counts plugins.
    """
    started = time.monotonic()
    is_ignored = _ignore_filter(ignore)
    root = resolve_source(source)
    clis = list(dict.fromkeys(name.strip() for name in cli.split(",")))
    markets = {name: market for name in clis if (market := read_marketplace(root, name))}
    if only and not markets:
        raise InvalidInput("--plugin chooses among the plugins of a marketplace, and this source is not one")
    itself = MarketplaceEntry(root.name, root, Place(str(root)))
    entries = {name: markets[name].entries if name in markets else [itself] for name in clis}
    names = [entry.name for own in entries.values() for entry in own]
    for glob in only:
        if not any(fnmatchcase(name, glob) for name in names):
            raise InvalidInput(unknown("plugin", glob, names))
    workers = concurrency or min(2 * (os.cpu_count() or 1), 8)
    findings: list[Diagnostic] = []
    with distrust_source(root, clis, sandbox, on_warning), _pool(workers) as plugin_pool, _pool(workers) as run_pool:
        futures = {}
        for name in clis:
            options = AuditOptions(name, [other for other in clis if other != name], static, for_cases, run_pool)
            auditor = _EntryAuditor(options, os.fspath(source), root, sandbox, fetch, in_marketplace=name in markets)
            selected = [item for item in entries[name] if any(fnmatchcase(item.name, glob) for glob in only or ["*"])]
            if not static:
                auditor.check_sandbox(selected)
            futures[name] = [plugin_pool.submit(auditor.audit, entry) for entry in selected]
            if name in markets:
                about_marketplace = [with_quoted_line(item, root) for item in markets[name].diagnostics]
                findings += auditor.finish("", AuditPart(about_marketplace)).findings
        pending = [future for own in futures.values() for future in own]
        for done, _ in enumerate(as_completed(pending), start=1):
            if done % len(clis) == 0 or done == len(pending):
                on_progress(math.ceil(done / len(clis)), math.ceil(len(pending) / len(clis)))
        by_cli = {name: [future.result() for future in own] for name, own in futures.items()}

    audits = join_clis(by_cli) if len(clis) > 1 else by_cli[clis[0]]
    findings += [finding for plugin in audits for finding in plugin.findings]
    findings.sort(key=lambda finding: (finding.rank, finding.plugin, finding.file, finding.line or 0))
    is_single = len(audits) == 1 and not audits[0].skipped and all(len(own) <= 1 for own in entries.values())
    components = [] if static else [component for plugin in audits for component in plugin.components]
    unexercised = [item for item in components if not item.exercised and item.status != "broken"]
    return Audit(
        source=re.sub(r"(?<=://)[^/@]*@(?=[^/]*/)", "", os.fspath(source)),  # Without a URL's user and password.
        root=root,
        is_remote=is_remote(source),
        is_marketplace=bool(markets) and not is_single,
        clis=clis,
        static=static,
        plugins=audits,
        findings=[finding for finding in findings if not is_ignored(finding.code, finding.file)],
        ignored=[finding for finding in findings if is_ignored(finding.code, finding.file)],
        unexercised=[item for item in unexercised if not is_ignored(notes.NOT_EXERCISED.code, item.file)],
        duration_ms=(time.monotonic() - started) * 1000,
    )


class _EntryAuditor:
    """Audits the entries of one source under one CLI. A source that is not a marketplace is its own only entry."""

    def __init__(
        self, options: AuditOptions, source: str, root: Path, sandbox: SandboxMode, fetch: bool, in_marketplace: bool
    ) -> None:
        self.options, self.source, self.root = options, source, root
        self.sandbox, self.fetch, self.in_marketplace = sandbox, fetch, in_marketplace
        self.redactor = Redactor()

    def check_sandbox(self, entries: Sequence[MarketplaceEntry]) -> None:
        try:
            if any(self._needs_sandbox(entry) for entry in entries if not self._why_skipped(entry)):
                probe_sandbox()
        except SandboxUnavailable as error:
            raise SetupError(
                f"{error.cause}\n`dryrig audit --static` runs nothing and needs no sandbox; "
                "--no-sandbox runs your own code without one"
            ) from None

    def audit(self, entry: MarketplaceEntry) -> PluginAudit:
        if reason := self._why_skipped(entry):
            finding = notes.NOT_AUDITED.report(f"{entry.name} was not exercised: {reason}", entry.place)
            if entry.diagnostic:
                finding = with_quoted_line(entry.diagnostic, self.root)
        else:
            try:
                return self._audit(entry)
            except Exception as error:
                # Whatever one plugin causes, the others of a marketplace are still audited.
                if not self.in_marketplace:
                    raise
                reason = self.redactor.text(str(error) if isinstance(error, DryrigError) else repr(error))
                finding = incomplete(reason, entry.place)
        return replace(self.finish(entry.name, AuditPart([finding])), skipped=reason)

    def finish(self, name: str, part: AuditPart, secrets: Iterable[str] = (), fetched_to: str = "") -> PluginAudit:
        """Return a plugin's results with its name and CLI filled in, relative paths, and secrets masked."""
        redactor = self.redactor.knowing(None, secrets)

        def relative(file: str) -> str:
            path = os.path.relpath(file, fetched_to or self.root) if file else ""
            return redactor.text(f"{name}:{path}" if fetched_to else path)

        def masked(fields: dict[str, Any], **changes: Any) -> dict[str, Any]:
            fields = fields | {"plugin": name, "cli": fields["cli"] or self.options.cli}
            return {key: redactor.text(value) for key, value in fields.items() if isinstance(value, str)} | changes

        findings = [
            item.replace(**masked(asdict(item), place=Place(relative(item.file), item.line))) for item in part.findings
        ]
        components = [replace(item, **masked(vars(item), file=relative(item.file))) for item in part.components]
        return PluginAudit(findings, components, part.drafts, name=name)

    def _needs_sandbox(self, entry: MarketplaceEntry) -> bool:
        folders = [entry.source] if isinstance(entry.source, Path) else []
        return is_sandboxed(self.sandbox, folders, foreign=is_remote(self.source) or not folders)

    def _why_skipped(self, entry: MarketplaceEntry) -> str:
        if is_remote(entry.source or "") and not self.fetch:
            return "it is remote, and --fetch was not given"
        return entry.reason

    def _audit(self, entry: MarketplaceEntry) -> PluginAudit:
        assert entry.source
        folder, options = resolve_source(entry.source), self.options._replace(sandboxed=self._needs_sandbox(entry))
        plugin, part = _audit_with_entry(folder, options, entry) if entry.declared else audit_plugin(folder, options)
        part.findings = [item if item.file else item.replace(place=Place(str(folder))) for item in part.findings]
        if self.in_marketplace and folder == self.root:
            # The plugins that this folder holds are audited beside it.
            part.findings = [finding for finding in part.findings if finding.code != plugins.MARKETPLACE.code]
        # Hooks and servers may have printed the secrets that the plugin declares.
        hook_settings = [[hook.entry, hook.project_env] for hook in plugin.hooks]
        secrets = secrets_in([hook_settings, [server.config for server in plugin.mcp_servers]])
        name = entry.name if self.in_marketplace and entry.place.line else plugin.name
        result = self.finish(name, part, secrets, fetched_to="" if isinstance(entry.source, Path) else str(folder))
        case_source = None if entry.declared else self._source_for_cases(entry.source)
        return replace(result, source=case_source, sandboxed=options.sandboxed)

    def _source_for_cases(self, source: Path | str) -> Path | str:
        if isinstance(source, str) or not is_remote(self.source):
            return source
        subfolder = source.relative_to(self.root)
        separator = "/" if "#" in self.source else "#"
        return f"{self.source}{separator}{subfolder}" if subfolder.parts else self.source


def _audit_with_entry(folder: Path, options: AuditOptions, entry: MarketplaceEntry) -> tuple[Plugin, AuditPart]:
    """Audit a copy of a plugin whose manifest also has the components that its marketplace entry declares."""
    with tempfile.TemporaryDirectory(prefix="dryrig-") as parent:
        copy = Path(parent, folder.name)
        try:
            manifest = copy_with_entry(entry, folder, copy)
        except InvalidInput:
            return audit_plugin(folder, options)  # The plugin's own manifest is unreadable, which is a finding.
        # The copy is laid out for this CLI, so it shows nothing about another.
        plugin, part = audit_plugin(copy, options._replace(others=[], for_cases=False))

    def original_place(file: str, line: int | None) -> Place:
        path = Path(os.path.abspath(file or copy))
        if path == manifest:
            return entry.place
        return Place(str(folder / path.relative_to(copy)) if path.is_relative_to(copy) else file, line)

    findings = [item.replace(place=original_place(item.file, item.line)) for item in part.findings]
    places = [original_place(item.file, item.line) for item in part.components]
    components = [replace(item, file=at.file, line=at.line) for item, at in zip(part.components, places, strict=True)]
    return plugin, AuditPart(findings, components)


def _ignore_filter(ignore: Sequence[str]) -> Callable[[str, str], bool]:
    """Return a function that says whether a code is ignored in a file. Each of `ignore` is CODE or CODE:PATH."""
    globs: dict[str, list[str]] = {}
    for text in ignore:
        code, _, path = text.strip().partition(":")
        if code not in audit_codes():
            raise InvalidInput(f"cannot ignore: {unknown('code', code, audit_codes())}")
        globs.setdefault(code, []).extend((path or "*", f"{path.rstrip('/')}/*"))
    return lambda code, file: any(fnmatchcase(file, glob) for glob in globs.get(code, ()))


@contextlib.contextmanager
def _pool(workers: int) -> Iterator[Executor]:
    """Yield a thread pool. Leaving it early, as on Ctrl-C, ends the processes that its threads have started."""
    cancel = threading.Event()
    pool = ThreadPoolExecutor(workers, "dryrig-audit", initializer=cancellation.set, initargs=(cancel,))
    try:
        yield pool
    finally:
        cancel.set()
        pool.shutdown(cancel_futures=True)
