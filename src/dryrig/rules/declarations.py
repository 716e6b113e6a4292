"""Permission rules, instructions, mods, status lines and output styles."""

from dryrig.core.diagnostics import Rule

RULE_MISSES = Rule(
    "rule-misses",
    "warning",
    summary="A permission rule does not decide the call that it evidently means, as with `Read(/etc/**)`, which is "
    "inside the project. It is an error if a run shows that a deny or ask rule can never apply",
    fix="rewrite the rule, and test it in a `permissions` case",
)
RULE_OVERRIDDEN = Rule(
    "rule-overridden",
    "warning",
    summary="A stricter permission rule covers the same call, and wins however specific the other is",
    fix="narrow the stricter rule, or remove the one that it overrides",
)
RULE_TOO_NARROW = Rule(
    "rule-too-narrow",
    "note",
    summary="A permission rule works, but not on a call that it probably means too, such as its command with an "
    "argument",
    fix="widen the rule if it is meant to cover that call",
)
INSTRUCTIONS_LOST = Rule(
    "instructions-lost",
    "warning",
    summary="An instruction file, an import or a scoped rule does not reach the model",
    fix="move its text into a file that loads",
)
INSTRUCTIONS_UNSCOPED = Rule(
    "instructions-unscoped",
    "warning",
    summary="Instructions that are meant for some files are sent in every session",
    fix="list the files as quoted globs under `paths`, in front matter that starts on the first line",
)
UNMATCHED_GLOB = Rule(
    "unmatched-glob",
    "warning",
    summary="A glob in a rule's `paths` matches no file of the project",
    fix="correct the glob; it starts at the folder that holds .claude/",
)
UNKNOWN_SCRIPT = Rule(
    "unknown-script",
    "warning",
    summary="Instructions tell the model to run a package script or a make target that the project does not have",
    fix="correct the name, or add the script",
)
MOD_FAILED = Rule(
    "mod-failed",
    "error",
    summary="A mod does not load, or one of its hooks throws, so the CLI goes on without it. It is a warning if the "
    "mod refuses too late, or never acts and reads a field that its events lack",
    fix="correct the mod, and test it in an agent case",
)
STATUS_LINE_FAILED = Rule(
    "status-line-failed",
    "error",
    summary="A status line's command fails. It is a warning if it prints nothing, or prints a missing value",
    fix="make the command print a line and exit with 0",
)
UNKNOWN_OUTPUT_STYLE = Rule(
    "unknown-output-style",
    "warning",
    summary="`outputStyle` names no style that loads, so the default applies",
    fix="write the `name` in the style's front matter, in the same letter case",
)
