"""Separates the parts of a hook's output that its author wrote from those that vary, such as times, ids and paths."""

from __future__ import annotations

import contextlib
import os
import re
from itertools import pairwise
from pathlib import Path

from dryrig.audit.hooks.source.scripts import MAX_FILE_BYTES, HookSource
from dryrig.core.errors import SetupError
from dryrig.files import git
from dryrig.sandbox.trees import TooManyEntries, read_regular_file, walk

_WORD = re.compile(r"\w+")
_ESCAPE = re.compile(r"\\[nrt]")
# Alone, one of these is more likely to come from the clock, the repository or the machine than from the author.
_VARYING = re.compile(
    r"(?i)(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?|jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?"
    r"|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?|[ap]m|utc"
    r"|main|master|work|head|project|plugins|config|home|tmp|sandbox|linux|.*\d.*"
)
_OPENING, _CLOSING = re.compile(r"(?:(?<!\S)[^\w\s/]+[ \t]*)*\Z"), re.compile(r"[^\w\s/]*")
_MAX_PUNCTUATION = 20
_MAX_FILES, _MAX_ENTRIES = 200, 20_000


class FixedText:
    """The words of a hook's source and of the files that it names, except files that git ignores."""

    def __init__(self, source: HookSource, root: Path) -> None:
        real = Path(os.path.realpath(root))
        files = {path: read_regular_file(path, MAX_FILE_BYTES) or "" for path in _named_files(source, real)}
        files |= {Path(os.path.realpath(file.file)): file.text for file in source.files[1:]}
        ignored = _ignored_files(real, list(files))
        texts = [source.command_line.text, *(text for path, text in files.items() if path not in ignored)]
        self._public = "\n".join(texts)
        self._private = [line for path in ignored for line in files[path].splitlines() if line.strip()]
        words = [_WORD.findall(form) for text in texts for form in {text, _unescaped(text)}]
        self._pairs = {pair for text in words for pair in pairwise(text)}
        self._words = {word for text in words for word in text if not _VARYING.fullmatch(word)}

    def is_private(self, text: str) -> bool:
        """Return whether an input was mined from an ignored file, which is in no clone and may hold a secret."""
        return any((line in text or text in line) and line not in self._public for line in self._private)

    def parts_of(self, text: str, hook_input: str = "", *, only_phrases: bool = False) -> list[str]:
        """Return the spans of `text` that the author wrote, or that repeat the hook's input.

        With `only_phrases`, a word counts only beside its neighbour in the source, since it may be there by chance.
        """
        words = list(_WORD.finditer(text))
        known = set(_WORD.findall(hook_input))
        if not only_phrases:
            known |= self._words
        is_fixed = [word[0] in known for word in words]
        for index, (first, second) in enumerate(pairwise(words)):
            if (first[0], second[0]) in self._pairs:
                is_fixed[index] = is_fixed[index + 1] = True
        spans: list[list[int]] = []
        for index, word in enumerate(words):
            if is_fixed[index] and index and is_fixed[index - 1]:
                spans[-1][1] = word.end()
            elif is_fixed[index]:
                spans.append([word.start(), word.end()])
        return [_with_punctuation(text, start, end) for start, end in spans]


def _unescaped(text: str) -> str:
    """Resolve escapes, as JSON and string literals do."""
    return re.sub(r"\\u([0-9a-fA-F]{4})", lambda code: chr(int(code[1], 16)), _ESCAPE.sub(" ", text))


def _with_punctuation(text: str, start: int, end: int) -> str:
    opening = _OPENING.search(text, max(start - _MAX_PUNCTUATION, 0), start)
    closing = _CLOSING.match(text, end)
    return text[opening.start() if opening else start : closing.end() if closing else end]


def _named_files(source: HookSource, root: Path) -> list[Path]:
    """Return the files whose name or folder appears in the source."""
    named, paths = set(re.findall(r"[\w.-]+", source.text)), []
    with contextlib.suppress(OSError, TooManyEntries):
        for path, entry in walk(str(root), _MAX_ENTRIES, _is_excluded):
            if entry.is_file(follow_symlinks=False) and named.intersection(path.split("/")[-2:]):
                paths.append(root / path)
    return paths[:_MAX_FILES]


def _ignored_files(root: Path, paths: list[Path]) -> set[Path]:
    """Return the paths that git ignores, unless it ignores the whole folder, as it may a downloaded one."""
    try:
        ignored = git.ignored(root, [root, *paths]) if paths and git.repository_root(root) else set()
    except SetupError:
        return set()
    return set() if root in ignored else ignored


def _is_excluded(entry: os.DirEntry[str]) -> bool:
    name = entry.name
    return name in (".git", ".venv", "node_modules") or name.startswith(".env") or ".dryrig" in name
