"""A JSON Schema that checks less than it says is rejected."""

import pytest

from dryrig import InvalidInput, checks

DRAFT_7 = "http://json-schema.org/draft-07/schema#"


def of_why(**rules):
    return {"properties": {"why": rules}}


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"type": "object", "requierd": ["why"]}, "did you mean 'required'"),
        ({"name": "string", "why": "string"}, "unknown keyword 'name'"),
        ({"required": ["why"], **of_why(minlength=1)}, r"at \$.properties.why: unknown keyword"),
        ({"required": ["why"], "$defs": {"a": {"items": {"anyOf": [{"typ": "string"}]}}}}, "did you mean 'type'"),
        ({"required": ["why"], "dependencies": {"a": ["b"]}}, "unknown keyword 'dependencies'"),
        ({"$schema": DRAFT_7, "required": ["why"], "unevaluatedProperties": False}, "unknown keyword"),
        ({"$schema": DRAFT_7, "$ref": "#/definitions/a", "required": ["why"]}, "beside \\$ref"),
        ({"type": "object"}, "could not fail"),
        ({"title": "Card", "required": [], "additionalProperties": True}, "could not fail"),
        (of_why(description="text", minLength=0), "could not fail"),
        ({"$ref": "#/$defs/a", "$defs": {"a": {"allOf": [{"type": "object"}]}}}, "could not fail"),
        ({"items": {"required": ["why"]}}, "only to the type array"),
        (of_why(type="string", minItems=1), "only to the type array"),
        (of_why(anyOf=[{"type": "string"}, {}]), "allows anything"),
        ({"required": ["why"], "if": {"required": ["a"]}}, "without `then`"),
        ({"then": {"required": ["a"]}}, "without `if`"),
        (of_why(format="emial"), "did you mean 'email'"),
        (of_why(format="int32"), "could not fail"),
        (of_why(type="integer", format="date-time"), "only to the type string"),
        (of_why(format="phone"), "would not be checked"),
        (of_why(pattern="graph|web|"), "matches any text"),
    ],
)
def test_a_schema_that_checks_less_than_it_says_is_rejected(schema, cause):
    with pytest.raises(InvalidInput, match=cause):
        checks.card_shape(schema=schema)
