"""What the author of an adapter for another agent CLI needs. "Adding a CLI" in the docs shows a whole one.

An adapter is a `Profile`, which names a `Driver`, registered under the entry-point group `dryrig.adapters`.
"""

from dryrig.agents.driver import Driver, Launch, Observations, RunContext
from dryrig.agents.errors import AgentRunError, PluginRejected, SettingsRejected
from dryrig.agents.json_lines import JsonLines
from dryrig.agents.profile import Limits, Profile, SkillUse
from dryrig.agents.registry import known_clis, profile_for
from dryrig.agents.spec import AgentSpec
from dryrig.core.events import (
    HookEffect,
    HookFiring,
    ModelRequest,
    Prompt,
    Reply,
    Session,
    SkillLoad,
    SubagentStart,
    ToolCall,
)
from dryrig.llm.backend import ModelBackend, ModelClient
from dryrig.llm.script import Call
from dryrig.llm.wires.messages import MESSAGES
from dryrig.llm.wires.responses import RESPONSES
from dryrig.sandbox.process import ChildProcess, ProcessResult
from dryrig.sandbox.workspace import Workspace

__all__ = [
    "MESSAGES",
    "RESPONSES",
    "AgentRunError",
    "AgentSpec",
    "Call",
    "ChildProcess",
    "Driver",
    "HookEffect",
    "HookFiring",
    "JsonLines",
    "Launch",
    "Limits",
    "ModelBackend",
    "ModelClient",
    "ModelRequest",
    "Observations",
    "PluginRejected",
    "ProcessResult",
    "Profile",
    "Prompt",
    "Reply",
    "RunContext",
    "Session",
    "SettingsRejected",
    "SkillLoad",
    "SkillUse",
    "SubagentStart",
    "ToolCall",
    "Workspace",
    "known_clis",
    "profile_for",
]
