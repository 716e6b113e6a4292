"""Bash and POSIX sh, in files and on a hook's command line."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from importlib import resources

from dryrig.explore.languages.shell.parser import Facts
from dryrig.explore.languages.shell.references import references
from dryrig.explore.languages.shell.rewriter import Rewriter
from dryrig.explore.languages.shell.sites import Site
from dryrig.explore.languages.shell.syntax import Code
from dryrig.explore.languages.trees import tree_tokens
from dryrig.explore.observation import MAX_REPEATS
from dryrig.explore.script import Outline, Script, Token, Tracing

# The sites of every script that was rewritten. A site's name comes from its script's path and text.
SITES: dict[str, Site] = {}
_PARSE_SECONDS = 10
_RUNTIME = "shell/runtime.sh"
_ROLES = dict.fromkeys(("function_definition", "else_clause", "case_item"), "header") | {"number": "number"}
_ROLES |= dict.fromkeys(("string_content", "raw_string", "ansi_c_string", "heredoc_body", "regex"), "string")


class Shell:
    """The `Language` of shell scripts."""

    name = "shell"

    def __init__(self) -> None:
        self._rewritten: dict[tuple[str, str], str] = {}

    def claims(self, path: str, first_line: str) -> bool:
        if first_line.startswith("#!"):
            return bool(re.search(r"[/ ](ba|da)?sh\b", first_line))
        # A file that is both a batch file and a shell script starts with a colon.
        return path.endswith((".sh", ".bash")) or (path.endswith(".cmd") and first_line.startswith(":"))

    def parse(self, path: str, text: str) -> Script:
        code = Code(text)
        try:
            facts, rewriter = Facts(code), Rewriter(path, code)
            named = tuple(dict.fromkeys(references(code, os.path.dirname(path))))
        except RecursionError:
            return Script(path, text, self, (), (), {}, lambda: Outline(frozenset(), {}))
        SITES.update(rewriter.sites)
        self._rewritten[path, text] = rewriter.text()
        constants = tuple(dict.fromkeys(facts.constants))
        outline = Outline(rewriter.statements, facts.conditions)
        return Script(path, text, self, constants, named, facts.exits, lambda: outline)

    def tokens(self, script: Script) -> Iterator[Token]:
        code = Code(script.text)
        return tree_tokens(code.root, code.source, _ROLES)

    def rewrite(self, script: Script) -> str | None:
        text = self._rewritten.get((script.path, script.text))
        if not text or re.search("[\r\0\ufffd]", script.text):
            return None
        # The grammar is not the shell's own, so the shell has the last word on both.
        return text if is_valid(script.text) and is_valid(text) else None

    def tools(self) -> Mapping[str, str]:
        text = resources.files(__name__).joinpath("runtime.sh").read_text(encoding="utf-8")
        return {_RUNTIME: text.replace("MAX_REPEATS", str(MAX_REPEATS))}

    def environment(self, tracing: Tracing, env: Mapping[str, str]) -> Iterable[tuple[str, str]]:
        yield "DRYRIG_TRACE_SHELL", f"{tracing.tools}/{_RUNTIME}"
        # An instrumented function may be exported to a bash that runs no instrumented file.
        if "BASH_ENV" not in env:
            yield "BASH_ENV", f"{tracing.tools}/{_RUNTIME}"


def is_valid(text: str) -> bool:
    """Return whether bash can parse a script. With -n it runs nothing."""
    argv = [shutil.which("bash") or "/bin/sh", "-n"]
    source, env = text.encode(errors="replace"), {"BASHOPTS": "extglob"}
    try:
        subprocess.run(argv, input=source, env=env, capture_output=True, check=True, timeout=_PARSE_SECONDS)
    except subprocess.SubprocessError:
        return False
    return True
