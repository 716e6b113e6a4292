"""What Codex cannot do or show, with the reason. The keys are explained at `Adapter.limits`."""

from dryrig.agents.clis.codex.hooks import events, tools

# Further tools of Claude Code that a script may call, though hooks are seldom written for them.
_OTHER_TOOLS = """
    CronCreate CronDelete CronList EnterWorktree ExitWorktree ListAgents Monitor ReportFindings ScheduleWakeup
    SendMessage Workflow
"""

LIMITS = {
    **{f"event:{event}": events.why_absent(event) for event in events.ABSENT},
    **{f"tool:{tool}": tools.why_absent(tool) for tool in tools.ABSENT},
    **{f"tool:{tool}": f"Codex has no {tool} tool" for tool in _OTHER_TOOLS.split()},
    "argument:verdict": "Codex runs no prompt or agent hooks, so nothing would ask for a verdict",
    "feature:prompt-hooks": "Codex runs no hooks of type prompt or agent",
    "feature:http-hooks": "Codex runs no hooks of type http",
    "feature:markdown-agents": "Codex does not load agents/*.md: its agents are .codex/agents/NAME.toml",
    "feature:other-permission-modes": "Codex has only default, acceptEdits, dontAsk and bypassPermissions",
}
