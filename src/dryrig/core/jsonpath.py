"""JSONPath, within limits. Kept apart because the library is slow to import."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Iterable
from typing import Any

import jsonpath
from jsonpath import segments, selectors
from jsonpath.function_extensions import ExpressionType, FilterFunction

from dryrig.core.errors import InvalidInput
from dryrig.core.regex_search import Limited
from dryrig.core.text import shorten
from dryrig.core.value_paths import MISSING, Match

MAX_MATCHES = 200_000

# The library lets these out for some filters that it has accepted.
_FAILURES = (jsonpath.JSONPathError, re.error, ValueError, TypeError, AttributeError, ArithmeticError, RecursionError)


class _Matches(FilterFunction):
    """Unlike the standard's, it does not take an invalid pattern for one that matches nothing."""

    arg_types = [ExpressionType.VALUE, ExpressionType.VALUE]  # noqa: RUF012
    return_type = ExpressionType.LOGICAL

    def __init__(self, method: str) -> None:
        self._method = method

    def __call__(self, value: object, pattern: object) -> bool:
        if not isinstance(value, str) or not isinstance(pattern, str):
            return False
        return bool(getattr(Limited(re.compile(pattern)), self._method)(value))


class _Environment(jsonpath.JSONPathEnvironment):
    def setup_function_extensions(self) -> None:
        super().setup_function_extensions()
        self.function_extensions.update(match=_Matches("fullmatch"), search=_Matches("search"))

    def compare(self, left: object, operator: str, right: object) -> bool:
        return super().compare(left, operator, Limited(right) if isinstance(right, re.Pattern) else right)


_ENVIRONMENT = _Environment()


@functools.lru_cache(maxsize=1024)
def compiled(path: str) -> Any:
    try:
        return _ENVIRONMENT.compile(path if path.startswith(("$", "[")) else f"$.{path}")
    except _FAILURES as error:
        cause = getattr(error, "message", None) or str(error)
        raise InvalidInput(f"{shorten(path)!r} is not a valid JSONPath: {shorten(cause)}") from None


def matches(data: Any, path: str) -> list[Match]:
    query = compiled(path)
    try:
        return _query(query, data)
    except _FAILURES as error:
        raise InvalidInput(f"{path} cannot be followed: {shorten(str(error))}") from None


def _query(query: Any, data: Any) -> list[Match]:
    """JSONPath leaves out an item that lacks the next name or index, which would let that item pass unseen."""
    if isinstance(query, jsonpath.CompoundJSONPath) or query.pseudo_root:
        return [(match.path, match.obj) for match in _within_limit(query.finditer(data))]
    nodes, missing = list(compiled("$").finditer(data)), list[Match]()
    fanned_out = searching = False
    for segment in query.segments:
        searching |= not isinstance(segment, segments.JSONPathChildSegment)
        picks = all(isinstance(one, selectors.NameSelector | selectors.IndexSelector) for one in segment.selectors)
        fanned_out |= not picks or len(segment.selectors) > 1
        if picks and fanned_out and not searching:
            lacking = ((node, one) for node in nodes for one in segment.selectors if not list(one.resolve(node)))
            missing += [(f"{node.path}[{one}]", MISSING) for node, one in lacking]
        nodes = _within_limit(segment.resolve(nodes))
    return [*((node.path, node.obj) for node in nodes), *missing]


def _within_limit(nodes: Iterable[Any]) -> list[Any]:
    found = list(itertools.islice(nodes, MAX_MATCHES + 1))
    if len(found) > MAX_MATCHES:
        raise InvalidInput(f"it leads to more than the limit of {MAX_MATCHES:,} values")
    return found
