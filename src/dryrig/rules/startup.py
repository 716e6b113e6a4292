"""Starting a hook or an MCP server."""

from dryrig.core.diagnostics import Rule

HOOK_DROPPED = Rule(
    "hook-dropped",
    "error",
    summary="A malformed hook is left out",
    fix='write the hook as {"matcher": "...", "hooks": [{"type": "command", "command": "..."}]}',
)
UNKNOWN_EVENT = Rule(
    "unknown-event",
    "error",
    summary="No event has this name",
    fix="use the exact name of an event, such as PreToolUse",
)
HOOKS_NOT_WRAPPED = Rule(
    "hooks-not-wrapped",
    "error",
    summary="Events stand outside the `hooks` object",
    fix='wrap the events in {"hooks": {...}}',
)
HOOKS_DISABLED = Rule(
    "hooks-disabled",
    "warning",
    summary="`disableAllHooks` is set",
    fix="remove disableAllHooks",
)
NEVER_FIRES = Rule(
    "never-fires",
    "error",
    summary="Its matcher, `if` or type fits no event",
    fix="match a tool's exact name in `matcher`, and put a permission rule in `if`",
)
MISSING_SCRIPT = Rule(
    "missing-script",
    "error",
    summary="The script does not exist. Under `python3` that blocks every call",
    fix="correct the path, or ship the file",
)
NOT_EXECUTABLE = Rule(
    "not-executable",
    "error",
    summary="The script lacks its run bit",
    fix="run `chmod +x` on the script, and commit the mode",
)
CRLF_SCRIPT = Rule(
    "crlf-script",
    "error",
    summary="The `#!` line ends in CRLF",
    fix="save the script with LF line endings",
)
RELATIVE_PATH = Rule(
    "relative-path",
    "error",
    summary="A plugin's script, or a file that a hook or command reads, is looked for in the user's project. A "
    "warning where a project's hook loses its script after a `cd`",
    fix="start the path with the variable that holds the plugin's root",
)
SINGLE_QUOTED_ROOT = Rule(
    "single-quoted-root",
    "error",
    summary="Single quotes keep the root from expanding",
    fix="put the path in double quotes",
)
UNQUOTED_ROOT = Rule(
    "unquoted-root",
    "warning",
    summary="The command splits under a path with a space",
    fix="put the path in double quotes",
)
NO_PLUGIN_ROOT = Rule(
    "no-plugin-root",
    "error",
    summary="Only a plugin has `${CLAUDE_PLUGIN_ROOT}`",
    fix="outside a plugin, start the path with the variable that holds the project's root",
)
MCP_SERVER_DROPPED = Rule(
    "mcp-server-dropped",
    "error",
    summary="A server's entry is malformed",
    fix='give the server a `command`, or a `url` with "type": "http"',
)
MCP_FAILED = Rule(
    "mcp-failed",
    "error",
    summary="A server crashes, stays silent, or lists no valid tool",
    fix="start the server's command by hand, from another folder, and correct what it reports",
)
HOOK_NEVER_STARTED = Rule(
    "hook-never-started",
    "error",
    summary="The hook's command fails before its script runs, as with a misspelt interpreter",
    fix="Correct the command",
)
HOOK_PATH_SPACE = Rule(
    "hook-path-space",
    "warning",
    summary="The script works only while no folder above it has a space",
    fix="Quote every path",
)
HOOK_MISSING_HELPER = Rule(
    "hook-missing-helper",
    "warning",
    summary="It needs a program or package that is neither shipped nor declared",
    fix="Ship it, and fail loudly without it",
)
