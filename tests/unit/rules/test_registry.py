"""Every rule has a unique code, is documented, and is reported somewhere."""

import importlib
import pkgutil
import re

import pytest

from dryrig import rules
from dryrig.core.diagnostics import Rule
from support import REPOSITORY

SOURCE = REPOSITORY / "src/dryrig"


def defined(topic):
    module = importlib.import_module(f"dryrig.rules.{topic}")
    return {name: value for name, value in vars(module).items() if isinstance(value, Rule)}


@pytest.fixture(scope="module")
def code_outside_the_registry():
    return "\n".join(path.read_text() for path in SOURCE.rglob("*.py") if path.parent != SOURCE / "rules")


def test_every_module_is_a_topic_with_a_heading():
    assert sorted(rules.TOPICS) == sorted(module.name for module in pkgutil.iter_modules(rules.__path__))
    assert all(importlib.import_module(f"dryrig.rules.{topic}").__doc__ for topic in rules.TOPICS)


def test_codes_are_unique_among_findings_and_among_lost_codes():
    findings = [rule.code for topic in rules.TOPICS if topic != "hook_output" for rule in rules.rules_of(topic)]
    assert findings == list(rules.all_rules())
    lost_codes = [rule.code for rule in rules.rules_of("hook_output")]
    assert len(lost_codes) == len(set(lost_codes))


@pytest.mark.parametrize("topic", rules.TOPICS)
def test_each_rule_is_named_after_its_code_and_has_a_summary(topic):
    for name, rule in defined(topic).items():
        assert name == rule.code.upper().replace("-", "_")
        assert rule.summary and not rule.summary.endswith("."), name


def test_each_finding_has_a_fix_and_refers_only_to_known_codes():
    for rule in rules.all_rules().values():
        assert rule.fix, rule.code
        assert {*rule.explains, *rule.supersedes} <= rules.all_rules().keys(), rule.code


def test_every_rule_is_used(code_outside_the_registry):
    used = set(re.findall(r"[A-Z][A-Z_]{3,}", code_outside_the_registry))
    assert [name for topic in rules.TOPICS for name in defined(topic) if name not in used] == []


def test_the_reference_page_lists_every_finding():
    documented = set(
        re.findall(r"^\| `([a-z-]+)` \|", (REPOSITORY / "docs/reference/findings.md").read_text(), re.MULTILINE)
    )
    assert documented - {rule.code for rule in rules.rules_of("hook_output")} <= rules.all_rules().keys() <= documented


def test_a_rule_that_is_not_registered_has_default_properties():
    finding = Rule("theirs", "warning", "A third party's rule", drops="plugin").report("something")
    assert (rules.rule_of(finding).code, rules.rule_of(finding).drops) == ("theirs", None)
