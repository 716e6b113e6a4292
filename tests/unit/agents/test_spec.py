"""The validation of the arguments of run_agent."""

import inspect
import re

import pytest

from dryrig import InvalidInput, run_agent
from dryrig.agents import api
from dryrig.agents.spec import agent_spec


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
def test_bad_arguments_are_rejected_before_anything_runs(arguments, message):
    with pytest.raises(InvalidInput, match=message):
        run_agent("go", **arguments)


def test_every_parameter_is_documented():
    documented = re.findall(r"^    (\w+): ", inspect.getdoc(run_agent).partition("Returns:")[0], re.MULTILINE)
    assert documented == list(inspect.signature(run_agent).parameters)


def test_a_misspelt_keyword_is_reported_for_run_agent():
    with pytest.raises(TypeError, match=r"^run_agent\(\) got an unexpected keyword argument 'scrpt'"):
        run_agent("go", scrpt=[])


def test_every_parameter_is_passed_on(monkeypatch):
    monkeypatch.setattr(api, "agent_spec", dict)
    monkeypatch.setattr(api, "run_agent_spec", dict)
    arguments = {name: name for name in inspect.signature(run_agent).parameters}
    assert run_agent(**arguments) == arguments


def test_a_case_file_has_the_defaults_of_run_agent(monkeypatch):
    monkeypatch.setattr(api, "run_agent_spec", lambda spec: spec)
    assert run_agent("go") == agent_spec({"prompt": "go"})


def test_runs_share_no_default_value():
    first, second = agent_spec({"prompt": "go"}), agent_spec({"prompt": "go"})
    assert first.settings is not second.settings
    assert first.mcp_servers is not second.mcp_servers
