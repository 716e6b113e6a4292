"""Splits a shell command line into simple commands and words, without expanding anything."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from dryrig.core.patterns.lazy import lazy_pattern

# The first word of an action that redirects output to a file.
WRITE_TO = ">"

_QUOTED = r"""'[^']*+'|"(?:[^"\\]|\\.)*+"|\\."""
_TOKEN = lazy_pattern(rf"""#[^\n]*+|(?P<operator>[;&|()\n])|(?:{_QUOTED}|[<>]&|[^\s;&|()'"\\])++""", re.DOTALL)
_KEYWORDS = ("then", "else", "do", "{")
_REDIRECTION = lazy_pattern(r"""[<>][^'"]*$""")
_OUTPUT = lazy_pattern(rf"""(?P<word>(?:{_QUOTED}|[^>'"\\])*+)>>?(?P<file>.*)""", re.DOTALL)
_PREFIX = lazy_pattern(r"sudo|command|exec|nohup|time|if|elif|while|!|\w+=.*", re.DOTALL)
_SHELL = lazy_pattern(r"(.*/)?(ba|da|z)?sh")
_MAX_DEPTH = 4


def simple_commands(command: str) -> Iterator[list[str]]:
    """Yield the words of each command in a command line, without quotes or redirections."""
    for written in commands_as_written(command):
        yield [unquoted(_REDIRECTION.sub("", word)) for word in written]


def unquoted(word: str) -> str:
    """Return a word without its quotes and escaping backslashes."""
    return re.sub(_QUOTED, _unquote, word, flags=re.DOTALL)


def commands_as_written(command: str) -> Iterator[list[str]]:
    """Yield the words of each command in a command line, with their quotes."""
    words: list[str] = []
    for token in _TOKEN.finditer(command.partition("<<")[0] + "\n"):
        if token["operator"]:
            if words:
                yield words
            words = []
        elif not token[0].startswith("#") and (words or token[0] not in _KEYWORDS):
            words.append(token[0])


def with_words_rewritten(command: str, rewrite: Callable[[str], str]) -> str:
    """Return a command line with each word, as it is written, passed through `rewrite`."""
    start, mark, document = command.partition("<<")
    return _TOKEN.sub(lambda token: token[0] if token["operator"] else rewrite(token[0]), start) + mark + document


def _unquote(found: re.Match[str]) -> str:
    return found[0][1:] if found[0][0] == "\\" else found[0][1:-1]


def actions(line: str, depth: int = 0) -> Iterator[list[str]]:
    """Yield each program with its arguments, also inside `sh -c`, and each redirection as `[WRITE_TO, file]`."""
    for written in commands_as_written(line):
        words: list[str] = []
        remaining = iter(written)
        for word in remaining:
            if output := _OUTPUT.fullmatch(word):
                if not output["file"].startswith("&"):
                    yield [WRITE_TO, unquoted(output["file"] or next(remaining, ""))]
                word = "" if output["word"].isdigit() else output["word"]
            if word and (words or not _PREFIX.fullmatch(word)):
                words.append(unquoted(word))
        if len(words) > 2 and _SHELL.fullmatch(words[0]) and re.fullmatch(r"-\w*c", words[1]) and depth < _MAX_DEPTH:
            yield from actions(words[2], depth + 1)
        elif words:
            yield words


def leaves_background_job(line: str) -> bool:
    """Return whether the line starts a background job and does not wait for it."""
    bare = re.sub(_QUOTED, "", line.partition("<<")[0], flags=re.DOTALL)
    return bool(re.search(r"(?<![&<>|])&(?![&>])(?!.*\bwait\b)", bare, re.DOTALL))
