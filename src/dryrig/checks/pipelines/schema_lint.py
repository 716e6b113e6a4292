"""Finds valid JSON Schemas that check less than they seem to, since validators ignore what they do not understand."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from typing import Any

from dryrig.core.errors import InvalidInput
from dryrig.core.patterns.lint import why_unmatchable, why_unusable
from dryrig.core.text import shorten
from dryrig.core.typos import nearest, unknown, word_set

Schema = dict[str, Any]


# Keywords that are not meant to check anything. Those in the last line are from OpenAPI.
_ANNOTATIONS = word_set(
    "$schema $id id $anchor $dynamicAnchor $recursiveAnchor $vocabulary $comment $defs definitions title description "
    "default examples deprecated readOnly writeOnly contentEncoding contentMediaType "
    "example nullable discriminator externalDocs"
)
# The library reads each of these as part of another keyword.
_PART_OF = {
    **dict.fromkeys(("then", "else"), "if"),
    **dict.fromkeys(("minContains", "maxContains"), "contains"),
    "exclusiveMinimum": "minimum",
    "exclusiveMaximum": "maximum",
    "required": "properties",
}
# Keywords whose value maps names to schemas, and keywords whose value is a schema or a list of schemas.
_SCHEMA_MAPS = word_set("properties patternProperties dependentSchemas dependencies $defs definitions")
_SUBSCHEMA_KEYWORDS = word_set(
    "allOf anyOf oneOf not if then else items prefixItems additionalItems unevaluatedItems contains "
    "additionalProperties unevaluatedProperties propertyNames"
)
_APPLIES_TO = {
    keyword: kind
    for kind, keywords in (
        ("string", "minLength maxLength pattern format"),
        ("number", "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf"),
        ("array", "items prefixItems additionalItems unevaluatedItems contains minItems maxItems uniqueItems"),
        ("object", "properties patternProperties additionalProperties unevaluatedProperties propertyNames required"),
        ("object", "minProperties maxProperties dependentRequired dependentSchemas dependencies"),
    )
    for keyword in keywords.split()
}
_INACTIVE_WHEN_EMPTY = word_set("required minLength minItems minProperties uniqueItems dependentRequired")
# These say how a value is stored or shown, as in OpenAPI, and promise no check.
_ANNOTATING_FORMAT = re.compile(r"u?int\d*|float\d*|double|decimal\d*|byte|binary|base64(?:url)?|password")
_ALL_TYPES = word_set("object array string number boolean null")
_CARD_TYPES = frozenset({"object"})


def reject_unchecked_parts(schema: Schema, draft: Any, formats: Collection[str]) -> None:
    """Raise InvalidInput if part of a card's schema would check nothing. `draft` is the validator class."""
    for where, part in _subschemas(schema, "$"):
        if problem := next(_problems(part, draft, formats, is_root=part is schema), None):
            raise InvalidInput(f"the JSON Schema at {shorten(where)}: {problem}")
        for index, option in enumerate(part.get("anyOf", ())):
            if not _constrains(option, _ALL_TYPES, schema, set()):
                raise InvalidInput(f"the JSON Schema at {shorten(where)}: anyOf[{index}] allows anything")
    if not _constrains(schema, _CARD_TYPES, schema, set()):
        raise InvalidInput("every card fits this JSON Schema, so the check could not fail")


def property_names(schema: Schema) -> set[str]:
    """Return every property that the schema names, at any depth."""
    keywords = ("properties", "required", "dependentRequired", "dependentSchemas")
    values = (part.get(keyword) for _, part in _subschemas(schema, "$") for keyword in keywords)
    return {name for value in values if isinstance(value, dict | list) for name in value}


def _subschemas(schema: Any, where: str) -> Iterator[tuple[str, Schema]]:
    """Yield the schema and each schema inside it, with their paths."""
    if not isinstance(schema, dict):
        return
    yield where, schema
    for keyword, value in schema.items():
        if keyword in _SCHEMA_MAPS and isinstance(value, dict):
            for name, inner in value.items():
                yield from _subschemas(inner, f"{where}.{keyword}.{name}")
        elif keyword in _SUBSCHEMA_KEYWORDS and isinstance(value, list):
            for index, inner in enumerate(value):
                yield from _subschemas(inner, f"{where}.{keyword}[{index}]")
        elif keyword in _SUBSCHEMA_KEYWORDS:
            yield from _subschemas(value, f"{where}.{keyword}")


def _problems(part: Schema, draft: Any, formats: Collection[str], *, is_root: bool) -> Iterator[str]:
    """Yield a description of each keyword in one subschema that would be ignored or cannot work."""
    types = _CARD_TYPES if is_root else _types(part)
    keywords = [key for key in part if not _is_annotation(key, part)]
    for keyword in keywords:
        if keyword not in draft.VALIDATORS:
            yield from _unknown_keyword(keyword, part, draft)
        elif keyword in _APPLIES_TO and _APPLIES_TO[keyword] not in types:
            yield f"{keyword} applies only to the type {_APPLIES_TO[keyword]}, so it checks nothing here"
    if "$ref" in part and len(keywords) > 1 and "unevaluatedItems" not in draft.VALIDATORS:
        yield "this draft ignores every keyword beside $ref; put them in an allOf"
    if "if" in part and part.keys().isdisjoint(("then", "else")):
        yield "`if` checks nothing without `then` or `else`"
    if "format" in keywords and part["format"] not in formats:
        yield f"{unknown('format', part['format'], formats)} (it would not be checked; a `pattern` is)"
    if "pattern" in part and (reason := why_unusable(part["pattern"])):
        yield f"the pattern cannot be used: {reason}"
    for pattern in part.get("patternProperties", ()):
        if reason := why_unmatchable(pattern):
            yield f"the pattern {shorten(pattern)!r} cannot be used: {reason}"


def _is_annotation(keyword: str, part: Schema) -> bool:
    if keyword == "format":
        return bool(_ANNOTATING_FORMAT.fullmatch(str(part[keyword])))
    return keyword in _ANNOTATIONS or str(keyword).startswith("x-")


def _unknown_keyword(keyword: str, part: Schema, draft: Any) -> Iterator[str]:
    partner = _PART_OF.get(keyword)
    is_newer = partner == "contains" and "unevaluatedItems" not in draft.VALIDATORS
    if partner not in draft.VALIDATORS or is_newer:
        guess = nearest(str(keyword), [*draft.VALIDATORS, *_PART_OF, *_ANNOTATIONS])
        advice = f"did you mean {guess!r}? " if guess and guess != keyword else ""
        yield f"unknown keyword {shorten(str(keyword))!r}, which would be ignored; {advice}A field goes in `properties`"
    elif partner not in part and keyword != "required":
        yield f"`{keyword}` checks nothing without `{partner}`"


def _types(part: Schema) -> frozenset[str]:
    names = _as_list(part.get("type", list(_ALL_TYPES)))
    return frozenset("number" if name == "integer" else str(name) for name in names)


def _as_list(value: Any) -> list[Any]:
    return value if type(value) is list else [value]


def _constrains(schema: Any, types: frozenset[str], root: Schema, seen: set[str]) -> bool:
    """Return whether the schema could reject a value of one of these types. If in doubt, return True."""
    if not isinstance(schema, dict):
        return schema is not True
    return any(_keyword_constrains(keyword, schema, types, root, seen) for keyword in schema)


def _keyword_constrains(keyword: str, schema: Schema, types: frozenset[str], root: Schema, seen: set[str]) -> bool:
    value = schema[keyword]
    if _is_annotation(keyword, schema) or keyword == "if":
        return False
    if _APPLIES_TO.get(keyword, next(iter(types))) not in types:
        return False
    if keyword in _INACTIVE_WHEN_EMPTY:
        return bool(value)
    if keyword == "type":
        return not types <= _types(schema) or ("number" in types and "number" not in value)
    if keyword == "$ref":
        return value not in seen and _constrains(_resolve(value, root), types, root, seen | {value})
    if keyword in ("allOf", "anyOf", "then", "else"):
        each = [_constrains(option, types, root, seen) for option in _as_list(value)]
        return all(each) if keyword == "anyOf" else any(each)
    if keyword == "oneOf":
        return len(value) > 1 or _constrains(value[0], types, root, seen)
    if keyword == "not":
        return value is not False
    if keyword in _SCHEMA_MAPS or (keyword in _SUBSCHEMA_KEYWORDS and keyword != "contains"):
        inner = value.values() if keyword in _SCHEMA_MAPS else _as_list(value)
        return any(_constrains(subschema, _ALL_TYPES, root, seen) for subschema in inner)
    return True


def _resolve(reference: Any, root: Schema) -> Any:
    """Return the part of `root` that a simple `$ref` points to, or None."""
    first, *steps = str(reference).split("/")
    value: Any = root if first == "#" else None
    for step in steps:
        value = value.get(step) if isinstance(value, dict) else None
    return value
