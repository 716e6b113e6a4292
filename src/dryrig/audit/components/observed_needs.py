"""The files that a hook asked for while it ran, as paths in its author's folder."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from dryrig.agents.loader.folder import place_of
from dryrig.audit.components.installed import Need
from dryrig.audit.components.loaded_code import JS_ENDINGS
from dryrig.audit.hooks.record import HookRecord
from dryrig.explore.observation import FileUsed, ModuleLoaded, ProgramUsed, Step
from dryrig.explore.run import Run


def observed_needs(record: HookRecord, root: Path, top: Path) -> list[Need]:
    """Return what a hook used in the plugin's folder, `root`, and what it looked for in vain elsewhere below `top`.

    A run sees only the plugin's folder, as an installed plugin does.
    """
    # A command that itself reaches above the plugin's folder has its own finding.
    if re.search(r'PLUGIN_ROOT\}?"?/\.\./', record.hook.command_text):
        return []
    needs: dict[Path, Need] = {}
    written = {step.path for run in record.runs for step in run.observation.of(FileUsed) if step.use == "write"}
    for run in record.runs:
        for step, inner, was_found in _asked_for(run) if run.plugin_root else ():
            path = Path(os.path.normpath(root / os.path.relpath(inner, run.plugin_root)))
            is_inside = path.is_relative_to(root)
            if inner in written or is_inside != was_found or path in needs or not path.is_relative_to(top):
                continue
            # A hook that does its job all the same has another place to look. So may one that only tests for a file.
            is_test = isinstance(step, FileUsed) and step.use == "test"
            if is_test if is_inside else record.is_selective:
                continue
            files = (Path(f"{path}{ending}") for ending in (JS_ENDINGS if isinstance(step, ModuleLoaded) else [""]))
            if file := next(filter(os.path.isfile, files), None):
                place = place_of(root / step.at.file, step.at.number) if step.at.file else record.hook.place
                is_certain = not is_inside and not is_test and record.always_fails
                is_started = isinstance(step, ProgramUsed)
                needs[path] = Need(file, f"the {record.hook.event} hook", record.name, place, is_certain, is_started)
    return list(needs.values())


def _asked_for(run: Run) -> Iterator[tuple[Step, str, bool]]:
    """Yield each step that names an absolute path, with that path and whether it was found."""
    for step in run.observation.steps:
        if isinstance(step, ModuleLoaded | FileUsed | ProgramUsed):
            path = (
                step.name
                if isinstance(step, ModuleLoaded)
                else step.path
                if isinstance(step, FileUsed)
                else step.argv[0]
            )
            if path.startswith("/"):
                yield step, path, step.found
