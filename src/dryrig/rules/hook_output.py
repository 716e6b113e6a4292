"""Parts of a hook's output that have no effect. Their codes are the values of `HookEffect.lost_codes`."""

from dryrig.core.diagnostics import Rule

# The form of the output
INVALID_OUTPUT = Rule(
    "invalid-output", "error", "The CLI discards output that is not valid JSON or breaks its schema", loses=("json",)
)
VOID_OUTPUT = Rule("void-output", "note", "The CLI discards an invalid answer that holds no decision and no text")
TEXT_AROUND_JSON = Rule(
    "text-around-json",
    "error",
    "Other text on stdout makes the CLI read the JSON as plain text",
    fix="print only the JSON and send logs to stderr",
    loses=("json",),
)
UNFINISHED_JSON = Rule(
    "unfinished-json", "error", "The JSON on stdout is cut off", fix="print one whole object", loses=("json",)
)
JSON_ON_STDERR = Rule(
    "json-on-stderr", "error", "The answer is printed on stderr", fix="print it on stdout", loses=("json",)
)

# Keys that the CLI does not read
IGNORED_VERDICT = Rule(
    "ignored-verdict", "error", "A decision has the wrong key, or is in the wrong place", loses=("decision",)
)
IGNORED_CONTEXT = Rule(
    "ignored-context", "error", "The key for context is misspelt, or is in the wrong place", loses=("context",)
)
IGNORED_ANSWER = Rule(
    "ignored-answer",
    "error",
    "A rewrite or a nested answer is misspelt, or is in the wrong place",
    loses=("decision", "other"),
)
IGNORED_REASON = Rule(
    "ignored-reason", "warning", "The key for a reason is misspelt, or is in the wrong place", loses=("reason",)
)
IGNORED_TEXT = Rule(
    "ignored-text", "warning", "Text is given under a key that the CLI does not read", loses=("reason", "text")
)
LONE_REASON = Rule("lone-reason", "warning", "A reason is given without a decision", loses=("decision",))

# Exit statuses and streams
EXIT_STATUS = Rule("exit-status", "warning", "The hook fails with a status that does not block")
OUTPUT_WITH_FAILURE = Rule(
    "output-with-failure",
    "error",
    "JSON is ignored because of the exit status",
    fix="exit with status 0",
    loses=("decision", "context"),
)
STDOUT_WITH_FAILURE = Rule(
    "stdout-with-failure",
    "warning",
    "Plain text is dropped because of the exit status",
    fix="exit with status 0",
    loses=("text",),
)
STDOUT_UNREAD = Rule(
    "stdout-unread", "warning", "JSON is ignored when the exit status blocks", fix="say all of it on stderr"
)
REASON_ON_STDOUT = Rule(
    "reason-on-stdout",
    "warning",
    "The reason for a block is printed on stdout",
    fix="print the reason on stderr",
    loses=("reason",),
)
STDERR_WITH_JSON = Rule(
    "stderr-with-json",
    "warning",
    "The JSON blocks, but the reason is on stderr",
    fix="put the reason in the JSON",
    loses=("reason",),
)
PLAIN_STDOUT = Rule("plain-stdout", "note", "Plain stdout does not reach the model on this event")
UNREAD_STDERR = Rule("unread-stderr", "note", "Nobody sees the stderr of a hook that succeeds")
TIMEOUT = Rule(
    "timeout",
    "warning",
    "The hook times out, so its output is discarded",
    fix="make the hook faster or raise its timeout",
)

# Decisions
CANNOT_BLOCK = Rule(
    "cannot-block", "warning", "The hook tries to block an event that cannot be blocked in that way", loses=("block",)
)
TOO_LATE = Rule(
    "too-late", "note", "The hook objects to a call that has already run", fix="to stop a call use PreToolUse"
)
BLOCK_WITHOUT_REASON = Rule(
    "block-without-reason", "error", "The CLI ignores a block that has no reason", loses=("block",)
)
BLOCK_FORGIVEN = Rule(
    "block-forgiven", "error", "The CLI mistakes the block for a missing script, and ignores it", loses=("block",)
)
ASK_IGNORED = Rule("ask-ignored", "error", "The CLI does not let a hook ask the user", loses=("block",))
APPROVAL_IGNORED = Rule(
    "approval-ignored", "warning", "The CLI does not accept an approval in this form", loses=("other",)
)
BAD_REWRITE = Rule("bad-rewrite", "error", "The CLI rejects the rewritten input or output of a tool", loses=("other",))
OVERRULED = Rule("overruled", "note", "Another hook's answer, or a permission rule, takes precedence")

# Ending the turn
HALT_IGNORED = Rule("halt-ignored", "warning", "The hook cannot end the turn on this event", loses=("other",))
HALT_VOIDS = Rule(
    "halt-voids", "error", "Asking to end the turn makes the CLI discard the whole answer", loses=("block",)
)
HALT_OVERRULES = Rule(
    "halt-overrules", "warning", "Ending the turn cancels the hook's own block or text", loses=("other",)
)
HALT_TOO_LATE = Rule("halt-too-late", "error", "The turn ends only after the tool has run", loses=("block",))

# Text for the model
CONTEXT_UNDELIVERED = Rule(
    "context-undelivered", "error", "The CLI does not deliver the context to the model", loses=("context",)
)
CONTEXT_TOO_LONG = Rule("context-too-long", "warning", "The model gets only a part of the text", fix="shorten it")
CONTEXT_WITH_BLOCKED_PROMPT = Rule(
    "context-with-blocked-prompt",
    "warning",
    "The hook blocks the request that would carry its context",
    fix="give one or the other",
)
SYSTEM_MESSAGE = Rule("system-message", "note", "The hook's only text is a message for the user")
NOT_CARRIED = Rule("not-carried", "warning", "No request to the model contained the hook's text")

# Hooks that run in the background
_WAIT = 'remove "async" so that the CLI waits for the hook'
ASYNC_VERDICT = Rule("async-verdict", "error", "An async hook tries to decide", fix=_WAIT, loses=("block",))
ASYNC_CONTEXT = Rule("async-context", "note", "An async hook's text reaches only a later request", fix=_WAIT)
ASYNC_STDOUT = Rule("async-stdout", "note", "An async hook's plain stdout is dropped", fix=_WAIT)
ASYNC_UNFINISHED = Rule("async-unfinished", "note", "The run ended before an async hook did")
