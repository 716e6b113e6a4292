"""Finds tool names, arguments and paths that match nothing in a trace only because they are written wrongly."""

from __future__ import annotations

import fnmatch
import posixpath
import re
from collections.abc import Collection, Iterable
from typing import Any

from dryrig.core.errors import InvalidInput, MissingEvidence
from dryrig.core.events import ToolCall
from dryrig.core.typos import LONG_NAME, MAX_EDITS, edit_distance, nearest
from dryrig.core.value_paths import format_value

_REGEX_SYNTAX = r"\\[bdsw.]|\.[*+]|\w\|\w|\(\?i\)|^\^|\[\w-\w"


def looks_like_pattern(text: str) -> bool:
    """Return whether plain text was probably meant as a regular expression."""
    try:
        return bool(re.search(_REGEX_SYNTAX, text) and re.compile(text))
    except (re.error, RecursionError, OverflowError):
        return False


def is_regex_argument(value: Any) -> bool:
    return isinstance(value, dict) and set(value) == {"regex"}


def reject_misspelled_name(pattern: str, known: Collection[str], what: str) -> None:
    """Raise InvalidInput if an alternative of `pattern` matches no name in `known`, but nearly does."""
    for written in _alternatives(pattern):
        if any(re.fullmatch(written, name) for name in known):
            continue
        for name in sorted(known):
            if re.fullmatch(written, name, re.IGNORECASE) or _is_short_for(written, name) or _misspells(written, name):
                raise InvalidInput(f"there is no {what} {written!r}; did you mean {name!r}?")


def reject_unmatchable_input(wanted: dict[str, Any], calls: list[ToolCall]) -> None:
    """Raise if one of `calls`, none of which has the arguments `wanted`, nearly has them."""
    inputs = [arguments for call in calls for arguments in (call.input, *call.rewrites, call.native_input or {})]
    items = [item for arguments in inputs for item in arguments.items()]
    keys = {key for key, _ in items}
    for key in wanted.keys() - keys:
        keys_with_value = (name for name, value in items if _has_text(wanted[key], value))
        if guess := nearest(key, keys - wanted.keys()) or next(keys_with_value, None):
            raise InvalidInput(f"no call has the argument {key!r}; did you mean {guess!r}?")
    for arguments in inputs:
        if _nearly_matches_keys(wanted, arguments):
            raise MissingEvidence(
                f"no call has exactly that input, but one has {format_value({key: arguments[key] for key in wanted})}; "
                "a value must be equal as a whole, so write a part of it, or the exact text that you mean, "
                "as {regex: ...}"
            )


def intended_path(path: str, written: Iterable[str]) -> str | None:
    """Return a written file that `path` misses only by a typo, by its folder, or by unsupported syntax."""
    for other in written:
        if (
            fnmatch.fnmatchcase(other.lower(), path.lower().replace("\\", "/"))
            or (looks_like_pattern(path) and re.fullmatch(path, other))
            or other.endswith(f"/{path}")
            or _misspells_path(path, other)
        ):
            return other
    return None


def _alternatives(pattern: str) -> list[str]:
    """Expand a simple pattern such as `Edit|Write` or `mcp__notes__(add|remove)`. Any other is returned whole."""
    if grouped := re.fullmatch(r"\^?([\w-]*)\((?:\?:)?([\w|.*-]+)\)([\w-]*)\$?", pattern):
        prefix, options, suffix = grouped.groups()
        return [prefix + option + suffix for option in options.split("|")]
    return [pattern] if re.search(r"[(\[\\]", pattern) else pattern.split("|")


def _is_short_for(written: str, name: str) -> bool:
    """Return whether `written` is an MCP tool without its server or plugin, or a server without a tool."""
    if not re.fullmatch(r"[\w-]+", written):
        return False
    tail = written.removeprefix("mcp__")
    return name.startswith(f"{written}__") or name.endswith(f"_{tail}" if "__" in tail else f"__{tail}")


def _misspells(written: str, name: str) -> bool:
    """Return whether `written` is closer to `name` than two real names, such as TaskGet and TaskStop, would be."""
    if written.endswith(".*"):
        written = written.removesuffix(".*")
        name = name[: len(written)]
    allowed_edits = MAX_EDITS if len(name) >= LONG_NAME else 1
    return len(name) >= 4 and edit_distance(written.lower(), name.lower()) <= allowed_edits


def _misspells_path(written: str, path: str) -> bool:
    """Return whether two paths are one edit apart, other than in a digit, the extension or a very short name."""
    if edit_distance(written, path) != 1 or re.findall(r"\d", written) != re.findall(r"\d", path):
        return False
    stems, extensions = zip(posixpath.splitext(written), posixpath.splitext(path), strict=True)
    return sorted(written) == sorted(path) or (extensions[0] == extensions[1] and max(map(len, stems)) >= 4)


def _has_text(wanted: Any, actual: Any) -> bool:
    if not isinstance(actual, str):
        return False
    if is_regex_argument(wanted):
        return bool(re.search(wanted["regex"], actual))
    return isinstance(wanted, str) and _nearly_matches(wanted, actual)


def _nearly_matches_keys(wanted: dict[str, Any], actual: dict[str, Any]) -> bool:
    return all(key in actual and _nearly_matches(wanted[key], actual[key]) for key in wanted)


def _nearly_matches(wanted: Any, actual: Any) -> bool:
    """Return whether `wanted` has the wrong type for `actual`, or would match as a part, a glob or a pattern."""
    if is_regex_argument(wanted):
        return not isinstance(actual, str)
    if isinstance(wanted, dict) and isinstance(actual, dict):
        return _nearly_matches_keys(wanted, actual)
    if isinstance(wanted, list) and isinstance(actual, list):
        return all(any(_nearly_matches(item, other) for other in actual) for item in wanted)
    if isinstance(wanted, dict | list):
        return True
    if isinstance(actual, list):
        return any(_nearly_matches(wanted, item) for item in actual)
    part = " ".join(str(wanted).lower().split()).removeprefix("./").removeprefix("{cwd}/")
    whole = " ".join(str(actual).lower().split())
    if not isinstance(actual, str) or not part:
        return part == whole
    return (
        bool(re.search(rf"(?<!\w){re.escape(part)}(?!\w)", whole))
        or fnmatch.fnmatchcase(whole, part.replace(":*", "*"))
        or fnmatch.fnmatchcase(whole, f"*/{part}")
        or (looks_like_pattern(str(wanted)) and bool(re.search(str(wanted), actual)))
    )
