"""`COMPONENTS`: how the audit reviews, invokes and recognises components under Claude Code."""

from dryrig.agents.clis.claude.components import invocations, lints, observations, servers, stray_files
from dryrig.agents.clis.claude.layout.manifest import dependencies
from dryrig.agents.components import ComponentSupport, ReviewRules

_KNOWN_TOOLS = """
    Agent Artifact AskUserQuestion Bash BashOutput CronCreate CronDelete CronList Edit EnterPlanMode EnterWorktree
    ExitPlanMode ExitWorktree Glob Grep KillBash KillShell LS LSP ListAgents ListMcpResourcesTool Monitor MultiEdit
    NotebookEdit NotebookRead PowerShell PushNotification Read ReadMcpResourceTool RemoteTrigger ReportFindings
    ScheduleWakeup SendMessage Skill SlashCommand StructuredOutput Task TaskCreate TaskGet TaskList TaskOutput TaskStop
    TaskUpdate TeamCreate TeamDelete TodoRead TodoWrite ToolSearch WebFetch WebSearch Workflow Write
"""
_SKILL_TOOL_KEYS = ("allowed-tools", "disallowed-tools", "disallowedTools")

COMPONENTS = ComponentSupport(
    review=ReviewRules(
        expands_variables=True,
        tools=tuple(_KNOWN_TOOLS.split()),
        former_tools={"MultiEdit": "Edit", "SlashCommand": "Skill", "NotebookRead": "Read", "LS": "Glob"},
        foreign_tools={
            **dict.fromkeys(("shell", "terminal", "runcommand", "runshellcommand", "execute"), "Bash"),
            **dict.fromkeys(("readfile", "view"), "Read"),
            **dict.fromkeys(("writefile", "createfile"), "Write"),
            **dict.fromkeys(("editfile", "strreplace"), "Edit"),
        },
        tool_keys={"agent": ("tools", "disallowedTools"), "skill": _SKILL_TOOL_KEYS, "command": _SKILL_TOOL_KEYS},
        model_aliases=("inherit", "default", "best", "fable", "opus", "opusplan", "sonnet", "haiku"),
        model_ids=r"claude-\S+$|^arn:|\$",
        built_in_agents=("claude", "Explore", "general-purpose", "Plan", "statusline-setup", "claude-code-guide"),
        component_lints=(
            lints.check_description,
            lints.check_preloads,
            lints.check_fork,
            lints.check_calls,
            lints.check_skill_calls,
        ),
        plugin_lints=(
            lints.check_name,
            lints.check_approval,
            lints.check_options,
            servers.check_commands,
            stray_files.check_unexpanded_paths,
            lints.check_hooks_on_own_servers,
            lints.check_matchers,
            stray_files.check_what_is_not_installed,
            stray_files.check_undeclared_files,
            stray_files.check_relative_scripts,
        ),
    ),
    invocations=invocations.plan,
    run_arguments=invocations.run_arguments,
    server_arguments=invocations.server_arguments,
    observe=observations.observe,
    observe_session=observations.observe_session,
    context_sizes=observations.context_sizes,
    observe_server=servers.observe_server,
    calls_per_run=100,
    runs_when_empty=True,
    needs_repository=True,
    own_paths=(".git/", ".claude/worktrees/"),
    dependencies=dependencies,
    is_harmless=observations.is_harmless,
)
