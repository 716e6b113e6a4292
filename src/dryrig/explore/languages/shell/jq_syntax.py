"""Parses a jq filter into nested tuples, each of which starts with its kind."""

from __future__ import annotations

import functools
import json
import re
from typing import Any

Tree = tuple[Any, ...]
_TOKEN = re.compile(
    r"(?:\s|#[^\n]*)*(\.\.|\.[A-Za-z_]\w*|[$@]?[A-Za-z_]\w*(?:::\w+)?|\d+(?:\.\d+)?|//=?|[=!<>|+*/%-]=|\S|\Z)", re.ASCII
)
_STRING_PART = re.compile(r'(?:[^\\"]|\\[^(])*', re.DOTALL)
# The operators, from the loosest to the tightest.
_LEVELS = ("|", ",", "//", "= |= += -= *= /= %= //=", "or", "and", "== != < <= > >=", "+ -", "* / %")
_PRECEDENCE = {operator: level for level, operators in enumerate(_LEVELS) for operator in operators.split()}
_LITERALS = {"true": True, "false": False, "null": None}
IDENTITY: Tree = ("call", ".")


@functools.lru_cache(1024)
def parse(text: str) -> Tree | None:
    """Return None for a filter that is invalid, or uses syntax that is not known here."""
    try:
        return _Parser(text).enclosed("")
    except (ValueError, RecursionError):
        return None


class _Parser:
    def __init__(self, text: str) -> None:
        self._text, self._at = text, 0

    def _peek(self) -> str:
        found = _TOKEN.match(self._text, self._at)
        return found[1] if found else ""

    def _next(self) -> str:
        found = _TOKEN.match(self._text, self._at)
        self._at = found.end() if found else len(self._text)
        return found[1] if found else ""

    def _accept(self, token: str) -> bool:
        return self._peek() == token and self._next() == token

    def _expect(self, token: str) -> None:
        if not self._accept(token):
            raise ValueError(token)

    def enclosed(self, closer: str) -> Tree:
        tree = self._expression()
        self._expect(closer)
        return tree

    def _expression(self, level: int = 0) -> Tree:
        tree = self._postfix()
        if self._accept("as"):
            return ("bind", tree, self._variable("|"), self._expression())
        while _PRECEDENCE.get(self._peek(), -1) >= level:
            operator = self._next()
            tree = ("binary", operator, tree, self._expression(_PRECEDENCE[operator] + (operator != "|")))
        return tree

    def _variable(self, closer: str) -> str:
        name = self._next()
        self._expect(closer)
        return name

    def _postfix(self) -> Tree:
        tree = self._term()
        while True:
            token = self._peek()
            if re.fullmatch(r"\.\w+", token):
                tree = ("index", tree, ("literal", self._next()[1:]))
            elif self._accept("."):
                tree = ("index", tree, self._term()) if self._peek() == '"' else tree
            elif self._accept("["):
                tree = self._subscript(tree)
            elif not self._accept("?"):
                return tree

    def _subscript(self, tree: Tree) -> Tree:
        if self._accept("]"):
            return ("each", tree)
        key = ("literal", None) if self._peek() == ":" else self._expression()
        if self._accept(":"):
            return ("slice", tree, key, ("literal", None) if self._accept("]") else self.enclosed("]"))
        self._expect("]")
        return ("index", tree, key)

    def _term(self) -> Tree:
        if re.fullmatch(r"\.\w+", self._peek()):
            return IDENTITY
        match token := self._next():
            case ".":
                return ("index", IDENTITY, self._term()) if self._peek() == '"' else IDENTITY
            case '"':
                return self._string()
            case "(":
                return self.enclosed(")")
            case "[":
                return ("array", ("call", "empty") if self._accept("]") else self.enclosed("]"))
            case "{":
                return self._object()
            case "-":
                return ("binary", "-", ("literal", 0), self._postfix())
            case "if":
                return self._conditional()
            case "try":
                body = self._postfix()
                if self._accept("catch"):
                    self._postfix()
                return body
            case "reduce" | "foreach":
                source = self._postfix()
                self._expect("as")
                return ("unknown", ("bind", source, self._variable("("), ("unknown", *self._arguments())))
            case "def":
                name = self._next()
                parameters = self._arguments() if self._accept("(") else []
                self._expect(":")
                return ("define", name, [each[1] for each in parameters], self.enclosed(";"), self._expression())
        if token in _LITERALS or token[:1].isdigit():
            return ("literal", json.loads(token))
        if not re.match(r"[$@]?\w|\.\.", token):
            raise ValueError(token)
        if token.startswith("@") and self._peek() == '"':
            return self._term()
        return ("call", token, *(self._arguments() if self._accept("(") else ()))

    def _arguments(self) -> list[Tree]:
        arguments = [self._expression()]
        while self._accept(";"):
            arguments.append(self._expression())
        self._expect(")")
        return arguments

    def _conditional(self) -> Tree:
        condition, body = self.enclosed("then"), self._expression()
        if self._accept("elif"):
            return ("if", condition, body, self._conditional())
        other = self._expression() if self._accept("else") else IDENTITY
        self._expect("end")
        return ("if", condition, body, other)

    def _string(self) -> Tree:
        parts: list[Tree] = []
        while found := _STRING_PART.match(self._text, self._at):
            parts.append(("literal", json.loads(f'"{found[0]}"', strict=False)))
            self._at = found.end() + 1
            if not self._text.startswith("\\(", found.end()):
                break
            self._at += 1
            parts.append(self.enclosed(")"))
        return parts[0] if len(parts) == 1 else ("unknown", *parts)

    def _object(self) -> Tree:
        parts: list[Tree] = []
        while not self._accept("}"):
            key = self._term() if self._peek() in ('"', "(") else ("literal", self._next())
            if self._accept(":"):
                value = self._expression(_PRECEDENCE["//"])
                while self._accept("|"):
                    value = ("binary", "|", value, self._expression(_PRECEDENCE["//"]))
                parts += [key, value]
            elif not str(key[1]).startswith("$"):
                parts.append(("index", IDENTITY, key))
            if self._peek() != "}":
                self._expect(",")
        return ("unknown", *parts)
