"""Codex, and differences between CLIs."""

from dryrig.core.diagnostics import Rule
from dryrig.rules import STARTUP_FAILURES

NOT_PORTABLE = Rule(
    "not-portable",
    "error",
    summary="A component works under one CLI and not under another, and no other finding says why",
    fix="make the hook rely only on input and output that both CLIs support",
)
UNSUPPORTED = Rule(
    "unsupported",
    "warning",
    summary="The CLI lacks a feature that is used: an event, a plugin's agents, an inline command, `.claude/` or "
    "CLAUDE.md",
    fix="do without it under this CLI, or ship a counterpart",
    drops="component",
)
SKILL_DROPPED = Rule(
    "skill-dropped",
    "error",
    summary="Codex does not load a skill that has no valid front matter with a `description`",
    fix="give the skill valid front matter with a `description`",
    drops="component",
    unloads="skill",
)
COMMAND_DROPPED = Rule(
    "command-dropped",
    "warning",
    summary="Codex cannot convert a command to a skill, because it takes arguments, is a template or is too long",
    fix="write the command as a skill",
    drops="component",
    unloads="command",
)
UNSET_VARIABLE = Rule(
    "unset-variable",
    "error",
    summary="A hook's command line needs `$CLAUDE_PROJECT_DIR`, which Codex does not set, or a plugin option, which "
    "Claude Code also rejects in a hook without `args`",
    fix="give the variable a default, or do without it",
    explains=(*STARTUP_FAILURES, "hook-unknown-variable", "not-portable"),
)
INSTRUCTIONS_CUT = Rule(
    "instructions-cut",
    "warning",
    summary="Codex reads only the first 32,768 bytes of AGENTS.md",
    fix="shorten the file",
)
