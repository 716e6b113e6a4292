"""The survey's handling of runs, with a made-up CLI in place of a real one."""

from dataclasses import replace

import pytest

from dryrig import load_plugin
from dryrig.agents.components import ComponentSupport, Invocation, Observation
from dryrig.agents.errors import AgentRunError, PluginRejected, SettingsRejected
from dryrig.agents.registry import DEFAULT_CLI, profile_for
from dryrig.audit.components import confirm_rejection, survey
from dryrig.audit.components import invocations as surveys
from dryrig.core.events import ModelRequest, SkillLoad
from dryrig.core.trace import Trace
from support.layouts import manifest, markdown, write


def observe(plugin, trace, invocations):
    loaded = {load.name for load in trace.of_type(SkillLoad)}
    return [Observation("loads", worked=True) if item.component.name in loaded else None for item in invocations]


DIALECT = ComponentSupport(
    invocations=lambda plugin, scope: [Invocation(*item, {}, ("check",)) for item in plugin.components(scope)],
    run_arguments=lambda plugin, invocations, with_servers: {"names": [item.component.name for item in invocations]},
    observe=observe,
    context_sizes=lambda plugin, trace: {},
    server_arguments=lambda plugin: {},
    observe_server=lambda plugin, server, trace, run: Observation("connects", worked=True),
    calls_per_run=3,
    is_harmless=lambda complaint: complaint == "harmless",
)


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    monkeypatch.setattr(surveys, "profile_for", lambda cli: replace(profile_for(DEFAULT_CLI), components=DIALECT))
    skills = {f"skills/{name}/SKILL.md": markdown() for name in "abcde"}
    return load_plugin(write(tmp_path, manifest() | skills | {".mcp.json": {"db": {"command": "cat"}}}))


def hanging_on(*hung):
    """A stand-in for run_agent that loads each skill in turn, and times out at one of these."""

    def run(names, **source):
        events = [ModelRequest()]
        for name in names:
            if name[-1] in hung:
                error = AgentRunError("it timed out")
                error.trace = Trace(target="agent", observed=("requests", "tools", "egress"), events=tuple(events))
                raise error
            events.append(SkillLoad(name=name, via="tool"))
        return Trace(target="agent", observed=("requests", "tools", "egress"), events=tuple(events))

    return run


def raising(error):
    def run(**arguments):
        raise error

    return run


def working(part):
    return [component.name.removeprefix("demo:") for component in part.components if component.status == "working"]


def test_every_component_is_exercised_once(plugin):
    part = survey(plugin, hanging_on())
    assert (working(part), part.findings) == (["db", *"abcde"], [])


def test_those_behind_a_hung_component_get_another_run(plugin):
    part = survey(plugin, hanging_on("b"))
    assert working(part) == ["db", *"acde"]
    assert [finding.message for finding in part.findings] == [
        "the audit could not finish: demo:b never returned: it timed out"
    ]


def test_the_survey_gives_up_after_three_hung_runs(plugin):
    part = survey(plugin, hanging_on(*"abc"))
    assert (working(part), len(part.components)) == (["db"], 6)


@pytest.mark.parametrize(
    ("error", "code"),
    [
        (PluginRejected("any words", reasons=["bad manifest"]), "plugin-rejected"),
        (PluginRejected("any words", reasons=["harmless"]), "audit-incomplete"),
        (PluginRejected("no reasons"), "plugin-rejected"),
        (SettingsRejected("any words", file="settings.json"), "settings-void"),
        (SettingsRejected("any words"), "audit-incomplete"),
        (AgentRunError("Claude Code did not load the plugin x: y"), "audit-incomplete"),
    ],
)
def test_the_type_of_a_failure_decides_its_finding(plugin, error, code):
    part = survey(plugin, raising(error))
    assert [finding.code for finding in part.findings] == [code]
    assert [component.status for component in part.components] == ["not-exercised"] * 6


def test_a_rejection_is_confirmed_in_the_words_of_the_cli(plugin):
    assert confirm_rejection(plugin, raising(PluginRejected("any words", reasons=["bad manifest"]))) == "bad manifest"
    assert confirm_rejection(plugin, hanging_on()) is None
