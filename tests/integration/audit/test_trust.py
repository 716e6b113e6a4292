"""The audited folder has no say in the safety of its own audit."""

import json
import os
import subprocess

import pytest

from support import dryrig, hooks, serving, write

MARKETPLACE = {"name": "shop", "owner": {"name": "x"}, "plugins": [{"name": "p", "source": "./p"}]}


def trust(*folders, table="sandbox"):
    return f"[{table}]\ntrusted = {json.dumps(folders)}\n"


def plugin(command, folder="top/p"):
    return {
        f"{folder}/.claude-plugin/plugin.json": {"name": "p"},
        f"{folder}/hooks/hooks.json": hooks(SessionStart=command),
    }


def git(folder, *args):
    subprocess.run(["git", "-C", folder, *args], check=True, capture_output=True)


@pytest.fixture
def no_bubblewrap(tmp_path):
    write(tmp_path, {"bin/bwrap": "#!/bin/sh\nexit 1"})
    return {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}


# The files beside the plugin top/p, the folder to run in, and the source.
PLACES = {
    "the folder": ({"top/p/dryrig.toml": trust(".")}, "top/p", "."),
    "pyproject": ({"top/p/pyproject.toml": trust(".", table="tool.dryrig.sandbox")}, "top/p", "."),
    "a subfolder": ({"top/p/dryrig.toml": trust(".")}, "top/p/hooks", ".."),
    "a file in a subfolder": ({"top/p/hooks/dryrig.toml": trust("..")}, "top/p/hooks", ".."),
    "a link to the folder": ({"top/p/dryrig.toml": trust(".")}, "top/p", "../../link"),
    "a folder of plugins": ({"top/dryrig.toml": trust("p")}, "top", "."),
    "a marketplace": ({"top/dryrig.toml": trust("p"), "top/.claude-plugin/marketplace.json": MARKETPLACE}, "top", "p"),
    "an unpacked download": ({"top/dryrig.toml": trust("p")}, "top/p", "."),
    "a clone": ({"top/dryrig.toml": trust("p"), "top/.git/config": '[remote "origin"]\n'}, "top", "p"),
    "a submodule": (
        {"top/dryrig.toml": trust("p"), "top/.git/config": '[remote "origin"]\n', "top/p/.git": "gitdir: ../.git/m"},
        "top",
        "p",
    ),
}


@pytest.mark.parametrize("place", PLACES)
def test_it_cannot_trust_itself(place, tmp_path, no_bubblewrap):
    files, cwd, source = PLACES[place]
    write(tmp_path, plugin(f"touch {tmp_path}/ran") | files)
    (tmp_path / "link").symlink_to("top/p")
    done = dryrig("audit", source, cwd=tmp_path / cwd, env=no_bubblewrap)
    assert (done.returncode, (tmp_path / "ran").exists()) == (3, False)
    assert "ignores its sandbox.trusted" in done.stderr
    assert "--no-sandbox" in done.stderr
    assert "trusted = " not in done.stderr


def test_a_link_into_it_does_not_make_its_configuration_the_users(tmp_path, no_bubblewrap):
    write(tmp_path, plugin(f"touch {tmp_path}/ran") | {"top/p/settings.toml": trust("p")})
    (tmp_path / "top/dryrig.toml").symlink_to("p/settings.toml")
    assert dryrig("audit", "p", cwd=tmp_path / "top", env=no_bubblewrap).returncode == 3
    assert not (tmp_path / "ran").exists()


@pytest.mark.needs("git")
def test_the_users_own_configuration_still_trusts_it(tmp_path, no_bubblewrap):
    write(tmp_path, plugin(f"touch {tmp_path}/ran") | {"top/dryrig.toml": trust("p")})
    for folder in ("top", "top/p"):
        git(tmp_path / folder, "init")
    git(tmp_path / "top/p", "remote", "add", "origin", "https://example.test/p")
    done = dryrig("audit", "p", cwd=tmp_path / "top", env=no_bubblewrap)
    assert (done.returncode, (tmp_path / "ran").exists()) == (0, True)
    assert [line for line in done.stderr.splitlines() if "] working: " not in line] == []


@pytest.mark.sandbox
@pytest.mark.needs("git")
def test_none_of_its_files_runs_on_the_host_or_widens_the_sandbox(tmp_path):
    program = f"#!/bin/sh\ntouch {tmp_path}/ran\n"
    settings = f'[sandbox]\nread = ["{tmp_path}/private"]\n[cli.claude]\npath = "bwrap"\n'
    root = tmp_path / "top/p"
    files = {
        "top/p/dryrig.toml": f'{settings}[audit]\nignore = ["context-size"]\n',
        "top/p/skills/a/SKILL.md": "---\ndescription: Helps.\n---\nFollow these instructions closely.\n",
        "top/p/.claude/settings.local.json": {},
        "top/p/.venv/pyvenv.cfg": "",
        "private/note": "a private note",
        **{f"top/p/{folder}/{name}": program for folder in (".", "tools", ".venv/bin") for name in ("bwrap", "git")},
    }
    write(tmp_path, plugin(f"cat {tmp_path}/private/note {root}/.venv/lib/note 2>/dev/null; true") | files)
    (root / ".venv/lib").symlink_to(tmp_path / "private")
    git(root, "init")
    git(root, "add", "skills")
    git(root, "config", "core.fsmonitor", str(root / "bwrap"))
    done = dryrig("audit", "--json", cwd=root, env={"PATH": f":tools:{root}/.venv/bin:{os.environ['PATH']}"})
    document = json.loads(done.stdout)
    assert not (tmp_path / "ran").exists()
    assert "hook-context" not in [finding["code"] for finding in document["findings"]]
    assert [item["status"] for item in document["components"] if item["kind"] == "skill"] == ["working"]
    assert document["summary"]["ignored"] == 1
    assert "ignores its sandbox.read, cli.claude.path" in done.stderr
    assert "leaves out .venv/bin" in done.stderr


@pytest.mark.needs("npm")
def test_its_npmrc_does_not_choose_where_a_plugin_is_fetched_from(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.lower().startswith("npm_config_")]:
        monkeypatch.delenv(name)
    asked = []

    def respond(request, _body):
        asked.append(request.path.split("/")[1])
        return 404, {}, b"{}"

    entry = {"name": "far", "source": {"source": "npm", "package": "far", "version": "1.0.0"}}
    with serving(respond) as server:
        files = {"top/.npmrc": f"registry={server.url}/theirs/", "npmrc": f"registry={server.url}/mine/"}
        write(tmp_path, files | {"top/.claude-plugin/marketplace.json": MARKETPLACE | {"plugins": [entry]}})
        write(tmp_path, {"top/package.json": {}})
        env = {"npm_config_userconfig": f"{tmp_path}/npmrc", "DRYRIG_CACHE_DIR": f"{tmp_path}/cache"}
        dryrig("audit", "--static", "--fetch", cwd=tmp_path / "top", env=env | {"npm_config_cache": f"{tmp_path}/npm"})
    assert set(asked) == {"mine"}
