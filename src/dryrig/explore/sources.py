"""`Sources`, which finds and parses the code of a plugin's hooks, each file once."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from dryrig.core.batch import Batch
from dryrig.explore.languages import LANGUAGES
from dryrig.explore.script import Script
from dryrig.sandbox.trees import read_regular_file

MAX_FILE_BYTES = 4 * 2**20  # A hook may be one bundle with all its packages.
MAX_FILES = 200
_THIRD_PARTY = frozenset({"node_modules", "site-packages", ".git"})


class Sources:
    """The scripts below `root`. It never reads outside that folder, even through a link."""

    def __init__(self, root: Path) -> None:
        self.root = os.path.realpath(root)
        # The runs of all the hooks with these sources read the folder once.
        self.batch = Batch()
        self._scripts: dict[str, Script | None] = {}
        self._command_lines: dict[str, Script] = {}
        self._rewrites: dict[tuple[str, str], str | None] = {}

    def command_line(self, text: str) -> Script:
        if text not in self._command_lines:
            script = next(each for each in LANGUAGES if each.name == "shell").parse("", text)
            if (relative := text.replace(f"{self.root}/", "./")) != text:
                # Some CLIs write the plugin's folder into the command.
                script = script._replace(references=self.command_line(relative).references)
            self._command_lines[text] = script
        return self._command_lines[text]

    def rewritten(self, script: Script) -> str | None:
        """Return a script's instrumented copy, or None if it runs as it is."""
        if (key := (script.path, script.text)) not in self._rewrites:
            self._rewrites[key] = script.language.rewrite(script)
        return self._rewrites[key]

    def script(self, path: str) -> Script | None:
        """Return the file at a relative path, or None if it is not the plugin's own code in a known language."""
        if path not in self._scripts:
            self._scripts[path] = self._parse(path)
        return self._scripts[path]

    def text(self, path: str) -> str:
        """Return the text of a regular file at a relative path, or "" if there is none within the limit."""
        real = os.path.realpath(os.path.join(self.root, path))
        return (read_regular_file(real, MAX_FILE_BYTES) or "") if real.startswith(f"{self.root}/") else ""

    def closure(self, scripts: Iterable[Script]) -> list[Script]:
        """Return `scripts`, and then what they refer to, the nearest first."""
        given = list({script.path: script for script in scripts}.values())
        return [*given, *islice(filter(None, map(self.script, self.paths_from(given))), max(MAX_FILES - len(given), 0))]

    def paths_from(self, scripts: Iterable[Script], without: Iterable[str] = ()) -> Iterator[str]:
        """Yield the files that `scripts` lead to, the nearest first. Each is parsed only when the next is asked for."""
        pending = list(scripts)
        seen = {*without, *(script.path for script in pending)}
        for script in pending:
            for name in script.references:
                for folder in dict.fromkeys((os.path.dirname(script.path), "")):
                    path = os.path.normpath(os.path.join(folder, name))
                    if path not in seen and os.path.isfile(os.path.join(self.root, path)):
                        seen.add(path)
                        yield path
                        pending += filter(None, [self.script(path)])

    def _parse(self, path: str) -> Script | None:
        text = "" if _THIRD_PARTY.intersection(path.split("/")) else self.text(path)
        if not text or "\0" in text:
            return None
        first_line = text[:200].partition("\n")[0]
        return next((language.parse(path, text) for language in LANGUAGES if language.claims(path, first_line)), None)
