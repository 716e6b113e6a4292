"""Trying repairs on a copy of a hook. The source itself is never changed."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from dryrig.agents.plugin import Severity
from dryrig.audit.hooks import wording
from dryrig.audit.hooks.bench import Bench, Trial
from dryrig.audit.hooks.driving import SMALL_SOURCE, Record
from dryrig.audit.hooks.repairs import Repair, repairs_of
from dryrig.audit.hooks.verdict import Verdict
from dryrig.core.errors import InvalidInput, SetupError
from dryrig.sandbox.trees import copy_tree, list_source

_MAX_REPAIRS = 4
_MAX_EVENTS = 6
_MAX_COPIED = 2_000
# In a plugin with more hooks than this, only the smallest are worth the further runs.
_FEW_HOOKS, _TINY_SOURCE = 10, 3_000
_FILLER = "Indent with tabs."


def try_repairs(record: Record) -> Iterator[Verdict]:
    """Changed code is not what the user chose to trust, so it runs only confined."""
    bench, role, trials = record.bench, record.role, record.trials
    is_sound = trials and not any(one.effect.crash or one.abandoned for one in record.ordinary)
    is_heard = (role.guards or role.reaches_model) and not bench.hook.is_async
    is_small = len(record.source.text) < (SMALL_SOURCE if len(bench.plugin.hooks) <= _FEW_HOOKS else _TINY_SOURCE)
    if not (is_sound and is_heard and is_small and bench.confined) or record.is_tired:
        return
    is_silent = not any(trial.acted for trial in trials)
    # As a list of things to refuse, the filler must hold the ordinary input.
    filler = record.probing.text_of(trials[0].event) if role.guards and not role.briefs else _FILLER
    repairs = repairs_of(bench.hook, record.source, bench.root, f"{filler}\n")
    promising = (one for one in repairs if is_silent or one.examples or (one.brings and role.briefs))
    for repair in islice(promising, _MAX_REPAIRS):
        # Past the size that is copied, or where a file cannot be placed, the repair shows nothing.
        with contextlib.suppress(InvalidInput, SetupError, OSError):
            if verdict := _try(record, repair, is_silent=is_silent):
                yield verdict
                if verdict.severity != "note":
                    return


def _try(record: Record, repair: Repair, *, is_silent: bool) -> Verdict | None:
    trials = _trials_for(record, repair, is_silent=is_silent)
    if not trials:
        return None
    with _repaired(record.bench, repair) as bench:
        for before in trials:
            after = bench.run(before.event, before.origin, files=repair.project)
            if not _woke(record, repair, before, after):
                continue
            if repair.examples and bench.run(record.trials[0].event, "ordinary").refused:
                return None  # So read, the pattern matches anything, which cannot have been meant.
            harm = "lets the action through" if after.refused else "omits text" if before.acted else "has no effect"
            outcome = "blocks" if after.refused else "acts"
            return Verdict(
                repair.code,
                _severity(record, repair, after, is_silent=is_silent),
                f"{repair.cause}, so it {harm}",
                repair.fix,
                before,
                "block" if after.refused else "tell",
                text=after.effect.model_text,
                remark=f"a copy in which only that is mended {outcome}",
                place=repair.place,
            )
    return None


def _severity(record: Record, repair: Repair, after: Trial, *, is_silent: bool) -> Severity:
    if after.refused and record.role.guards:
        return "error" if is_silent and not repair.project and repair.code != "missing-file" else "warning"
    # A log is often thrown away on purpose.
    is_plain_text = repair.code == "hook-answer-discarded" and not after.stdout.startswith("{")
    return "note" if is_plain_text and not wording.instructs(after.stdout) else "warning"


def _trials_for(record: Record, repair: Repair, *, is_silent: bool) -> list[Trial]:
    """Trials in which the hook, as it is, fell short."""
    if repair.examples:
        probing, hook = record.probing, record.bench.hook
        bases = list({probing.target(one.event): one.event for one in reversed(record.ordinary)}.values())
        events = (probing.with_text(hook, base, text, text) for text in repair.examples for base in bases[-2:])
        return [trial for event in events if event and not (trial := record.run(event, "mined")).acted]
    combined = [trial for trial in record.trials if trial.origin == "combined"]
    mined = [trial for trial in record.trials if trial.origin == "mined" and repair.code != "missing-file"]
    return [record.trials[0], *mined[: _MAX_EVENTS - 2], *combined[:1]] if is_silent else record.trials[:1]


def _woke(record: Record, repair: Repair, before: Trial, after: Trial) -> bool:
    if before.acted:
        return repair.brings in after.effect.model_text and repair.brings not in before.effect.model_text
    if repair.code == "hook-answer-discarded":
        # A linter's complaint is often thrown away on purpose.
        is_answer = after.stdout.startswith("{") or (record.role.briefs and bool(after.stdout))
        return after.acted and (is_answer or (after.refused and record.role.guards))
    return after.acted


@contextlib.contextmanager
def _repaired(bench: Bench, repair: Repair) -> Iterator[Bench]:
    plugin, hook = bench.plugin, replace(bench.hook, command=repair.command or bench.hook.command)
    with contextlib.ExitStack() as stack:
        if repair.own:
            parent = stack.enter_context(tempfile.TemporaryDirectory(prefix="dryrig-"))
            copy = Path(os.path.realpath(parent), bench.root.name)
            _copy_with(Path(os.path.realpath(bench.root)), copy, repair)
            plugin, hook = replace(plugin, root=copy), replace(hook, plugin_root=hook.plugin_root and copy)
        yield stack.enter_context(Bench(plugin, hook, bench.rules, confined=True))


def _copy_with(root: Path, copy: Path, repair: Repair) -> None:
    entries, _ = list_source(root)
    entries = {path: entry for path, entry in entries.items() if path.partition("/")[0] != ".git"}
    if len(entries) > _MAX_COPIED:
        raise InvalidInput(f"{root} is too large to copy for a repair")
    copy_tree(root, entries, copy, follow_outside_links=False)
    for name, text in repair.own.items():
        path = Path(os.path.realpath(copy / name))
        if path.is_relative_to(copy):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8", errors="replace")
            path.chmod(0o755)
