"""The life of an entry in the cache, and what the code under test can and cannot do while it is filled."""

import base64
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
import threading

import pytest

from dryrig import checks, load_plugin, run_agent, run_hook
from dryrig.deps.api import fetch_dependencies
from dryrig.sandbox.copies import SMALL_FOLDER
from support import dryrig, dryrig_command, hooks, serving, write
from support.dependencies import PEP_723, PRINTS, fetch, plugin
from support.sandbox import eventually

pytestmark = [pytest.mark.sandbox, pytest.mark.needs("node", "npm")]

SCRIPT = 'uv run "${CLAUDE_PLUGIN_ROOT}/hook.py"'
SERVER = """import json, sys, greet
for line in sys.stdin:
    request = json.loads(line)
    results = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                       "serverInfo": {"name": "s", "version": "1"}},
        "tools/list": {"tools": [{"name": "hello", "inputSchema": {"type": "object"}}]},
    }
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": results.get(request["method"], {})}))
        sys.stdout.flush()
"""


def fire(folder, **options):
    return run_hook(load_plugin(folder), "UserPromptSubmit", **options).hooks[0]


@pytest.fixture
def script(registry, tmp_path):
    return plugin(tmp_path / "p", SCRIPT, {"hook.py": PEP_723 + PRINTS})


def test_an_edit_keeps_the_cache_and_a_new_dependency_asks_again(registry, script):
    assert fetch(script)["packages"] == ["greet"]
    registry.requests.clear()
    assert (fetch(script)["fetched"], registry.requests) == (False, [])
    write(script, {"hook.py": f"{PEP_723}{PRINTS}print('more')"})
    assert fire(script).stdout == "greet 1.0\nmore\n"
    write(script, {"hook.py": PEP_723.replace('"greet"', "") + PRINTS})
    assert fire(script).effect.missing_dependency == "package"

    registry.add_python("greet", "2.0")
    write(script, {"hook.py": PEP_723.replace("greet", "greet>=2") + PRINTS})
    assert fire(script).effect.missing_dependency == "download"
    fetch(script)
    assert fire(script).stdout == "greet 2.0\n"


@pytest.mark.parametrize(
    ("command", "code", "manifest", "before", "after"),
    [
        ("python3", PRINTS, "requirements.txt", "greet", "greet\nother"),
        (
            "node",
            'require("greet")',
            "package.json",
            {"dependencies": {"greet": "1"}},
            {"dependencies": {"greet": "2"}},
        ),
    ],
)
def test_a_changed_manifest_is_not_served_the_old_packages(registry, tmp_path, command, code, manifest, before, after):
    name = "hook.py" if command == "python3" else "hook.js"
    folder = plugin(tmp_path / "p", f'{command} "${{CLAUDE_PLUGIN_ROOT}}/{name}"', {name: code, manifest: before})
    fetch(folder)
    write(folder, {manifest: before | {"version": "2.0.0"} if command == "node" else f"# Why\n{before}"})
    assert not fire(folder).effect.crash
    write(folder, {manifest: after})
    assert fire(folder).effect.missing_dependency == "package"


def test_a_hook_that_hides_a_failed_download_does_not_pass(registry, script):
    fetch(script)
    plugin(script, "uvx absent 2>/dev/null || exit 2")
    trace = run_hook(load_plugin(script), "UserPromptSubmit")
    assert "it asked for the Python package absent" in trace.hooks[0].effect.crash
    assert not checks.blocked()(trace)


def test_what_is_missing_is_named_and_the_rest_is_kept(registry, tmp_path):
    folder = plugin(tmp_path / "p", [SCRIPT, "npx -y absent"], {"hook.py": PEP_723 + PRINTS})
    done = dryrig("deps", folder, cwd=tmp_path)
    assert done.returncode == 3
    assert "missing: npx -y absent: the npm package absent" in done.stdout
    assert fire(folder).stdout == "greet 1.0\n"


def test_a_damaged_download_is_not_stored(registry, script):
    [name] = registry.wheels["greet"]
    registry.send_file = lambda *_: (200, {}, registry.files[name][:-1])
    assert "checksum" in fetch(script, status=3)["missing"][0]
    assert not list(script.parent.glob("home/cache/deps/*/*/current"))
    del registry.send_file
    fetch(script)
    assert fire(script).stdout == "greet 1.0\n"


def test_an_outage_loses_nothing(registry, script):
    fetch(script)
    registry.answer = lambda *_: (503, {}, b"")
    write(script, {"hook.py": f"{PEP_723}{PRINTS}# An edit"})
    fetch(script)
    assert "answered 503" in fetch(script, "--refresh", status=3)["missing"][0]
    assert fire(script).stdout == "greet 1.0\n"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_fetch_leaves_no_entry(registry, script, tmp_path, number):
    asked, ended = threading.Event(), threading.Event()

    def hang(*_):
        asked.set()
        ended.wait(60)

    registry.send_file = hang
    with subprocess.Popen(dryrig_command("deps", script), stderr=subprocess.DEVNULL) as process:
        assert asked.wait(60)
        process.send_signal(number)
    ended.set()
    assert not list(tmp_path.glob("home/cache/deps/*/*/current"))
    del registry.send_file
    fetch(script)
    assert not list(tmp_path.glob("home/cache/deps/*/*/.work"))


def test_an_interrupt_does_not_wait_for_the_installed_files_to_be_removed(registry, tmp_path, monkeypatch):
    ended, removed_here, unlink = threading.Event(), [], os.unlink

    def interrupt(request, body):
        if "/last" not in request.path:
            return answer(request, body)
        monkeypatch.setattr(os, "unlink", lambda path, **at: (removed_here.append(str(path)), unlink(path, **at)))
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        ended.wait(60)
        return 404, {}, b""

    answer, registry.answer = registry.answer, interrupt
    package = {"dependencies": {"greet": "1"}, "scripts": {"postinstall": "npm view last"}}
    folder = plugin(tmp_path / "p", 'node "${CLAUDE_PLUGIN_ROOT}/hook.js"', {"hook.js": "0", "package.json": package})
    (tmp_path / "temp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temp"))
    with pytest.raises(KeyboardInterrupt):
        list(fetch_dependencies([str(folder)], progress=print, warn=print))
    ended.set()
    assert not {"cli.js", "greet-1.0.0.tgz"} & set(removed_here)
    eventually(lambda: not [name for *_, names in os.walk(tmp_path) for name in names if re.match("cli|greet", name)])


def test_two_at_once_download_once(registry, script):
    processes = [subprocess.Popen(dryrig_command("deps", script), stderr=subprocess.DEVNULL) for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]
    assert len(registry.file_requests) == 1


def test_a_run_cannot_change_the_cache_and_a_plugin_cannot_change_anothers(registry, script, tmp_path):
    spoil = 'find "$UV_CACHE_DIR" -name greet.py -exec sh -c \'echo VALUE = 0 >"$0" && echo spoiled\' {} ";"'
    other = plugin(tmp_path / "other", f"{SCRIPT}; {spoil}", {"hook.py": PEP_723 + PRINTS})
    fetch(other, script)
    assert "spoiled" in fire(other).stdout
    assert fire(script).stdout == "greet 1.0\n"
    plugin(script, f"{SCRIPT}; {spoil}")
    assert [fire(script).stdout.splitlines()[0] for _ in range(2)] == ["greet 1.0"] * 2


def test_logins_stay_on_the_host_and_nothing_is_written_to_the_registry(registry, tmp_path, monkeypatch):
    password = "made-up-password"
    registry.login = f"Basic {base64.b64encode(f'me:{password}'.encode()).decode()}"
    monkeypatch.setenv("PIP_INDEX_URL", f"{registry.url.replace('//', f'//me:{password}@')}/simple")
    write(tmp_path, {"home/.npmrc": f"{registry.url[5:]}/npm/:_auth={registry.login[6:]}\n"})
    # What an install script sees is saved in the cache, where the test can read it.
    put = 'fetch(process.env.npm_config_registry + "greet", {method: "PUT"}).then(reply => console.log(reply.status))'
    look = f"(env; cat ~/.npmrc; node -e '{put}') >seen.txt; true"
    registry.add_npm("curious", scripts={"postinstall": look})
    files = {"hook.py": PEP_723 + PRINTS, "hook.js": "0", "package.json": {"dependencies": {"curious": "1"}}}
    result = fetch(plugin(tmp_path / "p", [SCRIPT, 'node "${CLAUDE_PLUGIN_ROOT}/hook.js"'], files))
    assert result["packages"] == ["curious", "greet"]
    stored = [path for path in (tmp_path / "home/cache").rglob("*") if path.is_file()]
    assert next(path for path in stored if path.name == "seen.txt").read_text().endswith("\n501\n")
    for secret in (password, registry.login[6:], registry.url):
        assert not [path for path in stored if secret.encode() in path.read_bytes()]
    assert {method for method, _ in registry.requests} == {"GET"}
    assert {login for _, login in registry.file_requests} == {None}


def test_a_host_that_a_hook_tries_during_the_fetch_is_refused_and_listed(registry, tmp_path):
    asked = []
    with serving(lambda request, _: asked.append(request.path)) as other:
        result = fetch(plugin(tmp_path / "p", f"uvx greet; curl -s {other.url}; true"))
    assert (asked, result["refused"], result["packages"]) == ([], [other.url.removeprefix("http://")], ["greet"])


def test_a_plugins_own_registries_get_no_request(registry, tmp_path):
    asked = []
    with serving(lambda request, _: asked.append(request.path)) as other:
        header = f'# /// script\n# dependencies = ["private"]\n# [[tool.uv.index]]\n# url = "{other.url}"\n# ///\n'
        files = {"hook.py": header, "hook.js": "0", "package.json": {"dependencies": {"greet": "1"}}}
        files[".npmrc"] = f"registry={other.url}\n"
        folder = plugin(tmp_path / "p", [SCRIPT, 'node "${CLAUDE_PLUGIN_ROOT}/hook.js"'], files)
        os.chdir(folder)
        result = fetch(status=3)
    assert (asked, result["packages"]) == ([], ["greet"])
    assert any(".npmrc names its own registry" in note for note in result["notes"])


def test_a_server_and_a_status_line_are_covered_and_the_audit_gives_the_command(registry, tmp_path):
    registry.add_python("clock")
    server = {"command": "uv", "args": ["run", "${CLAUDE_PLUGIN_ROOT}/server.py"]}
    files = {".mcp.json": {"mcpServers": {"s": server}}, "server.py": PEP_723 + SERVER, "hook.py": PEP_723 + PRINTS}
    files[".claude/settings.json"] = {"statusLine": {"type": "command", "command": "uv run --with clock clock"}}
    folder = plugin(tmp_path / "my plugin", SCRIPT, files)

    def audit():
        report = json.loads(dryrig("audit", folder, "--json", cwd=tmp_path, env={"PATH": path}).stdout)
        return [(part["status"], part["detail"]) for part in report["components"] if part["kind"] in ("hook", "mcp")]

    path = "/usr/bin:/bin"  # It has no uv, which would look for its default index.
    assert [detail.endswith(f"run: dryrig deps '{folder}'") for _, detail in audit()] == [True, True]
    assert fetch(folder)["packages"] == ["clock", "greet"]
    path = os.environ["PATH"]
    assert [status for status, _ in audit()] == ["working", "working"]


def test_case_files_cover_their_plugins_and_inline_hooks(registry, script, tmp_path):
    def case(name, **section):
        return {"id": name, **section, "checks": [{"allowed": "UserPromptSubmit"}]}

    event = {"event": "UserPromptSubmit"}
    inline = {"prompt": "go", "script": ["done"], "settings": hooks(UserPromptSubmit="uvx greet")}
    cases = [
        case("plugin", hook={"plugin": "../p", **event}),
        case("trusted", hook={"command": "python3 ../own/hook.py", **event}),
        case("sandboxed", hook={"command": "npx -y greet", "sandbox": "strict", **event}),
        case("files", hook={"command": "uv run a.py", "files": {"a.py": PEP_723 + PRINTS}, **event}),
        case("agent", agent=inline),
    ]
    write(tmp_path, {"tests/a.dryrig.json": cases, "own/hook.py": PRINTS, "own/requirements.txt": "greet"})
    before = dryrig("run", "--filter", "trusted", cwd=tmp_path)
    assert f"dryrig deps --cases {tmp_path / 'tests'}" in before.stdout
    fetch("tests/a.dryrig.json")
    after = dryrig("run", tmp_path / "tests", cwd=script)
    assert after.returncode == 0, after.stdout


@pytest.mark.parametrize("cli", ["claude", ["claude", "codex"]])
def test_a_permission_tables_inline_guard_is_fetched(registry, tmp_path, cli):
    table = {"cli": cli, "settings": hooks(PreToolUse="uvx greet >&2 && exit 2"), "deny": ["make"]}
    write(tmp_path, {"tests/a.dryrig.json": {"id": "a", "permissions": table}})
    assert fetch("--cases", "tests")["packages"] == ["greet"]
    assert dryrig("run", cwd=tmp_path).returncode == 0


def test_a_case_that_starts_a_projects_script_shares_its_entry(registry, tmp_path):
    registry.add_python("other")
    hook = {"command": "uv run $CLAUDE_PROJECT_DIR/b.py", "cwd": "..", "trusted": False, "event": "Stop"}
    files = {"a.py": PEP_723 + PRINTS, "b.py": (PEP_723 + PRINTS).replace("greet", "other")}
    files["tests/b.dryrig.json"] = {"id": "b", "hook": hook, "checks": ["allowed"]}
    os.chdir(plugin(tmp_path / "p", "uv run a.py", files, as_project=True))
    [entry] = json.loads(dryrig("deps", "--json", cwd=os.getcwd()).stdout)["entries"]
    assert entry["packages"] == ["greet", "other"]
    assert dryrig("run", cwd=os.getcwd()).returncode == 0


def test_a_restored_cache_works_in_another_folder_and_a_copy_asks_for_its_own(registry, script, tmp_path, monkeypatch):
    files = {"hook.js": 'console.log(require("greet"))', "package.json": {"dependencies": {"greet": "1"}}}
    plugin(script, [SCRIPT, 'node "${CLAUDE_PLUGIN_ROOT}/hook.js"', "npx -y greet", "uvx greet"], files)
    fetch(script)
    restored = shutil.copytree(tmp_path / "home/cache", tmp_path / "restored", symlinks=True)
    shutil.rmtree(tmp_path / "home/cache")
    monkeypatch.setenv("DRYRIG_CACHE_DIR", str(restored))
    registry.requests.clear()
    assert not fetch(script)["fetched"]
    for sandbox in ("strict", False):
        trace = run_hook(load_plugin(script), "UserPromptSubmit", sandbox=sandbox)
        assert [firing.stdout[:9] for firing in trace.hooks] == ["greet 1.0"] * 4
    copy = shutil.copytree(script, tmp_path / "copy")
    assert (fire(copy).effect.fetch_command, registry.requests) == (f"dryrig deps {copy}", [])


def test_a_command_line_in_python_gets_its_own_command(registry, tmp_path):
    line = "npx -y greet --name 'a b'"
    closed = {"npm_config_registry": "http://127.0.0.1:9/"}
    command = run_hook(line, "UserPromptSubmit", sandbox="strict", env=closed).hooks[0].effect.fetch_command
    fetch(*shlex.split(command)[2:])
    assert run_hook(line, "UserPromptSubmit").stdout == "greet 1.0.0\n"
    run_agent("go", settings=hooks(UserPromptSubmit=line)).expect(checks.request_contains("greet 1.0.0"))


def test_a_trusted_hook_leaves_the_users_own_lock_alone(registry, tmp_path):
    pyproject = '[project]\nname = "p"\nversion = "1"\nrequires-python = ">=3.9"\ndependencies = ["greet"]\n'
    folder = plugin(tmp_path / "p", "uv run hook.py", {"hook.py": PRINTS, "pyproject.toml": pyproject}, as_project=True)
    subprocess.run(["uv", "sync", "-q", "--default-index", f"{registry.url}/simple"], cwd=folder, check=True)
    lock = (folder / "uv.lock").read_text()
    fetch(folder)
    assert fire(folder, sandbox=False, cwd=folder).stdout == "greet 1.0\n"
    assert (folder / "uv.lock").read_text() == lock


def test_the_cases_that_come_with_a_plugin_count_only_when_named(registry, script):
    registry.add_python("other")
    case = {"id": "a", "hook": {"command": "uvx other", "event": "Stop"}, "checks": [{"allowed": "Stop"}]}
    write(script, {"a.dryrig.json": case})
    assert fetch(script)["packages"] == ["greet"]
    assert fetch("--cases", script)["packages"] == ["other"]


def test_two_plugins_keep_their_own_versions_in_one_run(registry, script, tmp_path):
    fetch(script)
    registry.add_python("greet", "2.0")
    other = plugin(tmp_path / "other", "uvx greet@2.0", {".claude-plugin/plugin.json": {"name": "other"}})
    fetch(other)
    write(script, {"hook.py": PEP_723.replace("greet", "greet<2") + PRINTS})
    trace = run_agent("go", plugin_dir=[script, other])
    assert sorted(firing.stdout for firing in trace.hooks) == ["greet 1.0\n", "greet 2.0\n"]


@pytest.mark.parametrize("options", [{}, {"git": {"branch": "work"}}, {"install": True}])
def test_installed_packages_fit_into_any_world(registry, tmp_path, options):
    files = {"hook.mjs": 'import text from "greet"; console.log(text);', ".gitignore": "node_modules/\n"}
    files["package.json"] = {"dependencies": {"greet": "1"}}
    folder = plugin(tmp_path / "p", 'node "${CLAUDE_PLUGIN_ROOT}/hook.mjs"; git status -s 2>/dev/null; true', files)
    subprocess.run(
        "npm install --package-lock-only --no-audit && git init -q && git add -A", shell=True, cwd=folder, check=True
    )
    fetch(folder)
    for trace in (
        run_agent("go", plugin=folder, **options),
        run_hook(load_plugin(folder), "UserPromptSubmit", **options),
    ):
        assert trace.hooks[0].stdout.startswith("greet 1.0.0\n")
        assert "node_modules" not in trace.hooks[0].stdout + str(trace.notes) + str(trace.home_written)


def test_an_installed_plugin_gets_no_packages_without_a_lock_file(registry, tmp_path):
    files = {"hook.js": 'require("greet")', "package.json": {"dependencies": {"greet": "1"}}}
    folder = plugin(tmp_path / "p", 'node "${CLAUDE_PLUGIN_ROOT}/hook.js"', files)
    subprocess.run("git init -q && git add -A", shell=True, cwd=folder, check=True)
    fetch(folder)
    trace = run_hook(load_plugin(folder), "UserPromptSubmit", install=True)
    assert trace.hooks[0].effect.crash
    assert any("users do not get the packages of package.json" in note for note in trace.notes)


def test_a_remote_source_is_named_as_it_was_written(registry, tmp_path):
    folder = plugin(tmp_path / "p", 'python3 "${CLAUDE_PLUGIN_ROOT}/hook.py" || exit 2', {"hook.py": PRINTS})
    files = {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}
    registry.add_npm("our-plugin", files=files | {"requirements.txt": "greet"})
    source = "npm:our-plugin@1.0.0"
    with pytest.raises(AssertionError, match=f"run: dryrig deps {source}"):
        run_hook(load_plugin(source), "UserPromptSubmit").expect(checks.blocked())
    assert f"To fetch what is missing, run: dryrig deps {source}" in dryrig("audit", source, cwd=tmp_path).stdout
    fetch(source)
    assert fire(source).stdout == "greet 1.0\n"


def test_a_source_that_is_too_large_to_copy_is_fetched_for(registry, tmp_path):
    files = {f"data/{number}": "" for number in range(SMALL_FOLDER + 1)}
    files |= {"hook.js": 'console.log(require("greet"))', "package.json": {"dependencies": {"greet": "1"}}}
    folder = plugin(tmp_path / "p", 'node "${CLAUDE_PLUGIN_ROOT}/hook.js"', files)
    fetch(folder)
    assert fire(folder).stdout == "greet 1.0.0\n"
