"""The cases for --write-cases: one for each error of a hook, and the pinned cases of all that it does right."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor

from dryrig.audit.hooks.detectors.assumptions import real_twin
from dryrig.audit.hooks.detectors.confirmation import distinctive_phrase
from dryrig.audit.hooks.private import PrivateText
from dryrig.audit.hooks.record import HookRecord
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.errors import InvalidInput, RunError
from dryrig.explore.hints import Hints
from dryrig.explore.run import Run
from dryrig.explore.thorough import ThoroughSearch
from dryrig.pins.drafts import CaseDraft, slug
from dryrig.pins.hooks import ExploredHook, hook_drafts, recorder_for, section_for, shared_arguments
from dryrig.rules import notes

_MAX_PROBES = 12
_CANARY = "dryrig-canary"
# The runs of the thorough search: for all the hooks of a plugin, and the least and the most for one.
_RUNS, _MIN_RUNS, _MAX_RUNS = 900, 60, 400


def draft_cases(records: Sequence[HookRecord], hints: Hints, pool: Executor, budget: float) -> list[CaseDraft]:
    """Search further than the audit has, and return the cases of these hooks. It changes no finding."""
    runs = round(min(max(_RUNS / len(records), _MIN_RUNS), _MAX_RUNS) * budget)
    chosen = list(pool.map(lambda record: _runs_to_pin(record, hints, runs), records))
    # A case may run all the hooks of its event.
    risky = {
        record.hook.event
        for record, is_so in zip(records, pool.map(_executes_its_input, records), strict=True)
        if is_so
    }
    recorder = recorder_for(records[0].runner.plugin, records[0].runner.sandboxed, pool.map)
    drafts: list[CaseDraft] = []
    for record, own in zip(records, chosen, strict=True):
        private = PrivateText(record)
        hook = ExploredHook(record.name, record.runner, own, record.hook.event in risky, private.is_in)
        drafts += (draft for draft in _error_drafts(record, hook) if not private.is_in([draft.arguments, draft.checks]))
        if own:
            drafts += hook_drafts(hook, recorder)
        elif not _errors(record):
            reason = record.limitation or next((private.masked(one).message for one in _lacks(record)), "it timed out")
            drafts.append(CaseDraft(subject=slug(record.name), description=record.name, failure=reason))
    return drafts


def _errors(record: HookRecord) -> list[Diagnostic]:
    return [finding for finding in record.findings if finding.severity == "error"]


def _lacks(record: HookRecord) -> list[Diagnostic]:
    return [finding for finding in record.findings if finding.code == notes.HOOK_NOT_EXERCISED.code]


def _runs_to_pin(record: HookRecord, hints: Hints, runs: int) -> list[Run]:
    """Return the few runs that show all that a hook does. What an error or a missing dependency causes is left out."""
    works = record.is_selective or any(run.has_effect and run.scenario.fake_programs for run in record.runs)
    # A hook whose answer the CLI ignores still chooses when to give it.
    is_misread = all(record.run_of(finding).outcome.lost for finding in _errors(record))
    if not record.runs or ((_lacks(record) or not is_misread) and not works):
        return []
    search = ThoroughSearch(record.search)
    try:
        if not record.limitation:
            search.explore(runs, hints)
    except (RunError, InvalidInput):
        pass  # The runs so far are still of use.
    faulty = {_faulty_run(record, finding).behaviour for finding in _errors(record)}
    usable = (run for run in record.runs if not (run.effect.crash or run.abandoned or run.timed_out))
    lost = {code for finding in _errors(record) for code in record.run_of(finding).outcome.lost}
    return search.fewest([run for run in usable if run.behaviour not in faulty and lost.isdisjoint(run.outcome.lost)])


def _executes_its_input(record: HookRecord) -> bool:
    """Return whether the hook runs the command that it is only asked about. Only the sandbox allows a real test."""
    if not record.runner.sandboxed:
        return record.source.can_evaluate
    acted = [run for run in record.runs if run.acted]
    for run in [*record.ordinary[:1], *acted[:_MAX_PROBES]]:
        event = record.events.with_text(run.event, f"{run.text} $(touch {_CANARY}); touch {_CANARY}")
        try:
            if event and _CANARY in record.runner.run(run.scenario.replace(event=event)).written:
                return True
        except (RunError, InvalidInput):
            continue
    return False


def _faulty_run(record: HookRecord, finding: Diagnostic) -> Run:
    run = record.run_of(finding)
    return real_twin(record, run) if run.scenario.assumed else run


def _error_drafts(record: HookRecord, hook: ExploredHook) -> Iterator[CaseDraft]:
    """Yield a case that fails until the error is fixed, for each error that a check can show."""
    # Checks select the hook by its script's name alone, since a fix often changes the rest of the command line.
    selector, source = {"event": record.hook.event}, record.source
    names = (os.path.basename(file.file) for file in source.files[1:])
    if script := next((name for name in names if name in source.command_line.text), None):
        selector["command"] = script
    for finding in _errors(record):
        run = _faulty_run(record, finding)
        phrase = distinctive_phrase(finding.data.get("text") or run.stdout[-200:])
        check = {
            "block": {"blocked": selector} if record.events.can_stop else None,
            "tell": {"request_contains": phrase} if phrase else None,
            "allow": {"allowed": selector},
            "stop": {"allowed": selector},
            "run": {"hook_fired": {**selector, "without_crash": True}} if run.effect.crash else None,
        }[finding.data["goal"]]
        # A variable that the search made up may be one that only another CLI sets.
        if check and not run.scenario.env:
            shared = shared_arguments(record.runner, [run.event] if script else [])
            yield CaseDraft(
                subject=slug(f"{record.name} {finding.code.removeprefix('hook-')}"),
                arguments=section_for(hook, run, shared, keeps_files=True),
                checks=[check],
                description=f"{record.name}, on {record.events.describe(run.event)}",
                shows_error=True,
            )
