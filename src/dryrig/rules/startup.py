"""Hooks and MCP servers that do not load or cannot start."""

from dryrig.core.diagnostics import Rule
from dryrig.rules import STARTUP_FAILURES

HOOK_DROPPED = Rule(
    "hook-dropped",
    "error",
    summary="The CLI does not load a malformed hook",
    fix='write the hook as {"matcher": "...", "hooks": [{"type": "command", "command": "..."}]}',
    drops="component",
    hook_loss="partial",
    unloads="hook",
)
UNKNOWN_EVENT = Rule(
    "unknown-event",
    "error",
    summary="A hook is declared for an event that does not exist",
    fix="use the exact name of an event, such as PreToolUse",
    drops="component",
    hook_loss="partial",
    unloads="hook",
)
HOOKS_NOT_WRAPPED = Rule(
    "hooks-not-wrapped",
    "error",
    summary="Events are declared outside the `hooks` object",
    fix='wrap the events in {"hooks": {...}}',
    drops="component",
    hook_loss="partial",
    unloads="hook",
)
HOOKS_DISABLED = Rule(
    "hooks-disabled",
    "warning",
    summary="A setting turns all hooks off: `disableAllHooks`, or `features.hooks` under Codex",
    fix="remove disableAllHooks",
    hook_loss="partial",
)
NEVER_FIRES = Rule(
    "never-fires",
    "error",
    summary="A hook's matcher, `if` or type fits no event",
    fix="match a tool's exact name in `matcher`, and put a permission rule in `if`",
    explains=("not-portable",),
)
MISSING_SCRIPT = Rule(
    "missing-script",
    "error",
    summary="The script of a hook or MCP server does not exist. A hook that runs it with `python3` then blocks every "
    "call",
    fix="correct the path, or ship the file",
    explains=STARTUP_FAILURES,
)
NOT_EXECUTABLE = Rule(
    "not-executable",
    "error",
    summary="The script of a hook or MCP server is not executable",
    fix="run `chmod +x` on the script, and commit the mode",
    explains=STARTUP_FAILURES,
)
CRLF_SCRIPT = Rule(
    "crlf-script",
    "error",
    summary="A script's `#!` line ends in CRLF",
    fix="save the script with LF line endings",
    explains=STARTUP_FAILURES,
)
RELATIVE_PATH = Rule(
    "relative-path",
    "error",
    summary="A plugin's script, or a file that a hook or command reads, is looked for in the user's project. This is "
    "a warning where a project's hook cannot find its script after a `cd`",
    fix='start the path with ${CLAUDE_PLUGIN_ROOT}/, or in a project with "$CLAUDE_PROJECT_DIR"/',
    explains=STARTUP_FAILURES,
)
SINGLE_QUOTED_ROOT = Rule(
    "single-quoted-root",
    "error",
    summary="The variable for the plugin's root is in single quotes, so the shell does not expand it",
    fix="put the path in double quotes",
    explains=STARTUP_FAILURES,
)
UNQUOTED_ROOT = Rule(
    "unquoted-root",
    "warning",
    summary="The variable for the plugin's root is unquoted, so the command breaks if that path contains a space",
    fix="put the path in double quotes",
    explains=("hook-path-space",),
)
NO_PLUGIN_ROOT = Rule(
    "no-plugin-root",
    "error",
    summary="A project uses `${CLAUDE_PLUGIN_ROOT}`, which only a plugin has",
    fix="outside a plugin, start the path with ${CLAUDE_PROJECT_DIR}",
    explains=STARTUP_FAILURES,
)
MCP_SERVER_DROPPED = Rule(
    "mcp-server-dropped",
    "error",
    summary="The CLI does not load an MCP server whose entry is malformed",
    fix='give the server a `command`, or a `url` with "type": "http"',
    explains=("load-error",),
    unloads="mcp",
)
MACHINE_PATH = Rule(
    "machine-path",
    "warning",
    summary="An MCP server's settings have a path that exists on one machine only, such as one in someone's home",
    fix="name the program without its folder, and start other paths with a variable such as ${HOME}",
)
MCP_FAILED = Rule(
    "mcp-failed",
    "error",
    summary="An MCP server crashes, does not answer, or lists no valid tool",
    fix="start the server's command by hand, from another folder, and correct what it reports",
)
HOOK_NEVER_STARTED = Rule(
    "hook-never-started",
    "error",
    summary="A hook's command fails before its script runs, for example because the interpreter is misspelt",
    fix="correct the command",
    explains=(*STARTUP_FAILURES, "not-portable"),
)
HOOK_PATH_SPACE = Rule(
    "hook-path-space",
    "warning",
    summary="A hook's script works only if no folder above it has a space in its name",
    fix="quote every path",
)
HOOK_MISSING_HELPER = Rule(
    "hook-missing-helper",
    "warning",
    summary="A hook needs a program or package that is neither shipped nor declared",
    fix="ship the program or package, and fail loudly without it",
)
