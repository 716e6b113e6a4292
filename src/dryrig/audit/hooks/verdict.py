"""One judgement on a hook, before it is confirmed and placed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from dryrig.agents.plugin import Severity
from dryrig.audit.hooks.bench import Trial

# What the hook should have achieved on the trial's event. It picks the confirmation and the regression case.
Aim = Literal["block", "tell", "allow", "stop", "run"]
# The code of a verdict which says that the sandbox lacks something.
NOT_EXERCISED = "hook-not-exercised"
CODES = (
    *("hook-never-started", "hook-crashed", "hook-timed-out", "hook-missing-helper", "hook-hidden-error"),
    *("hook-path-space", "hook-block-ignored", "hook-reason-lost", "hook-context-lost", "hook-context-cut"),
    *("hook-output-ignored", "hook-too-late", "hook-blocks-everything", "hook-approves-everything", "hook-stop-loop"),
    *("hook-unknown-field", "hook-unknown-variable", "hook-input-unread", "hook-misreads-input", NOT_EXERCISED),
    *("hook-dead-branch", "hook-answer-discarded", "relative-path", "missing-file", "unexpanded-variable"),
    *("guard-battery", "hook-hosts", "hook-files", "hook-time", "hook-context"),
)


@dataclass(frozen=True)
class Verdict:
    """`spots` are patterns for the line at fault, the best first; `text` is what the model should have got."""

    code: str
    severity: Severity
    message: str
    fix: str
    trial: Trial
    aim: Aim = "run"
    spots: tuple[str, ...] = ()
    text: str = ""
    remark: str = ""
    place: tuple[str, int] | None = None
