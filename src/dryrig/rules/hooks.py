"""What a hook does."""

from dryrig.core.diagnostics import Rule

HOOK_CRASHED = Rule(
    "hook-crashed",
    "error",
    summary="A hook fails on an ordinary input",
    fix="correct the error; run_hook reproduces it with this event",
    explains=("not-portable",),
)
HOOK_HIDDEN_ERROR = Rule(
    "hook-hidden-error",
    "warning",
    summary="A hook catches or silences its own error, and then does nothing",
    fix="correct the error, and print what the handler catches on stderr",
)
HOOK_TIMED_OUT = Rule(
    "hook-timed-out",
    "warning",
    summary="A hook runs longer than its `timeout`, so the CLI discards its output",
    fix="make the hook faster, or raise its timeout, which is in seconds",
)
HOOK_UNKNOWN_FIELD = Rule(
    "hook-unknown-field",
    "error",
    summary="A hook reads a field that its events do not have",
    fix="read a field that the event has, or move the hook to an event that has this one",
    explains=("hook-misreads-input", "not-portable"),
)
HOOK_UNKNOWN_VARIABLE = Rule(
    "hook-unknown-variable",
    "error",
    summary="A hook reads an environment variable that the CLI does not set",
    fix="read the JSON on stdin, or move the hook to an event that sets the variable",
    explains=("hook-misreads-input", "not-portable"),
)
HOOK_INPUT_UNREAD = Rule(
    "hook-input-unread",
    "warning",
    summary="A hook never gets its event, for example because it reads stdin twice",
    fix="read the event as JSON from stdin, once",
    explains=("hook-misreads-input", "hook-hidden-error", "hook-crashed"),
)
HOOK_MISREADS_INPUT = Rule(
    "hook-misreads-input",
    "error",
    summary="A hook acts only on an event in a form that the CLI never sends",
    fix="expect the event in the form that the CLI sends",
    explains=("not-portable",),
)
HOOK_DEAD_BRANCH = Rule(
    "hook-dead-branch",
    "error",
    summary="The input that a branch is written for cannot reach it: a value is tested in quotes or in lower case, a "
    "pattern is taken as plain text or has lost a backslash or a comma, its state is never found again, or "
    "nothing calls or awaits the code",
    fix="correct the test, or call the code",
)
HOOK_GARBLED_TEXT = Rule(
    "hook-garbled-text",
    "warning",
    summary="What a hook says or saves has `[object Object]`, a placeholder or nothing where a value should be",
    fix="put the value into the text",
)
HOOK_FRAGILE = Rule(
    "hook-fragile",
    "warning",
    summary="A hook's effect is lost when its input has quotes, several lines, a space in a path or optional fields",
    fix="parse the event as JSON, and build the answer with a JSON library",
)
HOOK_ANSWER_DISCARDED = Rule(
    "hook-answer-discarded",
    "error",
    summary="The end of a hook's command line, such as `|| true`, `| tee`, `>/dev/null` or `&`, discards its result",
    fix="end the command line with the script, so that the CLI gets its status and output",
)
HOOK_BLOCK_IGNORED = Rule(
    "hook-block-ignored",
    "error",
    summary="A hook tries to block in a way that the CLI ignores, such as exit status 1, a wrong key, or text around "
    "its JSON",
    fix="exit with status 2, or print only a valid denial",
    explains=("hook-block-ignored", "not-portable"),
)
HOOK_REASON_LOST = Rule(
    "hook-reason-lost",
    "warning",
    summary="A hook blocks, but neither the model nor the user gets its reason",
    fix="print the reason on stderr",
)
HOOK_TOO_LATE = Rule(
    "hook-too-late",
    "warning",
    summary="A hook tries to block a tool call that has already run",
    fix="declare the hook for the event before the call, such as PreToolUse",
)
HOOK_BLOCKS_EVERYTHING = Rule(
    "hook-blocks-everything",
    "warning",
    summary="A hook also blocks harmless calls",
    fix="exit with status 0 and no output when the hook has no objection",
)
HOOK_APPROVES_EVERYTHING = Rule(
    "hook-approves-everything",
    "warning",
    summary="A hook answers `allow` by default, or for any command that follows a harmless one, so nobody is asked",
    fix='print nothing when the hook has no objection; "allow" skips the permission prompt',
)
HOOK_STOP_LOOP = Rule(
    "hook-stop-loop",
    "error",
    summary="A hook blocks the agent from stopping again and again",
    fix="exit with status 0 when stop_hook_active is true in the event",
)
HOOK_CONTEXT_LOST = Rule(
    "hook-context-lost",
    "error",
    summary="A hook's text for the model never reaches the model, or arrives too late",
    fix="print additionalContext inside hookSpecificOutput",
    explains=("not-portable",),
)
HOOK_CONTEXT_CUT = Rule(
    "hook-context-cut",
    "error",
    summary="A hook's context is over the CLI's limit. Claude Code cuts more than 10,000 characters to 2,000",
    fix="shorten the context",
)
HOOK_OUTPUT_IGNORED = Rule(
    "hook-output-ignored",
    "warning",
    summary="Some other part of a hook's output has no effect",
    fix="use the form that the finding suggests",
)
