"""A profile's parts are imported only when they are used."""

import subprocess
import sys

import pytest

from dryrig.agents.registry import CLIS

CODE = """
import sys
from dryrig import run_hook
assert run_hook("true", event="SessionStart", cli=sys.argv[1], sandbox=False).fired
print(*sys.modules)
"""


@pytest.mark.parametrize("cli", CLIS)
def test_a_hook_test_imports_no_driver_server_or_loader(cli, tmp_path):
    command = [sys.executable, "-c", CODE, cli]
    modules = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120, check=True).stdout
    unwanted = {"aiohttp", "dryrig.agents.driver", "dryrig.agents.loader.assembly", f"dryrig.agents.clis.{cli}.layout"}
    assert f"dryrig.agents.clis.{cli}.profile" in modules.split()
    assert not unwanted.intersection(modules.split())
