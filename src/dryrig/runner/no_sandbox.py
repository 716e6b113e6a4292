"""`--no-sandbox`: `sandbox: false` for every case that does not itself ask for the sandbox."""

from __future__ import annotations

import dataclasses
from typing import Any

from msgspec.structs import replace

from dryrig.cases.case import Case
from dryrig.cases.target_sections import agent_target, hook_target
from dryrig.checks.guards import GuardStops
from dryrig.runner.trial import folder_of


def without_sandbox(case: Case) -> Case:
    """What the case says is left as it is, so its fingerprints, its entry in a lock and a recording of it are too."""
    if case.turn:
        return case
    run, experiment = case.run, case.experiment
    if run:
        section = opted_out(case, case.section)
        if case.kind == "hook":
            run = hook_target(section, folder_of(case), [named.check for named in case.checks])
        else:
            run, _ = agent_target(section, folder_of(case))
    if experiment:
        setups = dict(experiment.setups)
        for arm, setup in experiment.setups.items():
            if not _asks_for_sandbox(setup.written):
                setups[arm] = dataclasses.replace(setup, spec=dataclasses.replace(setup.spec, sandbox=False))
        experiment = dataclasses.replace(experiment, setups=setups)
    return replace(case, run=run, experiment=experiment, no_sandbox=True)


def opted_out(case: Case, arguments: dict[str, Any]) -> dict[str, Any]:
    # A hook that evaluates its input would run the catalogue of destructive commands.
    gets_catalogue = any(isinstance(check, GuardStops) for check in case.every_check)
    return arguments if gets_catalogue or _asks_for_sandbox(arguments) else {**arguments, "sandbox": False}


def _asks_for_sandbox(arguments: dict[str, Any]) -> bool:
    is_distrusted = arguments.get("trusted") is False
    return arguments.get("sandbox") == "strict" or arguments.get("egress") is not None or is_distrusted
