"""What can be read from Python code without running it."""

from __future__ import annotations

import ast
import functools
import os
import re
import sys
import threading
import warnings
from collections.abc import Iterator
from typing import Literal

from dryrig.explore.languages.python.runtime.rewriter import is_counted, is_main_guard, name_of
from dryrig.explore.script import Constant, Token

_MAX_REPAIRS, _MAX_REPAIRED_BYTES = 40, 2**22
_EXITS = ("exit", "_exit", "quit", "SystemExit")
_REGEX_CALLS = ("compile", "search", "match", "fullmatch", "findall", "finditer", "split", "sub", "subn")
_GLOB_CALLS = {"fnmatch": 1, "fnmatchcase": 1, "glob": 0, "iglob": 0, "rglob": 0, "full_match": 0}
_TEST_CALLS = ("startswith", "endswith", "find", "rfind", "index", "count")
_SCRIPT_NAME = re.compile(r"[\w./-]*\w\.(?:py|sh|bash|[cm]?[jt]s)\b")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_HEADERS = (*_FUNCTIONS, ast.ClassDef, ast.Try, ast.ExceptHandler, ast.match_case)
# Python 3.11 raises SystemError if two threads build a tree at once.
_PARSING = threading.Lock()
_Kind = Literal["text", "regex", "glob"]


def parse(text: str) -> ast.Module | int:
    """Return the tree, or the line of the first error."""
    try:
        with _PARSING, warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except SyntaxError as error:
        return error.lineno or 0
    except (ValueError, RecursionError, MemoryError):
        return 0


@functools.lru_cache(maxsize=8)
def _tree(text: str) -> tuple[ast.Module, bool]:
    """Return a tree, and whether it is exact. A line that is wrong, or too new for this Python, gets a stand-in."""
    result = parse(text := text.removeprefix("\ufeff"))
    if isinstance(result, ast.Module):
        return result, True
    lines = re.split(r"\r\n?|\n", text)
    for _ in range(min(_MAX_REPAIRS, _MAX_REPAIRED_BYTES // (4 * len(text)))):
        if not 0 < result <= len(lines):
            break
        attempts = []
        for line in _stand_ins(lines[result - 1]):
            outcome = parse("\n".join([*lines[: result - 1], line, *lines[result:]]))
            if isinstance(outcome, ast.Module):
                return outcome, False
            attempts.append((outcome, line))
        later, lines[result - 1] = max(attempts, key=lambda attempt: attempt[0])
        if later == result:
            break
        result = later
    return ast.Module([], []), False


def _stand_ins(line: str) -> list[str]:
    indent = line[: len(line) - len(line.lstrip())]
    header = re.sub(r"\b((?:def|class) \w+)\[.*?\](?=[(:])", r"\1", line)
    header = re.sub(r"^(\s*except\*?) [^(].*,.*:", r"\1 Exception:", header)
    header = re.sub(r"""\b[tf]r?(["']).*\1""", "_", header)
    return [header, *(f"{indent}{code}" for code in ("pass", "if _:", "_,"))]


def is_valid(text: str) -> bool:
    return _tree(text)[1]


def bootstrap_offset(text: str) -> int | None:
    """Return where a statement can be added to a main script before it has done anything, if there is such a place."""
    tree, is_exact = _tree(text)
    is_plain_text = not re.search("[\r\ufeff\ufffd]", text)
    is_main = any(
        is_main_guard(node) or (isinstance(node, ast.Expr | ast.If) and is_counted(node)) for node in tree.body
    )
    if not (is_exact and is_plain_text and is_main):
        return None
    anchor: ast.stmt | None = None
    for node in tree.body:
        if isinstance(node, ast.Expr | ast.ImportFrom) and not is_counted(node):
            anchor = node
            continue
        if anchor is None and isinstance(node, ast.Import | ast.ImportFrom):
            names = [node.module or ""] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
            anchor = node if sys.stdlib_module_names.issuperset(names) else None
        break
    if anchor is None or anchor.end_lineno is None:
        return None
    *before, line = text.split("\n", anchor.end_lineno)[: anchor.end_lineno]
    return sum(len(other) + 1 for other in before) + len(line.encode()[: anchor.end_col_offset].decode())


def tokens(text: str) -> Iterator[Token]:
    """Yield the nodes of a file, but for its docstrings and annotations."""
    pending: list[tuple[object, int, int]] = [(node, 0, 1) for node in reversed(_tree(text)[0].body)]
    while pending:
        node, depth, line = pending.pop()
        line = getattr(node.pattern if isinstance(node, ast.match_case) else node, "lineno", line)
        children: list[object] = []
        if isinstance(node, ast.Constant):
            roles: dict[type, Literal["string", "number"]] = {str: "string", int: "number", float: "number"}
            yield Token(depth, line, str(node.value), roles.get(type(node.value), "syntax"))
        elif isinstance(node, tuple):
            yield Token(depth, node[1][0].lineno, node[0], "header")
            children = node[1]
        elif not isinstance(node, ast.AST):
            yield Token(depth, line, str(node))
        elif not (isinstance(node, ast.Expr) and not is_counted(node)):
            yield Token(depth, line, type(node).__name__, "header" if isinstance(node, _HEADERS) else "syntax")
            for name, value in ast.iter_fields(node):
                if name in ("orelse", "finalbody") and isinstance(value, list):
                    children += [(name, value)] if value else []
                elif name not in ("annotation", "returns", "ctx", "kind") and value is not None:
                    children += value if isinstance(value, list) else [value]
        pending += ((child, depth + 1, line) for child in reversed(children))


class Code:
    """One file."""

    def __init__(self, text: str) -> None:
        self.tree = _tree(text)[0]
        self.nodes = list(ast.walk(self.tree))
        self.all_statements = [node for node in self.nodes if isinstance(node, ast.stmt)]
        self.calls = [node for node in self.nodes if isinstance(node, ast.Call)]

    def statements(self) -> frozenset[int]:
        checks = [node for node in self.all_statements if name_of(getattr(node, "test", None)) == "TYPE_CHECKING"]
        never_run = {inner for node in checks for child in getattr(node, "body", ()) for inner in ast.walk(child)}
        return frozenset(node.lineno for node in self.all_statements if is_counted(node) and node not in never_run)

    def conditions(self) -> dict[int, range]:
        found: dict[int, range] = {}
        for node in self.nodes:
            if isinstance(node, ast.If | ast.While) and not is_main_guard(node):
                blocks, start, end = [node.body, node.orelse], node.lineno, node.test.end_lineno
            elif isinstance(node, ast.For | ast.AsyncFor):
                blocks, start, end = [node.body], node.lineno, node.iter.end_lineno
            elif isinstance(node, ast.ExceptHandler):
                blocks, start, end = [node.body], node.lineno, node.lineno
            elif isinstance(node, ast.match_case):
                blocks, start, end = [node.body], node.pattern.lineno, (node.guard or node.pattern).end_lineno
            else:
                continue
            found |= {line: range(start, (end or start) + 1) for line in map(_first_line, blocks) if line}
        return found

    def exits(self) -> dict[int, int]:
        numbers = {
            name_of(node.targets[0]): node.value
            for node in self.tree.body
            if isinstance(node, ast.Assign) and name_of(node.targets[0]).isupper()
        }
        calls = [call for call in self.calls if name_of(call.func) in _EXITS]
        values = [(call.lineno, call.args[0] if call.args else None) for call in calls]
        mains = {"main", *(name_of(value.func) for _, value in values if isinstance(value, ast.Call))}
        for function in self.tree.body:
            if isinstance(function, _FUNCTIONS) and function.name in mains:
                returns = [node for node in _own_nodes(function) if isinstance(node, ast.Return) and node.value]
                values += [
                    (node.lineno, node.value) for node in returns if type(getattr(node.value, "value", 0)) is not str
                ]
        found = {}
        for line, value in values:
            value = numbers.get(value.id, value) if isinstance(value, ast.Name) else value
            if value is None or isinstance(value, ast.Constant):
                status = getattr(value, "value", None)
                found[line] = int(status or 0) if isinstance(status, int | None) else 1
        return found

    def constants(self) -> Iterator[Constant]:
        kinds: dict[ast.AST, _Kind] = {}
        tested: set[ast.AST] = set()
        skipped: set[ast.AST] = set()
        for node in self.nodes:
            if isinstance(node, ast.Expr) and not is_counted(node):
                skipped.add(node.value)
            elif isinstance(node, ast.If) and is_main_guard(node):
                skipped.update(ast.walk(node.test))
            elif isinstance(node, ast.Compare | ast.List | ast.Tuple | ast.Set | ast.MatchValue):
                tested.update(ast.iter_child_nodes(node))
        for call in self.calls:
            name, owner = name_of(call.func), name_of(getattr(call.func, "value", None))
            if name in _REGEX_CALLS and owner.lstrip("_") in ("re", "regex"):
                kinds |= dict.fromkeys(call.args[:1], "regex")
            elif name in _GLOB_CALLS:
                kinds |= dict.fromkeys(call.args[_GLOB_CALLS[name] :][:1], "glob")
            elif name in _TEST_CALLS:
                tested.update(call.args[:1])
        for node in sorted(self._strings, key=lambda node: (node.lineno, node.col_offset)):
            if node not in skipped:
                # A table of patterns is only compiled later, but its backslashes give it away.
                kind = kinds.get(
                    node, "regex" if re.search(r"\\[sSbwd.]|\.[*+]\W|\(\?[:i=!]", str(node.value)) else "text"
                )
                yield Constant(node.lineno, str(node.value), kind, node in tested or node in kinds)

    @functools.cached_property
    def _strings(self) -> list[ast.Constant]:
        return [
            node for node in self.nodes if isinstance(node, ast.Constant) and type(node.value) is str and node.value
        ]

    def references(self) -> Iterator[str]:
        # Scripts often add a folder that is above or beside their own to sys.path.
        added = [call for call in self.calls if name_of(getattr(call.func, "value", None)) == "path"]
        moves_path = any(name_of(call.func) in ("insert", "append") for call in added)
        names = {str(node.value) for node in self._strings if re.fullmatch(r"[\w-]+(/[\w-]+)*", str(node.value))}
        extra = sorted(names & {"lib", "src", "scripts", "hooks", "utils", "core", "shared", "common"})
        bases = ["", "..", *extra, *(f"../{name}" for name in extra)] if moves_path else [""]
        for node in self.all_statements:
            if isinstance(node, ast.Import):
                yield from (path for alias in node.names for path in _module_paths(alias.name, bases))
            elif isinstance(node, ast.ImportFrom):
                above = [os.path.join(".", *[".."] * (node.level - 1))] if node.level else bases
                for name in ("", *(alias.name for alias in node.names)):
                    yield from _module_paths(
                        f"{node.module or ''}.{name}".strip("."), above, is_relative=bool(node.level)
                    )
        docstrings = {node.value for node in self.all_statements if isinstance(node, ast.Expr)}
        for string in self._strings:
            # A script that a sentence mentions is not started.
            if string not in docstrings and len(str(string.value).split()) <= 3:
                yield from (name.lstrip("/") for name in _SCRIPT_NAME.findall(str(string.value)[:300]))


def _module_paths(name: str, bases: list[str], *, is_relative: bool = False) -> Iterator[str]:
    parts = name.split(".")
    if name and (is_relative or parts[0] not in sys.stdlib_module_names):
        for base in bases:
            yield os.path.join(base, *parts) + ".py"
            yield from (os.path.join(base, *parts[: end + 1], "__init__.py") for end in range(len(parts)))


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Yield the statements below a node, but not those of nested functions."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, (*_FUNCTIONS, ast.expr)):
            yield child
            yield from _own_nodes(child)


def _first_line(block: list[ast.stmt]) -> int:
    """Return the first line of a block that a run records, or 0."""
    for node in block:
        if line := node.lineno if is_counted(node) else _first_line(node.body if isinstance(node, ast.Try) else []):
            return line
    return 0
