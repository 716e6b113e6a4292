"""Recognising a failure that a pipeline reports inside a body whose HTTP status is 200."""

from __future__ import annotations

from typing import Any

from dryrig.pipelines.dialects.values import Object, excerpt

# The failure of a tool or a step is not here, since a run may outlive it.
_WHOLES = ("stream", "run", "response", "request", "pipeline", "dispatch", "workflow", "server", "internal", "fatal")
_FAILURES = (
    *("error", "exception", "failed", "failure", "fatal", "abort", "aborted"),
    *(f"{whole}{joint}{word}" for whole in _WHOLES for joint in "_-." for word in ("error", "failed")),
)
ERROR_EVENTS = frozenset(spelling for name in _FAILURES for spelling in (name, name.upper(), name.title()))

_STATUS_BY_NAME = {
    # Anthropic's error types
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "rate_limit_error": 429,
    "api_error": 500,
    "timeout_error": 504,
    "overloaded_error": 529,
    # OpenAI's error codes
    "invalid_api_key": 401,
    "insufficient_quota": 402,
    "rate_limit_exceeded": 429,
    "server_error": 500,
    # Xano's
    "ERROR_CODE_UNAUTHORIZED": 401,
    "ERROR_CODE_TOO_MANY_REQUESTS": 429,
}


def reports_failure(data: Object) -> bool:
    if data.get("error") or data.get("success") is False or data.get("status") in ("error", "failed"):
        return True
    # What JavaScript makes of an Error.
    if len(data) == 1 and data.get("error") == {}:
        return True
    code, errors = data.get("code"), data.get("errors")
    if type(code) is str and code.startswith(("ERROR_CODE_", "ERROR_FATAL")):
        return True
    return bool(errors) and type(errors) is list


def describe_failure(data: Any) -> tuple[str, int | None]:
    """The failure's own words, and the HTTP status that it names."""
    if not data or type(data) is not dict:
        return excerpt(data) if data else "no details", None
    layers = [layer for layer in (data.get("error"), data) if type(layer) is dict]
    words = (layer.get(key) for layer in layers for key in ("error", "message", "errorText", "detail", "reason"))
    message = next((word for word in words if word and type(word) is str), data)
    codes = (layer.get(key) for layer in layers for key in ("code", "status", "status_code", "statusCode", "type"))
    return excerpt(message), next(filter(None, map(_status, codes)), None)


def _status(code: Any) -> int | None:
    if type(code) is str:
        code = int(code) if len(code) == 3 and code.isdecimal() else _STATUS_BY_NAME.get(code)
    return code if type(code) is int and 400 <= code <= 599 else None
