"""`Diagnostic`, the one type for a problem that dryrig reports, and `Rule`, which defines each kind of problem."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, get_args

import msgspec

from dryrig.core.errors import Place

# error: shown to be broken. warning: probably a mistake, but it may be intended. note: nothing is wrong.
Severity = Literal["error", "warning", "note"]
# Ordered from most to least severe.
SEVERITIES: tuple[Severity, ...] = get_args(Severity)


class Diagnostic(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One problem, in parts. Code reads `code`, `severity` and `data`; the other text is only for people.

    Diagnostics are saved in traces, so fields are only ever added. Text from a plugin may appear in any field
    unescaped, because each output format escapes it.

    Attributes:
        code: The stable code of its rule.
        severity: How serious this instance is.
        message: What is wrong and why.
        fix: What to do about it.
        place: The file and line that it points to.
        evidence: What was observed.
        data: The facts in the message that other code needs, such as the name of an ignored key.
    """

    code: str
    severity: Severity
    message: str
    fix: str = ""
    place: Place | None = None
    evidence: str = ""
    data: dict[str, str] = {}


@dataclass(frozen=True)
class Rule:
    """One kind of problem. The rules are defined in `dryrig.rules`, and their reference page is generated from them.

    Attributes:
        code: A stable name. Users ignore findings by it.
        severity: The default severity.
        summary: What the problem is, as the reference page describes it.
        fix: The default advice.
    """

    code: str
    severity: Severity
    summary: str
    fix: str = ""

    def report(
        self,
        message: str,
        place: Place | None = None,
        *,
        severity: Severity | None = None,
        fix: str = "",
        evidence: str = "",
        **data: str,
    ) -> Diagnostic:
        """Create a diagnostic for one instance of the problem.

        Args:
            message: What is wrong and why, without the fix.
            place: The file and line to point to.
            severity: Overrides the rule's severity.
            fix: Overrides the rule's fix with a more exact one.
            evidence: What was observed.
            **data: Facts that other code needs, so that it never has to parse `message`.
        """
        return Diagnostic(
            code=self.code,
            severity=severity or self.severity,
            message=message,
            fix=fix or self.fix,
            place=place,
            evidence=evidence,
            data=data,
        )
