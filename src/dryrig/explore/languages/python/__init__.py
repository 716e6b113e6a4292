"""Python, in files and in inline programs.

The hook's own interpreter rewrites each syntax tree as it loads it, so any version's syntax works, and the files stay
as they are but for a line that loads the instrument where PYTHONPATH does not.
"""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from importlib import resources

from dryrig.explore.languages.python import syntax
from dryrig.explore.languages.python.runtime.rewriter import BOOTSTRAP
from dryrig.explore.script import Outline, Script, Token, Tracing

_MAY_LOSE_PATH = re.compile(
    r"""PYTHONPATH|(?i:py|executable)[\w.}]*["',]*\s+(?:["']?-\w+["',]*\s+)*["']?-[a-zA-Z]*[IES]"""
)


def needing_copies(scripts: Iterable[Script]) -> list[Script]:
    """Leave out the Python files, unless a script may start them without PYTHONPATH. A linter would see the copies."""
    scripts = list(scripts)
    if any(_may_lose_path(script.text) for script in scripts):
        return scripts
    return [script for script in scripts if script.language.name != Python.name]


@functools.lru_cache(maxsize=1024)
def _may_lose_path(text: str) -> bool:
    return bool(_MAY_LOSE_PATH.search(text))


class Python:
    """The `Language` of Python scripts."""

    name = "python"

    def claims(self, path: str, first_line: str) -> bool:
        if first_line.startswith("#!") and re.search(r"\b(python|pypy)[\d.]*\b|\buv run\b", first_line):
            return True
        return path.endswith(".py")

    def parse(self, path: str, text: str) -> Script:
        code = syntax.Code(text)
        constants, references = tuple(code.constants()), tuple(dict.fromkeys(code.references()))
        outline = Outline(code.statements(), code.conditions())
        return Script(path, text, self, constants, references, code.exits(), lambda: outline)

    def tokens(self, script: Script) -> Iterator[Token]:
        return syntax.tokens(script.text)

    def rewrite(self, script: Script) -> str | None:
        offset = syntax.bootstrap_offset(script.text)
        return None if offset is None else f"{script.text[:offset]}{BOOTSTRAP}{script.text[offset:]}"

    def tools(self) -> Mapping[str, str]:
        files = (resources.files(__name__) / "runtime").iterdir()
        texts = {file.name: file.read_text("utf-8") for file in files if file.name.endswith(".py")}
        # The folder on PYTHONPATH holds nothing that could hide a module of the hook's.
        site = {"python/site/sitecustomize.py": texts.pop("sitecustomize.py")}
        return site | {f"python/runtime/{name}": text for name, text in texts.items()}

    def environment(self, tracing: Tracing, env: Mapping[str, str]) -> Iterable[tuple[str, str]]:
        site = f"{tracing.tools}/python/site"
        yield "PYTHONPATH", os.pathsep.join(filter(None, (site, env.get("PYTHONPATH"))))
        start = f"{site}/sitecustomize.py"
        yield (
            "DRYRIG_TRACE_PYTHON",
            f"__file__ = {start!r}\nwith open(__file__) as file: code = file.read()\nexec(code)",
        )
