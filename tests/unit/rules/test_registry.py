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


def test_each_code_has_one_rule():
    defined_rules = [rule for topic in rules.TOPICS for rule in rules.rules_of(topic)]
    assert [rule.code for rule in defined_rules if rules.all_rules()[rule.code] is not rule] == []
    assert rules.all_rules().keys() - rules.audit_codes() == {rule.code for rule in rules.rules_of("hook_output")}


@pytest.mark.parametrize("topic", rules.TOPICS)
def test_each_rule_is_named_after_its_code_and_has_a_summary(topic):
    for name, rule in defined(topic).items():
        assert name == rule.code.upper().replace("-", "_")
        assert rule.summary, name
        assert not rule.summary.endswith("."), name


def test_each_finding_has_a_fix_and_refers_only_to_known_codes():
    for rule in rules.all_rules().values():
        assert rule.fix or rule.code not in rules.audit_codes(), rule.code
        assert set(rule.explains) <= set(rules.audit_codes()), rule.code


def test_every_rule_is_used(code_outside_the_registry):
    used = set(re.findall(r"[A-Z][A-Z_]{3,}", code_outside_the_registry))
    assert [name for topic in rules.TOPICS for name in defined(topic) if name not in used] == []


def test_the_reference_page_lists_every_finding():
    documented = set(
        re.findall(r"^\| `([a-z-]+)` \|", (REPOSITORY / "docs/reference/findings.md").read_text(), re.MULTILINE)
    )
    assert documented == rules.all_rules().keys()


def test_a_rule_that_is_not_registered_has_default_properties():
    finding = Rule("theirs", "warning", "A third party's rule", drops="plugin").report("something")
    assert (rules.rule_of(finding).code, rules.rule_of(finding).drops) == ("theirs", None)
