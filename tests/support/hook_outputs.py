"""Seeded hook outputs, right and wrong, and a scenario for each event in which the real CLI fires it."""

import json
import random
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field

from dryrig.agents.hooks.output import interpret
from dryrig.agents.plugin import Hook

# Each place where a hook can put text gets a marker of its own, so a comparison shows which text was delivered.
MARKERS = ("ZQcontext", "ZQreason", "ZQverdict", "ZQhalt", "ZQsystem", "ZQplain", "ZQstderr", "ZQstray", "ZQoutput")
TOUCH = {"tool": "Bash", "input": {"command": "touch ran"}}
DELEGATE = {"tool": "Agent", "input": {"description": "d", "prompt": "work", "subagent_type": "general-purpose"}}
NEW_TASK = {"tool": "TaskCreate", "input": {"subject": "s", "description": "d"}}
FINISH_TASK = {"tool": "TaskUpdate", "input": {"taskId": "1", "status": "completed"}}
TASKS = {"CLAUDE_CODE_ENABLE_TODO_TOOLS": "1"}


@dataclass
class Evidence:
    """What a real run left behind. None of it comes from dryrig's own hook rules."""

    requests: list  # of (kind, model, text)
    files: set

    def count(self, kind):
        return sum(request[0] == kind for request in self.requests)

    def mentions(self, text):
        return any(text in request[2] for request in self.requests)


@dataclass
class Scenario:
    blocked: Callable[[Evidence], bool] = lambda _: False
    prompts: tuple = ("hello",)
    script: tuple = ()
    allowed_tools: tuple = ("Bash",)
    files: dict = field(default_factory=dict)
    env: dict = field(default_factory=dict)


def did_not_run(seen):
    return "ran" not in seen.files


SCENARIOS = {
    "PreToolUse": Scenario(did_not_run, script=(TOUCH,)),
    "PostToolUse": Scenario(did_not_run, script=(TOUCH,)),
    "PostToolUseFailure": Scenario(did_not_run, script=({"tool": "Bash", "input": {"command": "touch ran; false"}},)),
    "PostToolBatch": Scenario(did_not_run, script=(TOUCH,)),
    # Where no hook answers, the CLI refuses in words of its own.
    "PermissionRequest": Scenario(
        lambda seen: did_not_run(seen) and not seen.mentions("Claude Code asks before"),
        script=(TOUCH,),
        allowed_tools=(),
    ),
    "SessionStart": Scenario(lambda seen: not seen.requests),
    "UserPromptSubmit": Scenario(lambda seen: not seen.requests),
    "UserPromptExpansion": Scenario(
        lambda seen: not seen.requests, ("/greet",), files={".claude/commands/greet.md": "Hi"}
    ),
    "PreSkillShellCommand": Scenario(did_not_run, ("/greet",), files={".claude/commands/greet.md": "Hi !`touch ran`"}),
    "Stop": Scenario(lambda seen: seen.count("main") > 1),
    "SubagentStart": Scenario(lambda seen: not seen.count("subagent"), script=(DELEGATE,)),
    "SubagentStop": Scenario(lambda seen: seen.count("subagent") > 1, script=(DELEGATE,)),
    "PreCompact": Scenario(lambda seen: not seen.count("compaction"), ("hello", "/compact", "go on")),
    "PostCompact": Scenario(lambda seen: not seen.count("compaction"), ("hello", "/compact", "go on")),
    "TaskCreated": Scenario(lambda seen: not seen.mentions("created successfully"), script=(NEW_TASK,), env=TASKS),
    "TaskCompleted": Scenario(
        lambda seen: not seen.mentions("Updated task"), script=(NEW_TASK, FINISH_TASK), env=TASKS
    ),
    "PreModelSwitch": Scenario(lambda seen: "sonnet" not in seen.requests[-1][1], ("/model sonnet", "hello")),
    "PostModelSwitch": Scenario(lambda seen: "sonnet" not in seen.requests[-1][1], ("/model sonnet", "hello")),
    "MessageDisplay": Scenario(prompts=("hello", "go on")),
    "InstructionsLoaded": Scenario(lambda seen: not seen.mentions("Mind the gap"), files={"CLAUDE.md": "Mind the gap"}),
}
_MOST_USED = ["PreToolUse"] * 4 + ["UserPromptSubmit", "Stop", "PostToolUse", "SessionStart"]


@dataclass(frozen=True)
class Output:
    event: str
    stdout: str
    stderr: str
    exit_code: int

    def command(self, folder):
        """A hook that answers once, so that a refused stop does not loop. No marker is in its command line."""
        (folder / "stdout").write_text(self.stdout)
        (folder / "stderr").write_text(self.stderr)
        (folder / "fired").unlink(missing_ok=True)
        answer = f"touch fired; cat stdout; cat stderr >&2; exit {self.exit_code}"
        return f"cd {shlex.quote(str(folder))}; [ -e fired ] && exit 0; {answer}"


def generate(seed):
    rng = random.Random(seed)
    events = [*SCENARIOS, *_MOST_USED]
    event = events[seed % len(events)]
    stderr = rng.choice(["", "", "ZQstderr\n", "ZQstderr\n", "ZQstderr: no such file\n"])
    return Output(event, _stdout(rng, event), stderr, rng.choice([0, 0, 0, 0, 0, 0, 1, 2, 2, 3]))


def _stdout(rng, event):
    if rng.random() < 0.2:
        return rng.choice(["", "", " \n", "ZQplain\n", "ZQplain\n", '["ZQplain"]', "{ZQplain}", '{"a":"ZQplain"}\n{}'])
    text = json.dumps(_answer(rng, event), indent=rng.choice([None, None, 2]))
    if rng.random() < 0.8:
        return rng.choice(["", "", "\n", "\ufeff", "\xa0"]) + text + rng.choice(["", "\n", "\r\n"])
    return rng.choice([f"ZQplain\n{text}", f"{text}\nZQplain", f"{text}\n{text}", text[:-1], f"{text[:-1]},}}"])


def _answer(rng, event):
    def some(chance, *options):
        return rng.choice(options) if rng.random() < chance else {}

    answer = {
        **some(0.3, *[{"decision": "block", "reason": "ZQreason"}] * 3, {"decision": "block"}, {"decision": "approve"}),
        **some(0.15, {"continue": False, "stopReason": "ZQhalt"}, {"continue": False}, {"continue": True}),
        **some(0.2, {"systemMessage": "ZQsystem"}, {"suppressOutput": True}),
        **some(0.15, {"additionalContext": "ZQstray"}, {"permissionDecision": "deny"}, {"message": "ZQstray"}),
        **some(0.08, {"decision": "deny"}, {"continue": "false"}, {"reason": None}, {"hookSpecificOutput": []}),
    }
    if rng.random() < (0.15 if event.startswith(("Task", "Instructions")) or event.endswith("Compact") else 0.7):
        verdicts = [{"permissionDecision": word} for word in ("allow", "deny", "deny", "ask", "defer")]
        behaviors = [{"behavior": "allow"}, {"behavior": "deny"}, {"behavior": "deny", "message": "ZQverdict"}]
        behaviors.append({"behavior": "deny", "message": "ZQverdict", "interrupt": True})
        response = {"stdout": "ZQoutput", "stderr": "", "interrupted": False}
        asks_for_verdict = 0.7 if event in ("PreToolUse", "PreSkillShellCommand", "PreModelSwitch") else 0.1
        answer["hookSpecificOutput"] = {
            **some(0.95, *[{"hookEventName": event}] * 9, {"hookEventName": "SubagentStart"}),
            **some(0.7, *[{"additionalContext": "ZQcontext"}] * 8, {"additionalContext": "x" * 10_000 + "ZQcontext"}),
            **some(asks_for_verdict, *verdicts),
            **some(asks_for_verdict, {"permissionDecisionReason": "ZQverdict"}),
            **some(0.9 if event == "PermissionRequest" else 0.05, *({"decision": option} for option in behaviors)),
            **some(0.12, {"updatedInput": {"command": "touch ran again"}}, {"updatedInput": {"description": "d"}}),
            **some(0.15, {"updatedToolOutput": response}, {"updatedToolOutput": "ZQoutput"}),
            **some(0.06, {"additionalContext": 1}, {"permissionDecision": "Deny"}, {"context": "ZQstray"}),
        }
    return answer


def nested(event, **fields):
    """Return an answer with these keys in hookSpecificOutput."""
    return {"hookSpecificOutput": {"hookEventName": event, **fields}}


def interpret_output(dialect, event, stdout="", stderr="", exit_code=0, is_async=False, *, entry=None, **payload):
    """Return the effect of one hook's output. `stdout` is text, or a value to write as JSON."""
    text = stdout if isinstance(stdout, str) else json.dumps(stdout)
    hook = Hook(event=event, command="hook", is_async=is_async, entry=entry or {})
    payload = {"hook_event_name": event, **payload}
    return interpret(dialect, hook, payload, exit_code=exit_code, stdout=text, stderr=stderr)
