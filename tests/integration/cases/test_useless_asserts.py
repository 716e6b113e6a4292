"""An assert that could never match, or never fail, is rejected or inconclusive."""

import pytest

from dryrig import InvalidInput
from support.mock_pipeline import card, crayon, event, fixture

CARDS = "events.tpl.contact_card"
DRAFT_7 = "http://json-schema.org/draft-07/schema#"
ANSWER = "".join(crayon(more=[event("tool_call", {"n": 1})]).pieces)


def of_why(**rules):
    return {"properties": {"why": rules}}


@pytest.mark.parametrize(
    "schema",
    [
        {"title": "Card", "x-owner": "a", "properties": {"type": {"const": {"typ": 1}}, "name": {"type": "string"}}},
        {"$schema": DRAFT_7, "$ref": "#/definitions/a", "definitions": {"a": {"dependencies": {"why": ["name"]}}}},
        {"$schema": "http://json-schema.org/draft-04/schema#", **of_why(minimum=0, exclusiveMinimum=True)},
        of_why(anyOf=[{"type": "string"}, {"type": "null"}], default=None, examples=[{"a": 1}], nullable=True),
        {"if": {"required": ["firm"]}, "then": {"required": ["why"]}},
        {"not": {"required": ["ssn"]}},
        {"properties": {name: {"type": "number", "format": name} for name in ("int32", "int64", "float", "double")}},
        of_why(type="string", format="password"),
        {
            "properties": {"name": {}, "why": {}, "source": {}, "email": {"format": "email"}},
            "additionalProperties": False,
        },
    ],
)
def test_a_sound_schema_passes(judge, schema):
    assert judge(ANSWER, asserts={f"{CARDS}.schema": schema}).unmet == []


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("date-time", "2026-02-28T10:00:00.5+01:00", "2026-02-30T10:00:00Z"),
        ("time", "23:59:60Z", "noon"),
        ("uri", "https://a.example/b?c=%20", "a example"),
    ],
)
def test_common_formats_are_checked(judge, name, good, bad):
    asserts = {"events.tpl.schema": of_why(format=name)}
    assert [judge(card(why=why), asserts=asserts).outcome for why in (good, bad)] == ["pass", "fail"]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"checks": [{"cards": 0}]}, "give max: 0"),
        ({"asserts": {"rows.count_min": 0}}, "always holds"),
        ({"asserts": {"classification.confidence_min": 0}}, "always holds"),
        ({"checks": [{"route": {"classes": "a", "min_confidence": 0}}]}, "always holds"),
        ({"asserts": {"text": {"regex": "yes|"}}}, "matches any text"),
        ({"asserts": {"text": {"regex": "costs $5"}}}, "dollar sign"),
        ({"asserts": {"tone.banned_phrases.extra": ["$5M"]}}, "dollar sign"),
        ({"checks": [{"tone": "synergy|"}]}, "matches any text"),
        ({"asserts": {"events.tpl.persn.count": 0}}, "did you mean 'person'"),
    ],
)
def test_an_assert_that_proves_nothing_is_rejected_before_any_call(mock, run, keys, cause):
    with pytest.raises(InvalidInput, match=rf"all\.json:\d+: .*{cause}"):
        run(fixture("a", **keys), result_template="person")
    assert not mock.calls


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *((f"events.tpl.{name}.count_max", 0) for name in ("contact_crad", "ContactCard", "contact", "contact-cards")),
        ("events.tpl.classification.count", 0),
        ("events.tpl.contact_crad", {"equals": []}),
        ("events.tool_cal.count_max", 0),
        ("events.contact_card.count_max", 0),
        ("classification.class", {"regex": "^(?!find_invstors)"}),
        (f"{CARDS}.schema", {"properties": {"wyh": {"maxLength": 1}}}),
        (f"{CARDS}.schema", {"not": {"required": ["sorce"]}}),
        ("stability_min", 0.9),
        (f"{CARDS}.count_min", 0),
    ],
)
def test_a_near_miss_or_a_sole_check_that_cannot_fail_is_inconclusive(judge, key, value):
    assert judge(ANSWER, asserts={key: value}).outcome == "inconclusive"


@pytest.mark.parametrize(
    ("sent", "absent"),
    [("contact_card", "company_card"), ("get_order", "set_order"), ("lock_account", "unlock_account"), ("v1", "v2")],
)
def test_another_name_is_no_near_miss(judge, sent, absent):
    assert judge(card(sent), asserts={f"events.tpl.{absent}.count": 0, "events.retry.count_max": 0}).unmet == []


def test_a_minimum_of_zero_lets_other_checks_pass_with_no_cards(judge):
    asserts = {f"{CARDS}.count_min": 0, f"{CARDS}.count_max": 3, f"{CARDS}.required_fields": ["why"]}
    assert [judge(event("text", "Hi") + card() * n, asserts=asserts).outcome for n in (0, 4)] == ["pass", "fail"]


def test_stability_alone_needs_enough_trials(judge):
    assert judge(ANSWER, asserts={"stability_min": 0.5}, trials=2).outcome == "inconclusive"
    assert judge(ANSWER, asserts={"stability_min": 0.5}, trials=3).outcome == "pass"
    assert judge(ANSWER, asserts={"stability_min": 0.5}, class_expected="find_investors").outcome == "pass"
