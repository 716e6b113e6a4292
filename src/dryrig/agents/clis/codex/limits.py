"""What Codex cannot do or show, with the reasons."""

from dryrig.agents.profile import Limits

# Events and tools that a portable test may name, because other CLIs have them.
_MISSING_EVENTS = """
    Setup InstructionsLoaded UserPromptExpansion PreSkillShellCommand PermissionDenied PostToolUseFailure
    PostToolBatch MessageDisplay StopFailure TeammateIdle Notification Elicitation ElicitationResult TaskCreated
    TaskCompleted PreModelSwitch PostModelSwitch CwdChanged FileChanged ConfigChange DirectoryAdded WorktreeCreate
    WorktreeRemove StatusLine SubagentStatusLine
"""
_MISSING_TOOLS = """
    TodoWrite AskUserQuestion EnterPlanMode ExitPlanMode ToolSearch TaskCreate TaskUpdate TaskList TaskGet TaskOutput
    TaskStop WebFetch WebSearch Read Glob Grep Skill MultiEdit NotebookEdit
"""
# Further missing tools that a script may call, but that hooks are seldom written for.
_RARELY_HOOKED_TOOLS = """
    CronCreate CronDelete CronList EnterWorktree ExitWorktree ListAgents Monitor ReportFindings ScheduleWakeup
    SendMessage Workflow
"""
_ADVICE = {
    "PostToolUseFailure": "use PostToolUse, which also fires for a command that fails",
    "PostToolBatch": "use PostToolUse",
    "UserPromptExpansion": "use UserPromptSubmit",
    "Setup": "use SessionStart",
    **dict.fromkeys(("WebFetch", "WebSearch"), "use Bash for what it fetches itself, as no hook sees its web search"),
    **dict.fromkeys(("Read", "Glob", "Grep", "Skill"), "use Bash, since it does that through the shell"),
    **dict.fromkeys(("MultiEdit", "NotebookEdit"), "use Edit, since it changes every file by a patch"),
}
# Each name with its advice, or "".
MISSING_EVENTS = {event: _ADVICE.get(event, "") for event in _MISSING_EVENTS.split()}
MISSING_TOOLS = {tool: _ADVICE.get(tool, "") for tool in _MISSING_TOOLS.split()}


def _why_missing(name: str, kind: str) -> str:
    advice = f"; {_ADVICE[name]}" if name in _ADVICE else ""
    return f"Codex has no {name} {kind}{advice}"


LIMITS = Limits(
    events={event: _why_missing(event, "event") for event in MISSING_EVENTS},
    tools={tool: _why_missing(tool, "tool") for tool in (*MISSING_TOOLS, *_RARELY_HOOKED_TOOLS.split())},
    arguments={
        "verdict": "Codex runs no prompt or agent hooks, so nothing would ask for a verdict",
        "session_id": "Codex chooses a session's id itself, so {session_id} cannot be filled in beforehand; "
        "for that text itself, write {{session_id}}",
    },
    features={
        "prompt-hooks": "Codex runs no hooks of type prompt or agent",
        "http-hooks": "Codex runs no hooks of type http",
        "markdown-agents": "Codex does not load agents/*.md: its agents are .codex/agents/NAME.toml",
        "other-permission-modes": "Codex has only default, acceptEdits, dontAsk and bypassPermissions",
    },
)
