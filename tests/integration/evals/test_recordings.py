"""A recording of a trial that passed also passes."""

import pytest

from dryrig import ScriptedModel
from support import bash, dryrig, write
from support.fake_models import evaluate


@pytest.mark.sandbox
@pytest.mark.parametrize(
    ("turns", "check"),
    [([], {"tool_not_used": "Bash"}), ([{"tool": "Bsh"}, bash("cat nothing")], {"file_absent": "junk"})],
)
def test_also_where_a_script_alone_would_prove_nothing(tmp_path, turns, check):
    agent = {"prompt": "go", "live": True, "allowed_tools": ["Bash"]}
    write(tmp_path, {"a.json": {"id": "a", "trials": 1, "agent": agent, "checks": [check]}})
    with ScriptedModel([*turns, "Done."]) as model:
        evaluate(tmp_path, "a.json", "--model", "m", "--base-url", model.url, "--record", "out")
    assert "turns:" in (tmp_path / "out/a.recorded.dryrig.yaml").read_text()
    assert dryrig("run", "out", cwd=tmp_path).returncode == 0
