"""Skills, commands and agents."""

from dryrig.core.diagnostics import Rule

NO_DESCRIPTION = Rule(
    "no-description",
    "error",
    summary="The model is not offered it, or cannot tell its use",
    fix="add a `description` that says when to use it",
)
HIDDEN = Rule(
    "hidden",
    "warning",
    summary="Its description is written for the model, but `disable-model-invocation` hides it",
    fix="remove disable-model-invocation if the model is meant to choose it",
)
NOT_OFFERED = Rule(
    "not-offered",
    "warning",
    summary="It loads, but is missing from the model's list",
    fix="give it a name of its own and a `description`",
)
DESCRIPTION_CUT = Rule(
    "description-cut",
    "warning",
    summary="The model sees only the start of a description, or only names once the list is full",
    fix="shorten the description, and put the words that should trigger it first",
)
BAD_NAME = Rule(
    "bad-name",
    "warning",
    summary="Its name has a space, so `/name` cannot call it",
    fix="use letters, digits and hyphens in the name",
)
AGENT_DROPPED = Rule(
    "agent-dropped",
    "error",
    summary="A project's agent lacks `name` or `description`",
    fix="give the agent a `name` and a `description` in its front matter",
)
CALL_FAILED = Rule(
    "call-failed",
    "error",
    summary="Calling it fails, as for an agent none of whose `tools` exists",
    fix="correct what the CLI names; tool names are case-sensitive",
)
BODY_LOST = Rule(
    "body-lost",
    "error",
    summary="The call succeeds, but other text reaches the model, such as a workflow's of the same name",
    fix="rename it, in case something of the same name takes its place",
)
EMPTY_BODY = Rule(
    "empty-body",
    "warning",
    summary="It has no text below its header",
    fix="write the instructions below the closing ---",
)
UNKNOWN_TOOL = Rule(
    "unknown-tool",
    "warning",
    summary="A tool's name matches nothing: wrong case, or a plugin's MCP tool without `plugin_NAME_`",
    fix="use the tool's exact name; names are case-sensitive",
)
UNKNOWN_MODEL = Rule(
    "unknown-model",
    "warning",
    summary="`model` is no alias or Claude model, and goes to the API as written",
    fix="use sonnet, opus, haiku, inherit or a full model id",
)
UNKNOWN_SKILL = Rule(
    "unknown-skill",
    "warning",
    summary="An agent preloads a skill that the source lacks",
    fix="correct the name, or ship the skill",
)
UNKNOWN_AGENT = Rule(
    "unknown-agent",
    "warning",
    summary="A skill forks, or its text names as `subagent_type`, an agent that is not loaded",
    fix="name a plugin's agent as PLUGIN:AGENT",
)
MISSING_FILE = Rule(
    "missing-file",
    "warning",
    summary="Its text, an `@` import or a hook refers to a file of its own that is not there",
    fix="correct the path, or ship the file",
)
UNEXPANDED_VARIABLE = Rule(
    "unexpanded-variable",
    "warning",
    summary="`$CLAUDE_PLUGIN_ROOT` or `{{args}}` in its text, in a hook's `args`, or in a value of the settings' "
    "`env`, is not filled in",
    fix="write the variable in braces",
)
INLINE_COMMAND_REFUSED = Rule(
    "inline-command-refused",
    "warning",
    summary="An inline `!` command is not approved, so the text never expands",
    fix="add a rule that covers the command to `allowed-tools`, such as Bash(git status *)",
)
INLINE_COMMAND_FAILED = Rule(
    "inline-command-failed",
    "error",
    summary="An inline `!` command has a syntax error, or its script cannot start",
    fix="correct the command, or ship the script that it runs, with its run bit",
)
