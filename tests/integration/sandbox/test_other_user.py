"""The sandbox is built differently for root and for other users, so the tests here run a second time as the other."""

import os
import re
import stat
import subprocess
import sys
from pathlib import Path

import pytest

import dryrig
from support import REPOSITORY

HERE = Path(__file__).resolve()
NOBODY = "65534"
FILES = ["policy", "files", "hardening", "cleanup", "egress", "toolchains", "large_folders", "isolation", "temp_folder"]


def as_nobody(temp):
    """In a mount namespace of its own, where a folder that only root may enter shows just what the tests need."""
    needed = sorted(
        {Path(path).resolve() for path in (sys.prefix, sys.base_prefix, REPOSITORY, temp, *dryrig.__path__)}
    )
    closed = {
        next((above for above in reversed(path.parents) if not above.stat().st_mode & stat.S_IXOTH), None)
        for path in needed
    }
    argv = ["bwrap", "--die-with-parent", "--dev-bind", "/", "/", "--cap-add", "ALL"]
    for folder in filter(None, closed):
        argv += ["--tmpfs", folder]
        for path in needed:
            if path.is_relative_to(folder):
                argv += ["--perms", "755", "--dir", path.parent, "--bind", path, path]
    os.chown(temp, int(NOBODY), int(NOBODY))
    return [*argv, "setpriv", "--reuid", NOBODY, "--regid", NOBODY, "--clear-groups", "--inh-caps=-all"]


@pytest.mark.sandbox
@pytest.mark.needs("setpriv", "unshare")
@pytest.mark.parametrize("name", FILES)
def test_the_same_holds_for_the_other_kind_of_user(name, tmp_path_factory):
    temp = tmp_path_factory.mktemp("u")
    # Without privileges, the root of a user namespace is as near to root as one can come.
    become, uid = (as_nobody(temp), NOBODY) if os.geteuid() == 0 else (["unshare", "--map-root-user"], "0")
    tests = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", f"--basetemp={temp}/t"]
    argv = [*become, "sh", "-c", 'id -u && exec "$@"', "sh", *tests, HERE.with_name(f"test_{name}.py")]
    env = {"PATH": os.environ["PATH"], "HOME": str(temp), "PYTHONDONTWRITEBYTECODE": "1"}
    ran = subprocess.run(argv, env=env, cwd=temp, capture_output=True, text=True, timeout=300, check=False)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert ran.stdout.startswith(f"{uid}\n")
    assert re.search(r"\d+ passed", ran.stdout), ran.stdout
    assert "skipped" not in ran.stdout, ran.stdout
