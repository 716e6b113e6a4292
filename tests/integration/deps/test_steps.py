"""Fetches on machines with a version manager, and for projects that need more than a plain install."""

import os
import platform
import shutil
import sys
from pathlib import Path

import pytest

from dryrig import load_plugin, run_hook
from support import write
from support.dependencies import PRINTS, fetch, plugin

pytestmark = [pytest.mark.sandbox, pytest.mark.needs("node", "npm")]

PYTHON = os.path.realpath(sys.executable)
INACTIVE_SHIM = '#!/bin/sh\necho "pyenv: ${0##*/}: command not found" >&2\nexit 127\n'
# As pyenv does: a hook of `pyenv exec` rewrites the shims after pip has ended.
SHIM = f"""#!/bin/sh
rehash=true
. "$PYENV_ROOT/pyenv.d/exec/pip-rehash.bash"
{PYTHON} "$@" && $rehash
"""
REHASH = 'case "$*" in *"pip install"*) rehash="touch $PYENV_ROOT/shims/.lock";; esac\n'
PACKAGE = {"name": "p", "version": "1.0.0", "dependencies": {"greet": "^1.0.0"}}
NODE_HOOK = 'node "${CLAUDE_PLUGIN_ROOT}/hook.js"'
REQUIRES = {"hook.js": 'console.log(require("greet"));', "package.json": PACKAGE}


@pytest.fixture
def pyenv(registry, tmp_path, monkeypatch):
    root = tmp_path / "home/.pyenv"
    monkeypatch.setenv("PYENV_ROOT", str(root))
    monkeypatch.setenv("PATH", f"{root}/shims:{tmp_path}/home/.local/bin:/usr/bin:/bin")
    return root


def output(folder, **options):
    [firing] = run_hook(load_plugin(folder), "UserPromptSubmit", **options).hooks
    assert not firing.effect.crash
    return firing.stdout.strip()


def test_uv_finds_a_python_that_is_installed_and_not_selected(pyenv, tmp_path):
    write(pyenv, {f"shims/python3.{sys.version_info.minor}": INACTIVE_SHIM})
    for link, target in [
        (pyenv / "versions/other/bin/python3", PYTHON),
        (tmp_path / "home/.local/bin/uv", Path(sys.executable).with_name("uv")),
    ]:
        link.parent.mkdir(parents=True)
        link.symlink_to(target)
    project = f'[project]\nname = "p"\nversion = "1"\nrequires-python = "=={platform.python_version()}"\n'
    files = {"hook.py": PRINTS, "pyproject.toml": f'{project}dependencies = ["greet"]\n'}
    folder = plugin(tmp_path / "p", "uv run hook.py", files, as_project=True)
    fetch(folder)
    assert output(folder) == output(folder, sandbox=False) == "greet 1.0"


@pytest.mark.parametrize(
    ("command", "files"),
    [
        ("python3 hook.py", {"requirements.txt": "greet"}),
        ("python3 -m pip install -q --target /tmp/lib greet && PYTHONPATH=/tmp/lib python3 hook.py", {}),
    ],
    ids=["requirements", "own-install"],
)
def test_pip_does_not_fail_on_the_read_only_shims(pyenv, tmp_path, command, files):
    write(pyenv, {"shims/python3": SHIM, "pyenv.d/exec/pip-rehash.bash": REHASH})
    folder = plugin(tmp_path / "p", command, {"hook.py": PRINTS, **files}, as_project=True)
    fetch(folder)
    assert output(folder) == "greet 1.0"


@pytest.mark.needs("make")
@pytest.mark.parametrize(("command", "files"), [(NODE_HOOK, REQUIRES), ("npx greet", {})], ids=["package.json", "npx"])
def test_a_native_module_is_built_with_the_installed_headers(registry, tmp_path, command, files):
    if not (Path(shutil.which("node")).resolve().parents[1] / "include/node/node.h").exists():
        pytest.skip("this Node.js has no headers")
    build = '{"targets": [{"target_name": "greet", "type": "none"}]}'
    registry.add_npm("greet", "1.1.0", {"binding.gyp": build}, scripts={"install": "node-gyp rebuild"})
    folder = plugin(tmp_path / "p", command, files)
    assert not fetch(folder)["refused"]
    assert output(folder) == "greet 1.1.0"


def test_the_root_of_a_pnpm_workspace_gets_its_own_packages(registry, tmp_path):
    files = {
        "package.json": PACKAGE | {"workspaces": ["packages/*"]},
        "pnpm-workspace.yaml": "packages: [packages/*]",
        "packages/a/package.json": {"name": "a", "dependencies": {"b": "workspace:*"}},
        "packages/b/package.json": {"name": "b"},
    }
    folder = plugin(tmp_path / "p", NODE_HOOK, REQUIRES | files)
    fetch(folder)
    assert output(folder) == "greet 1.0.0"
