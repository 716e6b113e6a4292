"""The sites of shell code, and the programs in other languages that it holds."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tree_sitter import Node

from dryrig.audit.fixes.replacements import Span
from dryrig.explore.languages import shell
from dryrig.explore.languages.shell import filters, syntax, tests, words
from dryrig.explore.languages.shell.syntax import Code, Command
from dryrig.mutation.languages.sites import (
    STATUS_NAME,
    Role,
    Site,
    Sites,
    String,
    characters,
    looks_like_a_pattern,
)

_ANY = re.compile(".", re.DOTALL)
_ESCAPED = re.compile(r"\\([\\$`])|.", re.DOTALL)
_JQ_STRING = re.compile(r'\\([\\"])|.', re.DOTALL)
_JQ_TEST = re.compile(r'\b(?:test|match)\(\s*"((?:\\.|[^\\"])*)"')
_TESTS = ("[", "test", *filters.GREPS, "which", "type", "command", "jq")
_LEAVES = re.compile(r"\b(exit|return|continue|break)\b")
# The language of each interpreter, and the options that are followed by a program.
_INTERPRETERS = {r"python[\d.]*": ("python", ("-c",)), "node|bun": ("javascript", ("-e", "-p", "--eval"))}


class ShellSites(Sites):
    def is_valid(self, text: str) -> bool:
        return shell.is_valid(text)

    def read(self) -> None:
        self._code = code = Code(self.text)
        nodes = [node for node in syntax.descendants(code.root) if node.start_byte < code.reliable_length]
        # What each variable is used as, if it is a regex.
        self._roles: dict[str, Role] = {}
        self._inline_documents: set[int] = set()
        for node in nodes:
            if node.type == "command":
                self._read_command(Command(code, node))
            elif node.type == "test_command":
                self._read_test(node)
        for node in nodes:
            if node.type in ("if_statement", "elif_clause", "while_statement"):
                self._read_condition(node)
            elif node.type == "list":
                self._read_list(node)
            elif node.type == "case_item":
                self._read_case_item(node)
            elif node.type == "variable_assignment":
                self._read_assignment(node)
            elif node.type == "for_statement":
                listed = [value for value in node.children_by_field_name("value") if "$" not in code.source(value)]
                self._read_members(listed if len(listed) > 1 else [], code.source(node.named_children[0]))
            elif node.type == "heredoc_body" and node.id not in self._inline_documents:
                self.strings.append(self._document(node))

    def _word(self, start: int, end: int, role: Role = "text") -> String:
        return String.of(_characters_of_word(self.text[start:end], start), role)

    def _document(self, body: Node) -> String:
        opening = [part for part in (body.parent or body).children if part.type == "heredoc_start"]
        is_quoted = any(re.search(r"""['"\\]""", self._code.source(part)) for part in opening)
        return String.of(characters(self.text, *body.byte_range, _ANY if is_quoted else _ESCAPED))

    def _add_regex(self, start: int, end: int, role: Role) -> None:
        self.strings.append(self._word(start, end, role))
        self._roles |= {piece.variable: role for piece in words.split(self.text[start:end])}

    def _read_command(self, command: Command) -> None:
        arguments = command.nodes[command.skipped + 1 :]
        if command.program in ("exit", "return") and command.arguments == ["2"]:
            self.blocking_statuses.append(Site.replacing(*arguments[0].byte_range, "1"))
        searcher = filters.parse(command.program, command.arguments)
        program = self._read_program(command)
        for node in arguments if command.program != "test" else ():
            word = self._word(*node.byte_range)
            is_script = searcher and words.value(self._code.source(node)) in searcher.scripts
            if searcher and searcher.program in filters.GREPS:
                is_extended = searcher.program in ("egrep", "rg") or searcher.options.keys() & {"E", "P"}
                if is_script and searcher.program != "fgrep" and "F" not in searcher.options:
                    self._add_regex(*node.byte_range, "regex" if is_extended else "basic")
            elif node != program:
                is_passed_on = not searcher and command.program not in ("echo", "printf", "cat")
                is_pattern = is_passed_on and looks_like_a_pattern(word.value)
                self.strings.append(word._replace(role="regex") if is_pattern else word)
                self.strings += _jq_patterns(word) if is_script and command.program == "jq" else ()

    def _read_program(self, command: Command) -> Node | None:
        """Add the program that a command is given as text, and return the argument that holds it, if one does."""
        index, language = syntax.inline_script_index(command.argv), "shell"
        for name, (own, options) in _INTERPRETERS.items():
            if re.fullmatch(name, command.program) or (command.program == words.UNKNOWN and own == "python"):
                language = own
                index = next((at for at, word in enumerate(command.argv[:-1], 1) if word in options), 0)
        if index:
            self.programs.append((language, self._word(*command.nodes[index].byte_range)))
            return command.nodes[index]
        if language != "shell" and command.arguments[:1] in ([], ["-"]):
            for body in (part for each in command.redirects for part in each.children if part.type == "heredoc_body"):
                self.programs.append((language, self._document(body)))
                self._inline_documents.add(body.id)
        return None

    def _read_test(self, node: Node) -> None:
        spans = syntax.test_words(self._code, node)
        for part in tests.split([self.text[start:end] for start, end in spans]):
            # What is quoted there is no regex.
            if part.operator == "=~" and self.text[spans[part.right][0]] not in "'\"":
                self._add_regex(*spans[part.right], "regex")

    def _read_condition(self, node: Node) -> None:
        end = next((child.start_byte for child in node.children if child.type in ("then", "do_group")), 0)
        condition = [child for child in syntax.statements(node) if child.start_byte < end]
        # `while read` only goes through lines.
        if not condition or (node.type == "while_statement" and not self._is_test(condition[-1])):
            return
        last = condition[-1]
        if last.type == "negated_command":
            self.conditions.append(Site(*last.byte_range, (Span(last.start_byte, last.start_byte + 1, ""),)))
        else:
            # Nothing may follow the end of a here-document on its line.
            closing = "\n}" if "\n" in self._code.source(last) else "; }"
            self.conditions.append(Site.wrapping(*last.byte_range, " ! { ", closing))

    def _read_list(self, node: Node) -> None:
        """Add `A && B` and `A || B`, if they stand for an `if`."""
        operator = next((child for child in node.children if child.type in ("&&", "||")), None)
        whole = node
        while whole.parent and whole.parent.type in syntax.JOINS:
            whole = whole.parent
        following = whole.next_sibling
        while following and following.type in (";", "comment"):
            following = following.next_sibling
        if not operator or (following and following.type in ("then", "do_group")):
            return
        left, right = node.named_children[0], node.named_children[-1]
        is_fallback = operator.type == "||" and re.match(r"(true|:|echo|printf)(\s|$)", self._code.source(right))
        leaves = _LEAVES.search(self._code.source(right))
        if leaves or (self._is_test(left) and not (is_fallback and "jq" in self._code.source(left))):
            swapped = Span(*operator.byte_range, "||" if operator.type == "&&" else "&&")
            self.conditions.append(Site(*left.byte_range, (swapped,)))

    def _is_test(self, node: Node) -> bool:
        while node.type in syntax.JOINS and node.named_children:
            node = node.child_by_field_name("body") or node.named_children[-1]
        if node.type == "command":
            return Command(self._code, node).program in _TESTS
        return node.type == "test_command" or self._code.source(node).startswith("((")

    def _read_case_item(self, node: Node) -> None:
        spans, at = [], node.start_byte
        for pattern in syntax.case_patterns(self._code, node):
            at = self.text.index(pattern, at) + len(pattern)
            spans.append((at - len(pattern), at))
        for index, (start, end) in enumerate(spans):
            # A pattern goes with one bar, and the only pattern with its whole branch.
            removed = (spans[index - 1][1], end) if index else (start, spans[1][0]) if spans[1:] else node.byte_range
            if self.text[start:end] != "*":
                line_breaks = "\n" * self.text.count("\n", *removed) if len(spans) == 1 else ""
                self.members.append(Site(start, end, (Span(*removed, line_breaks),)))

    def _read_assignment(self, node: Node) -> None:
        name, value = "".join(syntax.assigned_names(self._code, node)), node.child_by_field_name("value")
        if not value:
            return
        if value.type == "array":
            # The words of a command are only passed on.
            is_gone_through = re.search(rf'\bin +"?\$\{{!?{name}\[|\$\{{{name}\[(\*|\$?[a-z])', self.text)
            if is_gone_through or looks_like_a_pattern("", name):
                self._read_members([item for item in value.named_children if item.type != "comment"], name)
        elif self._code.source(value) == "2" and STATUS_NAME.search(name):
            self.blocking_statuses.append(Site.replacing(*value.byte_range, "1"))
        else:
            word = self._word(*value.byte_range)
            role = self._roles.get(name, "regex" if looks_like_a_pattern(word.value, name) else "text")
            self.strings.append(word._replace(role=role))

    def _read_members(self, items: list[Node], name: str) -> None:
        for item in items:
            if "$" not in self._code.source(item)[:2]:
                self.members.append(Site.replacing(*item.byte_range, ""))
            word = self._word(*item.byte_range)
            # In "pattern|reason", the bar only separates fields.
            is_pattern = looks_like_a_pattern(word.value) and not re.search(r"""IFS=['"]?\||[%#]\\?\|""", self.text)
            self.strings.append(word._replace(role=self._roles.get(name, "regex" if is_pattern else "tested")))


def _characters_of_word(word: str, offset: int) -> Iterator[tuple[str, int, int]]:
    for piece in words.split(word):
        start = offset + piece.start
        if piece.is_expansion:
            yield words.UNKNOWN, start, start + len(piece.text)
        elif piece.quote != "'" and len(piece.text) == 1 and word.startswith(f"\\{piece.text}", piece.start):
            yield piece.text, start, start + 2
        elif word.startswith(piece.text, piece.start):
            yield from ((char, at, at + 1) for at, char in enumerate(piece.text, start))


def _jq_patterns(program: String) -> Iterator[String]:
    for found in _JQ_TEST.finditer(program.value):
        inner = characters(program.value, *found.span(1), _JQ_STRING)
        places = program.places
        yield String.of(((char, places[start][0], places[end - 1][1]) for char, start, end in inner), "regex")
