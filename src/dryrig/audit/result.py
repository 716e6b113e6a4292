"""`Audit`, the result of `dryrig audit`, and its exit status."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from dryrig.audit.observations import CaseDraft, ComponentResult
from dryrig.core.diagnostics import Diagnostic
from dryrig.rules import notes

_MAX_NAMED = 3


@dataclass(frozen=True, kw_only=True)
class PluginAudit:
    """The result for one plugin or project.

    Attributes:
        source: What a saved case can load the plugin from, if anything.
        skipped: Why the plugin was not audited.
    """

    name: str
    findings: list[Diagnostic] = field(default_factory=list)
    components: list[ComponentResult] = field(default_factory=list)
    drafts: list[CaseDraft] = field(default_factory=list)
    source: Path | str | None = None
    skipped: str = ""
    sandboxed: bool = True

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
class Audit:
    """The result for a whole source. File paths in it are relative to `root`.

    Attributes:
        cli: The names of the CLIs, separated by commas.
        findings: The findings of all plugins that are not ignored, the most severe first.
        unexercised: The components that were not exercised, except those that are broken or that the user excuses.
    """

    source: str
    root: Path
    is_remote: bool
    is_marketplace: bool
    cli: str
    static: bool
    plugins: list[PluginAudit]
    findings: list[Diagnostic]
    ignored: list[Diagnostic]
    unexercised: list[ComponentResult]
    duration_ms: float

    @property
    def clis(self) -> list[str]:
        return self.cli.split(",")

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
        if self.severities["error"] or (strict and self.severities["warning"]):
            return 1
        return 3 if self.why_undecided(strict=strict) else 0

    def why_undecided(self, *, strict: bool = False) -> str | None:
        """Return why an absence of errors would not make this audit clean, or None if it would."""
        if any(finding.code == notes.AUDIT_INCOMPLETE.code for finding in (*self.findings, *self.ignored)):
            return "part of the audit could not run"
        if all(plugin.skipped for plugin in self.plugins):
            return "no plugin was audited"
        for cli in self.clis:
            statuses = {component.status for component in self.components if component.cli in (cli, "")}
            if not self.static and statuses <= {"not-exercised"}:
                return f"nothing could be exercised{self._under(cli)}"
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

    def _under(self, cli: str) -> str:
        return f" under {cli}" if self.compares_clis else ""

    def _names(self, components: list[ComponentResult]) -> str:
        names = []
        for component in components[:_MAX_NAMED]:
            plugin = f" of {component.plugin}" if self.is_marketplace else ""
            names.append(f"{component.kind} {component.name}{plugin}{self._under(component.cli)}")
        more = f" and {len(components) - _MAX_NAMED:,} more" if len(components) > _MAX_NAMED else ""
        return ", ".join(names) + more
