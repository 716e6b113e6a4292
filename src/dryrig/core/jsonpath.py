"""JSONPath queries with limits on time and size. Import this module lazily, because the library is slow to load."""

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
from dryrig.core.patterns.search import TimedPattern
from dryrig.core.text import shorten

MAX_MATCHES = 200_000

# The library raises these for some filters that it has accepted.
_FAILURES = (jsonpath.JSONPathError, re.error, ValueError, TypeError, AttributeError, ArithmeticError, RecursionError)


class _RegexFunction(FilterFunction):
    """`match()` or `search()` with a time limit. An invalid pattern is an error, not a mismatch as in the standard."""

    arg_types = [ExpressionType.VALUE, ExpressionType.VALUE]  # noqa: RUF012
    return_type = ExpressionType.LOGICAL

    def __init__(self, method: str) -> None:
        self._method = method

    def __call__(self, value: object, pattern: object) -> bool:
        if not isinstance(value, str) or not isinstance(pattern, str):
            return False
        return bool(getattr(TimedPattern(re.compile(pattern)), self._method)(value))


class _Environment(jsonpath.JSONPathEnvironment):
    def setup_function_extensions(self) -> None:
        super().setup_function_extensions()
        self.function_extensions.update(match=_RegexFunction("fullmatch"), search=_RegexFunction("search"))

    def compare(self, left: object, operator: str, right: object) -> bool:
        return super().compare(left, operator, TimedPattern(right) if isinstance(right, re.Pattern) else right)


_ENVIRONMENT = _Environment()


@functools.lru_cache(maxsize=1024)
def compile_query(path: str) -> Any:
    """Compile a JSONPath, whose leading `$.` is optional. Raises InvalidInput if it is invalid."""
    try:
        return _ENVIRONMENT.compile(path if path.startswith(("$", "[")) else f"$.{path}")
    except _FAILURES as error:
        cause = getattr(error, "message", None) or str(error)
        raise InvalidInput(f"{shorten(path)!r} is not a valid JSONPath: {shorten(cause)}") from None


def find_matches(data: Any, path: str, missing: object) -> list[tuple[str, Any]]:
    """Return the location and value of each match. An item that lacks the next step gets the value `missing`."""
    query = compile_query(path)
    try:
        return _evaluate(query, data, missing)
    except _FAILURES as error:
        raise InvalidInput(f"{path} cannot be followed: {shorten(str(error))}") from None


def _evaluate(query: Any, data: Any, missing: object) -> list[tuple[str, Any]]:
    """Evaluate a query step by step. JSONPath drops an item that lacks a name or index, which would be a false pass."""
    if isinstance(query, jsonpath.CompoundJSONPath) or query.pseudo_root:
        return [(match.path, match.obj) for match in _within_limit(query.finditer(data))]
    nodes = list(compile_query("$").finditer(data))
    absent: list[tuple[str, Any]] = []
    fanned_out = is_recursive = False
    for segment in query.segments:
        is_recursive |= not isinstance(segment, segments.JSONPathChildSegment)
        is_exact = all(isinstance(item, selectors.NameSelector | selectors.IndexSelector) for item in segment.selectors)
        fanned_out |= not is_exact or len(segment.selectors) > 1
        if is_exact and fanned_out and not is_recursive:
            for node, selector in itertools.product(nodes, segment.selectors):
                if not list(selector.resolve(node)):
                    absent.append((f"{node.path}[{selector}]", missing))
        nodes = _within_limit(segment.resolve(nodes))
    return [*((node.path, node.obj) for node in nodes), *absent]


def _within_limit(nodes: Iterable[Any]) -> list[Any]:
    found = list(itertools.islice(nodes, MAX_MATCHES + 1))
    if len(found) > MAX_MATCHES:
        raise InvalidInput(f"the path leads to more than the limit of {MAX_MATCHES:,} values")
    return found
