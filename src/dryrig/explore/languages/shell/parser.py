"""Finds the constants, exits and conditions of a shell script."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tree_sitter import Node

from dryrig.explore.languages.shell import filters, jq, jq_syntax, patterns, syntax, tests, words
from dryrig.explore.languages.shell.jq_syntax import Tree
from dryrig.explore.languages.shell.syntax import Code, Command
from dryrig.explore.script import Constant


class Facts:
    """What can be read from a script without running it, in the terms of `Script`."""

    def __init__(self, code: Code) -> None:
        self.constants: list[Constant] = []
        self.exits: dict[int, int] = {}
        self.conditions: dict[int, range] = {}
        self._add(code)

    def _add(self, code: Code) -> None:
        for node in syntax.descendants(code.root):
            line = code.line(node.start_byte)
            if node.type == "command":
                self._add_command(Command(code, node), line)
            elif node.type == "test_command":
                self.constants += _tested(line, [code.text[start:end] for start, end in syntax.test_words(code, node)])
            elif node.type == "case_item":
                self.constants += [c for word in syntax.case_patterns(code, node) for c in _pattern(line, word)]
            elif node.type in ("variable_assignment", "for_statement", "array"):
                values = node.named_children if node.type == "array" else node.children_by_field_name("value")
                for value in values:
                    if value.type not in ("array", "comment"):
                        text, is_member = words.value(code.source(value)), node.type != "variable_assignment"
                        self.constants += _texts(code.line(value.start_byte), text, is_tested=is_member)
            elif node.type == "heredoc_body":
                self.constants += _texts(line, code.source(node))
            self._add_conditions(code, node)

    def _add_command(self, command: Command, line: int) -> None:
        program, arguments = command.program, command.arguments
        is_main_return = program == "return" and syntax.function_of(command.code, command.node) == "main"
        if (program == "exit" or is_main_return) and re.fullmatch("[0-9]{1,3}", "".join(arguments)):
            # Of several on one line, a refusal matters most.
            self.exits[line] = max(int(arguments[0]), self.exits.get(line, 0))
        elif command.inline_script:
            self._add(command.inline_script)
        elif program == "test":
            self.constants += _tested(line, [command.code.source(word) for word in command.nodes[1:]])
        elif searcher := filters.parse(program, arguments):
            known = [regex for regex in searcher.regexes() if words.UNKNOWN not in regex]
            self.constants += [Constant(line, regex, "regex", is_tested=True) for regex in known]
            if program == "jq":
                self.constants += _jq_constants(line, jq_syntax.parse("".join(searcher.scripts)) or ())
                self.constants += [c for text in searcher.options.get("arg", [])[1::2] for c in _texts(line, text)]
        elif program not in (".", "source", "set"):
            self.constants += [c for word in arguments if not word.startswith("-") for c in _texts(line, word)]

    def _add_conditions(self, code: Code, node: Node) -> None:
        def add(block: list[Node], first: Node, last: Node) -> None:
            if block:
                self.conditions.setdefault(code.line(block[0].start_byte), code.lines(first, last))

        if node.type in ("if_statement", "elif_clause"):
            then = next((child.start_byte for child in node.children if child.type == "then"), node.end_byte)
            condition = [child for child in syntax.statements(node) if child.start_byte < then] or [node]
            add(syntax.statements(node)[len(condition) :], condition[0], condition[-1])
            is_if = node.type == "if_statement"
            clauses = [child for child in node.named_children if child.type.endswith("_clause")]
            following = next(iter(clauses), None) if is_if else node.next_named_sibling
            add(syntax.statements(following) if following else [], condition[0], condition[-1])
        elif node.type == "case_item" and (values := node.children_by_field_name("value")):
            add(syntax.statements(node), values[0], values[-1])
        elif node.type in ("while_statement", "for_statement") and (body := node.child_by_field_name("body")):
            add(syntax.statements(body), node, body.prev_named_sibling or body)
        elif node.type == "list" and len(sides := node.named_children) > 1:
            add(syntax.statements(sides[-1]) if sides[-1].type == "compound_statement" else sides[-1:], node, sides[0])


def _texts(line: int, text: str, *, is_tested: bool = False) -> list[Constant]:
    return [Constant(line, part, is_tested=is_tested) for part in text.split(words.UNKNOWN) if part.strip()]


def _pattern(line: int, word: str) -> list[Constant]:
    pieces = words.split(word)
    if any(piece.is_expansion for piece in pieces):
        return []
    operator, pattern = patterns.glob_of(pieces)
    if operator in ("glob", "regex"):
        return [] if pattern == "*" else [Constant(line, pattern, operator, is_tested=True)]
    if operator == "equals":
        return _texts(line, pattern, is_tested=True)
    glob = re.sub(r"[*?\[]", r"[\g<0>]", pattern)
    return [Constant(line, {"prefix": f"{glob}*", "suffix": f"*{glob}"}.get(operator, f"*{glob}*"), "glob", True)]


def _tested(line: int, tokens: list[str]) -> Iterator[Constant]:
    for operator, left, right, *_ in tests.split(tokens):
        if operator in tests.EQUALITIES:
            yield from (*_pattern(line, tokens[left]), *_pattern(line, tokens[right]))
        elif operator != "=~":
            yield from _texts(line, words.value(tokens[right or left]))
        elif words.UNKNOWN not in words.value(tokens[right]):
            yield Constant(line, patterns.regex_of(words.split(tokens[right])), "regex", is_tested=True)


def _jq_constants(line: int, tree: Tree, *, is_tested: bool = False) -> Iterator[Constant]:
    match tree:
        case ("literal", str(text)):
            yield from _texts(line, text, is_tested=is_tested)
        case ("call", name, ("literal", str(pattern)), *_) if name in jq.REGEX_TESTS:
            yield Constant(line, patterns.to_python(pattern, "perl"), "regex", is_tested=True)
        case ("index", holder, _):
            yield from _jq_constants(line, holder)
        case (_, *parts):
            is_test = bool(parts) and parts[0] in ("==", "!=", "IN", *jq.TEXT_TESTS)
            for part in parts:
                if isinstance(part, tuple):
                    yield from _jq_constants(line, part, is_tested=is_test or (is_tested and parts[0] == ","))
