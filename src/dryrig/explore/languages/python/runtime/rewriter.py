"""Rewrites a syntax tree so that it reports to a Probe. Every node keeps its position, so tracebacks stay the same.

The host's parser uses the same definition of a statement.
"""

from __future__ import annotations

import _ast
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

# Node types differ between versions of Python, so they go by name.
_UNCOUNTED = ("FunctionDef", "AsyncFunctionDef", "ClassDef", "Try", "TryStar", "Global", "Nonlocal")
_UNTOUCHED_FIELDS = ("annotation", "returns", "type_params", "pattern", "ctx", "op", "ops")
_POSITION = ("lineno", "col_offset", "end_lineno", "end_col_offset")
_SEARCHES = ("search", "match", "fullmatch")
_LOAD = _ast.Load()
# What the host adds to a script, to load the instrument in an interpreter that ignores or has lost PYTHONPATH.
BOOTSTRAP = ';exec(__import__("os").environ.get("DRYRIG_TRACE_PYTHON", ""), {"names": globals()})'


def kind_of(node: Any) -> str:
    return type(node).__name__


def name_of(node: Any) -> str:
    """Return the last name in `a` or `a.b`, or ""."""
    return str(getattr(node, "id", None) or getattr(node, "attr", ""))


def is_counted(statement: Any) -> bool:
    """Return whether a statement is one of those that "lines reached" counts."""
    kind = kind_of(statement)
    if kind == "Expr":
        return kind_of(statement.value) != "Constant"
    return kind not in _UNCOUNTED and (kind != "ImportFrom" or statement.module != "__future__")


def is_main_guard(node: Any) -> bool:
    return kind_of(node) == "If" and name_of(getattr(node.test, "left", None)) == "__name__"


def compile_rewritten(source: str | bytes, probe: str) -> CodeType:
    source = source.replace(BOOTSTRAP, "") if isinstance(source, str) else source.replace(BOOTSTRAP.encode(), b"")
    tree: Any = compile(source, "<hook>", "exec", _ast.PyCF_ONLY_AST, dont_inherit=True)
    _Rewriter(probe).children(tree, False)
    return compile(tree, "<hook>", "exec", dont_inherit=True)


def _at(origin: Any, node: Any) -> Any:
    for name in _POSITION:
        setattr(node, name, getattr(origin, name))
    return node


def _constancy(node: Any) -> int:
    """Return how evidently an expression is a constant."""
    kind = kind_of(node)
    if kind in ("Tuple", "List", "Set"):
        return max(map(_constancy, node.elts), default=2)
    if kind == "UnaryOp":
        return _constancy(node.operand)
    return 2 if kind in ("Constant", "Dict") else int(name_of(node).isupper())


def _pattern_tests(pattern: Any, keys: tuple[Any, ...]) -> list[tuple[tuple[Any, ...], Any]]:
    """Return what `documents.case` takes."""
    kind = kind_of(pattern)
    if kind == "MatchValue" and kind_of(pattern.value) == "Constant":
        return [(keys, pattern.value.value)]
    if kind == "MatchSingleton":
        return [(keys, pattern.value)]
    if kind == "MatchAs" and pattern.pattern:
        return _pattern_tests(pattern.pattern, keys)
    tests: list[tuple[tuple[Any, ...], Any]] = []
    for index, part in enumerate(pattern.patterns if kind in ("MatchOr", "MatchSequence", "MatchMapping") else ()):
        if kind == "MatchOr":
            tests += _pattern_tests(part, keys)
        elif kind_of(part) == "MatchStar":
            break
        elif kind == "MatchSequence":
            tests += _pattern_tests(part, (*keys, index))
        elif kind_of(pattern.keys[index]) == "Constant":
            path = (*keys, pattern.keys[index].value)
            tests += _pattern_tests(part, path) or [(path, ...)]
    return tests


class _Rewriter:
    """A method that is named after a type of node gets it with its children rewritten, and returns its replacement."""

    def __init__(self, probe: str) -> None:
        self.placeholder = probe
        self.match_names: set[str] = set()  # Variables that hold the result of a search, which was recorded.

    def probe(self, origin: Any, method: str, *arguments: Any) -> Any:
        """Return a call of a method of the Probe, at the position of `origin`."""
        nodes: list[Any] = [
            item if isinstance(item, _ast.AST) else _at(origin, _ast.Constant(item)) for item in arguments
        ]
        function = _at(origin, _ast.Attribute(_at(origin, _ast.Constant(self.placeholder)), method, _LOAD))
        # The compiler gives the call of a method the line on which its name ends.
        function.end_lineno, function.end_col_offset = function.lineno, function.col_offset
        return _at(origin, _ast.Call(function, nodes, []))

    def statement(self, origin: Any, method: str, *arguments: Any) -> Any:
        return _at(origin, _ast.Expr(self.probe(origin, method, *arguments)))

    def children(self, node: Any, is_conditional: bool) -> None:
        kind = kind_of(node)
        if kind in ("FunctionDef", "AsyncFunctionDef"):
            is_conditional = False
        elif kind in ("If", "ExceptHandler", "match_case") and not is_main_guard(node):
            is_conditional = True
        for field in node._fields:
            value: Any = getattr(node, field, None)
            if field in _UNTOUCHED_FIELDS or (field == "test" and is_main_guard(node)):
                continue
            if field == "ifs":
                node.ifs = [self.test(test) for test in value]
            elif field in ("test", "guard") and value:
                setattr(node, field, self.test(value))
            elif type(value) is not list:
                setattr(node, field, self.visit(value, is_conditional))
            elif value and isinstance(value[0], _ast.stmt):
                setattr(node, field, self.block(value, is_conditional))
            else:
                value[:] = [self.visit(item, is_conditional) for item in value]

    def visit(self, node: Any, is_conditional: bool = False) -> Any:
        kind = kind_of(node)
        if not isinstance(node, _ast.AST) or kind in ("Name", "Constant", "TypeAlias"):
            return node
        if kind in ("Compare", "BoolOp", "UnaryOp", "Assign", "NamedExpr"):
            return getattr(self, f"enter_{kind}")(node)
        self.children(node, is_conditional)
        leave = getattr(self, f"leave_{kind}", None)
        return leave(node) if leave else node

    def block(self, statements: list[Any], is_conditional: bool) -> list[Any]:
        result = []
        for node in statements:
            kind = kind_of(node)
            if is_counted(node):
                decides = is_conditional or (kind in ("If", "Match") and not is_main_guard(node))
                result.append(self.statement(node, "reached", node.lineno, decides))
            result.append(self.visit(node, is_conditional))
            if kind == "Import" or (kind == "ImportFrom" and not node.level and is_counted(node)):
                names = [node.module] if kind == "ImportFrom" else [alias.name for alias in node.names]
                result += [self.statement(node, "imported", node.lineno, name.partition(".")[0]) for name in names]
        return result

    def test(self, node: Any) -> Any:
        """Rewrite an expression whose truth is tested."""
        kind = kind_of(node)
        if kind == "BoolOp":
            node.values = [self.test(value) for value in node.values]
            return node
        if kind in ("Compare", "UnaryOp", "Constant"):
            return self.visit(node)
        value = node.value if kind == "NamedExpr" else node
        if kind_of(value) == "Call":
            may_be_flag = name_of(value.func) in ("get", "getenv", "pop", "bool")
        else:
            may_be_flag = name_of(value) not in self.match_names
        return self.probe(node, "truth", node.lineno, self.visit(node), may_be_flag)

    def enter_Assign(self, node: Any) -> Any:
        if kind_of(node.value) == "Call" and name_of(node.value.func) in _SEARCHES:
            self.match_names.update(filter(None, map(name_of, getattr(node, "targets", None) or [node.target])))
        self.children(node, False)
        return node

    enter_NamedExpr = enter_Assign

    def enter_UnaryOp(self, node: Any) -> Any:
        node.operand = self.test(node.operand) if kind_of(node.op) == "Not" else self.visit(node.operand)
        return node

    def enter_BoolOp(self, node: Any) -> Any:
        *tests, last = node.values
        is_default = kind_of(last) == "Dict" and not last.keys
        last = self.probe(last, "default", tests[-1].lineno, last) if is_default else self.visit(last)
        node.values = [*map(self.test, tests), last]
        return node

    def enter_Compare(self, node: Any) -> Any:
        operands = [node.left, *node.comparators]
        ranks = [_constancy(operand) for operand in operands]
        # The middle of `a < b < c` is evaluated twice below, which only a variable or its length is sure to allow.
        is_safe = all(_is_repeatable(operand) for operand in operands[1:-1])
        is_match = name_of(node.left) in self.match_names
        self.children(node, False)
        if not is_safe or is_match:
            return node
        operands, parts = [node.left, *node.comparators], []
        for index, operator in enumerate(map(kind_of, node.ops)):
            pair, lean = operands[index : index + 2], ranks[index + 1] - ranks[index]
            if operator not in ("In", "NotIn"):
                parts.append(self.probe(node, "compare", node.lineno, *pair, operator, lean))
                continue
            part = self.probe(node, "contains", node.lineno, *pair, lean)
            parts.append(part if operator == "In" else _at(node, _ast.UnaryOp(_ast.Not(), part)))
        return parts[0] if len(parts) == 1 else _at(node, _ast.BoolOp(_ast.And(), parts))

    def leave_BinOp(self, node: Any) -> Any:
        return (
            self.probe(node, "intersect", node.lineno, node.left, node.right) if kind_of(node.op) == "BitAnd" else node
        )

    def leave_Call(self, node: Any) -> Any:
        function, line = node.func, node.lineno
        key = getattr(node.args[0], "value", None) if node.args else None
        if kind_of(function) == "Attribute":
            if function.attr == "get" and type(key) is str:
                function.value = self.probe(function.value, "holder", line, function.value, key)
            is_starred = "Starred" in map(kind_of, node.args) or not all(word.arg for word in node.keywords)
            if function.end_lineno != line and sys.version_info >= (3, 11) and not is_starred:
                # Python would have placed the call at the method's name, and no longer sees a method.
                node.lineno, node.col_offset = function.end_lineno, max(function.end_col_offset - len(function.attr), 0)
        node.func = self.probe(function, "call", line, function, type(key) is str)
        return node

    def leave_Subscript(self, node: Any) -> Any:
        key = node.slice.value if kind_of(node.slice) == "Index" else node.slice
        is_constant = kind_of(key) == "Constant"
        if kind_of(node.ctx) != "Load" or kind_of(key) in ("Slice", "ExtSlice", "Tuple", "Starred", "UnaryOp"):
            return node
        if is_constant and type(key.value) is not str:
            return node
        return self.probe(node, "item", node.lineno, node.value, key, is_constant)

    def leave_For(self, node: Any) -> Any:
        if name_of(node.iter) == "stdin":
            node.iter = self.probe(node.iter, "iterate", node.lineno, node.iter)
        return node

    def leave_Match(self, node: Any) -> Any:
        cases = tuple((case.pattern.lineno, tuple(_pattern_tests(case.pattern, ()))) for case in node.cases)
        node.subject = self.probe(node.subject, "match", node.lineno, node.subject, cases)
        return node

    def leave_ExceptHandler(self, node: Any) -> Any:
        node.body.insert(0, self.statement(node.body[0], "caught", True))
        return node

    def leave_Try(self, node: Any) -> Any:
        if node.finalbody:
            node.finalbody.insert(0, self.statement(node.finalbody[0], "caught", False))
        return node

    def leave_With(self, node: Any) -> Any:
        node.items.append(_ast.withitem(_at(node, _ast.Constant(self.placeholder)), None))
        return node


def _is_repeatable(node: Any) -> bool:
    if kind_of(node) == "Call" and name_of(node.func) == "len" and len(node.args) == 1:
        node = node.args[0]
    return kind_of(node) == "Name"
