"""`JavaScript`, the `Language` of hooks that Node, tsx or Bun runs."""

from __future__ import annotations

import functools
import importlib.resources
import re
from collections.abc import Iterator, Mapping

from dryrig.explore.languages.javascript import syntax
from dryrig.explore.languages.javascript.facts import Facts
from dryrig.explore.languages.javascript.rewriter import Rewriter
from dryrig.explore.languages.trees import tree_tokens
from dryrig.explore.script import Outline, Script, Token, Tracing

_TYPESCRIPT = (".ts", ".mts", ".cts")
_SHEBANG = re.compile(r"#!.*\b(node|nodejs|bun|tsx|ts-node)\b")
_ROLES = dict.fromkeys(("function_declaration", "class_declaration", "method_definition"), "header")
_ROLES |= dict.fromkeys(("else_clause", "catch_clause", "switch_case", "switch_default"), "header")
_ROLES |= {"string_fragment": "string", "regex_pattern": "string", "number": "number"}
_ROLES |= dict.fromkeys(("type_annotation", "interface_declaration", "type_alias_declaration", *";,'\"()"), "layout")


class JavaScript:
    """JavaScript and TypeScript. Files are rewritten with probes, and a preloaded runtime wraps the built-ins."""

    name = "javascript"

    def claims(self, path: str, first_line: str) -> bool:
        return path.endswith((".js", ".mjs", ".cjs", *_TYPESCRIPT)) or bool(_SHEBANG.match(first_line))

    def parse(self, path: str, text: str) -> Script:
        facts = Facts()
        for node in syntax.find(parse_file(path, text), Facts.KINDS):
            facts.visit(node)
        constants = tuple(facts.constants)
        return Script(path, text, self, constants, facts.references, facts.exits, lambda: _instrument(path, text)[0])

    def tokens(self, script: Script) -> Iterator[Token]:
        parsed = parse_file(script.path, script.text)
        return tree_tokens(parsed.root, lambda node: (node.text or b"").decode(errors="replace"), _ROLES)

    def rewrite(self, script: Script) -> str | None:
        return _instrument(script.path, script.text)[1]

    def tools(self) -> Mapping[str, str]:
        folder = importlib.resources.files(__package__) / "runtime"
        return {f"node/{file.name}": file.read_text(encoding="utf-8") for file in folder.iterdir()}

    def environment(self, tracing: Tracing, env: Mapping[str, str]) -> Iterator[tuple[str, str]]:
        preload = f"{tracing.tools}/node/preload.cjs"
        escaped = preload.replace(" ", "\\ ")
        yield "NODE_OPTIONS", f'--require "{preload}" {env.get("NODE_OPTIONS", "")}'.rstrip()
        yield "BUN_OPTIONS", f"--preload={escaped} {env.get('BUN_OPTIONS', '')}".rstrip()
        # The probes have no types.
        yield "TS_NODE_TRANSPILE_ONLY", "true"


def parse_file(path: str, text: str) -> syntax.Parsed:
    is_typescript = path.endswith(_TYPESCRIPT) or bool(re.match(r"#!.*\b(bun|tsx|ts-node)\b", text))
    return syntax.parse(text.encode(errors="replace"), is_typescript)


@functools.lru_cache(maxsize=1024)
def _instrument(path: str, text: str) -> tuple[Outline, str | None]:
    parsed = parse_file(path, text)
    rewriter, rewritten = Rewriter(parsed), None
    # A byte that was not UTF-8 could not be written back.
    if not parsed.root.has_error and "\ufffd" not in text and "$dryrig" not in text:
        for node in syntax.find(parsed, Rewriter.KINDS):
            rewriter.visit(node)
        rewritten = rewriter.text(path, text.encode(errors="replace"))
    return Outline(frozenset(rewriter.statements if rewritten else ()), rewriter.conditions), rewritten
