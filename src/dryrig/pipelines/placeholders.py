"""`{name}` in the URL, the headers and the body of a request: checking it, and filling it in."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urlsplit

from dryrig.core.errors import InvalidInput
from dryrig.core.lazy_regex import lazy_pattern

_PLACEHOLDER = lazy_pattern(r"\{([A-Za-z_]\w*)\}")
_NAME = r"[A-Za-z_]\w*"
_PATH = rf"{_NAME}(?:[.-]{_NAME}|\.\d+|\[\d+\])"
# What other tools take for a placeholder, and dryrig would send as it is. Few runs need these compiled.
# GraphQL has `{ name }` in earnest.
_FOREIGN_IN_BODY = (
    rf"\{{\{{ *\$?{_NAME}[\w.]* *\}}\}}|\{{{_PATH}+\}}|\A\{{ +{_NAME} +\}}\Z|\$\{{{_NAME}:?[-?][^{{}}]*\}}"
)
# Braces, closed or not, around anything but a GUID or a filter such as {job="api"}.
_BRACES = r'(?<!":)(?<!": )\$?\{(?![0-9A-Fa-f-]{36}\})(?:\$?\{)*[^"={}]*(?:\}+|\Z)'
# OData has `$count`, and a method follows a name, as in `models/x:generateContent`.
_OTHER_SIGNS = (
    rf"(?<![^ =])(?:\$(?!LATEST)[A-Z][A-Z0-9_]+|[$:]\w*(?:_id|Id)|%[A-Z][A-Z_]{{2,}}%)(?![^ ;,.-])"
    rf"|<[\w: .-]+>(?!.*</)|%7[Bb]{_NAME}%7[Dd]|%\({_NAME}\)s"
)
_FOREIGN_IN_PATH = rf"{_BRACES}|[{{}}]|\A(?::{_NAME}|\[{_NAME}\]|%s)|{_OTHER_SIGNS}"
_SIGN = lazy_pattern(r"[{}$:<%\[]")
CONTROL = lazy_pattern("[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]")


def placeholders(template: Any) -> set[str]:
    if isinstance(template, dict | list):
        return set().union(*map(placeholders, template.values() if isinstance(template, dict) else template))
    return set(_PLACEHOLDER.findall(template)) if isinstance(template, str) else set()


def pieces_around(text: str) -> list[str]:
    """The text before, between and after the placeholders."""
    return _PLACEHOLDER.split(text)[::2]


def check_templates(url: str, headers: Mapping[str, str], body: Any) -> None:
    """Refuse whatever looks like a placeholder, and would not be filled in.

    `headers` are as written, since a key from the environment may hold any character, and must not be quoted.
    """
    parts = urlsplit(url)
    if found := _PLACEHOLDER.search(parts.netloc) or _PLACEHOLDER.search(parts.fragment):
        raise InvalidInput(f"the pipeline's URL: {found[0]} can stand only in the path or the query")
    for step in (parts.hostname or "", *parts.path.split("/")):
        _refuse_foreign(_FOREIGN_IN_PATH, step, "the pipeline's URL")
    for pair in parts.query.split("&"):
        _check_value(pair.partition("=")[2 if "=" in pair else 0], "the pipeline's URL")
    for name, value in headers.items():
        _check_value(re.sub(rf"\${_PLACEHOLDER.pattern}", "0", value), f"pipeline.headers.{name}")
    _check_body(body, "pipeline.body")


def _check_value(text: str, where: str) -> None:
    """Of a header or of the query. In JSON, only the strings can hold another tool's placeholder."""
    try:
        value = json.loads(_PLACEHOLDER.sub("0", text))
    except (ValueError, RecursionError):
        _refuse_foreign(f"{_BRACES}|{_OTHER_SIGNS}", text, where)
    else:
        _check_body(value, where)
        _refuse_foreign(rf"\{{\{{{_NAME}\}}\}}|\$\{{{_NAME}\}}", text, where)


def _check_body(template: Any, where: str) -> None:
    if isinstance(template, dict):
        if names := placeholders(list(template)):
            raise InvalidInput(f"pipeline.body: {{{min(names)}}} stands in a key, and only values are filled in")
        template = list(template.values())
    if isinstance(template, list):
        for item in template:
            _check_body(item, where)
    elif isinstance(template, str):
        _refuse_foreign(_FOREIGN_IN_BODY, template, where)


def _refuse_foreign(pattern: str, text: str, where: str) -> None:
    for found in re.finditer(pattern, text) if _SIGN.search(text) else ():
        if not _PLACEHOLDER.fullmatch(found[0]):
            raise InvalidInput(
                f"{where}: {found[0][:80]} would be sent as it is; a placeholder is {{name}}, with one key of the input"
            )


def fill(template: Any, values: Mapping[str, Any]) -> Any:
    """A placeholder that is a whole string keeps the type of its value."""
    if isinstance(template, dict):
        return {key: fill(item, values) for key, item in template.items()}
    if isinstance(template, list):
        return [fill(item, values) for item in template]
    if not isinstance(template, str):
        return template
    if whole := _PLACEHOLDER.fullmatch(template):
        return values[whole[1]]
    return _PLACEHOLDER.sub(lambda found: as_text(values[found[1]]), template)


def fill_url(url: str, values: Mapping[str, Any]) -> str:
    """No value can add a step to the path or a key to the query, or take one away."""

    def escaped(found: re.Match[str]) -> str:
        return quote(_text_for(found[1], values, "the URL"), safe="", errors="replace")

    path, mark, query = url.partition("?")
    steps = []
    for step in path.split("/"):
        steps.append(_PLACEHOLDER.sub(escaped, step))
        if steps[-1] != step and steps[-1] in ("", ".", ".."):
            raise InvalidInput(f"{step} cannot go in the URL, since {steps[-1]!r} there leads to another path")
    return "/".join(steps) + mark + _PLACEHOLDER.sub(escaped, query)


def fill_headers(headers: Mapping[str, str], values: Mapping[str, Any]) -> dict[str, str]:
    def checked(found: re.Match[str]) -> str:
        text = _text_for(found[1], values, "a header")
        if CONTROL.search(text):
            raise InvalidInput(f"{found[0]} cannot go in a header, since it holds a line break or a control character")
        return text

    return {name: _PLACEHOLDER.sub(checked, value) for name, value in headers.items()}


def _text_for(name: str, values: Mapping[str, Any], where: str) -> str:
    if values[name] is None or (values[name] == "" and name.endswith("_id")):
        raise InvalidInput(f"{{{name}}} cannot go in {where}, since it is empty")
    return as_text(values[name])


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
