"""With `install`, run_hook lays out what the real CLI installs."""

import json
import re

import pytest

from dryrig import InvalidInput, RunError, load_plugin, run_agent, run_hook
from support import hooks
from support.installs import HOOKS, MANIFEST, MARKETPLACE, marketplace, repository

pytestmark = pytest.mark.sandbox

LISTING = """\
cd "$CLAUDE_PLUGIN_ROOT" && echo "at $PWD" "$CLAUDE_PLUGIN_DATA" ; ls -d "$CLAUDE_PLUGIN_DATA"
find . -path ./.in_use -prune -o -type l -printf 'link %p %l\\n' -o -type f -printf '%m %p %s\\n' | sort"""
PLUGIN = {MANIFEST: {"name": "demo", "version": "1.0.0"}, HOOKS: hooks(SessionStart=LISTING)}
FILES = {
    ".gitignore": "dist/\n",
    ".gitattributes": "*.bat eol=crlf\n",
    "common/shared.txt": "shared",
    "plugins/demo/dist/built.js": "",
    "plugins/demo/run.sh": "#!/bin/sh\n",
    "plugins/demo/run.bat": "one\ntwo\n",
}
LINKS = {
    "plugins/demo/inside": "run.sh",
    "plugins/demo/shared-file": "../../common/shared.txt",
    "plugins/demo/shared-folder": "../../common",
    "plugins/demo/outside": "/etc/passwd",
    "plugins/demo/broken": "nowhere",
}
INSTALLED = {
    "generated marketplace": PLUGIN | FILES,
    "version in both places": PLUGIN | FILES | marketplace(version="2.0.0"),
    "version in the entry": PLUGIN | {MANIFEST: {"name": "demo"}} | marketplace(version="2.0.0"),
    "hooks in both places": PLUGIN | marketplace(hooks=hooks(SessionStart="echo entry")["hooks"]),
    "hooks of another event in the entry": PLUGIN | marketplace(hooks=hooks(PreCompact="true")["hooks"]),
    "remote source": PLUGIN | marketplace(source={"source": "github", "repo": "shop/demo"}),
}
ONLY_CLAUDE = {
    "no manifest": {"plugins/demo/a": ""} | marketplace(strict=False, **hooks(SessionStart=LISTING)),
    "odd names": PLUGIN | {MANIFEST: {"name": "other", "version": "1+b/2"}} | marketplace(name="de.mo"),
}
REJECTED = {
    "wrong source": PLUGIN | marketplace(source="./plugins/dmeo"),
    "source without a dot": PLUGIN | marketplace(source="plugins/demo"),
    "broken marketplace": PLUGIN | {MARKETPLACE: "{"},
    "broken manifest": PLUGIN | {MANIFEST: "{"} | marketplace(),
}


def both(plugin, cli):
    yield lambda: run_agent("hello", plugin_dir=plugin, install=True, cli=cli, sandbox="strict")
    yield lambda: run_hook(load_plugin(plugin, cli=cli), "SessionStart", install=True, sandbox="strict")


def printed(trace):
    """Commits and times differ from run to run."""
    return [re.sub(r"\b[0-9a-f]{12,40}\b|\d{4}-[\d-]+T[\d:.]+Z", "...", firing.stdout) for firing in trace.hooks]


@pytest.mark.parametrize("name", [*INSTALLED, *ONLY_CLAUDE])
def test_hooks_find_the_same_files_in_the_same_place(name, tested_cli, tmp_path):
    files = (INSTALLED | ONLY_CLAUDE)[name]
    plugin = repository(tmp_path, files, LINKS if FILES.items() <= files.items() else {})
    if name in ONLY_CLAUDE and tested_cli == "codex":
        with pytest.raises((RunError, InvalidInput)):
            run_hook(load_plugin(plugin, cli="codex"), "SessionStart", install=True, sandbox="strict")
        return
    real, ours = (run() for run in both(plugin, tested_cli))
    assert printed(ours) == printed(real)
    assert real.hooks[0].stdout.startswith(("at ", "entry"))
    assert (real.home_written, ours.home_written) == ((), ())


@pytest.mark.parametrize("name", REJECTED)
def test_both_reject_what_users_cannot_install(name, tested_cli, tmp_path):
    plugin = repository(tmp_path, REJECTED[name])
    for run in both(plugin, tested_cli):
        with pytest.raises((RunError, InvalidInput), match=r"\.json"):
            run()


def test_the_records_of_the_installation_are_the_same(tested_cli, tmp_path):
    command = {
        "claude": "cd ~/.claude; printf [; for f in plugins/[ik]*.json settings.json; do cat $f; echo ,; done; echo 0]",
        "codex": r"""echo "\"$(grep -A1 '^\[plugins' ~/.codex/config.toml | tr -d '"\n')\"" """,
    }[tested_cli]
    plugin = repository(tmp_path, PLUGIN | marketplace() | {HOOKS: hooks(SessionStart=command)})
    real, ours = (json.loads(printed(run())[0]) for run in both(plugin, tested_cli))
    assert ours == real
    assert "demo@shop" in str(real)
