"""The sites of Python code."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from dryrig.audit.fixes.replacements import Span
from dryrig.explore.languages.python import syntax
from dryrig.explore.languages.python.runtime.rewriter import is_main_guard, name_of
from dryrig.mutation.languages.sites import (
    STATUS_NAME,
    WRAPPER,
    Role,
    Site,
    Sites,
    String,
    as_ascii,
    characters,
    looks_like_a_pattern,
)

_STRING_PART = re.compile(r"""#[^\n]*|([a-zA-Z]*)('''|\"\"\"|'|")((?:\\.|.)*?)\2""", re.DOTALL)
_ESCAPE, _FIELD = r"""\\([\\'"])|""", r"\{(\{)|\}(\})|\{[^{}]*\}|"
_COLLECTIONS = (ast.List, ast.Tuple, ast.Set)
# Calls that give the members of their argument or their object.
_VIEWS = ("set", "frozenset", "tuple", "list", "sorted", "enumerate", "items", "keys", "values", "map")
_TESTS = ("startswith", "endswith", "intersection", "isdisjoint", "issubset")


class PythonSites(Sites):
    def is_valid(self, text: str) -> bool:
        return isinstance(syntax.parse(as_ascii(text)), ast.Module)

    def read(self) -> None:
        shown = as_ascii(self.text)
        if not self.is_valid(shown):
            return
        code = syntax.Code(shown)
        self._line_starts = [0, *(found.end() for found in re.finditer(r"\r\n?|\n", shown))]
        self._parents = {child: node for node in code.nodes for child in ast.iter_child_nodes(node)}
        self._uses: dict[str, list[ast.AST]] = {}
        for node in code.nodes:
            if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
                self._uses.setdefault(name_of(node), []).append(node)
        self._blocking_lines = {line for line, status in code.exits().items() if status == 2}
        for node in code.nodes:
            self._read_conditions(node)
            self._read_wrapper(node)
            if isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Constant) and isinstance(node.value, str)):
                # The parts of an f-string have no reliable places, and a string by itself is documentation.
                if not any(isinstance(outer, ast.JoinedStr) for outer in self._ancestors(node)):
                    self._read_string(node)
            elif isinstance(node, ast.Constant | ast.Name):
                self._read_status(node)
            else:
                self.members += self._members(node)

    def _span(self, node: ast.expr | ast.pattern | ast.stmt) -> tuple[int, int]:
        first, last = (self._line_starts[line - 1] for line in (node.lineno, node.end_lineno or node.lineno))
        return first + node.col_offset, last + (node.end_col_offset or 0)

    def _ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self._parents:
            yield (node := self._parents[node])

    def _variable(self, node: ast.AST) -> str:
        """Return the name that a value is assigned to, or ""."""
        parent = self._parents[node]
        if isinstance(parent, ast.Assign):
            return name_of(parent.targets[0])
        return name_of(parent.target) if isinstance(parent, ast.AnnAssign | ast.AugAssign) else ""

    def _read_conditions(self, node: ast.AST) -> None:
        tests = node.ifs if isinstance(node, ast.comprehension) else []
        if isinstance(node, ast.If | ast.While | ast.IfExp) and not is_main_guard(node):
            tests = [node.test]
        for test in tests:
            is_fixed = isinstance(test, ast.Constant) or name_of(test) == "TYPE_CHECKING"
            if not is_fixed and not any(isinstance(outer, ast.JoinedStr) for outer in self._ancestors(test)):
                self.conditions.append(Site.wrapping(*self._span(test), " not (", ")"))

    def _read_status(self, node: ast.Constant | ast.Name) -> None:
        value: ast.AST = node
        while isinstance(parent := self._parents[value], ast.IfExp) and value is not parent.test:
            value = parent
        is_argument = isinstance(parent, ast.Call) and value in parent.args
        is_exit = is_argument and name_of(getattr(parent, "func", None)).lower().endswith("exit")
        is_known = (is_exit or isinstance(parent, ast.Return)) and node.lineno in self._blocking_lines
        name = self._variable(value)
        # A constant's uses are mutated one by one.
        is_status = is_exit or (STATUS_NAME.search(name) and not name.isupper())
        if is_known or (is_status and getattr(node, "value", None) == 2):
            self.blocking_statuses.append(Site.replacing(*self._span(node), "1"))

    def _read_wrapper(self, node: ast.AST) -> None:
        if isinstance(node, ast.Dict):
            for key, value in zip(node.keys, node.values, strict=True):
                if key and getattr(key, "value", None) == WRAPPER:
                    start, end = self._span(key)
                    unpacked = Span(start, self.text.index(":", end) + 1, "**")
                    self.wrappers.append(Site(start, self._span(value)[1], (unpacked,)))
        elif isinstance(node, ast.Assign):
            target = node.targets[0]
            if isinstance(target, ast.Subscript) and getattr(target.slice, "value", None) == WRAPPER:
                start, end = self._span(node)
                call = Span(self._span(target.value)[1], self.text.index("=", self._span(target)[1]) + 1, ".update(")
                self.wrappers.append(Site(start, end, (call, Span(end, end, ")"))))

    def _read_string(self, node: ast.expr) -> None:
        parent = self._parents[node]
        if isinstance(parent, ast.Expr):
            return
        parts = [part for part in _STRING_PART.finditer(self.text, *self._span(node)) if part[2]]
        found: list[tuple[str, int, int]] = []
        for part in parts:
            prefix = part[1].lower()
            unit = ("" if "r" in prefix else _ESCAPE) + (_FIELD if "f" in prefix else "") + "."
            found += characters(self.text, *part.span(3), re.compile(unit, re.DOTALL))
        string = String.of(found)
        role: Role = "text"
        name = self._variable(node)
        holder = self._parents[parent] if isinstance(parent, _COLLECTIONS) else parent
        is_raw = any("r" in part[1].lower() for part in parts)
        if any(map(self._is_searched_for, [node, *self._uses.get(name, ())])) or is_raw:
            role = "regex"
        elif isinstance(holder, ast.Compare | ast.MatchValue | ast.Subscript) or node in getattr(parent, "keys", ()):
            role = "tested"
        elif looks_like_a_pattern(string.value, name):
            role = "regex"
        self.strings.append(string._replace(role=role))

    def _is_searched_for(self, node: ast.AST) -> bool:
        call = self._parents[node]
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute) and node in call.args[:1]):
            return False
        return name_of(call.func.value).lstrip("_") in ("re", "regex") and call.func.attr != "escape"

    def _members(self, node: ast.AST) -> Iterator[Site]:
        if isinstance(node, ast.MatchOr):
            yield from (Site.replacing(*self._span(pattern), "[[()]]") for pattern in node.patterns)
        elif isinstance(node, _COLLECTIONS) and self._holds_patterns(node):
            yield from (Site.replacing(*self._span(item), "*()") for item in node.elts if _has_text(item))
        elif isinstance(node, ast.Dict) and self._holds_patterns(node):
            for key, value in zip(node.keys, node.values, strict=True):
                if key and _has_text(key):
                    (start, end), rest = self._span(key), self._span(value)[1]
                    yield Site(start, end, (Span(start, rest, "**{}"),))

    def _holds_patterns(self, node: ast.AST, follows_names: bool = True) -> bool:
        """Return whether a collection is searched or tried one by one, unlike the words of a command or a message."""
        parent = self._parents[node]
        if isinstance(parent, ast.Compare):
            return node in parent.comparators and isinstance(parent.ops[0], ast.In | ast.NotIn)
        if isinstance(parent, ast.For | ast.comprehension):
            return node is parent.iter
        if isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.BitAnd):
            return True
        if isinstance(parent, ast.BinOp | ast.Starred) and not isinstance(getattr(parent, "op", None), ast.Mod):
            return self._holds_patterns(
                parent if isinstance(parent, ast.BinOp) else self._parents[parent], follows_names
            )
        call = self._parents[parent] if isinstance(parent, ast.Attribute) else parent
        if isinstance(call, ast.Call):
            joins_a_regex = getattr(getattr(call.func, "value", None), "value", None) == "|"
            is_view = name_of(call.func) in _VIEWS and self._holds_patterns(call, follows_names)
            return name_of(call.func) in _TESTS or joins_a_regex or is_view
        if isinstance(parent, ast.Dict) and not isinstance(node, ast.Tuple | ast.Dict):
            # A rule in a table may have a list of its own.
            table = self._parents[parent]
            return self._holds_patterns(table if isinstance(table, _COLLECTIONS) else parent, follows_names)
        if follows_names and (name := self._variable(node)):
            uses = self._uses.get(name, [])
            # A constant that its own file does not use is imported by another.
            return any(self._holds_patterns(use, follows_names=False) for use in uses) if uses else name.isupper()
        return False


def _has_text(node: ast.AST) -> bool:
    return any(isinstance(inner, ast.Constant) and isinstance(inner.value, str) for inner in ast.walk(node))
