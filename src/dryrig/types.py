"""The types of what dryrig returns, for annotations. dryrig builds them; only an adapter builds some itself."""

from dryrig.agents.plugin import Component, Hook, Instructions, LoadWarning, McpServer, Mod
from dryrig.changes.result import Change, Gap
from dryrig.core.errors import Place
from dryrig.core.events import (
    Card,
    Egress,
    Exchange,
    HookEffect,
    HookFiring,
    ModelRequest,
    Permission,
    ProgramCall,
    SentEvent,
    Session,
    ToolCall,
)
from dryrig.core.home_record import HomeRecord
from dryrig.core.outcomes import CheckResult, Outcome
from dryrig.core.trace import Usage
from dryrig.runs.results import Arm, CaseResult, Comparison, Rate

__all__ = [
    "Arm",
    "Card",
    "CaseResult",
    "Change",
    "CheckResult",
    "Comparison",
    "Component",
    "Egress",
    "Exchange",
    "Gap",
    "HomeRecord",
    "Hook",
    "HookEffect",
    "HookFiring",
    "Instructions",
    "LoadWarning",
    "McpServer",
    "Mod",
    "ModelRequest",
    "Outcome",
    "Permission",
    "Place",
    "ProgramCall",
    "Rate",
    "SentEvent",
    "Session",
    "ToolCall",
    "Usage",
]
