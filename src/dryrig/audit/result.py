"""The outcome of an audit."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from dryrig.audit.findings import Component, Finding, Probe

_MAX_NAMED = 3


@dataclass(frozen=True, kw_only=True)
class PluginAudit:
    """`skipped` says why it was not audited. `source` is what a saved case can load it from, if anything."""

    name: str
    findings: list[Finding] = field(default_factory=list)
    components: list[Component] = field(default_factory=list)
    probes: list[Probe] = field(default_factory=list)
    source: Path | str | None = None
    skipped: str = ""
    confined: bool = True

    @property
    def status(self) -> str:
        """The worst that is known of it. One part that was not exercised keeps it from `working`."""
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
    """Files are relative to `root`. `findings` has those of all plugins, worst first, less the ignored ones."""

    source: str
    root: Path
    is_remote: bool
    is_marketplace: bool
    cli: str
    static: bool
    plugins: list[PluginAudit]
    findings: list[Finding]
    ignored: list[Finding]
    # The components that were not exercised, less those that are broken, and those that the user excuses.
    unexercised: list[Component]
    duration_ms: float

    @property
    def clis(self) -> list[str]:
        return self.cli.split(",")

    @property
    def components(self) -> list[Component]:
        return [component for plugin in self.plugins for component in plugin.components]

    @property
    def severities(self) -> Counter[str]:
        return Counter(finding.severity for finding in self.findings)

    def gap(self, *, strict: bool = False) -> str | None:
        """Why an absence of errors does not make this audit clean."""
        if reason := self._why_incomplete():
            return reason
        if guards := [component for component in self.unexercised if component.cannot_start]:
            return f"a guard could not do its work here: {self._named(guards)}"
        if not strict:
            return None
        if self.unexercised:
            return f"--strict needs every part to be exercised, and these were not: {self._named(self.unexercised)}"
        if skipped := [finding for finding in self.findings if finding.code in self._skipping_codes]:
            return f"--strict needs every part to be examined, but {skipped[0].message}"
        return None

    def exit_status(self, *, strict: bool = False) -> int:
        if self.severities["error"] or (strict and self.severities["warning"]):
            return 1
        return 3 if self.gap(strict=strict) else 0

    @property
    def _skipping_codes(self) -> tuple[str, ...]:
        """A static audit promises only to read, which it did not do for a plugin that it left remote."""
        return ("not-audited",) if self.static else ("not-audited", "not-inspected")

    def _named(self, components: list[Component]) -> str:
        names = []
        for component in components[:_MAX_NAMED]:
            plugin = f" of {component.plugin}" if self.is_marketplace else ""
            cli = f" under {component.cli}" if len(self.clis) > 1 else ""
            names.append(f"{component.kind} {component.name}{plugin}{cli}")
        more = f" and {len(components) - _MAX_NAMED:,} more" if len(components) > _MAX_NAMED else ""
        return ", ".join(names) + more

    def _why_incomplete(self) -> str | None:
        if any(finding.code == "audit-incomplete" for finding in (*self.findings, *self.ignored)):
            return "part of the audit could not run"
        if all(plugin.skipped for plugin in self.plugins):
            return "no plugin was audited"
        for cli in () if self.static else self.clis:
            if all(component.status == "not-exercised" for component in self.components if component.cli in (cli, "")):
                return "nothing could be exercised" + f" under {cli}" * (len(self.clis) > 1)
        return None
