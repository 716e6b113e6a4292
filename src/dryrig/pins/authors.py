"""`AuthoredText`, which tells what a plugin's author wrote from what a run computed or took from a private file."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from dryrig.agents.plugin import Hook
from dryrig.core.secrets.redactor import MIN_SECRET_LENGTH, secrets_in
from dryrig.explore.own_files import MAX_FILE_BYTES, ignored_files, named_files, variable_files
from dryrig.explore.sources import Sources
from dryrig.sandbox.trees import read_regular_file

_ESCAPE, _UNICODE = re.compile(r"\\[nrt]"), re.compile(r"\\u([0-9a-fA-F]{4})")
_MIN_PRIVATE_LINE = 4


class AuthoredText:
    """The code of some hooks, and the files that it names. `read` are further files that a run was seen to read."""

    def __init__(self, sources: Sources, hooks: Sequence[Hook], read: Iterable[str] = ()) -> None:
        root = Path(sources.root)
        scripts = sources.closure(sources.command_line(hook.command_text) for hook in hooks[:1])
        for hook in hooks[1:]:
            scripts += sources.closure([sources.command_line(hook.command_text)])
        self.code = "\n".join(dict.fromkeys(script.text for script in scripts))
        paths = {*named_files(self.code, root), *(root / path for path in read)}
        # Built code is ignored too, but its words are the author's.
        paths -= {root / script.path for script in scripts if not os.path.basename(script.path).startswith(".")}
        private = variable_files(root) | ignored_files(root, sorted(paths))
        texts = {path: read_regular_file(path, MAX_FILE_BYTES) or "" for path in sorted(paths | private)}
        self.private_files = {os.path.relpath(path, root) for path in private}
        public = [script.text for script in scripts if script.path not in self.private_files]
        written = "\n".join([*public, *(text for path, text in texts.items() if path not in private)])
        self._public = f"{written}\n{_UNICODE.sub(lambda code: chr(int(code[1], 16)), _ESCAPE.sub(' ', written))}"
        lines = {line.strip() for path in private for line in texts[path].splitlines()}
        self.private_lines = self._unpublished(line for line in lines if len(line) >= _MIN_PRIVATE_LINE)
        values = {value for line in lines for value in re.findall(r"""[^\s"'`=,]+""", line)}
        secrets = secrets_in([[hook.entry, hook.project_env] for hook in hooks])
        self.private_words = self._unpublished(word for word in values if len(word) >= MIN_SECRET_LENGTH)
        self.private_words += sorted(secrets, key=len, reverse=True)

    def _unpublished(self, texts: Iterable[str]) -> list[str]:
        return sorted((text for text in texts if text not in self._public), key=lambda text: (-len(text), text))

    def has(self, text: str) -> bool:
        return text in self._public

    def has_in_context(self, found: re.Match[str], inputs: str) -> bool:
        """Return whether the author, or the case's input, has a match together with the word before or after it."""
        text, start, end = found.string, found.start(), found.end()
        before = re.search(r"\w+[^\w\n]{0,3}\Z", text[max(start - 20, 0) : start])
        after = re.match(r"[^\w\n]{0,3}\w+", text[end : end + 20])
        contexts = [before and before[0] + found[0], after and found[0] + after[0]]
        # A long one is not there by chance.
        contexts = [found[0]] if not any(contexts) or (len(found[0]) >= 8 and found[0] in inputs) else contexts
        return any(context and (context in self._public or context in inputs) for context in contexts)

    def wrote_words_of(self, line: str) -> bool:
        """Return whether a line has two words in a row that are the author's."""
        return any(map(self.has, re.findall(r"(?=\b([^\W\d]{2,} [^\W\d]{2,})\b)", line))) or self.has(line.strip())
