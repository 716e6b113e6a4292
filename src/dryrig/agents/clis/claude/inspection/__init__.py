"""`COMPONENTS`: how the audit reviews, invokes and recognises components under Claude Code."""

from dryrig.agents.clis.claude.inspection import invocations, lints, observations, session, stray_files
from dryrig.agents.clis.claude.loader.manifest import dependencies
from dryrig.agents.inspection import ComponentDialect, ReviewRules

_SKILL_TOOL_KEYS = ("allowed-tools", "disallowed-tools", "disallowedTools")

COMPONENTS = ComponentDialect(
    review=ReviewRules(
        expands_variables=True,
        tools=lints.TOOLS,
        tool_keys={"agent": ("tools", "disallowedTools"), "skill": _SKILL_TOOL_KEYS, "command": _SKILL_TOOL_KEYS},
        model_aliases=("inherit", "default", "best", "fable", "opus", "opusplan", "sonnet", "haiku"),
        model_ids=r"claude-\S+$|^arn:|\$",
        built_in_agents=lints.BUILT_IN_AGENTS,
        component_lints=(lints.check_description, lints.check_preloads, lints.check_fork, lints.check_placeholders),
        plugin_lints=(
            lints.check_options,
            stray_files.check_unexpanded_paths,
            lints.check_hooks_on_own_servers,
            lints.check_matchers,
            lints.check_permission_rules,
            stray_files.check_what_is_not_installed,
            stray_files.check_undeclared_files,
            stray_files.check_relative_scripts,
        ),
    ),
    invocations=invocations.plan,
    run_arguments=invocations.run_arguments,
    observe=observations.observe,
    observe_session=session.observe_session,
    context_sizes=session.context_sizes,
    server_status=session.server_status,
    calls_per_run=100,
    runs_when_empty=True,
    needs_repository=True,
    own_paths=(".git/", ".claude/worktrees/"),
    dependencies=dependencies,
    is_harmless=session.is_harmless,
)
