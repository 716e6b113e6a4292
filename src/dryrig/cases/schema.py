"""Generates JSON Schemas for editors, from the types that the files are validated against."""

from __future__ import annotations

import inspect
from typing import Any, Literal

import msgspec

from dryrig.agents.permissions import SETUP_ARGUMENTS
from dryrig.agents.spec import PLAIN_ARGUMENTS
from dryrig.agents.transcript_parser import WrittenMessage
from dryrig.cases.asserts import CONDITIONS, TIME_KEYS, TONE_KEYS
from dryrig.cases.eval_sections import ARM_ARGUMENTS, SECTIONS
from dryrig.cases.fixtures import WrittenFixture
from dryrig.cases.parser import TARGET_KEYS, CaseKeys
from dryrig.cases.permission_tables import LISTS, WrittenRow
from dryrig.cases.target_sections import AGENT_ARGUMENTS, HOOK_ARGUMENTS
from dryrig.checks.framework.base import FUNCTION_ARGUMENTS, REGISTRY, Check, fields_of
from dryrig.config import Settings
from dryrig.llm.script import Call, Verdict, WrittenTurn

_DIALECT = "https://json-schema.org/draft/2020-12/schema"
_CHECK_LIST = {"type": "array", "items": {"$ref": "#/$defs/Check"}}
_SCRIPT = list[str | WrittenTurn | list[Call]]
# The runners validate these arguments by hand, so their types are given here.
_ARGUMENT_TYPES: dict[str, Any] = {
    **{name: kind for name, (kind, _) in PLAIN_ARGUMENTS.items()},
    **dict.fromkeys(("command", "plugin", "project", "matcher", "condition", "cwd", "describe"), str),
    **dict.fromkeys(("prompt", "plugin_dir", "skills", "cli", "only", "without"), str | list[str]),
    **dict.fromkeys(("timeout", "hook_timeout"), float),
    **dict.fromkeys(("is_async", "trusted", "watch_files", "live"), bool),
    "event": str | dict[str, Any] | list[str | dict[str, Any]],
    "inputs": list[str | dict[str, Any]],
    "transcript": str | list[WrittenMessage],
    "resume": str | list[str] | dict[Literal["prompt", "script", "subagents"], Any],
    "script": _SCRIPT,
    "subagents": dict[str, _SCRIPT],
    "verdict": bool | Verdict,
    **dict.fromkeys(("files", "home", "temp"), dict[str, str | dict[str, Any] | list[Any]]),
    "fake_programs": dict[str, Any],
    "fake_mcp": dict[str, dict[str, Any]],
    "git": bool | str | dict[str, Any],
    "env": dict[str, str | int],
    "egress": Literal["deny", "record"] | list[str],
}


def config_schema() -> dict[str, Any]:
    return {"$schema": _DIALECT, "title": "dryrig.toml", **msgspec.json.schema(Settings)}


def case_schema() -> dict[str, Any]:
    definitions: dict[str, Any] = {}
    _describe(CaseKeys, definitions)
    case = definitions.pop("CaseKeys")
    case["title"] = "Case"
    case["properties"] |= {
        "hook": _arguments(HOOK_ARGUMENTS, ["event"], definitions),
        "agent": _arguments(AGENT_ARGUMENTS, ["prompt"], definitions),
        "permissions": _permissions_section(definitions),
        **{kind: _eval_section(shape, definitions) for kind, shape in SECTIONS.items()},
        "checks": {**_CHECK_LIST, "minItems": 1},
    }
    needs_no_checks = ("permissions", "trigger", "selection")
    case["oneOf"] = [{"required": [kind] if kind in needs_no_checks else [kind, "checks"]} for kind in TARGET_KEYS]
    definitions["Case"] = case
    definitions["Check"] = _any_check(definitions)
    definitions["Fixture"] = _fixture(definitions)
    entry = {"anyOf": [{"$ref": "#/$defs/Case"}, {"$ref": "#/$defs/Fixture"}]}
    return {
        "$schema": _DIALECT,
        "title": "dryrig case file",
        "anyOf": [entry, {"type": "array", "items": entry, "minItems": 1}],
        "$defs": definitions,
    }


def _permissions_section(definitions: dict[str, Any]) -> dict[str, Any]:
    section = _arguments(SETUP_ARGUMENTS, [], definitions)
    section["properties"] |= dict.fromkeys(LISTS, _describe(list[str | WrittenRow] | None, definitions))
    return section


def _eval_section(shape: Any, definitions: dict[str, Any]) -> dict[str, Any]:
    _describe(shape, definitions)
    own, setup = definitions.pop(shape.__name__), _arguments(ARM_ARGUMENTS, [], definitions)
    properties = setup["properties"] | own["properties"]
    if "fired" in properties:
        properties["fired"] = {"anyOf": [{"$ref": "#/$defs/Check"}, _CHECK_LIST]}
    if "arms" in properties:
        properties["arms"] |= {"additionalProperties": {"anyOf": [setup, {"type": "null"}]}}
    return {**setup, "properties": properties, "required": own["required"]}


def _fixture(definitions: dict[str, Any]) -> dict[str, Any]:
    _describe(WrittenFixture, definitions)
    fixture: dict[str, Any] = definitions.pop("WrittenFixture")
    number, share = {"type": "number"}, {"type": "number", "exclusiveMinimum": 0, "maximum": 1}
    conditions = {"type": "object", "propertyNames": {"enum": list(CONDITIONS)}, "minProperties": 1}
    fixture["title"] = "Pipeline fixture"
    fixture["properties"]["checks"] = _CHECK_LIST
    fixture["properties"]["asserts"] = {
        "type": "object",
        "properties": {
            "classification.class": {"anyOf": [_describe(str | list[str], definitions), conditions]},
            "classification.confidence_min": number,
            "memory.context_used": {"anyOf": [{"type": "boolean"}, conditions]},
            "stability_min": share,
            "differs_from": fixture["properties"]["differs_from"],
            **dict.fromkeys(TIME_KEYS, number),
            **dict.fromkeys(TONE_KEYS, _describe(bool | str | list[str], definitions)),
        },
        "patternProperties": {
            r"^events\.tpl\.(.+\.)?count_(min|max)$": {"type": "integer", "minimum": 0},
            r"^events\.tpl\.(.+\.)?required_fields$": _describe(str | list[str], definitions),
            r"^events\.tpl\.(.+\.)?(json_)?schema$": {"type": ["object", "string"]},
        },
        "additionalProperties": {"anyOf": [{"not": {"type": "object"}}, conditions]},
    }
    return fixture


def _describe(kind: Any, definitions: dict[str, Any]) -> dict[str, Any]:
    """Return the schema of a type, and add the schemas that it refers to to `definitions`."""
    (schema,), components = msgspec.json.schema_components([kind])
    definitions.update(components)
    return schema


def _arguments(names: tuple[str, ...], required: list[str], definitions: dict[str, Any]) -> dict[str, Any]:
    sandbox = {"enum": ["auto", "strict", False]}
    schemas = {name: _describe(_ARGUMENT_TYPES.get(name, Any), definitions) for name in names}
    return _mapping(schemas | ({"sandbox": sandbox} if "sandbox" in names else {}), required)


def _mapping(properties: dict[str, Any], required: list[str]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def _required(kind: type[Check]) -> list[str]:
    return [name for name, field in fields_of(kind).items() if field.required]


def _any_check(definitions: dict[str, Any]) -> dict[str, Any]:
    """Return the schema of a check: a bare name, or one `name: arguments` pair."""
    usable = {key: kind for key, kind in sorted(REGISTRY.items()) if key != "custom"}
    bare_name = {"enum": [key for key, kind in usable.items() if not _required(kind)]}
    pair = _mapping({key: _check_arguments(kind, definitions) for key, kind in usable.items()}, [])
    return {"anyOf": [bare_name, pair | {"minProperties": 1, "maxProperties": 1}]}


def _check_arguments(kind: type[Check], definitions: dict[str, Any]) -> dict[str, Any]:
    """Return the schema of one check's arguments: a mapping, the first argument alone, or nothing."""
    properties = {
        name: _CHECK_LIST if name == "checks" else _describe(field.type, definitions)
        for name, field in fields_of(kind).items()
        if name not in FUNCTION_ARGUMENTS
    }
    required = _required(kind)
    forms = [_mapping(properties, required)]
    if len(required) < 2:
        forms += list(properties.values())[:1]
    if not required:
        forms.append({"enum": [True, None]})
    summary = (inspect.getdoc(kind) or "").splitlines()[0]
    return {"description": summary, "anyOf": forms}
