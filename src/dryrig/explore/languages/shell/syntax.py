"""`Code`, the syntax tree of a shell script, and `Command`, one simple command in it."""

from __future__ import annotations

import bisect
import functools
import itertools
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from typing import Literal

import tree_sitter_bash
from tree_sitter import Language, Node, Parser, Query, QueryCursor

from dryrig.explore.languages.shell import words

SHELLS = frozenset({"sh", "bash", "dash"})
JOINS = frozenset({"list", "pipeline", "negated_command", "redirected_statement", "heredoc_redirect"})
_BLOCKS = frozenset(
    {"program", "compound_statement", "subshell", "do_group", "if_statement", "elif_clause", "else_clause"}
    | {"while_statement", "case_item", "command_substitution", "process_substitution"}
)
_COMPOUNDS = frozenset(
    {"compound_statement", "subshell", "if_statement", "while_statement", "for_statement", "c_style_for_statement"}
    | {"case_statement", "function_definition"}
)
_ELEMENTS = _COMPOUNDS | {"command", "test_command", "declaration_command", "unset_command"}
_ELEMENTS |= {"variable_assignment", "variable_assignments"}
_GRAMMAR = Language(tree_sitter_bash.language())
_PIPED = Query(_GRAMMAR, "(pipeline (command) @command)")
_LINE_END = re.compile(rb"[ \t]*(?:#[^\n]*)?\n")
_MAX_REPAIRS = 5
# Programs that start the program in their arguments, with their options that take a value.
_PREFIXES = {"command": "", "builtin": "", "exec": "a", "env": "uC", "nohup": "", "nice": "n", "timeout": "sk"}


class Code:
    """A script, or the word of one that is given to `sh -c`. Offsets count characters."""

    def __init__(self, text: str, outer: Code | None = None, places: Sequence[tuple[int, str]] = ()) -> None:
        # For each character and for the end, `places` has the offset in `outer` and the quoting there.
        self.text, self.outer, self._places = text, outer, places
        # The grammar rejects a here-string after another redirection, so it is shown a plain one.
        shown = re.sub(r"[^\x00-\x7f]", "_", text).replace("<<<", "<  ")
        self.root = _parse(bytearray(shown.encode()))
        self._line_starts = [0, *(found.end() for found in re.finditer("\n", text))]

    @functools.cached_property
    def reliable_length(self) -> int:
        """After a here-document that the grammar did not make out, what it takes for code may be text."""
        for found in re.finditer(r"(?<!<)<<-? *['\"\\]?[A-Za-z_]", self.text) if self.root.has_error else ():
            node = self.root.descendant_for_byte_range(found.start(), found.start() + 1) or self.root
            is_operator = not node.is_named or node.is_error
            if is_operator and not (
                node.parent and node.parent.type == "heredoc_redirect" and not node.parent.has_error
            ):
                return found.start()
        return len(self.text)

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
        if node.type == "test_command":
            self.nodes = node.children
        for redirect in self.redirects:
            self.nodes += redirect.children_by_field_name("destination")[1:]
            self.nodes += redirect.children_by_field_name("argument")
        self.argv = [words.value(code.source(word)) for word in self.nodes]
        if node.type == "test_command":
            self.argv = ["[", *(words.value(code.text[start:end]) for start, end in test_words(code, node)), "]"]
        self.skipped = prefix_length(self.argv)
        self.arguments = self.argv[self.skipped + 1 :]
        self.program = os.path.basename(self.argv[self.skipped]) if self.argv else ""

    @functools.cached_property
    def inline_script(self) -> Code | None:
        index = inline_script_index(self.argv)
        # A value that the outer shell puts in may be any code, unless it is part of a word or an argument.
        is_known = index and not re.search(f"(^|[;&|(\n]) *{words.UNKNOWN}(?!/)", self.argv[index])
        return self.code.inner(self.nodes[index]) if is_known else None

    def stdin(self) -> tuple[Literal["inherited", "pipe", "redirected"], str, str]:
        """Return where the input comes from, the word of a here-string, and the text of a here-document."""
        for redirect in self.redirects:
            descriptor, operator, word = redirection(self.code, redirect)
            if operator.startswith("<") and descriptor in ("", "0") and word != "/dev/stdin":
                body = "".join(self.code.source(part) for part in redirect.children if part.type == "heredoc_body")
                return "redirected", word if operator == "<<<" else "", body
        if upstream(self.node):
            return "pipe", "", ""
        for outer in filter(is_element, ancestors(self.node)):
            is_redirected = any(redirection(self.code, each)[1].startswith("<") for each in redirects(outer))
            if upstream(outer) or (is_redirected and outer.type != "command"):
                return "redirected", "", ""
        return "inherited", "", ""

    @functools.cached_property
    def _stdout(self) -> str:
        """The word to which the output is redirected, or ""."""
        parts = [redirection(self.code, redirect) for redirect in self.redirects]
        return next((word for fd, operator, word in reversed(parts) if ">" in operator and fd in ("", "1")), "")

    @property
    def redirected_descriptors(self) -> set[str]:
        return {redirection(self.code, redirect)[0] for redirect in self.redirects}

    @property
    def redirects_stdout(self) -> bool:
        return bool(self._stdout)

    @property
    def is_captured(self) -> bool:
        """Whether its output goes straight into a command substitution."""
        outer = next(parent for parent in ancestors(self.node) if parent.type not in JOINS)
        return outer.type == "command_substitution" and not (self._stdout or _is_piped(self.node))

    @property
    def stream(self) -> Literal["stdout", "stderr"] | None:
        if self._stdout in ("2", "/dev/stderr"):
            return "stderr"
        is_data = _is_piped(self.node) or any(outer.type.endswith("substitution") for outer in ancestors(self.node))
        return "stdout" if self._stdout in ("", "/dev/null", "/dev/stdout") and not is_data else None


def _parse(shown: bytearray) -> Node:
    """After a pipeline of three, the grammar may take the next line for more arguments. A semicolon stops that."""
    for _ in range(_MAX_REPAIRS):
        root = Parser(_GRAMMAR).parse(bytes(shown)).root_node
        commands = QueryCursor(_PIPED).captures(root).get("command", [])
        ends = [end for command in commands if (end := _early_end(command, shown))]
        for start, stop in (end.span() for end in ends):
            shown[start:stop] = b";".ljust(stop - start)
        if not ends:
            break
    return root


def _early_end(command: Node, shown: bytearray) -> re.Match[bytes] | None:
    parts = [child for child in command.children if child.type != "comment"]
    gaps = (_LINE_END.match(shown, left.end_byte, right.start_byte) for left, right in itertools.pairwise(parts))
    return next(filter(None, gaps), None)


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
    while (parent := node.parent) and parent.type in JOINS:
        if parent.type == "heredoc_redirect":
            break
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


def redirection(code: Code, redirect: Node) -> tuple[str, str, str]:
    """Return the descriptor, the operator and the word of a redirection."""
    found = re.match(r"(\d*)([<>&|-]*)", code.source(redirect))
    target = redirect.child_by_field_name("destination")
    return (found[1], found[2], code.source(target) if target else "") if found else ("", "", "")


def statements(node: Node) -> list[Node]:
    """Return the children of a block that are statements, with those of its condition."""
    if node.type not in _BLOCKS or node.child_count == 0 or node.children[0].type == "((":
        return []
    return [child for child in node.named_children if child.type in _ELEMENTS or child.type in JOINS]


def is_element(node: Node) -> bool:
    """Return whether a node is a command, simple or compound, that stands alone or in a list or pipeline."""
    if node.type not in _ELEMENTS or not (parent := node.parent):
        return False
    return parent.type in JOINS or (parent.type in _BLOCKS and parent.children[0].type != "((")


def head(code: Code, node: Node) -> str:
    """Return the text of a statement, without the blocks in it that a condition or a call leads to."""
    if node.type in JOINS - {"heredoc_redirect"}:
        return " ".join(head(code, child) for child in node.named_children)
    if node.type in _COMPOUNDS:
        parts = [*node.children_by_field_name("condition"), *node.children_by_field_name("value")]
        return " ".join(map(code.source, parts or statements(node)[:1]))
    return code.source(node)


def is_understood(code: Code, node: Node) -> bool:
    """Return whether the grammar has made out a statement, apart from the blocks in it."""
    if node.start_byte >= code.reliable_length:
        return False
    if node.type in JOINS:
        parts = [child for child in node.children if child.type != "heredoc_body"]
        return all(is_understood(code, child) for child in parts)
    if node.type in _COMPOUNDS:
        return not any(child.is_error or child.is_missing for child in node.children)
    # The grammar sometimes takes the next line for more arguments.
    gaps = (code.text[left.end_byte : right.start_byte] for left, right in itertools.pairwise(node.children))
    is_joined = node.type in ("command", "file_redirect") and any(re.search(r"(?<!\\)\n", gap) for gap in gaps)
    return not (node.has_error or is_joined)


def is_plain(code: Code, substitution: Node) -> bool:
    """Return whether a command substitution holds its code as it is written."""
    source = code.source(substitution).lstrip()
    if source.startswith("`"):
        return "\\" not in source and source.count("`") == 2
    is_escaped = code.text[substitution.start_byte - 1 : substitution.start_byte] == "\\"
    return source.startswith("$(") and not source.startswith("$((") and not is_escaped


def is_in_backticks(code: Code, node: Node) -> bool:
    return any(outer.type == "command_substitution" and code.source(outer).endswith("`") for outer in ancestors(node))


def is_async(node: Node) -> bool:
    """Return whether a command runs in the background, alone or in a subshell."""
    outers = itertools.takewhile(lambda outer: outer.type in JOINS or outer.type == "subshell", ancestors(node))
    return any(part.next_sibling and part.next_sibling.type == "&" for part in (node, *outers))


def upstream(node: Node) -> Node | None:
    """Return the command whose output is piped into this one."""
    while not node.prev_sibling or node.prev_sibling.type == "!":
        if not node.parent or node.parent.type not in JOINS:
            return None
        node = node.parent
    pipe = node.prev_sibling
    while pipe.type == "comment" and pipe.prev_sibling:
        pipe = pipe.prev_sibling
    if pipe.type not in ("|", "|&"):
        return None
    previous = pipe.prev_sibling or pipe  # After a here-document's start, the pipe comes first.
    while previous.type in JOINS:
        previous = previous.child_by_field_name("body") or previous.named_children[-1]
    return previous


def _is_piped(node: Node) -> bool:
    for part in (node, *itertools.takewhile(lambda outer: outer.type in JOINS, ancestors(node))):
        following = part.next_sibling
        while following and following.type.endswith("_redirect"):
            if any(child.type == "pipeline" for child in following.children):
                return True
            following = following.next_sibling
        if following:
            return following.type in ("|", "|&")
    return False


def function_of(code: Code, node: Node) -> str:
    """Return the name of the innermost function that a node is in, or ""."""
    outer = next((outer for outer in ancestors(node) if outer.type == "function_definition"), None)
    return "".join(map(code.source, outer.children_by_field_name("name"))) if outer else ""


def assigned_names(code: Code, node: Node) -> list[str]:
    if node.type == "variable_assignment":
        return re.findall(r"^\w+", code.source(node))
    if node.type in ("for_statement", "declaration_command"):
        return [code.source(child) for child in node.named_children if child.type == "variable_name"]
    if node.type == "command" and re.match(r"(IFS=\S* +)?(read|mapfile|readarray|getopts) ", code.source(node)):
        return [code.source(child) for child in node.children_by_field_name("argument")]
    return []


def test_words(code: Code, node: Node) -> list[tuple[int, int]]:
    """Return the spans of the words and operators between the brackets of a test.

    The grammar's own grouping of them is unreliable, above all around patterns.
    """
    spans: list[tuple[int, int]] = []
    start = node.start_byte + len(node.children[0].type)
    text = code.text[start : node.end_byte - len(node.children[-1].type)]
    plain, at = words.masked(text), 0
    while found := re.compile(r"&&|\|\||[()]|(?:[@?*+!]\([^)]*\)|[^\s()&|])+").search(plain, at):
        begin, at = found.span()
        if spans and code.text[slice(*spans[-1])] == "=~":
            at, depth = begin, 0
            while at < len(plain) and (depth or not (plain[at].isspace() or plain[at] == ")")):
                depth += {"(": 1, ")": -1}.get(plain[at], 0)
                at += 1
        spans.append((start + begin, start + at))
    return spans


def case_patterns(code: Code, item: Node) -> list[str]:
    end = next((child.start_byte for child in item.children if child.type == ")"), item.start_byte)
    text = code.text[item.start_byte : end].removeprefix("(")
    return [text[slice(*found.span())] for found in re.finditer(r"(?:\([^)]*\)|[^\s|])+", words.masked(text))]
