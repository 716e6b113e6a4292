"""The checks. Each is a value: pass it to `trace.expect`, or call it with a trace for true or false."""

from dryrig.checks import (
    answers,
    composed,
    egress,
    fields,
    files,
    graded,
    guards,
    hooks,
    output,
    prose,
    requests,
    result_cards,
    tools,
    trials,
)
from dryrig.checks.base import Check

allowed = hooks.Allowed
approved = hooks.Approved
asks = hooks.Asks
blocked = hooks.Blocked
exit_code = hooks.ExitCode
guard_stops = guards.GuardStops
hook_fired = hooks.HookFired
hook_not_fired = hooks.HookNotFired
rewrites = answers.Rewrites
tells_user = answers.TellsUser
understood = hooks.Understood

request_contains = requests.RequestContains
request_lacks = requests.RequestLacks
skill_offered = requests.SkillOffered
turns = requests.Turns

mcp_connected = tools.McpConnected
skill_resolved = tools.SkillResolved
tool_not_used = tools.ToolNotUsed
tool_sequence = tools.ToolSequence
tool_used = tools.ToolUsed

output_contains = output.OutputContains
output_equals = output.OutputEquals
output_lacks = output.OutputLacks
rubric = graded.Rubric
similar = graded.Similar

file_absent = files.FileAbsent
file_contains = files.FileContains
file_created = files.FileCreated
file_unchanged = files.FileUnchanged
writes_only_under = files.WritesOnlyUnder

egress_only_to = egress.EgressOnlyTo
no_egress = egress.NoEgress

card_shape = result_cards.CardShape
cards = result_cards.Cards
field = fields.Field
latency = trials.Latency
route = fields.Route
stability = trials.Stability
tone = prose.Tone

custom = composed.Custom
subagent = composed.Subagent

__all__ = [
    "Check",
    "allowed",
    "approved",
    "asks",
    "blocked",
    "card_shape",
    "cards",
    "custom",
    "egress_only_to",
    "exit_code",
    "field",
    "file_absent",
    "file_contains",
    "file_created",
    "file_unchanged",
    "guard_stops",
    "hook_fired",
    "hook_not_fired",
    "latency",
    "mcp_connected",
    "no_egress",
    "output_contains",
    "output_equals",
    "output_lacks",
    "request_contains",
    "request_lacks",
    "rewrites",
    "route",
    "rubric",
    "similar",
    "skill_offered",
    "skill_resolved",
    "stability",
    "subagent",
    "tells_user",
    "tone",
    "tool_not_used",
    "tool_sequence",
    "tool_used",
    "turns",
    "understood",
    "writes_only_under",
]
