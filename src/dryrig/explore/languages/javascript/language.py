"""`JavaScript`, the `Language` of hooks that Node, tsx or Bun runs."""

from __future__ import annotations

import functools
import importlib.resources
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from dryrig.explore.languages.javascript import syntax
from dryrig.explore.languages.javascript.facts import Facts
from dryrig.explore.languages.javascript.rewriter import Rewriter
from dryrig.explore.script import Constant, Script, Tracing

_TYPESCRIPT = (".ts", ".mts", ".cts")
_SHEBANG = re.compile(r"#!.*\b(node|nodejs|bun|tsx|ts-node)\b")
_KINDS = tuple(dict.fromkeys(Rewriter.KINDS + Facts.KINDS))


class _Analysis(NamedTuple):
    statements: frozenset[int]
    constants: tuple[Constant, ...]
    references: tuple[str, ...]
    exits: dict[int, int]
    conditions: dict[int, range]
    rewritten: str | None


class JavaScript:
    """JavaScript and TypeScript. Files are rewritten with probes, and a preloaded runtime wraps the built-ins."""

    name = "javascript"

    def claims(self, path: str, first_line: str) -> bool:
        return path.endswith((".js", ".mjs", ".cjs", *_TYPESCRIPT)) or bool(_SHEBANG.match(first_line))

    def parse(self, path: str, text: str) -> Script:
        return Script(path, text, self, *_analyze(path, text)[:-1])

    def rewrite(self, script: Script) -> str | None:
        return _analyze(script.path, script.text).rewritten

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


@functools.lru_cache(maxsize=1024)
def _analyze(path: str, text: str) -> _Analysis:
    source = text.encode(errors="replace")
    is_typescript = path.endswith(_TYPESCRIPT) or bool(re.match(r"#!.*\b(bun|tsx|ts-node)\b", text))
    parsed = syntax.parse(source, is_typescript)
    facts, rewriter = Facts(), Rewriter(parsed)
    # A byte that was not UTF-8 could not be written back.
    can_rewrite = not parsed.root.has_error and "\ufffd" not in text and "$dryrig" not in text
    for node in syntax.find(parsed, _KINDS):
        if node.type in Facts.KINDS:
            facts.visit(node)
        if can_rewrite and node.type in Rewriter.KINDS:
            rewriter.visit(node)
    rewritten = rewriter.text(path, source) if can_rewrite else None
    statements = frozenset(rewriter.statements if rewritten else ())
    return _Analysis(statements, tuple(facts.constants), facts.references, facts.exits, rewriter.conditions, rewritten)
