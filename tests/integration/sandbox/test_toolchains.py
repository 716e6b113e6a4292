import os
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

import pytest

from dryrig.sandbox.process import run_process
from dryrig.sandbox.shims import skip_python_shim
from dryrig.sandbox.workspace import Workspace
from support.sandbox import PYTHON, both_ways, program, shell, write

# As pyenv's own shims do: the root from the environment or the home, the version from a variable, a file or the root.
SHIM = """root=${PYENV_ROOT:-$HOME/.pyenv} version=$PYENV_VERSION folder=$PWD
while [ -z "$version" ]; do
  version=$(cat "$folder/.python-version" 2>/dev/null) || { [ -n "$folder" ] || version=$(cat "$root/version"); }
  folder=${folder%/*}
done
exec "$root/versions/$version/bin/python3"
"""


@pytest.fixture
def on_path(monkeypatch):
    return lambda folder: monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")


@pytest.fixture
def lasting():
    """A folder whose mounts last from run to run. Those below /tmp are made anew for each command."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        yield Path(folder).resolve()


@pytest.fixture
def pyenv(home, on_path):
    for version in ("global", "local", "shell", "inner"):
        program(home / f".pyenv/versions/{version}/bin/python3", f"echo {version}")
    write(home / ".pyenv/version", "global")
    on_path(program(home / ".pyenv/shims/python3", SHIM).parent)


def sees(path, sandboxed):
    return shell(f"cat {write(path)}", sandboxed).stdout == "canary"


@both_ways
def test_pyenv_chooses_the_callers_version(sandboxed, pyenv, here, home, monkeypatch):
    assert shell("python3", sandboxed).stdout == "global\n"
    write(here / ".python-version", "local")
    assert shell("python3", sandboxed).stdout == "local\n"
    assert shell("python3", sandboxed, files={".python-version": "inner"}).stdout == "inner\n"
    monkeypatch.setenv("PYENV_VERSION", "shell")
    assert shell("python3", sandboxed).stdout == "shell\n"
    assert sees(home / ".pypirc", sandboxed) == (not sandboxed)


@both_ways
@pytest.mark.parametrize(
    "file", [".pyenv/versions/3.12/pip.conf", ".nodenv/versions/22/etc/npmrc", ".asdf/installs/nodejs/22/etc/npmrc"]
)
def test_registry_settings_in_a_managers_root_are_hidden(sandboxed, home, on_path, file):
    on_path(program(home / file.partition("/")[0] / "shims/tool", "echo found").parent)
    assert sees(home / file, sandboxed) == (not sandboxed)
    assert shell(f"tool && cat {home / file}", sandboxed).exit_code == 0


@pytest.mark.sandbox
def test_registry_settings_stay_hidden_after_an_editor_replaced_them(lasting, on_path):
    on_path(program(lasting / ".pyenv/shims/tool", "true").parent)
    settings = write(lasting / ".pyenv/versions/3.12/pip.conf")
    for _ in range(3):
        write(lasting / "saved").rename(settings)
        assert shell(f"cat {settings} && echo empty").stdout == "empty\n"


@pytest.mark.sandbox
def test_python_may_be_started_by_a_path_that_leaves_a_folder(lasting):
    venv.create(lasting / "venv", symlinks=True)
    (lasting / "work").mkdir()
    script = """import dryrig, sys
print(dryrig.run_hook(f"true; {sys.executable} -c 'print(6 * 7)'", "Stop", trusted=False).stdout, end="")"""
    argv = ["../venv/bin/python", "-c", script]
    env = {"PATH": f"{lasting}/venv/bin:/usr/bin:/bin", "PYTHONPATH": os.pathsep.join(sys.path)}
    assert subprocess.run(argv, cwd=lasting / "work", env=env, stdout=subprocess.PIPE, text=True).stdout == "42\n"


@pytest.mark.sandbox
def test_registry_settings_behind_a_link_do_not_break_the_sandbox(pyenv, home):
    (home / ".pyenv/versions/linked").symlink_to(write(home / "elsewhere/pip.conf").parent)
    assert shell(f"cat {home}/.pyenv/versions/linked/pip.conf; python3").stdout == "global\n"


@pytest.mark.sandbox
def test_a_version_file_that_is_a_link_is_not_brought_in(pyenv, here, home):
    (here / ".python-version").symlink_to(write(home / "key"))
    assert shell("cat /.python-version; python3").stdout == "global\n"


@both_ways
def test_nvm(sandboxed, home, on_path):
    prefix = home / ".nvm/versions/node/v22.0.0"
    program(prefix / "bin/node", "echo node of nvm")
    program(prefix / "lib/node_modules/npm/bin/npm-cli.js", 'cat "$(dirname "$(readlink -f "$0")")/../version"')
    write(prefix / "lib/node_modules/npm/version", "npm of nvm")
    (prefix / "bin/npm").symlink_to("../lib/node_modules/npm/bin/npm-cli.js")
    on_path(prefix / "bin")
    assert shell("node; npm", sandboxed).stdout == "node of nvm\nnpm of nvm"
    assert sees(prefix / "etc/npmrc", sandboxed) == (not sandboxed)


@both_ways
def test_uv_with_its_pythons_and_tools_but_not_the_rest_of_local(sandboxed, home, on_path):
    data = home / ".local/share/uv"
    program(home / ".local/bin/uv", 'exec "${UV_PYTHON_INSTALL_DIR:-$HOME/.local/share/uv/python}"/cpython/bin/python')
    program(data / "python/cpython/bin/python", "echo python of uv")
    write(data / "tools/linter/pyvenv.cfg", f"home = {data}/python/cpython/bin\n")
    rules = write(data / "tools/linter/lib/rules", "rules of the linter")
    (home / ".local/bin/linter").symlink_to(program(data / "tools/linter/bin/linter", f"cat {rules}"))
    # These make ~/.local look like an installation, as `npm --prefix ~/.local` does.
    write(home / ".local/lib/node_modules/other/index.js")
    on_path(home / ".local/bin")
    assert shell("uv; linter", sandboxed).stdout == "python of uv\nrules of the linter"
    for hidden in (".local/share/keyrings/login", ".local/share/uv/credentials/token", ".local/lib/notes"):
        assert sees(home / hidden, sandboxed) == (not sandboxed)


@both_ways
@pytest.mark.parametrize("symlinks", [True, False])
def test_a_venv_works_without_its_project(sandboxed, symlinks, home, on_path):
    project = home / "project"
    venv.create(project, symlinks=symlinks)
    write(next(project.glob("lib/python*/site-packages")) / "installed.py", "import sys; print(sys.base_prefix)")
    on_path(project / "bin")
    assert shell("python3 -B -c 'import installed'", sandboxed).stdout == f"{sys.base_prefix}\n"
    assert sees(project / ".env", sandboxed) == (not sandboxed)


@pytest.mark.sandbox
@pytest.mark.parametrize("activated", [True, False])
def test_a_venv_in_the_project_runs_its_scripts_on_the_runs_copy(activated, here, on_path):
    venv.create(here / ".venv", symlinks=True)
    write(next(here.glob(".venv/lib/python*/site-packages")) / "editable.pth", str(here / "src"))
    original = write(here / "src/own.py", "print('original')")
    write(here / ".venv/bin/tool", f"#!{here}/.venv/bin/python -B\nimport own", 0o755)
    if activated:
        on_path(here / ".venv/bin")
    trace = shell(f".venv/bin/tool; echo > {here}/src/new", cwd=here, files={"src/own.py": "print('copy')"})
    assert (trace.stdout, trace.files_written, trace.notes) == ("copy\n", ["src/new"], ())
    assert list(original.parent.iterdir()) == [original]


@both_ways
def test_the_base_of_a_venv_comes_with_it(sandboxed, home, on_path):
    library = write(home / "pythons/3.99/lib/python3.99/os.py", "library")
    (home / "pythons/current").symlink_to("3.99")
    program(home / "pythons/3.99/bin/python3", f"cat {library}")
    write(home / "venv/pyvenv.cfg", f"home = {home}/pythons/current/bin\n")
    (home / "venv/bin").mkdir()
    (home / "venv/bin/python3").symlink_to(home / "pythons/current/bin/python3")
    on_path(home / "venv/bin")
    assert shell("python3", sandboxed).stdout == "library"


@both_ways
def test_the_home_is_never_taken_for_a_toolchain(sandboxed, home, on_path, monkeypatch):
    write(home / "pyvenv.cfg", f"home = {home}/bin\n")
    program(home / "bin/node", "echo own node")
    monkeypatch.setenv("PYENV_ROOT", str(home))
    on_path(home / "bin")
    on_path(home)
    assert shell("node", sandboxed).stdout == "own node\n"
    for hidden in ("key", "lib/notes", "bin/deploy"):
        assert sees(home / hidden, sandboxed) == (not sandboxed)


@both_ways
@pytest.mark.parametrize(
    ("tool", "variable", "root"),
    [
        (".asdf/shims/tool", "ASDF_DATA_DIR", ".asdf"),
        (".local/share/mise/shims/tool", "MISE_DATA_DIR", ".local/share/mise"),
        (".volta/bin/tool", "VOLTA_HOME", ".volta"),
        (".cargo/bin/rustup", "RUSTUP_HOME", ".rustup"),
    ],
)
def test_other_managers_find_their_data(sandboxed, tool, variable, root, home, on_path, monkeypatch):
    monkeypatch.delenv(variable, raising=False)
    write(home / root / "installed", "installed")
    on_path(program(home / tool, f'cat "${{{variable}:-$HOME/{root}}}/installed"').parent)
    assert shell(os.path.basename(tool), sandboxed).stdout == "installed"
    assert sees(home / ".cargo/credentials.toml", sandboxed) == (not sandboxed)


@pytest.mark.sandbox
def test_a_toolchain_cannot_be_changed(pyenv, home):
    shim = home / ".pyenv/shims/python3"
    assert "Read-only" in shell(f"echo poisoned > {shim}").stderr
    assert shutil.which("python3") == str(shim)
    assert "poisoned" not in shim.read_text()


@pytest.mark.sandbox
def test_the_python_that_runs_the_tests_works_inside():
    assert shell(f"{PYTHON} -c 'import msgspec, sys; print(sys.prefix)'").stdout == f"{sys.prefix}\n"


@both_ways
@pytest.mark.parametrize(("has_file", "found"), [(False, "versions/global/bin"), (True, "shims")])
def test_the_shim_is_skipped_unless_the_run_chooses_a_version(sandboxed, has_file, found, pyenv, home):
    program(home / ".pyenv/versions/global/bin/python3", 'echo "$0"')
    with Workspace(sandboxed=sandboxed) as workspace:
        skip_python_shim(workspace, lambda name: has_file and name == ".python-version")
        seen = run_process(workspace, ["sh", "-c", "command -v python3"], env=workspace.environment(), timeout=30)
    assert seen.stdout == f"{home}/.pyenv/{found}/python3\n"
