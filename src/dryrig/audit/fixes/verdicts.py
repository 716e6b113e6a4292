"""What a rerun says about the fixes that were tried together."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from dryrig.audit.fixes.changes import Change
from dryrig.audit.observations import KIND_NOUNS
from dryrig.audit.result import Audit
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.edits import Move
from dryrig.core.text import shorten
from dryrig.rules import STARTUP_FAILURES, components, layout, notes, rule_of, startup

# With the rules that unload a component or keep it from starting, these keep its other faults from showing.
_HIDING = (startup.NEVER_FIRES, layout.BAD_FRONT_MATTER, layout.WRONG_ENCODING)


class Rerun:
    """Compares the audits from before and after the fixes of the findings in `tried`."""

    def __init__(self, before: Audit, after: Audit, tried: Sequence[Diagnostic], changes: Sequence[Change]) -> None:
        self.before, self.after, self.tried = before, after, tried
        self._moved = {change.old_path: change.path for change in changes}
        self._hiding = [finding for finding in tried if _hides_faults(finding)]
        hidden = {(finding.cli, name) for finding in self._hiding for name in finding.components}
        self._settled = [item for item in before.components if item.loaded and (item.cli, item.name) not in hidden]

    def why_not_fixed(self, finding: Diagnostic) -> str:
        """Return why the rerun does not show this finding to be fixed, or an empty string if it does."""
        still_there = sum(self._is_same(finding, other) for other in (*self.after.findings, *self.after.ignored))
        # An equal finding that was not tried, as on one line of JSON, is expected to stay.
        if still_there > sum(
            self._is_same(finding, other) for other in self.before.findings if other not in self.tried
        ):
            return "the rerun still finds it"
        for move in (edit for edit in finding.edits if isinstance(edit, Move)):
            was_component = any(_is_within(item.file, move.file) for item in self.before.components)
            if was_component and not any(
                item.loaded and _is_within(item.file, move.to) for item in self.after.components
            ):
                return f"it does not load from {move.to} either"
        return ""

    def harm(self) -> str:
        """Return what the fixes made worse, or an empty string."""
        return next(self._harms(), "")

    def _harms(self) -> Iterator[str]:
        expected = Counter(self._kind(item) for item in _faults(self.before) if item not in self.tried)
        for finding in _faults(self.after):
            if self._was_hidden(finding):
                continue
            expected[self._kind(finding)] -= 1
            if expected[self._kind(finding)] < 0:
                yield f"the rerun then finds {finding.code}: {shorten(finding.message)}"
        # A finding is also gone if its component is, or if nothing reaches it any more.
        loaded = [
            Counter((item.cli, item.kind) for item in audit.components if item.loaded)
            for audit in (self.before, self.after)
        ]
        for _, kind in loaded[0] - loaded[1]:
            yield f"one {KIND_NOUNS[kind]} fewer then loads"
        unexercised = {
            (item.cli, item.kind, item.file, item.name) for item in self.after.components if not item.exercised
        }
        for item in self._settled:
            if item.exercised and (item.cli, item.kind, item.file, item.name) in unexercised:
                yield f"the {KIND_NOUNS[item.kind]} {item.name} is then not exercised"

    def _is_same(self, finding: Diagnostic, other: Diagnostic) -> bool:
        is_alike = self._kind(finding) == self._kind(other) and finding.message == other.message
        return is_alike and finding.line == other.line

    def _kind(self, finding: Diagnostic) -> tuple[str, ...]:
        return finding.cli, finding.code, self._moved.get(finding.file, finding.file)

    def _was_hidden(self, finding: Diagnostic) -> bool:
        """Return whether a fault could not show before, since what it is about did not load or start."""
        if finding.code == notes.AUDIT_INCOMPLETE.code or not self._hiding:
            return False
        if finding.code == components.MISSING_FILE.code and any(
            finding.file == new != old for old, new in self._moved.items()
        ):
            return False  # Moving a file breaks its relative links.
        if finding.component:
            return not any((item.cli, item.name) == (finding.cli, finding.component) for item in self._settled)
        files = {self._moved.get(other.file, other.file) for other in self._hiding} | {
            new for old, new in self._moved.items() if new != old
        }
        return finding.file in files or any(rule_of(other).drops == "plugin" for other in self._hiding)


def _hides_faults(finding: Diagnostic) -> bool:
    rule = rule_of(finding)
    cannot_start = set(STARTUP_FAILURES) <= set(rule.explains) and finding.severity == "error"
    return bool(rule.drops or rule.unloads) or cannot_start or rule in _HIDING


def _faults(audit: Audit) -> list[Diagnostic]:
    incomplete = [item for item in (*audit.findings, *audit.ignored) if item.code == notes.AUDIT_INCOMPLETE.code]
    return [*(finding for finding in audit.findings if finding.severity != "note"), *incomplete]


def _is_within(file: str, path: str) -> bool:
    return file == path or file.startswith(f"{path}/")
