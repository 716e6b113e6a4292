"""The events of a running audit. Their paths are relative and their secrets masked, as in its result."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace

from dryrig.audit.observations import ComponentResult
from dryrig.audit.result import Audit, PluginAudit
from dryrig.core.diagnostics import Diagnostic


@dataclass(frozen=True)
class AuditStarted:
    """The source is open. A plugin counts once for each CLI."""

    plugins: int
    is_marketplace: bool
    compares_clis: bool


@dataclass(frozen=True)
class FilesRead:
    """The files of a plugin or marketplace are read, and nothing of it has run yet."""

    findings: list[Diagnostic]
    components: list[ComponentResult]


@dataclass(frozen=True)
class ComponentsFinished:
    """Some components have had their runs. The result may still join one of these findings with another."""

    findings: list[Diagnostic]
    components: list[ComponentResult]


@dataclass(frozen=True)
class PluginFinished:
    """One plugin is done under one CLI."""

    result: PluginAudit


@dataclass(frozen=True)
class FixesTried:
    """A rerun starts, on a copy that has this many further fixes."""

    fixes: int


AuditEvent = AuditStarted | FilesRead | ComponentsFinished | PluginFinished | FixesTried


class EventStream:
    """Passes on events one at a time, without the findings that are ignored."""

    def __init__(self, receive: Callable[[AuditEvent], None], is_ignored: Callable[[str, str], bool]) -> None:
        self._receive, self.is_ignored, self._lock = receive, is_ignored, threading.RLock()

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
        return [finding for finding in findings if not self.is_ignored(finding.code, finding.file)]


class AuditInterrupted(KeyboardInterrupt):
    """Raised on Ctrl-C. `partial` is what the audit knew by then."""

    def __init__(self, partial: Audit) -> None:
        super().__init__()
        self.partial = partial
