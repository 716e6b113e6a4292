"""Finds the script that a command line starts, behind any interpreters, wrappers and their options."""

import os
import re
from collections.abc import Sequence

import msgspec

from dryrig.core.shell_words import simple_commands

SCRIPT_ENDING = re.compile(r"\.(sh|bash|zsh|py|[cm]?[jt]s|rb|pl|php|ps1|lua|go)$")


class _Launcher(msgspec.Struct, frozen=True):
    """A program that starts another. Each field is a space-separated list."""

    valued: str = ""  # Options that are followed by a value.
    final: str = ""  # Options after which no script of this folder follows: the code is inline, a module or elsewhere.
    subcommands: str = ""


_NODE_OPTIONS = "-r -C --require --import --loader --experimental-loader --env-file --env-file-if-exists --tsconfig"
_LAUNCHERS = {
    r"(ba|da|z|k|a)?sh": _Launcher("-o +o -O +O --rcfile --init-file", "-c -s"),
    r"(python|pypy)[\d.]*": _Launcher("-X -W", "-c -m"),
    r"node|tsx|ts-node": _Launcher(_NODE_OPTIONS, "-e -p --eval --print --run"),
    r"bun": _Launcher(f"{_NODE_OPTIONS} -c -d --preload --config --define", "-e -p --eval --print --cwd", "run"),
    r"deno": _Launcher("-c -L --config --import-map --cert --location --preload", "eval task", "run"),
    r"ruby[\d.]*": _Launcher("-I -r -E", "-e -C"),
    r"perl[\d.]*": _Launcher("-I -M -m", "-e -E"),
    r"php[\d.]*": _Launcher("-d -c", "-r"),
    r"lua[\d.]*": _Launcher("-l", "-e"),
    r"pwsh": _Launcher("-ExecutionPolicy", "-c -Command"),
    r"uvx?": _Launcher(
        "-p -w -i -f --python --with --with-editable --with-requirements --from --project --env-file --index"
        " --index-url --default-index --extra-index-url --find-links --cache-dir --config-file",
        "-m --module --directory",
        "run",
    ),
    r"npx|bunx|pnpx": _Launcher("-p --package --registry", "-c --call"),
    r"poetry|pipenv|pdm|hatch|pipx|go": _Launcher("-P --project --spec --python", "-C --directory", "run"),
    r"pnpm|bundle": _Launcher(final="-C --dir", subcommands="exec dlx"),
    r"env": _Launcher("-u --unset", "-C --chdir"),
    r"timeout": _Launcher("-s -k --signal --kill-after"),
    r"nice": _Launcher("-n"),
    r"command": _Launcher(final="-v -V"),
    r"exec|nohup|time|source|\.": _Launcher(),
}


def started_script(command: str) -> str | None:
    """Return the script that a command line starts, or else its first program. None if the code is inline."""
    first_program = None
    for words in simple_commands(command):
        index = script_position(words)
        if index is None:
            continue
        if "/" in words[index] or SCRIPT_ENDING.search(words[index]):
            return words[index]
        first_program = first_program or words[index]
        if words[index] in ("cd", "pushd"):
            break
    return first_program


def script_position(words: Sequence[str]) -> int | None:
    """Return the index of the first word that is not an interpreter, a wrapper or an option. None for inline code."""
    launcher: _Launcher | None = None
    # The word after an unknown option may be its value, so it counts only if no likelier word follows.
    candidate: int | None = None
    index = 0
    while index < len(words):
        word = words[index]
        if launcher and word in launcher.final.split():
            return None
        if launcher and word.startswith(("-", "+")):
            length = _length_of_option(word, launcher)
            if length is None:
                return None
            index += length
            continue
        if found := _launcher_named(word):
            launcher = found
        elif not _is_preamble(word, launcher):
            follows_option = index > 0 and re.fullmatch(r"--[\w-]+", words[index - 1])
            if not follows_option or "/" in word or SCRIPT_ENDING.search(word):
                return index
            candidate = index
        index += 1
    return candidate


def _launcher_named(word: str) -> _Launcher | None:
    name = os.path.basename(word)
    return next((launcher for pattern, launcher in _LAUNCHERS.items() if re.fullmatch(pattern, name)), None)


def _is_preamble(word: str, launcher: _Launcher | None) -> bool:
    """Return whether `word` is an assignment, a duration or a subcommand that comes before the script."""
    if re.match(r"[A-Za-z_]\w*=", word):
        return True
    if launcher is _LAUNCHERS["timeout"]:
        return bool(re.fullmatch(r"[\d.]+[smhd]?", word))
    return launcher is not None and word in launcher.subcommands.split()


def _length_of_option(word: str, launcher: _Launcher) -> int | None:
    """Return how many words an option takes up, or None if no script can follow it."""
    valued, final = launcher.valued.split(), launcher.final.split()
    if word in valued:
        return 2
    if word.startswith("--") or launcher is _LAUNCHERS["pwsh"]:
        return None if word.partition("=")[0] in final else 1
    # Short options may be joined, as in -euo pipefail or -Xutf8.
    for place, letter in enumerate(word[1:], start=2):
        if word[0] + letter in final:
            return None
        if word[0] + letter in valued:
            return 2 if place == len(word) else 1
    return 1
