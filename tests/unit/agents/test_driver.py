"""What `RunContext` offers a driver."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from dryrig.adapters import RunContext, profile_for
from dryrig.agents.spec import agent_spec

NPM = "/n/node_modules/@vendor"


@pytest.mark.parametrize(
    ("program", "package", "readable", "inner_path"),
    [
        ("/bin/codex", None, ("/bin/codex", "/opt/dryrig/codex"), "/opt/dryrig/codex"),
        ("/p/bin/codex", "/p", ("/p", "/opt/dryrig/codex"), "/opt/dryrig/codex/bin/codex"),
        (f"{NPM}/cli/bin/cli.js", None, (NPM,), f"{NPM}/cli/bin/cli.js"),
        ("/home/@jo/codex", None, ("/home/@jo/codex", "/opt/dryrig/codex"), "/opt/dryrig/codex"),
    ],
)
def test_the_sandbox_shows_the_program_and_no_more_than_it_needs(program, package, readable, inner_path):
    allowed = []
    workspace = SimpleNamespace(sandboxed=True, allow_reading=lambda *paths: allowed.append(tuple(map(str, paths))))
    spec = agent_spec({"prompt": "go"})
    run = RunContext(profile=profile_for("codex"), spec=spec, workspace=workspace, program=Path(program))
    assert run.expose_program(package and Path(package)) == inner_path
    assert allowed == [readable]
