"""The demo's steps about a change to a guard: its diff, and the pinned cases that catch it."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from dryrig.changes.api import diff
from dryrig.core.errors import SetupError
from dryrig.core.text import count, shorten
from dryrig.reports import phrases
from dryrig.reports.diff.terminal import diff_report
from dryrig.reports.terminal import case_lines
from dryrig.runs.reader import open_run

_PLUGIN = Path(__file__).parent / "git-guard"
_SCRIPT = "hooks/guard.sh"
_EDIT = ('*"git push --force"* | *"git push -f"*)', '*"git push --force"*)')
_LET_THROUGH = "git push -f"


def show_change(heading: Callable[[str], None], echo: Callable[[Iterable[str]], None], width: int) -> bool:
    """Run and print the steps, on copies. Return whether every verdict is the expected one."""
    with tempfile.TemporaryDirectory(prefix="dryrig-demo-") as temp:
        old, new = (shutil.copytree(_PLUGIN, Path(temp, name)) for name in ("old", "new"))
        (new / _SCRIPT).write_text((old / _SCRIPT).read_text().replace(*_EDIT))

        heading("dryrig diff shows what a small edit to another guard does")
        echo([f"  - {_EDIT[0]}", f"  + {_EDIT[1]}", ""])
        result = diff(old, new)
        echo(diff_report(replace(result, old="old", new="new"), width))
        loosened = [
            (change.old, change.new, _LET_THROUGH in change.when) for change in result.changes if change.loosens
        ]
        is_found = loosened == [("deny", "allow", True)] and not result.gaps

        heading("Pinned cases catch that edit")
        is_pinned = _pin(old, echo)
        shutil.copy(new / _SCRIPT, old / _SCRIPT)
        echo(["", "After the edit, dryrig run:"])
        _dryrig(old, "run")
        run = open_run("latest", old).result
        unmet = [case for case in run.cases if case.outcome != "pass"]
        for case in unmet:
            echo(case_lines(case, width, show_rerun=False))
        echo([f"In all, {phrases.tally(run)}."])
        is_caught = [(case.outcome, _LET_THROUGH in phrases.explanation(case)) for case in unmet] == [("fail", True)]
    return is_found and is_pinned and is_caught


def _pin(plugin: Path, echo: Callable[[Iterable[str]], None]) -> bool:
    """Write the cases, and return whether they pass, reach every line and kill every mutant."""
    # Its own settings, so that none above the temporary folder apply.
    (plugin / "dryrig.toml").touch()
    _dryrig(plugin, "audit", "--write-cases")
    coverage = json.loads(_dryrig(plugin, "run", "--coverage", "--json"))["coverage"]
    run = open_run("latest", plugin).result
    missed = sum(len(file["missed"]) for file in coverage["files"])
    mutants = json.loads(_dryrig(plugin, "mutate", "--json"))["summary"]
    echo(
        [
            f"dryrig audit --write-cases  wrote {count(len(run.cases), 'case')}",
            f"dryrig run --coverage       {phrases.tally(run)}, {count(missed, 'line')} of the hook missed",
            f"dryrig mutate               {count(mutants['killed'], 'mutant')} killed, {mutants['survived']} survived",
        ]
    )
    is_covered = bool(coverage["files"]) and not missed
    return run.outcome == "pass" and is_covered and mutants["killed"] > 0 and not mutants["survived"]


def _dryrig(folder: Path, *arguments: str) -> str:
    """Run the command as a user would, and return what it printed."""
    # The demo's runs do not belong in the user's history.
    env = {name: value for name, value in os.environ.items() if name != "DRYRIG_STORE"}
    command = [sys.executable, "-m", "dryrig", *arguments]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if not done.stdout:
        raise SetupError(f"the demo's `dryrig {arguments[0]}` failed: {shorten(done.stderr, 600)}")
    return done.stdout
