"""The outcome of an audit."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from dryrig.audit.findings import Component, Finding, Probe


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

    @property
    def gap(self) -> str | None:
        """Why an absence of errors does not make this audit clean."""
        if any(finding.code == "audit-incomplete" for finding in (*self.findings, *self.ignored)):
            return "part of the audit could not run"
        if all(plugin.skipped for plugin in self.plugins):
            return "no plugin was audited"
        for cli in () if self.static else self.clis:
            if all(component.status == "not-exercised" for component in self.components if component.cli in (cli, "")):
                return "nothing could be exercised" + f" under {cli}" * (len(self.clis) > 1)
        return None

    def exit_status(self, *, strict: bool = False) -> int:
        if self.severities["error"] or (strict and self.severities["warning"]):
            return 1
        return 3 if self.gap else 0
