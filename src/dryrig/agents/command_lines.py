"""Which word of a command is the script that it starts, behind any interpreters, wrappers and their options."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

SCRIPT_ENDING = re.compile(r"\.(sh|bash|zsh|py|[cm]?[jt]s|rb|pl|php|ps1|lua|go)$")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")


@dataclass(frozen=True)
class _Starter:
    """A program that starts another. Each field lists words, with spaces between them."""

    # Options that are followed by a value.
    valued: str = ""
    # Options after which no script of this folder follows: the code is inline, a module, or somewhere else.
    final: str = ""
    subcommands: str = ""


_NODE_OPTIONS = "-r -C --require --import --loader --experimental-loader --env-file --env-file-if-exists --tsconfig"
_STARTERS = {
    r"(ba|da|z|k|a)?sh": _Starter("-o +o -O +O --rcfile --init-file", "-c -s"),
    r"(python|pypy)[\d.]*": _Starter("-X -W", "-c -m"),
    r"node|tsx|ts-node": _Starter(_NODE_OPTIONS, "-e -p --eval --print --run"),
    r"bun": _Starter(f"{_NODE_OPTIONS} -c -d --preload --config --define", "-e -p --eval --print --cwd", "run"),
    r"deno": _Starter("-c -L --config --import-map --cert --location --preload", "eval task", "run"),
    r"ruby[\d.]*": _Starter("-I -r -E", "-e -C"),
    r"perl[\d.]*": _Starter("-I -M -m", "-e -E"),
    r"php[\d.]*": _Starter("-d -c", "-r"),
    r"lua[\d.]*": _Starter("-l", "-e"),
    r"pwsh": _Starter("-ExecutionPolicy", "-c -Command"),
    r"uvx?": _Starter(
        "-p -w -i -f --python --with --with-editable --with-requirements --from --project --env-file --index"
        " --index-url --default-index --extra-index-url --find-links --cache-dir --config-file",
        "-m --module --directory",
        "run",
    ),
    r"npx|bunx|pnpx": _Starter("-p --package --registry", "-c --call"),
    r"poetry|pipenv|pdm|hatch|pipx|go": _Starter("-P --project --spec --python", "-C --directory", "run"),
    r"pnpm|bundle": _Starter(final="-C --dir", subcommands="exec dlx"),
    r"env": _Starter("-u --unset", "-C --chdir"),
    r"timeout": _Starter("-s -k --signal --kill-after"),
    r"nice": _Starter("-n"),
    r"command": _Starter(final="-v -V"),
    r"exec|nohup|time|source|\.": _Starter(),
}
_DURATION = re.compile(r"[\d.]+[smhd]?")


def script_position(words: Sequence[str]) -> int | None:
    """The first word that is no interpreter or wrapper, nor one's option. None if the code is in no file."""
    starter: _Starter | None = None
    # The word after an option that is not known here may be its value, so a likelier word is looked for.
    doubtful: int | None = None
    index = 0
    while index < len(words):
        word = words[index]
        if starter and word in starter.final.split():
            return None
        if starter and word.startswith(("-", "+")):
            length = _length_of_option(word, starter)
            if length is None:
                return None
            index += length
            continue
        if found := _starter_named(word):
            starter = found
        elif not _is_preamble(word, starter):
            follows_option = index > 0 and re.fullmatch(r"--[\w-]+", words[index - 1])
            if not follows_option or "/" in word or SCRIPT_ENDING.search(word):
                return index
            doubtful = index
        index += 1
    return doubtful


def _starter_named(word: str) -> _Starter | None:
    name = os.path.basename(word)
    return next((starter for pattern, starter in _STARTERS.items() if re.fullmatch(pattern, name)), None)


def _is_preamble(word: str, starter: _Starter | None) -> bool:
    if _ASSIGNMENT.match(word):
        return True
    if starter is _STARTERS["timeout"]:
        return bool(_DURATION.fullmatch(word))
    return starter is not None and word in starter.subcommands.split()


def _length_of_option(word: str, starter: _Starter) -> int | None:
    """How many words the option takes up; None if it is a final one."""
    valued, final = starter.valued.split(), starter.final.split()
    if word in valued:
        return 2
    if word.startswith("--") or starter is _STARTERS["pwsh"]:
        return None if word.partition("=")[0] in final else 1
    # Short options may be joined, as in -euo pipefail or -Xutf8.
    for place, letter in enumerate(word[1:], start=2):
        if word[0] + letter in final:
            return None
        if word[0] + letter in valued:
            return 2 if place == len(word) else 1
    return 1
