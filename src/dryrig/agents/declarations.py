"""`DeclarationSupport`: what the audit needs to know about one CLI's permission rules, instructions, mods and styles.

A CLI says what each declaration evidently means, as a call or a file to try, and what reading shows to be wrong with
it. `dryrig.audit.components` tries them. A run has the last word, so it drops a `fault` that it contradicts.
"""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple

from dryrig.agents.components import Review
from dryrig.agents.loader.folder import MAX_ENTRIES
from dryrig.agents.plugin import Component, Mod, Plugin
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.errors import Place, SetupError
from dryrig.core.events import Decision, ModelRequest, Session
from dryrig.core.trace import Trace
from dryrig.files import git
from dryrig.llm.script import Call

# What stands for a wildcard in a call or a path.
SAMPLE = "sample"
# The arguments of `run_agent` or `run_permissions`, apart from the source.
Arguments = dict[str, Any]

_NOT_SEARCHED = (".git", "node_modules", ".venv", "venv", "__pycache__", "worktrees", ".worktrees")
_FOREIGN = re.compile(r"(?i)(?:^|/)_*(?:fixtures?|testdata|templates?|examples?|samples?|vendor|third[-_]party)_*/")


class Project(Review):
    """A loaded plugin or project, with a list of its files that is made when it is first needed."""

    @functools.cached_property
    def files(self) -> list[str]:
        """The relative paths of the files, apart from those of git and of installed packages."""

        def walk() -> Iterable[str]:
            for folder, folders, names in os.walk(self.root):
                folders[:] = sorted(name for name in folders if name not in _NOT_SEARCHED)
                prefix = f"{folder}/"[len(str(self.root)) + 1 :]
                yield from (prefix + name for name in sorted(names))

        return list(islice(walk(), MAX_ENTRIES))

    @functools.cached_property
    def own_files(self) -> list[str]:
        """Those of `files` that are not test data, examples or other people's code."""
        return [name for name in self.files if not _FOREIGN.search(name)]

    def is_ignored(self, path: Path) -> bool:
        """Return whether git ignores a path, so that a clone lacks it although a user's project may have it."""
        try:
            return bool((top := git.repository_root(self.root)) and git.ignored(top, [path]))
        except SetupError:
            return False


class Suspicion(NamedTuple):
    """A call, and what to report if it does not get the rule's decision."""

    call: Call
    finding: Diagnostic


@dataclass(frozen=True, kw_only=True)
class RuleTrial:
    """A permission rule, and the call that it evidently means. Without a call, `reason` says why there is none."""

    text: str
    decision: Decision
    place: Place
    call: Call | None = None
    reason: str = ""
    # What the CLI calls the rule when it decides a call, if not `text`.
    alias: str = ""
    # Why the rule will not decide the call. If `is_certain`, it can decide no call that its author may have meant.
    fault: Diagnostic | None = None
    is_certain: bool = False
    # What to report if the rule does not decide the call although it has no `fault`.
    if_missed: Diagnostic | None = None
    # A further call that the rule probably means.
    wider: Suspicion | None = None
    # The stricter rule that reading shows to cover the call, as `deny rule 'TEXT'`.
    overridden_by: str = ""
    # Whether the call can be chosen only once a session has listed its tools.
    needs_tools: bool = False
    # What `rule_files` needs to write the rule again, if `text` is not enough.
    source: Any = None

    @property
    def name(self) -> str:
        return f"{self.decision} {self.text}"


@dataclass(frozen=True, kw_only=True)
class InstructionTrial:
    """A file of instructions or an import, and when it is meant to reach the model."""

    name: str
    place: Place
    # The file whose text is meant. None for an import that leads nowhere.
    path: Path | None
    text: str = ""
    # The relative path of a file whose reading is meant to load it, or "" if it is meant to load at the start.
    after_reading: str = ""
    is_import: bool = False
    # Why it will not arrive then. If `is_certain`, that cannot be intended.
    fault: Diagnostic | None = None
    is_certain: bool = False
    # Findings that a run neither confirms nor contradicts.
    remarks: Sequence[Diagnostic] = ()


class Dropped(NamedTuple):
    """Something that a file declares, although the CLI drops the whole file or ignores the key."""

    kind: Literal["hook", "mcp", "permission", "statusline", "output-style"]
    name: str
    place: Place
    reason: str


@dataclass(frozen=True, kw_only=True)
class StyleSupport:
    """How output styles are chosen and recognised."""

    built_in: tuple[str, ...]
    # The style that the settings select, and where.
    selected: Callable[[Project], tuple[str, Place] | None]
    # The prompt that switches to a style.
    command: Callable[[str], str]
    # The name of the style that a request has, or "".
    style_in: Callable[[ModelRequest], str]
    # Whether a style applies whichever one is selected.
    is_forced: Callable[[Component], bool]


@dataclass(frozen=True, kw_only=True)
class ModSupport:
    """How to raise the events that a mod hooks."""

    # The text of a module and of the files that it imports, by path.
    sources: Callable[[Project, Path], dict[str, str]]
    # Takes texts from that source, and returns prompts and calls that hold them. The calls are only for a dry run.
    inputs: Callable[[Mod, Sequence[str]], tuple[list[str], list[Call]]]
    harmless_run: Callable[[Mod], Arguments]


@dataclass(frozen=True, kw_only=True)
class DeclarationSupport:
    """How the audit reads and tries the declarations of one CLI."""

    # The session is given once a trial `needs_tools`.
    rules: Callable[[Project, Session | None], list[RuleTrial]]
    # Takes some of the rules, and returns the files that put only them in force.
    rule_files: Callable[[Project, Sequence[RuleTrial]], Mapping[str, Any]]
    # A run in which no hook takes part. The rules say which MCP servers and tools it needs.
    quiet_run: Callable[[Plugin, Sequence[RuleTrial]], Arguments]
    instructions: Callable[[Project], list[InstructionTrial]]
    # Takes a run's trace and one of its requests, and returns a test for whether the request has a file's text.
    carried_by: Callable[[Project, Trace, ModelRequest], Callable[[InstructionTrial], bool]]
    dropped: Callable[[Project], Iterable[Dropped]] = lambda project: ()
    styles: StyleSupport | None = None
    mods: ModSupport | None = None
