"""Faults in what a hook expects of its CLI, shown by runs in which the explorer provided it."""

from __future__ import annotations

from collections.abc import Iterator

from dryrig.agents.hooks.events import EventKind
from dryrig.audit.hooks.record import HookRecord
from dryrig.core.diagnostics import Diagnostic, Severity
from dryrig.core.text import count, quote
from dryrig.explore.observation import Compared, FieldRead
from dryrig.explore.run import Run
from dryrig.explore.scenario import Assumption, leaves
from dryrig.explore.search import size_of
from dryrig.explore.solver import has_matched
from dryrig.rules import hooks, startup

_MAX_TRIED = 3


def detect_wrong_assumptions(record: HookRecord) -> Iterator[Diagnostic]:
    """Yield a finding for each assumption without which the hook does not do something."""
    by_assumptions: dict[tuple[Assumption, ...], Run] = {}
    telling = (run for run in record.search.imagined if _severity(record, run))
    for run in sorted(telling, key=lambda run: (not run.acted, len(run.scenario.assumed), size_of(run))):
        by_assumptions.setdefault(run.scenario.assumed, run)
    reported: set[Assumption] = set()
    for assumed, traced in list(by_assumptions.items())[:_MAX_TRIED]:
        if reported.intersection(assumed):
            continue
        twin = real_twin(record, traced)
        run = record.search.confirm(traced)
        if severity := _severity(record, run):
            reported.update(assumed)
            for assumption in assumed:
                finding = _report(record, assumption, run).replace(severity=severity)
                finding = finding.replace(data={**finding.data, "text": run.effect.model_text})
                cited = record.cite(finding, run, goal="block" if run.blocked else "tell")
                evidence = f"given what it expects, on {record.describe_input(run)} it {_result(run, twin)}"
                yield cited.replace(evidence=f"{evidence}; as the CLI calls it, it {_result(twin, run)}")
    yield from _only_on_second_stop(record)


def _result(run: Run, other: Run) -> str:
    """Return what a run did, in the respect in which it differs from another."""
    if run.describe_result() != other.describe_result():
        return run.describe_result()
    if changed := [(path, text) for path, text in run.written.items() if text != other.written.get(path)]:
        return f"wrote {quote(changed[0][1].strip(), 80)} to {changed[0][0]}"
    return f"reached {count(len(run.observation.lines), 'line')}" if run.observation.lines else "did nothing"


def _severity(record: HookRecord, run: Run) -> Severity | None:
    """Return how bad it is that the hook does something only in this imagined run, or None if it does not."""
    if run.effect.crash or run.abandoned:
        return "warning" if _gets_further(record, run) else None
    assumed, real = run.scenario.assumed, record.runs
    if any(item.kind == "patch" or item.real.startswith("tool_input.") for item in assumed):
        # A hook that sees one way of changing a file may overlook another.
        real = [other for other in real if other.tool == run.tool] or real
    acts_without = real[0].acted or any(other.acted and other.event == run.event for other in real)
    if run.acted and any(_awaits_failure(record, item) for item in assumed) and not acts_without:
        return "warning"
    if run.blocked and len(assumed) == 1 and _is_left_out_by_matcher(record, run):
        return "warning"
    if len(assumed) == 1 and _has_wrong_tool_name(record, run):
        return "error" if run.acted and not record.acted else "warning"
    # A hook that reads the real field too takes the other for a fallback.
    has_fallback = any(
        item.real and _reads(record, item.real) for item in assumed if item.kind in ("field", "variable")
    )
    if run.outcome.decisions and not any(set(run.outcome.decisions) & set(other.outcome.decisions) for other in real):
        is_certain = run.acted and not record.acted and not run.scenario.state[len(assumed) :]
        is_for_others = record.acted and any(
            item.kind in ("tool", "event", "field") and not item.is_likely for item in assumed
        )
        return None if has_fallback or is_for_others else "error" if is_certain else "warning"
    if has_fallback:
        return None
    if (run.has_effect or run.stdout) and not any(other.has_effect or other.stdout for other in real):
        return "warning"
    if run.acted and any(item.kind == "relative-path" for item in assumed):
        return "warning" if run.blocked and run.observation.lines - record.search.reached else None
    # A log has a gap where the hook means to record a part of the event.
    is_meant = all(item.real and item.kind in ("field", "variable") for item in assumed)
    return "warning" if (is_meant and _passes_on(run)) or _gets_further(record, run) else None


def _gets_further(record: HookRecord, run: Run) -> bool:
    """Return whether an idle hook goes on only with what it likely mistakes, even if not to an effect here."""
    assumed = run.scenario.assumed
    is_mistaken = all(item.is_likely and not (item.real and _reads(record, item.real)) for item in assumed)
    return record.is_idle and is_mistaken and len(run.observation.lines - record.search.reached) > 2


def _has_wrong_tool_name(record: HookRecord, run: Run) -> bool:
    """Return whether a hook has code for its tool only under a former name, or in another case."""
    kind, name, real, _ = run.scenario.assumed[0]
    is_same_tool = record.events.dialect.tools.former_names.get(name) == real or name.lower() == real.lower()
    tests = (test for other in record.runs for test in other.observation.of(Compared) if test.subject == real)
    has_own_code = run.observation.lines - record.search.reached
    return bool(kind == "tool" and is_same_tool and has_own_code) and not any(map(has_matched, tests))


def _is_left_out_by_matcher(record: HookRecord, run: Run) -> bool:
    """Return whether a hook that works has code of its own for a real tool that it never gets."""
    kind, name, _, _ = run.scenario.assumed[0]
    if kind != "tool" or name not in record.events.dialect.tools.specs or not record.acted or record.events.is_narrow:
        return False
    is_declared_twice = any(
        record.hook.command == hook.command for hook in record.runner.plugin.hooks if hook is not record.hook
    )
    return not is_declared_twice and bool(run.observation.lines - record.search.reached)


def _reads(record: HookRecord, dotted: str) -> bool:
    path = tuple(dotted.split("."))
    reads = (step for run in record.runs for step in run.observation.of(FieldRead) if not step.document)
    return any(step.path[: len(path)] == path for step in reads)


def _passes_on(run: Run) -> bool:
    """Return whether an imagined value ended up in the hook's answer or in a file."""
    values = [value for _, value in leaves(run.scenario.sent) if isinstance(value, str) and value.startswith("sample-")]
    texts = [run.effect.model_text, run.effect.user_text, *run.written.values()]
    return any(value in text for value in values for text in texts)


def _awaits_failure(record: HookRecord, assumption: Assumption) -> str:
    """Return the event for failed calls, if the hook looks for a failure after calls that succeed, and is not on it."""
    events = record.events
    if assumption.kind != "field" or events.spec.kind is not EventKind.AFTER_TOOL:
        return ""
    for name, spec in events.dialect.events.items():
        if spec.kind is EventKind.AFTER_TOOL_FAILURE and not events.is_served_elsewhere(name):
            last = assumption.name.rpartition(".")[2].lower()
            if assumption.name in spec.fields or last.endswith(("code", "exit_status")):
                return name
    return ""


def real_twin(record: HookRecord, run: Run) -> Run:
    """Return the run of a scenario without its assumptions, with the imagined text where the CLI would have put it."""
    scenario = run.scenario
    names = {item.name for item in scenario.assumed}
    real = scenario.replace(
        sent={},
        assumed=(),
        env={name: value for name, value in scenario.env.items() if name not in names},
        files={name: value for name, value in scenario.files.items() if name not in names},
    )
    values = [*(value for _, value in leaves(scenario.sent)), *(scenario.env.get(name) for name in sorted(names))]
    has_text = any(
        item.kind in ("field", "variable") and not _awaits_failure(record, item) for item in scenario.assumed
    )
    text = next((value for value in values if has_text and isinstance(value, str)), None)
    event = record.events.with_text(real.event, text, text) if text else None
    real = real.replace(event=event) if event and record.events.is_possible(event) else real
    return record.search.probe(real, "derived")


def _report(record: HookRecord, assumption: Assumption, run: Run) -> Diagnostic:
    kind, name, real, at = assumption
    place, event, tools = record.place(at), record.hook.event, record.events.dialect.tools
    lead = "the hook never acts" if record.is_idle else "a part of the hook never acts"
    if on_failure := _awaits_failure(record, assumption):
        cause = f'it looks for one in "{name}", but {event} follows only calls that succeed'
        message = f"the hook never acts on a failed call: {cause}"
        return hooks.HOOK_MISREADS_INPUT.report(message, place, fix=f"declare the hook for {on_failure}")
    if kind == "patch" and tools.patch:
        sends = f"{record.events.dialect.title} sends {tools.patch.name} with only the patch"
        message = f"the hook never acts on a file's change: it expects {name} with a file_path, but {sends}"
        return hooks.HOOK_MISREADS_INPUT.report(message, place, fix=tools.patch.advice, cause="patch")
    if kind == "field":
        message = (
            f"the hook reads the field {name}, which its {event} events{f' for {run.tool}' * ('.' in name)} do not have"
        )
        real = real or ".".join(map(str, record.events.text_address(run.event)[1:]))
        fix = f"read {real} from the JSON on stdin" if real else ""
        return hooks.HOOK_UNKNOWN_FIELD.report(message, place, fix=fix, name=name, intended=real)
    if kind == "variable":
        message = f"the hook reads ${name}, which the CLI does not set for a {event} hook"
        fix = f"read {real} from the JSON on stdin"
        return hooks.HOOK_UNKNOWN_VARIABLE.report(message, place, fix=fix, name=name, intended=real)
    if kind == "own-file":
        message = f"{lead}: it looks for its own file {real} in the user's project"
        fix = "build the path from the plugin's root, or from the script's own location"
        return startup.RELATIVE_PATH.report(message, place, fix=fix, name=name)
    is_real_tool = name in tools.specs or name in tools.other_tools
    sender = "its matcher lets through" if is_real_tool else "the CLI sends"
    cause, fix = {
        "tool": (
            f'it compares tool_name with "{name}", but {sender} "{real}"',
            f"add {name} to the matcher" if is_real_tool else f'compare with "{real}"',
        ),
        "event": (f'it compares hook_event_name with "{name}", but it is declared for {real}', "make the two agree"),
        "relative-path": (
            f"it expects a relative {real}, but the CLI sends an absolute one",
            "make the path relative to cwd before comparing",
        ),
        "shape": (f"it expects tool_response to be {name}, but for {run.tool} it is {real}", f"read it as {real}"),
    }[kind]
    return hooks.HOOK_MISREADS_INPUT.report(f"{lead}: {cause}", place, fix=fix, name=name)


def _only_on_second_stop(record: HookRecord) -> Iterator[Diagnostic]:
    flag = "stop_hook_active"
    blocks = [run for run in record.runs if run.blocked]
    if blocks and all(run.event.get(flag) for run in blocks):
        first_stop = record.search.probe(blocks[0].scenario.put(("event", flag), False), "derived")
        if not first_stop.blocked:
            message = f'the hook never acts: it blocks only with "{flag}" true, which a first stop never is'
            finding = hooks.HOOK_MISREADS_INPUT.report(message, fix=f"let the stop through when {flag} is true")
            yield record.cite(finding, first_stop, flag, goal="block")
