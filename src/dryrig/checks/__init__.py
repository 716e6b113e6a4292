"""The checks. Each is a value: pass it to `trace.expect`, or call it with a trace to get true or false.

Wherever a check takes text, it looks for that text literally. For a pattern, pass `re.compile(...)`, or
`{regex: ...}` in a case file.

To add a check, subclass `Check` in the module for its subject, under `agents/`, `pipelines/` or `general/`, and export
it here. Its docstring is its entry in the reference.
"""

from dryrig.checks.agents.components import McpConnected, SkillOffered, SkillResolved
from dryrig.checks.agents.context import ContextBudget
from dryrig.checks.agents.egress import EgressOnlyTo, NoEgress
from dryrig.checks.agents.files import FileAbsent, FileContains, FileCreated, FileUnchanged, WritesOnlyUnder
from dryrig.checks.agents.guards import GuardStops
from dryrig.checks.agents.hook_decisions import Allowed, Approved, Asks, Blocked, Rewrites, TellsUser
from dryrig.checks.agents.hooks import ExitCode, HookFired, HookNotFired, Understood
from dryrig.checks.agents.permissions import HasPermission
from dryrig.checks.agents.pins import Pinned
from dryrig.checks.agents.programs import ProgramCalled, ProgramNotCalled
from dryrig.checks.agents.requests import RequestContains, RequestLacks, Turns
from dryrig.checks.agents.tools import ToolNotUsed, ToolSequence, ToolUsed
from dryrig.checks.framework.base import REGISTRY
from dryrig.checks.framework.base import Check as Check
from dryrig.checks.general.composed import Custom, Subagent, Turn
from dryrig.checks.general.graded import Rubric, Similar
from dryrig.checks.general.output import OutputContains, OutputEquals, OutputLacks
from dryrig.checks.general.trials import Latency, Stability
from dryrig.checks.pipelines.cards import Cards, CardShape
from dryrig.checks.pipelines.fields import Field, Route
from dryrig.checks.pipelines.tone import Tone

# Hooks
allowed = Allowed
approved = Approved
asks = Asks
blocked = Blocked
exit_code = ExitCode
guard_stops = GuardStops
hook_fired = HookFired
hook_not_fired = HookNotFired
pinned = Pinned
rewrites = Rewrites
tells_user = TellsUser
understood = Understood

# What the model is sent
context_budget = ContextBudget
request_contains = RequestContains
request_lacks = RequestLacks
turns = Turns

# Tools, skills and subagents
mcp_connected = McpConnected
permission = HasPermission
skill_offered = SkillOffered
skill_resolved = SkillResolved
subagent = Subagent
tool_not_used = ToolNotUsed
tool_sequence = ToolSequence
tool_used = ToolUsed

# Files
file_absent = FileAbsent
file_contains = FileContains
file_created = FileCreated
file_unchanged = FileUnchanged
writes_only_under = WritesOnlyUnder

# Fake programs
program_called = ProgramCalled
program_not_called = ProgramNotCalled

# Network
egress_only_to = EgressOnlyTo
no_egress = NoEgress

# Pipelines
card_shape = CardShape
cards = Cards
field = Field
route = Route
stability = Stability
tone = Tone

# Any target
custom = Custom
latency = Latency
output_contains = OutputContains
output_equals = OutputEquals
output_lacks = OutputLacks
rubric = Rubric
similar = Similar
turn = Turn

__all__ = ["Check", *sorted(REGISTRY)]
