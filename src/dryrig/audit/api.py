"""`audit`, the entry point: audits one plugin or project, or all the plugins of a marketplace, under each CLI."""

from __future__ import annotations

import contextlib
import os
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from dryrig.agents.dependencies.api import copy_root
from dryrig.agents.plugin import Plugin
from dryrig.agents.registry import DEFAULT_CLI, is_sandboxed
from dryrig.agents.sources import is_remote, resolve_source
from dryrig.audit.components import MarketplaceEntry, read_marketplace
from dryrig.audit.components.installed_copy import InstalledPlugin
from dryrig.audit.observations import AuditPart, incomplete
from dryrig.audit.plugin import AuditOptions, conclude, review_plugin, run_plugin, with_quoted_line
from dryrig.audit.portability import join_clis
from dryrig.audit.progress import (
    AuditEvent,
    AuditInterrupted,
    AuditStarted,
    ComponentsFinished,
    FilesRead,
    PluginFinished,
)
from dryrig.audit.result import Audit, PluginAudit
from dryrig.audit.trust import distrust_source
from dryrig.config import MAX_BUDGET
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.edits import Edit
from dryrig.core.errors import DryrigError, InvalidInput, Place, SetupError
from dryrig.core.secrets.redactor import Redactor, secrets_in
from dryrig.core.typos import unknown
from dryrig.rules import audit_codes, notes, plugins
from dryrig.sandbox.bubblewrap import SandboxUnavailable
from dryrig.sandbox.policy import SandboxMode
from dryrig.sandbox.probe import probe_sandbox
from dryrig.sandbox.process import cancellation

_INTERRUPTED = "the audit was interrupted"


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
    budget: float = 1,
    seed: int = 0,
    on_event: Callable[[AuditEvent], None] = lambda event: None,
    on_warning: Callable[[str], None] = lambda text: None,
) -> Audit:
    """Audit a folder or a pinned remote source, with the options of `dryrig audit`.

    `only` is its --plugin, and `for_cases` drafts the cases for --write-cases. `on_event` is called from several
    threads, one at a time. Ctrl-C raises `AuditInterrupted`, with what is known by then.
    """
    started = time.monotonic()
    is_ignored = _ignore_filter(ignore)
    if not 0 < budget <= MAX_BUDGET:
        raise InvalidInput(f"the budget must be above 0 and at most {MAX_BUDGET}, not {budget}")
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
    has_many = any(len(own) > 1 for own in entries.values())
    selected = {
        name: [entry for entry in own if any(fnmatchcase(entry.name, glob) for glob in only or ["*"])]
        for name, own in entries.items()
    }
    about_marketplaces: list[Diagnostic] = []

    def result(by_cli: dict[str, list[PluginAudit]]) -> Audit:
        audits = join_clis(by_cli) if len(clis) > 1 else by_cli[clis[0]]
        findings = [*about_marketplaces, *(finding for plugin in audits for finding in plugin.findings)]
        findings.sort(key=lambda finding: (finding.rank, finding.plugin, finding.file, finding.line or 0))
        is_single = len(audits) == 1 and not audits[0].skipped and not has_many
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

    workers, events = concurrency or min(2 * (os.cpu_count() or 1), 8), _Events(on_event, is_ignored)
    with distrust_source(root, clis, sandbox, on_warning), _pool(workers) as plugin_pool, _pool(workers) as run_pool:
        auditors = {}
        for name in clis:
            others = [other for other in clis if other != name]
            options = AuditOptions(name, others, static, for_cases, run_pool, budget=budget, seed=seed)
            auditors[name] = _EntryAuditor(options, os.fspath(source), root, sandbox, fetch, name in markets, events)
            if not static:
                auditors[name].check_sandbox(selected[name])
            if name in markets:
                found = [with_quoted_line(item, root) for item in markets[name].diagnostics]
                about_marketplaces += auditors[name].finish("", AuditPart(found)).findings
        try:
            events.send(AuditStarted(sum(map(len, selected.values())), has_many, len(clis) > 1))
            events.send(FilesRead(about_marketplaces, []))
            running = {name: plugin_pool.map(auditors[name].audit, selected[name]) for name in clis}
            by_cli = {name: list(audits) for name, audits in running.items()}
        except KeyboardInterrupt:
            # Before the pools end the runs, which would then look like failures of the audited code.
            events.close()
            known = {name: list(map(auditors[name].so_far, selected[name])) for name in clis}
            raise AuditInterrupted(replace(result(known), is_partial=True)) from None
    return result(by_cli)


class _Events:
    """Passes on events one at a time, without the findings that are ignored."""

    def __init__(self, receive: Callable[[AuditEvent], None], is_ignored: Callable[[str, str], bool]) -> None:
        self._receive, self._is_ignored, self._lock = receive, is_ignored, threading.RLock()

    def send(self, event: AuditEvent) -> None:
        if isinstance(event, PluginFinished):
            event = PluginFinished(replace(event.result, findings=self._kept(event.result.findings)))
        elif isinstance(event, FilesRead | ComponentsFinished):
            event = replace(event, findings=self._kept(event.findings))
        with self._lock:
            self._receive(event)

    def close(self) -> None:
        with self._lock:
            self._receive = lambda event: None

    def _kept(self, findings: list[Diagnostic]) -> list[Diagnostic]:
        return [finding for finding in findings if not self._is_ignored(finding.code, finding.file)]


@dataclass
class _EntryAuditor:
    """Audits the entries of one source under one CLI. A source that is not a marketplace is its own only entry."""

    options: AuditOptions
    source: str
    root: Path
    sandbox: SandboxMode
    fetch: bool
    in_marketplace: bool
    events: _Events
    redactor: Redactor = field(default_factory=Redactor)
    # For each entry that has started, by its id, a function that returns what is known of it.
    _known: dict[int, Callable[[], PluginAudit]] = field(default_factory=dict)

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
        result = self._audit_or_skip(entry)
        self._known[id(entry)] = lambda: result
        self.events.send(PluginFinished(result))
        return result

    def so_far(self, entry: MarketplaceEntry) -> PluginAudit:
        known = self._known.get(id(entry))
        return known() if known else replace(self.finish(entry.name, AuditPart()), skipped=_INTERRUPTED)

    def _audit_or_skip(self, entry: MarketplaceEntry) -> PluginAudit:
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

        def edits(finding: Diagnostic) -> tuple[Edit, ...]:
            if fetched_to:
                return ()  # Its files are no part of this source.
            return tuple(edit.moved(lambda file: os.path.relpath(file, self.root)) for edit in finding.edits)

        def masked(fields: dict[str, Any], **changes: Any) -> dict[str, Any]:
            fields = fields | {"plugin": name, "cli": fields["cli"] or self.options.cli}
            return {key: redactor.text(value) for key, value in fields.items() if isinstance(value, str)} | changes

        findings = [
            item.replace(
                **masked(
                    asdict(item),
                    place=Place(relative(item.file), item.line),
                    edits=edits(item),
                    others=tuple(map(redactor.text, item.others)),
                )
            )
            for item in part.findings
        ]
        components = [replace(item, **masked(vars(item), file=relative(item.file))) for item in part.components]
        return PluginAudit(findings, components, part.drafts, name=name)

    def _needs_sandbox(self, entry: MarketplaceEntry) -> bool:
        folders = [entry.source] if isinstance(entry.source, Path) else []
        if copied_to := copy_root.get():
            # The copy on which fixes are tried is trusted as far as its original.
            folders = [Path(str(folder.resolve()).removeprefix(str(copied_to))) for folder in folders]
        return is_sandboxed(self.sandbox, folders, foreign=is_remote(self.source) or not folders)

    def _why_skipped(self, entry: MarketplaceEntry) -> str:
        if is_remote(entry.source or "") and not self.fetch:
            return "it is remote, and --fetch was not given"
        return entry.reason

    def _audit(self, entry: MarketplaceEntry) -> PluginAudit:
        assert entry.source
        folder, options = resolve_source(entry.source), self.options._replace(sandboxed=self._needs_sandbox(entry))
        with InstalledPlugin(folder, entry, options.cli) as installed:
            if installed.folder != folder:
                # The copy is laid out for this CLI, so it shows nothing about another.
                options = options._replace(others=[], for_cases=False)
            reviewed = review_plugin(installed.folder, options)
            faults = installed.faults(reviewed.plugin, [(record.hook, record.name) for record in reviewed.records])
            reviewed.findings.extend(with_quoted_line(fault, self.root) for fault in faults)
            finish = self._finisher(entry, installed, reviewed.plugin)
            reported: list[AuditPart] = []

            def so_far() -> PluginAudit:
                part = AuditPart.join(list(reported))
                done = {(item.kind, item.name) for item in part.components}
                part.components += [
                    item for item in reviewed.pending(_INTERRUPTED) if (item.kind, item.name) not in done
                ]
                return finish(conclude(reviewed, part))

            def report(part: AuditPart) -> None:
                reported.append(part)
                names = {component.name for component in part.components}
                joined = conclude(reviewed._replace(unloaded=[]), part)
                shown = finish(
                    AuditPart(
                        [item for item in joined.findings if names.intersection(item.components)], joined.components
                    )
                )
                self.events.send(ComponentsFinished(shown.findings, shown.components))

            self._known[id(entry)] = so_far
            if not options.static:
                read = so_far()
                self.events.send(FilesRead(read.findings, read.components))
            observed = run_plugin(reviewed, options._replace(report=report))
            if not options.static:
                faults = installed.observed_faults(reviewed.plugin, reviewed.records)
                reviewed.findings.extend(with_quoted_line(fault, self.root) for fault in faults)
            return finish(conclude(reviewed, observed))

    def _finisher(
        self, entry: MarketplaceEntry, installed: InstalledPlugin, plugin: Plugin
    ) -> Callable[[AuditPart], PluginAudit]:
        """Return `finish` for the results of one entry."""
        assert entry.source
        folder, original_place = installed.source, installed.original_place
        # Hooks and servers may print the secrets that the plugin declares.
        hook_settings = [[hook.entry, hook.project_env] for hook in plugin.hooks]
        secrets = secrets_in([hook_settings, [server.config for server in plugin.mcp_servers]])
        name = entry.name if self.in_marketplace and entry.place.line else plugin.name
        fetched_to = "" if isinstance(entry.source, Path) else str(folder)
        case_source = None if installed.folder != folder else self._source_for_cases(entry.source)
        sandboxed = self._needs_sandbox(entry)
        # The plugins that this folder holds are audited beside it.
        left_out = plugins.MARKETPLACE.code if self.in_marketplace and folder == self.root else None

        def finish(part: AuditPart) -> PluginAudit:
            kept = [item for item in part.findings if item.code != left_out]
            findings = [
                item.moved(original_place) if item.file else item.replace(place=Place(str(folder))) for item in kept
            ]
            places = [original_place(Place(item.file, item.line)) for item in part.components]
            components = [replace(item, **vars(at)) for item, at in zip(part.components, places, strict=True)]
            result = self.finish(name, AuditPart(findings, components, part.drafts), secrets, fetched_to)
            return replace(result, source=case_source, sandboxed=sandboxed)

        return finish

    def _source_for_cases(self, source: Path | str) -> Path | str:
        if isinstance(source, str) or not is_remote(self.source):
            return source
        subfolder = source.relative_to(self.root)
        separator = "/" if "#" in self.source else "#"
        return f"{self.source}{separator}{subfolder}" if subfolder.parts else self.source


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
    cancel, root = threading.Event(), copy_root.get()

    def start_thread() -> None:
        cancellation.set(cancel)
        copy_root.set(root)

    pool = ThreadPoolExecutor(workers, "dryrig-audit", initializer=start_thread)
    try:
        yield pool
    finally:
        cancel.set()
        pool.shutdown(cancel_futures=True)
