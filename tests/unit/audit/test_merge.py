"""Findings are merged by the properties of their rules and by their data, never by their words."""

from hypothesis import given
from hypothesis import strategies as st

from dryrig.audit.merge import merge
from dryrig.audit.observations import ComponentResult
from dryrig.core.errors import Place
from dryrig.rules import components, hooks, layout, plugins, startup

DECLARED = Place("hooks.json", 3)
HOOKS = [ComponentResult.at(DECLARED, "hook", "a", ""), ComponentResult.at(Place("hooks.json", 9), "hook", "b", "")]


def test_a_cause_takes_the_symptom_of_its_own_component_only():
    cause = startup.RELATIVE_PATH.report("cause", DECLARED, severity="warning")
    symptoms = [hooks.HOOK_CRASHED.report("symptom", evidence=f"of {name}", component=name) for name in "ab"]
    assert [(item.code, item.severity, item.evidence) for item in merge([cause], symptoms, HOOKS).findings] == [
        ("relative-path", "error", "of a"),
        ("hook-crashed", "error", "of b"),
    ]


def test_what_explains_an_empty_plugin_replaces_that_finding_and_is_an_error():
    static = [plugins.EMPTY.report("x"), layout.MISPLACED.report("y", DECLARED, severity="warning")]
    assert [(item.code, item.severity) for item in merge(static, [], []).findings] == [("misplaced", "error")]


def test_unreadable_front_matter_is_not_also_a_missing_description():
    static = [layout.BAD_FRONT_MATTER.report("x", Place("a.md", 1))]
    static += [components.NO_DESCRIPTION.report("y", Place(file)) for file in ("a.md", "b.md")]
    assert [(item.code, item.file) for item in merge(static, [], []).findings] == [
        ("bad-front-matter", "a.md"),
        ("no-description", "b.md"),
    ]


def test_a_fault_on_a_line_with_several_components_is_not_that_of_each():
    on_one_line = [ComponentResult.at(DECLARED, "hook", name, "", status="working") for name in "ab"]
    merged = merge([startup.HOOK_DROPPED.report("a third", DECLARED)], [], on_one_line)
    assert [item.status for item in merged.components] == ["working", "working"]


def test_a_warning_does_not_hide_why_a_component_was_not_exercised():
    hook = ComponentResult.at(DECLARED, "hook", "a", "no input reached line 4")
    assert merge([startup.UNQUOTED_ROOT.report("x", DECLARED)], [], [hook]).components == [hook]


NAMES = ["a", "b", "c", "d"]
SOME_HOOKS = st.sets(st.sampled_from(NAMES), min_size=1)


@st.composite
def audits(draw):
    """Hooks on few lines, and causes with the findings that each hook gets. A cause is known by its `fix`."""
    places = {name: Place("hooks.json", draw(st.integers(1, 2))) for name in NAMES}
    static, observed, affected = [], [], {}

    def add(cause, names, rule, place=None, *, phases=None, **data):
        affected[cause] = set(names)
        for name in names:
            message = f"the hook {name} has it" if data else "the hook has it"
            for phase in draw(st.sampled_from(phases or [[static], [observed], [static, observed]])):
                severity = draw(st.sampled_from(["warning", "error"]))
                at = place or places[name]
                phase.append(rule.report(message, at, severity=severity, fix=cause, component=name, **data))

    for field in draw(st.sets(st.sampled_from(["toolName", "toolArgs"]))):
        add(field, draw(SOME_HOOKS), hooks.HOOK_UNKNOWN_FIELD, Place("shared.sh", 2), name=field)
    for program in draw(st.sets(st.sampled_from(["uv", "bun"]))):
        add(program, draw(SOME_HOOKS), startup.HOOK_MISSING_HELPER, shared=program)
    for name in draw(st.sets(st.sampled_from(NAMES))):
        add(f"quotes of {name}", [name], startup.UNQUOTED_ROOT, phases=[[static]])
    if draw(st.booleans()):
        add("mode", names := draw(SOME_HOOKS), startup.NOT_EXECUTABLE, phases=[[static]], shared="run.sh")
        observed += [startup.HOOK_NEVER_STARTED.report("fails", places[name], component=name) for name in names]
    declared = [ComponentResult.at(places[name], "hook", name, "", status="working") for name in NAMES]
    return draw(st.permutations(static)), draw(st.permutations(observed)), declared, affected


@given(audits())
def test_each_cause_gives_one_finding_that_names_all_its_components(audit):
    static, observed, declared, affected = audit
    merged = merge(static, observed, declared)
    assert len(merged.findings) == len(affected)
    assert {finding.fix: set(finding.components) for finding in merged.findings} == affected


@given(audits())
def test_merging_loses_no_error_and_blames_no_other_component(audit):
    static, observed, declared, _ = audit
    merged, found = merge(static, observed, declared), [*static, *observed]
    for component in merged.components:
        severities = {finding.severity for finding in found if finding.component == component.name}
        assert component.status == ("broken" if "error" in severities else "suspect" if severities else "working")
    errors = {finding.fix for finding in merged.findings if finding.severity == "error"}
    assert errors >= {item.fix for item in found if item.severity == "error"} - {startup.HOOK_NEVER_STARTED.fix}
