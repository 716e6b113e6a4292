"""`audit`, the entry point: audits one plugin or project, or all the plugins of a marketplace, under each CLI."""

from __future__ import annotations

import contextlib
import math
import os
import re
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from dryrig.agents.plugin import Plugin
from dryrig.agents.registry import DEFAULT_CLI, is_sandboxed
from dryrig.agents.sources import is_remote, resolve_source
from dryrig.audit.components import MarketplaceEntry, copy_with_entry, read_marketplace
from dryrig.audit.observations import AuditPart, ComponentResult, incomplete
from dryrig.audit.plugin import PluginAuditor, with_quoted_line
from dryrig.audit.portability import join_clis
from dryrig.audit.result import Audit, PluginAudit
from dryrig.audit.trust import distrust_source
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.errors import DryrigError, InvalidInput, Place, SetupError
from dryrig.core.secrets.redactor import Redactor, secrets_in
from dryrig.core.typos import unknown
from dryrig.rules import all_rules, notes, plugins
from dryrig.sandbox.bubblewrap import SandboxUnavailable
from dryrig.sandbox.policy import SandboxMode
from dryrig.sandbox.probe import probe_sandbox
from dryrig.sandbox.process import cancellation

_WITHOUT_SANDBOX = (
    "`dryrig audit --static` runs nothing and needs no sandbox; --no-sandbox runs your own code without one"
)


def audit(
    source: str | os.PathLike[str],
    *,
    static: bool = False,
    ignore: Sequence[str] = (),
    only: Sequence[str] = (),
    fetch: bool = False,
    for_cases: bool = False,
    battery: bool = True,
    sandbox: SandboxMode = "auto",
    cli: str = DEFAULT_CLI,
    concurrency: int | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    on_warning: Callable[[str], None] = lambda text: None,
) -> Audit:
    """Audit a plugin, project or marketplace.

    Args:
        source: A folder, or a pinned remote source.
        static: Only read the files.
        ignore: Findings to leave out, each as CODE or CODE:PATH.
        only: Globs for the plugins of a marketplace to audit. By default it is all of them.
        fetch: Also audit a marketplace's remote plugins.
        for_cases: Draft test cases, for `write_cases`.
        battery: Offer each shell guard the catalogue of destructive commands.
        sandbox: Whether to run the audited code in the sandbox.
        cli: The CLI to audit for, or several with commas between them, which are then compared.
        concurrency: How many runs to start at once.
        on_progress: Called with the number of plugins that are done, and their total.
        on_warning: Called with each warning about the audit itself.

    Returns:
        The findings, and the status of each component.

    Raises:
        InvalidInput: An argument is wrong, or the source cannot be read.
        SetupError: The sandbox is needed and does not work.
    """
    started = time.monotonic()
    is_ignored = _ignore_filter(ignore)
    root = resolve_source(source)
    clis = list(dict.fromkeys(name.strip() for name in cli.split(",")))
    markets = {name: market for name in clis if (market := read_marketplace(root, name))}
    if only and not markets:
        raise InvalidInput("--plugin chooses among the plugins of a marketplace, and this source is not one")
    itself = MarketplaceEntry(root.name, root, Place(str(root)))
    entries = _select({name: markets[name].entries if name in markets else [itself] for name in clis}, only)
    workers = concurrency or min(2 * (os.cpu_count() or 1), 8)
    findings: list[Diagnostic] = []
    with distrust_source(root, clis, sandbox, on_warning), _pool(workers) as plugin_pool, _pool(workers) as run_pool:
        futures = {}
        for name in clis:
            auditor = PluginAuditor(
                cli=name,
                static=static,
                sandbox=sandbox,
                pool=run_pool,
                others=tuple(other for other in clis if other != name),
                for_cases=for_cases,
                battery=battery,
            )
            job = _EntryAuditor(auditor, os.fspath(source), root, fetch, in_marketplace=name in markets)
            job.check_sandbox(entries[name])
            futures[name] = [plugin_pool.submit(job.audit, entry) for entry in entries[name]]
            if name in markets:
                findings += job.finish(
                    "", [with_quoted_line(item, root) for item in markets[name].diagnostics]
                ).findings
        pending = [future for own in futures.values() for future in own]
        for done, _ in enumerate(as_completed(pending), start=1):
            if done % len(clis) == 0 or done == len(pending):
                on_progress(math.ceil(done / len(clis)), math.ceil(len(pending) / len(clis)))
        by_cli = {name: [future.result() for future in own] for name, own in futures.items()}

    audits = join_clis(by_cli) if len(clis) > 1 else by_cli[clis[0]]
    findings += [finding for plugin in audits for finding in plugin.findings]
    findings.sort(key=lambda finding: (finding.rank, finding.plugin, finding.file, finding.line or 0))
    is_one_plugin = (
        len(audits) == 1 and not audits[0].skipped and all(len(item.entries) <= 1 for item in markets.values())
    )
    return Audit(
        source=re.sub(r"(?<=://)[^/@]*@(?=[^/]*/)", "", os.fspath(source)),  # Without a URL's user and password.
        root=root,
        is_remote=is_remote(source),
        is_marketplace=bool(markets) and not is_one_plugin,
        cli=",".join(clis),
        static=static,
        plugins=audits,
        findings=[finding for finding in findings if not is_ignored(finding.code, finding.file)],
        ignored=[finding for finding in findings if is_ignored(finding.code, finding.file)],
        unexercised=[] if static else _unexercised(audits, is_ignored),
        duration_ms=(time.monotonic() - started) * 1000,
    )


@dataclass(frozen=True)
class _EntryAuditor:
    """Audits the entries of one source under one CLI. A source that is not a marketplace is its own only entry."""

    auditor: PluginAuditor
    source: str
    root: Path
    fetch: bool
    in_marketplace: bool

    def check_sandbox(self, entries: Sequence[MarketplaceEntry]) -> None:
        """Raise SetupError if an entry needs the sandbox and it does not work."""
        if self.auditor.static:
            return
        try:
            if any(self._needs_sandbox(entry) for entry in entries if not self._why_skipped(entry)):
                probe_sandbox()
        except SandboxUnavailable as error:
            raise SetupError(f"{error.cause}\n{_WITHOUT_SANDBOX}") from None

    def audit(self, entry: MarketplaceEntry) -> PluginAudit:
        if reason := self._why_skipped(entry):
            finding = notes.NOT_AUDITED.report(f"{entry.name} was not exercised: {reason}", entry.place)
            if entry.diagnostic:
                finding = with_quoted_line(entry.diagnostic, self.root)
            return replace(self.finish(entry.name, [finding]), skipped=reason)
        try:
            return self._audit(entry)
        except Exception as error:
            # Whatever one plugin causes, the others of a marketplace are still audited.
            if not self.in_marketplace:
                raise
            reason = Redactor().text(str(error) if isinstance(error, DryrigError) else repr(error))
            return replace(self.finish(entry.name, [incomplete(reason, entry.place)]), skipped=reason)

    def finish(
        self,
        name: str,
        findings: Sequence[Diagnostic],
        components: Sequence[ComponentResult] = (),
        *,
        secrets: set[str] | None = None,
        fetched_to: Path | None = None,
    ) -> PluginAudit:
        """Return a plugin's results with its name and CLI filled in, relative paths, and secrets masked."""
        redactor, cli = Redactor().knowing(None, secrets or set()), self.auditor.cli

        def relative(file: str) -> str:
            path = os.path.relpath(file, fetched_to or self.root) if file else ""
            return redactor.text(f"{name}:{path}" if fetched_to else path)

        def masked(fields: dict[str, Any], **changes: Any) -> dict[str, Any]:
            texts = {key: redactor.text(value) for key, value in fields.items() if isinstance(value, str)}
            return texts | {"plugin": redactor.text(name), "cli": texts["cli"] or cli, **changes}

        return PluginAudit(
            name=name,
            findings=[
                item.replace(**masked(asdict(item), place=Place(relative(item.file), item.line))) for item in findings
            ],
            components=[replace(item, **masked(vars(item), file=relative(item.file))) for item in components],
        )

    def _needs_sandbox(self, entry: MarketplaceEntry) -> bool:
        folders = [entry.source] if isinstance(entry.source, Path) else []
        return is_sandboxed(self.auditor.sandbox, folders, foreign=is_remote(self.source) or not folders)

    def _why_skipped(self, entry: MarketplaceEntry) -> str:
        if is_remote(entry.source or "") and not self.fetch:
            return "it is remote, and --fetch was not given"
        return entry.reason

    def _audit(self, entry: MarketplaceEntry) -> PluginAudit:
        assert entry.source
        folder, sandboxed = resolve_source(entry.source), self._needs_sandbox(entry)
        auditor = replace(self.auditor, sandbox="strict" if sandboxed else False)
        plugin, part = _audit_with_entry(auditor, entry, folder) if entry.declared else auditor.audit(folder)
        findings = [item if item.file else item.replace(place=Place(str(folder))) for item in part.findings]
        if self.in_marketplace and folder == self.root:
            # The plugins that this folder holds are audited beside it.
            findings = [finding for finding in findings if finding.code != plugins.MARKETPLACE.code]
        # Hooks and servers may have printed the secrets that the plugin declares.
        hook_settings = [[hook.entry, hook.project_env] for hook in plugin.hooks]
        result = self.finish(
            entry.name if self.in_marketplace and entry.place.line else plugin.name,
            findings,
            part.components,
            secrets=secrets_in([hook_settings, [server.config for server in plugin.mcp_servers]]),
            fetched_to=None if isinstance(entry.source, Path) else folder,
        )
        case_source = None if entry.declared else self._source_for_cases(entry.source)
        return replace(result, drafts=part.drafts, source=case_source, sandboxed=sandboxed)

    def _source_for_cases(self, source: Path | str) -> Path | str:
        if isinstance(source, str) or not is_remote(self.source):
            return source
        subfolder = source.relative_to(self.root)
        separator = "/" if "#" in self.source else "#"
        return f"{self.source}{separator}{subfolder}" if subfolder.parts else self.source


def _audit_with_entry(auditor: PluginAuditor, entry: MarketplaceEntry, folder: Path) -> tuple[Plugin, AuditPart]:
    """Audit a copy of a plugin whose manifest also has the components that its marketplace entry declares."""
    with tempfile.TemporaryDirectory(prefix="dryrig-") as parent:
        copy = Path(parent, folder.name)
        try:
            manifest = copy_with_entry(entry, folder, copy)
        except InvalidInput:
            return auditor.audit(folder)  # The plugin's own manifest is unreadable, which is a finding.
        # The copy is laid out for this CLI, so it shows nothing about another.
        plugin, part = replace(auditor, others=(), for_cases=False).audit(copy)

    def original_place(file: str, line: int | None) -> Place:
        path = Path(os.path.abspath(file or copy))
        if path == manifest:
            return entry.place
        return Place(str(folder / path.relative_to(copy)) if path.is_relative_to(copy) else file, line)

    findings = [item.replace(place=original_place(item.file, item.line)) for item in part.findings]
    components = [replace(item, **vars(original_place(item.file, item.line))) for item in part.components]
    return plugin, AuditPart(findings, components)


def _select(entries: dict[str, list[MarketplaceEntry]], globs: Sequence[str]) -> dict[str, list[MarketplaceEntry]]:
    """Return each CLI's entries that match one of `globs`, or all of them if there is no glob."""
    names = [entry.name for own in entries.values() for entry in own]
    for glob in globs:
        if not any(fnmatchcase(name, glob) for name in names):
            raise InvalidInput(unknown("plugin", glob, names))
    return {
        cli: [entry for entry in own if any(fnmatchcase(entry.name, glob) for glob in globs or ["*"])]
        for cli, own in entries.items()
    }


def _ignore_filter(ignore: Sequence[str]) -> Callable[[str, str], bool]:
    """Return a function that says whether a code is ignored in a file."""
    globs: dict[str, list[str]] = {}
    for text in ignore:
        code, _, path = text.strip().partition(":")
        if code not in all_rules():
            raise InvalidInput(f"cannot ignore: {unknown('code', code, all_rules())}")
        globs.setdefault(code, []).extend((path or "*", f"{path.rstrip('/')}/*"))
    return lambda code, file: any(fnmatchcase(file, glob) for glob in globs.get(code, ()))


def _unexercised(audits: Sequence[PluginAudit], is_ignored: Callable[[str, str], bool]) -> list[ComponentResult]:
    """Ignoring the code `not-exercised` excuses the components that are declared under its path."""
    return [
        component
        for plugin in audits
        for component in plugin.components
        if not (
            component.exercised or component.status == "broken" or is_ignored(notes.NOT_EXERCISED.code, component.file)
        )
    ]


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
