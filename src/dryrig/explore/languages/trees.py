"""The tokens of a tree-sitter tree, for the languages that are parsed with it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from tree_sitter import Node

from dryrig.explore.script import Token


def tree_tokens(root: Node, source: Callable[[Node], str], roles: Mapping[str, Any]) -> Iterator[Token]:
    """Yield the nodes below `root`. `roles` has a token's role for some types of node, or `layout` to leave one out."""
    pending = [(node, 0) for node in reversed(root.children)]
    while pending:
        node, depth = pending.pop()
        role = roles.get(node.type, "syntax")
        if role == "layout" or node.type == "comment":
            continue
        is_leaf = role in ("string", "number") or not node.children
        yield Token(depth, node.start_point[0] + 1, source(node) if is_leaf else node.type, role)
        pending += () if is_leaf else ((child, depth + 1) for child in reversed(node.children))
