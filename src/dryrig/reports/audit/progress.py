"""An audit's progress on stderr: live on a terminal, where the report replaces it, and otherwise as plain lines."""

from __future__ import annotations

import contextlib
import sys
from collections import Counter, deque
from collections.abc import Callable, Iterator

from dryrig.audit.observations import KIND_NOUNS, ComponentResult
from dryrig.audit.progress import AuditEvent, AuditStarted, ComponentsFinished, FilesRead, FixesTried, PluginFinished
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.text import count, shorten
from dryrig.reports.audit.terminal import describe_component, one_line, status_label

_LIVE_LINES = 6


class ProgressLines:
    """Turns events into a line for each new finding and each finished component, and counts them."""

    def __init__(self) -> None:
        self._start = AuditStarted(1, is_marketplace=False, compares_clis=False)
        self._plugins = 0
        self._expected: set[object] = set()
        self._done: set[object] = set()
        self._severities: dict[object, str] = {}

    def add(self, event: AuditEvent) -> tuple[list[str], list[str]]:
        """Return the lines for the findings and for the components that an event is the first to tell of."""
        match event:
            case AuditStarted():
                self._start = event
                return [], []
            case FilesRead():
                self._expected.update(map(_identity, event.components))
                return list(self._finding_lines(event.findings)), []
            case ComponentsFinished():
                return list(self._finding_lines(event.findings)), list(self._component_lines(event.components))
            case FixesTried(fixes):
                return [], [f"auditing a copy with the fixes for {count(fixes, 'finding')}"]
            case PluginFinished(result):
                self._plugins += 1
                return list(self._finding_lines(result.findings)), list(self._component_lines(result.components))

    @property
    def totals(self) -> str:
        plugins = f"{self._plugins}/{self._start.plugins} plugins, " if self._start.is_marketplace else ""
        severities = Counter(self._severities.values())
        found = ", ".join(count(severities[severity], severity) for severity in ("error", "warning"))
        return f"{plugins}{len(self._done)}/{len(self._expected)} components, {found}"

    def _finding_lines(self, findings: list[Diagnostic]) -> Iterator[str]:
        for finding in findings:
            key = (finding.cli, finding.plugin, finding.code, finding.place, finding.message)
            if finding.severity != "note" and key not in self._severities:
                self._severities[key] = finding.severity
                cli = f" ({finding.cli})" if self._start.compares_clis else ""
                yield one_line(f"{finding.severity} {finding.code}{cli} {finding.place}: {shorten(finding.message)}")

    def _component_lines(self, components: list[ComponentResult]) -> Iterator[str]:
        for component in components:
            if (identity := _identity(component)) not in self._done:
                self._done.add(identity)
                self._expected.add(identity)
                # A project may have hundreds of rules, which are all decided at once.
                if component.kind == "permission":
                    continue
                plugin = f" of {component.plugin}" if self._start.is_marketplace else ""
                cli = f" ({component.cli})" if self._start.compares_clis else ""
                name = f"{KIND_NOUNS[component.kind]} {component.name}{plugin}{cli}"
                position = f"[{len(self._done)}/{len(self._expected)}]"
                yield one_line(f"{position} {status_label(component.status)}: {describe_component(component, name)}")


def _identity(component: ComponentResult) -> object:
    return component.cli, component.plugin, component.kind, component.name, component.file


@contextlib.contextmanager
def audit_progress() -> Iterator[Callable[[AuditEvent], None]]:
    """Show an audit's progress. Yields the function to call with each event."""
    lines = ProgressLines()

    def print_lines(event: AuditEvent) -> None:
        findings, components = lines.add(event)
        sys.stderr.writelines(f"{line}\n" for line in (*findings, *components))

    if not sys.stderr.isatty():
        yield print_lines
        return

    from rich.console import Console, Group
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    findings, components = deque[str](maxlen=_LIVE_LINES), deque[str](maxlen=_LIVE_LINES)
    with Live(console=Console(stderr=True), transient=True, redirect_stdout=False) as live:

        def update(event: AuditEvent) -> None:
            for latest, new in zip((findings, components), lines.add(event), strict=True):
                latest.extend(new)
            texts = [Text(line, no_wrap=True, overflow="ellipsis") for line in (*findings, *components)]
            live.update(Group(*texts, Spinner("dots", Text(lines.totals))), refresh=isinstance(event, FilesRead))

        yield update
