"""The diff of a change to one hook of a public plugin, against one audit of that plugin."""

import json
import shutil

from audit import LARGE, SMALL, audit, environment
from measuring import Row, medians, require, run_python


def small_plugin(folder, rounds):
    # The guard of tool calls, which takes most of the audit's time, stops going by the name of a file like .env.local.
    edit = ('return base === ".env" || base.startsWith(".env.");', 'return base === ".env";')
    yield _row("sensitive-canary 0.8.1", SMALL, "src/pre-tool-use-hook.ts", edit, "decision", folder, rounds)


def large_plugin(folder, rounds):
    # One of 21 hooks gives other advice before one tool.
    edit = ("Read multiple files in parallel when possible", "Read one file at a time")
    yield _row("oh-my-claudecode 4.4.4", LARGE, "scripts/pre-tool-enforcer.mjs", edit, "context", folder, rounds)


def _row(name, source, file, edit, kind, folder, rounds):
    from dryrig.agents.sources import resolve_source

    old, new = (shutil.copytree(resolve_source(source), folder / side / "plugin") for side in ("old", "new"))
    text = (old / file).read_text()
    require(text.count(edit[0]) == 1, f"{file} does not have the text to change")
    (new / file).write_text(text.replace(*edit))

    def diff():
        done = run_python(["-m", "dryrig", "diff", old, new, "--json"], folder, statuses=(1,), env=environment(source))
        found = {(change["file"], change["kind"]) for change in json.loads(done.stdout)["changes"]}
        require((file, kind) in found, f"the diff of {source} found no change of {kind} in {file}, but {found}")
        return done.seconds

    figure, baseline = medians([diff, lambda: audit(source, folder, copy=old)], rounds)
    return Row(f"Diff of one hook of {name}", "s", figure, "one audit", baseline, must=2)
