"""The simple commands of a shell line, as far as plain reading shows them."""

from __future__ import annotations

import contextlib
import re
import shlex
from collections.abc import Iterator

WRITE_TO = ">"

_PREFIXES = ("sudo", "command", "exec", "nohup", "time", "if", "then", "elif", "else", "do", "{", "!")
_SHELLS = ("sh", "bash", "dash", "zsh")
_MAX_DEPTH = 4


def simple_commands(line: str, depth: int = 0) -> Iterator[list[str]]:
    """Each as its words, also inside `sh -c`. Output to a file comes as WRITE_TO with that file."""
    for words in _split(line):
        runs_line = words[0].rpartition("/")[2] in _SHELLS and len(words) > 2 and re.fullmatch(r"-\w*c", words[1])
        if runs_line and depth < _MAX_DEPTH:
            yield from simple_commands(words[2], depth + 1)
        else:
            yield words


def _split(line: str) -> Iterator[list[str]]:
    lexer = shlex.shlex(line, posix=True, punctuation_chars="();<>|&\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    words: list[str] = []
    # A quote that never closes ends the reading, as a here-document does.
    with contextlib.suppress(ValueError):
        for word in lexer:
            if re.fullmatch(r"&?>[>|]?", word):
                yield [WRITE_TO, next(lexer, "")]
            elif word in (">&", "<&", "<<<"):
                next(lexer, "")
            elif word.startswith("<<"):
                break
            elif re.fullmatch(r"[();|&\n]+", word):
                if words:
                    yield words
                words = []
            elif words or not (word in _PREFIXES or re.match(r"\w+=", word)):
                words.append(word)
    if words:
        yield words
