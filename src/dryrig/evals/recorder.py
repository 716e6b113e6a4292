"""Trials with a real model, written as scripted cases that run again for nothing."""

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
from dryrig.cases.case import Case, grading_of
from dryrig.cases.experiment import Cell, Experiment
from dryrig.cases.starter import starter_text
from dryrig.cases.target_sections import located
from dryrig.checks.base import parse_checks
from dryrig.checks.requests import own_requests
from dryrig.checks.trials import OverTrials
from dryrig.core.errors import DryrigError, InvalidInput
from dryrig.core.events import ToolCall
from dryrig.core.redaction import Redactor
from dryrig.core.text import count, quote
from dryrig.core.trace import Trace
from dryrig.evals.digests import digest
from dryrig.files.documents import display_path
from dryrig.files.storage import write_whole, writing
from dryrig.llm.grader import needs_judge
from dryrig.runner.trial import folder_of
from dryrig.runs.folder import SavedTrial

_HEADER = """\
# Recorded by `dryrig eval --record`, which writes over this file while this line is here.
# The model's turns are fixed: these cases test the CLI, the hooks and the tools, and not what a model would choose.
"""


def recording_path(case: Case, folder: Path) -> Path:
    """Refuses a file of the user's own."""
    name = re.sub(r"[^A-Za-z0-9_-]+", "-", case.id).strip("-")[:80]
    path = folder / f"{name if name == case.id else f'{name}-{digest(case.id)[:6]}'}.recorded.dryrig.yaml"
    with writing(path):
        if path.exists() and not path.read_bytes().startswith(_HEADER.partition("\n")[0].encode()):
            raise InvalidInput(f"--record would write over {display_path(path)}, which is no longer a recording")
    return path


def record(case: Case, trials: Sequence[SavedTrial], folder: Path) -> Iterator[str]:
    """One scripted case for each prompt and arm, from its first trial that passed. Yields what was done."""
    experiment, cases = case.experiment, []
    assert experiment
    finished = sorted((one for one in trials if one.result.latency_ms is not None), key=lambda one: one.result.trial)
    for index, cell in enumerate(experiment.cells or [Cell("")], start=1):
        checks = _checks(case, experiment, cell)
        own = [one for one in finished if experiment.cell(one.result.trial) == cell]
        # A lone run that failed is worth having too: it shows the fault for nothing while a hook is being mended.
        chosen = [one for one in own if one.result.outcome == "pass"] or ([] if experiment.cells else own)
        about = " ".join(filter(None, (case.id, cell.arm, cell.prompt and quote(cell.prompt, 40))))
        if not checks and not cell.relevant:
            continue
        try:
            if not chosen or not checks:
                raise InvalidInput("no trial passed" if checks else "it has no check that runs without a model")
            trace = chosen[0].read_trace()
            assert trace
            arguments = _moved(experiment.setups[cell.arm].written, folder_of(case), folder)
            written = {
                "id": f"{case.id[:180]}-recorded" + (f"-{index}" if experiment.cells else ""),
                "tags": [*case.tags, "recorded"],
                "agent": _masked({"prompt": cell.prompt} | arguments, checks, case) | script_of(trace),
                "checks": [*checks, *_course_of(trace, checks)],
            }
            cases.append(json.loads(json.dumps(written)))
        except TypeError:
            yield f"not recorded: {about}: it holds Python objects, which a file cannot"
        except DryrigError as error:
            yield f"not recorded: {about}: {error}"
    if cases:
        path = recording_path(case, folder)
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
        write_whole(path, starter_text(cases, _HEADER).encode())
        yield f"recorded {count(len(cases), 'case')} in {display_path(path)}"


def _checks(case: Case, experiment: Experiment, cell: Cell) -> list[Any]:
    pairs = list(zip((named.check for named in case.checks), case.written.get("checks") or (), strict=True))
    if experiment.fired and cell.relevant:
        fired = case.written[case.kind]["fired"]
        pairs += zip(experiment.fired, fired if isinstance(fired, list) else [fired], strict=True)
    checks = [written for check, written in pairs if not isinstance(check, OverTrials) and not needs_judge([check])]
    return [{"skill_resolved": cell.skill}, *checks] if cell.skill and not experiment.fired else checks


def _course_of(trace: Trace, checks: list[Any]) -> list[Any]:
    """Checks that pin how the run went, if the case's own would prove nothing once its turns are a script."""
    free = [check for check in parse_checks(checks) if not grading_of([check])[0]]
    results = msgspec.structs.replace(trace, scripted=True).results(free)
    if all(result.outcome != "inconclusive" for result in results):
        return []
    mistakes = {(call.name, call.status) for call in trace.of_type(ToolCall) if call.status in ("rejected", "failed")}
    pinned = [{"tool_used": {"name": re.escape(name), "status": status}} for name, status in sorted(mistakes)]
    return [*pinned, {"turns": len(own_requests(trace))}]


def _masked(arguments: dict[str, Any], checks: list[Any], case: Case) -> dict[str, Any]:
    """A check that looks for a secret, or for a part of one, would pass for nothing once that is masked."""
    masked = Redactor(case.secrets).clean(arguments)
    words = set(re.findall(r"\w{4,}", json.dumps(checks, ensure_ascii=False)))
    is_sought = any(secret in str(checks) or any(word in secret for word in words) for secret in case.secrets)
    if masked != arguments and (is_sought or "regex" in words):
        raise InvalidInput("a recording masks the case's secrets, and a check may depend on one")
    return masked


def _moved(arguments: dict[str, Any], old: Path, new: Path) -> dict[str, Any]:
    """With its paths as a file in `new` would write them."""
    step = os.path.relpath(old, new)

    def path(source: Any) -> Any:
        if isinstance(source, list):
            return list(map(path, source))
        return source if is_remote(source) else os.path.relpath(located(source.replace("{here}", str(old)), old), new)

    text = json.dumps(arguments).replace("{here}", "{here}" if step == "." else f"{{here}}/{json.dumps(step)[1:-1]}")
    paths = {name: path(arguments[name]) for name in ("plugin", "plugin_dir", "skills") if name in arguments}
    return {**json.loads(text), **paths}
