"""The validation of the arguments of run_agent."""

import inspect
import re

import pytest

from dryrig import InvalidInput, run_agent


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"script": [{"txt": "a"}]}, "did you mean 'text'"),
        ({"script": "done"}, "a list of turns"),
        ({"script": [{"error": 200}]}, "400"),
        ({"script": [{}]}, "a turn has"),
        ({"allowed_tools": "Bash"}, "allowed_tools: expected a list"),
        ({"files": {"../out": "x"}}, "not a path inside the workspace"),
        ({"plugin_dir": "no/such/folder"}, "no/such/folder"),
        ({"sandbox": True}, "sandbox must be"),
        ({"timeout": 0}, "timeout must be"),
        ({"cli": "claud"}, "did you mean 'claude'"),
    ],
)
def test_bad_arguments_are_refused_before_anything_runs(arguments, message):
    with pytest.raises(InvalidInput, match=message):
        run_agent("go", **arguments)


def test_every_parameter_is_documented():
    documented = re.findall(r"^    (\w+): ", inspect.getdoc(run_agent).partition("Returns:")[0], re.MULTILINE)
    assert documented == list(inspect.signature(run_agent).parameters)
