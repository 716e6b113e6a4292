"""Recognises a hook that has had every input that can matter to it, so that the rest of its code can never run."""

from __future__ import annotations

import os
import re

from dryrig.changes.hooks.comparison import Comparison
from dryrig.changes.hooks.targets import Targets, test_of
from dryrig.core.typos import word_set
from dryrig.explore.observation import FileUsed, InputRead, ProgramUsed, Step, VariableRead
from dryrig.explore.run import Run

# What these print follows from their arguments and from the files that they are given.
_PURE = word_set("bash basename cat cd dirname echo printf pwd sh")
_FIXED_VARIABLES = ("HOME", "BASH_SOURCE")
# The shell has these without asking for anything.
_UNSEEN_INPUT = re.compile(r"RANDOM|SECONDS|EPOCH|UID|PID|OSTYPE|HOST|BASH_VERS|\$\$|%\(|/dev/(?!null|std)|\[ +-t ")


def is_closed(comparison: Comparison) -> bool:
    """Return whether both sides are shell scripts that only print their own files."""
    sides = [(side, targets) for side, targets in zip(comparison.pair, comparison.targets, strict=True) if side]
    return comparison.is_exhausted and all(
        not side.runner.foreign_code
        and all(
            script.language.name == "shell" and script.statements and not _UNSEEN_INPUT.search(script.text)
            for script in side.runner.scripts
        )
        and all(run.plugin_root and run.observation.lines and not run.effect.crash for run in side.runs)
        and all(_is_settled(step, run, targets) for run in side.runs for step in run.observation.steps)
        for side, targets in sides
    )


def _is_settled(step: Step, run: Run, targets: Targets) -> bool:
    assert targets.runner
    if isinstance(step, VariableRead):
        return step.name in _FIXED_VARIABLES or (
            step.found and step.name in targets.runner.dialect.launch.plugin_variables
        )
    if isinstance(step, FileUsed):
        found = test_of(step, run)
        is_tried = step.use == "test" and found is not None and len(targets.results[found[0]]) == 2
        return is_tried or f"{step.path}/".startswith(f"{run.root}/")
    if isinstance(step, ProgramUsed):
        names = {os.path.basename(script.path) for script in targets.runner.scripts}
        return not step.is_lookup and os.path.basename(step.argv[0]) in _PURE | names
    return not isinstance(step, InputRead)
