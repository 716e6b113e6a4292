"""What a hook does."""

from dryrig.core.diagnostics import Rule

HOOK_CRASHED = Rule(
    "hook-crashed",
    "error",
    summary="It fails on an ordinary input",
    fix="Correct the error",
)
HOOK_HIDDEN_ERROR = Rule(
    "hook-hidden-error",
    "warning",
    summary="It catches its own mistake, and then does nothing",
    fix="Correct it, and report what is caught",
)
HOOK_TIMED_OUT = Rule(
    "hook-timed-out",
    "warning",
    summary="It outlasts its `timeout`, so its answer is discarded",
    fix="Make it faster, or raise the limit",
)
HOOK_UNKNOWN_FIELD = Rule(
    "hook-unknown-field",
    "error",
    summary="It reads a field that its events do not have",
    fix="Read the field suggested",
)
HOOK_UNKNOWN_VARIABLE = Rule(
    "hook-unknown-variable",
    "error",
    summary="It reads a variable that Claude Code does not set",
    fix="Read the JSON on stdin",
)
HOOK_INPUT_UNREAD = Rule(
    "hook-input-unread",
    "warning",
    summary="It reads its event in a way that finds nothing",
    fix="Parse stdin, once",
)
HOOK_MISREADS_INPUT = Rule(
    "hook-misreads-input",
    "error",
    summary="It acts only on an event of a form that never comes",
    fix="Expect the real form",
)
HOOK_DEAD_BRANCH = Rule(
    "hook-dead-branch",
    "error",
    summary="A slip keeps a branch from running, as a mended copy shows: `jq` without `-r`, `grep` without `-E`, "
    "a quoted pattern, a lost backslash, input in another case than its patterns, a status that stays in "
    "a function, a `main` that is never called",
    fix="Make the change given",
)
HOOK_ANSWER_DISCARDED = Rule(
    "hook-answer-discarded",
    "error",
    summary="The end of its command line, such as `|| true`, `| tee`, `>/dev/null` or `&`, throws its answer away",
    fix="End the line with the script",
)
HOOK_BLOCK_IGNORED = Rule(
    "hook-block-ignored",
    "error",
    summary="It means to block, with exit 1, a wrong key or text around its JSON",
    fix="Exit 2, or print only a valid deny",
)
HOOK_REASON_LOST = Rule(
    "hook-reason-lost",
    "warning",
    summary="It blocks, but its reason goes nowhere",
    fix="Print it on stderr",
)
HOOK_TOO_LATE = Rule(
    "hook-too-late",
    "warning",
    summary="It refuses a call that has already run",
    fix="Use PreToolUse",
)
HOOK_BLOCKS_EVERYTHING = Rule(
    "hook-blocks-everything",
    "warning",
    summary="It refuses harmless calls too",
    fix="Exit 0 where it has no objection",
)
HOOK_APPROVES_EVERYTHING = Rule(
    "hook-approves-everything",
    "warning",
    summary="Its `allow` skips the permission prompt for every other call",
    fix="Print nothing instead",
)
HOOK_STOP_LOOP = Rule(
    "hook-stop-loop",
    "error",
    summary="It refuses the stop again and again",
    fix="Exit 0 when `stop_hook_active` is true",
)
HOOK_CONTEXT_LOST = Rule(
    "hook-context-lost",
    "error",
    summary="Text meant for the model never reaches it, or comes too late",
    fix="Print `additionalContext` inside `hookSpecificOutput`",
)
HOOK_CONTEXT_CUT = Rule(
    "hook-context-cut",
    "error",
    summary="Context over 10,000 characters is cut to 2,000",
    fix="Shorten it",
)
HOOK_OUTPUT_IGNORED = Rule(
    "hook-output-ignored",
    "warning",
    summary="Some other part of its answer has no effect",
    fix="Use the form suggested",
)
