"""The typed, timed events that a trace is made of. They are stored in run folders, so fields are only ever added."""

from __future__ import annotations

import shlex
from typing import Any, Literal

import msgspec

from dryrig.core.diagnostics import Diagnostic
from dryrig.core.endpoints import show_endpoint


class Event(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="type"):
    """The base of all events.

    Attributes:
        at_ms: Milliseconds since the start of the run.
        agent: The name of the subagent in which the event happened, or None for the main agent.
        agent_id: The id of that subagent.
    """

    at_ms: float = 0.0
    agent: str | None = None
    agent_id: str | None = None


class Session(Event, frozen=True, kw_only=True, tag="session"):
    """What the CLI reported as loaded. `mcp_servers` maps a server's name to its status."""

    version: str = ""
    model: str = ""
    tools: tuple[str, ...] = ()
    skills: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()
    agents: tuple[str, ...] = ()
    plugins: tuple[str, ...] = ()
    mcp_servers: dict[str, str] = {}
    # Other names that the CLI accepts for a tool, mapped to the one that the trace uses.
    tool_aliases: dict[str, str] = {}
    # The errors that the CLI reported for plugins, for settings, and for each MCP server (with its stderr).
    plugin_errors: tuple[str, ...] = ()
    skipped_settings: tuple[str, ...] = ()
    mcp_errors: dict[str, str] = {}
    # Other names of a skill or command, mapped to the one that the CLI gives it.
    skill_aliases: dict[str, str] = {}
    # The plugins whose mod loaded, each with the events that it hooks. The CLI's built-in mods are left out.
    mods: dict[str, tuple[str, ...]] = {}
    # Those of their events that firings call by a hook event's name, mapped to that name.
    event_aliases: dict[str, str] = {}


class Prompt(Event, frozen=True, kw_only=True, tag="prompt"):
    """A message from the user."""

    text: str


class Reply(Event, frozen=True, kw_only=True, tag="reply"):
    """A text reply from the agent or a subagent."""

    text: str


class Part(msgspec.Struct, frozen=True, omit_defaults=True):
    """One piece of a model request. `quoted` holds the spans in which the CLI repeats a hook's own command line."""

    role: Literal["system", "user", "assistant", "tool_result", "tool_definition"]
    text: str
    quoted: tuple[tuple[int, int], ...] = ()


# `hook` is the request of a prompt or agent hook; `side` is any other that the CLI makes for itself.
RequestKind = Literal["main", "subagent", "compaction", "hook", "side"]


class ModelRequest(Event, frozen=True, kw_only=True, tag="model_request"):
    """One request to the model. `skills` maps each skill that it offers to the description that the model sees."""

    kind: RequestKind = "main"
    model: str = ""
    parts: tuple[Part, ...] = ()
    tools: tuple[str, ...] = ()
    skills: dict[str, str] = {}

    @property
    def text(self) -> str:
        """All the text that the model would see."""
        return "\n".join(part.text for part in self.parts)

    def __repr__(self) -> str:
        return f"<ModelRequest {self.kind}, {len(self.text):,} characters>"


class ModelReply(Event, frozen=True, kw_only=True, tag="model_reply"):
    """A real model's answer to the preceding request. Each call is `{"tool": ..., "input": ...}`."""

    kind: RequestKind = "main"
    text: str = ""
    calls: tuple[dict[str, Any], ...] = ()


# ok, failed: the tool ran. blocked: a hook blocked it. denied: the permission system denied it.
# rejected: no such tool, or invalid input. unfinished: the run ended with no result for it.
ToolStatus = Literal["ok", "failed", "blocked", "denied", "rejected", "unfinished"]
# What deliberately stopped a call: a hook, a permission rule, or the list of tools that its agent has.
Guard = Literal["", "hook", "rule", "tool-list"]
Decision = Literal["allow", "ask", "deny"]
Decider = Literal["rule", "hook", "mod", "mode", "default"]


class Permission(msgspec.Struct, frozen=True, omit_defaults=True):
    """Whether a call was allowed, asked about or denied, and what decided that.

    Attributes:
        decision: `allow`, `ask` or `deny`. It is `ask` whatever the user answered, and `unknown` if the CLI did not
            say, or turned the call down before it looked at permissions.
        by: `rule`, `hook`, `mod`, `mode`, the CLI's built-in `default`, or `unknown`.
        name: The rule's text, the hook's command, or the name of the mod or mode. Empty if unknown.
        file: The settings file that holds the rule. Empty if unknown.
        reason: The CLI's or the hook's own words.
        inferred: Whether dryrig found what decided by matching the rules itself, since the CLI did not say.
        crash: How a hook that ran for the call broke, if that may have changed the decision.
    """

    decision: Literal[Decision, "unknown"] = "unknown"
    by: Literal[Decider, "unknown"] = "unknown"
    name: str = ""
    file: str = ""
    reason: str = ""
    inferred: bool = False
    crash: str = ""

    def __str__(self) -> str:
        if self.by == "unknown":
            return self.decision
        words = [self.decision, "by", self.by, self.name, self.file and f"in {self.file}"]
        return " ".join(filter(None, words)) + (" (inferred)" if self.inferred else "")


class ToolCall(Event, frozen=True, kw_only=True, tag="tool_call"):
    """A call that the model asked for, whether or not it ran."""

    id: str
    name: str
    input: dict[str, Any]
    status: ToolStatus
    result: str = ""
    # The inputs that hooks substituted for `input`. `certain` is False if it is unknown which one the call ran with.
    rewrites: tuple[dict[str, Any], ...] = ()
    certain: bool = True
    # The call as the CLI received it, if the CLI's own tool has another name or input format.
    native_name: str = ""
    native_input: dict[str, Any] | None = None
    stopped_by: Guard = ""
    permission: Permission = Permission()

    @property
    def final_input(self) -> dict[str, Any]:
        """The input after any rewrites by hooks."""
        return self.rewrites[-1] if self.rewrites else self.input

    @property
    def ran(self) -> bool:
        """Whether the tool ran, successfully or not."""
        return self.status in ("ok", "failed")

    @property
    def blocked(self) -> bool:
        """Whether a hook blocked the call."""
        return self.status == "blocked"


class SkillLoad(Event, frozen=True, kw_only=True, tag="skill_load"):
    """A skill or command whose body the CLI loaded, through the model's tool call or the user's slash command.

    With `via="read"` the CLI reported no load: it is inferred from a command that read the skill's file.
    """

    name: str
    via: Literal["tool", "slash", "read"]

    @property
    def inferred(self) -> bool:
        """Whether the load is inferred, rather than reported by the CLI."""
        return self.via == "read"


class SubagentStart(Event, frozen=True, kw_only=True, tag="subagent_start"):
    """The start of the subagent that `agent` and `agent_id` name."""

    prompt: str = ""
    parent_id: str | None = None


# The codes (see dryrig.rules.hook_output) of a decision or context in a form that the CLI does not read.
_MISREAD_CODES = frozenset(
    {
        *("invalid-output", "text-around-json", "unfinished-json", "json-on-stderr", "exit-status"),
        *("ignored-verdict", "ignored-context", "ignored-answer"),
        *("block-without-reason", "ask-ignored", "halt-voids", "output-with-failure"),
    }
)


def as_sentence(diagnostic: Diagnostic) -> str:
    """Return a diagnostic's message and fix as one sentence."""
    return f"{diagnostic.message}; {diagnostic.fix}" if diagnostic.fix else diagnostic.message


class HookEffect(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The effect that one hook's output has in the CLI.

    Attributes:
        blocked: The tool does not run, the prompt is not sent, or the stop or compaction is prevented.
        asked: The hook leaves the decision to the user. This is not a block, even if nobody is there to answer.
        approved: The hook approves the call, so the CLI does not ask for permission.
        halted: The turn ends early.
        model_text: The hook's text that reaches the model in this turn, without the CLI's framing.
        later_text: The hook's text that reaches the model in a later turn.
        user_text: The text that is shown to the user.
        updated_input: The input that the hook substitutes for the tool's own.
        crash: Why the hook counts as broken (it could not start, crashed or timed out), or "".
        lost: One sentence, with the reason and the fix, for each part of the output that has no effect.
        lost_codes: The stable code of each sentence in `lost`.
        diagnostics: The same problems, with message, fix and data apart. Some saved traces have only `lost` and
            `lost_codes`, so checks read those.
        missing_dependency: What a crashed hook lacked that can be fetched: `program`, `download` or `package`.
        fetch_command: The `dryrig deps` command that fetches it, with which `crash` ends.
    """

    blocked: bool = False
    asked: bool = False
    approved: bool = False
    halted: bool = False
    model_text: str = ""
    later_text: str = ""
    user_text: str = ""
    updated_input: dict[str, Any] | None = None
    crash: str = ""
    lost: tuple[str, ...] = ()
    lost_codes: tuple[str, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()
    missing_dependency: str = ""
    fetch_command: str = ""

    @property
    def stops(self) -> bool:
        """Whether the action is blocked or waits for the user."""
        return self.blocked or self.asked

    @property
    def misread(self) -> list[str]:
        """The sentences of `lost` about a decision or context in a form that the CLI does not read."""
        return [sentence for code, sentence in zip(self.lost_codes, self.lost, strict=False) if code in _MISREAD_CODES]

    @property
    def misread_codes(self) -> list[str]:
        """The code of each sentence of `misread`."""
        return [code for code in self.lost_codes if code in _MISREAD_CODES]

    def with_diagnostics(self, *added: Diagnostic, **changes: Any) -> HookEffect:
        """Return a copy that also records these problems, in `diagnostics`, `lost` and `lost_codes`.

        Args:
            *added: Diagnostics from the rules in `dryrig.rules.hook_output`.
            **changes: New values for other fields.
        """
        return msgspec.structs.replace(
            self,
            lost=(*self.lost, *map(as_sentence, added)),
            lost_codes=(*self.lost_codes, *(diagnostic.code for diagnostic in added)),
            diagnostics=(*self.diagnostics, *added),
            **changes,
        )


class HookFiring(Event, frozen=True, kw_only=True, tag="hook_firing"):
    """One hook that ran. `subject` is what its matcher was compared with, such as a tool's name.

    `command` is the command line, URL, MCP tool or prompt, or the plugin's name for the `kind` "mod". `stdin`,
    `exit_code`, `stdout` and `stderr` are None where the CLI does not show them, and `certain` is False if the effect
    depends on what is not shown.
    """

    event: str
    subject: str = ""
    kind: str = "command"
    command: str = ""
    exit_code: int | None = None
    stdout: str | None = None
    stderr: str | None = None
    timed_out: bool = False
    duration_ms: float | None = None
    effect: HookEffect = HookEffect()
    certain: bool = True
    # The subagents that the hook may have fired in, if several were running and the CLI does not say which.
    maybe_inside: tuple[str, ...] = ()
    # The CLI's own name for the tool or agent, if it differs from `subject`.
    native_subject: str = ""
    stdin: str | None = None
    # For a mod: its own name for the event, such as `tool.call`, and the id of the call that it was about.
    native_event: str = ""
    call_id: str = ""

    @property
    def blocked(self) -> bool:
        """Whether the hook blocked the action."""
        return self.effect.blocked


class HookSkip(Event, frozen=True, kw_only=True, tag="hook_skip"):
    """A hook that the CLI would not start for this event, and why."""

    event: str
    command: str
    reason: str


class FileState(Event, frozen=True, kw_only=True, tag="file"):
    """One path of the workspace after the run. `text` is None when the content was not kept."""

    path: str
    change: Literal["created", "modified", "deleted", "unchanged"]
    kind: Literal["file", "folder", "link", "other"] = "file"
    text: str | None = None


class SentEvent(Event, frozen=True, kw_only=True, tag="sent_event"):
    """One of several events that `run_hook` sent. It starts a turn. `subject` is as in `HookFiring`."""

    event: str
    subject: str = ""
    # The paths that it changed, `~/path` for the home. The first event also has those that only later ones changed.
    files: tuple[FileState, ...] = ()
    home_written: tuple[str, ...] = ()
    # The text that is shown, if the event is a status line that worked.
    output: str | None = None
    # Set if it starts the run for one row of a table: the row as it is written, its command, path or prompt, the
    # folder that it ran in, and what it did.
    row: str = ""
    text: str = ""
    cwd: str = ""
    snapshot: dict[str, Any] | None = None


EgressProtocol = Literal["tcp", "udp", "dns", "other"]


class Egress(Event, frozen=True, kw_only=True, tag="egress"):
    """Attempts to reach one host and port. A name that was only looked up has the protocol `dns`, and no port."""

    host: str
    port: int | None
    allowed: bool
    protocol: EgressProtocol = "tcp"
    attempts: int = 1

    def __str__(self) -> str:
        return show_endpoint(self.host, self.port) + ("" if self.protocol == "tcp" else f" ({self.protocol})")


class ProgramCall(Event, frozen=True, kw_only=True, tag="program_call"):
    """One call of a fake program. `stdin_complete` is False if `stdin` may be only the start of its input."""

    name: str
    # Strings. `Any` marks them as users' data, in which the value after `--password` is masked.
    args: tuple[Any, ...] = ()
    stdin: str = ""
    stdin_complete: bool = True
    exit_code: int = 0
    # Whether one of the fake's answers matched.
    answered: bool = True

    def __str__(self) -> str:
        return shlex.join([self.name, *self.args])


class Exchange(Event, frozen=True, kw_only=True, tag="exchange"):
    """A call to a pipeline, which starts its trace. `body` was sent, and dotted keys look up values in `fields`."""

    method: str = "POST"
    body: Any = None
    status: int | None = None
    dialect: str = ""
    fields: dict[str, Any] = {}
    first_content_ms: float | None = None


class StreamEvent(Event, frozen=True, kw_only=True, tag="stream_event"):
    """One event of a pipeline's response, as it was received."""

    name: str
    data: Any = None


class Card(Event, frozen=True, kw_only=True, tag="card"):
    """One structured result of a pipeline."""

    template: str
    props: dict[str, Any]


class Grade(Event, frozen=True, kw_only=True, tag="grade"):
    """A model's grade for a text. `key` is a hash of the question and the text, so it is never reused for others."""

    key: str
    model: str = ""
    passed: bool | None = None
    score: float | None = None
    reason: str = ""
    # Why there is no verdict.
    error: str = ""
    cost_usd: float | None = None


AnyEvent = (
    Session
    | Prompt
    | Reply
    | ModelRequest
    | ModelReply
    | ToolCall
    | SkillLoad
    | SubagentStart
    | HookFiring
    | HookSkip
    | FileState
    | SentEvent
    | Egress
    | ProgramCall
    | Exchange
    | StreamEvent
    | Card
    | Grade
)
