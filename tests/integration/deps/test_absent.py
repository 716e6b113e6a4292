"""A hook whose packages are not in the cache downloads nothing, and passes no check even if it hides its failure."""

import os
import subprocess

import pytest

from dryrig import checks, load_plugin, run_agent, run_hook, run_permissions
from dryrig.audit.api import audit
from support import hooks, write
from support.dependencies import PEP_723, PRINTS, fetch, plugin

pytestmark = [pytest.mark.sandbox, pytest.mark.needs("node", "npm")]

EVENT = "UserPromptSubmit"
ROOT = '"${CLAUDE_PLUGIN_ROOT}"'
PYPROJECT = '[project]\nname = "p"\nversion = "1"\nrequires-python = ">=3.9"\ndependencies = ["greet"]\n'
CAPTURES = 'import subprocess\nsubprocess.run(["uvx", "greet"], capture_output=True)\n'
FAILS_OPEN = "try:\n    import greet\nexcept ImportError:\n    pass\n"


@pytest.fixture
def default_index(registry):
    """Makes the test's registry the one that uv would fall back on, in place of the public one."""
    return {"UV_DEFAULT_INDEX": f"{registry.url}/simple"}


@pytest.mark.parametrize("sandbox", ["strict", False])
@pytest.mark.parametrize(
    ("command", "files"),
    [
        ("uvx greet 2>/dev/null || exit 0", {}),
        ("npx -y greet 2>/dev/null || exit 0", {}),
        ("command -v npx && npm view greet version 2>/dev/null; true", {}),
        (f"sh {ROOT}/hooks/a.sh", {"hooks/a.sh": 'python3 "$(dirname "$0")/b.py"', "hooks/b.py": CAPTURES}),
    ],
)
def test_a_hidden_failure_is_a_crash_until_the_fetch(registry, tmp_path, default_index, command, files, sandbox):
    folder = plugin(tmp_path / "p", command, files)
    trace = run_hook(load_plugin(folder), EVENT, sandbox=sandbox, env=default_index)
    with pytest.raises(AssertionError, match=f"package greet, which is not in the cache.*run: dryrig deps {folder}"):
        trace.expect(checks.allowed())
    assert registry.requests == []
    fetch(folder)
    run_hook(load_plugin(folder), EVENT, sandbox=sandbox).expect(checks.allowed())


@pytest.mark.parametrize("is_cached", [False, True])
def test_a_hidden_failure_among_several_hooks_passes_in_no_run(registry, tmp_path, is_cached):
    folder = plugin(tmp_path / "p", "uvx greet")
    if is_cached:
        fetch(folder)
    plugin(folder, ["true", "uvx guard 2>/dev/null || exit 0"])
    for trace in (run_hook(load_plugin(folder), EVENT), run_agent("go", plugin_dir=folder)):
        with pytest.raises(AssertionError, match="asked for the Python package guard"):
            trace.expect(checks.allowed(EVENT, command="guard"))


@pytest.mark.parametrize("cli", ["claude", "codex"])
@pytest.mark.parametrize(("status", "outcome"), [(0, "inconclusive"), (2, "fail")])
def test_a_hidden_failure_decides_no_permission(registry, cli, status, outcome):
    guard = hooks(PreToolUse=f"uvx guard 2>/dev/null || {{ echo no >&2; exit {status}; }}")
    trace = run_permissions(["make"], settings=guard, cli=cli)
    result = checks.permission("deny" if status else "ask", command="make").evaluate(trace)
    assert result.outcome == outcome
    assert "asked for the Python package guard" in f"{result.observed} {result.cause}"


def test_the_models_own_download_blames_no_hook_and_is_not_unseen(registry, tmp_path):
    folder = plugin(tmp_path / "p", "uvx greet")
    fetch(folder)
    script = [{"tool": "Bash", "input": {"command": "uvx other; true"}}]
    trace = run_agent("go", plugin_dir=folder, allowed_tools=["Bash"], script=script)
    assert not trace.hooks[0].effect.crash
    assert checks.no_egress().evaluate(trace).outcome == "inconclusive"


@pytest.mark.parametrize("cli", ["claude", "codex"])
@pytest.mark.parametrize("command", ["npm install other", "npm install --silent other; true"])
def test_the_models_own_download_leaves_a_guard_that_names_a_launcher_healthy(registry, cli, command):
    settings = hooks(PreToolUse="! grep -q 'npm install evil' || exit 2", Stop="true")
    script = [{"tool": "Bash", "input": {"command": command}}]
    trace = run_agent("go", cli=cli, settings=settings, allowed_tools=["Bash"], script=script)
    trace.expect(checks.allowed("PreToolUse"), checks.allowed("Stop"))
    assert checks.no_egress().evaluate(trace).outcome == "inconclusive"


@pytest.mark.parametrize("cli", ["claude", "codex"])
@pytest.mark.parametrize("event", ["PreToolUse", "PostToolUse"])
def test_a_hook_cannot_hide_behind_the_models_download_of_the_same_package(registry, cli, event):
    settings = hooks(**{event: "npx -y other >/dev/null 2>&1; true"})
    script = [{"tool": "Bash", "input": {"command": "npm install other; true"}}]
    trace = run_agent("go", cli=cli, settings=settings, allowed_tools=["Bash"], script=script)
    with pytest.raises(AssertionError, match="asked for the npm package other"):
        trace.expect(checks.allowed(event))


def test_a_server_that_lacks_its_package_leaves_the_hooks_healthy(registry):
    servers = {"notes": {"command": "npx", "args": ["-y", "other"]}}
    trace = run_agent("go", settings=hooks(UserPromptSubmit="true"), mcp_servers=servers)
    trace.expect(checks.allowed(EVENT))
    assert checks.no_egress().evaluate(trace).outcome == "inconclusive"


@pytest.mark.parametrize("sandbox", ["strict", False])
def test_only_the_hook_that_asked_is_blamed(registry, tmp_path, sandbox):
    folder = plugin(tmp_path / "p", ["echo before", "uvx guard 2>/dev/null || exit 0", "echo after"])
    trace = run_hook(load_plugin(folder), EVENT, sandbox=sandbox)
    assert [firing.command[:3] for firing in trace.hooks if firing.effect.crash] == ["uvx"]
    trace.expect(checks.allowed(command="before"), checks.allowed(command="after"))


@pytest.mark.parametrize("sandbox", ["strict", False])
def test_a_hidden_start_of_a_missing_launcher_is_a_crash(registry, tmp_path, monkeypatch, sandbox):
    path_with_uv = os.environ["PATH"]
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    folder = plugin(tmp_path / "p", ["uvx other", "uvx guard 2>/dev/null || exit 0"])
    for trace in (
        run_hook(load_plugin(folder), EVENT, sandbox=sandbox),
        run_agent("go", plugin_dir=folder, sandbox=sandbox),
    ):
        with pytest.raises(AssertionError, match=f"asked for the program uvx.*run: dryrig deps {folder}"):
            trace.expect(checks.allowed(EVENT, command="guard"))
    assert run_hook("uvx --version", EVENT, env={"PATH": path_with_uv}).stdout.startswith("uvx ")


@pytest.mark.parametrize(
    "command",
    [
        "echo 'use uvx or bun'",
        "if command -v uvx; then uvx guard; fi",
        'has() { command -v "$1"; }; ! has uvx || uvx guard',
        "! uvx --version 2>/dev/null || uvx guard",
        """python3 -c 'import os, shutil; shutil.which("uvx") and os.system("uvx guard")'""",
    ],
)
def test_a_hook_may_name_or_look_for_a_missing_launcher(registry, monkeypatch, command):
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    run_hook(command, EVENT).expect(checks.allowed())


@pytest.mark.parametrize(
    ("command", "files"),
    [
        ("uvx greet=={}", {}),
        ("npx -y greet@{}", {}),
        (f"uv run {ROOT}/hook.py", {"hook.py": PEP_723.replace("greet", "greet=={}")}),
    ],
)
def test_a_hidden_version_that_the_cache_lacks_is_a_crash(registry, tmp_path, command, files):
    def pinned(version):
        texts = {name: text.format(version) for name, text in files.items()}
        line = command.replace("{}", version)
        return plugin(tmp_path / "p", f"{line} 2>/dev/null || exit 0", texts)

    fetch(pinned("1"))
    run_hook(load_plugin(pinned("1")), EVENT).expect(checks.allowed())
    with pytest.raises(AssertionError, match="package greet 2, which is not in the cache"):
        run_hook(load_plugin(pinned("2")), EVENT).expect(checks.allowed())


def test_a_launcher_in_an_imported_module_downloads_nothing(registry, tmp_path, default_index):
    files = {"hook.py": "import helper", "helper.py": CAPTURES.replace("capture_output", "check")}
    folder = plugin(tmp_path / "p", f"python3 {ROOT}/hook.py", files)
    trace = run_hook(load_plugin(folder), EVENT, sandbox=False, env=default_index)
    assert (registry.requests, trace.hooks[0].effect.fetch_command) == ([], f"dryrig deps {folder}")


def test_a_locked_project_downloads_nothing_and_its_own_environment_works(registry, tmp_path, default_index):
    files = {"hook.py": PRINTS, "pyproject.toml": PYPROJECT}
    folder = plugin(tmp_path / "p", "uv run hook.py 2>/dev/null; true", files, as_project=True)
    index = ["-q", "--default-index", default_index["UV_DEFAULT_INDEX"]]
    subprocess.run(["uv", "lock", *index], cwd=folder, check=True)
    registry.file_requests.clear()
    for trace in (
        run_hook(load_plugin(folder), EVENT, env=default_index),
        run_hook(load_plugin(folder), EVENT, sandbox=False, env=default_index),
        run_hook("uv run hook.py", EVENT, cwd=folder, env=default_index),
    ):
        assert (registry.file_requests, trace.hooks[0].effect.missing_dependency) == ([], "download")

    subprocess.run(["uv", "sync", *index], cwd=folder, check=True)
    lock = (folder / "uv.lock").read_text()
    for options in ({}, {"sandbox": False, "cwd": folder}):
        trace = run_hook(load_plugin(folder), EVENT, env=default_index, **options)
        assert (trace.stdout, trace.hooks[0].effect.crash) == ("greet 1.0\n", "")
    assert (folder / "uv.lock").read_text() == lock


def test_an_audit_without_the_sandbox_downloads_nothing(registry, tmp_path):
    folder = plugin(tmp_path / "p", f"uvx --default-index {registry.url}/simple greet")
    assert [part.status for part in audit(folder, sandbox=False).components] == ["not-exercised"]
    assert registry.requests == []


def test_a_test_can_ask_for_downloads(registry):
    index = {"UV_INDEX": f"{registry.url}/simple"}
    assert run_hook("uvx greet", EVENT, env=index).stdout == "greet 1.0\n"


def test_a_guard_that_fails_open_does_not_pass_on_changed_requirements(registry, tmp_path):
    folder = plugin(tmp_path / "p", f"python3 {ROOT}/hook.py", {"hook.py": FAILS_OPEN, "requirements.txt": "greet"})
    fetch(folder)
    write(folder, {"requirements.txt": "greet>=1"})
    with pytest.raises(AssertionError, match=r"requirements\.txt has changed since"):
        run_hook(load_plugin(folder), EVENT).expect(checks.allowed())
    fetch(folder)
    run_hook(load_plugin(folder), EVENT).expect(checks.allowed())


def test_an_installed_plugin_does_not_get_its_requirements(registry, tmp_path):
    folder = plugin(tmp_path / "p", f"python3 {ROOT}/hook.py", {"hook.py": PRINTS, "requirements.txt": "greet"})
    subprocess.run("git init -q && git add -A", shell=True, cwd=folder, check=True)
    fetch(folder)
    trace = run_hook(load_plugin(folder), EVENT, install=True)
    assert trace.hooks[0].effect.missing_dependency == "package"
    assert any("users do not get the packages of requirements.txt" in note for note in trace.notes)


def test_an_undeclared_import_is_told_to_be_declared(registry, tmp_path):
    folder = plugin(tmp_path / "p", f"uv run {ROOT}/hook.py", {"hook.py": PEP_723 + PRINTS})
    fetch(folder)
    write(folder, {"hook.py": f"{PEP_723}import other"})
    assert "add it to one" in run_hook(load_plugin(folder), EVENT).hooks[0].effect.crash
