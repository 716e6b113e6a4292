"""The signs by which pipelines and frameworks report a failure inside a response whose HTTP status is 200."""

from __future__ import annotations

import contextlib
from typing import Any

from dryrig.pipelines.responses.json_values import JsonObject, Malformed, decode, excerpt

# Tools and steps are not listed, because a run can continue after one of them fails.
_RUN_NAMES = ("stream", "run", "response", "request", "pipeline", "dispatch", "workflow", "server", "internal", "fatal")
_FAILURES = (
    *("error", "exception", "failed", "failure", "fatal", "abort", "aborted"),
    *(f"{subject}{separator}{word}" for subject in _RUN_NAMES for separator in "_-." for word in ("error", "failed")),
)
ERROR_EVENTS = frozenset(spelling for name in _FAILURES for spelling in (name, name.upper(), name.title())).union(
    f"{subject}{word}" for start in _RUN_NAMES for subject in (start, start.title()) for word in ("Error", "Failed")
)

_FAILED = ("error", "errored", "failed", "failure", "fail")
_FAILED_TASKS = ("failed", "rejected", "canceled", "cancelled")
# These could also describe something like an order, so they count only when there is no answer.
_UNFINISHED = (*_FAILED, "timeout", "timed_out", "timed-out", "aborted", "exception", "canceled", "cancelled")
_ANSWER_KEYS = ("classification", "text", "answer", "response", "reply", "cards", "results", "items")
_LAST_EVENTS = ("done", "end", "finish", "complete")
# The next keys are in the form that `_normalise_keys` gives.
_ERROR_CODES = ("errorcode", "errcode")
_ERROR_TEXTS = ("errormessage", "errortext", "errormsg", "exception", "traceback", "stacktrace")
_HTTP_CODES = ("code", "status", "statuscode")
_SUCCESS_FLAGS = ("ok", "success", "issuccess", "succeeded")
_ERROR_FLAGS = ("iserror", "haserror")
_NO_ERROR = ("0", "200", "ok", "success", "none", "no_error")
_ENVELOPES = ("data", "result", "response", "output", "body", "payload")
_A2A_ENVELOPES = ("result", "task", "statusUpdate")
_FRAMEWORK_KEYS = frozenset({"__error__", "errorCode", "error_code", "promptFeedback", "status", *_A2A_ENVELOPES})
_REASON_KEYS = ("finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason")
# Cohere and Bedrock keep the stop reason in these objects, and Gemini in `candidates`.
_REASON_PARENTS = ("delta", "messageStop")
_STOP_KEYS = frozenset({*_REASON_KEYS, *_REASON_PARENTS, "candidates"})
# With any other stop reason, an answer without content is a failure.
_HEALTHY_STOPS = ("", "stop", "complete", "end_turn", "length", "max_tokens", "tool_calls", "tool-calls", "tool_use")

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


def failure_in(data: JsonObject) -> Any:
    """Return the part of an event or a body that says that the whole request failed, or None."""
    if _states_failure(data):
        return data
    if not _STOP_KEYS.isdisjoint(data) and (reason := _failed_stop(data)):
        return {"message": f"the model stopped with the reason {reason}"}
    # Bedrock wraps an exception in its name.
    if len(data) == 1 and is_exception(name := next(iter(data))) and data[name]:
        return data[name]
    return None if _FRAMEWORK_KEYS.isdisjoint(data) and "is_error" not in data else _framework_failure(data)


def failure_in_event(name: str, data: JsonObject) -> Any:
    """Return the failure that a custom event reports, or None."""
    is_unfinished = name in _LAST_EVENTS and _lowered(data.get("status")) in _UNFINISHED
    return data if is_unfinished else failure_in(data)


def failure_in_body(body: JsonObject, *, has_class: bool, has_content: bool) -> Any:
    """Return the failure that a whole JSON body reports, or None.

    These signs are weaker than those of `failure_in`: in an event they could refer to one step, and next to an
    answer they could be its subject.
    """
    if type(body.get("items")) is list:
        for item in body["items"]:
            if type(item) is dict and (failure := _failure_in_batch(item)):
                return failure
    if has_class:
        return None
    normalised = _normalise_keys(body)
    # With one of these flags, any text is the error message.
    if any(normalised.get(flag) is True for flag in _ERROR_FLAGS):
        return body
    if has_content:
        return None
    if _suggests_failure(normalised):
        return body
    for inner in map(_unwrap, map(normalised.get, _ENVELOPES)):
        if _is_failed_output(inner) or (inner and _framework_failure(inner)):
            return inner
    return None


def is_exception(name: str) -> bool:
    """Return whether `name` is that of an exception, such as Bedrock's `throttlingException`."""
    return name.endswith("Exception")


def is_failed_stop(reason: str) -> bool:
    """Return whether a model's stop reason is an error."""
    return reason.lower().startswith(("error", "malformed_")) or reason == "schema_enforcement_failed"


def tool_failed(output: Any) -> bool:
    """Return whether a tool's output reports a failure. `status: failed` does not, as a look-up may have found it."""
    return type(output) is dict and _is_failed_output(output)


def _states_failure(data: JsonObject) -> bool:
    status = _lowered(data.get("status"))
    if data.get("error") or data.get("success") is False or status in ("error", "failed"):
        return True
    # Next to an answer, `fail` is a verdict.
    if status in _FAILED and not any(map(data.get, _ANSWER_KEYS)):
        return True
    # JavaScript serialises an Error as an empty object.
    if len(data) == 1 and data.get("error") == {}:
        return True
    code, errors = data.get("code"), data.get("errors")
    if type(code) is str and code.startswith(("ERROR_CODE_", "ERROR_FATAL")):
        return True
    return bool(errors) and type(errors) is list


def _failed_stop(data: JsonObject) -> str | None:
    for parent in (data, *map(data.get, _REASON_PARENTS)):
        if is_failed_stop(reason := _stop_reason(parent)):
            return reason
    first = data["candidates"][0] if type(data.get("candidates")) is list and data["candidates"] else None
    if type(first) is not dict or not (reason := _stop_reason(first)):
        return None
    has_content = type(first.get("content")) is dict and first["content"].get("parts")
    return reason if is_failed_stop(reason) or not (has_content or reason.lower() in _HEALTHY_STOPS) else None


def _stop_reason(parent: Any) -> str:
    if type(parent) is not dict:
        return ""
    return next((reason for reason in map(parent.get, _REASON_KEYS) if type(reason) is str), "")


def _framework_failure(data: JsonObject, *, in_task: bool = False) -> Any:
    """Return a failure in the format of a known framework, or None."""
    # LangGraph
    if "__error__" in data:
        return data["__error__"] or data
    # The last message of an agent's SDK
    if data.get("is_error") is True and data.get("type") == "result":
        return data
    # ADK
    if (data.get("errorCode") or data.get("error_code")) and not data.keys().isdisjoint(("author", "invocationId")):
        return data
    # Gemini
    if type(feedback := data.get("promptFeedback")) is dict and feedback.get("blockReason"):
        return feedback
    # MCP
    if "jsonrpc" in data and type(result := data.get("result")) is dict and result.get("isError") is True:
        return result
    # A2A
    in_task = in_task or not data.keys().isdisjoint(("jsonrpc", "contextId", "taskId", "statusUpdate"))
    if type(status := data.get("status")) is dict:
        state = _lowered(status.get("state"))
        if state.removeprefix("task_state_") in _FAILED_TASKS and (in_task or state.startswith("task_state_")):
            return {"message": f"the task's state is {status['state']}: {_task_text(status.get('message'))}"}
    inner = (data[key] for key in _A2A_ENVELOPES if type(data.get(key)) is dict)
    return next(filter(None, (_framework_failure(item, in_task=in_task) for item in inner)), None)


def _task_text(message: Any) -> str:
    parts = message.get("parts") if type(message) is dict else None
    texts = [part.get("text") for part in parts if type(part) is dict] if type(parts) is list else []
    return " ".join(text for text in texts if type(text) is str) or "no details"


def _failure_in_batch(item: JsonObject) -> Any:
    """Return the failure in an item of a list body. Only ADK's events and JSON-RPC or GraphQL replies can have one."""
    if "jsonrpc" in item or item.keys() <= {"data", "errors", "extensions"}:
        return failure_in(item)
    return _framework_failure(item) if "invocationId" in item or "__error__" in item else None


def _normalise_keys(data: JsonObject) -> JsonObject:
    """Normalise keys, since languages spell the same one as `errorCode`, `error_code` and `ErrorCode`."""
    return {key.lower().replace("_", ""): value for key, value in data.items()}


def _suggests_failure(body: JsonObject) -> bool:
    """Return whether a body that has no answer looks like an error. Its keys must be normalised."""
    if _states_failure(body) or any(body.get(flag) is False for flag in _SUCCESS_FLAGS):
        return True
    if _lowered(body.get("finishreason")) not in _HEALTHY_STOPS:
        return True
    if _lowered(body.get("status")) in _UNFINISHED or _lowered(body.get("state")) in _UNFINISHED:
        return True
    if any(_is_error_code(body.get(key)) for key in _ERROR_CODES):
        return True
    if any(body.get(key) and _lowered(body[key]) not in _NO_ERROR for key in (*_ERROR_TEXTS, "errors")):
        return True
    if any(_http_status(body.get(key)) for key in _HTTP_CODES) or body.keys() == {"detail"}:
        return True
    # In the `{code, msg, data}` envelope, 0 is success, and a failure has a message but no data.
    has_only_a_message = not body.get("data") and body.keys() - {"data"} in ({"code", "msg"}, {"code", "message"})
    if _lowered(body.get("msg", body.get("message"))) in _NO_ERROR:
        return False
    return has_only_a_message and type(body["code"]) is int and _is_error_code(body["code"])


def _is_failed_output(output: JsonObject) -> bool:
    if output.get("error") or output.get("isError") is True or output.get("is_error") is True:
        return True
    return output.get("success") is False or output.get("ok") is False or _lowered(output.get("status")) == "error"


def _is_error_code(code: Any) -> bool:
    return bool(code) and type(code) in (str, int) and str(code).lower() not in _NO_ERROR


def _unwrap(envelope: Any) -> JsonObject:
    """Return the object in an envelope. A gateway may pass a function's result on as a JSON string."""
    if type(envelope) is str and envelope.startswith("{"):
        with contextlib.suppress(Malformed):
            envelope = decode(envelope)
    return envelope if type(envelope) is dict else {}


def _lowered(value: Any) -> str:
    return value.lower() if type(value) is str else ""


def describe_failure(data: Any) -> tuple[str, int | None]:
    """Return the failure's own message, and the HTTP status that it names."""
    if not data or type(data) is not dict:
        return excerpt(data) if data else "no details", None
    layers = [_normalise_keys(layer) for layer in (data.get("error"), data) if type(layer) is dict]
    keys = ("error", *_ERROR_CODES, "message", "msg", *_ERROR_TEXTS[:4], "detail", "reason")
    words = (layer.get(key) for layer in layers for key in keys)
    # The first is often only the kind of error, such as RuntimeError.
    messages = list(dict.fromkeys(word for word in words if word and type(word) is str))[:2]
    if len(messages) == 2 and " " in messages[0]:
        messages.pop()
    codes = (layer.get(key) for layer in layers for key in (*_HTTP_CODES, "type"))
    return excerpt(": ".join(messages) or data), next(filter(None, map(_http_status, codes)), None)


def _http_status(code: Any) -> int | None:
    if type(code) is str:
        code = int(code) if len(code) == 3 and code.isdecimal() else _STATUS_BY_NAME.get(code)
    return code if type(code) is int and 400 <= code <= 599 else None
