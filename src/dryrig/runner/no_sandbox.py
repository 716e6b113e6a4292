"""`--no-sandbox`, which sets `sandbox: false` for every case that does not ask for the sandbox itself."""

from __future__ import annotations

import dataclasses
from typing import Any

from msgspec.structs import replace

from dryrig.cases.case import Case, ExperimentCase, ScriptedCase
from dryrig.cases.permission_tables import parse_permissions
from dryrig.cases.target_sections import parse_agent, parse_hook
from dryrig.checks.agents.guards import GuardStops


def without_sandbox(case: Case) -> Case:
    """Return the case set to run unsandboxed. Its data is unchanged, so its hashes and recordings are too."""
    if not isinstance(case, ScriptedCase | ExperimentCase):
        return case
    section = unsandboxed_arguments(case, case.section)
    if case.kind == "hook":
        return replace(case, run=parse_hook(section, case.folder, case.every_check), no_sandbox=True)
    if case.kind == "permissions":
        return replace(case, run=parse_permissions(section, case.folder), no_sandbox=True)
    run = parse_agent(section, case.folder)[0] if case.kind == "agent" else None
    if isinstance(case, ScriptedCase):
        return replace(case, run=run, no_sandbox=True)
    arms = dict(case.experiment.arms)
    for name, arm in arms.items():
        if not _asks_for_sandbox(arm.arguments):
            arms[name] = dataclasses.replace(arm, spec=dataclasses.replace(arm.spec, sandbox=False))
    return replace(case, scripted_run=run, experiment=dataclasses.replace(case.experiment, arms=arms), no_sandbox=True)


def unsandboxed_arguments(case: Case, arguments: dict[str, Any]) -> dict[str, Any]:
    """Return `arguments` with `sandbox: false`, unless they or the case's checks need the sandbox."""
    # A hook that evaluates its input would run the catalogue of destructive commands.
    gets_catalogue = any(isinstance(check, GuardStops) for check in case.every_check)
    return arguments if gets_catalogue or _asks_for_sandbox(arguments) else {**arguments, "sandbox": False}


def _asks_for_sandbox(arguments: dict[str, Any]) -> bool:
    is_untrusted = arguments.get("trusted") is False
    return arguments.get("sandbox") == "strict" or arguments.get("egress") is not None or is_untrusted
