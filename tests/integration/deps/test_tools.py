"""Hooks that need bun, on a machine that has none. The real bun comes from its makers' npm packages."""

import json
import os

import pytest

from dryrig import checks, load_plugin, run_hook
from dryrig.agents.sources import resolve_source
from support.dependencies import fetch, plugin, snapshot

pytestmark = [pytest.mark.sandbox, pytest.mark.needs("node", "npm")]

VERSION = "1.5.0"
BINARY = f"@oven/bun-linux-{'x64' if os.uname().machine == 'x86_64' else 'aarch64'}"


@pytest.fixture(scope="module")
def bun_packages():
    """It is set up before the test's own registry replaces the developer's."""
    return {name: resolve_source(f"npm:{name}@{VERSION}") for name in ("bun", BINARY)}


def test_bun_is_fetched_and_installs_offline(bun_packages, registry, tmp_path):
    for name, folder in bun_packages.items():
        files = {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
        fields = json.loads(files["package.json"])
        registry.add_npm(fields.pop("name"), fields.pop("version"), files, **{"bin": {}, **fields})
        assert name in registry.manifests
    registry.add_npm("@scope/other")
    files = {"hook.ts": 'import text from "greet"; console.log(text);'}
    folder = plugin(tmp_path / "p", ['bun "${CLAUDE_PLUGIN_ROOT}/hook.ts"', "bunx @scope/other@1.0.0"], files)
    before = run_hook(load_plugin(folder), "UserPromptSubmit")
    assert [firing.effect.missing_dependency for firing in before.hooks] == ["program"] * 2

    assert fetch(folder)["tools"] == ["bun"]
    cache = snapshot(tmp_path / "home/cache")
    for sandbox in ("strict", False):
        trace = run_hook(load_plugin(folder), "UserPromptSubmit", sandbox=sandbox)
        printed = [(firing.stdout, firing.effect.crash) for firing in trace.hooks]
        assert printed == [("greet 1.0.0\n", ""), ("@scope/other 1.0.0\n", "")]
        assert not trace.home_written
        assert not sandbox or checks.no_egress()(trace)
    assert snapshot(tmp_path / "home/cache") == cache

    files = {"hook.ts": 'import text from "absent"; console.log(text);'}
    plugin(folder, ['bun "${CLAUDE_PLUGIN_ROOT}/hook.ts"', "bunx absent", "bunx @scope/other@2.0.0"], files)
    after = run_hook(load_plugin(folder), "UserPromptSubmit")
    assert [bool(firing.effect.fetch_command) for firing in after.hooks] == [True] * 3, after.hooks


def test_a_program_that_the_registry_lacks_is_reported(registry, tmp_path):
    [problem] = fetch(plugin(tmp_path / "p", "bun hook.ts"), status=3)["missing"]
    assert "the program bun is not installed, and cannot be fetched" in problem
