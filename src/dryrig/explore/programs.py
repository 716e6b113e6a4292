"""Which of the programs that a hook starts are part of its own logic, and which do the work that it is there for."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from itertools import pairwise

from dryrig.core.typos import word_set

# These read or reshape text, ask about the system, or run the hook's own code. A stand-in for one would prove nothing.
_PLUMBING = word_set(
    """[ awk base64 basename bash bc cat cd chmod cksum cmp column comm command cp cut cygpath dash date dd df diff
    dirname du echo egrep env expr false fgrep file find flock fmt fold gawk gdate getconf getent git grep gsed
    gtimeout head hexdump hostname iconv id jq kill ln locale ls lsof md5 md5sum mkdir mktemp mv nice nl nohup nproc od
    paste perl pgrep printenv printf ps pwd readlink realpath rev rg rm rmdir sed seq setsid sh sha1sum sha256sum shasum
    shuf sleep sort stat sync tac tail tee test timeout touch tput tr tree true tty type uname uniq uuidgen wc where
    which whoami wslpath xargs xxd yq zsh"""
)
_GIT_CHANGES = word_set("add checkout commit fetch merge pull push rebase reset restore switch")
_RUNTIME = re.compile(r"py|python[\d.]*|node(?:js)?|bun|deno|tsx|ts-node|ruby|php")
_OWN_CODE = re.compile(r"\.(?:sh|bash|py|[cm]?[jt]s|rb|pl|ps1)$")
_INSTALLED = re.compile(r"/(?:node_modules|\.?venv|vendor)/|/(?:gradle|mvn)w$")


def does_work(argv: Sequence[str], root: str) -> bool:
    """Return whether a call is an effect of the hook whose code lies in `root`."""
    name, arguments = os.path.basename(argv[0]).removesuffix(".exe"), argv[1:]
    if name == "git":
        words = (word for before, word in pairwise(argv) if not word.startswith("-") and before not in ("-c", "-C"))
        return next(words, "") in _GIT_CHANGES
    is_own = "/" in argv[0] and argv[0].startswith((f"{root}/", ".")) and not _INSTALLED.search(argv[0])
    if is_own or name in _PLUMBING or _OWN_CODE.search(name) or {"--version", "-V"}.intersection(arguments):
        return False
    if _RUNTIME.fullmatch(name):
        return ("-m" in arguments[:1] and arguments[1:2] != ("json.tool",)) or (name == "bun" and _is_task(arguments))
    return not runs_own_code(argv, root)


def program_name(argv: Sequence[str]) -> str:
    """Return the name of a program, or of the Python module that is run as one."""
    return (
        argv[2]
        if len(argv) > 2 and argv[1] == "-m" and is_runtime(os.path.basename(argv[0]))
        else os.path.basename(argv[0])
    )


def is_runtime(name: str) -> bool:
    return bool(_RUNTIME.fullmatch(name))


def is_of_other_system(name: str) -> bool:
    """Return whether a program that reshapes text or paths is missing only because this is Linux, as cygpath is."""
    return name in _PLUMBING and name not in ("jq", "yq", "rg", "bc")


def runs_own_code(argv: Sequence[str], root: str) -> bool:
    """Return whether a launcher, such as uv or npx, is given a script to run."""
    script = next((word for word in argv[1:] if _OWN_CODE.search(word)), "")
    before = argv[1 : argv.index(script)] if script else ()
    launches = all(word.startswith("-") or word == "run" or _RUNTIME.fullmatch(word) for word in before)
    is_launcher = "run" in before or any(map(_RUNTIME.fullmatch, before))
    return bool(script) and ((launches and is_launcher) or (script.startswith(f"{root}/") and "hook" in script))


def _is_task(arguments: Sequence[str]) -> bool:
    return arguments[:1] != ("-e",) and not any(map(_OWN_CODE.search, arguments[:2]))
