"""Faults that show when a fixed copy of a hook acts where the original does not. The original is never changed."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from dryrig.audit.hooks.detectors import wording
from dryrig.audit.hooks.probes.mutations import Mutation, mutations_of
from dryrig.audit.hooks.probes.record import HookRecord
from dryrig.audit.hooks.probes.runner import HookRun, ProbeRunner
from dryrig.audit.hooks.probes.schedule import SMALL_SOURCE
from dryrig.core.diagnostics import Diagnostic, Severity
from dryrig.core.errors import InvalidInput, SetupError
from dryrig.rules import components, hooks
from dryrig.sandbox.trees import copy_tree, list_source

_MAX_MUTATIONS = 4
_MAX_MINED_RUNS = 4
_MAX_COPIED_FILES = 2_000
# In a plugin with more hooks than this, only the smallest are worth the further runs.
_FEW_HOOKS, _TINY_SOURCE = 10, 3_000


def try_mutations(record: HookRecord) -> Iterator[Diagnostic]:
    """Yield the findings that fixed copies show. Changed code is not what the user trusted, so it needs the sandbox."""
    runner, events = record.runner, record.events
    runs_cleanly = record.runs and not any(run.effect.crash or run.abandoned for run in record.ordinary)
    can_have_effect = (events.is_guard or events.reaches_model) and not record.hook.is_async
    is_small = len(record.source.text) < (SMALL_SOURCE if len(runner.plugin.hooks) <= _FEW_HOOKS else _TINY_SOURCE)
    if not (runs_cleanly and can_have_effect and is_small and runner.sandboxed) or record.is_over_budget:
        return
    is_silent = not record.acted
    promising = (
        mutation
        for mutation in mutations_of(record)
        if is_silent or mutation.examples or (mutation.expected_text and events.is_briefing)
    )
    for mutation in islice(promising, _MAX_MUTATIONS):
        # A mutation shows nothing if the plugin is too large to copy, or if a file cannot be written.
        with contextlib.suppress(InvalidInput, SetupError, OSError):
            if finding := _try_mutation(record, mutation, is_silent=is_silent):
                yield finding
                if finding.severity != "note":
                    return


def _try_mutation(record: HookRecord, mutation: Mutation, *, is_silent: bool) -> Diagnostic | None:
    runs = _runs_to_repeat(record, mutation, is_silent=is_silent)
    if not runs:
        return None
    with _mutant(record.runner, mutation) as mutant:
        for before in runs:
            after = mutant.run(before.event, before.kind, files=mutation.project_files)
            if _has_improved(record, mutation, before, after):
                break
        else:
            return None
        if mutation.examples and mutant.run(record.runs[0].event, "ordinary").blocked:
            return None  # The changed pattern matches anything, which cannot have been intended.
    harm = "omits text" if before.acted else "has no effect"
    finding = mutation.finding.replace(
        severity=_severity(record, mutation, after, is_silent=is_silent),
        message=f"{mutation.finding.message}, so the hook {'lets the action through' if after.blocked else harm}",
    )
    remark = f"a copy in which only that is fixed {'blocks' if after.blocked else 'acts'}"
    return record.cite(finding, before, "block" if after.blocked else "tell", remark, text=after.effect.model_text)


def _severity(record: HookRecord, mutation: Mutation, after: HookRun, *, is_silent: bool) -> Severity:
    code = mutation.finding.code
    if after.blocked and record.events.is_guard:
        adds_file = mutation.project_files or code == components.MISSING_FILE.code
        return "error" if is_silent and not adds_file else "warning"
    # A log is often discarded on purpose.
    is_plain_text = code == hooks.HOOK_ANSWER_DISCARDED.code and not after.stdout.startswith("{")
    return "note" if is_plain_text and not wording.instructs(after.stdout) else "warning"


def _runs_to_repeat(record: HookRecord, mutation: Mutation, *, is_silent: bool) -> list[HookRun]:
    """Return runs in which the original hook did less than the mutant may."""
    events = record.events
    if mutation.examples:
        bases = list({events.target(run.event): run.event for run in reversed(record.ordinary)}.values())[-2:]
        with_examples = (events.with_text(base, text, text) for text in mutation.examples for base in bases)
        runs = [record.run(event, "mined") for event in with_examples if event]
        return [run for run in runs if not run.acted]
    if not is_silent:
        return record.runs[:1]
    combined = [run for run in record.runs if run.kind == "combined"]
    mined = [
        run for run in record.runs if run.kind == "mined" and mutation.finding.code != components.MISSING_FILE.code
    ]
    return [record.runs[0], *mined[:_MAX_MINED_RUNS], *combined[:1]]


def _has_improved(record: HookRecord, mutation: Mutation, before: HookRun, after: HookRun) -> bool:
    if before.acted:
        text = mutation.expected_text
        return text in after.effect.model_text and text not in before.effect.model_text
    if mutation.finding.code == hooks.HOOK_ANSWER_DISCARDED.code:
        # A linter's complaint is often discarded on purpose.
        is_answer = after.stdout.startswith("{") or (record.events.is_briefing and bool(after.stdout))
        return after.acted and (is_answer or (after.blocked and record.events.is_guard))
    return after.acted


@contextlib.contextmanager
def _mutant(original: ProbeRunner, mutation: Mutation) -> Iterator[ProbeRunner]:
    plugin, hook = original.plugin, replace(original.hook, command=mutation.command or original.hook.command)
    with tempfile.TemporaryDirectory(prefix="dryrig-") as parent:
        if mutation.own_files:
            copy = Path(os.path.realpath(parent), original.root.name)
            _copy_with_changes(original.root.resolve(), copy, mutation)
            plugin, hook = replace(plugin, root=copy), replace(hook, plugin_root=copy if hook.plugin_root else None)
        with ProbeRunner(plugin, hook, sandboxed=True) as runner:
            yield runner


def _copy_with_changes(root: Path, copy: Path, mutation: Mutation) -> None:
    entries, _ = list_source(root)
    entries = {path: entry for path, entry in entries.items() if path.partition("/")[0] != ".git"}
    if len(entries) > _MAX_COPIED_FILES:
        raise InvalidInput(f"{root} is too large to copy")
    copy_tree(root, entries, copy, follow_outside_links=False)
    for name, text in mutation.own_files.items():
        path = Path(os.path.realpath(copy / name))
        if path.is_relative_to(copy):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8", errors="replace")
            path.chmod(0o755)
