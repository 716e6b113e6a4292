"""dryrig tests the systems built around a language model. Names are imported on first use, to keep start-up quick."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dryrig import checks
    from dryrig.agents.agent_run import run_agent
    from dryrig.agents.guard_run import run_guard
    from dryrig.agents.hook_run import run_hook
    from dryrig.agents.loading import load_plugin
    from dryrig.agents.plugin import Plugin
    from dryrig.core.errors import DryrigError, InvalidInput, MissingEvidence, RunError, SetupError
    from dryrig.core.trace import HookTrace, Trace
    from dryrig.engine.results import RunResult
    from dryrig.evaluating import evaluate
    from dryrig.models.live import LiveModel
    from dryrig.models.scripted import ScriptedModel
    from dryrig.pipelines.pipeline_run import run_pipeline
    from dryrig.replaying import replay

__all__ = [
    "DryrigError",
    "HookTrace",
    "InvalidInput",
    "LiveModel",
    "MissingEvidence",
    "Plugin",
    "RunError",
    "RunResult",
    "ScriptedModel",
    "SetupError",
    "Trace",
    "checks",
    "evaluate",
    "load_plugin",
    "replay",
    "run_agent",
    "run_guard",
    "run_hook",
    "run_pipeline",
]
__version__ = "0.1.0"

_HOMES = {
    "run_agent": "agents.agent_run",
    "run_guard": "agents.guard_run",
    "run_hook": "agents.hook_run",
    "run_pipeline": "pipelines.pipeline_run",
    "evaluate": "evaluating",
    "replay": "replaying",
    "load_plugin": "agents.loading",
    "Plugin": "agents.plugin",
    "RunResult": "engine.results",
    "LiveModel": "models.live",
    "ScriptedModel": "models.scripted",
    **dict.fromkeys(("HookTrace", "Trace"), "core.trace"),
    **dict.fromkeys(("DryrigError", "InvalidInput", "MissingEvidence", "RunError", "SetupError"), "core.errors"),
}


def __getattr__(name: str) -> Any:
    if name == "checks":
        return importlib.import_module("dryrig.checks")
    if name not in _HOMES:
        raise AttributeError(f"module 'dryrig' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"dryrig.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
