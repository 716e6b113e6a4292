"""Bash and POSIX sh, in files and on a hook's command line."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping

from dryrig.explore.languages.shell.references import references
from dryrig.explore.languages.shell.syntax import Code
from dryrig.explore.script import Script, Tracing


class Shell:
    """The `Language` of shell scripts."""

    name = "shell"

    def claims(self, path: str, first_line: str) -> bool:
        if first_line.startswith("#!"):
            return bool(re.search(r"[/ ](ba|da)?sh\b", first_line))
        # A file that is both a batch file and a shell script starts with a colon.
        return path.endswith((".sh", ".bash")) or (path.endswith(".cmd") and first_line.startswith(":"))

    def parse(self, path: str, text: str) -> Script:
        found = tuple(dict.fromkeys(references(Code(text), os.path.dirname(path))))
        return Script(path, text, self, frozenset(), (), found, {}, {})

    def rewrite(self, script: Script) -> str | None:
        return None

    def tools(self) -> Mapping[str, str]:
        return {}

    def environment(self, tracing: Tracing, env: Mapping[str, str]) -> Iterable[tuple[str, str]]:
        return ()
