"""dryrig tests the systems built around a language model. Names are imported on first use, to keep start-up fast."""

from typing import TYPE_CHECKING

import lazy_loader  # type: ignore[import-untyped]

from dryrig.core.version import __version__ as __version__

if TYPE_CHECKING:
    from dryrig import checks as checks
    from dryrig.agents.api import run_agent as run_agent
    from dryrig.agents.hooks.api import run_hook as run_hook
    from dryrig.agents.hooks.guard import run_guard as run_guard
    from dryrig.agents.loader.api import load_plugin as load_plugin
    from dryrig.agents.permissions import run_permissions as run_permissions
    from dryrig.agents.plugin import Plugin as Plugin
    from dryrig.changes.api import diff as diff
    from dryrig.changes.result import Diff as Diff
    from dryrig.core.errors import DryrigError as DryrigError
    from dryrig.core.errors import InvalidInput as InvalidInput
    from dryrig.core.errors import MissingEvidence as MissingEvidence
    from dryrig.core.errors import RunError as RunError
    from dryrig.core.errors import SetupError as SetupError
    from dryrig.core.hook_trace import HookTrace as HookTrace
    from dryrig.core.trace import Trace as Trace
    from dryrig.evals.suite import evaluate as evaluate
    from dryrig.llm.live import LiveModel as LiveModel
    from dryrig.llm.scripted import ScriptedModel as ScriptedModel
    from dryrig.pipelines.api import run_pipeline as run_pipeline
    from dryrig.runner.suite import replay as replay
    from dryrig.runs.results import RunResult as RunResult

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__,
    submodules=["checks"],
    submod_attrs={
        "agents.api": ["run_agent"],
        "agents.hooks.guard": ["run_guard"],
        "agents.hooks.api": ["run_hook"],
        "agents.loader.api": ["load_plugin"],
        "agents.permissions": ["run_permissions"],
        "agents.plugin": ["Plugin"],
        "changes.api": ["diff"],
        "changes.result": ["Diff"],
        "core.errors": ["DryrigError", "InvalidInput", "MissingEvidence", "RunError", "SetupError"],
        "core.hook_trace": ["HookTrace"],
        "core.trace": ["Trace"],
        "evals.suite": ["evaluate"],
        "llm.live": ["LiveModel"],
        "llm.scripted": ["ScriptedModel"],
        "pipelines.api": ["run_pipeline"],
        "runner.suite": ["replay"],
        "runs.results": ["RunResult"],
    },
)
