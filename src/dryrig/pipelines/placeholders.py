"""The `{name}` placeholders in the URL, headers and body of a request."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urlsplit

from dryrig.core.errors import InvalidInput
from dryrig.core.patterns.lazy import lazy_pattern

_PLACEHOLDER = lazy_pattern(r"\{([A-Za-z_]\w*)\}")
_NAME = r"[A-Za-z_]\w*"
_PATH = rf"{_NAME}(?:[.-]{_NAME}|\.\d+|\[\d+\])"
# The next patterns match other tools' placeholders, which dryrig would send unchanged.
# `{ name }` counts only as a whole value, because it is valid GraphQL.
_FOREIGN_IN_BODY = (
    rf"\{{\{{ *\$?{_NAME}[\w.]* *\}}\}}|\{{{_PATH}+\}}|\A\{{ +{_NAME} +\}}\Z|\$\{{{_NAME}:?[-?][^{{}}]*\}}"
)
# Braces, closed or not, around anything but a GUID or a filter such as {job="api"}.
_BRACES = r'(?<!":)(?<!": )\$?\{(?![0-9A-Fa-f-]{36}\})(?:\$?\{)*[^"={}]*(?:\}+|\Z)'
# This must not match OData's `$count`, or the method in `models/x:generateContent`.
_OTHER_SIGNS = (
    rf"(?<![^ =])(?:\$(?!LATEST)[A-Z][A-Z0-9_]+|[$:]\w*(?:_id|Id)|%[A-Z][A-Z_]{{2,}}%)(?![^ ;,.-])"
    rf"|<[\w: .-]+>(?!.*</)|%7[Bb]{_NAME}%7[Dd]|%\({_NAME}\)s"
)
_FOREIGN_IN_PATH = rf"{_BRACES}|[{{}}]|\A(?::{_NAME}|\[{_NAME}\]|%s)|{_OTHER_SIGNS}"
CONTROL = lazy_pattern("[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]")


def placeholders(template: Any) -> set[str]:
    """Return the names of the placeholders in a string, or at any depth of JSON data."""
    if isinstance(template, dict | list):
        return set().union(*map(placeholders, template.values() if isinstance(template, dict) else template))
    return set(_PLACEHOLDER.findall(template)) if isinstance(template, str) else set()


def pieces_around(text: str) -> list[str]:
    """Return the text before, between and after the placeholders."""
    return _PLACEHOLDER.split(text)[::2]


def check_templates(url: str, headers: Mapping[str, str], body: Any) -> None:
    """Raise InvalidInput for anything that looks like a placeholder but would not be filled in.

    Pass `headers` unexpanded: a key from the environment may hold any character, and must not appear in an error.
    """
    parts = urlsplit(url)
    if found := _PLACEHOLDER.search(parts.netloc) or _PLACEHOLDER.search(parts.fragment):
        raise InvalidInput(f"the pipeline's URL: {found[0]} can only be in the path or the query")
    for segment in (parts.hostname or "", *parts.path.split("/")):
        _reject_foreign(_FOREIGN_IN_PATH, segment, "the pipeline's URL")
    for pair in parts.query.split("&"):
        _check_value(pair.split("=", 1)[-1], "the pipeline's URL")
    for name, value in headers.items():
        _check_value(re.sub(rf"\${_PLACEHOLDER.pattern}", "0", value), f"pipeline.headers.{name}")
    _check_body(body, "pipeline.body")


def _check_value(text: str, where: str) -> None:
    """Check a header or query value. If it is JSON, only its strings can hold another tool's placeholder."""
    try:
        value = json.loads(_PLACEHOLDER.sub("0", text))
    except (ValueError, RecursionError):
        _reject_foreign(f"{_BRACES}|{_OTHER_SIGNS}", text, where)
    else:
        _check_body(value, where)
        _reject_foreign(rf"\{{\{{{_NAME}\}}\}}|\$\{{{_NAME}\}}", text, where)


def _check_body(template: Any, where: str) -> None:
    if isinstance(template, dict):
        if names := placeholders(list(template)):
            raise InvalidInput(f"pipeline.body: {{{min(names)}}} is in a key, but only values are filled in")
        template = list(template.values())
    if isinstance(template, list):
        for item in template:
            _check_body(item, where)
    elif isinstance(template, str):
        _reject_foreign(_FOREIGN_IN_BODY, template, where)


def _reject_foreign(pattern: str, text: str, where: str) -> None:
    for found in re.finditer(pattern, text):
        if not _PLACEHOLDER.fullmatch(found[0]):
            raise InvalidInput(
                f"{where}: {found[0][:80]} would be sent as it is; a placeholder is {{name}}, with one key of the input"
            )


def fill(template: Any, values: Mapping[str, Any]) -> Any:
    """Fill in a template of JSON data. A placeholder that is a whole string keeps the type of its value."""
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
    """Fill in a URL. Values are escaped, so that none can add or remove a path segment or a query parameter."""

    def escaped(found: re.Match[str]) -> str:
        return quote(_text_for(found[1], values, "the URL"), safe="", errors="replace")

    path, mark, query = url.partition("?")
    segments = []
    for segment in path.split("/"):
        segments.append(_PLACEHOLDER.sub(escaped, segment))
        if segments[-1] != segment and segments[-1] in ("", ".", ".."):
            raise InvalidInput(f"{segment} cannot go in the URL, since {segments[-1]!r} there leads to another path")
    return "/".join(segments) + mark + _PLACEHOLDER.sub(escaped, query)


def fill_headers(headers: Mapping[str, str], values: Mapping[str, Any]) -> dict[str, str]:
    """Fill in header values. Raises InvalidInput for a value that could start another header."""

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
    """Return a string unchanged, and any other value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
