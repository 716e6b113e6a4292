"""Skills, commands and agents."""

from dryrig.core.diagnostics import Rule
from dryrig.rules import STARTUP_FAILURES

NO_DESCRIPTION = Rule(
    "no-description",
    "error",
    summary="A component has no description, so the model is not offered it or cannot tell what it is for",
    fix="add a `description` that says when to use it",
)
HIDDEN = Rule(
    "hidden",
    "warning",
    summary="A skill's description is written for the model, but `disable-model-invocation` hides the skill from the "
    "model",
    fix="remove disable-model-invocation if the model is meant to choose it",
)
NOT_OFFERED = Rule(
    "not-offered",
    "warning",
    summary="A skill or command loads, but is missing from the list that the model chooses from",
    fix="give it a unique name and a `description`",
)
DESCRIPTION_CUT = Rule(
    "description-cut",
    "warning",
    summary="The model sees only the start of a description, because it is too long or has an unquoted `#`, or sees "
    "only names once the list of skills is full",
    fix="shorten the description, and put the words that should trigger it first",
)
BAD_NAME = Rule(
    "bad-name",
    "warning",
    summary="A component's name contains a space, so `/name` cannot call it",
    fix="use letters, digits and hyphens in the name",
)
AGENT_DROPPED = Rule(
    "agent-dropped",
    "error",
    summary="A project's agent does not load, usually because it lacks `name` or `description`",
    fix="give the agent a `name` and a `description` in its front matter",
    drops="component",
    unloads="agent",
)
CALL_FAILED = Rule(
    "call-failed",
    "error",
    summary="Calling a component fails, as it does for an agent none of whose `tools` exists",
    fix="correct what the CLI names; tool names are case-sensitive",
)
BODY_LOST = Rule(
    "body-lost",
    "error",
    summary="Calling a component succeeds, but the model receives other text, such as that of a workflow with the "
    "same name",
    fix="rename the component, in case something with the same name takes its place",
)
EMPTY_BODY = Rule(
    "empty-body",
    "warning",
    summary="A component has no text below its front matter",
    fix="write the instructions below the closing ---",
)
UNKNOWN_TOOL = Rule(
    "unknown-tool",
    "warning",
    summary="A tool name matches no tool, because of its letter case or because a plugin's MCP tool lacks the prefix "
    "`plugin_NAME_`",
    fix="use the tool's exact name; names are case-sensitive",
    explains=("call-failed", "setting-skipped"),
)
UNKNOWN_MODEL = Rule(
    "unknown-model",
    "warning",
    summary="A component's `model` is neither an alias nor a Claude model, and is sent to the API as written",
    fix="use sonnet, opus, haiku, inherit or a full model id",
)
UNKNOWN_SKILL = Rule(
    "unknown-skill",
    "warning",
    summary="An agent preloads a skill, or a text tells the model to call one, that is missing or hidden",
    fix="correct the name, or ship the skill",
)
UNKNOWN_AGENT = Rule(
    "unknown-agent",
    "warning",
    summary="A skill forks an agent that is not loaded, or its text names such an agent as `subagent_type`",
    fix="name a plugin's agent as PLUGIN:AGENT",
    explains=("unknown-agent", "call-failed"),
)
MISSING_FILE = Rule(
    "missing-file",
    "warning",
    summary="A component's text, an `@` import or a hook refers to a file of its own that does not exist",
    fix="correct the path, or ship the file",
    explains=("inline-command-failed",),
)
UNEXPANDED_VARIABLE = Rule(
    "unexpanded-variable",
    "warning",
    summary="A variable such as `$CLAUDE_PLUGIN_ROOT` or `{{args}}` is not expanded in a component's text, a hook's "
    "`args` or a value of `env` in the settings. Under Codex, this includes any `${NAME}` in an MCP server's "
    "settings",
    fix="write the variable in braces, or $ARGUMENTS for a command's arguments",
    explains=STARTUP_FAILURES,
)
ARGUMENT_LOST = Rule(
    "argument-lost",
    "warning",
    summary="A skill or command counts its arguments from `$1`, or never uses one that its `argument-hint` promises",
    fix="write $0 for the first argument, or $ARGUMENTS for all of them",
)
TEXT_REPLACED = Rule(
    "text-replaced",
    "warning",
    summary="A dollar sign and a number that are meant as text, as in a price or in awk, are replaced by an argument",
    fix="put a backslash before the dollar sign",
)
TOOL_NOT_OFFERED = Rule(
    "tool-not-offered",
    "warning",
    summary="The model is not offered a tool that an MCP server lists, or that an agent's text tells it to call",
    fix="correct the tool's definition, or add the tool to the agent's `tools`",
    explains=("tool-not-offered",),
)
NEEDS_APPROVAL = Rule(
    "needs-approval",
    "note",
    summary="The model can start a skill only with the user's approval, so a headless run denies the call",
    fix="in a headless run, allow Skill(NAME)",
)
INLINE_COMMAND_REFUSED = Rule(
    "inline-command-refused",
    "warning",
    summary="An inline `!` command is not approved, so the skill or command never expands. This is an error if a run "
    "shows that no rule for one command can approve it",
    fix="add a rule that covers the command to `allowed-tools`, such as Bash(git status *)",
    explains=("inline-command-refused",),
)
INLINE_COMMAND_FAILED = Rule(
    "inline-command-failed",
    "error",
    summary="An inline `!` command has a syntax error, or its script cannot start",
    fix="correct the command, or ship the script that it runs and make it executable",
)
