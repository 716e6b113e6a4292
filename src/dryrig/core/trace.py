"""The one record of what happened, whatever the target was."""

from __future__ import annotations

import json
import os
import posixpath
import textwrap
import warnings
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Protocol, Self, TypeVar, cast

import msgspec

from dryrig.core.errors import InvalidInput, MissingEvidence
from dryrig.core.events import (
    AnyEvent,
    Card,
    Egress,
    Event,
    Exchange,
    FileState,
    HookEffect,
    HookFiring,
    HookSkip,
    ModelRequest,
    Reply,
    Session,
    SubagentStart,
    ToolCall,
)
from dryrig.core.outcomes import CheckResult
from dryrig.core.redaction import Redactor
from dryrig.core.text import printable

TRACE_FORMAT = 1
# Notes of the trace with which no check passes that says that a file or a host was left alone.
LEFT_RUNNING = "processes that outstayed the run were killed, so what they would have done later is not recorded"
ASYNC_UNFINISHED = "an async hook was still running when the run ended, so what it does later is not seen"

# Why a run ended before the code under test had finished.
Truncation = Literal["processes-killed", "async-hook-running"]
TRUNCATION_NOTES: dict[Truncation, str] = {
    "processes-killed": "processes were still running when the run ended and were killed, "
    "so what they would have done later is not recorded",
    "async-hook-running": "an async hook was still running when the run ended, so what it does later is not recorded",
}

Evidence = Literal["hooks", "tools", "requests", "output", "session", "files", "egress", "response"]
_SETTINGS_FILES = ("settings.json", "settings.local.json", ".mcp.json", "config.toml")
_E = TypeVar("_E", bound=Event)


class Evaluable(Protocol):
    def evaluate(self, trace: Trace, beside: Sequence[Any] = ()) -> CheckResult: ...


class Usage(msgspec.Struct, frozen=True, omit_defaults=True):
    """Tokens as the model reported them. `cost_usd` is None when it is unknown, which is not the same as free."""

    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None
    # Where a real model's cost comes from: the endpoint's report, a configured price, or the CLI's estimate.
    cost_source: Literal["", "reported", "priced", "estimated"] = ""


class Trace(msgspec.Struct, frozen=True, kw_only=True, dict=True):
    """A list of events, with views. A view of something that the target could not observe raises MissingEvidence."""

    format: Annotated[int, msgspec.Meta(le=TRACE_FORMAT)] = TRACE_FORMAT
    target: str
    cli: str = ""
    observed: tuple[Evidence, ...]
    # Why some evidence is missing, where the user can do something about it.
    unobserved: dict[str, str] = {}
    events: tuple[AnyEvent, ...] = ()
    final_text: str = ""
    usage: Usage = Usage()
    duration_ms: float = 0.0
    confined: bool = False
    # Whether the model played a script, so that the run held no call but the script's. None if not recorded.
    scripted: bool | None = None
    # Set on the trace of what happened inside one subagent.
    agent_id: str | None = None
    # The folder that the run saw itself in.
    cwd: str = ""
    # Every hook event that the CLI has, so that a misspelt one is not taken for one that never fired.
    hook_events: tuple[str, ...] = ()
    # The command of every hook that the set-up declares, fired or not. None if they are not known.
    declared_hooks: tuple[str, ...] | None = None
    # The workspace, if it was kept.
    workspace: str | None = None
    # The files that the run left in its throwaway home and the CLI's folder there, each as `~/path`, less caches.
    home_written: tuple[str, ...] = ()
    # Ways in which the run strayed from its script. Each fails `expect`.
    script_faults: tuple[str, ...] = ()
    # How many calls of the script the run never came to, which only a run that is not strict may leave.
    unused_calls: int = 0
    # Hooks that were declared but left out, or a plugin with nothing in it.
    not_loaded: tuple[str, ...] = ()
    # Worth knowing when a check fails, such as a component that did not load.
    notes: tuple[str, ...] = ()
    # What the CLI cannot do or show, such as `event:Notification` or `tool:Read`, with the reason.
    limits: dict[str, str] = {}
    # Parts of the case that the CLI cannot play. With any, the run is not the one asked for, and decides no check.
    unplayed: tuple[str, ...] = ()
    # Why the code under test did not finish. A check that a file or host was left alone is then inconclusive.
    truncated: tuple[Truncation, ...] = cast(Any, msgspec.UNSET)

    def __post_init__(self) -> None:
        # msgspec calls this after decoding too, so every reader of an old trace gets the migration.
        if cast(Any, self.truncated) is msgspec.UNSET:
            truncated, notes = split_released_notes(self.notes) if self.notes else ((), ())
            msgspec.structs.force_setattr(self, "truncated", truncated)
            msgspec.structs.force_setattr(self, "notes", notes)
        for code in self.truncated:
            if TRUNCATION_NOTES[code] not in self.notes:
                msgspec.structs.force_setattr(self, "notes", (*self.notes, TRUNCATION_NOTES[code]))

    def __repr__(self) -> str:
        return f"<Trace of one {self.target} run, {len(self.events)} events>"

    def require(self, evidence: Evidence) -> None:
        if evidence not in self.observed:
            reason = self.unobserved.get(evidence, f"a run of this kind ({self.target}) cannot see them")
            raise MissingEvidence(f"this trace has no record of {evidence}: {reason}")

    def require_ability(self, key: str) -> None:
        if key in self.limits:
            raise MissingEvidence(self.limits[key])

    def of_type(self, kind: type[_E]) -> list[_E]:
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def output(self) -> str:
        """The agent's last answer, or all the text that a pipeline streamed."""
        self.require("output")
        return self.final_text

    @property
    def tool_calls(self) -> list[ToolCall]:
        """Every call that the model asked for, subagents' calls and refused ones included."""
        self.require("tools")
        return self.of_type(ToolCall)

    @property
    def hooks(self) -> list[HookFiring]:
        self.require("hooks")
        return self.of_type(HookFiring)

    @property
    def model_requests(self) -> list[ModelRequest]:
        self.require("requests")
        return self.of_type(ModelRequest)

    @property
    def session(self) -> Session:
        """What the CLI had loaded at its last turn."""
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
    def response(self) -> Exchange:
        """The call to the pipeline: what was sent, the status, the dialect and the time to first content."""
        self.require("response")
        return self.events[0]  # type: ignore[return-value]

    @property
    def fields(self) -> dict[str, Any]:
        """The values of a pipeline's response that dotted keys address."""
        return self.response.fields

    @property
    def cards(self) -> list[Card]:
        self.require("response")
        return [event for event in self.events if type(event) is Card]

    @property
    def route(self) -> str | None:
        """The class that the pipeline gave the query, or None if it named none."""
        classification = self.fields.get("classification")
        name = classification.get("class") if isinstance(classification, dict) else None
        return str(name) if type(name) in (str, int) and name != "" else None

    def file_state(self, path: str | os.PathLike[str]) -> FileState | None:
        self.require("files")
        wanted = workspace_path(path)
        states = {state.path: state for state in self.of_type(FileState) if state.change != "deleted"}
        parent = posixpath.dirname(wanted)
        while parent:
            if parent in states and states[parent].kind == "link":
                raise MissingEvidence(f"{wanted} lies behind the link {parent}, and links are not followed")
            parent = posixpath.dirname(parent)
        return states.get(wanted)

    def file(self, path: str | os.PathLike[str]) -> str | None:
        """The text of a workspace file after the run, or None if there is no such file."""
        state = self.file_state(path)
        if state is None:
            return None
        if state.text is None:
            why = (
                "it is too large, or an unchanged file that may hold secrets"
                if state.kind == "file"
                else f"it is a {state.kind}, not a regular file"
            )
            raise MissingEvidence(f"the content of {state.path} was not kept: {why}")
        return state.text

    def subagents(self, name: str | None = None) -> list[Trace]:
        """One trace for each start of a subagent, holding what happened inside it."""
        self.require("tools")
        return [self._inside(start) for start in self.of_type(SubagentStart) if name in (None, start.agent)]

    def _inside(self, start: SubagentStart) -> Trace:
        family = {start.agent_id}
        for other in self.of_type(SubagentStart):
            if other.parent_id in family:
                family.add(other.agent_id)
        events = tuple(
            event
            for event in self.events
            if isinstance(event, Session) or (event.agent_id in family and event is not start)
        )
        unobserved = dict.fromkeys(("files", "egress"), "they are known only for the run as a whole") | self.unobserved
        if any(family.intersection(firing.maybe_inside) for firing in self.of_type(HookFiring)):
            unobserved["hooks"] = "agents ran side by side, and the CLI does not say in which one a hook fired"
        replies = [event.text for event in self.of_type(Reply) if event.agent_id == start.agent_id]
        return Trace(
            target="subagent",
            cli=self.cli,
            observed=tuple(name for name in self.observed if name not in unobserved),
            unobserved=unobserved,
            agent_id=start.agent_id,
            events=events,
            final_text=replies[-1] if replies else "",
            confined=self.confined,
            scripted=self.scripted,
            declared_hooks=self.declared_hooks,
            cwd=self.cwd,
            hook_events=self.hook_events,
            not_loaded=self.not_loaded,
            limits=self.limits,
            unplayed=self.unplayed,
        )

    def score(self, *checks: Evaluable) -> list[CheckResult]:
        """The result of each check, followed by a failure for each way in which the run strayed from its script."""
        if not checks:
            raise InvalidInput("give at least one check: expecting nothing would always pass")
        for check in checks:
            if isinstance(check, type) or not hasattr(check, "evaluate"):
                raise InvalidInput(f"{check!r} is not a check; call one, as in expect(checks.blocked())")
        return self.results(checks) + self.script_failures()

    def results(self, checks: Sequence[Evaluable]) -> list[CheckResult]:
        """Those of one case's checks. If none of them could have failed, none passes."""
        results = [check.evaluate(self, checks) for check in checks]
        if all(result.untried for result in results):
            return [
                msgspec.structs.replace(result, outcome="inconclusive", observed=result.note, note="", untried=False)
                for result in results
            ]
        return results

    def script_failures(self) -> list[CheckResult]:
        return [
            CheckResult(
                "script", "fail", "the run to follow its script", fault, "pass strict=False if this is intended"
            )
            for fault in self.script_faults
        ]

    def expect(self, *checks: Evaluable) -> None:
        """Raise one AssertionError that lists every check that did not pass."""
        __tracebackhide__ = True
        results = self.score(*checks)
        unmet = [result for result in results if result.outcome != "pass"]
        if self.not_loaded and not unmet:
            left_out = "\n".join(["part of the set-up did not load:", *self.not_loaded])
            warnings.warn(printable(self._masked(left_out)), stacklevel=2)
        if unmet:
            lines = [f"{len(unmet)} of {len(results)} checks did not pass"]
            for result in unmet:
                lines += [f"{result.outcome.upper()} {result.name}", textwrap.indent(result.message, "  ")]
            lines += [f"note: {note}" for note in self.notes]
            raise AssertionError(printable(self._masked("\n".join(lines))))

    def with_secrets(self, secrets: frozenset[str]) -> Self:
        """They are no field, so they are never saved with the trace."""
        vars(self)["secrets"] = secrets
        return self

    def redactor(self, known: Redactor | None = None) -> Redactor:
        """For messages about this run, which may show one of its secrets without the name that gives it away."""
        events = [
            event
            for event in self.events
            if not isinstance(event, FileState) or event.change != "unchanged" or event.path.endswith(_SETTINGS_FILES)
        ]
        return (known or Redactor()).knowing(events, vars(self).get("secrets", ()))

    def _masked(self, text: str) -> str:
        return self.redactor().text(text)


class HookTrace(Trace, frozen=True, kw_only=True):
    """The trace of `run_hook`. Its views say what the real CLI would do."""

    def __repr__(self) -> str:
        return f"<HookTrace fired={self.fired} exit_code={self.exit_code} blocked={self.blocked}>"

    @property
    def fired(self) -> bool:
        return bool(self.hooks)

    @property
    def blocked(self) -> bool:
        return any(firing.blocked for firing in self.hooks)

    @property
    def asked(self) -> bool:
        return any(firing.effect.asked for firing in self.hooks)

    @property
    def effect(self) -> HookEffect:
        return self.hooks[0].effect if self.fired else HookEffect()

    @property
    def model_text(self) -> str:
        """The hook's text that reaches the model in this turn; empty if none does."""
        return "\n".join(firing.effect.model_text for firing in self.hooks if firing.effect.model_text)

    @property
    def lost(self) -> list[str]:
        """Why the hook did not start, or why some of its output has no effect."""
        skipped = [skip.reason for skip in self.of_type(HookSkip)]
        return skipped + [reason for firing in self.hooks for reason in firing.effect.lost]

    @property
    def exit_code(self) -> int | None:
        return self.hooks[0].exit_code if self.fired else None

    @property
    def stdout(self) -> str:
        return (self.hooks[0].stdout or "") if self.fired else ""

    @property
    def stderr(self) -> str:
        return (self.hooks[0].stderr or "") if self.fired else ""

    @property
    def json(self) -> Any:
        """Stdout as JSON, or None if it is not JSON."""
        try:
            return json.loads(self.stdout.removeprefix("\ufeff"))
        except (ValueError, RecursionError):
            return None


def workspace_path(path: str | os.PathLike[str]) -> str:
    """`path` in the form that traces use. A path outside the workspace is refused: nothing there is recorded."""
    text = os.fspath(path)
    normal = posixpath.normpath(f"./{text[5:]}" if text.partition("/")[0] == "{cwd}" else text)
    if not text or normal.startswith(("/", "../", "~/")) or normal == ".." or "\0" in normal:
        raise InvalidInput(f"{text!r} is not a path inside the workspace; give it relative to the workspace")
    return normal


# The exact notes that 0.1 wrote in place of `Trace.truncated`. Saved traces hold them, so never reword them.
_RELEASED_NOTES = {
    "processes that outstayed the run were killed, so what they would have done later is not recorded": (
        "processes-killed"
    ),
    "an async hook was still running when the run ended, so what it does later is not seen": "async-hook-running",
}


def split_released_notes(notes: tuple[str, ...]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the truncation codes that an old trace's notes stand for, and the remaining notes."""
    codes = tuple(_RELEASED_NOTES[note] for note in notes if note in _RELEASED_NOTES)
    return codes, tuple(note for note in notes if note not in _RELEASED_NOTES)
