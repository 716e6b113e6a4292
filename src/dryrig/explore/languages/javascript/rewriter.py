"""`Rewriter`, which adds probes to a file. It only inserts text, and never a line break.

A probe around a value returns that value, and the hook's own operators and calls stay in place. So the order of
evaluation, `this` and short circuits are as they were. runtime/probes.cjs has the probes.
"""

from __future__ import annotations

import json
import re

from tree_sitter import Node

from dryrig.explore.languages.javascript.syntax import (
    Parsed,
    arguments,
    bare,
    callee,
    children,
    line_of,
    string_value,
    text_of,
    tree,
)

TESTING_METHODS = frozenset(
    [
        "includes",
        "indexOf",
        "lastIndexOf",
        "startsWith",
        "endsWith",
        "match",
        "matchAll",
        "search",
        "replace",
        "replaceAll",
        "split",
        "test",
        "has",
        "get",
    ]
)
COMPARISONS = frozenset({"===", "!==", "==", "!=", "<", ">", "<=", ">=", "in"})
_GLOB_FUNCTIONS = frozenset({"minimatch", "matchesGlob", "isMatch"})  # Each takes a path, then its patterns.
_LITERALS = frozenset({"string", "number", "true", "false", "null", "undefined"})
_TESTS = frozenset({"if_statement", "switch_statement"})
_LOOPS = ("for_statement", "for_in_statement", "while_statement", "do_statement")
# These are hoisted or erased, so they do not run where they stand.
_DECLARATIONS = frozenset(
    [
        "function_declaration",
        "generator_function_declaration",
        "function_signature",
        "import_statement",
        "import_alias",
        "type_alias_declaration",
        "interface_declaration",
        "ambient_declaration",
        "empty_statement",
        "hash_bang_line",
    ]
)
# A function is hoisted, also in a cycle of imports, and at the end it is clear of the shebang and the directives.
# Without the runtime, as in a child with a cleaned environment, each probe only returns its value.
_FOOTER = (
    "\n;function $dryrig(){return $dryrig.probes??=globalThis.$dryrigProbes?.(%s,%s)??new Proxy({},{get:()=>v=>v})}\n"
)
_CONSTANT_NAME = re.compile(r"(\w+\.)*[A-Z][A-Z\d_]+|[A-Z]\w*\.\w+")
# Of two insertions around the same text, the one of the lower layer is outside.
_BRACES, _STATEMENT, _VALUE, _INNER = range(4)


class Rewriter:
    """Give `visit` each node whose type is in `KINDS`, outer ones first."""

    KINDS = (
        *("program", "statement_block", "switch_statement", "if_statement", *_LOOPS, "catch_clause"),
        *("binary_expression", "unary_expression", "ternary_expression", "call_expression", "subscript_expression"),
        *("assignment_expression", "variable_declarator"),
    )

    def __init__(self, parsed: Parsed) -> None:
        self.statements: set[int] = set()
        self.conditions: dict[int, range] = {}
        self._parsed = parsed
        self._insertions: list[tuple[int, int, int, int, str]] = []
        self._bodies: set[int] = set()  # The ids of the blocks that their parents have dealt with.
        self._tables: set[str] = set()

    def visit(self, node: Node) -> None:
        getattr(self, "_loop" if node.type in _LOOPS else f"_{node.type}")(node)

    def text(self, path: str, source: bytes) -> str | None:
        """Return `source` with its probes, or None if that would not parse."""
        self._insertions.sort()
        footer = _FOOTER % (json.dumps(path), json.dumps(self._parsed.bundled))
        if tree(self._inserted(self._parsed.source) + footer.encode(), self._parsed.is_typescript).has_error:
            return None
        return self._inserted(source).decode() + footer

    def _inserted(self, source: bytes) -> bytes:
        pieces: list[bytes] = []
        done = 0
        for position, _, _, _, text in self._insertions:
            pieces += (source[done:position], text.encode())
            done = position
        return b"".join([*pieces, source[done:]])

    def _surround(self, node: Node, before: str, after: str, layer: int) -> None:
        start, end = node.start_byte, _end(node) if layer == _BRACES else node.end_byte
        self._insertions.append((start, 1, -node.end_byte if layer > _STATEMENT else -(2**62), layer, before))
        if after:
            self._insertions.append((end, 0, -start, -layer, after))

    def _probe(self, node: Node, name: str, *more: object, layer: int = _VALUE) -> None:
        if node.type not in ("spread_element", "sequence_expression", "private_property_identifier"):
            self._surround(node, f" $dryrig().{name}(", "".join(f",{item}" for item in more) + ")", layer)

    def _statements(self, nodes: list[Node], is_conditional: bool, condition: Node | None = None) -> None:
        is_prologue = True
        for node in nodes:
            is_prologue = node.type == "hash_bang_line" or (is_prologue and _is_directive(node))
            if is_prologue or not _runs(node):
                continue
            line = line_of(node)
            probe = "decision" if is_conditional or node.type in _TESTS else "statement"
            self._surround(node, f" $dryrig().{probe}({line});", "", _STATEMENT)
            self.statements.add(line)
            if condition:
                self.conditions.setdefault(line, range(line_of(condition), condition.end_point[0] + 2))
                condition = None

    def _body(self, body: Node | None, condition: Node | None, is_conditional: bool = True) -> None:
        if body and body.type == "statement_block":
            self._bodies.add(body.id)
            self._statements(children(body), is_conditional, condition)
        elif body and _runs(body):
            self._surround(body, "{", "}", _BRACES)
            self._statements([body], is_conditional, condition)

    def _program(self, node: Node) -> None:
        self._statements(children(node), is_conditional=False)

    def _statement_block(self, node: Node) -> None:
        if node.id not in self._bodies and not (self._parsed.is_typescript and _is_declared(node)):
            self._program(node)

    def _if_statement(self, node: Node) -> None:
        condition = node.child_by_field_name("condition")
        self._truthy(condition)
        self._body(node.child_by_field_name("consequence"), condition)
        for body in children(node.child_by_field_name("alternative")):
            self._body(body, condition)

    def _loop(self, node: Node) -> None:
        condition = node.child_by_field_name("condition")
        self._truthy(condition)
        self._body(node.child_by_field_name("body"), condition or node.child_by_field_name("right"), False)

    def _switch_statement(self, node: Node) -> None:
        subject, literals = children(node.child_by_field_name("value"))[0], []
        for case in children(node.child_by_field_name("body")):
            value = case.child_by_field_name("value")
            self._statements([part for part in children(case) if part != value], True, value or subject)
            if value and (text := string_value(value)) is not None:
                literals.append(json.dumps(text))
            elif value:
                self._probe(value, "right", line_of(value), subject.start_byte, '"==="')
        self._probe(subject, "left", subject.start_byte, layer=_INNER)
        self._probe(subject, "cases", line_of(subject), f"[{','.join(literals)}]")

    def _catch_clause(self, node: Node) -> None:
        body, parameter = children(node)[-1], node.child_by_field_name("parameter")
        if not parameter:
            self._surround(body, "($dryrigError)", "", _BRACES)
        name = text_of(parameter) if parameter and parameter.type == "identifier" else "$dryrigError"
        probe = f"$dryrig().caught({name},{line_of(node)});"
        if parameter and parameter.type != "identifier":
            # `catch ({message}) {...}` becomes `catch (e) {probe; try {throw e} catch ({message}) {...}}`.
            self._surround(node, f"catch({name}){{{probe}try{{throw {name}}}", "}", _BRACES)
        else:
            self._insertions.append((body.start_byte + 1, 0, 0, 0, probe))
        self._body(body, None)

    def _truthy(self, node: Node | None) -> None:
        node = node and bare(node)
        if not node:
            return
        if node.type == "binary_expression" and _operator(node) in ("&&", "||", "??"):
            # Its left side is tested wherever it stands.
            self._truthy(node.child_by_field_name("right"))
        elif node.type in ("identifier", "member_expression", "subscript_expression") or (
            node.type == "call_expression" and callee(node)[1] in ("trim", "toLowerCase")
        ):
            self._probe(node, "truthy", line_of(node))

    def _ternary_expression(self, node: Node) -> None:
        self._truthy(node.child_by_field_name("condition"))

    def _unary_expression(self, node: Node) -> None:
        if _operator(node) == "!":
            self._truthy(node.child_by_field_name("argument"))

    def _binary_expression(self, node: Node) -> None:
        sign, left, right = _operator(node), node.child_by_field_name("left"), node.child_by_field_name("right")
        if not left or not right:
            return
        if sign in ("&&", "||", "??"):
            self._truthy(left)
            if sign != "&&" and right.type == "object" and not right.named_child_count:
                self._probe(right, "fallback")
        elif sign in COMPARISONS and not _is_idiom(left) and not _is_idiom(right):
            is_mirrored = sign != "in" and _constancy(left) > _constancy(right)
            # Each operator has a slot for its left side, since the right side may make comparisons of its own.
            self._probe(left, "left", right.start_byte)
            self._probe(right, "right", line_of(node), right.start_byte, f'"{sign}"', int(is_mirrored))

    def _call_expression(self, node: Node) -> None:
        (receiver, name), given = callee(node), arguments(node)
        if not given:
            return
        line = line_of(given[0])
        if name in _GLOB_FUNCTIONS and len(given) > 1:
            self._probe(given[0], "left", given[1].start_byte)
            self._probe(given[1], "right", line, given[1].start_byte, '"glob"')
        elif receiver is None:
            if name == "import" and not _is_type(node):
                self._probe(node, "imported", line, layer=_INNER)
                self._probe(given[0], "specifier")
        elif name in TESTING_METHODS:
            self._probe(given[0], "argument", line, int(given[0].type == "string"))
        elif name == "exec" and receiver.type in ("regex", "identifier"):
            self._probe(given[0], "exec", line, text_of(receiver))
        elif name == "catch":
            self._probe(given[0], "handler", line)
        elif name == "hasOwnProperty" and self._is_table(receiver):
            self._probe(given[0], "key", line, text_of(receiver))
        elif name in ("hasOwn", "call") and len(given) == 2 and self._is_table(given[0]):
            self._probe(given[1], "key", line, text_of(given[0]))

    def _is_table(self, node: Node) -> bool:
        return node.type == "identifier" and (text_of(node) in self._tables or text_of(node).isupper())

    def _variable_declarator(self, node: Node) -> None:
        value = node.child_by_field_name("value")
        value = value and bare(value)
        if value and value.type == "call_expression" and callee(value)[1] == "freeze":
            value = next(iter(arguments(value)), None)
        if value and value.type == "object" and value.named_child_count:
            self._tables.add(text_of(node.child_by_field_name("name")))

    def _subscript_expression(self, node: Node) -> None:
        table, index = node.child_by_field_name("object"), node.child_by_field_name("index")
        if table and index and index.type not in _LITERALS and self._is_table(table):
            self._probe(index, "key", line_of(index), text_of(table))

    def _assignment_expression(self, node: Node) -> None:
        value = node.child_by_field_name("right")
        if value and text_of(node.child_by_field_name("left")) == "process.exitCode":
            self._probe(value, "status", line_of(node))


def _operator(node: Node) -> str:
    operator = node.child_by_field_name("operator")
    return operator.type if operator else ""


def _is_idiom(side: Node) -> bool:
    """Return whether a comparison is about the code, not its input. Bun knows `require.main === module` by its form."""
    return _operator(side) == "typeof" or (side.type == "member_expression" and side.text == b"require.main")


def _constancy(node: Node) -> int:
    """Return how evident it is that an expression is a constant."""
    if node.type in _LITERALS or node.type == "template_string":
        return 2
    return int(node.type in ("identifier", "member_expression") and bool(_CONSTANT_NAME.fullmatch(text_of(node))))


def _is_directive(statement: Node) -> bool:
    return statement.type == "expression_statement" and statement.children[0].type == "string"


def _is_type(call: Node) -> bool:
    """Return whether an `import()` names a TypeScript type, as in `typeof import("fs")`."""
    parent = call.parent
    while parent and parent.type == "member_expression":
        parent = parent.parent
    return bool(parent and ("type" in parent.type or parent.type in ("as_expression", "satisfies_expression")))


def _is_declared(node: Node) -> bool:
    """Return whether a block only describes types, as in `declare module "m" {...}`."""
    parent = node.parent
    while parent and parent.type in ("module", "internal_module", "statement_block", "expression_statement"):
        parent = parent.parent
    return bool(parent and parent.type == "ambient_declaration")


def _runs(statement: Node) -> bool:
    if statement.type == "export_statement":
        inner = statement.child_by_field_name("declaration") or statement.child_by_field_name("value")
        return bool(inner) and _runs(inner or statement)
    return statement.type not in _DECLARATIONS


def _end(node: Node) -> int:
    """Return where a statement's code ends. One without a semicolon may include the comment after it."""
    while node.child_count:
        node = next(child for child in reversed(node.children) if not child.is_extra)
    return node.end_byte
