"""Names and values that match nothing only because they are a typo away from something in the trace."""

from __future__ import annotations

import fnmatch
import json
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from dryrig.checks.typos import MAX_DISTANCE, distance
from dryrig.core.errors import InvalidInput, MissingEvidence, nearest
from dryrig.core.events import ToolCall
from dryrig.core.text import shorten

_PLAIN_NAME = re.compile(r"[\w-]+")
# Signs that text was written as a regular expression.
_PATTERN_SIGNS = re.compile(r"\\[bdsw.]|\.[*+]|\w\|\w|\(\?i\)|^\^|\[\w-\w")


def looks_like_pattern(text: str) -> bool:
    try:
        return bool(_PATTERN_SIGNS.search(text) and re.compile(text))
    except (re.error, RecursionError, OverflowError):
        return False


def refuse_misspelt_name(pattern: str, known: Collection[str], what: str) -> None:
    """Raise InvalidInput if an alternative of `pattern` matches no name in `known`, but nearly does."""
    for written in _alternatives(pattern):
        if any(re.fullmatch(written, name) for name in known):
            continue
        for name in sorted(known):
            if re.fullmatch(written, name, re.IGNORECASE) or _is_short_for(written, name) or _is_typo(written, name):
                raise InvalidInput(f"there is no {what} {written!r}; did you mean {name!r}?")


def refuse_unmatchable_input(wanted: dict[str, Any], calls: list[ToolCall]) -> None:
    """Raise if no call has the arguments `wanted`, but one would if they were read as their author may have meant."""
    given = [arguments for call in calls for arguments in (call.input, *call.rewrites, call.native_input or {})]
    keys = {key for arguments in given for key in arguments}
    for key in wanted.keys() - keys:
        holders = (name for one in given for name, value in one.items() if _same_text(wanted[key], value))
        if guess := nearest(key, keys - wanted.keys()) or next(holders, None):
            raise InvalidInput(f"no call has the argument {key!r}; did you mean {guess!r}?")
    for arguments in given:
        if wanted.keys() <= arguments.keys() and all(_nearly_holds(wanted[key], arguments[key]) for key in wanted):
            actual = shorten(json.dumps({key: arguments[key] for key in wanted}, ensure_ascii=False))
            raise MissingEvidence(
                f"no call has exactly that input, but one has {actual}; a value must be equal as a whole, "
                "so write a part of it, or the exact text that you mean, as {regex: ...}"
            )


def path_meant(path: str, written: Iterable[str]) -> str | None:
    """A file that `path` misses only by a typo, by its folder, or by syntax that paths do not have."""
    as_pattern = re.compile(path) if looks_like_pattern(path) else None
    for other in written:
        if (
            fnmatch.fnmatchcase(other.lower(), path.lower().replace("\\", "/"))
            or (as_pattern and as_pattern.fullmatch(other))
            or other.endswith(f"/{path}")
            or _is_one_edit(path, other)
        ):
            return other
    return None


def _alternatives(pattern: str) -> Iterator[str]:
    """Those of a pattern such as `Edit|Write` or `mcp__notes__(add|remove)`. Any other pattern is its only one."""
    grouped = re.fullmatch(r"\^?([\w-]*)\((?:\?:)?([\w|.*-]+)\)([\w-]*)\$?", pattern)
    if grouped:
        yield from (f"{grouped[1]}{one}{grouped[3]}" for one in grouped[2].split("|"))
    else:
        yield from [pattern] if re.search(r"[(\[\\]", pattern) else pattern.split("|")


def _is_short_for(written: str, name: str) -> bool:
    """An MCP tool without its server or its plugin, or a server without a tool."""
    if not _PLAIN_NAME.fullmatch(written):
        return False
    tail = written.removeprefix("mcp__")
    return name.startswith(f"{written}__") or name.endswith(f"_{tail}" if "__" in tail else f"__{tail}")


def _is_typo(written: str, name: str) -> bool:
    """Two real names may be alike, as TaskGet and TaskStop are, but not as alike as this."""
    start = written.removesuffix(".*").lower()
    name = name.lower() if start == written.lower() else name.lower()[: len(start)]
    return len(name) >= 4 and distance(start, name) <= (MAX_DISTANCE if len(name) >= 10 else 1)


def _is_one_edit(written: str, other: str) -> bool:
    """Two files that differ by a digit, by their ending or in a name of a few letters are often both real."""
    if distance(written, other) != 1 or re.findall(r"\d", written) != re.findall(r"\d", other):
        return False
    (stem, ending), (other_stem, other_ending) = map(posixpath.splitext, (written, other))
    return sorted(written) == sorted(other) or (ending == other_ending and len(max(stem, other_stem, key=len)) >= 4)


def _same_text(wanted: Any, actual: Any) -> bool:
    return isinstance(actual, str) and isinstance(wanted, str | dict) and _nearly_holds(wanted, actual, strict=True)


def _nearly_holds(wanted: Any, actual: Any, *, strict: bool = False) -> bool:
    """With `strict`, a value of the wrong type is no near miss."""
    if isinstance(wanted, dict) and set(wanted) == {"regex"}:
        text = actual if isinstance(actual, str) else json.dumps(actual, ensure_ascii=False)
        return not isinstance(actual, str) if not strict else bool(re.search(wanted["regex"], text))
    if isinstance(wanted, dict) and isinstance(actual, dict):
        return all(key in actual and _nearly_holds(wanted[key], actual[key]) for key in wanted)
    if isinstance(wanted, list) and isinstance(actual, list):
        return all(any(_nearly_holds(one, other) for other in actual) for one in wanted)
    if isinstance(wanted, dict | list):
        return not strict
    if isinstance(actual, list):
        return any(_nearly_holds(wanted, item) for item in actual)
    part, whole = (" ".join(str(value).lower().split()) for value in (wanted, actual))
    part = part.removeprefix("./").removeprefix("{cwd}/")
    if not isinstance(actual, str) or not part:
        return part == whole
    return (
        bool(re.search(rf"(?<!\w){re.escape(part)}(?!\w)", whole))
        or fnmatch.fnmatchcase(whole, part.replace(":*", "*"))
        or fnmatch.fnmatchcase(whole, f"*/{part}")
        or (looks_like_pattern(str(wanted)) and bool(re.search(str(wanted), actual)))
    )
