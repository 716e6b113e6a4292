"""`--record`: trials with a real model, written as scripted cases that cost nothing to run again."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from dryrig.agents.sources import is_remote
from dryrig.agents.trace_to_script import script_of
from dryrig.cases.case import Case, ExperimentCase, grading_of
from dryrig.cases.case_text import cases_text
from dryrig.cases.experiment import Cell
from dryrig.cases.target_sections import PATH_ARGUMENTS, resolve_source
from dryrig.checks.agents.requests import own_requests
from dryrig.checks.framework.base import parse_checks
from dryrig.checks.general.trials import TrialsCheck
from dryrig.core.errors import DryrigError, InvalidInput
from dryrig.core.events import ToolCall
from dryrig.core.secrets.redactor import Redactor
from dryrig.core.text import count, quote
from dryrig.core.trace import Trace
from dryrig.files.documents import display_path
from dryrig.files.storage import write_atomically, writing
from dryrig.llm.grader import needs_judge
from dryrig.runs.folder import SavedTrial
from dryrig.runs.hashes import digest

_HEADER = """\
# Recorded by `dryrig eval --record`, which writes over this file while this line is here.
# The model's turns are fixed: these cases test the CLI, the hooks and the tools, and not what a model would choose.
"""


def recording_path(case: Case, folder: Path) -> Path:
    """Return the file for a case's recording. Raises InvalidInput if that would overwrite the user's own file."""
    name = re.sub(r"[^A-Za-z0-9_-]+", "-", case.id).strip("-")[:80]
    if name != case.id:
        name += f"-{digest(case.id)[:6]}"
    path = folder / f"{name}.recorded.dryrig.yaml"
    with writing(path):
        if path.exists() and not path.read_bytes().startswith(_HEADER.partition("\n")[0].encode()):
            raise InvalidInput(f"--record would write over {display_path(path)}, which is no longer a recording")
    return path


def record_case(case: ExperimentCase, trials: Sequence[SavedTrial], folder: Path) -> Iterator[str]:
    """Write a scripted case for each prompt and arm, from its first passing trial, and yield notes on the result."""
    experiment, cases = case.experiment, []
    finished = [trial for trial in trials if trial.result.latency_ms is not None]
    finished.sort(key=lambda trial: trial.result.trial)
    for index, cell in enumerate(experiment.cells or [Cell("")], start=1):
        checks = _free_checks(case, cell)
        own = [trial for trial in finished if experiment.cell(trial.result.trial) == cell]
        # A failed trial of an agent case is useful too: it reproduces the failure for free while it is being fixed.
        chosen = [trial for trial in own if trial.result.outcome == "pass"] or ([] if experiment.cells else own)
        subject = " ".join(filter(None, (case.id, cell.arm, cell.prompt and quote(cell.prompt, 40))))
        if not checks and not cell.relevant:
            continue
        try:
            if not chosen or not checks:
                raise InvalidInput("no trial passed" if checks else "it has no check that runs without a model")
            trace = chosen[0].read_trace()
            assert trace
            arguments = _rebase_paths(experiment.arms[cell.arm].arguments, case.folder, folder)
            written = {
                "id": f"{case.id[:180]}-recorded" + (f"-{index}" if experiment.cells else ""),
                "tags": [*case.tags, "recorded"],
                "agent": _mask_arguments({"prompt": cell.prompt} | arguments, checks, case) | script_of(trace),
                "checks": [*checks, *_pinning_checks(trace, checks)],
            }
            cases.append(json.loads(json.dumps(written)))
        except TypeError:
            yield f"not recorded: {subject}: it holds Python objects, which a file cannot"
        except DryrigError as error:
            yield f"not recorded: {subject}: {error}"
    if cases:
        path = recording_path(case, folder)
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
        write_atomically(path, cases_text(cases, _HEADER).encode())
        yield f"recorded {count(len(cases), 'case')} in {display_path(path)}"


def _free_checks(case: ExperimentCase, cell: Cell) -> list[Any]:
    """Return the checks that a scripted trial of this cell can pass, as the case file writes them."""
    experiment = case.experiment
    pairs = list(zip((named.check for named in case.checks), case.written.get("checks") or (), strict=True))
    if experiment.fired and cell.relevant:
        fired = case.written[case.kind]["fired"]
        pairs += zip(experiment.fired, fired if isinstance(fired, list) else [fired], strict=True)
    checks = [written for check, written in pairs if not isinstance(check, TrialsCheck) and not needs_judge([check])]
    return [{"skill_resolved": cell.skill}, *checks] if cell.skill and not experiment.fired else checks


def _pinning_checks(trace: Trace, checks: list[Any]) -> list[Any]:
    """Return checks that pin how the run went, if the case's own checks would prove nothing about a script."""
    free = [check for check in parse_checks(checks) if not grading_of([check])[0]]
    results = msgspec.structs.replace(trace, scripted=True).results(free)
    if all(result.outcome != "inconclusive" for result in results):
        return []
    mistakes = {(call.name, call.status) for call in trace.of_type(ToolCall) if call.status in ("rejected", "failed")}
    pinned = [{"tool_used": {"name": re.escape(name), "status": status}} for name, status in sorted(mistakes)]
    return [*pinned, {"turns": len(own_requests(trace))}]


def _mask_arguments(arguments: dict[str, Any], checks: list[Any], case: Case) -> dict[str, Any]:
    """Mask the case's secrets. Raises InvalidInput if a check may look for one, as it would then pass vacuously."""
    masked = Redactor(case.secrets).clean(arguments)
    words = set(re.findall(r"\w{4,}", json.dumps(checks, ensure_ascii=False)))
    is_sought = any(secret in str(checks) or any(word in secret for word in words) for secret in case.secrets)
    if masked != arguments and (is_sought or "regex" in words):
        raise InvalidInput("a recording masks the case's secrets, and a check may depend on one")
    return masked


def _rebase_paths(arguments: dict[str, Any], old: Path, new: Path) -> dict[str, Any]:
    """Return the arguments of a case in the folder `old`, with their paths rewritten for a case in `new`."""
    step = os.path.relpath(old, new)

    def path(source: Any) -> Any:
        if isinstance(source, list):
            return list(map(path, source))
        return (
            source
            if not isinstance(source, str | Path) or is_remote(source)
            else os.path.relpath(resolve_source(source, old), new)
        )

    text = json.dumps(arguments).replace("{here}", "{here}" if step == "." else f"{{here}}/{json.dumps(step)[1:-1]}")
    paths = {name: path(arguments[name]) for name in PATH_ARGUMENTS if name in arguments}
    return {**json.loads(text), **paths}
