"""The code that a script evidently loads: what it imports, requires or sources by a path that reading can follow."""

import ast
import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

from dryrig.agents.command_lines import script_position
from dryrig.core.shell_words import simple_commands
from dryrig.sandbox.trees import read_regular_file

_MAX_BYTES = 2**19
_JS_LOAD = re.compile(
    r"""^(?:(?:import|export|\})[^\n'"]*?\bfrom|import"""
    r"""|(?:(?:const|let|var|\})[^\n=(]*= *)?(?:await +import|require)\() *"""
    r"""(?:['"](?P<name>[^'"\n]+)['"]"""
    r"""|(?:path\.)?(?:join|resolve)\(__dirname(?P<parts>(?:, *['"][^'"\n]+['"])+))""",
    re.MULTILINE,
)
JS_ENDINGS = ("", ".js", ".cjs", ".mjs", ".ts", ".json", "/index.js", "/index.ts")
_SHELL_VARIABLE = re.compile(r"\$\{(\w+)(?:\[0\])?(?::?-[^{}]*)?(%/\*)?\}|\$(\w+)")
_SHELL_FOLDER = re.compile(
    r"\$\((dirname|realpath|readlink -f|cd)(?: -[-P])* (/[^\s()$]*)(?:[^()$]*(?:&&|;) *pwd[^()]*)?\)"
)
_CONDITIONAL = re.compile(r"\|\||&&|^(?:if|elif|while|for|case|test|\[+) ")


class Load(NamedTuple):
    """A file that exists, and the line that loads it. The path is as the script reaches it, through any link."""

    path: Path
    line: int
    is_certain: bool = True  # False if the script may not get there, or catches the failure.
    is_by_name: bool = False  # The path leaves the plugin's folder, and comes back by that folder's name.


def code_loaded_by(script: Path, root: Path, variable: str) -> list[Load]:
    """Return what a script loads directly. The environment's `variable` names the plugin's folder, `root`."""
    text = text_of(script)
    kind = script.suffix or text[:100].partition("\n")[0]
    if re.search(r"\.py$|python|\buv\b", kind):
        return list(_PythonScript(script, root, variable).loads(text))
    if re.search(r"\.[cm]?[jt]s$|node|bun", kind):
        return list(_javascript(script, root, text))
    return (
        list(_shell(text, root, {"0": script, "BASH_SOURCE": script, variable: root}))
        if re.search(r"sh\b", kind)
        else []
    )


def packages_loaded_by(script: Path) -> Iterator[tuple[str, int]]:
    """Yield each package that a JavaScript file imports, or module of Node's own, with its line."""
    text = text_of(script) if script.suffix in (".js", ".cjs", ".mjs") else ""
    for found in _JS_LOAD.finditer(text):
        if package := re.match(r"(?:@[\w.-]+/)?\w[\w.-]*(?=/|$)", found["name"] or ""):
            yield package[0], text.count("\n", 0, found.start()) + 1


def text_of(script: Path) -> str:
    return (read_regular_file(os.path.realpath(script), _MAX_BYTES) or "") if os.path.isfile(script) else ""


def _existing(path: str | Path, root: Path, line: int, endings: tuple[str, ...] = ("",)) -> list[Load]:
    files = [Path(os.path.normpath(f"{path}{ending}")) for ending in endings]
    leaves = os.path.normpath(str(path).removeprefix(f"{root}/")).startswith("..")
    return [
        Load(file, line, is_by_name=leaves and file.is_relative_to(root)) for file in files if os.path.isfile(file)
    ][:1]


def _javascript(script: Path, root: Path, text: str) -> Iterator[Load]:
    for found in _JS_LOAD.finditer(text):
        if not (found["name"] or ".").startswith(".") or found[0].startswith(("import type", "export type")):
            continue
        parts = [found["name"]] if found["name"] else re.findall(r"""['"]/?([^'"]+)['"]""", found["parts"])
        yield from _existing(script.parent.joinpath(*parts), root, text.count("\n", 0, found.start()) + 1, JS_ENDINGS)


def _shell(text: str, root: Path, paths: dict[str, Path]) -> Iterator[Load]:
    # Paths are percent-encoded here, so that quotes do not matter.
    values = {name: quote(str(path)) for name, path in paths.items()}

    def value_of(found: re.Match[str]) -> str:
        value = values.get(found[1] or found[3])
        return found[0] if value is None else os.path.dirname(value) if found[2] else value

    for number, written in enumerate(text.split("\n"), 1):
        line, before = written[:1000].replace('"', ""), ""
        while "$" in line and line != before and len(line) < 5000:
            before, line = line, _SHELL_VARIABLE.sub(value_of, line)
            line = _SHELL_FOLDER.sub(
                lambda it: os.path.dirname(it[2]) if it[1] == "dirname" else os.path.normpath(it[2]), line
            )
        if assigned := re.fullmatch(r"\s*(?:export |readonly )?(\w+)=(.*)", line):
            values.pop(assigned[1], None)
            # What is assigned inside a branch may or may not replace the earlier value.
            if re.fullmatch(r"/[^\s$]*", assigned[2]) and not line[0].isspace():
                values[assigned[1]] = assigned[2]
        elif "$" in written and not line[:1].isspace() and not line.startswith("#") and not _CONDITIONAL.search(line):
            for words in simple_commands(line):
                position = script_position(words)
                if position is not None and words[position].startswith("/") and words[position] not in written:
                    yield from _existing(unquote(words[position]), root, number)


class _PythonScript:
    """Follows the statements that build paths, extend `sys.path` and import."""

    def __init__(self, script: Path, root: Path, variable: str) -> None:
        self._script, self._root, self._variable = script, root, variable
        self._values: dict[str, Path | None] = {"__file__": script}
        self._folders = [script.parent]

    def loads(self, text: str) -> Iterator[Load]:
        try:
            with warnings.catch_warnings(action="ignore"):
                statements = ast.parse(text).body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return
        # What only a type checker imports is not loaded.
        run = (top for top in statements if not (isinstance(top, ast.If) and "TYPE_CHECKING" in ast.unparse(top.test)))
        nested = (node for top in run for node in ast.walk(top) if isinstance(node, ast.stmt))
        for node in sorted(nested, key=lambda node: node.lineno):
            for load in self._run(node):
                # Users may install a package that has its own project file, and a script may alias its own folder.
                is_published = any(os.path.isfile(up / "pyproject.toml") for up in load.path.parents[1:3])
                is_certain = node.col_offset == 0 and not (is_published and not load.path.is_relative_to(self._root))
                yield load._replace(is_certain=is_certain, is_by_name=load.is_by_name and "sys.modules" not in text)

    def _run(self, node: ast.stmt) -> list[Load]:
        match node:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                self._values[name] = self._path(value)
            case ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Attribute(attr="path")), args=[*_, last])):
                self._folders += filter(None, [self._path(last)])
                # Once it is installed, the script finds its own copy of a module that is also outside.
                self._folders.sort(key=lambda folder: not folder.is_relative_to(self._root))
            case ast.Import(names=names):
                return [
                    load for name in names for load in python_module(self._folders, self._root, name.name, node.lineno)
                ]
            case ast.ImportFrom(module=module, names=names, level=level):
                homes = [self._script.parent.joinpath(*[".."] * (level - 1))] if level else self._folders
                modules = (module or "", *(f"{module or ''}.{name.name}" for name in names))
                return [load for name in modules for load in python_module(homes, self._root, name, node.lineno)]
        return []

    def _path(self, node: ast.expr) -> Path | None:
        """Return the value of an expression that builds a path from the script's own or from the plugin's folder."""
        path: Path | None = None
        match node:
            case ast.Name(id=name):
                path = self._values.get(name)
            case ast.Attribute(value=inner, attr="parent"):
                path = self._joined(inner, [ast.Constant("..")])
            case ast.Subscript(value=ast.Attribute(value=inner, attr="parents"), slice=ast.Constant(value=int(up))):
                path = self._joined(inner, [ast.Constant("..")] * min(up + 1, 50))
            case ast.BinOp(left=left, op=ast.Div() | ast.Add(), right=right):
                path = self._joined(left, [right])
            case (
                ast.Call(args=[ast.Constant(value=self._variable), *_])
                | ast.Subscript(slice=ast.Constant(value=self._variable))
            ):
                path = self._root
            case ast.Call(func=ast.Attribute(value=inner, attr="resolve" | "absolute" | "joinpath"), args=rest):
                path = self._joined(inner, rest)
            case ast.Call(func=ast.Attribute(attr=name) | ast.Name(id=name), args=[first, *rest]):
                if name in ("dirname", "join", "abspath", "realpath", "normpath", "Path", "str", "fspath"):
                    path = self._joined(first, [ast.Constant("..")] if name == "dirname" else rest)
        return path

    def _joined(self, start: ast.expr, rest: list[ast.expr]) -> Path | None:
        parts = [str(part.value).lstrip("/") for part in rest if isinstance(part, ast.Constant)]
        path = self._path(start)
        return Path(os.path.normpath(path.joinpath(*parts))) if path and len(parts) == len(rest) else None


def python_module(folders: list[Path], root: Path, name: str, line: int = 1) -> list[Load]:
    """Return the file of a module in the first of the folders that has it."""
    for folder in folders if name else ():
        for load in _existing(folder.joinpath(*name.split(".")), root, line, (".py", "/__init__.py")):
            return [load._replace(is_by_name=load.path.is_relative_to(root) and not folder.is_relative_to(root))]
    return []
