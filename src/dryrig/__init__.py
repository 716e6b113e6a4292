"""dryrig tests the systems built around a language model. Names are imported on first use, to keep start-up quick."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from dryrig.core.version import __version__ as __version__

if TYPE_CHECKING:
    from dryrig import checks
    from dryrig.agents.api import run_agent
    from dryrig.agents.hooks.guard import run_guard
    from dryrig.agents.hooks.runner import run_hook
    from dryrig.agents.loader.api import load_plugin
    from dryrig.agents.plugin import Plugin
    from dryrig.core.errors import DryrigError, InvalidInput, MissingEvidence, RunError, SetupError
    from dryrig.core.trace import HookTrace, Trace
    from dryrig.evals.suite import evaluate
    from dryrig.llm.live import LiveModel
    from dryrig.llm.scripted import ScriptedModel
    from dryrig.pipelines.api import run_pipeline
    from dryrig.runner.suite import replay
    from dryrig.runs.results import RunResult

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

_HOMES = {
    "run_agent": "agents.api",
    "run_guard": "agents.hooks.guard",
    "run_hook": "agents.hooks.runner",
    "run_pipeline": "pipelines.api",
    "evaluate": "evals.suite",
    "replay": "runner.suite",
    "load_plugin": "agents.loader.api",
    "Plugin": "agents.plugin",
    "RunResult": "runs.results",
    "LiveModel": "llm.live",
    "ScriptedModel": "llm.scripted",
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
