"""What the author of an adapter for another agent CLI needs. The docs show a whole one, under "Writing an adapter".

An adapter is an object that fits `Adapter`, registered under the entry-point group `dryrig.adapters`.
"""

from dryrig.agents.plugin import Component, Hook, LoadWarning, McpServer, Plugin
from dryrig.agents.programs import find_program
from dryrig.agents.registry import Adapter, adapter_for, known_clis
from dryrig.agents.skill_use import SkillUse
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
from dryrig.core.trace import Trace
from dryrig.llm.port import ModelPort
from dryrig.llm.scripted import Stage
from dryrig.sandbox.process import Child, Finished
from dryrig.sandbox.workspace import Workspace

__all__ = [
    "Adapter",
    "AgentSpec",
    "Child",
    "Component",
    "Finished",
    "Hook",
    "HookEffect",
    "HookFiring",
    "LoadWarning",
    "McpServer",
    "ModelPort",
    "ModelRequest",
    "Plugin",
    "Prompt",
    "Reply",
    "Session",
    "SkillLoad",
    "SkillUse",
    "Stage",
    "SubagentStart",
    "ToolCall",
    "Trace",
    "Workspace",
    "adapter_for",
    "find_program",
    "known_clis",
]
