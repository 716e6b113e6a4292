"""`Code`, the syntax tree of a shell script, and `Command`, one simple command in it."""

from __future__ import annotations

import bisect
import functools
import os
import re
import shlex
from collections.abc import Iterator, Sequence

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from dryrig.explore.languages.shell import words

SHELLS = frozenset({"sh", "bash", "dash"})
_GRAMMAR = Language(tree_sitter_bash.language())
# Programs that start the program in their arguments, with their options that take a value.
_PREFIXES = {"command": "", "builtin": "", "exec": "a", "env": "uC", "nohup": "", "nice": "n", "timeout": "sk"}


class Code:
    """A script, or the word of one that is given to `sh -c`. Offsets count characters."""

    def __init__(self, text: str, outer: Code | None = None, places: Sequence[tuple[int, str]] = ()) -> None:
        # For each character and for the end, `places` has the offset in `outer` and the quoting there.
        self.text, self.outer, self._places = text, outer, places
        # The grammar rejects a here-string after another redirection, so it is shown a plain one.
        shown = re.sub(r"[^\x00-\x7f]", "_", text).replace("<<<", "<  ")
        self.root = Parser(_GRAMMAR).parse(shown.encode()).root_node
        self._line_starts = [0, *(found.end() for found in re.finditer("\n", text))]

    def source(self, node: Node) -> str:
        return self.text[node.start_byte : node.end_byte]

    def line(self, offset: int) -> int:
        if self.outer:
            return self.outer.line(self._places[min(offset, len(self.text))][0])
        return bisect.bisect_right(self._line_starts, offset)

    def lines(self, first: Node, last: Node) -> range:
        return range(self.line(first.start_byte), self.line(last.end_byte - 1) + 1)

    def in_file(self, offset: int, text: str) -> tuple[int, str]:
        """Return where and how to write `text` in the file, so that this code has it at `offset`."""
        if not self.outer:
            return offset, text
        offset, quote = self._places[offset]
        if quote == '"':
            return self.outer.in_file(offset, re.sub(r'[\\"$`]', r"\\\g<0>", text))
        return self.outer.in_file(offset, text.replace("'", "'\\''") if quote == "'" else shlex.quote(text))

    def inner(self, word: Node) -> Code | None:
        """Return the value of a word as code."""
        text, places = "", []
        for piece in words.split(self.source(word)):
            if piece.quote == "$'":
                return None
            part = words.UNKNOWN if piece.is_expansion else piece.text
            places += [(word.start_byte + piece.start + index, piece.quote) for index in range(len(part))]
            text += part
        return Code(text, self, [*places, (word.end_byte, "")])


class Command:
    """A simple command. The grammar takes words after a redirection for part of it, and here they are arguments."""

    def __init__(self, code: Code, node: Node) -> None:
        self.code, self.node = code, node
        self.redirects = redirects(node)
        self.nodes = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
        for redirect in self.redirects:
            self.nodes += redirect.children_by_field_name("destination")[1:]
            self.nodes += redirect.children_by_field_name("argument")
        self.argv = [words.value(code.source(word)) for word in self.nodes]
        self.skipped = prefix_length(self.argv)
        self.arguments = self.argv[self.skipped + 1 :]
        self.program = os.path.basename(self.argv[self.skipped]) if self.argv else ""

    @functools.cached_property
    def inline_script(self) -> Code | None:
        index = inline_script_index(self.argv)
        return self.code.inner(self.nodes[index]) if index else None


def prefix_length(argv: Sequence[str]) -> int:
    """Return how many words, such as `env A=1` or `timeout 5`, come before the program that does the work."""
    start = 0
    while start < len(argv) and (name := os.path.basename(argv[start])) in _PREFIXES:
        at = start + 1
        while at < len(argv) and re.match(r"-|\w+=|[\d.]+[smh]?$", argv[at]):
            if name == "command" and argv[at] in ("-v", "-V"):
                return start
            at += 2 if len(argv[at]) == 2 and argv[at][1] in _PREFIXES[name] else 1
        if at >= len(argv):
            break
        start = at
    return start


def inline_script_index(argv: Sequence[str]) -> int:
    """Return the index of the script in `sh -c SCRIPT`, or 0 for another command."""
    start = prefix_length(argv)
    if argv and os.path.basename(argv[start]) in SHELLS:
        for index in range(start + 1, len(argv) - 1):
            if re.fullmatch("-[a-z]*c[a-z]*", argv[index]):
                return index + 1
            if not argv[index].startswith("-") and not argv[index - 1].endswith("o"):
                break
    return 0


def redirects(node: Node) -> list[Node]:
    """Return the redirections of a command. The grammar gives those of the last in a list to the whole list."""
    found = [child for child in node.named_children if child.type == "file_redirect"]
    while (parent := node.parent) and parent.type in ("list", "pipeline", "negated_command", "redirected_statement"):
        if parent.type == "redirected_statement" and node == parent.child_by_field_name("body"):
            for redirect in parent.children_by_field_name("redirect"):
                found += [redirect, *redirect.children_by_field_name("redirect")]
                if redirect.child_by_field_name("right") or any(c.type == "pipeline" for c in redirect.children):
                    return found
        elif node.end_byte != parent.end_byte:
            break
        node = parent
    return found


def descendants(node: Node) -> Iterator[Node]:
    """Yield a node and all named ones below it, in the order of the text."""
    pending = [node]
    while pending:
        yield (node := pending.pop())
        pending += reversed(node.named_children)


def ancestors(node: Node) -> Iterator[Node]:
    parent = node.parent
    while parent:
        yield parent
        parent = parent.parent
