"""`Diff`, the behaviour that differs between two versions, and what could not be compared."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, get_args

if TYPE_CHECKING:
    from dryrig.agents.plugin import Hook
    from dryrig.explore.scenario import Scenario

# In the order in which changes are shown, after those that loosen something.
ChangeKind = Literal[
    "decision",
    "permission",
    "host",
    "fires",
    "crash",
    "rewrite",
    "program",
    "file",
    "added",
    "removed",
    "context",
    "request",
    "reason",
    "message",
    "output",
    "description",
    "body",
    "setting",
]
KINDS: tuple[ChangeKind, ...] = get_args(ChangeKind)
Side = Literal["old", "new"]
Verdict = Literal["unchanged", "changed", "undecided"]


@dataclass(frozen=True, kw_only=True)
class Change:
    """One difference in behaviour, which was seen on both sides.

    Attributes:
        component: Its kind and name, such as `hook PreToolUse(Bash) guard.sh`.
        file: The file that causes it, relative to the source.
        kind: What differs.
        old: What the old version does or says. "" is nothing.
        new: The same for the new version.
        line: The line in `file`, if it is known.
        input: The smallest input and state that shows it. For a hook, these are arguments of `run_hook`.
        when: `input` in words, such as `Bash "git push", with the branch main`.
        loosens: Whether the new version lets more through, or reaches a new host.
        tokens: The estimated size of `old` and of `new`, if the model receives them.
        others: Further inputs, in words, that show the same change.
        plugin: The plugin, in a marketplace.
        scenario: `input` as the explorer has it, if the component is a hook.
        hook: The old version of that hook.
    """

    component: str
    file: str
    kind: ChangeKind
    old: str
    new: str
    line: int | None = None
    input: dict[str, Any] = field(default_factory=dict)
    when: str = ""
    loosens: bool = False
    tokens: tuple[int, int] | None = None
    others: tuple[str, ...] = ()
    plugin: str = ""
    scenario: Scenario | None = field(default=None, repr=False, compare=False)
    hook: Hook | None = field(default=None, repr=False, compare=False)

    @property
    def rank(self) -> tuple[bool, int]:
        return not self.loosens, KINDS.index(self.kind)


@dataclass(frozen=True, kw_only=True)
class Gap:
    """Something that changed in the files, and whose effect no run showed or ruled out.

    Attributes:
        file: The file, relative to the source.
        reason: Why it is undecided, such as `no input reached these changed lines`.
        lines: The changed lines, if the gap is not the whole file.
        side: The version that `file` and `lines` refer to.
        component: Its kind and name, if it belongs to one.
        plugin: The plugin, in a marketplace.
    """

    file: str
    reason: str
    lines: tuple[int, ...] = ()
    side: Side = "new"
    component: str = ""
    plugin: str = ""


@dataclass(kw_only=True)
class DiffPart:
    """What one part of a diff found.

    Attributes:
        changes: The differences.
        gaps: What it could not decide.
        files: The changed files that it accounts for, relative to the plugin.
        runs: How many times it ran a hook or the CLI.
    """

    changes: list[Change] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    files: set[str] = field(default_factory=set)
    runs: int = 0

    @property
    def named_files(self) -> set[str]:
        """The files of its changes and gaps."""
        return {change.file for change in self.changes} | {gap.file for gap in self.gaps}

    @classmethod
    def join(cls, parts: Iterable[DiffPart]) -> DiffPart:
        joined = cls()
        for part in parts:
            joined.changes += part.changes
            joined.gaps += part.gaps
            joined.files |= part.files
            joined.runs += part.runs
        return joined


@dataclass(frozen=True, kw_only=True)
class Diff:
    """The result of comparing two sources.

    Attributes:
        old: The old source, as the user named it.
        new: The new source.
        cli: The CLI that both were loaded for.
        changes: The differences, those that loosen something first.
        gaps: What changed in the files and stays undecided.
        changed_files: All the files that differ.
        runs: How many times a hook or the CLI ran.
        duration_ms: How long it took.
        inert_files: Those of `changed_files` that nothing which loads can reach, such as docs and tests.
        is_partial: Whether Ctrl-C ended it early.
    """

    old: str
    new: str
    cli: str
    changes: list[Change]
    gaps: list[Gap]
    changed_files: list[str]
    runs: int
    duration_ms: float
    inert_files: list[str] = field(default_factory=list)
    is_partial: bool = False

    @property
    def verdict(self) -> Verdict:
        return "changed" if self.changes else "undecided" if self.gaps else "unchanged"

    @property
    def exit_status(self) -> int:
        return 130 if self.is_partial else {"unchanged": 0, "changed": 1, "undecided": 3}[self.verdict]


class DiffInterrupted(KeyboardInterrupt):
    """Raised on Ctrl-C. `partial` is what the diff knew by then."""

    def __init__(self, partial: Diff) -> None:
        super().__init__()
        self.partial = partial
