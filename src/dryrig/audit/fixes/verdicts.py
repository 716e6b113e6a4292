"""What a rerun says about the fixes that were tried together."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

from dryrig.audit.fixes.changes import Change
from dryrig.audit.observations import KIND_NOUNS
from dryrig.audit.result import Audit
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.text import shorten
from dryrig.rules import STARTUP_FAILURES, components, layout, notes, rule_of, startup

# With the rules that unload a component or keep it from starting, these keep its other faults from showing.
_HIDING = (startup.NEVER_FIRES, layout.BAD_FRONT_MATTER, layout.WRONG_ENCODING)


class Rerun:
    """Compares the audits from before and after the fixes of the findings in `tried`."""

    def __init__(self, before: Audit, after: Audit, tried: Sequence[Diagnostic], changes: Sequence[Change]) -> None:
        self.before, self.after, self.tried = before, after, tried
        self._moved = {change.old_path: change.path for change in changes if change.old_path != change.path}
        self._hiding = [finding for finding in tried if _hides_faults(finding)]
        hidden = {(finding.cli, name) for finding in self._hiding for name in finding.components}
        self._settled = [item for item in before.components if item.loaded and (item.cli, item.name) not in hidden]

    def still_found(self) -> list[Diagnostic]:
        """Return the findings that their fixes did not remove."""
        after = Counter(map(self._identity, (*self.after.findings, *self.after.ignored)))
        # An equal finding that was not tried, as on one line of JSON, is expected to stay.
        left = after - Counter(self._identity(item) for item in self.before.findings if item not in self.tried)
        return [finding for finding in self.tried if self._identity(finding) in left]

    def obstacles(self) -> list[Diagnostic]:
        """Return the new findings that keep a whole file or plugin from loading, and so the fixes from showing."""
        known = set(map(self._identity, (*self.before.findings, *self.tried)))
        return [item for item in self.after.findings if _drops_all(item) and self._identity(item) not in known]

    def harm(self) -> str:
        """Return what the fixes made worse, or an empty string."""
        return next(itertools.chain(self._new_faults(), self._losses()), "")

    def _new_faults(self) -> Iterator[str]:
        expected = Counter(self._kind(item) for item in _faults(self.before) if item not in self.tried)
        for finding in _faults(self.after):
            if not self._was_hidden(finding):
                expected[self._kind(finding)] -= 1
                if expected[self._kind(finding)] < 0:
                    yield f"the rerun then finds {finding.code}: {shorten(finding.message)}"

    def _losses(self) -> Iterator[str]:
        """A finding is also gone if its component is, or if nothing reaches that any more."""
        for _, _, kind in _loaded(self.before) - _loaded(self.after):
            obstacle = "".join(f", since {shorten(item.message)}" for item in self.obstacles()[:1])
            yield f"one {KIND_NOUNS[kind]} fewer then loads{obstacle}"
        unexercised = {(item.cli, item.file, item.name) for item in self.after.components if not item.exercised}
        for item in self._settled:
            if item.exercised and (item.cli, item.file, item.name) in unexercised:
                yield f"the {KIND_NOUNS[item.kind]} {item.name} is then not exercised"
        loaded = {item.file for item in self.after.components if item.loaded}
        for item in self.before.components:
            if item.file in self._moved and self._moved[item.file] not in loaded:
                yield f"it does not load from {self._moved[item.file]} either"

    def _identity(self, finding: Diagnostic) -> object:
        return self._kind(finding), finding.line, finding.message

    def _kind(self, finding: Diagnostic) -> tuple[str, ...]:
        return finding.cli, finding.code, self._moved.get(finding.file, finding.file)

    def _was_hidden(self, finding: Diagnostic) -> bool:
        """Return whether a fault could not show before, since what it is about did not load or start."""
        if finding.code == notes.AUDIT_INCOMPLETE.code or not self._hiding:
            return False
        if finding.file in self._moved.values() and (
            _drops_all(finding) or rule_of(finding) is components.MISSING_FILE
        ):
            return False  # The file does not belong there, or the move broke its relative links.
        if finding.component:
            return not any((item.cli, item.name) == (finding.cli, finding.component) for item in self._settled)
        files = {*self._moved.values(), *(other.file for other in self._hiding)}
        return finding.file in files or any(rule_of(other).drops == "plugin" for other in self._hiding)


def _hides_faults(finding: Diagnostic) -> bool:
    rule = rule_of(finding)
    cannot_start = set(STARTUP_FAILURES) <= set(rule.explains) and finding.severity == "error"
    return bool(rule.drops or rule.unloads) or cannot_start or rule in _HIDING


def _faults(audit: Audit) -> list[Diagnostic]:
    incomplete = [item for item in (*audit.findings, *audit.ignored) if item.code == notes.AUDIT_INCOMPLETE.code]
    return [*(finding for finding in audit.findings if finding.severity != "note"), *incomplete]


def _drops_all(finding: Diagnostic) -> bool:
    return rule_of(finding).drops in ("file", "plugin")


def _loaded(audit: Audit) -> Counter[tuple[str, str, str]]:
    # A plugin that is audited alone may get its name only once its manifest is fixed.
    loaded = (item for item in audit.components if item.loaded)
    return Counter((item.cli, item.plugin if audit.is_marketplace else "", item.kind) for item in loaded)
