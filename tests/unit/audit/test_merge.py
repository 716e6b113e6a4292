"""Findings are merged by the properties of their rules and by their data, never by their words."""

from dryrig.audit.merge import merge_findings, without_duplicates
from dryrig.audit.observations import ComponentResult
from dryrig.core.errors import Place
from dryrig.rules import components, hooks, layout, plugins, startup

DECLARED = Place("hooks.json", 3)
HOOKS = [ComponentResult.at(DECLARED, "hook", "a", ""), ComponentResult.at(Place("hooks.json", 9), "hook", "b", "")]


def test_a_cause_takes_the_symptom_of_its_own_component_only():
    cause = startup.RELATIVE_PATH.report("cause", DECLARED, severity="warning")
    symptoms = [hooks.HOOK_CRASHED.report("symptom", evidence=f"of {name}", component=name) for name in "ab"]
    merged = merge_findings([cause], symptoms, HOOKS)
    assert [(item.code, item.severity, item.evidence) for item in merged] == [
        ("relative-path", "error", "of a"),
        ("hook-crashed", "error", "of b"),
    ]


def test_what_explains_an_empty_plugin_replaces_that_finding_and_is_an_error():
    static = [plugins.EMPTY.report("x"), layout.MISPLACED.report("y", DECLARED, severity="warning")]
    assert [(item.code, item.severity) for item in merge_findings(static, [], [])] == [("misplaced", "error")]


def test_unreadable_front_matter_is_not_also_a_missing_description():
    static = [layout.BAD_FRONT_MATTER.report("x", Place("a.md", 1))]
    static += [components.NO_DESCRIPTION.report("y", Place(file)) for file in ("a.md", "b.md")]
    assert [(item.code, item.file) for item in merge_findings(static, [], [])] == [
        ("bad-front-matter", "a.md"),
        ("no-description", "b.md"),
    ]


def test_a_shared_script_gets_one_finding_for_each_unknown_name():
    findings = [
        hooks.HOOK_UNKNOWN_FIELD.report(f"{name} on {event}", Place("hook.sh", 2), name=name, intended="")
        for event in ("one event", "another")
        for name in ("toolName", "toolArgs")
    ]
    assert without_duplicates(findings) == findings[:2]
