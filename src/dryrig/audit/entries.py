"""The audit of each plugin that a source holds, under one CLI, with results that are ready to show."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from dryrig.agents.dependencies.api import copy_root
from dryrig.agents.plugin import Plugin
from dryrig.agents.registry import is_sandboxed
from dryrig.agents.sources import is_remote, resolve_source
from dryrig.audit.components import MarketplaceEntry
from dryrig.audit.components.installed_copy import InstalledPlugin
from dryrig.audit.observations import AuditPart, incomplete
from dryrig.audit.plugin import AuditOptions, conclude, review_plugin, run_plugin, with_quoted_line
from dryrig.audit.progress import ComponentsFinished, EventStream, FilesRead, PluginFinished
from dryrig.audit.result import PluginAudit
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.edits import Edit
from dryrig.core.errors import DryrigError, Place, SetupError
from dryrig.core.secrets.redactor import Redactor, secrets_in
from dryrig.rules import notes, plugins
from dryrig.sandbox.bubblewrap import SandboxUnavailable
from dryrig.sandbox.policy import SandboxMode
from dryrig.sandbox.probe import probe_sandbox

_INTERRUPTED = "the audit was interrupted"


def declared_secrets(plugin: Plugin) -> set[str]:
    """Return the secrets that a plugin declares, which its hooks and servers may print."""
    hook_settings = [[hook.entry, hook.project_env] for hook in plugin.hooks]
    return secrets_in([hook_settings, [server.config for server in plugin.mcp_servers]])


@dataclass
class EntryAuditor:
    """Audits the entries of one source under one CLI. A source that is not a marketplace is its own only entry."""

    options: AuditOptions
    source: str
    root: Path
    sandbox: SandboxMode
    fetch: bool
    in_marketplace: bool
    events: EventStream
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

            def is_ignored(finding: Diagnostic) -> bool:
                shown = finish(AuditPart([finding])).findings  # Paths are ignored as they are shown.
                return any(self.events.is_ignored(item.code, item.file) for item in shown)

            def so_far() -> PluginAudit:
                part = AuditPart.join(list(reported))
                done = {(item.kind, item.name) for item in part.components}
                part.components += [
                    item for item in reviewed.pending(_INTERRUPTED) if (item.kind, item.name) not in done
                ]
                return finish(conclude(reviewed, part, is_ignored))

            def report(part: AuditPart) -> None:
                reported.append(part)
                names = {component.name for component in part.components}
                joined = conclude(reviewed._replace(unloaded=[]), part, is_ignored)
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
            return finish(conclude(reviewed, observed, is_ignored))

    def _finisher(
        self, entry: MarketplaceEntry, installed: InstalledPlugin, plugin: Plugin
    ) -> Callable[[AuditPart], PluginAudit]:
        """Return `finish` for the results of one entry."""
        assert entry.source
        folder, original_place = installed.source, installed.original_place
        secrets = declared_secrets(plugin)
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
            return replace(result, source=case_source, sandboxed=sandboxed, is_project=plugin.kind == "project")

        return finish

    def _source_for_cases(self, source: Path | str) -> Path | str:
        if isinstance(source, str) or not is_remote(self.source):
            return source
        subfolder = source.relative_to(self.root)
        separator = "/" if "#" in self.source else "#"
        return f"{self.source}{separator}{subfolder}" if subfolder.parts else self.source
