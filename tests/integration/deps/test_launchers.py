"""Each way in which a hook gets its packages: it fails with the command to run, and works offline after that."""

import json
import os
import shlex
import subprocess
import sys

import pytest

from dryrig import checks, load_plugin, run_agent, run_hook
from support import dryrig
from support.dependencies import PEP_723, PRINTS, fetch, plugin, snapshot
from support.registries import zipped

pytestmark = [pytest.mark.sandbox, pytest.mark.needs("node", "npm")]

ROOT = '"${CLAUDE_PLUGIN_ROOT}"'
PACKAGE = {"name": "p", "version": "1.0.0", "dependencies": {"greet": "^1.0.0"}}
PYPROJECT = '[project]\nname = "p"\nversion = "1"\nrequires-python = ">=3.9"\ndependencies = ["greet"]\n'
STARTS_ANOTHER = """import os, subprocess, sys
if "never" in sys.stdin.read():
    subprocess.run(["uv", "run", os.path.join(os.path.dirname(__file__), "lib", "inner.py")], check=True)
"""
KINDS = {
    "script": (f"uv run {ROOT}/hook.py", {"hook.py": PEP_723 + PRINTS}),
    "shebang": (f"{ROOT}/hook", {"hook": f"#!/usr/bin/env -S uv run --script\n{PEP_723}{PRINTS}"}),
    "with": (f"uv run --with greet python {ROOT}/hook.py", {"hook.py": PRINTS}),
    "project": (f"uv run --project {ROOT} {ROOT}/hook.py", {"hook.py": PRINTS, "pyproject.toml": PYPROJECT}),
    "inner": (f"python3 {ROOT}/hook.py", {"hook.py": STARTS_ANOTHER, "lib/inner.py": PEP_723 + PRINTS}),
    "uvx": ("uvx greet", {}),
    "requirements": (f"python3 {ROOT}/hooks/hook.py", {"hooks/hook.py": PRINTS, "requirements.txt": "greet==1.0"}),
    "npx": ("npx -y greet@1.0.0", {}),
    "npx-in-a-branch": (f"sh {ROOT}/hook.sh", {"hook.sh": "if grep -q never; then npx greet; fi"}),
    "package.json": (
        f"node {ROOT}/hooks/hook.mjs",
        {"hooks/hook.mjs": 'import text from "greet"; console.log(text);', "package.json": PACKAGE},
    ),
}
EVENT = {"hook_event_name": "UserPromptSubmit", "prompt": "never"}


def assert_works(trace):
    [firing] = trace.hooks
    assert (firing.stdout.strip()[:9], firing.stderr, firing.effect.crash) == ("greet 1.0", "", "")
    assert not trace.home_written


@pytest.mark.parametrize("kind", KINDS)
def test_a_hook_works_offline_after_the_command_that_its_crash_gives(registry, tmp_path, kind):
    folder = plugin(tmp_path / "my plugin", *KINDS[kind])
    # Without a cache, a launcher would look for its default registry.
    closed = dict.fromkeys(("UV_DEFAULT_INDEX", "npm_config_registry"), "http://127.0.0.1:9/")
    before = run_hook(load_plugin(folder), EVENT, env=closed)
    effect = before.hooks[0].effect
    assert effect.missing_dependency, before.hooks[0].stderr
    assert shlex.split(effect.fetch_command) == ["dryrig", "deps", str(folder)]
    assert not checks.blocked()(before)
    with pytest.raises(AssertionError, match="dryrig deps '"):
        before.expect(checks.allowed())

    source = snapshot(folder)
    fetch(folder)
    registry.requests.clear()
    cache = snapshot(tmp_path / "home/cache")
    sandboxed = run_hook(load_plugin(folder), EVENT)
    assert_works(sandboxed)
    sandboxed.expect(checks.no_egress(), checks.allowed())
    assert not sandboxed.files_written
    assert_works(run_hook(load_plugin(folder), EVENT, sandbox=False))
    assert (snapshot(folder), snapshot(tmp_path / "home/cache"), registry.requests) == (source, cache, [])


@pytest.mark.parametrize("cli", ["claude", "codex"])
def test_the_real_clis_use_the_cache(registry, tmp_path, cli):
    kinds = ("script", "project", "requirements", "npx", "package.json")
    files = {f"{kind}/{name}": text for kind in kinds for name, text in KINDS[kind][1].items()}
    files |= {"package.json": PACKAGE, "hook.mjs": KINDS["package.json"][1]["hooks/hook.mjs"]}
    files = {name: text for name, text in files.items() if not name.startswith("package.json/")}
    commands = [KINDS[kind][0].replace(ROOT, f"{ROOT}/{kind}") for kind in kinds[:-1]] + [f"node {ROOT}/hook.mjs"]
    folder = plugin(tmp_path / "p", commands, files)
    fetch(folder)
    trace = run_agent("go", cli=cli, plugin_dir=folder)
    assert [(firing.stdout.strip()[:9], firing.effect.crash) for firing in trace.hooks] == [("greet 1.0", "")] * 5
    trace.expect(checks.no_egress(), checks.request_contains("greet 1.0.0"))
    assert not trace.home_written


@pytest.mark.parametrize("cli", ["claude", "codex"])
def test_a_real_run_gives_the_command(registry, tmp_path, cli):
    folder = plugin(tmp_path / "p", *KINDS["requirements"])
    with pytest.raises(AssertionError, match=f"run: dryrig deps {folder}"):
        run_agent("go", cli=cli, plugin_dir=folder).expect(checks.allowed("UserPromptSubmit"))


@pytest.mark.parametrize("option", ["", "--locked", "--frozen"])
def test_a_uv_lock_keeps_its_versions_and_is_not_written(registry, tmp_path, option):
    folder = tmp_path / "project"
    plugin(folder, f"uv run {option} hook.py", {"hook.py": PRINTS, "pyproject.toml": PYPROJECT}, as_project=True)
    subprocess.run(["uv", "lock", "-q", "--default-index", f"{registry.url}/simple"], cwd=folder, check=True)
    registry.add_python("greet", "2.0")
    source = snapshot(folder)
    fetch(folder)
    trace = run_hook(load_plugin(folder), EVENT)
    assert_works(trace)
    assert not trace.files_written
    assert_works(run_hook(load_plugin(folder), EVENT, sandbox=False, cwd=folder))
    assert snapshot(folder) == source


def test_an_installed_uv_project_writes_nothing_to_the_home(registry, tmp_path):
    folder = plugin(tmp_path / "p", *KINDS["project"])
    subprocess.run("git init -q && git add -A", shell=True, cwd=folder, check=True)
    fetch(folder)
    assert_works(run_hook(load_plugin(folder), EVENT, install=True))
    assert_works(run_agent("go", plugin_dir=folder, install=True))


def test_an_npm_lock_keeps_its_versions(registry, tmp_path):
    registry.add_npm("other-system", os=["aix"])
    package = PACKAGE | {"optionalDependencies": {"other-system": "1"}, "scripts": {"prepare": "husky"}}
    folder = plugin(tmp_path / "p", KINDS["package.json"][0], KINDS["package.json"][1] | {"package.json": package})
    subprocess.run(["npm", "install", "--package-lock-only", "--ignore-scripts", "--no-audit"], cwd=folder, check=True)
    registry.add_npm("greet", "1.1.0")
    fetch(folder)
    assert run_hook(load_plugin(folder), EVENT).hooks[0].stdout == "greet 1.0.0\n"


def test_uv_is_fetched_if_it_is_missing(registry, tmp_path, monkeypatch):
    programs = {}
    for name in ("uv", "uvx"):
        with open(os.path.join(os.path.dirname(sys.executable), name), "rb") as file:
            programs[f"uv-0.14.0.data/scripts/{name}"] = file.read()
    registry.add_wheel("uv-0.14.0-py3-none-any.whl", zipped(programs))
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    folder = plugin(tmp_path / "p", *KINDS["script"])
    assert run_hook(load_plugin(folder), EVENT).hooks[0].effect.missing_dependency == "program"
    assert fetch(folder)["tools"] == ["uv"]
    assert_works(run_hook(load_plugin(folder), EVENT))
    assert_works(run_hook(load_plugin(folder), EVENT, sandbox=False))
    report = json.loads(dryrig("audit", folder, "--json", cwd=tmp_path).stdout)
    assert [part["status"] for part in report["components"]] == ["working"]
