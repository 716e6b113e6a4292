"""Telling the parts of a hook's text that its author wrote from those that vary, such as times, ids and paths."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path

from dryrig.audit.hooks.source import MAX_FILE_BYTES, Source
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


class AuthorsText:
    """The words of a hook's source, and of the files that it names, less those files that git ignores."""

    def __init__(self, source: Source, root: Path) -> None:
        real = Path(os.path.realpath(root))
        files = {path: read_regular_file(path, MAX_FILE_BYTES) or "" for path in _named_files(source, real)}
        files |= {Path(os.path.realpath(script.file)): script.text for script in source.scripts[1:]}
        ignored = _ignored_files(real, list(files))
        texts = [source.scripts[0].text, *(text for path, text in files.items() if path not in ignored)]
        self._shared = "\n".join(texts)
        self._private = [line for path in ignored for line in files[path].splitlines() if line.strip()]
        words = [_WORD.findall(form) for text in texts for form in {text, _unescaped(text)}]
        self._pairs = {pair for text in words for pair in pairwise(text)}
        self._words = {word for text in words for word in text if not _VARYING.fullmatch(word)}

    def is_private(self, text: str) -> bool:
        """Whether an input was mined from an ignored file, which is in no clone and may hold a secret."""
        return any((line in text or text in line) and line not in self._shared for line in self._private)

    def parts_of(self, text: str, *, given: Iterable[str] = (), only_phrases: bool = False) -> list[str]:
        """The stretches of `text` that the author wrote, or that repeat the `given` input.

        With `only_phrases`, a word counts only beside its neighbour in the source, since it may be there by chance.
        """
        words = list(_WORD.finditer(text))
        known = {word for one in given for word in _WORD.findall(one)} | (set() if only_phrases else self._words)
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
    """As JSON and string literals would read it."""
    return re.sub(r"\\u([0-9a-fA-F]{4})", lambda code: chr(int(code[1], 16)), _ESCAPE.sub(" ", text))


def _with_punctuation(text: str, start: int, end: int) -> str:
    opening = _OPENING.search(text, max(start - _MAX_PUNCTUATION, 0), start)
    closing = _CLOSING.match(text, end)
    return text[opening.start() if opening else start : closing.end() if closing else end]


def _named_files(source: Source, root: Path) -> list[Path]:
    """Those whose name or folder it names."""
    named, paths = set(re.findall(r"[\w.-]+", source.text)), []
    with contextlib.suppress(OSError, TooManyEntries):
        for path, entry in walk(str(root), _MAX_ENTRIES, _is_left_out):
            if entry.is_file(follow_symlinks=False) and named.intersection(path.split("/")[-2:]):
                paths.append(root / path)
    return paths[:_MAX_FILES]


def _ignored_files(root: Path, paths: list[Path]) -> set[Path]:
    """None, if git ignores the whole folder, as it may a downloaded one."""
    try:
        ignored = git.ignored(root, [root, *paths]) if paths and git.top_of(root) else set()
    except SetupError:
        return set()
    return set() if root in ignored else ignored


def _is_left_out(entry: os.DirEntry[str]) -> bool:
    name = entry.name
    return name in (".git", ".venv", "node_modules") or name.startswith(".env") or ".dryrig" in name
