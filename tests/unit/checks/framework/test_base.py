"""What every check has in common."""

import inspect
import pickle
import re

import pytest

from dryrig import checks
from dryrig.checks.framework.base import REGISTRY, fields_of
from dryrig.checks.general.trials import Sample


def test_every_check_is_exported_under_its_name_in_case_files():
    assert {name: getattr(checks, name) for name in checks.__all__ if name != "Check"} == REGISTRY


@pytest.mark.parametrize("name", REGISTRY)
def test_a_docstring_says_when_the_check_passes_and_documents_every_argument(name):
    summary, *_ = lines = inspect.getdoc(REGISTRY[name]).splitlines()
    assert re.fullmatch(r"Passes when .*\.", summary)
    documented = [found[1] for line in lines if (found := re.match(r" {4}(\w+): ", line))]
    assert documented == list(fields_of(REGISTRY[name]))


def test_a_check_is_an_immutable_value():
    check = checks.blocked("Stop")
    assert {check, checks.blocked(event="Stop"), pickle.loads(pickle.dumps(check))} == {check}
    assert check not in (checks.blocked(), checks.asks("Stop"))
    with pytest.raises(AttributeError, match="immutable"):
        check.event = "PreToolUse"


@pytest.mark.parametrize(
    ("routes", "needs_class", "measured"),
    [("a", True, False), ([None] * 2, False, False), ("aa", True, True), ("ab", True, True), ([None] * 2, True, True)],
)
def test_a_stability_result_says_whether_it_was_measured(routes, needs_class, measured):
    samples = [Sample(1.0, route=route) for route in routes]
    assert checks.stability(needs_class=needs_class).evaluate_trials(samples).measured is measured


def test_the_arguments_after_the_marker_are_keyword_only():
    assert checks.file_contains("a", "b").arguments == {"path": "a", "text": "b"}
    assert checks.similar("a", file="b", min=0.5).arguments == {"to": "a", "min": 0.5, "file": "b"}
    for make in (checks.similar, checks.blocked, checks.cards):
        with pytest.raises(TypeError, match="positional"):
            make("a", "b")


def test_a_copy_keeps_its_defaults_and_so_its_hash_in_a_lock():
    assert repr(pickle.loads(pickle.dumps(checks.tone("a b")))) == "tone(banned='a b')"
