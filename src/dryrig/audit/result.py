"""`Audit`, the result of `dryrig audit`, and its exit status."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from dryrig.audit.observations import AuditPart, ComponentResult
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.text import shorten
from dryrig.rules import notes

_INTERRUPTED = 130


@dataclass(kw_only=True)
class PluginAudit(AuditPart):
    """The result for one plugin or project."""

    name: str
    source: Path | str | None = None  # What a saved case can load the plugin from, if anything.
    skipped: str = ""  # Why the plugin was not audited.
    sandboxed: bool = True
    is_project: bool = False

    @property
    def status(self) -> str:
        """The worst that is known of the plugin. It is `working` only if every component is."""
        statuses = {component.status for component in self.components}
        severities = {finding.severity for finding in self.findings}
        if "error" in severities or "broken" in statuses:
            return "broken"
        if "warning" in severities or "suspect" in statuses:
            return "suspect"
        if "working" not in statuses:
            return "not-exercised"
        return "working" if len(statuses) == 1 else "partly-exercised"


@dataclass(frozen=True, kw_only=True)
class Fixes:
    """What `--fix` did, or with `dry_run` would do."""

    fixed: list[Diagnostic] = field(default_factory=list)
    rejected: list[tuple[Diagnostic, str]] = field(default_factory=list)  # Each with the reason.
    dry_run: bool = False
    patch: str = ""  # Only with `dry_run`.


@dataclass(frozen=True, kw_only=True)
class Audit:
    """The result for a whole source. File paths in it are relative to `root`."""

    source: str
    root: Path
    is_remote: bool
    is_marketplace: bool
    clis: list[str]
    static: bool
    plugins: list[PluginAudit]
    findings: list[Diagnostic]  # Those of all plugins that are not ignored, the most severe first.
    ignored: list[Diagnostic]
    unexercised: list[ComponentResult]  # Except those that are broken, or under an ignored `not-exercised`.
    duration_ms: float
    is_partial: bool = False  # It was interrupted.
    fixes: Fixes | None = None

    @property
    def compares_clis(self) -> bool:
        return len(self.clis) > 1

    @property
    def components(self) -> list[ComponentResult]:
        return [component for plugin in self.plugins for component in plugin.components]

    @property
    def severities(self) -> Counter[str]:
        return Counter(finding.severity for finding in self.findings)

    def exit_status(self, *, strict: bool = False) -> int:
        """Return 1 for an error (with `strict`, also for a warning), 3 if the audit is undecided, and otherwise 0."""
        if self.is_partial:
            return _INTERRUPTED
        if self.severities["error"] or (strict and self.severities["warning"]):
            return 1
        return 3 if self.why_undecided(strict=strict) else 0

    def why_undecided(self, *, strict: bool = False) -> str | None:
        """Return why an absence of errors would not make this audit clean, or None if it would."""
        if self.is_partial:
            return "the audit was interrupted, so this report is partial"
        if any(finding.code == notes.AUDIT_INCOMPLETE.code for finding in (*self.findings, *self.ignored)):
            return "part of the audit could not run"
        if all(plugin.skipped for plugin in self.plugins):
            return "no plugin was audited"
        for cli in self.clis:
            own = [component for component in self.components if component.cli in (cli, "")]
            # The instructions and rules that a plugin has for its own developers show nothing about the plugin.
            shown = (item for item in own if item.shipped or item.kind not in ("permission", "instructions"))
            if not self.static and not any(item.exercised or item.status != "not-exercised" for item in shown):
                return f"nothing could be exercised{self.under(cli)}"
        if guards := [component for component in self.unexercised if component.cannot_start]:
            return f"a guard could not do its work here: {self._names(guards)}"
        if not strict:
            return None
        if self.unexercised:
            return f"--strict needs every part to be exercised, and these were not: {self._names(self.unexercised)}"
        for finding in self.findings:
            # A static audit promises only to read, which it did not do for a plugin that it did not fetch.
            if finding.code == notes.NOT_AUDITED.code or (finding.code == notes.NOT_INSPECTED.code and not self.static):
                return f"--strict needs every part to be examined, but {finding.message}"
        return None

    def components_to_name(self, finding: Diagnostic) -> str:
        """Return the components of a finding, if it has several or its place does not say which one is meant."""
        alike = (other for other in self.findings if other.place == finding.place and other.code == finding.code)
        is_unclear = finding.others or any(other.component not in ("", finding.component) for other in alike)
        return list_names(finding.components) if is_unclear else ""

    def under(self, cli: str) -> str:
        """Return the words that name a CLI in a message, which are needed only if there are several."""
        return f" under {cli}" if self.compares_clis else ""

    def _names(self, components: list[ComponentResult]) -> str:
        names = []
        for component in components:
            plugin = f" of {component.plugin}" if self.is_marketplace else ""
            names.append(f"{component.kind} {component.name}{plugin}{self.under(component.cli)}")
        return list_names(names, limit=3)


def list_names(names: Iterable[str], limit: int = 4) -> str:
    """Return the first few names, and how many more there are."""
    short = [shorten(name, 100) for name in names]
    return ", ".join(short[:limit]) + (f" and {len(short) - limit:,} more" if len(short) > limit else "")
