"""Conformance tests compare dryrig's model of a CLI with the real program, so each is about one CLI at one version.

A test's CLI is the folder that it is in, or else each built-in CLI in turn. Select tests
with `-k claude@2.1.358`.
"""

import functools
import os
import re
import subprocess
import tempfile

import pytest

from dryrig.agents.registry import CLIS, profile_for


def label(cli):
    return f"{cli}@{profile_for(cli).tested_version}"


@functools.cache
def installed_version(cli):
    with tempfile.TemporaryDirectory() as home:
        env = {"HOME": home, "PATH": os.environ["PATH"]}
        command = [profile_for(cli).find_program(), "--version"]
        output = subprocess.run(command, env=env, cwd=home, capture_output=True, text=True, timeout=120).stdout
    match = re.search(r"\d+(?:\.\d+)+", output)
    return match[0] if match else output


def pytest_generate_tests(metafunc):
    folder = metafunc.definition.path.parent.name
    clis = [folder] if folder in CLIS else CLIS
    metafunc.parametrize("tested_cli", clis, ids=label, indirect=True, scope="module")


@pytest.fixture(scope="module", autouse=True)
def tested_cli(request):
    """The name of the CLI under test. Its installed program must be the version that its profile was tested against."""
    name = request.param
    installed, tested = installed_version(name), profile_for(name).tested_version
    if installed != tested:
        pytest.fail(f"these tests are for {label(name)}, but the installed program is {installed}", pytrace=False)
    return name
