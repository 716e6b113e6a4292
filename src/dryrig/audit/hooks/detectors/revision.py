"""Static findings in the light of the runs. Where an instrument shows how a hook reads its event, that decides."""

from __future__ import annotations

import re
from collections.abc import Iterator

from dryrig.audit.hooks.detectors.static import READS_TWICE, REPLACED_STDIN, SPACED_JSON
from dryrig.audit.hooks.record import HookRecord
from dryrig.core.diagnostics import Diagnostic
from dryrig.explore.observation import Compared, FieldRead, InputRead, Step, VariableRead
from dryrig.explore.run import Run
from dryrig.explore.solver import examples_of, has_matched, holds
from dryrig.rules import hooks

_QUOTED = re.compile(r"'[^']*'")
_GIVES_INPUT = re.compile(r"(?<!\|)\|(?!\|)|<<<|(?<!<)<(?!<)")


def revise_static_findings(record: HookRecord) -> None:
    """Drop the static findings that the runs refute, and put what they show of unread input in place of a guess."""
    unread = [*_empty_reads(record), *_tests_for_spaced_json(record)] if record.search.is_traced else []
    shown = {finding.data["cause"]: finding for finding in reversed(unread)}
    kept = [item for item in record.static_findings if item.data.get("cause") not in shown]
    record.static_findings = [*(item for item in kept if not _is_refuted(record, item)), *shown.values()]


def _is_refuted(record: HookRecord, finding: Diagnostic) -> bool:
    name, intended = finding.data.get("name", ""), finding.data.get("intended", "")
    if finding.code == hooks.HOOK_BLOCK_IGNORED.code:
        return any(run.blocked and run.exit_code == 2 for run in record.runs)
    return any(
        _gets_event(record, step, finding)
        if finding.code == hooks.HOOK_INPUT_UNREAD.code
        else finding.data.get("cause") != "patch" and _gets_value(step, run, name, intended, finding.line)
        for run in record.runs
        for step in run.observation.steps
    )


def _gets_event(record: HookRecord, step: Step, finding: Diagnostic) -> bool:
    if finding.data.get("cause") == SPACED_JSON.cause:
        succeeds = isinstance(step, Compared) and has_matched(step)
    else:
        succeeds = not step.empty if isinstance(step, InputRead) else isinstance(step, FieldRead) and step.found
    return succeeds and (not finding.data.get("cause") or record.place(step.at) == finding.place)


def _gets_value(step: Step, run: Run, name: str, intended: str, line: int | None) -> bool:
    """Return whether a step finds the supposedly wrong name or the right one, or looks for it in another document."""
    if isinstance(step, VariableRead):
        return step.found and step.name == name and name not in run.scenario.env
    if isinstance(step, FieldRead) and step.document:
        return step.at.number == line and ".".join(step.path) == name
    return isinstance(step, FieldRead) and step.found and ".".join(step.path) in (name, intended)


def _empty_reads(record: HookRecord) -> Iterator[Diagnostic]:
    """Yield each line that asks for the event on stdin and never gets it."""
    reads = [(run, step) for run in record.runs for step in run.observation.of(InputRead)]
    fed = {step.at for _, step in reads if not step.empty}
    for run, step in reads:
        code = record.runner.code_at(step.at)
        # An input of its own, such as a pipe, may well be empty, and so may what is read only to be discarded.
        if step.at in fed or _GIVES_INPUT.search(_QUOTED.sub("", code)) or not _takes_fields(record, run, step):
            continue
        if "<<" in code or any(not other.empty for other in run.observation.of(InputRead)):
            finding = (REPLACED_STDIN if "<<" in code else READS_TWICE).at(record.place(step.at))
            yield record.cite(finding, run, remark="that line read no input")


def _takes_fields(record: HookRecord, run: Run, read: InputRead) -> bool:
    """Return whether the code from a read onwards names a field of the event that the hook is never seen to get."""
    text = next((script.text for script in record.runner.scripts if script.path == read.at.file), "")
    rest = text.split("\n", read.at.number - 1)[-1]
    found = {step.path[-1] for other in record.runs for step in other.observation.of(FieldRead) if step.found}
    wanted = {*run.payload, *(run.payload.get("tool_input") or ())} - found
    is_discarded = re.search(r"(?<!2)>\s*/dev/null", rest.partition("\n")[0])
    return not is_discarded and not wanted.isdisjoint(re.findall(r"""[."'](\w+)""", rest))


def _tests_for_spaced_json(record: HookRecord) -> Iterator[Diagnostic]:
    """Yield each test of the raw event that a text passes only with a space after a key, unless another needs none."""
    needs: dict[str, list[tuple[Run, Compared, bool]]] = {}
    for run in record.runs[:1] + record.ordinary:
        for test in run.observation.of(Compared):
            is_event = test.subject.startswith("{") and (run.firing.stdin or "").startswith(test.subject[:100])
            for example in examples_of(test)[:1] if is_event and '":' in test.pattern else ():
                if (key := re.search(r'"(\w+)":', example)) and key[0] in test.subject and holds(test, example):
                    needs.setdefault(key[1], []).append((run, test, not holds(test, re.sub(r'":\s+', '":', example))))
    for name, tests in needs.items():
        if all(needs_space for _, _, needs_space in tests):
            run, test, _ = tests[0]
            yield record.cite(SPACED_JSON.at(record.place(test.at), name), run)
