"""`Trace`, the record of one run of any target."""

from __future__ import annotations

import functools
import os
import posixpath
import warnings
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Protocol, Self, TypeVar, cast

import msgspec
from msgspec.structs import force_setattr, replace

from dryrig.core import released
from dryrig.core.errors import InvalidInput, MissingEvidence
from dryrig.core.events import (
    AnyEvent,
    Card,
    Egress,
    Event,
    Exchange,
    FileState,
    HookFiring,
    ModelRequest,
    ProgramCall,
    Session,
    SubagentStart,
    ToolCall,
)
from dryrig.core.expectations import failure_message, setup_warnings
from dryrig.core.home_record import HomeRecord, home_path, is_in_home
from dryrig.core.outcomes import CheckResult
from dryrig.core.secrets.redactor import Redactor
from dryrig.core.subtraces import fields_of_subagent, fields_of_turn
from dryrig.core.text import count, printable
from dryrig.core.turns import TurnNumber, turn_index, turn_starts

TRACE_FORMAT = 1
# The name of the result for a call that a fake had no answer for.
UNANSWERED = "unanswered_call"

# Why a run ended before the code under test had finished.
Truncation = Literal["processes-killed", "async-hook-running", "package-missing"]
TRUNCATION_NOTES: dict[Truncation, str] = {
    "processes-killed": "processes were still running when the run ended and were killed, "
    "so what they would have done later is not recorded",
    "async-hook-running": "an async hook was still running when the run ended, so what it does later is not recorded",
    "package-missing": "a package could not be downloaded, so what the code would have done with it is not recorded",
}

Evidence = Literal["hooks", "tools", "requests", "output", "session", "files", "egress", "programs", "response"]
_SETTINGS_FILES = ("settings.json", "settings.local.json", ".mcp.json", "config.toml")
_E = TypeVar("_E", bound=Event)


class Evaluable(Protocol):
    """What a trace needs of a check."""

    def evaluate(self, trace: Trace, beside: Sequence[Any] = ()) -> CheckResult: ...


class Usage(msgspec.Struct, frozen=True, omit_defaults=True):
    """The tokens that a run used, and their cost.

    Attributes:
        input_tokens: As the model reported them. For a scripted model they are an estimate.
        output_tokens: Likewise.
        cost_usd: The cost in US dollars. None means unknown, which is not the same as free.
        cost_source: Whether the endpoint `reported` the cost, it was `priced` from the configuration, or the CLI
            `estimated` it.
    """

    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None
    cost_source: Literal["", "reported", "priced", "estimated"] = ""


class Trace(msgspec.Struct, frozen=True, kw_only=True, dict=True):
    """The record of one run of a hook, an agent or a pipeline: a list of events, with views of them.

    A view of something that the run could not observe raises `MissingEvidence`, and never looks empty.

    Attributes:
        format: The version of the stored format.
        target: What ran: `hook`, `agent`, `subagent` or `pipeline`.
        cli: The name of the CLI, if there was one.
        observed: The kinds of evidence that were recorded.
        unobserved: For a kind of evidence that is missing, the reason.
        events: Everything that happened, in order.
        final_text: The text behind `output`.
        usage: Tokens and cost.
        duration_ms: How long the run took.
        confined: Whether the run was sandboxed.
        scripted: Whether the model followed a script. None if that was not recorded.
        agent_id: In the trace of a subagent, its id.
        cwd: The working directory, as the run saw it.
        home_folder: Its home, likewise.
        hook_events: Every hook event that the CLI has, so that a misspelled one is recognised.
        declared_hooks: The command of every declared hook, whether or not it fired. None if unknown.
        workspace: The path of the workspace, if it was kept.
        home_written: The files, other than caches, that the run left in its throwaway home, each as `~/path`.
        home: The state of that home after the run, which `file` reads. None if it was not recorded.
        script_faults: The ways in which the run departed from its script. Each of them fails `expect`.
        unused_calls: How many calls of the script were never made. Only a run that is not strict has any.
        not_loaded: Descriptions of declared hooks that did not load, or of an empty plugin.
        notes: Information that may explain a failure. No verdict depends on it.
        limits: What the CLI cannot do or show, such as `event:Notification` or `tool:Read`, with the reason.
        unplayed: The parts of the case that the CLI cannot run. If there are any, every check is inconclusive.
        truncated: Why the code under test did not finish: `processes-killed`, `async-hook-running` or
            `package-missing`. A check that a file or host was left alone is then inconclusive.
        earlier: What checks need to know of the time before this trace: the last requests of earlier turns, their
            crashed hooks and unapproved calls, and the hook firings of the session that it resumes.
        faked_programs: The names in `fake_programs`. Only calls of these are recorded.
        unanswered_calls: The calls for which a fake program or MCP tool had no answer. Each of them fails `expect`.
        folders: The further folders that a hook saw: `plugin` and `temp`.
        snapshot: What the check `pinned` compares, if that does not follow from the events.
    """

    format: Annotated[int, msgspec.Meta(le=TRACE_FORMAT)] = TRACE_FORMAT
    target: str
    cli: str = ""
    observed: tuple[Evidence, ...]
    unobserved: dict[str, str] = {}
    events: tuple[AnyEvent, ...] = ()
    final_text: str = ""
    usage: Usage = Usage()
    duration_ms: float = 0.0
    confined: bool = False
    scripted: bool | None = None
    agent_id: str | None = None
    cwd: str = ""
    home_folder: str = ""
    hook_events: tuple[str, ...] = ()
    declared_hooks: tuple[str, ...] | None = None
    workspace: str | None = None
    home_written: tuple[str, ...] = ()
    home: HomeRecord | None = None
    script_faults: tuple[str, ...] = ()
    unused_calls: int = 0
    not_loaded: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    limits: dict[str, str] = {}
    unplayed: tuple[str, ...] = ()
    earlier: tuple[AnyEvent, ...] = ()
    # Traces saved by 0.1 lack this field. `__post_init__` always replaces the default.
    truncated: tuple[Truncation, ...] = cast(Any, msgspec.UNSET)
    faked_programs: tuple[str, ...] = ()
    unanswered_calls: tuple[str, ...] = ()
    folders: dict[str, str] = {}
    snapshot: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        # msgspec calls this after decoding too, so every old trace is upgraded. No other code reads a note.
        if cast(Any, self.truncated) is msgspec.UNSET:
            # A pipeline's new trace comes this way too, and has no call to upgrade.
            if self.target != "pipeline":
                force_setattr(self, "events", tuple(map(released.with_guard, self.events)))
            force_setattr(self, "truncated", tuple(filter(None, map(released.TRUNCATIONS.get, self.notes))))
            if self.truncated:
                force_setattr(self, "notes", tuple(note for note in self.notes if note not in released.TRUNCATIONS))
        for code in self.truncated:
            if TRUNCATION_NOTES[code] not in self.notes:
                force_setattr(self, "notes", (*self.notes, TRUNCATION_NOTES[code]))

    def __repr__(self) -> str:
        return f"<Trace of one {self.target} run, {len(self.events)} events>"

    def require(self, evidence: Evidence) -> None:
        """Raise MissingEvidence unless this kind of evidence was recorded."""
        if evidence not in self.observed:
            reason = self.unobserved.get(evidence, f"a run of this kind ({self.target}) cannot see them")
            raise MissingEvidence(f"this trace has no record of {evidence}: {reason}")

    def require_ability(self, key: str) -> None:
        """Raise MissingEvidence if `key` is among the CLI's `limits`."""
        if key in self.limits:
            raise MissingEvidence(self.limits[key])

    def of_type(self, kind: type[_E]) -> list[_E]:
        """Return the events of one type, without verifying that they were all recorded."""
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def output(self) -> str:
        """The agent's last answer, or all the text that a pipeline streamed."""
        self.require("output")
        return self.final_text

    @property
    def tool_calls(self) -> list[ToolCall]:
        """Every call that the model asked for, including subagents' calls and those that did not run."""
        self.require("tools")
        return self.of_type(ToolCall)

    @property
    def hooks(self) -> list[HookFiring]:
        """Every hook that ran, each with its output and its `effect`."""
        self.require("hooks")
        return self.of_type(HookFiring)

    @property
    def model_requests(self) -> list[ModelRequest]:
        """Every request that was sent to the model."""
        self.require("requests")
        return self.of_type(ModelRequest)

    @property
    def session(self) -> Session:
        """The tools, skills, commands, agents, plugins and MCP servers that the CLI had loaded at its last turn."""
        self.require("session")
        return self.of_type(Session)[-1]

    @property
    def files_written(self) -> list[str]:
        """The files that the run created or changed, relative to the workspace."""
        self.require("files")
        states = self.of_type(FileState)
        return [state.path for state in states if state.change in ("created", "modified") and state.kind != "folder"]

    @property
    def egress(self) -> list[Egress]:
        """Each host and port that the run tried to reach, other than the scripted model and its own servers."""
        self.require("egress")
        return self.of_type(Egress)

    @property
    def program_calls(self) -> list[ProgramCall]:
        """Every call of a fake program, other than those that the CLI made for itself."""
        self.require("programs")
        return self.of_type(ProgramCall)

    @property
    def response(self) -> Exchange:
        """The call to the pipeline: what was sent, the status, the dialect and the time to first content."""
        self.require("response")
        return self.events[0]  # type: ignore[return-value]

    @property
    def fields(self) -> dict[str, Any]:
        """The values of a pipeline's response, which the dotted keys of a fixture look up."""
        return self.response.fields

    @property
    def cards(self) -> list[Card]:
        """The structured results of a pipeline, each with a `template` and `props`."""
        self.require("response")
        return [event for event in self.events if type(event) is Card]

    @property
    def route(self) -> str | None:
        """The class that the pipeline gave the query, or None if it named none."""
        classification = self.fields.get("classification")
        name = classification.get("class") if isinstance(classification, dict) else None
        return str(name) if type(name) in (str, int) and name != "" else None

    def require_home(self) -> HomeRecord:
        """Return the record of the run's home, or raise MissingEvidence if there is none."""
        if self.home is None:
            raise MissingEvidence("this trace has no record of the files in the run's home")
        return self.home

    def file_state(self, path: str | os.PathLike[str]) -> FileState | None:
        """Return what is at a path in the workspace or the home after the run, or None if nothing is."""
        if is_in_home(path):
            home, wanted = self.require_home(), home_path(path)
            home.require_recorded(wanted)
            recorded = list(home.files)
        else:
            self.require("files")
            wanted, recorded = workspace_path(path), self.of_type(FileState)
        states = {state.path: state for state in recorded if state.change != "deleted"}
        for state in states.values():
            if state.kind == "link" and wanted.startswith(f"{state.path}/"):
                raise MissingEvidence(f"{wanted} is behind the link {state.path}, and links are not followed")
        return states.get(wanted)

    def file(self, path: str | os.PathLike[str]) -> str | None:
        """Read a file in the workspace as it was after the run.

        Args:
            path: A path relative to the workspace, or one in the run's home, such as `~/.claude/flag`.

        Returns:
            The file's text, or None if there is no such file.

        Raises:
            MissingEvidence: If files were not recorded, the content was not kept, or the path is behind a link.
            InvalidInput: If the path is outside the workspace.
        """
        state = self.file_state(path)
        if state is None:
            return None
        if state.text is not None:
            return state.text
        reason = "it is too large, or an unchanged file that may hold secrets"
        if state.kind != "file":
            reason = f"it is a {state.kind}, not a regular file"
        raise MissingEvidence(f"the content of {state.path} was not kept: {reason}")

    def subagents(self, name: str | None = None) -> list[Trace]:
        """Return what happened inside subagents.

        Args:
            name: The name of a subagent. By default, all are included.

        Returns:
            One trace for each start of a subagent. It includes the subagents that this one started.

        Raises:
            MissingEvidence: If tool calls were not recorded.
        """
        self.require("tools")
        starts = (start for start in self.of_type(SubagentStart) if name in (None, start.agent))
        return [Trace(**fields_of_subagent(self, start)) for start in starts]

    @functools.cached_property
    def turn_count(self) -> int:
        """The number of prompts in an agent run, or of events in a hook session."""
        if self.target not in ("agent", "hook"):
            raise InvalidInput(f"the trace of a {self.target} has no turns; only agent runs and hook sessions do")
        if not (starts := turn_starts(self.events)) and self.target == "agent":
            raise MissingEvidence("this trace has no record of its prompts, so its turns are not known")
        return len(starts) or 1

    def turn(self, number: TurnNumber) -> Self:
        """Return what happened in one turn: one prompt of an agent run, or one event of a hook session.

        Args:
            number: The turn's number, from 1. "last" or a negative number counts from the end.

        Returns:
            The trace of that turn. It has no record of what is known only for the whole run.

        Raises:
            MissingEvidence: If the run had no such turn.
            InvalidInput: If `number` is not a turn's number, or this is the trace of a subagent or a pipeline.
        """
        index, total = turn_index(number), self.turn_count
        if not -total <= index < total:
            raise MissingEvidence(f"there is no turn {number}: the run has {count(total, 'turn')}")
        if total == 1:
            return self
        turn = replace(self, usage=Usage(), **fields_of_turn(self, index % total))
        return turn.with_secrets(vars(self).get("secrets", frozenset()))

    def score(self, *checks: Evaluable) -> list[CheckResult]:
        """Evaluate checks without raising on a failure.

        Args:
            *checks: At least one check.

        Returns:
            The result of each check, followed by a failure for each way in which the run departed from its script.

        Raises:
            InvalidInput: If there is no check, or an argument is not a check.
        """
        if not checks:
            raise InvalidInput("give at least one check: expecting nothing would always pass")
        for check in checks:
            if isinstance(check, type) or not hasattr(check, "evaluate"):
                raise InvalidInput(f"{check!r} is not a check; call one, as in expect(checks.blocked())")
        return self.results(checks) + self.script_failures()

    def results(self, checks: Sequence[Evaluable]) -> list[CheckResult]:
        """Evaluate the checks of one case. If none of them could have failed, all are inconclusive."""
        results = [check.evaluate(self, checks) for check in checks]
        if all(result.untried for result in results):
            return [replace(row, outcome="inconclusive", observed=row.note, note="", untried=False) for row in results]
        return results

    def script_failures(self) -> list[CheckResult]:
        expected, advice = "the run to follow its script", "pass strict=False if this is intended"
        rows = [CheckResult("script", "fail", expected, fault, advice) for fault in self.script_faults]
        expected, advice = "an answer for every call of a fake", "add one; an answer without `args` matches any call"
        return rows + [CheckResult(UNANSWERED, "fail", expected, call, advice) for call in self.unanswered_calls]

    def expect(self, *checks: Evaluable) -> None:
        """Assert that every check passes. If they do, but part of the set-up did not load or a mod failed, warn.

        Args:
            *checks: At least one check.

        Raises:
            AssertionError: If any check does not pass, or the run departed from its script. It lists every problem.
            InvalidInput: If there is no check, or an argument is not a check.
        """
        __tracebackhide__ = True
        if failure := failure_message(self.score(*checks), self.notes):
            raise AssertionError(printable(self._masked(failure)))
        for warning in setup_warnings(self.not_loaded, self.of_type(HookFiring)):
            warnings.warn(printable(self._masked(warning)), stacklevel=2)

    def with_secrets(self, secrets: frozenset[str]) -> Self:
        """Attach secrets to mask in messages, and return this trace. They are not a field, so are never saved."""
        vars(self)["secrets"] = secrets
        return self

    def redactor(self, known: Redactor | None = None) -> Redactor:
        """Return a redactor that knows this run's secrets, since a message may show one without its name."""
        events = [
            event
            for event in (*self.earlier, *self.events, *(self.home.files if self.home else ()))
            if not isinstance(event, FileState) or event.change != "unchanged" or event.path.endswith(_SETTINGS_FILES)
        ]
        return (known or Redactor()).knowing(events, vars(self).get("secrets", ()))

    def _masked(self, text: str) -> str:
        return self.redactor().text(text)


def workspace_path(path: str | os.PathLike[str]) -> str:
    """Return `path` as traces store it. Raise InvalidInput outside the workspace, where nothing is recorded."""
    text = os.fspath(path)
    normal = posixpath.normpath(f"./{text[5:]}" if text.partition("/")[0] == "{cwd}" else text)
    if not text or normal.startswith(("/", "../", "~/")) or normal == ".." or "\0" in normal:
        raise InvalidInput(f"{text!r} is not a path inside the workspace; give it relative to the workspace")
    return normal
