"""The sites of JavaScript and TypeScript."""

from __future__ import annotations

import re

from tree_sitter import Node

from dryrig.audit.fixes.replacements import Span
from dryrig.explore.languages.javascript.language import parse_file
from dryrig.explore.languages.javascript.rewriter import COMPARISONS, TESTING_METHODS
from dryrig.explore.languages.javascript.syntax import arguments, bare, callee, children, find, string_value, text_of
from dryrig.explore.languages.shell.syntax import descendants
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

_CHARACTER = re.compile(r"""\\([\\'"`])|\$\{[^{}]*\}|.""", re.DOTALL)
_ANY = re.compile(".", re.DOTALL)
_MAX_MEAN_LINE = 1000
_IS_MAIN = re.compile(r"require\.main|import\.meta\.(main|url)")
_SEARCHES = frozenset({"some", "every", "includes", "indexOf", "has", "find", "findIndex", "filter", "forEach"})
_VIEWS = frozenset({"map", "flatMap", "concat", "entries", "keys", "values", "freeze", "from"})
_TRANSPARENT = frozenset({"parenthesized_expression", "as_expression", "satisfies_expression", "spread_element"})


class JavaScriptSites(Sites):
    KINDS = (
        *("if_statement", "while_statement", "do_statement", "ternary_expression", "string", "template_string"),
        *("regex", "number", "array", "object", "switch_case", "assignment_expression"),
    )

    def is_valid(self, text: str) -> bool:
        return not parse_file(self.path, as_ascii(text)).root.has_error

    def part_around(self, start: int, end: int) -> tuple[int, int]:
        # A bundle is too large to parse again for each of its mutants.
        node = self._root.descendant_for_byte_range(start, end) or self._root
        while node.parent and not node.type.endswith(("_statement", "_declaration")):
            node = node.parent
        return node.byte_range

    def read(self) -> None:
        parsed = parse_file(self.path, as_ascii(self.text))
        self._root = parsed.root
        # Minified code is mostly other people's, and no line number would lead to its source.
        if parsed.root.has_error or len(self.text) > _MAX_MEAN_LINE * (self.text.count("\n") + 10):
            return
        self._uses: dict[str, list[Node]] = {}
        for node in find(parsed, ("identifier",)):
            if node.parent and node != node.parent.child_by_field_name("name"):
                self._uses.setdefault(text_of(node), []).append(node)
        for node in find(parsed, self.KINDS):
            if test := node.child_by_field_name("condition"):
                if bare(test).type != "true" and not _IS_MAIN.search(text_of(test)):
                    self.conditions.append(Site.wrapping(*bare(test).byte_range, " !(", ")"))
            elif node.is_named and (read := getattr(self, f"_{node.type}", None)):
                read(node)

    def _string(self, node: Node) -> None:
        outer = _outer(node)
        if outer.type in ("literal_type", "import_statement", "expression_statement"):
            return
        string = String.of(characters(self.text, node.start_byte + 1, node.end_byte - 1, _CHARACTER))
        role: Role = "text"
        if any(map(_is_compiled, [node, *self._uses.get(_variable(node), ())])):
            role = "regex"
        elif _is_tested(node) or (outer.type == "array" and self._holds_patterns(outer)):
            role = "regex" if looks_like_a_pattern(string.value) else "tested"
        elif looks_like_a_pattern(string.value, _variable(node)):
            role = "regex"
        self.strings.append(string._replace(role=role))

    _template_string = _string

    def _regex(self, node: Node) -> None:
        for pattern in node.children_by_field_name("pattern"):
            self.strings.append(String.of(characters(self.text, *pattern.byte_range, _ANY), "regex"))

    def _number(self, node: Node) -> None:
        if text_of(node) != "2":
            return
        value = node
        while _outer(value).type == "ternary_expression":
            value = _outer(value)
        outer = _outer(value)
        is_exit = outer.type == "arguments" and callee(_outer(outer))[1].lower().endswith("exit")
        is_returned = outer.type == "return_statement" and _function_name(outer) in ("main", "run")
        if is_exit or is_returned or STATUS_NAME.search(_variable(value).rpartition(".")[2]):
            self.blocking_statuses.append(Site.replacing(*node.byte_range, "1"))

    def _array(self, node: Node) -> None:
        if self._holds_patterns(node):
            self.members += [Site.replacing(*item.byte_range, "...[]") for item in children(node) if _has_text(item)]

    def _object(self, node: Node) -> None:
        is_table = self._holds_patterns(node)
        for member in children(node):
            key, value = member.child_by_field_name("key"), member.child_by_field_name("value")
            if text_of(member) == WRAPPER:
                self.wrappers.append(Site.wrapping(*member.byte_range, "...", ""))
            elif key and value and (string_value(key) or text_of(key)) == WRAPPER:
                self.wrappers.append(Site(*member.byte_range, (Span(key.start_byte, value.start_byte, "..."),)))
            elif key and is_table:
                self.members.append(Site(*key.byte_range, (Span(*member.byte_range, "...{}"),)))

    def _switch_case(self, node: Node) -> None:
        self.members += [Site.replacing(*value.byte_range, " NaN") for value in node.children_by_field_name("value")]

    def _assignment_expression(self, node: Node) -> None:
        left, right = children(node)[0], children(node)[-1]
        if left.type in ("member_expression", "subscript_expression"):
            holder, key = children(left)[0], children(left)[-1]
            if (string_value(key) or text_of(key)) == WRAPPER:
                (start, end), comma = node.byte_range, Span(holder.end_byte, right.start_byte, ", ")
                self.wrappers.append(
                    Site(start, end, (Span(start, start, "Object.assign("), comma, Span(end, end, ")")))
                )

    def _holds_patterns(self, node: Node, follows_names: bool = True) -> bool:
        """Return whether a collection is searched or tried one by one, unlike the words of a command or a message."""
        outer = _outer(node)
        call = _outer(outer)
        if outer.type == "for_in_statement" or (outer.type == "binary_expression" and " in " in text_of(outer)):
            return node.start_byte >= (outer.child_by_field_name("right") or outer).start_byte
        if outer.type in ("member_expression", "arguments") and call.type in ("call_expression", "new_expression"):
            name = callee(call)[1] or text_of(call.child_by_field_name("constructor"))
            joins_a_regex = name == "join" and [string_value(given) for given in arguments(call)] == ["|"]
            is_searched = outer.type == "member_expression" and (name in _SEARCHES or joins_a_regex)
            return is_searched or (name in (*_VIEWS, "Set") and self._holds_patterns(call, follows_names))
        if outer.type == "pair" and node.type == "array":
            # A rule in a table may have a list of its own.
            return self._holds_patterns(_outer(call) if _outer(call).type == "array" else call, follows_names)
        if outer.type == "array" and node.parent and node.parent.type == "spread_element":
            return self._holds_patterns(outer, follows_names)
        if follows_names and outer.type == "variable_declarator":
            name = _variable(node)
            uses = self._uses.get(name, [])
            # A constant that its own file does not use is imported by another.
            is_exported = not uses and name.isupper() and node.type != "object"
            return is_exported or any(self._holds_patterns(use, follows_names=False) for use in uses)
        return False


def _outer(node: Node) -> Node:
    """Return what holds an expression, apart from parentheses and type assertions."""
    outer = node.parent or node
    return _outer(outer) if outer.type in _TRANSPARENT else outer


def _variable(node: Node) -> str:
    """Return the name or key that a value is assigned to, or ""."""
    outer = _outer(node)
    field = {"variable_declarator": "name", "assignment_expression": "left", "pair": "key"}.get(outer.type)
    return text_of(outer.child_by_field_name(field)) if field else ""


def _function_name(node: Node) -> str:
    while node.parent and "function" not in node.type:
        node = node.parent
    return text_of(node.child_by_field_name("name")) or _variable(node)


def _is_compiled(node: Node) -> bool:
    call = _outer(_outer(node))
    name = call.child_by_field_name("constructor") or call.child_by_field_name("function")
    return text_of(name) == "RegExp" and node in arguments(call)[:1]


def _is_tested(node: Node) -> bool:
    outer = _outer(node)
    if outer.type == "arguments":
        return callee(_outer(outer))[1] in TESTING_METHODS
    is_compared = text_of(outer.child_by_field_name("operator")) in COMPARISONS
    is_key = outer.type == "subscript_expression" or node == outer.child_by_field_name("key")
    return is_compared or is_key or outer.type == "switch_case"


def _has_text(node: Node) -> bool:
    texts = (inner for inner in descendants(node) if inner.type in ("string", "template_string", "regex"))
    return node.type != "spread_element" and any(texts)
