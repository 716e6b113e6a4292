"""The audit of public plugins, against the released audit and against one turn of the CLI."""

import json
import os

from measuring import ROOT, Row, medians, require, run_python

SMALL = "npm:@coo-quack/sensitive-canary@0.8.1"
LARGE = "npm:oh-my-claude-sisyphus@4.4.4"
RELEASED = ROOT / ".tools/released/src"
# The small plugin's hooks are TypeScript, which Node runs from version 22.6.
NODE = ROOT / ".tools/node/bin"


def environment(source, tree=ROOT / "src"):
    """For a command on that plugin, from the source code in `tree`. Both trees use this environment's packages."""
    env = {name: os.environ[name] for name in ("HOME", "XDG_CACHE_HOME", "DRYRIG_CACHE_DIR") if name in os.environ}
    env["PYTHONPATH"] = str(tree)
    if source == SMALL:
        env["PATH"] = f"{NODE}{os.pathsep}{os.environ['PATH']}"
    return env


def audit(source, folder, tree=ROOT / "src", copy=None):
    """The whole command, on the source or on a copy of it."""
    command = ["-m", "dryrig", "audit", copy or source, "--json"]
    done = run_python(command, folder, statuses=(0, 1), env=environment(source, tree))
    document = json.loads(done.stdout)
    ran = [
        item for item in document["components"] if item["kind"] == "hook" and item["status"] in ("working", "suspect")
    ]
    require(ran and not document["summary"]["undecided"], f"the audit of {source} is incomplete: {document['summary']}")
    return done.seconds


def small_plugin(folder, rounds):
    require(RELEASED.exists(), f"{RELEASED} is missing; `make bench` exports it")
    figure, released = medians([lambda: audit(SMALL, folder), lambda: audit(SMALL, folder, RELEASED)], rounds)
    yield Row("Audit of sensitive-canary 0.8.1, 2 hooks", "s", figure, "the released audit", released, must=2)


def large_plugin(folder, rounds):
    from dryrig import run_agent

    def one_turn():
        # The plugin is foreign code, so this run is sandboxed too. Only the CLI's own time counts.
        return run_agent("hello", plugin_dir=LARGE, strict=False).duration_ms / 1000

    require(RELEASED.exists(), f"{RELEASED} is missing; `make bench` exports it")
    variants = [lambda: audit(LARGE, folder), lambda: audit(LARGE, folder, RELEASED), one_turn]
    figure, released, bare = medians(variants, rounds)
    yield Row("Audit of oh-my-claudecode 4.4.4", "s", figure, "the released audit", released, must=1)
    yield Row("The same", "s", figure, "one turn of the CLI with it", bare, must=15)
