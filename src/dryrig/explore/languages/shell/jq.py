"""Follows a jq filter over the input that it had, to tell which fields it asked for and what it compared."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

from dryrig.explore.languages.shell import jq_syntax, patterns, tests
from dryrig.explore.languages.shell.filters import Filter
from dryrig.explore.languages.shell.jq_syntax import IDENTITY, Tree
from dryrig.explore.observation import MAX_REPEATS, MAX_TEXT, Compared, FieldRead, Line, Step, VariableRead

_MAX_EVALUATIONS = 5_000
_Holder = Literal["object", "list", "string", "other"]
_HOLDERS: dict[type, _Holder] = {dict: "object", list: "list", str: "string"}
_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "number", float: "number"}
TEXT_TESTS: dict[str, Literal["contains", "prefix", "suffix"]] = {
    **dict.fromkeys(("contains", "index", "split"), "contains"),
    **dict.fromkeys(("startswith", "ltrimstr"), "prefix"),
    **dict.fromkeys(("endswith", "rtrimstr"), "suffix"),
}
REGEX_TESTS = frozenset({"test", "match", "capture", "scan", "sub", "gsub", "splits"})
_PURE: dict[str, Callable[[Any], Any]] = {
    "ascii_downcase": str.lower,
    "ascii_upcase": str.upper,
    "length": lambda data: len(data or ""),
    "not": lambda data: data is None or data is False,
    "tonumber": json.loads,
    "tostring": lambda data: data if isinstance(data, str) else json.dumps(data, separators=(",", ":")),
    "type": lambda data: _TYPES.get(type(data), "null"),
}


class _Value(NamedTuple):
    """A value in a filter. `data` is Ellipsis if it is not worked out, and `path` is None if no document has it."""

    data: Any = ...
    path: tuple[str, ...] | None = None
    document: str = ""
    items: tuple[_Value, ...] | None = None  # The members of a list that the filter built.
    is_absent: bool = False  # It stands for an item of an empty list, to show what would be asked of one.

    @property
    def truth(self) -> bool | None:
        return None if self.data is ... else self.data is not None and self.data is not False


def steps(at: Line, jq: Filter, inputs: list[str], event: str, env: Mapping[str, str]) -> list[Step]:
    reader = _Reader(at, event, env)
    scope: dict[str, Any] = {}
    for option in ("arg", "argjson"):
        given = jq.options.get(option, [])
        for name, text in zip(given[::2], given[1::2], strict=False):
            scope[f"${name}"] = _Value(text) if option == "arg" else next(reader.documents(text), _Value())
    if "R" in jq.options:
        parts = inputs if "s" in jq.options else [line for text in inputs for line in text.splitlines()]
        values = [_Value(part) for part in parts]
    else:
        values = [value for text in inputs for value in reader.documents(text)]
        values = [_list(values)] if "s" in jq.options else values
    reader.inputs = values
    if tree := jq_syntax.parse("".join(jq.scripts)):
        with contextlib.suppress(RecursionError):
            for value in [_Value(None)] if "n" in jq.options else values[-MAX_REPEATS:]:
                reader.evaluate(tree, value, scope)
    return reader.steps


def _list(values: list[_Value]) -> _Value:
    data = [value.data for value in values if not value.is_absent]
    return _Value(... if ... in data else data, items=tuple(values))


def _text(data: Any) -> str:
    return data if isinstance(data, str) else "" if data is None else json.dumps(data)


class _Reader:
    def __init__(self, at: Line, event: str, env: Mapping[str, str]) -> None:
        self.steps: list[Step] = []
        self.inputs: list[_Value] = []
        self._at, self._event, self._env, self._left = at, event, env, _MAX_EVALUATIONS

    def documents(self, text: str) -> Iterator[_Value]:
        """Yield the JSON values in a text. An object that an earlier call took out of the event is still part of it."""
        event = next(_decode(self._event), None)
        parts = {(key,): part for key, part in event.items()} if isinstance(event, dict) else {}
        for data in _decode(text):
            is_object = isinstance(data, dict) and data
            path = next((path for path, part in {(): event, **parts}.items() if is_object and part == data), None)
            yield _Value(data, (), text[:MAX_TEXT]) if path is None else _Value(data, path)

    def evaluate(self, tree: Tree, value: _Value, scope: Mapping[str, Any]) -> list[_Value]:
        self._left -= 1
        if self._left < 0:
            return []

        def run(part: Tree) -> list[_Value]:
            return self.evaluate(part, value, scope)

        match tree:
            case ("literal", data):
                return [_Value(data)]
            case ("index", ("call", "env" | "$ENV"), ("literal", str(name))):
                self.steps.append(VariableRead(at=self._at, name=name, found=name in self._env))
                return [_Value(self._env.get(name, ...))]
            case ("index", holder, key):
                return [self._index(each, name.data) for each in run(holder) for name in run(key)]
            case ("each", holder):
                return [item for each in run(holder) for item in self._items(each)]
            case ("slice", holder, *_):
                return run(holder)
            case ("array", body):
                return [_list(run(body))]
            case ("bind", source, name, body):
                return [out for each in run(source) for out in self.evaluate(body, value, {**scope, name: each})]
            case ("define", name, parameters, body, rest):
                return self.evaluate(rest, value, {**scope, name: (parameters, body, scope)})
            case ("if", condition, body, other):
                truths = {self._test(each) for each in run(condition)}
                return (run(body) if truths - {False} else []) + (run(other) if truths - {True} else [])
            case ("binary", "|", left, right):
                return [out for each in run(left) for out in self.evaluate(right, each, scope)]
            case ("binary", operator, left, right):
                return self._binary(operator, left, right, run)
            case ("call", name, *arguments) if name in scope:
                if isinstance(scope[name], _Value):
                    return [scope[name]]
                parameters, body, outer = scope[name]
                bound = {key: ((), argument, scope) for key, argument in zip(parameters, arguments, strict=False)}
                return self.evaluate(body, value, {**outer, **bound})
            case ("call", name, *arguments):
                return self._call(name, arguments, value, scope)
        for part in tree[1:]:
            run(part)
        return [_Value()]

    def _index(self, holder: _Value, key: Any) -> _Value:
        if type(key) is int:
            items = self._items(holder)
            return items[key] if -len(items) <= key < len(items) else _Value(None)
        if holder.data is ... or not isinstance(key, str):
            return _Value()
        is_found = isinstance(holder.data, dict) and key in holder.data
        path = None if holder.path is None else (*holder.path, key)
        self._read(holder, path, "object", found=is_found)
        return _Value(holder.data[key] if is_found else None, path, holder.document, is_absent=holder.is_absent)

    def _items(self, holder: _Value) -> list[_Value]:
        if holder.items is not None:
            return list(holder.items)
        if holder.data is ...:
            return [_Value()]
        if isinstance(holder.data, dict):
            return [self._index(holder, key) for key in list(holder.data)[:MAX_REPEATS]]
        path = None if holder.path is None else (*holder.path, "0")
        items = holder.data[:MAX_REPEATS] if isinstance(holder.data, list) else []
        self._read(holder, path, "list", found=bool(items))
        absent = _Value(None, path, holder.document, is_absent=True)
        return [_Value(item, path, holder.document) for item in items] or [absent]

    def _read(self, holder: _Value, path: tuple[str, ...] | None, expected: _Holder, *, found: bool) -> None:
        if path:
            kind = expected if holder.data is None else _HOLDERS.get(type(holder.data), "other")
            self.steps.append(FieldRead(at=self._at, path=path, found=found, document=holder.document, holder=kind))

    def _test(self, value: _Value) -> bool | None:
        if value.path and not isinstance(value.data, dict | list):
            subject = _text(value.data)
            self.steps.append(Compared(at=self._at, operator="truthy", subject=subject, matched=value.truth))
        return None if value.is_absent else value.truth

    def _binary(self, operator: str, left: Tree, right: Tree, run: Callable[[Tree], list[_Value]]) -> list[_Value]:
        if operator == ",":
            return run(left) + run(right)
        if operator.endswith("=") and operator not in ("==", "!=", "<=", ">="):
            # The left side is written, and the right side of `|=` reads that side's value.
            return run(IDENTITY) if operator == "|=" or run(right) else []
        firsts = run(left)
        if operator == "//":
            kept = [each for each in firsts if each.truth is not False]
            others = [] if any(each.truth for each in kept) else run(right)
            # In `.list // []`, what is asked of the default is meant for the field.
            if not kept and firsts and [each.data for each in others] in ([[]], [{}]):
                return [firsts[0]._replace(data=others[0].data)]
            return kept + others
        if operator in ("and", "or"):
            outcomes = []
            for truth in map(self._test, firsts):
                results = [truth] if truth == (operator == "or") else list(map(self._test, run(right)))
                outcomes += [_Value(... if None in (truth, result) else result) for result in results]
            return outcomes
        seconds = run(right)
        if left[0] == "literal" and operator in ("==", "!="):
            firsts, seconds = seconds, firsts
        return [self._operate(operator, first, second.data) for first in firsts for second in seconds]

    def _operate(self, operator: str, value: _Value, other: Any) -> _Value:
        data = value.data
        if data is ... or other is ...:
            return _Value()
        if operator in ("==", "!="):
            if not isinstance(other, dict | list):
                self._compare("equals", data, _text(other), matched=data == other)
            return _Value(... if value.is_absent else (data == other) == (operator == "=="))
        if type(data) in (int, float) and type(other) in (int, float):
            if operator[0] in "<>":
                self.steps.append(step := tests.compare_numbers(self._at, operator, data, other))
                return _Value(step.matched != operator.endswith("="))
            return _Value({"+": data + other, "-": data - other}.get(operator, ...))
        return _Value()

    def _compare(self, operator: Any, data: Any, pattern: str, *, matched: bool | None) -> _Value:
        self.steps.append(
            Compared(at=self._at, operator=operator, subject=_text(data), pattern=pattern, matched=matched)
        )
        return _Value(... if matched is None else matched)

    def _call(self, name: str, arguments: list[Tree], value: _Value, scope: Mapping[str, Any]) -> list[_Value]:
        def run(part: Tree, on: _Value = value) -> list[_Value]:
            return self.evaluate(part, on, scope)

        match name, arguments:
            case "." | "sort" | "unique" | "reverse" | "flatten" | "values" | "objects" | "strings" | "arrays", []:
                return [value]
            case "empty", []:
                return []
            case "inputs", []:
                return self.inputs[-MAX_REPEATS:]
            case "first" | "last", []:
                return [self._index(value, 0 if name == "first" else -1)]
            case "first" | "last" | "limit", [*_, body]:
                return run(body)
            case "fromjson", [] if isinstance(value.data, str):
                return list(self.documents(value.data))
            case "select", [condition]:
                truths = {self._test(each) for each in run(condition)}
                return [value] if truths - {False} else []
            case "map" | "sort_by" | "group_by" | "unique_by" | "min_by" | "max_by", [body]:
                results = [out for item in self._items(value) for out in run(body, item)]
                return [_list(results) if name == "map" else value if name in ("sort_by", "unique_by") else _Value()]
            case "any" | "all", [*source, condition]:
                for item in run(source[0]) if source else self._items(value):
                    list(map(self._test, run(condition, item)))
                return [_Value()]
            case "has", [key]:
                fields = [self._index(value, each.data) for each in run(key)]
                return [_Value(True if field.truth else ...) for field in fields]
            case "IN", [members]:
                outcomes = [self._operate("==", value, member.data).data for member in run(members)]
                return [_Value(... if ... in outcomes else any(outcomes))]
            case "del" | "with_entries" | "map_values" | "walk" | "path" | "paths", _:
                return [_Value()]
            case _, [] if name in _PURE and value.data is not ...:
                with contextlib.suppress(TypeError, ValueError):
                    return [_Value(_PURE[name](value.data))]
        given = [[each.data for each in run(argument)] for argument in arguments]
        return self._search(name, value, given) or [_Value()]

    def _search(self, name: str, value: _Value, given: list[list[Any]]) -> list[_Value]:
        """Record a test of text, or of membership in a list."""
        outcomes = []
        for pattern in filter(lambda data: isinstance(data, str), given[0] if given else ()):
            if name == "index" and isinstance(value.data, list):
                for member in value.data[:MAX_REPEATS]:
                    self._compare("equals", pattern, _text(member), matched=pattern == member)
            elif not isinstance(value.data, str | None):
                break
            elif name in TEXT_TESTS:
                matched = tests.holds(TEXT_TESTS[name], _text(value.data), pattern)
                outcomes.append(self._compare(TEXT_TESTS[name], value.data, pattern, matched=matched))
            elif name in REGEX_TESTS:
                flags = "".join(map(str, given[-1])) if len(given) > 1 + name.endswith("sub") else ""
                regex = ("(?i)" if "i" in flags else "") + patterns.to_python(pattern, "perl")
                matched = patterns.search(regex, _text(value.data))
                outcomes.append(self._compare("regex", value.data, regex, matched=matched))
        return outcomes if name in ("test", "contains", "startswith", "endswith") else []


def _decode(text: str) -> Iterator[Any]:
    decoder, rest = json.JSONDecoder(), text.strip()
    with contextlib.suppress(ValueError, RecursionError):
        while rest:
            data, end = decoder.raw_decode(rest)
            yield data
            rest = rest[end:].lstrip()
