"""The audit of a large public plugin, against one turn of the CLI with the same plugin."""

import json
import os

from measuring import Row, medians, require, run_python

SOURCE = "npm:oh-my-claude-sisyphus@4.4.4"


def against_one_turn(folder, rounds):
    from dryrig import run_agent
    from dryrig.agents.sources import resolve_source

    def one_turn():
        # The plugin is foreign code, so this run is sandboxed too. Only the CLI's own time counts.
        return run_agent("hello", plugin_dir=SOURCE, strict=False).duration_ms / 1000

    def audit():
        env = {
            name: value for name, value in os.environ.items() if name in ("HOME", "XDG_CACHE_HOME", "DRYRIG_CACHE_DIR")
        }
        done = run_python(["-m", "dryrig", "audit", SOURCE, "--json"], folder, statuses=(0, 1), env=env)
        summary = json.loads(done.stdout)["summary"]
        require(summary["components"]["working"] and not summary["undecided"], f"the audit is incomplete: {summary}")
        return done.seconds

    resolve_source(SOURCE)
    figure, bare = medians([audit, one_turn], rounds)
    yield Row("Audit of oh-my-claudecode 4.4.4", "s", figure, "one turn of the CLI with it", bare, must=15)
