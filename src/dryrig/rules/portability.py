"""Codex, and differences between CLIs."""

from dryrig.core.diagnostics import Rule

NOT_PORTABLE = Rule(
    "not-portable",
    "error",
    summary="A component works under one CLI and not under another, and no other finding says why",
    fix="make the hook rely only on what both CLIs give it and read from it",
)
UNSUPPORTED = Rule(
    "unsupported",
    "warning",
    summary="The CLI lacks the feature: an event, a plugin's agents, an inline command, `.claude/`, CLAUDE.md",
    fix="do without it under this CLI, or ship a counterpart",
)
SKILL_DROPPED = Rule(
    "skill-dropped",
    "error",
    summary="A skill has no valid front matter with a `description`",
    fix="give the skill valid front matter with a `description`",
)
COMMAND_DROPPED = Rule(
    "command-dropped",
    "warning",
    summary="A command takes arguments, is a template or is too long to be made into a skill",
    fix="write the command as a skill",
)
UNSET_VARIABLE = Rule(
    "unset-variable",
    "error",
    summary="A hook's command line needs `$CLAUDE_PROJECT_DIR`, which Codex lacks, or a plugin option, which "
    "Claude Code too refuses in a hook without `args`",
    fix="give the variable a default, or do without it",
)
INSTRUCTIONS_CUT = Rule(
    "instructions-cut",
    "warning",
    summary="AGENTS.md is over 32,768 bytes",
    fix="shorten the file",
)
