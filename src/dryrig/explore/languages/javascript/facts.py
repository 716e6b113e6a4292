"""`Facts`, which collects a file's constants, the files that it refers to, and its exits."""

from __future__ import annotations

import contextlib
import posixpath
import re

from tree_sitter import Node

from dryrig.agents.hooks import js_regex
from dryrig.explore.languages.javascript.rewriter import COMPARISONS, TESTING_METHODS
from dryrig.explore.languages.javascript.syntax import (
    arguments,
    bare,
    callee,
    children,
    line_of,
    string_value,
    text_of,
    unescaped,
)
from dryrig.explore.observation import MAX_TEXT
from dryrig.explore.script import Constant

_SCRIPT_PATH = re.compile(r"(?<![\w.@/-])/?((?:[\w.@-]+/)*[\w.@-]+\.(?:[cm]?[jt]s|py|sh|bash))(?![\w./-])")
_STARTERS = frozenset({"child_process", "worker_threads", "execa", "bun", "zx"})


class Facts:
    """Give `visit` each node whose type is in `KINDS`, outer ones first."""

    KINDS = (
        *("string", "template_string", "regex", "import_statement", "export_statement", "function_declaration"),
        *("call_expression", "new_expression", "binary_expression", "array", "switch_case"),
        *("assignment_expression", "return_statement"),
    )

    def __init__(self) -> None:
        self.constants: list[Constant] = []
        self._imported: list[str] = []
        self._named: list[str] = []  # Texts that look like the path of a script.
        self._can_start = False
        self.exits: dict[int, int] = {}
        # The ids of literals that their parents have explained.
        self._tested: set[int] = set()
        self._skipped: set[int] = set()
        self._main: Node | None = None

    def visit(self, node: Node) -> None:
        getattr(self, f"_{node.type}")(node)

    @property
    def references(self) -> tuple[str, ...]:
        # In a file that starts nothing, "vite.config.js" is only a name, such as that of a file to protect.
        return tuple(dict.fromkeys(self._imported + self._named if self._can_start else self._imported))

    def _string(self, node: Node) -> None:
        if node.id not in self._skipped:
            self._text(node, unescaped(text_of(node)[1:-1]))

    def _template_string(self, node: Node) -> None:
        pieces = [""]
        for part in node.named_children:
            if part.type == "template_substitution":
                pieces.append("")
            else:
                pieces[-1] += text_of(part)
        for piece in pieces if node.id not in self._skipped else ():
            self._text(node, unescaped(piece))

    def _text(self, node: Node, text: str) -> None:
        if text and text != "use strict":
            self.constants.append(Constant(line_of(node), text[:MAX_TEXT], "text", node.id in self._tested))
        # A message that only mentions a script is not a way to start it.
        if "." in text and text.count(" ") < 4:
            self._named += _SCRIPT_PATH.findall(text[:MAX_TEXT])

    def _regex(self, node: Node) -> None:
        self._pattern(node, text_of(node.child_by_field_name("pattern")), text_of(node.child_by_field_name("flags")))

    def _pattern(self, node: Node, source: str, flags: str) -> None:
        with contextlib.suppress(js_regex.UnsupportedRegex):
            self.constants.append(Constant(line_of(node), js_regex.translate(source, flags), "regex", True))

    def _new_expression(self, node: Node) -> None:
        given = arguments(node)
        if given and text_of(node.child_by_field_name("constructor")) == "RegExp" and (text := string_value(given[0])):
            self._skipped.add(given[0].id)
            self._pattern(node, text, (string_value(given[1]) or "") if given[1:] else "")

    def _import_statement(self, node: Node) -> None:
        if source := node.child_by_field_name("source"):
            self._skipped.add(source.id)
            if node.children[1].type != "type":
                self._module(string_value(source) or "")

    _export_statement = _import_statement

    def _module(self, name: str) -> None:
        """Add the files that Node, tsx or Bun could load for a name."""
        self._can_start |= name.removeprefix("node:") in _STARTERS
        if name.startswith("."):
            stem, suffix = posixpath.splitext(name)
            if suffix in (".js", ".mjs", ".cjs"):
                self._imported += (name, stem + suffix.replace("j", "t"))
            else:
                self._imported += (name + end for end in ("", ".js", ".ts", "/index.js", "/index.ts"))

    def _call_expression(self, node: Node) -> None:
        (receiver, name), given = callee(node), arguments(node)
        if name == "exit" and (receiver is None or text_of(receiver) == "process"):
            self._exit(node, given[0] if given else None)
        elif not given:
            return
        elif name in TESTING_METHODS:
            self._tested.add(given[0].id)
        elif name in ("require", "import") and (module := string_value(given[0])):
            self._skipped.add(given[0].id)
            self._module(module)
        elif name in ("require", "import") or (name.startswith("spawn") and text_of(receiver) == "Bun"):
            self._can_start = True
        elif name in ("join", "resolve") and len(given) > 2:
            # In `join(folder, "lib", "guard.js")`, the folder is most likely the file's own or the root.
            path = "/".join(string_value(part) or "\0" for part in given).rpartition("\0/")[2]
            self._named += _SCRIPT_PATH.findall(path)

    def _binary_expression(self, node: Node) -> None:
        if node.child_count == 3 and node.children[1].type in COMPARISONS:
            is_type = any(
                side.type == "unary_expression" and side.children[0].type == "typeof" for side in node.children
            )
            (self._skipped if is_type else self._tested).update(side.id for side in node.named_children)

    def _array(self, node: Node) -> None:
        self._tested.update(item.id for item in node.named_children)

    def _switch_case(self, node: Node) -> None:
        self._tested.update(value.id for value in children(node)[:1])

    def _assignment_expression(self, node: Node) -> None:
        if text_of(node.child_by_field_name("left")) == "process.exitCode":
            self._exit(node, node.child_by_field_name("right"))

    def _function_declaration(self, node: Node) -> None:
        if text_of(node.child_by_field_name("name")) == "main":
            self._main = node

    def _return_statement(self, node: Node) -> None:
        if self._main and node.end_byte <= self._main.end_byte and (values := children(node)):
            function = node.parent
            while function and "function" not in function.type and function.type != "method_definition":
                function = function.parent
            if function == self._main:
                self._exit(node, values[0])

    def _exit(self, node: Node, status: Node | None) -> None:
        digits = text_of(bare(status)) if status else "0"
        if re.fullmatch(r"[0-9]{1,3}", digits):
            self.exits[line_of(node)] = int(digits)
