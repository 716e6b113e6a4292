"""Parses JavaScript and TypeScript with tree-sitter, and reads the values of their literals."""

from __future__ import annotations

import functools
import re
from typing import NamedTuple

import tree_sitter_javascript
import tree_sitter_typescript
from tree_sitter import Language, Node, Parser, Query, QueryCursor

# esbuild and Bun start each module of a bundle with a comment that names its file.
_MODULE_COMMENT = re.compile(rb"^ *// (\S+\.(?:[cm]?[jt]sx?|json))$", re.MULTILINE)
_BLANKS = bytes(byte if byte == ord("\n") else ord(" ") for byte in range(256))
_ESCAPE = re.compile(r"\\(?:u\{([0-9a-fA-F]+)\}|u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|(\r\n|.))", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", "v": "\v", "0": "\0", "\n": "", "\r\n": ""}
_TRANSPARENT = frozenset({"parenthesized_expression", "as_expression", "satisfies_expression", "non_null_expression"})


class Parsed(NamedTuple):
    """A file's syntax tree. In `source`, the packages that are bundled into it are blanked out."""

    root: Node
    source: bytes
    is_typescript: bool
    bundled: list[tuple[int, int]]  # The first and last line of each such package.


def parse(source: bytes, is_typescript: bool) -> Parsed:
    comments = list(_MODULE_COMMENT.finditer(source)) if b"node_modules/" in source else []
    own, bundled, line = bytearray(source), [], 1
    for index, comment in enumerate(comments[:-1]):
        start, end = comment.start(), comments[index + 1].start()
        line += source.count(b"\n", comments[index - 1].start() if index else 0, start)
        if b"node_modules/" in comment[1]:
            own[start:end] = source[start:end].translate(_BLANKS)
            bundled.append((line, line + source.count(b"\n", start, end) - 1))
    root = tree(bytes(own), is_typescript)
    if bundled and root.has_error:
        return Parsed(tree(source, is_typescript), source, is_typescript, [])
    return Parsed(root, bytes(own), is_typescript, bundled)


def tree(source: bytes, is_typescript: bool) -> Node:
    return Parser(_grammar(is_typescript)).parse(source).root_node


def find(parsed: Parsed, kinds: tuple[str, ...]) -> list[Node]:
    """Return the nodes of some kinds, each before those inside it. A query is faster than a walk in Python."""
    nodes = QueryCursor(_query(parsed.is_typescript, kinds)).captures(parsed.root).get("node", [])
    return sorted(nodes, key=lambda node: (node.start_byte, -node.end_byte))


@functools.cache
def _grammar(is_typescript: bool) -> Language:
    return Language(
        tree_sitter_typescript.language_typescript() if is_typescript else tree_sitter_javascript.language()
    )


@functools.cache
def _query(is_typescript: bool, kinds: tuple[str, ...]) -> Query:
    return Query(_grammar(is_typescript), f"[{' '.join(f'({kind})' for kind in kinds)}] @node")


def text_of(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def line_of(node: Node) -> int:
    return node.start_point[0] + 1


def children(node: Node | None) -> list[Node]:
    return [child for child in node.named_children if not child.is_extra] if node else []


def bare(node: Node) -> Node:
    """Return an expression without its parentheses and type assertions."""
    while node.type in _TRANSPARENT and (inner := children(node)):
        node = inner[0]
    return node


def unescaped(text: str) -> str:
    """Return the value of the text between a string's quotes."""
    if "\\" not in text:
        return text
    # Two escapes may make one character, and half of one cannot be encoded.
    return _ESCAPE.sub(_character, text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _character(escape: re.Match[str]) -> str:
    if digits := escape[1] or escape[2] or escape[3]:
        return chr(min(int(digits, 16), 0x10FFFF))
    return _ESCAPED.get(escape[4], escape[4])


def string_value(node: Node) -> str | None:
    """Return the value of a string, or of a template with nothing to substitute."""
    is_plain = node.type == "template_string" and all(part.type != "template_substitution" for part in node.children)
    return unescaped(text_of(node)[1:-1]) if node.type == "string" or is_plain else None


def callee(call: Node) -> tuple[Node | None, str]:
    """Return the object whose method a call calls, if any, and the name of the method or function."""
    function = call.child_by_field_name("function")
    if function and function.type == "member_expression":
        return function.child_by_field_name("object"), text_of(function.child_by_field_name("property"))
    return None, text_of(function) if function and function.type in ("identifier", "import", "super") else ""


def arguments(call: Node) -> list[Node]:
    given = call.child_by_field_name("arguments")
    return children(given) if given and given.type == "arguments" else []
